"""The balanced cells as an output: each row takes the cell whose cost and multipliers are least."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairorth._balance.budgeted import Budgeted
from fairorth._balance.calibration import Calibration, Told
from fairorth._balance.held_out import Quality
from fairorth._balance.problem import one_of
from fairorth._scoring.scores import Scores

_CLOSE_CALL = 3e-4  # a difference in cost; far more than rounding to float32 can cause


@dataclass(frozen=True)
class CellStage:
    """How rows are assigned under one leakage budget."""

    budget: float
    multipliers: np.ndarray  # (cells, constraints)
    temperature: float  # at which near-ties are split at random; 0 if they are not
    merged_into: np.ndarray  # (cells,)
    quality: list[Quality]


@dataclass(frozen=True)
class Cells(Budgeted[CellStage]):
    """Cells, what each emits, and the multipliers that balance them."""

    calibration: Calibration
    slopes: np.ndarray  # the cost of a cell is `slopes @ expected target + intercepts`
    intercepts: np.ndarray
    points: np.ndarray  # (cells, components)
    predictions: list[Any]  # each cell's class or value
    unbalanced_quality: list[Quality]
    stages: list[CellStage]
    budget: float  # the one in force

    name = "balanced"

    def assign(
        self, scores: Scores, told: Told, draws: Callable[[], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cell, and whether it was a close call. `draws` are uniform numbers."""
        estimates, stage = self.calibration.read(scores, told), self.stage
        totals = self.slopes @ estimates.expected + self.intercepts[:, None]
        totals += stage.multipliers @ self.calibration.contrasts(estimates)
        if not stage.temperature:
            close = (totals < totals.min(axis=0) + _CLOSE_CALL).sum(axis=0) > 1
            return stage.merged_into[totals.argmin(axis=0)], close
        cells = pick(totals, stage.temperature, draws())
        return stage.merged_into[cells], np.ones(len(cells), dtype=bool)


def pick(totals: np.ndarray, temperature: float, draws: np.ndarray) -> np.ndarray:
    """Return each row's cheapest cell; with a temperature, one that is drawn among the cheap."""
    if not temperature:
        return totals.argmin(axis=0)
    return (one_of(totals / temperature)[0][:-1].cumsum(axis=0) < draws).sum(axis=0)
