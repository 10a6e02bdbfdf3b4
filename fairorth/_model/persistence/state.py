"""Save an estimator's attributes in the present format, and load them from any."""

import inspect
from typing import Any

from fairorth._model.model import Model
from fairorth._model.persistence import format_1, format_2, format_3
from fairorth._model.persistence.schema import load, mismatch, save
from fairorth._model.stream import Stream
from fairorth._version import __version__

# Each turns a state of its format into the next.
_UPGRADES = (format_1.upgrade, format_2.upgrade, format_3.upgrade)
FORMAT_VERSION = len(_UPGRADES) + 1
LEARNED: dict[str, type] = {"_model": Model, "_stream": Stream}


def save_state(attributes: dict[str, Any], learned: dict[str, type] = LEARNED) -> dict[str, Any]:
    state = {**attributes, "format_version": FORMAT_VERSION, "package_version": __version__}
    modules = [name for name in ("encoder", "head") if state.get(name) is not None]
    if modules:
        from fairorth._network.backbone import on_cpu  # imports torch, as the module has

        state |= {name: on_cpu(state[name]) for name in modules}
    return state | {name: save(state[name]) for name in learned if name in state}


def load_state(
    saved: dict[str, Any], estimator_class: type, learned: dict[str, type] = LEARNED
) -> dict[str, Any]:
    """Return an estimator's attributes; parameters added since the save get their defaults."""
    state = dict(saved)
    version = load(state.pop("format_version", None), int, "format_version")
    if version > FORMAT_VERSION:
        writer = state.get("package_version")
        raise ValueError(
            f"This model was saved in format {version}, but fairorth {__version__} reads formats "
            f"up to {FORMAT_VERSION}. Upgrade fairorth to {writer} or later to open it."
        )
    try:
        for upgrade in _UPGRADES[version - 1 :]:
            state = upgrade(state)
    except (KeyError, TypeError) as error:
        problem = f"cannot be upgraded ({error!r})"
        raise mismatch(f"its state of format {version}", problem) from error
    state.pop("package_version", None)
    state |= {
        name: load(state[name], kind, name) for name, kind in learned.items() if name in state
    }
    parameters = inspect.signature(estimator_class).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty} | state
