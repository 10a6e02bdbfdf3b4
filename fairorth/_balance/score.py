"""A continuous score that is fair at every cut-off.

For each of many selection rates, multipliers make the rows that are selected hold every group in
proportion. A row's soft rank is the mean degree to which it is selected, and its score is what that
rank says about the target. Smoothing leaves some imbalance, so later passes balance the ranks.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairorth._balance.budgeted import Budgeted
from fairorth._balance.calibration import Calibration, Estimates, Told
from fairorth._balance.held_out import Quality
from fairorth._scoring.scores import Scores
from fairorth._stats.curve import Curve

QUANTILES = np.linspace(0, 1, 201)


@dataclass(frozen=True)
class CutOffs:
    """At each rate, a row is selected if its merit exceeds `multipliers @ (1, contrasts)`."""

    multipliers: np.ndarray  # (rates, 1 + constraints)
    temperatures: np.ndarray  # (rates, 1)

    def sides(
        self, calibration: Calibration, estimates: Estimates, positive: int, merit: np.ndarray
    ) -> np.ndarray:
        """Return the side of each cut-off that each row is on, from -1 to 1."""
        multipliers = self.multipliers.astype(merit.dtype)
        margins = merit - multipliers[:, :1] - multipliers[:, 1:] @ calibration.contrasts(estimates)
        if calibration.keeps_order_within_classes:
            # The contrasts then grow with the merit too. Where that outweighs it, stay level.
            signs = np.where(calibration.classes == positive, 1, -1)
            slopes = 1 - (multipliers[:, 1:] * signs) @ estimates.contrasts
            margins -= np.minimum(slopes, 0) * (merit - 0.5)
        margins /= 2 * self.temperatures.astype(merit.dtype)
        return np.tanh(margins, out=margins)

    def toward(self, other: "CutOffs", share: float) -> "CutOffs":
        pairs = (self.multipliers, other.multipliers), (self.temperatures, other.temperatures)
        return CutOffs(*(ours + share * (theirs - ours) for ours, theirs in pairs))


@dataclass(frozen=True)
class ScoreStage:
    """The score under one leakage budget."""

    budget: float
    passes: list[CutOffs]
    curve: Curve  # from a row's soft rank to log-odds or y's units
    quality: list[Quality]
    quantiles: np.ndarray | None = None  # of the held-out scores, at `QUANTILES`

    @property
    def merged_share(self) -> float:
        """About what share of the rows were merged into ties, where the curve is flat."""
        levels = self.curve.y[1:][np.diff(self.curve.y) == 0]
        return 0.0 if self.quantiles is None else float(np.isin(self.quantiles, levels).mean())


@dataclass(frozen=True)
class Score(Budgeted[ScoreStage]):
    """Emits one calibrated number per row."""

    calibration: Calibration
    classes: list[Any] | None  # the negative and the positive one
    positive: int  # the output that is the merit: the positive class, or the quantity
    unadjusted_curve: Curve  # from the raw score to the same units
    unbalanced_quality: list[Quality]
    stages: list[ScoreStage]
    budget: float  # the one in force

    name = "score"

    def emit(self, scores: Scores, told: Told, stages: list[ScoreStage]) -> np.ndarray:
        """Return the (rows, stages) scores."""
        estimates, columns = self.calibration.read(scores, told), []
        for stage in stages:
            ranks = soft_ranks(self.calibration, estimates, self.positive, stage.passes)
            columns.append(stage.curve(ranks))
        return np.column_stack(columns)

    def unadjusted(self, scores: Scores) -> np.ndarray:
        return self.unadjusted_curve(self.calibration.raw_score(scores, self.positive))


def soft_ranks(
    calibration: Calibration, estimates: Estimates, positive: int, passes: list[CutOffs]
) -> np.ndarray:
    """Return each row's rank from -1 to 1 after the `passes`; before any, its expected target."""
    merit = estimates.expected[positive]
    for cut_offs in passes:
        merit = cut_offs.sides(calibration, estimates, positive, merit).mean(axis=0)
    return merit
