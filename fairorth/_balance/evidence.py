"""Tell what an estimate of the groups knows from what it only seems to know."""

import numpy as np

from fairorth._balance.held_out import Cohort, HeldOut

_RANK_TOLERANCE = 1e-8


def covariance_statistic(
    estimated: np.ndarray, true: np.ndarray, weights: np.ndarray, variances: np.ndarray
) -> float:
    """Return the χ² statistic of a positive covariance, with one degree of freedom."""
    terms = np.prod([v - np.average(v, weights=weights) for v in (estimated, true)], axis=0)
    return float(max(weights @ terms, 0) ** 2 / max(variances @ terms**2, 1e-300))


def onto_evidence(
    rows: HeldOut, cohorts: list[Cohort], contrasts: np.ndarray, by_chance: float
) -> np.ndarray:
    """Return the matrix that clears estimated contrasts of the differences that are only noise.

    Two cohorts may each stand out from the rest, while nothing tells them from each other. Their
    estimates still differ a little, and prices on that difference would sort rows by noise. So we
    take the principal axes of the estimates, in the units of the truth, and keep the real ones.
    """
    projection, strata = np.zeros((len(cohorts),) * 2), np.array([c.stratum for c in cohorts])
    for stratum in np.unique(strata):
        own, among = np.flatnonzero(strata == stratum), rows.strata.of_row == stratum
        weights, variances = rows.weights[among], rows.variances[among]
        true = np.array([rows.contrast(cohorts[at])[among] for at in own])
        values, axes = np.linalg.eigh((true * weights) @ true.T)
        # Intersections add up to their attributes, so some combinations never vary.
        varying = values > _RANK_TOLERANCE * values.max()
        whiten, restore = (axes[:, varying] * values[varying] ** power for power in (-0.5, 0.5))
        estimated, true = whiten.T @ contrasts[own][:, among], whiten.T @ true
        axes = np.linalg.eigh((estimated * weights) @ estimated.T)[1]
        pairs = zip(axes.T @ estimated, axes.T @ true, strict=True)
        kept = axes[:, [covariance_statistic(*p, weights, variances) > by_chance for p in pairs]]
        projection[np.ix_(own, own)] = restore @ kept @ kept.T @ whiten.T
    return projection
