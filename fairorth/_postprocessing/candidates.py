"""A path of scores, from the unadjusted one to parity, each the most accurate for its aims.

For each pair k of a group and its reference, the aim is a ratio t_k. With p_i the chance of the
favourable outcome and a_i the degree to which row i is selected, we

    maximise Σ w_i a_i p_i   such that   Σ w_i a_i = rate,   rate of group − t_k · reference's ≥ 0.

Rows are then ranked by p_i + Σ_k λ_k d_ki, where d_k is the estimated contrast of the pair. The
multiplier λ_k is 0 unless the pair would miss its aim, so no other group is adjusted for itself.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, ndtri

from fairorth._balance.calibration import Calibration
from fairorth._balance.gaps import Gaps
from fairorth._balance.held_out import HeldOut
from fairorth._balance.score import CutOffs, Score, ScoreStage, Stages, soft_ranks
from fairorth._postprocessing.requirement import Requirement
from fairorth._stats.ranks import quantiles

# How far above the line the candidates aim, in standard errors of the proof. They lie closest where
# a proof usually ends. The last ones allow for a score that does worse than its held-out rows say.
_MARGINS = (0.5, 1, 1.33, 1.67, 2, 2.33, 2.67, 3, 3.5, 4, 5, 7, 10, 20, 1000)
_ROUNDS = 2  # of solving, each after measuring what the estimated contrasts got wrong
_BLUR = 0.04  # of the rarer decision: the share that lies within a temperature of the cut-off
_PENALTY = 1000.0  # a multiplier of usual size then leaves a shortfall of under 0.001
_QUANTILES = np.linspace(0, 1, 2001)  # finer than a transformer's own, for low rates


@dataclass(frozen=True)
class _Pairs:
    """The pairs of one factor on the held-out rows, which give the same rates as the proof's."""

    rows: np.ndarray
    cells: np.ndarray  # each row's group within its stratum
    weights: np.ndarray
    shape: tuple[int, int]  # strata and groups
    codes: np.ndarray  # (2, pairs): the groups, and their references
    pooling: np.ndarray  # (2, strata, pairs): what a unit of weight adds to the pooled rate
    variances: np.ndarray  # of a gap in the proof, for decisions of variance 1
    constraints: np.ndarray  # (2, pairs, constraints): marks that of each side, if it has one

    @classmethod
    def of(
        cls, rows: HeldOut, calibration: Calibration, at: int, codes: np.ndarray, sizes: np.ndarray
    ) -> Self:
        grouped = rows.grouped[at]
        totals = grouped.totals_by_control
        own, other = totals[:, codes].transpose(1, 0, 2)
        pooling = np.array([other, own]) / (own + other).clip(1e-300)  # Mantel and Haenszel's
        pooling /= (pooling[0] * own).sum(axis=0).clip(1e-300)
        strata = 0 if grouped.controls is None else grouped.controls
        cells = strata * grouped.n_groups + grouped.groups
        groups = [
            c.group if (c.factor, c.control) == (at, -1) else -1 for c in calibration.constraints
        ]
        variances = (1 / sizes.clip(1)).sum(axis=0)
        constraints = codes[..., None] == np.array(groups, dtype=int)
        whose = grouped.rows, cells, grouped.weights
        return cls(*whose, totals.shape, codes, pooling, variances, constraints)

    def rates(self, selected: np.ndarray) -> np.ndarray:
        """Return the (2, pairs) selection rates."""
        hits = np.bincount(self.cells, self.weights * selected[self.rows], np.prod(self.shape))
        return np.einsum("sap,asp->ap", hits.reshape(self.shape)[:, self.codes], self.pooling)


def fit_candidates(
    requirement: Requirement,
    proof_sizes: list[np.ndarray],
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    positive: int,
    budget: float,
) -> tuple[Score, Gaps]:
    """Stand in for `fit_score`. The stages are the candidates, each likelier to pass than the last.

    `proof_sizes` are those of each factor's groups among the rows that are kept for the proof.
    """
    parts = []
    for at, (coverage, sizes) in enumerate(zip(requirement.coverage, proof_sizes, strict=True)):
        codes = coverage.codes_in(rows.factors[at])
        pairs = coverage.pairs[(codes[coverage.pairs] >= 0).all(axis=1)].T
        parts.append(_Pairs.of(rows, calibration, at, codes[pairs], sizes[pairs]))
    variances = np.concatenate([part.variances for part in parts])
    own, other = np.concatenate([part.constraints for part in parts], axis=1)
    stages, line = Stages(rows, calibration, positive), requirement.min_ratio
    merit, contrasts = stages.estimates.expected[positive], stages.estimates.contrasts

    def rates_of(selected: np.ndarray) -> np.ndarray:
        return np.hstack([part.rates(selected) for part in parts])

    def candidate(multipliers: np.ndarray) -> tuple[ScoreStage, Gaps, float, float]:
        """Return a stage, its gaps, its selection rate, and its log chance of passing the proof."""
        passes = [_ranking(merit, contrasts, multipliers)] if multipliers.any() else []
        stage, gaps = stages.finish(passes, budget)
        scores = stage.curve(soft_ranks(calibration, stages.estimates, positive, passes))
        stage = replace(stage, quantiles=quantiles(scores, rows.weights, _QUANTILES))
        selected = expit(scores) >= requirement.cut(expit(stage.quantiles))
        rate = float(np.clip(rows.weights @ selected, 1 / rows.size, 1 - 1 / rows.size))
        margins = [1, -line] @ rates_of(selected) / np.sqrt(rate * (1 - rate) * variances)
        return stage, gaps, rate, log_ndtr(margins - ndtri(requirement.confidence)).sum()

    stage, gaps, rate, best = candidate(np.zeros(len(contrasts)))
    found, lambdas, aims = [stage], np.zeros(len(variances)), np.zeros(len(variances))
    for margin in _MARGINS if len(contrasts) else ():
        rate = requirement.selection_rate or rate
        higher = np.minimum(line + margin * np.sqrt((1 - rate) / rate * variances), 1)
        if (higher == aims).all():
            break
        aims = higher
        directions = own - aims[:, None] * other
        for _ in range(_ROUNDS):
            lambdas = _solve(
                merit, contrasts, rows.weights, directions, lambdas, rate, rates_of, aims
            )
            progress()
        if lambdas.any():
            stage, _, rate, chance = candidate(lambdas @ directions)
            if chance > best:
                found.append(stage)
                best = chance
    return stages.score(found, budget), gaps


def _ranking(merit: np.ndarray, contrasts: np.ndarray, multipliers: np.ndarray) -> CutOffs:
    """Return one cut-off that is so blurred that it keeps all rows in order."""
    adjusted = merit + multipliers @ contrasts
    return CutOffs(np.append(adjusted.mean(), -multipliers)[None], np.ptp(adjusted)[None, None])


def _solve(
    merit: np.ndarray,
    contrasts: np.ndarray,
    weights: np.ndarray,
    directions: np.ndarray,
    start: np.ndarray,
    rate: float,
    rates_of: Callable[[np.ndarray], np.ndarray],
    aims: np.ndarray,
) -> np.ndarray:
    """Return the λ that minimise the smoothed dual. Each pair's d is `directions @ contrasts`."""
    adjusted, blur = merit + start @ directions @ contrasts, _BLUR * min(rate, 1 - rate)
    below, cut, above = quantiles(adjusted, weights, 1 - rate + np.array([-blur, 0, blur]))
    temperature = max((above - below) / 2, 1e-3 * adjusted.std(), 1e-9)
    # The true groups say how far each pair is above its aim; the contrasts, only how that changes.
    degrees = expit((adjusted - cut) / temperature)
    own, other = rates_of(degrees)
    offsets = own - aims * other - directions @ (contrasts @ (weights * degrees))
    units = temperature / np.sqrt(directions**2 @ (contrasts**2 @ weights)).clip(0.1)
    units = np.append(temperature, units)

    def dual(steps: np.ndarray) -> tuple[float, np.ndarray]:
        level, lambdas = steps[0] * units[0], steps[1:] * units[1:]
        margins = (merit - level + lambdas @ directions @ contrasts) / temperature
        taken, slack = weights * expit(margins), lambdas / _PENALTY
        value = temperature * weights @ np.logaddexp(0, margins)
        value += level * rate + lambdas @ (offsets + slack / 2)
        gradient = np.append(rate - taken.sum(), directions @ (contrasts @ taken) + offsets + slack)
        return value / (temperature * blur), gradient * units / (temperature * blur)

    bounds = [(None, None)] + [(0, None)] * len(start)
    options = {"maxiter": 100, "gtol": 2e-3, "ftol": 0}
    first = np.append(cut, start) / units
    steps = minimize(dual, first, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
    return steps[1:] * units[1:]
