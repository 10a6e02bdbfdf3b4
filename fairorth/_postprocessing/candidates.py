"""A path of scores, from the unadjusted one to parity, each the most accurate for its aims.

For each pair k of a group and its reference, the aim is a ratio t_k. With p_i the chance of the
favourable outcome and a_i the degree to which row i is selected, we

    maximise Σ w_i a_i p_i   such that   Σ w_i a_i = rate,   rate of group − t_k · reference's ≥ 0.

Rows are then ranked by p_i + Σ_k λ_k d_ki, where d_k is the estimated contrast of the pair. The
multiplier λ_k is 0 unless the pair would miss its aim, so no other group is adjusted for itself.
Under equal opportunity the rates are those among the rows with the favourable outcome, and a row's
contrast counts by its chance to be one of them.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_ndtr, ndtri

from fairorth._balance.calibration import Calibration
from fairorth._balance.gaps import Gaps
from fairorth._balance.held_out import HeldOut
from fairorth._balance.score import CutOffs, Score, ScoreStage, Stages, soft_ranks
from fairorth._data.comparisons import Comparisons
from fairorth._data.levels import key_of
from fairorth._postprocessing.requirement import Requirement
from fairorth._stats.ranks import quantiles

# How far above the line the candidates aim, in standard errors of the proof. They lie closest where
# a proof usually ends. The last ones allow for a score that does worse than its held-out rows say.
_MARGINS = (0.5, 1, 1.33, 1.67, 2, 2.33, 2.67, 3, 3.5, 4, 5, 7, 10, 20, 1000)
_CLEAR_GAP = 1.5  # standard errors of the proof, which are over two of the rows that fit sees
_SURELY = 1.15  # a stratum's size in the proof is only estimated here, so leave some room
_ROUNDS = 2  # of solving, each after measuring what the estimated contrasts got wrong
_BLUR = 0.04  # of the rarer decision: the share that lies within a temperature of the cut-off
_PENALTY = 1000.0  # a multiplier of usual size then leaves a shortfall of under 0.001
_QUANTILES = np.linspace(0, 1, 2001)  # finer than a transformer's own, for low rates


@dataclass(frozen=True)
class _Pairs:
    """The pairs that candidates aim to bring over the line, on the held-out rows."""

    matrix: sparse.csr_array  # times who is selected: the rate of each pair's two sides in turn
    constraints: np.ndarray  # (pairs, 2, constraints): marks that of each side, if it has one
    variances: np.ndarray  # of each pair's gap in the proof, for decisions of variance 1
    unprovable: np.ndarray  # marks those in a stratum that is too small for the proof

    @classmethod
    def of(cls, requirement: Requirement, rows: HeldOut, calibration: Calibration) -> Self:
        """Take each pair over all rows, and in each stratum that is balanced on its own."""
        keys = [(c.factor, c.control, c.group) for c in calibration.constraints]
        factors, controls, groups = np.array(keys, dtype=int).reshape(-1, 3).T
        matrices, constraints, variances, unprovable = [], [], [], []
        for factor, claim in enumerate(requirement.overall):
            # The claim numbers its groups for display, and the held-out rows as the fit met them.
            pooled = rows.peers(factor, 0, -1)
            code_of = {key_of(label): code for code, label in enumerate(pooled.factor.labels)}
            codes = np.array([code_of.get(key_of(c), -1) for c in claim.rows.factor.labels])
            pairs = claim.lineup.pairs[(codes[claim.lineup.pairs] >= 0).all(axis=1)]
            for control in sorted({-1, *controls[factors == factor].tolist()}):
                compared = Comparisons(rows.peers(factor, 0, control), codes[pairs])
                matrices.append(compared.matrix[compared.ends.ravel()])
                is_own = (factors == factor) & (controls == control)
                constraints.append(is_own & (codes[pairs, None] == groups))
                shares = compared.rows.totals / pooled.totals.clip(1e-300)
                sizes = claim.rows.sizes[pairs] * shares[codes[pairs]]
                variances.append((1 / sizes.clip(1)).sum(axis=1))
                needed = _SURELY * requirement.provable_size if control >= 0 else 0
                unprovable.append(sizes.min(axis=1) < needed)
        matrix = sparse.csr_array(sparse.vstack(matrices))
        return cls(matrix, np.vstack(constraints), np.hstack(variances), np.hstack(unprovable))

    def worth_an_aim(self, unadjusted: np.ndarray, line: float) -> "_Pairs":
        """Leave out the unprovable pairs, unless the `unadjusted` decisions leave a gap.

        No test protects those pairs, so they are brought to parity if that gap is more than noise
        and may reach the line. Otherwise they count only on average.
        """
        own, other = self.rates(unadjusted)
        rates = np.clip((own + other) / 2, 0, 1)
        noise = _CLEAR_GAP * np.sqrt(rates * (1 - rates) * self.variances)
        has_a_gap = (other - own > noise) & (own - line * other < noise)
        kept = ~self.unprovable | (has_a_gap & self.constraints.any(axis=(1, 2)))
        matrix = self.matrix[np.flatnonzero(kept.repeat(2))]
        return _Pairs(matrix, self.constraints[kept], self.variances[kept], self.unprovable[kept])

    def rates(self, selected: np.ndarray) -> np.ndarray:
        """Return the (2, pairs) selection rates."""
        return (self.matrix @ selected).reshape(-1, 2).T

    def directions(self, aims: np.ndarray) -> np.ndarray:
        """Return what turns the contrasts of the constraints into each pair's d."""
        return self.constraints[:, 0] - aims[:, None] * self.constraints[:, 1]


@dataclass
class Candidates:
    """Fits the candidates for a requirement, each likelier to pass than the last."""

    requirement: Requirement
    must_adjust: bool = False  # set by `fit`, if a stratum too small to prove has a clear gap

    def fit(
        self,
        rows: HeldOut,
        calibration: Calibration,
        progress: Callable[[], Any],
        positive: int,
        budget: float,
    ) -> tuple[Score, Gaps]:
        """Stand in for `fit_score`. The stages of the score are the candidates."""
        requirement, line = self.requirement, self.requirement.min_ratio
        stages = Stages(rows, calibration, positive)
        merit = stages.estimates.expected[positive]
        contrasts = calibration.contrasts(stages.estimates)
        compared = rows.weights * (rows.strata.codes >= 0)

        def candidate(multipliers: np.ndarray) -> tuple[ScoreStage, Gaps, np.ndarray]:
            """Return a stage, its gaps, and whom it selects."""
            passes = [_ranking(merit, contrasts, multipliers)] if multipliers.any() else []
            stage, gaps = stages.finish(passes, budget)
            scores = stage.curve(soft_ranks(calibration, stages.estimates, positive, passes))
            stage = replace(stage, quantiles=quantiles(scores, rows.weights, _QUANTILES))
            return stage, gaps, expit(scores) >= requirement.cut(expit(stage.quantiles))

        def rate_of(selected: np.ndarray, weights: np.ndarray) -> float:
            rate = np.average(selected, weights=weights)
            return float(np.clip(rate, 1 / rows.size, 1 - 1 / rows.size))

        def log_chance_of_passing(selected: np.ndarray) -> float:
            rate = rate_of(selected, compared)
            own, other = pairs.rates(selected)
            margins = (own - line * other) / np.sqrt(rate * (1 - rate) * pairs.variances)
            return log_ndtr(margins - ndtri(requirement.confidence))[~pairs.unprovable].sum()

        stage, gaps, selected = candidate(np.zeros(len(contrasts)))
        pairs = _Pairs.of(requirement, rows, calibration).worth_an_aim(selected, line)
        found = [stage]
        best = -np.inf if pairs.unprovable.any() else log_chance_of_passing(selected)
        lambdas, aims = np.zeros((2, len(pairs.variances)))
        for margin in _MARGINS if len(contrasts) else ():
            rate = requirement.selection_rate or rate_of(selected, rows.weights)
            errors = np.sqrt((1 / rate_of(selected, compared) - 1) * pairs.variances)
            higher = np.minimum(line + margin * errors, 1)
            higher[pairs.unprovable] = 1
            if (higher == aims).all():
                break
            aims = higher
            for _ in range(_ROUNDS):
                lambdas = _solve(merit, contrasts, rows.weights, pairs, aims, rate, start=lambdas)
                progress()
            if lambdas.any():
                stage, _, selected = candidate(lambdas @ pairs.directions(aims))
                if (chance := log_chance_of_passing(selected)) > best:
                    found.append(stage)
                    best = chance
        self.must_adjust = bool(pairs.unprovable.any()) and len(found) > 1
        return stages.score(found, budget), gaps


def _ranking(merit: np.ndarray, contrasts: np.ndarray, multipliers: np.ndarray) -> CutOffs:
    """Return one cut-off that is so blurred that it keeps all rows in order."""
    adjusted = merit + multipliers @ contrasts
    return CutOffs(np.append(adjusted.mean(), -multipliers)[None], np.ptp(adjusted)[None, None])


def _solve(
    merit: np.ndarray,
    contrasts: np.ndarray,
    weights: np.ndarray,
    pairs: _Pairs,
    aims: np.ndarray,
    rate: float,
    start: np.ndarray,
) -> np.ndarray:
    """Return the λ that minimise the smoothed dual."""
    directions = pairs.directions(aims)
    adjusted, blur = merit + start @ directions @ contrasts, _BLUR * min(rate, 1 - rate)
    below, cut, above = quantiles(adjusted, weights, 1 - rate + np.array([-blur, 0, blur]))
    temperature = max((above - below) / 2, 1e-3 * adjusted.std(), 1e-9)
    # The true groups say how far each pair is above its aim; the contrasts, only how that changes.
    degrees = expit((adjusted - cut) / temperature)
    own, other = pairs.rates(degrees)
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
