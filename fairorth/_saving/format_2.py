"""Turn a state of format 2 into format 3, which adds controls."""

from typing import Any

State = dict[str, Any]


def upgrade(state: State) -> State:
    steps = {"_model": _model, "_stream": _stream}
    return state | {name: step(state[name]) for name, step in steps.items() if name in state}


def _model(saved: State) -> State:
    return saved | {"reader": _reader(saved["reader"])}


def _stream(saved: State) -> State:
    return saved | {"reader": _reader(saved["reader"])}


def _reader(saved: State) -> State:
    return saved | {"control_positions": [], "controls": None}
