"""Balance the score at each selection rate, and calibrate it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fairorth._balance.calibration import Calibration, Estimates
from fairorth._balance.correction import Correction
from fairorth._balance.gaps import Comparison, Gaps, meet_budgets
from fairorth._balance.held_out import HeldOut
from fairorth._balance.problem import Problem, firmness
from fairorth._balance.quality import measure_quality
from fairorth._balance.score import CutOffs, Score, ScoreStage, places, raw_score
from fairorth._stats.curve import bin_by_rank, fit_curve
from fairorth._stats.ranks import even_angles

_MAX_RATES = 30  # gaps between two cut-offs go unseen; with these they stay near 0.01
# Each pass solves at falling temperatures, given as the steps of rate that they blur.
_PASSES = ((3, 1, 1), (1, 1), (1, 1))
_ONE_PASS = ((3, 0.8, 0.4),)
_MIN_TEMPERATURE = 1e-5  # of the merit's spread
_RESOLUTION = 1e-4  # of the prices: a temperature stays well above the rounding of float32
_STRENGTHS = (1, 0.93, 0.8, 0.6, 0.4, 0.2, 0.08, 0)  # shares of the prices, for the budgets
_SOME_ROWS = 4000  # enough to find a temperature
_LEAST_VARIANCE = 0.02  # of a selection: near a rate of 0 or 1, no gap needs to be found finely
# A cut-off's imbalance adds up those of the cells above it, so it is held less firmly than each.
_SLACK = 0.1


def fit_score(
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    positive: int,
    budget: float,
) -> tuple[Score, Gaps]:
    """Return the score, and the gaps that it leaves on these rows."""
    correction = Correction(rows, calibration)
    estimates = correction.held_out
    target, size = rows.targets[0], 1 / rows.variances.sum()
    n_rates = int(np.clip(size**0.5 / 2, 4, _MAX_RATES))
    contrasts = calibration.contrasts(estimates)

    # Under a conditional constraint, a second pass could undo the order that the first one keeps.
    passes = _ONE_PASS if calibration.keeps_order_within_classes or not len(contrasts) else _PASSES
    free: list[CutOffs] = []
    balanced: list[CutOffs] = []

    def offsets_of(cut_offs: CutOffs) -> np.ndarray:
        def choose(estimates: Estimates) -> np.ndarray:
            merit = places(calibration, estimates, positive, balanced)
            return (cut_offs.sides(calibration, estimates, positive, merit) + 1) / 2

        return correction.offsets(choose)

    for number, bands in enumerate(passes):
        rates = even_angles(n_rates + 1 + number)  # one more puts the middle ones in between
        merit = places(calibration, estimates, positive, balanced)
        problem = _problem(rows, calibration, merit, contrasts, progress)
        free.append(_unpriced(problem, rates))
        balanced.append(_balance(problem, offsets_of, free[-1], rates, bands))

    def passes_at(strength: float) -> list[CutOffs]:
        return [ours.toward(theirs, strength) for ours, theirs in zip(free, balanced, strict=True)]

    comparison, fine = Comparison.of(rows), even_angles(4 * n_rates)

    def gaps_at(strength: float) -> Gaps:
        found = places(calibration, estimates, positive, passes_at(strength))
        shares = comparison.shares(bin_by_rank(found, rows.weights, fine), len(fine) + 1)
        return comparison.gaps(shares, ordered=True)

    y = target.values == positive if target.labels else target.values
    by_budget = {
        allowed: _STRENGTHS[step] + onward * (_STRENGTHS[step + 1] - _STRENGTHS[step])
        for allowed, step, onward in meet_budgets(list(map(gaps_at, _STRENGTHS)), budget)
    }
    stages = {}
    for strength in set(by_budget.values()):
        found = places(calibration, estimates, positive, passes_at(strength)).astype(float)
        merits = np.where(np.arange(len(estimates.expected))[:, None] == positive, found, -found)
        curve, quality = fit_curve(found, y, rows.weights, size), measure_quality(rows, merits)
        stages[strength] = ScoreStage(0.0, passes_at(strength), curve, quality)
    raw = (raw_score(rows.scores, positive) * rows.member_shares).sum(axis=0)
    score = Score(
        calibration,
        target.labels and [target.labels[1 - positive], target.labels[positive]],
        positive,
        fit_curve(raw, y, rows.weights, size),
        measure_quality(rows, estimates.expected),
        [replace(stages[strength], budget=allowed) for allowed, strength in by_budget.items()],
        budget,
    )
    return score, gaps_at(by_budget[budget])


def _problem(
    rows: HeldOut,
    calibration: Calibration,
    merit: np.ndarray,
    contrasts: np.ndarray,
    progress: Callable[[], Any],
) -> Problem:
    """Pose the problem of selecting by merit. A first constraint, which is firm, holds the rate."""
    spread, constraints = float(np.std(merit)) or 1.0, calibration.constraints
    return Problem(
        -merit[None],
        np.vstack([np.ones_like(merit), contrasts]),
        rows.weights.astype(np.float32),
        firmness=_SLACK * spread * np.array([np.inf, *map(firmness, constraints)]),
        errors=np.sqrt([rows.variances.sum(), *(1 / c.cohort.size for c in constraints)]),
        offsets=np.zeros((1, 1 + len(constraints))),
        temperature=_MIN_TEMPERATURE * spread,
        progress=progress,
    )


def _unpriced(problem: Problem, rates: np.ndarray) -> CutOffs:
    costs, prices = problem.costs[0], np.zeros((len(rates) - 2, len(problem.contrasts)))
    order = np.argsort(costs)
    above = problem.weights[order].cumsum(dtype=float)
    prices[:, 0] = -costs[order[above.searchsorted(rates[1:-1] * above[-1])]]
    return CutOffs(prices, _temperatures(problem, prices, rates, band=0.6))


def _balance(
    problem: Problem,
    offsets_of: Callable[[CutOffs], np.ndarray],
    start: CutOffs,
    rates: np.ndarray,
    bands: tuple,
) -> CutOffs:
    if len(problem.contrasts) == 1:
        return start
    prices, offsets = start.prices.copy(), np.zeros_like(start.prices)
    offsets[:, 0] = -rates[1:-1]
    for step, band in enumerate(bands, start=1):
        temperatures = _temperatures(problem, prices, rates, band)
        if step == len(bands):
            offsets[:, 1:] = offsets_of(CutOffs(prices, temperatures))
        for at, variance in enumerate(rates[1:-1] * (1 - rates[1:-1])):
            at_rate = replace(
                problem,
                firmness=problem.firmness / variance,
                errors=problem.errors * np.sqrt(variance + _LEAST_VARIANCE),
                offsets=offsets[[at]],
                temperature=float(temperatures[at, 0]),
            )
            prices[[at]] = at_rate.solve(prices[[at]], rough=step < len(bands))
    return CutOffs(prices, temperatures)


def _temperatures(
    problem: Problem, prices: np.ndarray, rates: np.ndarray, band: float
) -> np.ndarray:
    """Return the distance from each cut-off within which `band` steps of rate lie."""
    totals = problem.totals(prices)[:, :: len(problem.weights) // _SOME_ROWS + 1]
    distinct = np.unique(totals.sum(axis=0), return_index=True)[1]  # ties would make it 0
    margins = np.sort(np.abs(totals[:, distinct]))
    reach = band * (rates[2:] - rates[:-2]) / 2 * margins.shape[1]
    found = margins[
        np.arange(len(prices)), reach.astype(int).clip(1).clip(max=margins.shape[1] - 1)
    ]
    least = problem.temperature + _RESOLUTION * np.abs(prices).sum(axis=1)
    return np.maximum(found, least)[:, None]
