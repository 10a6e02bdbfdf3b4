"""What only models saved in format 2 need: their upgrade, and the way they average members."""

from typing import Any

import numpy as np

from fairorth._balance.calibration import Calibration, Estimates
from fairorth._balance.held_out import Told
from fairorth._data.scores import Scores

State = dict[str, Any]


class MemberCalibration(Calibration):
    """Calibrates each member, and then takes their mean."""

    def read(self, scores: Scores, told: Told) -> Estimates:
        members = [Calibration.read(self, own, told) for own in _members(scores)]
        return Estimates(
            np.mean([member.expected for member in members], axis=0),
            np.mean([member.contrasts for member in members], axis=0),
        )

    def raw_score(self, scores: Scores, positive: int) -> np.ndarray:
        members = [Calibration.raw_score(self, own, positive) for own in _members(scores)]
        return np.mean(members, axis=0)


def _members(scores: Scores) -> list[Scores]:
    pairs = zip(scores.target, scores.group, strict=True)
    return [Scores(target[None], group[None]) for target, group in pairs]


def upgrade(state: State) -> State:
    """Turn a state of format 2 into format 3."""
    steps = {"_model": _model, "_stream": _stream}
    return state | {name: step(state[name]) for name, step in steps.items() if name in state}


def _model(saved: State) -> State:
    steps = {"reader": _reader, "scoring": _scoring, "output": _output}
    upgraded = {name: step(saved[name]) for name, step in steps.items()}
    return saved | upgraded | {"provenance": saved["provenance"] | {"heaviest": 1.0}}


def _stream(saved: State) -> State:
    return saved | {"reader": _reader(saved["reader"])}


def _reader(saved: State) -> State:
    return saved | {"control_positions": [], "controls": None}


def _scoring(saved: State) -> State:
    if saved["kind"] != "estimators":
        return saved
    return saved | {
        "targets": [_predictor(predictor) for predictor in saved["targets"]],
        "groups": [[_predictor(predictor) for predictor in fold] for fold in saved["groups"]],
        "n_members": len(saved["groups"]),
        "tie_breaker": None,
    }


def _predictor(saved: State) -> State:
    inputs: State = {"columns": saved["columns"], "library": None, "constants": {}}
    return {"estimator": saved["estimator"], "inputs": inputs, "outputs": saved["outputs"]}


def _output(saved: State) -> State:
    if saved["kind"] not in ("cells", "score"):
        return saved
    calibration = saved["calibration"] | {
        "kind": "of_each_member",
        "targets": [target | {"curve": None} for target in saved["calibration"]["targets"]],
        "constraints": [_constraint(old) for old in saved["calibration"]["constraints"]],
    }
    stages = saved["stages"]
    if saved["kind"] == "score":
        stages = [stage | {"quantiles": None} for stage in stages]
    return saved | {"calibration": calibration, "stages": stages}


def _constraint(saved: State) -> State:
    cohort = saved["cohort"]
    return {
        "factor": cohort["partition"],
        "group": cohort["group"],
        "stratum": cohort["stratum"],
        "control": -1,
        "size": cohort["size"],
        "penalty": 0.0,  # only fitting reads it
        "coefficients": saved["coefficients"],
        "intercepts": np.zeros(1),
        "centres": np.array([saved["share"] / saved["stratum_share"]]),
        "gains": np.array([1 / saved["share"]]),
    }
