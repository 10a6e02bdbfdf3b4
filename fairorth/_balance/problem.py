"""The balancing problem, which the cells and the score share.

Row i, of weight w_i, takes option c (a cell, or being above a cut-off) to a degree a_ci. With d_ji
its estimated contrast for constraint j, the imbalance is r_cj = Σ_i w_i a_ci d_ji + b_cj, where
b corrects the estimate. We

    minimise   Σ_ci w_i a_ci cost_ci  +  Σ_cj κ_j r_cj² / 2  −  T · entropy(a).

Its dual is smooth and has no constraints: given multipliers μ = κ r, each row takes the options for
which cost_ci + Σ_j μ_cj d_ji is least, blurred by the temperature T.

`cool` solves it at falling temperatures, and finds b from the true groups at each.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from fairorth._balance.held_out import HeldOut
from fairorth._data.comparisons import GroupedRows
from fairorth._utils.messages import note

# L_E is about half the χ² divergence between output and group, so κ is in proportion to its price,
# λ_E · γ_E. This is the price of full balance, at which a gap of 0.05 between two equal groups
# costs about half of all that can be predicted.
FULL_PRICE = 100.0
_PENALTY = 6 * FULL_PRICE  # costs are in variances of the expected target, about a sixth of a nat
_FULL_WEIGHT = 20_000  # in a larger table, a group counts by its share of this many persons
_LEFT = 0.4  # standard errors: such an imbalance widens the gap to expect on new rows by 8%
_MOST_RAISED = 10.0  # a dearer balance would lose far more accuracy than it removes of a gap
_USUAL_SHIFT = 0.05  # of a group's places, in standard deviations, that its estimate misses
_TOLERANCE = 0.1  # in standard errors of an imbalance: solving more exactly would only fit noise
_ROUGH_TOLERANCE = 0.5
_CLOSE_ENOUGH = 1.0  # for a search that stalls before its tolerance
_TOO_FAR = 3.0  # the user is told only of what sampling would not have left anyway
_MAX_BLOCK = 400  # multipliers whose joint curvature is quick to compute
_LEAST_CURVATURE = 0.003
_MAX_STARTS, _MAX_ITERATIONS = 3, 100
_NEGLIGIBLE = 30.0  # temperatures above the least cost; further off, floats would turn subnormal


def penalty(peers: GroupedRows, group: int) -> float:
    """Return κ. Everyone pays for a balance, so it grows with the people who gain from it."""
    people = max(peers.totals[group], min(peers.sizes[group] / _FULL_WEIGHT, 0.5))
    # The people of an intersection have each been counted in at least two attributes already.
    return float(_PENALTY * people / (2 if len(peers.factor.columns) > 1 else 1))


def one_of(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Take one option. Turn costs over T, in place, into degrees; also return the soft minimum."""
    least = totals.min(axis=0)
    np.subtract(least, totals, out=totals)
    odds = np.exp(np.maximum(totals, -_NEGLIGIBLE, out=totals), out=totals)
    total = odds.sum(axis=0)
    odds /= total
    return odds, least - np.log(total)


def take_or_leave(totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Likewise for a single option, which costs nothing to leave."""
    clipped = totals.clip(-_NEGLIGIBLE, _NEGLIGIBLE)
    degrees = 1 / (1 + np.exp(clipped))
    return degrees, (np.log(degrees) + np.minimum(totals, clipped))[0]


@dataclass(frozen=True)
class Problem:
    """The terms of the problem; those with a value for each row in float32."""

    costs: np.ndarray  # (options, rows)
    contrasts: np.ndarray  # (constraints, rows): d
    weights: np.ndarray
    penalty: np.ndarray  # (constraints,): κ
    errors: np.ndarray  # (constraints,): the standard error of an imbalance
    offsets: np.ndarray  # (options, constraints): b
    temperature: float
    progress: Callable[[], Any]

    def totals(self, multipliers: np.ndarray) -> np.ndarray:
        totals = np.dot(multipliers.astype(np.float32), self.contrasts)
        totals += self.costs
        return totals

    def degrees(self, multipliers: np.ndarray) -> np.ndarray:
        return self._chosen(multipliers)[0]

    def solve(self, multipliers: np.ndarray, *, rough: bool = False) -> np.ndarray:
        """Return the multipliers that maximise the dual. Unless `rough`, warn of a failure."""
        if multipliers.size == 0:
            return multipliers
        tolerance = _ROUGH_TOLERANCE if rough else _TOLERANCE
        if self._distance(self._gradient(multipliers, self.degrees(multipliers))) < tolerance:
            return multipliers
        for _ in range(_MAX_STARTS):  # far from its start, a search may need other units
            multipliers, distance = self._search(multipliers, tolerance)
            if distance < _CLOSE_ENOUGH:
                return multipliers
        if not rough and distance > _TOO_FAR:
            note(
                f"Balancing did not converge: an imbalance is still {distance:.1f} standard errors "
                "from its aim. Check the result with certify, and try fewer n_cells or groups.",
                ConvergenceWarning,
            )
        return multipliers

    def _search(self, start: np.ndarray, tolerance: float) -> tuple[np.ndarray, float]:
        units, distances = self._units(start), []

        def multipliers_at(steps: np.ndarray) -> np.ndarray:
            return start + (units @ steps.reshape(len(units), -1, 1)).reshape(start.shape)

        def negative_dual(steps: np.ndarray) -> tuple[float, np.ndarray]:
            multipliers = multipliers_at(steps)
            degrees, least = self._chosen(multipliers)
            value = self.temperature * np.sum(least * self.weights, dtype=float)
            value += np.sum(multipliers * (self.offsets - multipliers / self.penalty / 2))
            gradient = self._gradient(multipliers, degrees)
            distances.append(self._distance(gradient))
            self.progress()
            return -value, -(gradient.reshape(len(units), 1, -1) @ units).ravel()

        def stop_if_close(intermediate_result: Any) -> None:
            if distances[-1] < tolerance:
                raise StopIteration

        result = minimize(
            negative_dual,
            np.zeros(start.size),
            jac=True,
            method="L-BFGS-B",
            callback=stop_if_close,
            options={"maxiter": _MAX_ITERATIONS, "ftol": 0, "gtol": 0, "maxcor": 20},
        )
        return multipliers_at(result.x), float(distances[-1])

    def _gradient(self, multipliers: np.ndarray, degrees: np.ndarray) -> np.ndarray:
        imbalance = (degrees * self.weights) @ self.contrasts.T + self.offsets
        return imbalance - multipliers / self.penalty

    def _distance(self, gradient: np.ndarray) -> float:
        """Return the standard errors by which the worst imbalance misses its aim."""
        return float(np.abs(gradient / self.errors).max())

    def _chosen(self, multipliers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        totals = self.totals(multipliers)
        totals /= self.temperature
        return (one_of if len(totals) > 1 else take_or_leave)(totals)

    def _units(self, multipliers: np.ndarray) -> np.ndarray:
        """Return steps along which the dual curves alike, for blocks of options."""
        degrees, (n_options, width) = self.degrees(multipliers), multipliers.shape
        # A group with no row near a border would otherwise seem to allow any step.
        floor = _LEAST_CURVATURE * np.einsum(
            "ji,ji,i->j", self.contrasts, self.contrasts, self.weights
        )
        spread = float(self.costs.std()) + self.temperature
        n_blocks, units = 1 if multipliers.size <= _MAX_BLOCK else n_options, []
        for own in np.split(degrees, n_blocks):
            curvatures = own * (1 - own) * self.weights / self.temperature
            torn = curvatures.sum(axis=0)
            near = np.flatnonzero(torn >= 0.1 * torn.mean())
            rooted = self.contrasts[:, near] * np.sqrt(self.weights[near] / self.temperature)
            taken = (own[:, None, near] * rooted).reshape(-1, len(near))
            hessian = -(taken @ taken.T).astype(float)
            for at, variance in enumerate(own[:, near] * (1 - own[:, near])):
                block, extra = (
                    slice(at * width, (at + 1) * width),
                    curvatures[at].sum() + 1 / spread,
                )
                hessian[block, block] = (rooted * variance) @ rooted.T
                hessian[block, block] += np.diag(1 / self.penalty + floor * extra)
            values, vectors = np.linalg.eigh(hessian)
            units.append(vectors / np.sqrt(np.abs(values) + 1e-12))
        # The solver's first step has length 1, which should move an imbalance by about its error.
        errors = np.tile(self.errors, n_options // n_blocks)
        return np.array(units) * np.sqrt(np.sum(errors**2 @ np.square(units)))


class Correction:
    """Finds b: how far the imbalance of the true groups lies from the estimated one."""

    def __init__(self, rows: HeldOut, truths: Iterable[np.ndarray], contrasts: np.ndarray) -> None:
        residuals = -contrasts
        for own, truth in zip(residuals, truths, strict=True):
            own += truth
        self.residuals = (residuals * rows.weights).astype(np.float32).T
        self.variances = (residuals**2 * rows.variances).astype(np.float32).T

    def offsets(self, degrees: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Return b for (options, rows) degrees, given how high the rows' `places` are.

        Each of its two parts is cleared of noise, as James and Stein would. What an estimate of the
        group misses is mostly a shift up or down, which would be lost in the noise of the rest.
        """
        centred, places = degrees - degrees.mean(axis=1, keepdims=True), places - places.mean()
        places /= max(places.std(), 1e-30)
        shift = np.outer(centred @ places / len(places), places)
        usual = _USUAL_SHIFT**2 * shift.var(axis=1).sum()
        return self._denoised(shift, usual) + self._denoised(degrees - shift, 0.0)

    def _denoised(self, degrees: np.ndarray, usual: float) -> np.ndarray:
        """Shrink the errors, whose true sum of squares is taken to be `usual` or more."""
        centred = degrees - degrees.mean(axis=1, keepdims=True)
        errors, noise = degrees @ self.residuals, (centred**2).sum(axis=0) @ self.variances
        return errors * (1 - noise / np.maximum((errors**2).sum(axis=0), noise + usual + 1e-30))


def cool(
    problems_at: Callable[[float, np.ndarray], list[Problem]],
    heats: Sequence[float],
    multipliers: np.ndarray,
    correction: Correction,
    raisable: np.ndarray,
) -> tuple[list[Problem], np.ndarray]:
    """Solve at each heat in turn, and return the last problems with their multipliers.

    `problems_at` poses them, given a heat and the multipliers so far: one for all cells, or one
    for each cut-off. The correction depends on the multipliers, so each step finds it anew.
    It also raises the `raisable` penalties whose imbalance is not yet lost in the noise.
    """
    problems: list[Problem] = []
    raised = np.ones(multipliers.shape[1])
    for step, heat in enumerate(heats, start=1):
        problems = [replace(p, penalty=raised * p.penalty) for p in problems_at(heat, multipliers)]
        starts = np.split(multipliers, len(problems))
        degrees = [p.degrees(start) for p, start in zip(problems, starts, strict=True)]
        places = np.sum([own.cumsum(axis=0).sum(axis=0) for own in degrees], axis=0)
        found = correction.offsets(np.vstack(degrees), places)
        offsets = np.vstack([problem.offsets for problem in problems])
        offsets[:, offsets.shape[1] - found.shape[1] :] += found  # a cut-off's rate comes first
        corrected = zip(problems, np.split(offsets, len(problems)), strict=True)
        problems = [replace(problem, offsets=own) for problem, own in corrected]
        solving = zip(problems, starts, strict=True)
        multipliers = np.vstack([p.solve(start, rough=step < len(heats)) for p, start in solving])
        left = multipliers / np.array([p.penalty * p.errors for p in problems])
        raised = np.clip(raisable * raised * np.abs(left).max(axis=0) / _LEFT, 1, _MOST_RAISED)
    return problems, multipliers
