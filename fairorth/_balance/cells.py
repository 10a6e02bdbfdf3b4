"""Balanced cells: clusters of the expected target, of which each row takes the cheapest."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from fairorth._balance.calibration import Calibration
from fairorth._balance.gaps import WORTH_DRAWS, GapMeter, Gaps, meet_budgets, merge_cells
from fairorth._balance.held_out import HeldOut, Quality, Told
from fairorth._balance.output import Batch, Budgeted, Stage
from fairorth._balance.problem import FULL_PRICE, Correction, Problem, cool, one_of
from fairorth._data.scores import Scores
from fairorth._stats.distances import between_cells
from fairorth._stats.sizes import RELIABLE_GROUP

_MANY_ROWS = 500  # from here on, a first pass in float32 pays off
_CLOSE_CALL = 3e-4  # a difference in cost; far more than rounding to float32 can cause
_DECISION_WEIGHT = 1.5  # the cost of a wrong class, next to the squared error in its chances
_FEW_CELLS = 10  # a small table has fewer, but each gets the penalty of this many: fairness first
_MIN_TEMPERATURE = 1e-3
_SAME_CELL = 1e-5  # a distance between centres that rounding to float32 can cause
# Temperatures, in units of the clustering's distortion, from smooth to all but a plain choice.
_COOLING = (16, 4, 1, 0.3, 0.08)
_RANDOMISED = (16, 4, 1, 1, 1)  # it stays warm, and rows draw among their cheap cells
_WARM = _COOLING[:3]  # enough to see what a price leaves
_FREE = 1e-3  # a lower price moves next to nothing, and is lost in the solver's rounding
_LOOSENING = (0.15, 0.03, 0.01, 0.003, 0.001, 0.0003)  # shares of the penalty, for the budgets


@dataclass(frozen=True)
class CellStage:
    """How rows are assigned under one leakage budget."""

    budget: float
    multipliers: np.ndarray  # (cells, constraints)
    temperature: float  # at which near-ties are split at random; 0 if they are not
    merged_into: np.ndarray  # (cells,)
    quality: list[Quality]
    leakage: float | None  # the gap to expect on new rows

    @property
    def drawn(self) -> bool:
        return self.temperature > 0


class CellOutput(Budgeted[Stage]):
    """Emits the point of the cell that each row is assigned to."""

    points: np.ndarray

    name = "balanced"
    covers = "every model on this code"
    distance = staticmethod(between_cells)

    @abstractmethod
    def assign(
        self, scores: Scores, told: Told, draws: Callable[[], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cell, and whether it was a close call. `draws` are uniform numbers."""

    def place(self, batch: Batch) -> np.ndarray:
        inputs, scores, draws = (
            batch.inputs,
            batch.scoring.scores,
            cache(lambda: batch.draws(1)[:, 0]),
        )
        if (
            getattr(inputs, "shape", [0])[0] < _MANY_ROWS
        ):  # a user's estimators read no array of ours
            return self.assign(scores(inputs), batch.told, draws)[0]
        # Rounding depends on the batch, so rows that it could move are redone in float64.
        cells, close = self.assign(scores(inputs.astype(np.float32)), batch.told, draws)
        if close.any():
            told = batch.told.take(close)
            cells[close] = self.assign(scores(inputs[close]), told, lambda: draws()[close])[0]
        return cells

    def emit(self, places: np.ndarray, batch: Batch | None) -> np.ndarray:
        return self.points[places]


@dataclass(frozen=True)
class Cells(CellOutput[CellStage]):
    """Cells, what each emits, and the multipliers that balance them."""

    calibration: Calibration
    slopes: np.ndarray  # the cost of a cell is `slopes @ expected target + intercepts`
    intercepts: np.ndarray
    points: np.ndarray  # (cells, components)
    predictions: list[Any]  # each cell's class or value
    unbalanced_quality: list[Quality]
    stages: list[CellStage]
    budget: float  # the one in force

    def assign(
        self, scores: Scores, told: Told, draws: Callable[[], np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray]:
        estimates, stage = self.calibration.read(scores, told), self.stage
        totals = self.slopes @ estimates.expected + self.intercepts[:, None]
        totals += stage.multipliers @ self.calibration.contrasts(estimates)
        if not stage.temperature:
            close = (totals < totals.min(axis=0) + _CLOSE_CALL).sum(axis=0) > 1
            return stage.merged_into[totals.argmin(axis=0)], close
        cells = pick(totals, stage.temperature, draws)
        return stage.merged_into[cells], np.ones(len(cells), dtype=bool)


def pick(totals: np.ndarray, temperature: float, draws: Callable[[], np.ndarray]) -> np.ndarray:
    """Return each row's cheapest cell; with a temperature, one that is drawn among the cheap."""
    if not temperature:
        return totals.argmin(axis=0)
    return (one_of(totals / temperature)[0][:-1].cumsum(axis=0) < draws()).sum(axis=0)


@dataclass(frozen=True)
class _Clusters:
    """The cells before balancing. Costs are in units of the variance of the expected target."""

    of_row: np.ndarray
    centers: np.ndarray  # (cells, outputs)
    slopes: np.ndarray
    intercepts: np.ndarray
    distortion: float

    def costs(self, expected: np.ndarray) -> np.ndarray:
        return self.slopes @ expected + self.intercepts[:, None]


def fit_cells(
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    codes: np.ndarray,
    n_cells: int,
    budget: float,
    seed: int,
) -> tuple[Cells, Gaps]:
    """Fit cells that emit means of the (rows, components) `codes`."""
    estimates = calibration.read(rows.scores, rows.told)
    expected, meter = estimates.expected, GapMeter.of(rows, calibration.group_aware)
    clusters = _cluster(rows, expected, n_cells, seed)
    costs, precise_contrasts = clusters.costs(expected), calibration.contrasts(estimates)
    n_cells = len(clusters.centers)
    balance = partial(_balance, rows, calibration, progress, costs, clusters.distortion)

    def cells_at(multipliers: np.ndarray, temperature: float) -> np.ndarray:
        # In double precision, as `transform` settles a close call.
        return pick(costs + multipliers @ precise_contrasts, temperature, lambda: rows.draws)

    def gaps_at(multipliers: np.ndarray, temperature: float) -> Gaps:
        shares = meter.shares(cells_at(multipliers, temperature), n_cells)
        return meter.gaps(shares, ordered=False)

    def stages_from(solved: Problem, full: np.ndarray, temperature: float) -> Iterator[CellStage]:
        gaps_of = partial(gaps_at, temperature=temperature)
        for allowed, multipliers in meet_budgets(_loosened(solved, full), gaps_of, budget).items():
            cells = cells_at(multipliers, temperature)
            merged_into = merge_cells(meter, cells, rows.weights, clusters.centers, allowed)
            quality = rows.quality(clusters.centers.T[:, merged_into[cells]])
            left = meter.gaps(meter.shares(merged_into[cells], n_cells), ordered=False)
            progress()
            yield CellStage(allowed, multipliers, temperature, merged_into, quality, left.leakage)

    solved, multipliers = balance(_COOLING)
    stages, gaps = list(stages_from(solved, multipliers, 0.0)), gaps_at(multipliers, 0.0)
    if gaps.excess > WORTH_DRAWS:
        solved, multipliers = balance(_RANDOMISED)
        if gaps_at(multipliers, clusters.distortion).excess < gaps.excess - WORTH_DRAWS:
            both = zip(stages, stages_from(solved, multipliers, clusters.distortion), strict=True)
            stages = [plain if plain.budget >= gaps.expected else drawn for plain, drawn in both]
    output = Cells(
        calibration,
        clusters.slopes,
        clusters.intercepts,
        *_emissions(rows, clusters, expected, codes),
        rows.quality(expected),
        stages,
        budget,
    )
    stage = output.stage
    cells = stage.merged_into[cells_at(stage.multipliers, stage.temperature)]
    return output, meter.gaps(meter.shares(cells, n_cells), ordered=False)


def gap_at_price(
    rows: HeldOut, calibration: Calibration, codes: np.ndarray, price: float, seed: int
) -> float:
    """Return the gap that is not worth its price to remove, which is then any output's budget.

    It is found on cells of the expected target or, if there is none, of the `codes`.
    """
    if not _FREE < price < FULL_PRICE:
        return 1.0 if price <= _FREE else 0.0
    expected = calibration.read(rows.scores, rows.told).expected
    points = expected if len(expected) else codes.T
    clusters = _cluster(rows, points, _FEW_CELLS, seed)
    priced, costs = calibration.at_price(price), clusters.costs(points)
    solved, multipliers = _balance(
        rows, priced, lambda: None, costs, clusters.distortion, _WARM, raising=False
    )
    # The degrees part tied rows. What those add to the gap is left to the output's safety net.
    meter = GapMeter.of(rows, calibration.group_aware)
    gaps = meter.gaps(meter.sides @ solved.degrees(multipliers).T, ordered=False)
    return round(float(gaps.observed.max(initial=0)), 4)


def _balance(
    rows: HeldOut,
    calibration: Calibration,
    progress: Callable[[], Any],
    costs: np.ndarray,
    distortion: float,
    heats: tuple[float, ...],
    raising: bool = True,
) -> tuple[Problem, np.ndarray]:
    """Solve the problem of some (cells, rows) costs. Return it with its multipliers."""
    n_cells, constraints = len(costs), calibration.constraints
    contrasts = calibration.contrasts(calibration.read(rows.scores, rows.told).single())
    problem = Problem(
        costs.astype(np.float32),
        contrasts,
        rows.weights.astype(np.float32),
        penalty=max(n_cells, _FEW_CELLS) * np.array([c.penalty for c in constraints]),
        errors=1 / np.sqrt([n_cells * constraint.size for constraint in constraints]),
        offsets=np.zeros((n_cells, len(constraints))),
        temperature=distortion,
        progress=progress,
    )

    def at(heat: float, _: np.ndarray) -> list[Problem]:
        return [replace(problem, temperature=heat * distortion)]

    raisable = np.array([raising and c.size >= RELIABLE_GROUP for c in constraints])
    correction = Correction(rows, calibration.true_contrasts(rows), contrasts)
    solved, multipliers = cool(at, heats, problem.offsets, correction, raisable)
    return solved[0], multipliers


def _loosened(problem: Problem, multipliers: np.ndarray) -> list[np.ndarray]:
    """Return multipliers from full balance to none. The dearest imbalance is let go first."""
    path = [multipliers]
    for share in _LOOSENING:
        looser = replace(problem, penalty=share * problem.penalty)
        path.append(looser.solve(path[-1], rough=True))
    path.append(0 * multipliers)
    return [*(a + (b - a) * t for a, b in pairwise(path) for t in (0, 0.5)), path[-1]]


def nearest_centres(points: np.ndarray, weights: np.ndarray, n_cells: int, seed: int) -> np.ndarray:
    """Return each point's cluster by k-means. Along a line, their numbers rise."""
    n_distinct = len(np.unique((points / _SAME_CELL).round(), axis=0))
    model = KMeans(min(n_cells, n_distinct), n_init=1, random_state=seed)
    labels = model.fit_predict(points, sample_weight=weights)
    # Rounding can part equal rows into twin cells, and would choose between them at transform.
    first_twin = (cdist(model.cluster_centers_, model.cluster_centers_) < _SAME_CELL).argmax(axis=1)
    used, labels = np.unique(first_twin[labels], return_inverse=True)
    order = np.argsort(model.cluster_centers_[used] @ np.arange(1, points.shape[1] + 1))
    return np.argsort(order)[labels]


def _cluster(rows: HeldOut, expected: np.ndarray, n_cells: int, seed: int) -> _Clusters:
    sizes = rows.n_outputs or [len(expected)]
    heads, weights = np.split(expected, np.cumsum(sizes)[:-1]), rows.weights
    variances = [
        max(((head - (head @ weights)[:, None]) ** 2).sum(axis=0) @ weights, 1e-12)
        for head in heads
    ]
    scales = np.repeat(np.multiply(variances, len(heads)), sizes)  # each target counts alike

    def predicted(values: np.ndarray) -> np.ndarray:
        parts = np.split(values, np.cumsum(sizes)[:-1])
        return np.vstack(
            [(np.arange(len(p))[:, None] == p.argmax(axis=0)) * (len(p) > 1) for p in parts]
        )

    # Keeping a single target's predicted classes apart leaves no cell astride a decision boundary.
    decisive = len(rows.n_outputs) == 1
    points = (expected + decisive * predicted(expected)).T * np.sqrt(scales.min() / scales)
    cells = nearest_centres(points, weights, n_cells, seed)

    centers = _cell_means(expected.T, cells, weights)
    slopes = -(2 * centers + decisive * _DECISION_WEIGHT * predicted(centers.T).T) / scales
    distortion = weights @ ((expected.T - centers[cells]) ** 2 / scales).sum(axis=1)
    intercepts = (centers**2 / scales).sum(axis=1)
    return _Clusters(cells, centers, slopes, intercepts, float(max(distortion, _MIN_TEMPERATURE)))


def _emissions(
    rows: HeldOut, clusters: _Clusters, expected: np.ndarray, codes: np.ndarray
) -> tuple[np.ndarray, list]:
    """Return each cell's point, and its prediction for the first target."""
    target, weights = rows.sample.targets[0], rows.weights
    points = _cell_means(codes, clusters.of_row, weights)
    if target.labels:
        likeliest = clusters.centers[:, : len(target.labels)].argmax(axis=1)
        return points, [target.labels[code] for code in likeliest]
    unit = np.nanmax(np.abs(target.values)) or 1.0
    curve = rows.curve(expected[0], expected[0], target.values / unit)
    means = _cell_means(curve(expected[0])[:, None], clusters.of_row, weights)[:, 0]
    if len(rows.sample.targets) == 1 and len(means) > 1:
        # On a line, and spaced as the means of y, so that a linear model recovers those in order.
        shares = np.bincount(clusters.of_row, weights)
        spaced = means - shares @ means
        spaced /= np.sqrt(shares @ spaced**2) or 1.0
        direction = points[-1] - points[0]
        points = np.outer(spaced, direction / (np.linalg.norm(direction) or 1.0))
    return points, (unit * means).tolist()


def _cell_means(values: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    shares = weights / np.bincount(cells, weights)[cells]
    return sparse.csr_array((shares, (cells, np.arange(len(cells))))) @ values
