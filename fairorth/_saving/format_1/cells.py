"""The cells of format 1, which split near-ties by lot and estimate all groups in one softmax."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from fairorth._balance.budgeted import Budgeted
from fairorth._balance.calibration import Told
from fairorth._saving.schema import ARRAY, FLAG, LIST, NUMBER, ListOf, Record
from fairorth._scoring.scores import Scores

_MAX_COVARIATES = 32
_CLOSE_CALL = 3e-4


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
    prices: np.ndarray  # (cells, constraints)
    merged_into: np.ndarray


@dataclass(frozen=True)
class Cells(Budgeted[Stage]):
    """Serves like the present cells, but has no record of its quality."""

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

    name = "balanced"
    unbalanced_quality = ()

    def assign(
        self, scores: Scores, known: Told, draws: Callable[[], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        stage, lots = self.stage, draws()
        told = known.groups
        if told is not None:  # a new combination of groups is estimated, like a missing one
            told = np.where(told[-1] < scores.group.shape[-1], told[-1], -1)
        members = zip(scores.target.astype(float), scores.group.astype(float), strict=True)
        read = np.stack([self.calibration.read(*member, told) for member in members])
        drawn = (lots * 1000).astype(int) % len(read)
        blended = read.mean(axis=0) if self.averages else read[drawn, np.arange(len(lots))]
        totals = np.hstack([self.slopes, stage.prices]) @ blended.T + self.intercepts[:, None]
        borders = softmax(-totals / self.temperature, axis=0)[:-1].cumsum(axis=0)
        reach = _CLOSE_CALL / self.temperature * borders * (1 - borders)
        close = (np.abs(borders - lots) < reach).any(axis=0)
        return stage.merged_into[(borders < lots).sum(axis=0)], close


_REGRESSION = Record(Regression, slope=NUMBER, coefficients=ARRAY)
_CALIBRATION = Record(
    Calibration,
    target=_REGRESSION,
    group=_REGRESSION,
    group_aware=FLAG,
    strata=ARRAY,
    shares=ARRAY,
    mean_pulls=("mean_contrasts", ARRAY),
)
CELLS = Record(
    Cells,
    beliefs=("calibration", _CALIBRATION),
    centers=ARRAY,
    slopes=ARRAY,
    intercepts=ARRAY,
    temperature=NUMBER,
    averages=FLAG,
    points=ARRAY,
    stages=ListOf(Record(Stage, budget=NUMBER, prices=ARRAY, merged_into=ARRAY)),
    budget=NUMBER,
    predictions=LIST,
)
