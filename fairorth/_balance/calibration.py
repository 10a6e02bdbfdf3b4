"""Turn raw scores into calibrated estimates of each row's target and of its groups."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, logit, softmax
from scipy.stats import chi2
from sklearn.linear_model import LogisticRegression

from fairorth._balance.held_out import HeldOut, Told, true_contrast
from fairorth._balance.problem import FULL_PRICE, penalty
from fairorth._data.comparisons import GroupedRows
from fairorth._data.scores import Scores
from fairorth._data.target import is_known
from fairorth._stats.ranks import Curve, fit_curve, normal_scores
from fairorth._stats.sizes import RELIABLE_GROUP

_MAX_COVARIATES = 40  # regressing on more would add noise and time
_SUREST = 1e-6  # chances are kept this far from 0 and 1
_PERSONS_PER_CELL = 3  # with fewer, the balance would fit single rows
_FALSE_ALARM = 0.01  # the chance that a group which the scores know nothing about is balanced
_LOG_ODDS = 0.1, 8  # the range of their typical size, within which a slope can calibrate them
MAX_OWN_STRATA = 20  # with a constraint of their own; more would slow the solver for little gain


@dataclass(frozen=True)
class Estimates:
    """What an output is made from. As in all of this layer, arrays have their rows last."""

    expected: np.ndarray  # (outputs, rows): the chance of each class, or a quantity's normal score
    contrasts: np.ndarray  # (constraints, rows): each one's, if the row is of its class
    draws: Callable[[], np.ndarray] | None = None  # gives each row's uniform number, for a score

    def single(self) -> "Estimates":
        expected, contrasts = self.expected.astype(np.float32), self.contrasts.astype(np.float32)
        return Estimates(expected, contrasts, self.draws)


@dataclass(frozen=True)
class TargetModel:
    """One target's scores, corrected as `slope * curve(scores) + coefficients @ covariates`."""

    slope: float
    coefficients: np.ndarray  # (outputs, covariates)
    curve: Curve | None = None  # from a user's model to the normal scores of its ranks

    def rescaled(self, scores: np.ndarray) -> np.ndarray:
        if self.curve is None:
            return scores
        if len(scores) == 1:
            return self.curve(scores)
        return np.outer([-0.5, 0.5], self.curve(scores[1] - scores[0]))

    def expected(self, scores: np.ndarray, covariates: np.ndarray) -> np.ndarray:
        corrected = self.slope * self.rescaled(scores) + self.coefficients @ covariates
        return softmax(corrected, axis=0) if len(corrected) > 1 else corrected


@dataclass(frozen=True)
class Constraint:
    """A group that is to be spread over the output like its peers.

    A logistic model gives each row's chance q of belonging to it. The row's contrast is
    gain · (q − centre), where the centre is the mean of q in the row's stratum of the controls.
    """

    factor: int
    group: int
    stratum: int  # the class of y, under a conditional constraint
    control: int  # the one stratum of the controls that it is about, or -1 for all of them pooled
    size: float  # the group's effective number of persons
    penalty: float  # κ
    coefficients: np.ndarray
    # These have a value for each stratum of the controls, and last one for all other rows.
    intercepts: np.ndarray
    centres: np.ndarray
    gains: np.ndarray

    def chances(self, guess: np.ndarray, covariates: np.ndarray, told: Told) -> np.ndarray:
        odds, chance, rest = self.coefficients[0], self.coefficients[1], self.coefficients[2:]
        intercepts = _by_control(self.intercepts, told)
        return expit(odds * logit(guess) + chance * guess + rest @ covariates + intercepts)

    def contrast(self, chances: np.ndarray, told: Told) -> np.ndarray:
        return _by_control(self.gains, told) * (chances - _by_control(self.centres, told))


@dataclass(frozen=True)
class Calibration:
    """Maps the mean of the members' scores to estimates."""

    targets: list[TargetModel]
    constraints: list[Constraint]
    group_sizes: list[int]
    class_strata: np.ndarray  # the stratum of each class, or -1; empty if all rows form one
    group_aware: bool
    monotone: bool  # whether the estimate of the group ignores the target's scores
    projection: np.ndarray | None = None  # of the contrasts, onto those that have evidence

    def read(self, scores: Scores, told: Told) -> Estimates:
        heads, guesses = self.split(scores)
        covariates = self.target_covariates(scores, guesses, told)
        models = zip(self.targets, heads, strict=True)
        of_each = (model.expected(head, covariates) for model, head in models)
        expected = np.vstack([covariates[:0], *of_each])  # there may be no target
        covariates = self.group_covariates(scores, heads)
        contrasts = np.empty((len(self.constraints), expected.shape[1]))
        for at, constraint in enumerate(self.constraints):
            chances = self.chances(constraint, guesses, covariates, told)
            contrasts[at] = constraint.contrast(chances, told)
        if self.projection is not None:
            contrasts = self.projection @ contrasts
        return Estimates(expected, contrasts)

    def chances(
        self, constraint: Constraint, guesses: list[np.ndarray], covariates: np.ndarray, told: Told
    ) -> np.ndarray:
        """Return each row's chance of being in a group; the truth, if the output may read it."""
        guess = guesses[constraint.factor][constraint.group]
        chances = constraint.chances(guess, covariates, told)
        if self.group_aware and told.groups is not None:
            groups = told.groups[constraint.factor]
            np.copyto(chances, groups == constraint.group, where=groups >= 0)
        return chances

    def contrasts(self, estimates: Estimates) -> np.ndarray:
        """Return the d of each constraint: Σ w d over some rows estimates their imbalance."""
        if len(self.class_strata) == 0:
            return estimates.contrasts
        return estimates.contrasts * estimates.expected[self.classes]

    def at_price(self, price: float) -> "Calibration":
        """Return it with the penalties of another price than that of full balance."""
        scaled = [replace(c, penalty=c.penalty * price / FULL_PRICE) for c in self.constraints]
        return replace(self, constraints=scaled)

    def true_contrasts(self, rows: HeldOut) -> Iterator[np.ndarray]:
        """Yield the d of each constraint as the true groups give it."""
        for constraint in self.constraints:
            peers = rows.peers(constraint.factor, constraint.stratum, constraint.control)
            yield true_contrast(peers, constraint.group, len(rows.weights))

    def raw_score(self, scores: Scores, positive: int) -> np.ndarray:
        """Return the model's own score: the log-odds of the `positive` class, or the quantity."""
        target = replace(scores, tie_breaker=None).blend().target[0].T
        return target[0] if len(target) == 1 else target[positive] - target[1 - positive]

    @property
    def keeps_order_within_classes(self) -> bool:
        return self.monotone and len(self.class_strata) > 0

    @property
    def classes(self) -> np.ndarray:
        """The class that each constraint is about, under a conditional constraint."""
        strata = self.class_strata.tolist()
        return np.array([strata.index(c.stratum) for c in self.constraints], dtype=int)

    def split(self, scores: Scores) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Return each target's scores, and the chances of each factor's groups."""
        mean = scores.blend()
        heads = _blocks(mean.target[0], [len(model.coefficients) for model in self.targets])
        guesses = [softmax(block, axis=0) for block in _blocks(mean.group[0], self.group_sizes)]
        return heads, [guess.clip(_SUREST, 1 - _SUREST) for guess in guesses]

    def target_covariates(
        self, scores: Scores, guesses: list[np.ndarray], told: Told
    ) -> np.ndarray:
        """Return a constant, and the groups if the output may read them."""
        blocks = [np.ones((1, scores.target.shape[1]))]
        if self.group_aware and told.groups is not None:
            for guess, groups in zip(guesses, told.groups, strict=True):
                blocks.append(np.where(groups < 0, guess, groups == np.arange(len(guess))[:, None]))
        return np.vstack(blocks)

    def group_covariates(self, scores: Scores, heads: list[np.ndarray]) -> np.ndarray:
        """Whatever the target's scores say about the group must be known, or it would leak."""
        blocks = [np.ones((1, scores.target.shape[1]))]
        for head in [] if self.monotone else heads:
            if len(head) == 1:
                blocks += [head, np.tanh(head), np.tanh(head) ** 2]
            elif len(head) <= _MAX_COVARIATES:
                chances = softmax(head, axis=0)[1:]
                blocks += [chances, (head - head.mean(axis=0))[1:], 4 * chances * (1 - chances)]
        fitting = np.cumsum([len(block) for block in blocks]) <= _MAX_COVARIATES
        return np.vstack(blocks[: fitting.sum()])


def _by_control(values: np.ndarray, told: Told) -> np.ndarray:
    return values[-1] if told.controls is None or len(values) == 1 else values[told.controls]


def _blocks(scores: np.ndarray, sizes: list[int]) -> list[np.ndarray]:
    return np.split(np.ascontiguousarray(scores.T), np.cumsum(sizes, dtype=int))[:-1]


def calibrate(
    rows: HeldOut, progress: Callable[[], Any], *, n_cells: int, group_aware: bool, monotone: bool
) -> Calibration:
    """Fit the estimates, and keep the groups about which the scores know more than chance."""
    labels = rows.strata.labels
    classes = [] if labels == [None] else rows.sample.targets[0].labels or []
    calibration = Calibration(
        targets=[TargetModel(1.0, np.zeros((size, 1))) for size in rows.n_outputs],
        constraints=[],
        group_sizes=[max(len(factor.labels), 1) for factor in rows.sample.factors],
        class_strata=np.array([labels.index(c) if c in labels else -1 for c in classes], dtype=int),
        group_aware=group_aware,
        monotone=monotone,
    )
    heads, guesses = calibration.split(rows.scores)
    covariates, targets = calibration.target_covariates(rows.scores, guesses, rows.told), []
    for blank, head, outcomes in zip(calibration.targets, heads, rows.outcomes, strict=True):
        curve = _fit_scale(rows, head) if monotone and len(head) <= 2 else None
        rescaled = replace(blank, curve=curve).rescaled(head)
        counts = rows.size * rows.weights * is_known(outcomes)
        slope, coefficients = _fit_target(rescaled, covariates, np.nan_to_num(outcomes), counts)
        targets.append(TargetModel(slope, coefficients, curve))
    calibration = replace(calibration, targets=targets)

    covariates = calibration.group_covariates(rows.scores, heads)
    expected = calibration.read(rows.scores, rows.told).expected
    # Chance can lend evidence through each coefficient, and through each output that is balanced.
    by_chance = chi2.isf(_FALSE_ALARM, len(covariates) + len(expected))
    constraints, truths = [], []
    for peers, constraint in _candidates(rows, max(by_chance, _PERSONS_PER_CELL * n_cells)):
        progress()
        guess = guesses[constraint.factor][constraint.group]
        constraint = _fit_membership(rows, peers, constraint, guess, covariates)
        chances = calibration.chances(constraint, guesses, covariates, rows.told)
        # Which rows are peers is not known at transform, so each counts by its chance to be one.
        is_peer = np.ones(len(chances))
        if len(calibration.class_strata):
            is_peer = expected[calibration.class_strata.tolist().index(constraint.stratum)]
        truth = true_contrast(peers, constraint.group, len(chances))
        if_new = chances
        if rows.sample.controls:
            if_new = calibration.chances(constraint, guesses, covariates, Told(rows.told.groups))
        constraint = _centred(rows, constraint, chances, if_new, truth, is_peer * rows.weights)
        if _evidence(rows, peers.rows, constraint.contrast(chances, rows.told), truth) > by_chance:
            constraints.append(constraint)
            truths.append(truth)
    calibration = replace(calibration, constraints=constraints)
    if group_aware or len(constraints) < 3:
        return calibration
    projection = _onto_evidence(rows, calibration, np.array(truths), by_chance)
    return replace(calibration, projection=projection)


def _fit_scale(rows: HeldOut, head: np.ndarray) -> Curve | None:
    """Map a user's model to the normal scores of its ranks, unless it gives plain log-odds.

    That suits any scale, and spreads out the rows that only the tie-breaker tells apart.
    """
    scores, (narrowest, widest) = head[0] if len(head) == 1 else head[1] - head[0], _LOG_ODDS
    like_log_odds = len(head) == 2 and narrowest < scores.std() and np.mean(scores**2) < widest**2
    if like_log_odds and rows.members.tie_breaker is None:
        return None
    normal = normal_scores(scores, rows.weights)
    return fit_curve(scores, normal, normal, rows.weights, rows.size)


def _fit_target(
    scores: np.ndarray, covariates: np.ndarray, outcomes: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray]:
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
    return float(1 + best[0]), best[1:].reshape(shape)


def _candidates(rows: HeldOut, least: float) -> Iterator[tuple[GroupedRows, Constraint]]:
    """Yield a blank constraint for each group: over all controls, and in each large stratum."""
    for factor, stratum in product(range(len(rows.sample.factors)), range(len(rows.strata.labels))):
        pooled = rows.peers(factor, stratum, -1)
        largest = np.argsort(-pooled.totals_by_control.sum(axis=1))[:MAX_OWN_STRATA]
        for control in [-1, *(largest.tolist() if len(largest) > 1 else [])]:
            peers = rows.peers(factor, stratum, control)
            enough = peers.sizes > (least if control < 0 else max(least, RELIABLE_GROUP / 2))
            if np.count_nonzero(peers.counts) < 2 or (control >= 0 and enough.sum() < 2):
                continue
            for group in np.flatnonzero(enough).tolist():
                key, size = (factor, group, stratum, control), float(peers.sizes[group])
                blank = np.zeros(1)
                yield (
                    peers,
                    Constraint(*key, size, penalty(peers, group), blank, blank, blank, blank),
                )


def _fit_membership(
    rows: HeldOut,
    peers: GroupedRows,
    constraint: Constraint,
    guess: np.ndarray,
    covariates: np.ndarray,
) -> Constraint:
    """Fit the logistic model of who belongs to the group."""
    member, counts = peers.groups == constraint.group, rows.size * peers.weights
    by_stratum, of_stratum = np.zeros(1), np.zeros(len(member))
    if rows.sample.controls and constraint.control < 0:
        weights, members = np.zeros((2, len(guess)))
        weights[peers.rows], members[peers.rows] = peers.weights, member
        by_stratum = logit(_stratum_means(rows, members, weights).clip(0.001, 0.999))
        of_stratum = by_stratum[peers.controls]
    # A briefly trained model is timid. The prior must not keep it so, or the balance overshoots.
    odds = logit(guess[peers.rows])
    stretch = 1 / odds.std().clip(1e-3, 1)
    features = np.column_stack(
        [of_stratum, stretch * odds, guess[peers.rows], covariates[1:, peers.rows].T]
    )

    def fit(n_features: int) -> tuple[float, np.ndarray, float]:
        model, own = LogisticRegression(solver="newton-cholesky"), features[:, :n_features]
        margins = model.fit(own, member, counts).decision_function(own)
        deviance = 2 * counts @ np.logaddexp(0, np.where(member, -margins, margins))
        return (
            deviance,
            np.pad(model.coef_[0], (0, features.shape[1] - n_features)),
            model.intercept_[0],
        )

    # The target's scores are kept only if they say more than chance, or they would add noise.
    deviance, slopes, intercept = fit(3)
    if len(covariates) > 1:
        full = fit(features.shape[1])
        if deviance - full[0] > chi2.isf(_FALSE_ALARM, len(covariates) - 1):
            _, slopes, intercept = full
    coefficients = np.array([stretch * slopes[1], slopes[2], intercept, *slopes[3:]])
    return replace(constraint, coefficients=coefficients, intercepts=slopes[0] * by_stratum)


def _centred(
    rows: HeldOut,
    constraint: Constraint,
    chances: np.ndarray,
    if_new: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
) -> Constraint:
    """Set the centres and the gains, so that the estimated contrast mirrors the true one.

    `if_new` holds the chances that the rows would have in a stratum that fit did not see.
    """
    overall = np.average(if_new, weights=weights)
    if rows.sample.controls is None:
        return replace(
            constraint, centres=np.array([overall]), gains=1 / np.atleast_1d(weights @ chances)
        )
    strata, n_strata = rows.sample.controls.codes, len(rows.sample.controls.labels)
    if constraint.control >= 0:  # a new stratum is taken for a mixture of the known ones
        own = weights * (strata == constraint.control)
        centres, gains = np.full(n_strata + 1, overall), np.zeros(n_strata + 1)
        centres[constraint.control] = np.average(chances, weights=own)
        gains[[constraint.control, -1]] = np.array([1, own.sum() / weights.sum()]) / (own @ chances)
        return replace(constraint, centres=centres, gains=gains)
    # Small strata cannot be centred exactly, so the gain is the slope of the truth on the estimate.
    centres = _stratum_means(rows, chances, weights)
    centres[-1], centred = overall, chances - centres[strata]
    known, new = (max(rows.weights @ (own * truth), 1e-12) for own in (centred, if_new))
    gains = np.full(n_strata + 1, known / max(weights @ centred**2, 1e-12))
    gains[-1] *= min(known / new, 1)
    return replace(constraint, centres=centres, gains=gains)


def _stratum_means(rows: HeldOut, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the mean in each stratum of the controls, and last the mean over all of them.

    Each is shrunk to the latter as far as noise explains their difference (empirical Bayes).
    """
    controls, n_strata = (
        rows.told.controls,
        len(rows.sample.controls.labels) if rows.sample.controls else 1,
    )
    overall = np.average(values, weights=weights)
    totals, squares, sums = (
        np.bincount(controls, terms, n_strata)  # type: ignore[arg-type]
        for terms in (weights, weights**2, weights * (values - overall))
    )
    filled = totals > 0
    offsets, inverse_sizes = sums[filled] / totals[filled], squares[filled] / totals[filled] ** 2
    variance = np.average((values - overall) ** 2, weights=weights)
    noise = np.average(inverse_sizes, weights=totals[filled])
    between = np.average(offsets**2, weights=totals[filled]) - variance * noise
    between = np.clip(between / max(1 - noise, 1e-9), 0, variance)
    means = np.full(n_strata + 1, overall)
    means[:-1][filled] += (
        offsets * between / (between + (variance - between) * inverse_sizes + 1e-300)
    )
    return means


def _evidence(rows: HeldOut, among: np.ndarray, estimated: np.ndarray, true: np.ndarray) -> float:
    """Return the χ² statistic, with one degree of freedom, of a positive covariance."""
    estimated, weights = estimated[among], rows.weights[among]
    terms = (estimated - np.average(estimated, weights=weights)) * true[among]
    return float(max(weights @ terms, 0) ** 2 / max(rows.variances[among] @ terms**2, 1e-300))


def _onto_evidence(
    rows: HeldOut, calibration: Calibration, truths: np.ndarray, by_chance: float
) -> np.ndarray:
    """Return the matrix that clears estimated contrasts of the differences that are only noise.

    Two groups may each stand out from the rest, while nothing tells them from each other. Their
    estimates still differ a little, and balancing that difference would sort rows by noise. So we
    take the principal axes of the estimates, in the units of the truth, and keep the real ones.
    """
    contrasts = calibration.read(rows.scores, rows.told).contrasts
    keys = [(constraint.stratum, constraint.control) for constraint in calibration.constraints]
    projection = np.zeros((len(keys), len(keys)))
    for stratum, control in set(keys):
        own = np.flatnonzero([key == (stratum, control) for key in keys])
        among = rows.strata.codes == stratum
        if control >= 0:
            among &= rows.told.controls == control
        among = np.flatnonzero(among)
        weights = rows.weights[among]
        values, axes = np.linalg.eigh((truths[own][:, among] * weights) @ truths[own][:, among].T)
        # Intersections add up to their attributes, so some combinations never vary.
        varying = values > 1e-8 * values.max()
        whiten, restore = (axes[:, varying] * values[varying] ** power for power in (-0.5, 0.5))
        estimated, true = whiten.T @ contrasts[own], whiten.T @ truths[own]
        axes = np.linalg.eigh((estimated[:, among] * weights) @ estimated[:, among].T)[1]
        pairs = zip(axes.T @ estimated, axes.T @ true, strict=True)
        kept = axes[:, [_evidence(rows, among, *pair) > by_chance for pair in pairs]]
        projection[np.ix_(own, own)] = restore @ kept @ kept.T @ whiten.T
    return projection
