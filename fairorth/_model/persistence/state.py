"""Save an estimator's attributes in the present format, and load them from any."""

import inspect
from typing import Any

from fairorth._model.persistence.format_1 import upgrade as upgrade_format_1
from fairorth._model.persistence.format_2 import upgrade as upgrade_format_2
from fairorth._model.persistence.format_3 import MODEL, STREAM
from fairorth._model.persistence.schema import WHOLE, mismatch

_UPGRADES = (upgrade_format_1, upgrade_format_2)  # each turns a state of its format into the next
FORMAT_VERSION = len(_UPGRADES) + 1
_LEARNED = {"_model": MODEL, "_stream": STREAM}


def save_state(attributes: dict[str, Any]) -> dict[str, Any]:
    state = {**attributes, "format_version": FORMAT_VERSION}
    modules = [name for name in ("encoder", "head") if state.get(name) is not None]
    if modules:
        from fairorth._network.backbone import on_cpu  # imports torch, as the module has

        state |= {name: on_cpu(state[name]) for name in modules}
    return state | {
        name: schema.save(state[name]) for name, schema in _LEARNED.items() if name in state
    }


def load_state(saved: dict[str, Any], estimator_class: type) -> dict[str, Any]:
    """Return an estimator's attributes; parameters added since the save get their defaults."""
    state = dict(saved)
    version = WHOLE.load(state.pop("format_version", None), "format_version")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"This model was saved in format {version}, but this release of fairorth reads formats "
            f"up to {FORMAT_VERSION}. Upgrade fairorth to open it."
        )
    try:
        for upgrade in _UPGRADES[version - 1 :]:
            state = upgrade(state)
    except (KeyError, TypeError) as error:
        raise mismatch(
            f"its state of format {version}", f"cannot be upgraded ({error!r})"
        ) from error
    state |= {
        name: schema.load(state[name], name) for name, schema in _LEARNED.items() if name in state
    }
    parameters = inspect.signature(estimator_class).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | state
