"""Turn a model's held-out scores into calibrated beliefs about each row's target and group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from fairorth._scoring.scores import Scores

_MAX_COVARIATES = 32  # scores with more columns than this are too many to regress on


@dataclass(frozen=True)
class Truth:
    """What is known about the rows that the codebook is fitted on."""

    targets: np.ndarray
    groups: np.ndarray
    strata: np.ndarray  # -1 for rows that the constraint leaves free
    weights: np.ndarray  # they sum to 1


@dataclass(frozen=True)
class Recalibration:
    """Logits corrected as `slope * logits + covariates @ coefficients`."""

    slope: float
    coefficients: np.ndarray

    def apply(self, logits: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        return self.slope * logits + (self.coefficients.T @ covariates.T).T


@dataclass(frozen=True)
class Beliefs:
    """Estimates E[y | x] and each row's pull on every balance constraint.

    A constraint asks that one group be spread over the cells like its whole stratum. A stratum is
    a class of y, or all rows under demographic parity.
    """

    target: Recalibration
    group: Recalibration
    group_aware: bool
    strata: np.ndarray  # the stratum of each class, or -1; empty if all rows form one stratum
    shares: np.ndarray  # (strata, groups): each one's share of the rows
    mean_pulls: np.ndarray  # subtracted, so that pulls cancel over the whole table

    def read(self, scores: Scores, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the expected target (rows, classes) and the pulls (rows, constraints)."""
        told = groups if self.group_aware else None
        expected = self.target.apply(scores.target, _target_covariates(scores, told))
        if expected.shape[1] > 1:
            expected = softmax(expected, axis=1)
        covariates = _group_covariates(scores)
        n_covariates = covariates.shape[1]
        by_stratum = self.group.coefficients[n_covariates:]
        shared = Recalibration(self.group.slope, self.group.coefficients[:n_covariates])
        logits = shared.apply(scores.group, covariates)
        pulls = []
        for stratum, present, shares in self._constraints():
            membership = softmax((logits + by_stratum[stratum])[:, present], axis=1)
            if told is not None:
                membership[told >= 0] = told[told >= 0, None] == present
            if len(self.strata):
                membership *= expected[:, self.strata == stratum].sum(axis=1, keepdims=True)
            pulls.append(_pulls(membership, shares))
        return expected, np.hstack(pulls) - self.mean_pulls

    def true_pulls(self, truth: Truth) -> np.ndarray:
        """Return the pulls that perfect knowledge of each row would give."""
        pulls = []
        for stratum, present, shares in self._constraints():
            membership = (truth.groups[:, None] == present) & (truth.strata[:, None] == stratum)
            pulls.append(_pulls(membership, shares))
        return np.hstack(pulls)

    def _constraints(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Yield each stratum that has rows, its groups and their shares."""
        for stratum in np.flatnonzero(self.shares.any(axis=1)).tolist():
            present = np.flatnonzero(self.shares[stratum])
            yield stratum, present, self.shares[stratum, present]


def fit_beliefs(scores: Scores, truth: Truth, strata: np.ndarray, group_aware: bool) -> Beliefs:
    """Calibrate scores of rows that the model did not learn from."""
    weights = truth.weights * len(truth.weights)
    covariates = _target_covariates(scores, truth.groups if group_aware else None)
    target = _recalibrate(scores.target, covariates, truth.targets, weights)
    stratum = truth.strata
    rows, n_strata = stratum >= 0, strata.max(initial=0) + 1
    covariates = np.hstack([_group_covariates(scores), stratum[:, None] == np.arange(n_strata)])
    group = _recalibrate(scores.group[rows], covariates[rows], truth.groups[rows], weights[rows])
    shares = np.zeros((n_strata, scores.group.shape[1]))
    np.add.at(shares, (stratum[rows], truth.groups[rows]), truth.weights[rows])
    beliefs = Beliefs(target, group, group_aware, strata, shares, np.zeros(1))
    return replace(beliefs, mean_pulls=truth.weights @ beliefs.read(scores, truth.groups)[1])


def _pulls(membership: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Summed over a cell, a pull is the group's share in that cell minus the stratum's."""
    return membership / shares - membership.sum(axis=1, keepdims=True) / shares.sum()


def _target_covariates(scores: Scores, told: np.ndarray | None) -> np.ndarray:
    ones = np.ones((len(scores.group), 1))
    if told is None:
        return ones
    membership = softmax(scores.group, axis=1)
    membership[told >= 0] = told[told >= 0, None] == np.arange(membership.shape[1])
    return np.hstack([ones, membership])


def _group_covariates(scores: Scores) -> np.ndarray:
    """Whatever the target scores say about the group must be known, or it would leak."""
    target = scores.target
    if target.shape[1] == 1:
        blocks = [target, np.tanh(target), np.tanh(target) ** 2]
    else:
        chances = softmax(target, axis=1)
        blocks = [target - target.mean(axis=1, keepdims=True), chances, 4 * chances * (1 - chances)]
    blocks.append(softmax(scores.group, axis=1))
    usable = [block for block in blocks if block.shape[1] <= _MAX_COVARIATES]
    return np.hstack([np.ones((len(target), 1)), *usable])


def _recalibrate(
    logits: np.ndarray, covariates: np.ndarray, outcomes: np.ndarray, weights: np.ndarray
) -> Recalibration:
    """Fit a softmax (or linear) regression with standard normal priors around "no correction"."""
    shape = (covariates.shape[1], logits.shape[1])
    continuous = outcomes.dtype.kind == "f"
    observed = outcomes[:, None] if continuous else outcomes[:, None] == np.arange(shape[1])
    # Column-major arrays make the reductions over a few classes fast.
    logits, observed = np.asfortranarray(logits), np.asfortranarray(observed, dtype=float)

    def objective(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = (1 + offsets[0]) * logits + (offsets[1:].reshape(shape).T @ covariates.T).T
        if continuous:
            errors = fitted - observed
            losses = 0.5 * errors[:, 0] ** 2
        else:
            fitted -= fitted.max(axis=1, keepdims=True)
            odds = np.exp(fitted)
            total = odds.sum(axis=1)
            errors = odds / total[:, None] - observed
            losses = np.log(total) - (fitted * observed).sum(axis=1)
        errors *= weights[:, None]
        gradient = np.append((errors * logits).sum(), covariates.T @ errors) + offsets
        return (weights @ losses + offsets @ offsets / 2) / len(logits), gradient / len(logits)

    start = np.zeros(1 + shape[0] * shape[1])
    bounds = [(-1, None)] + [(None, None)] * (len(start) - 1)
    options = {"maxiter": 100, "ftol": 1e-7}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return Recalibration(float(1 + best[0]), best[1:].reshape(shape))
