"""What only models saved in format 3 need: their upgrade."""

from typing import Any

import numpy as np

State = dict[str, Any]
# These keys now have the names of their fields.
_RENAMED = {"prices": "multipliers", "beliefs": "calibration", "mean_pulls": "mean_contrasts"}


def upgrade(state: State) -> State:
    """Turn a state of format 3 into format 4."""
    steps = {"_model": _model, "_stream": _stream}
    state = state | {name: step(state[name]) for name, step in steps.items() if name in state}
    if "_proven" in state:  # a decision now needs the label that it was fitted with
        state["pos_label"] = state["classes_"].tolist()[state["_proven"]["favourable"]]
        state["_proven"] = state["_proven"] | {"columns": []}
    if "lambda_e" in state and state.get("discriminator") != "learned":
        # It was a weight in training. As a price, it would let a clone keep most of the leakage.
        state |= {"lambda_e": "auto", "discriminator": "auto"}
    return state | {"package_version": "0.1.0"}


def _model(saved: State) -> State:
    steps = {"reader": _reader, "scoring": _scoring, "output": _output}
    return saved | {name: step(saved[name]) for name, step in steps.items()}


def _stream(saved: State) -> State:
    network = saved["network"] and _network(saved["network"])
    return saved | {"reader": _reader(saved["reader"]), "network": network}


def _scoring(saved: State) -> State:
    if "targets" not in saved:
        return _network(saved)

    def predictors(listed: list[State]) -> list[State]:
        return [predictor | {"category_means": None} for predictor in listed]

    return saved | {
        "targets": predictors(saved["targets"]),
        "groups": [*map(predictors, saved["groups"])],
    }


def _network(saved: State) -> State:
    if saved.get("backbone") is None:
        return saved
    return saved | {"backbone": {"kind": "backbone", "packing": None} | saved["backbone"]}


def _reader(saved: State) -> State:
    reader = dict(saved)
    controls = reader.pop("controls")
    if controls:  # strata are found by their keys alone
        controls = controls | {"levels": [{} for _ in controls["columns"]], "intersections": True}
    reader["grouping"] = saved["grouping"] and _partition(saved["grouping"], of_strata=False)
    reader["stratification"] = controls and _partition(controls, of_strata=True)
    encoding = saved["encoding"]
    if encoding["kind"] == "table":
        reader["encoding"] = encoding | {"tiny": np.zeros_like(encoding["center"]), "day_first": {}}
    else:
        reader["encoding"] = encoding | {"packing": None}
    return reader


def _partition(saved: State, *, of_strata: bool) -> State:
    members = [[at] for at in range(len(saved["columns"]))]  # dummies were not joined
    return saved | {"sources": saved["columns"], "members": members, "of_strata": of_strata}


def _output(saved: State) -> State:
    if saved["kind"] in ("cells", "score"):
        saved = saved | {"stages": [stage | {"leakage": None} for stage in saved["stages"]]}
    if saved["kind"] == "score":
        for stage in saved["stages"]:
            stage["passes"] = [cut_offs | {"drawn": False} for cut_offs in stage["passes"]]
    return _with_new_keys(saved)


def _with_new_keys(saved: Any) -> Any:
    if isinstance(saved, dict):
        return {_RENAMED.get(key, key): _with_new_keys(value) for key, value in saved.items()}
    return [_with_new_keys(item) for item in saved] if isinstance(saved, list) else saved
