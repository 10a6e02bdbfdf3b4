"""Turn a numeric column into features that a small network learns well from."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

_LINEAR_RANGE = 3.0  # in robust standard deviations; beyond it values grow logarithmically
_MAX_SAMPLE = 50_000
_SPLIT_EVIDENCE = 7.0  # the chi-squared statistic that a step in the target must reach
# And its clearest step. Knots that chance put there would flatter the held-out scores.
_COLUMN_EVIDENCE = 18.0
_MIN_KNOTS, _MAX_KNOTS = 16, 96
_GRAIN = 0.004  # of a standard deviation; a finer step would tell all but equal people apart
_HAT_HEIGHT = 2.0


@dataclass(frozen=True)
class Scale:
    """How one column is scaled, and the knots of its piecewise-linear basis."""

    center: float
    spread: float
    gain: float
    knots: np.ndarray
    has_missing: bool
    tiny: float = 0.0  # a smaller magnitude, but for 0, suggests another unit
    extent: tuple[float, float] = (-np.inf, np.inf)  # of the scaled values


def squash(
    numbers: np.ndarray, center: np.ndarray | float, spread: np.ndarray | float
) -> np.ndarray:
    """Standardise, then compress the tails so that no outlier dominates."""
    with np.errstate(over="ignore"):
        scaled = numbers - center
        scaled /= spread
    cells = scaled.ravel(order="K")  # a view
    far = np.flatnonzero((cells > _LINEAR_RANGE) | (cells < -_LINEAR_RANGE))
    excess = np.minimum(np.abs(cells[far]) - _LINEAR_RANGE, 1e9)
    cells[far] = np.copysign(_LINEAR_RANGE + np.log1p(excess), cells[far])
    return scaled


def fill_hats(out: np.ndarray, scaled: np.ndarray, knots: np.ndarray) -> None:
    """Share each value between its two nearest knots, in the zeroed array `out`."""
    place = np.interp(scaled, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(int), len(knots) - 2)
    rows = np.arange(len(scaled))
    out[rows, left] = _HAT_HEIGHT * (left + 1 - place)
    out[rows, left + 1] = _HAT_HEIGHT * (place - left)


def fit_scale(
    numbers: np.ndarray, rows: np.ndarray | slice, outcomes: list[np.ndarray], max_knots: int
) -> Scale:
    """Choose a column's scale and up to `max_knots` knots, from the `rows` that stand for all."""
    has_missing = bool(np.isnan(numbers).any())
    rows = np.arange(len(numbers))[rows]
    rows = rows[~np.isnan(numbers[rows])]
    if len(rows) == 0 or (numbers[rows] == numbers[rows[0]]).all():  # it varies in light rows alone
        rows = np.flatnonzero(~np.isnan(numbers))
    present = numbers[rows]
    low, center, high = np.quantile(present, [0.16, 0.5, 0.84], method="lower")
    distances = np.abs(present / 2 - center / 2)
    if not distances.any():
        return Scale(float(center), 1.0, 0.0, np.empty(0), has_missing)
    spread = high / 2 - low / 2 or np.quantile(distances[distances > 0], 0.5, method="lower")
    scaled = squash(present, center, spread)
    # A column with rare non-zero values is not blown up to unit variance.
    gain = 1 / max(scaled.std(), 1.0)
    knots = np.empty(0)
    if outcomes and max_knots >= _MIN_KNOTS:
        some, each = slice(None, None, len(rows) // _MAX_SAMPLE + 1), max_knots // len(outcomes)
        found = [_knots(scaled[some], outcome[rows[some]], max(each, 4)) for outcome in outcomes]
        knots = np.unique(np.concatenate(found))
    low, high = squash(np.array([np.nanmin(numbers), np.nanmax(numbers)]), center, spread)
    tiny = np.quantile(np.abs(present[present != 0]), 0.1, method="lower") / 2
    return Scale(float(center), float(spread), float(gain), knots, has_missing, tiny, (low, high))


def _knots(scaled: np.ndarray, outcome: np.ndarray, max_knots: int) -> np.ndarray:
    """Place knots on either side of each point where the target clearly steps."""
    values, ranks = np.unique((scaled / _GRAIN).round() * _GRAIN, return_inverse=True)
    if len(values) < 3 or (outcome == outcome[0]).all():
        return np.empty(0)
    model, impurity = DecisionTreeRegressor, 1.0
    if outcome.dtype.kind != "f":
        model = DecisionTreeClassifier
        impurity = 1 - np.sum((np.bincount(outcome) / len(outcome)) ** 2)
    tree = model(
        max_leaf_nodes=min(_MAX_KNOTS, max_knots) // 2,
        min_samples_leaf=8,
        min_impurity_decrease=_SPLIT_EVIDENCE * impurity / len(outcome),
        random_state=0,
    ).fit(ranks[:, None], outcome)
    below = tree.tree_.threshold[tree.tree_.feature == 0].astype(int)
    nodes, split = tree.tree_, tree.tree_.feature == 0
    losses = nodes.impurity * nodes.n_node_samples / impurity
    gains = losses - losses[nodes.children_left] - losses[nodes.children_right]
    if gains[split].max(initial=0) < _COLUMN_EVIDENCE:
        return np.empty(0)
    # The step is made between the two values, so that a small change in either crosses none of it.
    low, gap = values[below], np.diff(values)[below]
    return np.unique(np.concatenate([low + gap / 3, low + 2 * gap / 3, values[[0, -1]]]))
