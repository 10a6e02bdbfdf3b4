"""Turn raw scores into calibrated estimates of each row's target and of its cohorts."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression

from fairorth._balance.evidence import covariance_statistic, onto_evidence
from fairorth._balance.held_out import Cohort, HeldOut
from fairorth._scoring.scores import Scores

_MAX_COVARIATES = 40  # regressing on more would add noise and time
_SUREST = 1e-6  # chances are kept this far from 0 and 1
_FAINTEST = 1e-3  # a spread of log-odds below which they may be rounding errors
_PERSONS_PER_CELL = 3  # with fewer, prices would fit single rows
_FALSE_ALARM = 0.01  # the chance that a group which the scores know nothing about is balanced


@dataclass(frozen=True)
class Estimates:
    """What an output is made from."""

    expected: np.ndarray  # (outputs, rows): the chance of each class, or a quantity's normal score
    contrasts: np.ndarray  # (constraints, rows): each cohort's, if the row is in its stratum

    def single(self) -> "Estimates":
        return Estimates(self.expected.astype(np.float32), self.contrasts.astype(np.float32))


@dataclass(frozen=True)
class TargetModel:
    """One target's scores, corrected as `slope * scores + coefficients @ covariates`."""

    slope: float
    coefficients: np.ndarray  # (outputs, covariates)

    def expected(self, scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        corrected = self.slope * scores + self.coefficients @ covariates
        return softmax(corrected, axis=0) if len(corrected) > 1 else corrected


@dataclass(frozen=True)
class Constraint:
    """A cohort that is balanced, with a logistic model of who belongs to it."""

    cohort: Cohort
    coefficients: np.ndarray
    trust: float  # the share of the evidence for that model that chance cannot explain
    share: float = 1.0  # of the cohort, as the model has it
    stratum_share: float = 1.0


@dataclass(frozen=True)
class Calibration:
    """Maps the scores of any member to estimates."""

    targets: list[TargetModel]
    constraints: list[Constraint]
    group_sizes: list[int]
    class_strata: np.ndarray  # the stratum of each class, or -1; empty if all rows form one
    group_aware: bool
    monotone: bool  # whether the estimate of the group ignores the target's scores
    projection: np.ndarray | None = None  # of the contrasts, onto those that have evidence

    def read(
        self, scores: Scores, told: np.ndarray | None, shares: np.ndarray | None = None
    ) -> Estimates:
        """Blend the members' estimates by their (members, rows) `shares`, or equally."""
        n_members, n_rows = scores.target.shape[:2]
        n_outputs = scores.target.shape[2]
        expected, chances = np.zeros((n_outputs, n_rows)), np.zeros((len(self.constraints), n_rows))
        for member in range(n_members):
            share = 1 / n_members if shares is None else shares[member]
            heads, guesses = self._split(scores.target[member], scores.group[member])
            covariates = _told_covariates(n_rows, guesses, told if self.group_aware else None)
            models = zip(self.targets, heads, strict=True)
            expected += share * np.vstack([m.expected(head, covariates) for m, head in models])
            covariates = self._covariates(heads)
            for own, constraint in zip(chances, self.constraints, strict=True):
                guess = guesses[constraint.cohort.factor][constraint.cohort.group]
                (odds, chance), rest = constraint.coefficients[:2], constraint.coefficients[2:]
                own += share * expit(odds * logit(guess) + chance * guess + rest @ covariates)
        for own, constraint in zip(chances, self.constraints, strict=True):
            if self.group_aware and told is not None:
                groups = told[constraint.cohort.factor]
                np.copyto(own, groups == constraint.cohort.group, where=groups >= 0)
            own /= constraint.share
            own -= 1 / constraint.stratum_share
        return Estimates(
            expected, chances if self.projection is None else self.projection @ chances
        )

    def contrasts(self, estimates: Estimates) -> np.ndarray:
        """Return the d of each constraint: Σ w d over some rows estimates their imbalance."""
        if len(self.class_strata) == 0:
            return estimates.contrasts
        return estimates.contrasts * estimates.expected[self.classes]

    @property
    def keeps_order_within_classes(self) -> bool:
        return self.monotone and len(self.class_strata) > 0

    @property
    def classes(self) -> np.ndarray:
        """The class that each constraint is about, under a conditional constraint."""
        strata = self.class_strata.tolist()
        return np.array([strata.index(c.cohort.stratum) for c in self.constraints], dtype=int)

    def _split(self, target: np.ndarray, group: np.ndarray) -> tuple[list, list]:
        """Return each target's scores, and the chances of each factor's groups."""
        heads = _blocks(target, [len(model.coefficients) for model in self.targets])
        guesses = [softmax(block, axis=0) for block in _blocks(group, self.group_sizes)]
        return heads, [guess.clip(_SUREST, 1 - _SUREST) for guess in guesses]

    def _covariates(self, heads: list[np.ndarray]) -> np.ndarray:
        """Whatever the target's scores say about the group must be known, or it would leak."""
        blocks = [np.ones((1, heads[0].shape[1]))]
        for head in [] if self.monotone else heads:
            if len(head) == 1:
                blocks += [head, np.tanh(head), np.tanh(head) ** 2]
            elif len(head) <= _MAX_COVARIATES:
                chances = softmax(head, axis=0)[1:]
                blocks += [chances, (head - head.mean(axis=0))[1:], 4 * chances * (1 - chances)]
        fitting = np.cumsum([len(block) for block in blocks]) <= _MAX_COVARIATES
        return np.vstack(blocks[: fitting.sum()])


def calibrate(
    rows: HeldOut, progress: Callable[[], Any], *, n_cells: int, group_aware: bool, monotone: bool
) -> Calibration:
    """Fit the estimates, and keep the cohorts about which the scores know more than chance."""
    sizes = [len(target.labels or [None]) for target in rows.targets]
    group_sizes = [max(len(factor.labels), 1) for factor in rows.factors]
    blank = [TargetModel(1.0, np.zeros((size, 1))) for size in sizes]
    labels = rows.strata.labels
    classes = [] if labels == [None] else rows.targets[0].labels or []
    of_class = np.array([labels.index(c) if c in labels else -1 for c in classes], dtype=int)
    calibration = Calibration(blank, [], group_sizes, of_class, group_aware, monotone)
    parts = rows.scores.target, rows.scores.group
    heads, guesses = calibration._split(
        *(np.einsum("mr,mrc->rc", rows.member_shares, p) for p in parts)
    )
    counts = rows.weights / rows.variances.sum()  # they add up to the effective number of persons

    covariates = _told_covariates(len(counts), guesses, rows.groups if group_aware else None)
    pairs = zip(heads, rows.outcomes, strict=True)
    targets = [_fit_target(head, covariates, outcomes, counts) for head, outcomes in pairs]

    covariates = calibration._covariates(heads)
    # Chance can lend evidence through each coefficient, and through each output that is priced.
    by_chance = chi2.isf(_FALSE_ALARM, len(covariates) + sum(sizes))
    constraints = []
    least = max(by_chance, _PERSONS_PER_CELL * n_cells)
    for cohort in (cohort for cohort in rows.cohorts if cohort.size > least):
        peers, guess = rows.peers(cohort), guesses[cohort.factor][cohort.group]
        member = rows.groups[cohort.factor][peers] == cohort.group
        progress()
        if member.all():
            continue
        features = np.vstack([logit(guess), guess, covariates[1:]]).T[peers]
        # A briefly trained model is timid. The prior must not keep it so, or prices overshoot.
        stretch = 1 / features[:, 0].std().clip(_FAINTEST, 1)
        features[:, 0] *= stretch
        model = LogisticRegression(solver="newton-cholesky").fit(features, member, counts[peers])
        chances = member if group_aware else model.predict_proba(features)[:, 1]
        evidence = covariance_statistic(chances, member, rows.weights[peers], rows.variances[peers])
        if evidence > by_chance:
            coefficients = np.insert(model.coef_[0], 2, model.intercept_)
            coefficients[0] *= stretch
            constraints.append(Constraint(cohort, coefficients, float(1 - by_chance / evidence)))
    calibration = _normalised(replace(calibration, targets=targets, constraints=constraints), rows)
    if group_aware or len(constraints) < 3:
        return calibration
    contrasts = calibration.read(rows.scores, rows.groups, rows.member_shares).contrasts
    cohorts = [constraint.cohort for constraint in constraints]
    return replace(calibration, projection=onto_evidence(rows, cohorts, contrasts, by_chance))


def _normalised(calibration: Calibration, rows: HeldOut) -> Calibration:
    """Set the shares so that each contrast sums to zero over all rows."""
    estimates = calibration.read(rows.scores, rows.groups, rows.member_shares)
    in_stratum = calibration.contrasts(
        replace(estimates, contrasts=np.ones_like(estimates.contrasts))
    )
    in_cohort = in_stratum * (estimates.contrasts + 1)
    totals = zip(
        calibration.constraints, in_cohort @ rows.weights, in_stratum @ rows.weights, strict=True
    )
    constraints = [replace(c, share=float(a), stratum_share=float(b)) for c, a, b in totals]
    return replace(calibration, constraints=constraints)


def _blocks(scores: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    return np.split(np.ascontiguousarray(scores.T, dtype=float), np.cumsum(sizes, dtype=int))[:-1]


def _told_covariates(n_rows: int, guesses: list[np.ndarray], told: np.ndarray | None) -> np.ndarray:
    blocks = [np.ones((1, n_rows))]
    for guess, groups in zip(guesses, [] if told is None else told, strict=False):
        blocks.append(np.where(groups < 0, guess, groups == np.arange(len(guess))[:, None]))
    return np.vstack(blocks)


def _fit_target(
    scores: np.ndarray, covariates: np.ndarray, outcomes: np.ndarray, counts: np.ndarray
) -> TargetModel:
    """Fit a softmax (or linear) regression with standard normal priors around "no correction"."""
    shape, quantity = (len(scores), len(covariates)), len(scores) == 1
    observed = outcomes if quantity else outcomes == np.arange(len(scores))[:, None]

    def objective(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        fitted = (1 + offsets[0]) * scores + offsets[1:].reshape(shape) @ covariates
        if quantity:
            errors = fitted - observed
            losses = 0.5 * errors[0] ** 2
        else:
            fitted -= fitted.max(axis=0)
            odds = np.exp(fitted)
            total = odds.sum(axis=0)
            errors = odds / total - observed
            losses = np.log(total) - (fitted * observed).sum(axis=0)
        errors *= counts
        gradient = np.append((errors * scores).sum(), errors @ covariates.T) + offsets
        return (counts @ losses + offsets @ offsets / 2) / counts.sum(), gradient / counts.sum()

    start = np.zeros(1 + shape[0] * shape[1])
    bounds = [(-0.99, None)] + [(None, None)] * (len(start) - 1)  # the order of the scores stays
    options = {"maxiter": 100, "ftol": 1e-7}
    best = minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return TargetModel(float(1 + best[0]), best[1:].reshape(shape))
