"""Solve the balancing problem at falling temperatures, correcting it by the true groups."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from fairorth._balance.calibration import Constraint
from fairorth._balance.held_out import HeldOut, true_contrast
from fairorth._balance.problem import Problem


class Correction:
    """Finds b: how far the imbalance of the true groups lies from the estimated one."""

    def __init__(self, rows: HeldOut, constraints: list[Constraint], contrasts: np.ndarray) -> None:
        residuals = -contrasts
        for own, c in zip(residuals, constraints, strict=True):
            own += true_contrast(rows.peers(c.factor, c.stratum, c.control), c.group, len(own))
        self.residuals = (residuals * rows.weights).astype(np.float32).T
        self.variances = (residuals**2 * rows.variances).astype(np.float32).T

    def offsets(self, degrees: np.ndarray) -> np.ndarray:
        """Return b for (options, rows) degrees, less its noise, as James and Stein would."""
        centred = degrees - degrees.mean(axis=1, keepdims=True)
        errors, noise = degrees @ self.residuals, (centred**2 @ self.variances).sum(axis=0)
        return errors * (1 - noise / np.maximum((errors**2).sum(axis=0), 1e-30)).clip(min=0)


def cool(
    problems_at: Callable[[float, np.ndarray], list[Problem]],
    heats: Sequence[float],
    multipliers: np.ndarray,
    correction: Correction,
) -> tuple[list[Problem], np.ndarray]:
    """Solve at each heat in turn, and return the last problems with their multipliers.

    `problems_at` poses them, given a heat and the multipliers so far: one for all cells, or one
    for each cut-off. The correction depends on the multipliers, so each step finds it anew.
    """
    problems: list[Problem] = []
    for step, heat in enumerate(heats, start=1):
        problems = problems_at(heat, multipliers)
        starts = np.split(multipliers, len(problems))
        degrees = [p.degrees(start) for p, start in zip(problems, starts, strict=True)]
        found = correction.offsets(np.vstack(degrees))
        offsets = np.vstack([problem.offsets for problem in problems])
        offsets[:, offsets.shape[1] - found.shape[1] :] += found  # a cut-off's rate comes first
        corrected = zip(problems, np.split(offsets, len(problems)), strict=True)
        problems = [replace(problem, offsets=own) for problem, own in corrected]
        solving = zip(problems, starts, strict=True)
        multipliers = np.vstack([p.solve(start, rough=step < len(heats)) for p, start in solving])
    return problems, multipliers
