"""What only models saved in format 1 need: their upgrade, and the way their cells work."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from fairorth._balance.cells import CellOutput
from fairorth._balance.held_out import Told
from fairorth._data.scores import Scores
from fairorth._model.persistence.schema import require_keys

_PROVENANCE = ("seed", "n_rows", "sketch", "history", "constraint", "pos_label", "support")
_PARTS = ("reader", "network", "output", "codebook", "cell_predictions")
State = dict[str, Any]
_MAX_COVARIATES = 32
_CLOSE_CALL = 3e-4


def upgrade(state: State) -> State:
    """Turn a state of format 1, whose model was one flat record, into format 2."""
    steps = {"_model": _model, "_stream": _stream}
    return state | {name: step(state[name]) for name, step in steps.items() if name in state}


def _model(saved: State) -> State:
    require_keys(saved, "_model", *_PARTS, *_PROVENANCE)
    output = {"kind": "code", "sampled": saved["output"] == "sample", "fresh": False}
    if saved["codebook"]:
        output = {"kind": "format_1_cells", "predictions": saved["cell_predictions"]}
        output |= saved["codebook"]
    return {
        "reader": _reader(saved["reader"]),
        "scoring": {"kind": "network"} | _network(saved["network"]),
        "output": output,
        "provenance": {key: saved[key] for key in _PROVENANCE} | {"persons": None},
    }


def _reader(saved: State) -> State:
    reader = dict(saved)
    encoding = reader.pop("encoder")
    reader["encoding"] = {"kind": "array" if "row_shape" in encoding else "table"} | encoding
    reader["grouping"] = saved["grouping"] and _grouping(saved["grouping"])
    reader["classes"] = [saved["classes"]]
    reader["settings"] = saved["settings"] | {"person_column": "None", "intersections": "True"}
    return reader


def _stream(saved: State) -> State:
    reader = _reader(saved["reader"])
    codes = _codes_by_group(reader["grouping"])
    return saved | {
        "reader": reader,
        "blocks": [_block(block, codes) for block in saved["blocks"]],
        "persons": None,
        "network": saved["network"] and _network(saved["network"]),
    }


def _block(saved: State, codes: np.ndarray) -> State:
    labels = {"targets": saved["targets"][:, None].astype(float), "groups": codes[saved["groups"]]}
    return saved | labels | {"weights": None, "persons": None}


def _grouping(saved: State) -> State:
    """Recover each column's own labels from those of the intersections."""
    levels: list[State] = [{} for _ in saved["columns"]]
    for keys, label in zip(saved["keys"], saved["labels"], strict=True):
        names = [label] if len(keys) == 1 else label.split(" & ")
        for known, key, name in zip(
            levels, keys, names if len(names) == len(keys) else keys, strict=True
        ):
            known.setdefault(key, name)
    return saved | {"levels": levels, "intersections": True}


def _codes_by_group(grouping: State | None) -> np.ndarray:
    """Return each group's code, then its code in each column; the last row is for no group."""
    keys, levels = (grouping["keys"], grouping["levels"]) if grouping else ([], [])
    codes = [
        [code, *(list(known).index(key) for known, key in zip(levels, group, strict=True))]
        for code, group in enumerate(keys)
    ]
    return np.array([*codes, [-1] * (1 + len(levels))])


def _network(saved: State) -> State:
    if saved["backbone"] is None:
        return saved
    backbone = dict(saved["backbone"])
    backbone["device"] = "cuda" if backbone.pop("prefers_cuda") else "cpu"
    return saved | {"backbone": backbone}


@dataclass(frozen=True)
class Regression:
    """Logits corrected as `slope * logits + covariates @ coefficients`."""

    slope: float
    coefficients: np.ndarray


@dataclass(frozen=True)
class Calibration:
    """Estimates E[y | x], and each row's contrast for every group in every stratum."""

    target: Regression
    group: Regression
    group_aware: bool
    strata: np.ndarray  # the stratum of each class, or -1; empty if all rows form one stratum
    shares: np.ndarray  # (strata, groups): each one's share of the rows
    mean_contrasts: np.ndarray

    def read(self, target: np.ndarray, group: np.ndarray, told: np.ndarray | None) -> np.ndarray:
        """Return one member's expected target and contrasts, side by side."""
        ones, guess = np.ones((len(target), 1)), softmax(group, axis=1)
        covariates = ones
        if told is not None:
            known = told[:, None] == np.arange(guess.shape[1])
            covariates = np.hstack([ones, np.where(told[:, None] < 0, guess, known)])
        expected = self.target.slope * target + covariates @ self.target.coefficients
        if target.shape[1] == 1:
            blocks = [target, np.tanh(target), np.tanh(target) ** 2, guess]
        else:
            expected, chances = softmax(expected, axis=1), softmax(target, axis=1)
            centred = target - target.mean(axis=1, keepdims=True)
            blocks = [centred, chances, 4 * chances * (1 - chances), guess]
        covariates = np.hstack([ones, *(b for b in blocks if b.shape[1] <= _MAX_COVARIATES)])
        shared, by_stratum = np.split(self.group.coefficients, [covariates.shape[1]])
        logits, contrasts = self.group.slope * group + covariates @ shared, []
        for stratum in np.flatnonzero(self.shares.any(axis=1)):
            present = np.flatnonzero(self.shares[stratum])
            member = softmax((logits + by_stratum[stratum])[:, present], axis=1)
            if told is not None:
                member[told >= 0] = told[told >= 0, None] == present
            if len(self.strata):
                member *= expected[:, self.strata == stratum].sum(axis=1, keepdims=True)
            shares = self.shares[stratum, present]
            contrasts.append(member / shares - member.sum(axis=1, keepdims=True) / shares.sum())
        return np.hstack([expected, np.hstack(contrasts) - self.mean_contrasts])


@dataclass(frozen=True)
class Stage:
    """How rows are assigned under one leakage budget."""

    budget: float
    multipliers: np.ndarray  # (cells, constraints)
    merged_into: np.ndarray


@dataclass(frozen=True)
class Cells(CellOutput[Stage]):
    """They split near-ties at random, and have no record of their quality."""

    calibration: Calibration
    centers: np.ndarray
    slopes: np.ndarray
    intercepts: np.ndarray
    temperature: float
    averages: bool
    points: np.ndarray
    stages: list[Stage]
    budget: float
    predictions: list[Any]

    unbalanced_quality = ()

    def assign(
        self, scores: Scores, known: Told, draws: Callable[[], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        stage, uniforms = self.stage, draws()
        told = known.groups
        if told is not None:  # a new combination of groups is estimated, like a missing one
            told = np.where(told[-1] < scores.group.shape[-1], told[-1], -1)
        members = zip(scores.target.astype(float), scores.group.astype(float), strict=True)
        read = np.stack([self.calibration.read(*member, told) for member in members])
        drawn = (uniforms * 1000).astype(int) % len(read)
        blended = read.mean(axis=0) if self.averages else read[drawn, np.arange(len(uniforms))]
        totals = np.hstack([self.slopes, stage.multipliers]) @ blended.T + self.intercepts[:, None]
        borders = softmax(-totals / self.temperature, axis=0)[:-1].cumsum(axis=0)
        reach = _CLOSE_CALL / self.temperature * borders * (1 - borders)
        close = (np.abs(borders - uniforms) < reach).any(axis=0)
        return stage.merged_into[(borders < uniforms).sum(axis=0)], close
