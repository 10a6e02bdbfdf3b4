"""Fit a codebook on held-out scores, and assign rows to its cells."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from fairorth._counting import count_rows
from fairorth._output.beliefs import Beliefs, Truth, fit_beliefs
from fairorth._output.merging import merge_cells
from fairorth._output.prices import Market, balance, choices, draw, loosen
from fairorth._scoring.scores import Scores

BUDGETS = (0.0, 0.01, 0.02, 0.03, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 1.0)
_DECISION_WEIGHT = 1.5  # the cost of a wrong class, next to the squared error in its chances
_MIN_TEMPERATURE = 1e-3
_CLOSE_CALL = 3e-4  # a difference in cost; far more than rounding to float32 can cause


@dataclass(frozen=True)
class Stage:
    """How rows are assigned under one leakage budget."""

    budget: float
    prices: np.ndarray  # (cells, constraints)
    merged_into: np.ndarray  # (cells,)


@dataclass(frozen=True)
class Cells:
    """Cells, their outputs, and the prices that balance them under a range of budgets."""

    beliefs: Beliefs
    centers: np.ndarray  # (cells, classes): each cell's expected target
    slopes: np.ndarray  # the cost of a cell is `slopes @ expected target + intercepts`
    intercepts: np.ndarray
    temperature: float
    averages: bool  # whether a row is judged by all members, or by one drawn by lot
    points: np.ndarray  # (cells, components)
    stages: list[Stage]
    budget: float  # the one in force
    predictions: list[Any]  # each cell's class or value

    name = "balanced"

    @property
    def group_aware(self) -> bool:
        return self.beliefs.group_aware

    @property
    def budgets(self) -> list[float]:
        return [stage.budget for stage in self.stages]

    def assign(
        self, scores: Scores, groups: np.ndarray | None, draws: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's cell, and whether it was a close call, from every member's scores."""
        stage = next(stage for stage in self.stages if stage.budget == self.budget)
        n_members = len(scores.target)
        shares = 1 / n_members if self.averages else _drawn_member(n_members, draws)
        # Members are read as further rows. Column-major arrays keep sums over a few classes fast.
        stacked = (
            np.hstack([member.T for member in part], dtype=float).T
            for part in (scores.target, scores.group)
        )
        told = None if groups is None else np.tile(groups, n_members)
        expected, pulls = (
            (part.T.reshape(-1, n_members, len(draws)) * shares).sum(axis=1)
            for part in self.beliefs.read(Scores(*stacked), told)
        )
        totals = self.slopes @ expected + self.intercepts[:, None] + stage.prices @ pulls
        borders = choices(totals, self.temperature)[0][:-1].cumsum(axis=0)
        reach = _CLOSE_CALL / self.temperature * borders * (1 - borders)
        close = (np.abs(borders - draws) < reach).any(axis=0)
        return stage.merged_into[(borders < draws).sum(axis=0)], close


@dataclass(frozen=True)
class Usefulness:
    """The share of the target's variance that is explained beyond chance."""

    before: float
    after: float


@dataclass(frozen=True)
class HeldOut:
    """The rows that a codebook is fitted on, as an ensemble sees them."""

    views: list[Scores]  # one per member
    folds: np.ndarray  # the member that skipped each row, or -1 to judge it as a new row
    codes: np.ndarray  # (members, rows, components): cells emit means of these
    draws: np.ndarray  # a uniform number per row


def fit_codebook(
    rows: HeldOut,
    truth: Truth,
    *,
    strata: np.ndarray,
    group_aware: bool,
    n_cells: int,
    budget: float,
    seed: int,
    decode: Callable[[np.ndarray], list[Any]],
) -> tuple[Cells, Usefulness]:
    """Cluster the expected target into cells and balance them."""
    members = np.arange(len(rows.views))[:, None]
    shares = np.where(rows.folds < 0, 1 / len(members), rows.folds == members)
    scores = Scores(
        _blend(shares, [view.target for view in rows.views]),
        _blend(shares, [view.group for view in rows.views]),
    )
    beliefs = fit_beliefs(scores, truth, strata, group_aware)
    readings = [beliefs.read(view, truth.groups) for view in rows.views]
    expected, pulls = (_blend(shares, per_member) for per_member in zip(*readings, strict=True))
    nearest = _cluster(expected, truth.weights, n_cells, seed)
    centers = _cell_means(expected, nearest, truth.weights)
    points = _cell_means(_blend(shares, rows.codes), nearest, truth.weights)
    variance = max(truth.weights @ ((expected - truth.weights @ expected) ** 2).sum(axis=1), 1e-12)
    distortion = truth.weights @ ((expected - centers[nearest]) ** 2).sum(axis=1)
    slopes, intercepts = -2 * centers / variance, (centers**2).sum(axis=1) / variance
    if centers.shape[1] > 1:  # puts a cell boundary where the most likely class changes
        slopes[np.arange(len(centers)), centers.argmax(axis=1)] -= _DECISION_WEIGHT / variance

    def offers(expected: np.ndarray, pulls: np.ndarray) -> dict[str, Any]:
        arrays = {"costs": slopes @ expected.T + intercepts[:, None], "pulls": pulls.T}
        return {name: array.astype(np.float32, order="C") for name, array in arrays.items()}

    sizes = count_rows((truth.strata, truth.groups), beliefs.shares.shape)
    market = Market(
        **offers(expected, pulls),
        weights=truth.weights,
        sizes=sizes[sizes > 0],
        strata=sizes.nonzero()[0],
        temperature=float(max(distortion / variance, _MIN_TEMPERATURE)),
        bias=np.zeros((len(centers), pulls.shape[1])),
    )
    true_pulls = beliefs.true_pulls(truth).T
    market, balanced = balance(market, true_pulls)

    per_member = [slopes @ e.T + intercepts[:, None] + balanced @ h.T for e, h in readings]
    # Only members that learned from a row are compared on it, so overfitting does not confound.
    learned = rows.folds != members
    averages = len(members) == 1 or market.survives_averaging(
        np.stack(per_member), learned / learned.sum(0), true_pulls
    )
    if not averages and (rows.folds < 0).any():
        shares = np.where(rows.folds < 0, _drawn_member(len(members), rows.draws), shares)
        expected, pulls = (_blend(shares, part) for part in zip(*readings, strict=True))
        market = replace(market, **offers(expected, pulls))

    budgets = sorted({*BUDGETS, budget})
    stages = []
    for allowed, prices in zip(budgets, loosen(market, balanced, budgets), strict=True):
        cells = draw(market.choices(prices)[0], rows.draws)
        counts = count_rows((truth.strata, truth.groups, cells), (*sizes.shape, len(centers)))
        merged = merge_cells(counts, centers, allowed)
        stages.append(Stage(allowed, prices, merged))
        if allowed == budget:
            usefulness = Usefulness(_explained(nearest, truth), _explained(merged[cells], truth))
    costs = (centers, slopes, intercepts, market.temperature, averages)
    return Cells(beliefs, *costs, points, stages, budget, decode(centers)), usefulness


def _blend(shares: np.ndarray, per_member: Iterable[np.ndarray]) -> np.ndarray:
    """Mix (rows, columns) arrays by each member's (members, rows) share."""
    return np.einsum("mr,mrc->rc", shares, np.stack(list(per_member)))


def _drawn_member(n_members: int, draws: np.ndarray) -> np.ndarray:
    """Give each row to one member, by far lower digits of its draws than those that pick a cell."""
    return ((draws * 1000).astype(int) % n_members == np.arange(n_members)[:, None]).astype(float)


def _cluster(expected: np.ndarray, weights: np.ndarray, n_cells: int, seed: int) -> np.ndarray:
    """Return k-means labels, numbered along the direction in which the target varies most."""
    # Keeping predicted classes apart leaves no cell astride a decision boundary.
    predicted = expected.argmax(axis=1)[:, None] == np.arange(expected.shape[1])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct rows than cells
        model = KMeans(min(n_cells, len(expected)), n_init=1, random_state=seed)
        labels = model.fit_predict(expected.round(9) + predicted, sample_weight=weights)
    used, labels = np.unique(labels, return_inverse=True)
    order = np.argsort(model.cluster_centers_[used] @ np.arange(1, expected.shape[1] + 1))
    return np.argsort(order)[labels]


def _cell_means(values: np.ndarray, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.column_stack([np.bincount(cells, weights * column) for column in values.T])
    return sums / np.maximum(np.bincount(cells, weights), 1e-300)[:, None]


def _explained(cells: np.ndarray, truth: Truth) -> float:
    y, weights = truth.targets, truth.weights
    outcomes = y[:, None] if y.dtype.kind == "f" else y[:, None] == np.unique(y)
    total = weights @ ((outcomes - weights @ outcomes) ** 2).sum(axis=1)
    within = weights @ ((outcomes - _cell_means(outcomes, cells, weights)[cells]) ** 2).sum(axis=1)
    by_chance = (len(np.unique(cells)) - 1) / len(cells)
    return float(1 - within / total - by_chance) if total > 0 else 0.0
