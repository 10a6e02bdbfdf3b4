"""Turn a numeric column into features that a small network learns well from."""

from dataclasses import dataclass

import numpy as np
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fairorth._input.target import Target

_LINEAR_RANGE = 3.0  # in robust standard deviations; beyond it values grow logarithmically
_MAX_SAMPLE = 50_000
_SPLIT_EVIDENCE = 7.0  # the chi-squared statistic that a step in the target must reach
_MIN_KNOTS, _MAX_KNOTS = 16, 96
_HAT_HEIGHT = 2.0


@dataclass(frozen=True)
class Scale:
    """How one column is scaled, and the knots of its piecewise-linear basis."""

    center: float
    spread: float
    gain: float
    knots: np.ndarray
    has_missing: bool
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


def fit_scale(numbers: np.ndarray, target: Target | None, max_knots: int) -> Scale:
    """Choose a column's scale and up to `max_knots` knots."""
    known = ~np.isnan(numbers)
    present = numbers[known]
    low, center, high = np.quantile(present, [0.16, 0.5, 0.84], method="lower")
    distances = np.abs(present / 2 - center / 2)
    if not distances.any():
        return Scale(float(center), 1.0, 0.0, np.empty(0), not known.all())
    spread = high / 2 - low / 2 or np.quantile(distances[distances > 0], 0.5, method="lower")
    scaled = squash(present, center, spread)
    # A column with rare non-zero values is not blown up to unit variance.
    gain = 1 / max(scaled.std(), 1.0)
    knots = np.empty(0)
    if target is not None and max_knots >= _MIN_KNOTS:
        sample = slice(None, None, len(present) // _MAX_SAMPLE + 1)
        sampled = Target(target.values[known][sample], target.labels)
        knots = _knots(scaled[sample], sampled, max_knots)
    extent = scaled.min(), scaled.max()
    return Scale(float(center), float(spread), float(gain), knots, not known.all(), extent)


def _knots(scaled: np.ndarray, target: Target, max_knots: int) -> np.ndarray:
    """Place knots on either side of each point where the target clearly steps."""
    values, ranks = np.unique(scaled, return_inverse=True)
    if len(values) < 3:
        return np.empty(0)
    if target.labels is None:
        model, outcome = DecisionTreeRegressor, standardise(target.values)
        impurity = 1.0
    else:
        model, outcome = DecisionTreeClassifier, target.values
        impurity = 1 - np.sum((np.bincount(outcome) / len(outcome)) ** 2)
    tree = model(
        max_leaf_nodes=min(_MAX_KNOTS, max_knots) // 2,
        min_samples_leaf=8,
        min_impurity_decrease=_SPLIT_EVIDENCE * impurity / len(outcome),
        random_state=0,
    ).fit(ranks[:, None], outcome)
    below = tree.tree_.threshold[tree.tree_.feature == 0].astype(int)
    if len(below) == 0:
        return np.empty(0)
    return np.unique(np.concatenate([values[below], values[below + 1], values[[0, -1]]]))


def standardise(numbers: np.ndarray) -> np.ndarray:
    """Return numbers with mean 0 and variance 1, whatever their magnitude."""
    scaled = numbers / (np.abs(numbers).max() or 1.0)
    return (scaled - scaled.mean()) / (scaled.std() or 1.0)
