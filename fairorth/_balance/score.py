"""A continuous score that is fair at every cut-off.

For each of many selection rates, multipliers make the rows that are selected hold every group in
proportion. A row's soft rank is the mean degree to which it is selected, and its score is what that
rank says about the target. Smoothing leaves some imbalance, so later passes balance the ranks.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from scipy.special import logit

from fairorth._balance.calibration import Calibration, Estimates
from fairorth._balance.gaps import WORTH_DRAWS, GapMeter, Gaps, meet_budgets, merge_ranks
from fairorth._balance.held_out import HeldOut, Quality
from fairorth._balance.output import Batch, Budgeted
from fairorth._balance.problem import Correction, Problem, cool
from fairorth._stats.distances import between_scores
from fairorth._stats.ranks import Curve, bin_by_rank, even_angles, quantiles
from fairorth._stats.sizes import RELIABLE_GROUP

QUANTILES = np.linspace(0, 1, 201)
_MAX_RATES = 30  # gaps between two cut-offs go unseen; with these they stay near 0.01
# Each pass solves at falling temperatures, given as the steps of rate that they blur.
_PASSES = ((3, 1, 1, 1), (1, 1), (1, 1))
_ONE_PASS = ((3, 0.8, 0.4),)
_SHARP = 3.0  # after a draw, the blur is this much narrower
_GAP_BINS = 120  # between which gaps are measured; the widest holds 1.3% of the rows
_MIN_TEMPERATURE = 1e-5  # of the merit's spread
_RESOLUTION = 1e-4  # of the multipliers: a temperature stays well above the rounding of float32
_STEADY = 1e-5  # the most by which rounding to float32 may move a rank, on average
_STRENGTHS = [1, 0.93, 0.8, 0.6, 0.4, 0.2, 0.08, 0]  # shares of the multipliers, for the budgets
_NEAR = 0.25  # of its spread: a score further from its calibration is in other units than y
_SOME_ROWS = 4000  # enough to find a temperature
_LEAST_VARIANCE = 0.02  # of a selection: near a rate of 0 or 1, no gap needs to be found finely
# A cut-off's imbalance adds up those of the cells above it, so it gets less of a penalty.
_SLACK = 0.1


@dataclass(frozen=True)
class CutOffs:
    """At each rate, a row is selected if its merit exceeds `multipliers @ (1, contrasts)`."""

    multipliers: np.ndarray  # (rates, 1 + constraints)
    temperatures: np.ndarray  # (rates, 1)
    drawn: bool = False  # whether a row's degree of selection is its chance in a draw

    def sides(
        self,
        calibration: Calibration,
        estimates: Estimates,
        positive: int,
        merit: np.ndarray,
        first: bool,
    ) -> np.ndarray:
        """Return the side of each cut-off that each row is on, from -1 to 1."""
        multipliers = self.multipliers.astype(merit.dtype)
        margins = merit - multipliers[:, :1] - multipliers[:, 1:] @ calibration.contrasts(estimates)
        if calibration.keeps_order_within_classes and first:
            # The contrasts then grow with the merit too. Where that outweighs it, stay level.
            signs = np.where(calibration.classes == positive, 1, -1)
            slopes = 1 - (multipliers[:, 1:] * signs) @ estimates.contrasts
            margins -= np.minimum(slopes, 0) * (merit - 0.5)
        margins /= 2 * self.temperatures.astype(merit.dtype)
        if self.drawn and estimates.draws:
            margins += logit(estimates.draws()) / 2
            margins *= _SHARP
        return np.tanh(margins, out=margins)

    def toward(self, other: "CutOffs", share: float) -> "CutOffs":
        pairs = (self.multipliers, other.multipliers), (self.temperatures, other.temperatures)
        multipliers, temperatures = (ours + share * (theirs - ours) for ours, theirs in pairs)
        return CutOffs(multipliers, temperatures, other.drawn)


@dataclass(frozen=True)
class ScoreStage:
    """The score under one leakage budget."""

    budget: float
    passes: list[CutOffs]
    curve: Curve  # from a row's soft rank to log-odds or y's units
    quality: list[Quality]
    leakage: float | None  # the gap to expect on new rows
    quantiles: np.ndarray | None = None  # of the held-out scores, at `QUANTILES`

    @property
    def drawn(self) -> bool:
        return any(cut_offs.drawn for cut_offs in self.passes)

    @property
    def merged_share(self) -> float:
        """About what share of the rows were merged into ties, where the curve is flat."""
        levels = self.curve.y[1:][np.diff(self.curve.y) == 0]
        return 0.0 if self.quantiles is None else float(np.isin(self.quantiles, levels).mean())


@dataclass(frozen=True)
class Score(Budgeted[ScoreStage]):
    """Emits one calibrated number per row."""

    calibration: Calibration
    classes: list[Any] | None  # the negative and the positive one
    positive: int  # the output that is the merit: the positive class, or the quantity
    unadjusted_curve: Curve  # from the raw score to the same units
    unbalanced_quality: list[Quality]
    stages: list[ScoreStage]
    budget: float  # the one in force

    name = "score"
    covers = "every cut-off on this score and every monotone function of it"
    distance = staticmethod(between_scores)
    covers_only_monotone_models = True

    def place(self, batch: Batch) -> np.ndarray:
        return self.at_stages(batch, [self.stage])[:, 0]

    def emit(self, places: np.ndarray, batch: Batch | None) -> np.ndarray:
        return places[:, None]

    def at_stages(self, batch: Batch, stages: list[ScoreStage] | None = None) -> np.ndarray:
        """Return the (rows, stages) scores under some budgets or all, scoring each row once."""
        estimates = self.calibration.read(batch.scoring.scores(batch.inputs), batch.told)
        estimates, columns = replace(estimates, draws=cache(lambda: batch.draws(1)[:, 0])), []
        for stage in stages or self.stages:
            ranks = soft_ranks(self.calibration, estimates, self.positive, stage.passes)
            columns.append(stage.curve(ranks))
        return np.column_stack(columns)

    def unadjusted(self, batch: Batch) -> np.ndarray:
        scores = batch.scoring.scores(batch.inputs)
        return self.unadjusted_curve(self.calibration.raw_score(scores, self.positive))


def soft_ranks(
    calibration: Calibration, estimates: Estimates, positive: int, passes: list[CutOffs]
) -> np.ndarray:
    """Return each row's rank from -1 to 1 after the `passes`; before any, its expected target."""
    merit = estimates.expected[positive]
    for cut_offs in passes:
        sides = cut_offs.sides(calibration, estimates, positive, merit, cut_offs is passes[0])
        merit = sides.mean(axis=0)
    return merit


def fit_score(
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    positive: int,
    budget: float,
    may_draw: bool,
) -> tuple[Score, Gaps]:
    """Return the score, and the gaps that it leaves on these rows."""
    stages = Stages(rows, calibration, positive)
    estimates = stages.estimates.single()
    n_rates = int(np.clip(rows.size**0.5 / 2, 4, _MAX_RATES))
    contrasts = calibration.contrasts(estimates)
    correction = Correction(rows, calibration.true_contrasts(rows), contrasts)

    def solve(passes: tuple, *, drawn: bool = False) -> Callable[[float], list[CutOffs]]:
        """Return the passes at any strength, from 0 for no balance to 1."""
        free: list[CutOffs] = []
        balanced: list[CutOffs] = []
        for number, bands in enumerate(passes):
            rates = even_angles(n_rates + 1 + number)  # one more puts the middle ones in between
            merit = soft_ranks(calibration, estimates, positive, balanced)
            problem = _problem(rows, calibration, merit, contrasts, progress)
            start = _unbalanced(problem, rates)
            cut_offs = replace(
                _balance(problem, correction, start, rates, bands), drawn=drawn and not number
            )
            if balanced and stages.magnify_rounding([*balanced, cut_offs]):
                break
            free.append(start)
            balanced.append(cut_offs)
        return lambda strength: [a.toward(b, strength) for a, b in zip(free, balanced, strict=True)]

    def gaps_of(passes: list[CutOffs]) -> Gaps:
        ranks = soft_ranks(calibration, estimates, positive, passes)
        return stages.gaps(bin_by_rank(ranks, rows.weights, _GAP_BINS))

    def for_budgets(passes_at: Callable[[float], list[CutOffs]]) -> dict[float, list[CutOffs]]:
        strengths = meet_budgets(_STRENGTHS, lambda strength: gaps_of(passes_at(strength)), budget)
        return {allowed: passes_at(strength) for allowed, strength in strengths.items()}

    # Under a conditional constraint, a second pass could undo the order that the first one keeps.
    one_pass = calibration.keeps_order_within_classes or not len(contrasts)
    fixed = solve(_ONE_PASS if one_pass else _PASSES)
    passes, left = for_budgets(fixed), gaps_of(fixed(1))
    # Order alone cannot part tied rows, nor make one group's errors as many as another's.
    if may_draw and left.excess > 0:
        drawn = solve(_PASSES, drawn=True)
        if gaps_of(drawn(1)).expected < left.expected - WORTH_DRAWS:
            passes |= {b: own for b, own in for_budgets(drawn).items() if b < left.expected}
    found = {allowed: stages.finish(own, allowed) for allowed, own in passes.items()}
    return stages.score([stage for stage, _ in found.values()], budget), found[budget][1]


class Stages:
    """Makes scores of soft ranks. It computes those as `transform` will, in double precision."""

    def __init__(self, rows: HeldOut, calibration: Calibration, positive: int) -> None:
        self.rows, self.calibration, self.positive = rows, calibration, positive
        self.estimates = replace(calibration.read(rows.scores, rows.told), draws=lambda: rows.draws)
        self.meter = GapMeter.of(rows, calibration.group_aware)
        target, raw = rows.sample.targets[0], calibration.raw_score(rows.scores, positive)
        self.y = target.values == positive if target.labels else target.values
        self.unadjusted_curve = rows.curve(raw, raw, self.y)
        calibrated = self.unadjusted_curve(raw)
        if calibration.monotone and np.median(abs(raw - calibrated)) < _NEAR * calibrated.std():
            self.unadjusted_curve = Curve.identity()  # a user's model has the right units already
        # The guide lends its tails to the score. A chance of 0 has no log-odds, so we calibrate it.
        self.guide = raw if calibration.monotone else calibrated
        if target.labels:
            self.guide = logit(self.estimates.expected[positive].clip(1e-12, 1 - 1e-12))

    def magnify_rounding(self, passes: list[CutOffs]) -> bool:
        """Tell whether rounding moves the ranks, as when a pass stretches a few close ties."""
        single, double = (
            soft_ranks(self.calibration, estimates, self.positive, passes)
            for estimates in (self.estimates.single(), self.estimates)
        )
        return bool(self.rows.weights @ np.abs(single - double) > _STEADY)

    def finish(self, passes: list[CutOffs], budget: float) -> tuple[ScoreStage, Gaps]:
        """Return the calibrated score of some `passes`, and the gaps that it leaves."""
        rows, ranks = self.rows, soft_ranks(self.calibration, self.estimates, self.positive, passes)
        bins = bin_by_rank(ranks, rows.weights, _GAP_BINS)
        merged = merge_ranks(self.gaps(bins), ranks, bins, rows.weights, budget)
        for low, high in merged:
            tied = (low <= ranks) & (ranks <= high)
            ranks, bins[tied] = np.where(tied, (low + high) / 2, ranks), bins[tied].min()
        curve = rows.curve(ranks, self.guide, self.y)
        for low, high in merged:
            curve = curve.flat_between(low, high)
        scores = curve(ranks)
        outputs = np.arange(len(self.estimates.expected))[:, None]
        quality = rows.quality(np.where(outputs == self.positive, scores, -scores))
        spread, gaps = quantiles(scores, rows.weights, QUANTILES), self.gaps(bins)
        return ScoreStage(budget, passes, curve, quality, gaps.leakage, spread), gaps

    def score(self, stages: list[ScoreStage], budget: float) -> Score:
        labels, positive = self.rows.sample.targets[0].labels, self.positive
        classes = labels and [labels[1 - positive], labels[positive]]
        before = self.rows.quality(self.estimates.expected)
        return Score(
            self.calibration, classes, positive, self.unadjusted_curve, before, stages, budget
        )

    def gaps(self, bins: np.ndarray) -> Gaps:
        """Return the gaps of the worst cut-off between some rising bins of the rows."""
        return self.meter.gaps(self.meter.shares(bins, bins.max() + 1), ordered=True)


def _problem(
    rows: HeldOut,
    calibration: Calibration,
    merit: np.ndarray,
    contrasts: np.ndarray,
    progress: Callable[[], Any],
) -> Problem:
    """Pose the problem of selecting by merit. A first, hard constraint holds the rate."""
    spread, constraints = float(np.std(merit)) or 1.0, calibration.constraints
    return Problem(
        -merit[None],
        np.vstack([np.ones_like(merit), contrasts]),
        rows.weights.astype(np.float32),
        penalty=_SLACK * spread * np.array([np.inf, *(c.penalty for c in constraints)]),
        errors=np.sqrt([1 / rows.size, *(1 / c.size for c in constraints)]),
        offsets=np.zeros((1, 1 + len(constraints))),
        temperature=_MIN_TEMPERATURE * spread,
        progress=progress,
    )


def _unbalanced(problem: Problem, rates: np.ndarray) -> CutOffs:
    costs, multipliers = problem.costs[0], np.zeros((len(rates) - 2, len(problem.contrasts)))
    order = np.argsort(costs)
    above = problem.weights[order].cumsum(dtype=float)
    multipliers[:, 0] = -costs[order[above.searchsorted(rates[1:-1] * above[-1])]]
    return CutOffs(multipliers, _temperatures(problem, multipliers, rates, band=0.6))


def _balance(
    problem: Problem, correction: Correction, start: CutOffs, rates: np.ndarray, bands: tuple
) -> CutOffs:
    if len(problem.contrasts) == 1:
        return start

    def at(band: float, multipliers: np.ndarray) -> list[Problem]:
        problems, temperatures = [], _temperatures(problem, multipliers, rates, band)
        for rate, temperature in zip(rates[1:-1], temperatures[:, 0].tolist(), strict=True):
            variance, offsets = rate * (1 - rate), np.zeros_like(problem.offsets)
            offsets[0, 0] = -rate
            errors = problem.errors * np.sqrt(variance + _LEAST_VARIANCE)
            terms = {"errors": errors, "offsets": offsets, "temperature": temperature}
            problems.append(replace(problem, penalty=problem.penalty / variance, **terms))
        return problems

    raisable = problem.errors <= RELIABLE_GROUP**-0.5
    solved, multipliers = cool(at, bands, start.multipliers, correction, raisable)
    return CutOffs(multipliers, np.array([[own.temperature] for own in solved]))


def _temperatures(
    problem: Problem, multipliers: np.ndarray, rates: np.ndarray, band: float
) -> np.ndarray:
    """Return the distance from each cut-off within which `band` steps of rate lie."""
    totals = problem.totals(multipliers)[:, :: len(problem.weights) // _SOME_ROWS + 1]
    distinct = np.unique(totals.sum(axis=0), return_index=True)[1]  # ties would make it 0
    margins = np.sort(np.abs(totals[:, distinct]))
    reach = band * (rates[2:] - rates[:-2]) / 2 * margins.shape[1]
    found = margins[
        np.arange(len(multipliers)), reach.astype(int).clip(1).clip(max=margins.shape[1] - 1)
    ]
    least = problem.temperature + _RESOLUTION * np.abs(multipliers).sum(axis=1)
    return np.maximum(found, least)[:, None]
