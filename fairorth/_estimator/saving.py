"""The saved form of a fitted model: dicts, lists, numbers, text and NumPy arrays.

The keys are the field names of the model's dataclasses. Changing a field therefore needs a new
`FORMAT_VERSION` and a step in `load_state` that upgrades the older state.
"""

import dataclasses
import inspect
import types
import typing
from typing import Any

from fairorth._estimator.model import Model
from fairorth._estimator.stream import Stream
from fairorth._network.backbone import on_cpu

FORMAT_VERSION = 1
_LEARNED = {"_model": Model, "_stream": Stream}


def save_state(attributes: dict[str, Any]) -> dict[str, Any]:
    state = {**attributes, "format_version": FORMAT_VERSION}
    state |= {name: on_cpu(state[name]) for name in ("encoder", "head") if name in state}
    return state | {name: dataclasses.asdict(state[name]) for name in _LEARNED if name in state}


def load_state(state: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    """Return an estimator's attributes; parameters added since the save get their defaults."""
    attributes = dict(state)
    version = attributes.pop("format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this release of fairorth reads formats "
            f"up to {FORMAT_VERSION}. Upgrade fairorth to open it."
        )
    attributes |= {
        name: _rebuild(_LEARNED[name], state[name]) for name in _LEARNED if name in state
    }
    parameters = inspect.signature(estimator_class).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | attributes


def _rebuild(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if isinstance(kind, types.UnionType):
        classes = filter(dataclasses.is_dataclass, typing.get_args(kind))
        matching = (one for one in classes if set(typing.get_type_hints(one)) == set(value))
        return _rebuild(next(matching, None), value)
    if typing.get_origin(kind) is list:
        return [_rebuild(typing.get_args(kind)[0], item) for item in value]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        fields = typing.get_type_hints(kind).items()
        return kind(**{name: _rebuild(hint, value[name]) for name, hint in fields})
    return value
