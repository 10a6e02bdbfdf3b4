"""Encode a raw table as the numeric matrix that the network reads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fairorth._data.columns import MAX_CATEGORIES, Layout, survey
from fairorth._data.levels import Levels, key_of, match_levels, read_levels
from fairorth._data.numbers import finite, read_numbers, shows_day_first
from fairorth._data.partition import Groups
from fairorth._data.table import Table
from fairorth._data.target import is_known
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning, InputWarning

MAX_WIDTH = 250_000
MAX_TREE_CATEGORIES = 254
_NUMERIC = "number", "date", "sparse number"
_MIN_CATEGORY_ROWS = 2
_KNOT_BUDGET = 1024  # shared by all columns
_WIDE = 1000  # in a table with more columns, the nearly all-zero ones stay sparse
_SPARSE_SHARE = 0.02
_DRIFT_ROWS, _DRIFT_SAMPLE, _DRIFT_SHARE = 30, 1000, 0.3
_RANGE_LEEWAY = 0.25  # in robust standard deviations
_UNREAD_SHARE = 0.1
_LINEAR_RANGE = 3.0  # in robust standard deviations; beyond it values grow logarithmically
_MAX_SAMPLE = 50_000
_SPLIT_EVIDENCE = 7.0  # the chi-squared statistic that a step in the target must reach
# And its clearest step. Knots that chance put there would flatter the held-out scores.
_COLUMN_EVIDENCE = 18.0
_MIN_KNOTS, _MAX_KNOTS = 16, 96
_GRAIN = 0.004  # of a standard deviation; a finer step would tell all but equal people apart
_HAT_HEIGHT = 2.0


@dataclass(frozen=True)
class TableEncoding:
    """Lays out a row as scaled numbers, missing flags, hats, one-hot categories, sparse numbers."""

    layout: Layout
    center: np.ndarray  # these five per numeric column
    spread: np.ndarray
    gain: np.ndarray
    extent: np.ndarray  # the least and the greatest scaled value of fit
    tiny: np.ndarray  # a magnitude under which fit saw few values but 0
    day_first: dict[int, bool]  # by position, for the columns with dates such as 31/01/2025
    flagged: np.ndarray  # the numeric columns that get a missing flag
    knotted: np.ndarray  # the numeric columns that get hats
    knots: list[np.ndarray]
    categories: list[list[str | None]]  # per categorical column; None is "missing"
    sparse_spread: np.ndarray
    usually_unknown: np.ndarray  # the `unknown_shares` of the training rows

    @property
    def dense_width(self) -> int:
        expanded = sum(map(len, self.knots)) + sum(map(len, self.categories))
        return len(self.center) + len(self.flagged) + expanded

    @property
    def width(self) -> int:
        return self.dense_width + len(self.sparse_spread)

    def encode(self, table: Table, located: np.ndarray) -> Any:
        """Encode rows whose columns are at `located`, as `Layout.locate` gives them."""
        dense = self._encode_dense(table, located)
        if len(self.sparse_spread) == 0:
            return dense
        rare = sparse.csr_array(self._numbers(table, located, "sparse number"))
        rare.data = _squash(np.nan_to_num(rare.data), 0.0, self.sparse_spread[rare.indices])
        return sparse.hstack([sparse.csr_array(dense), rare], format="csr")

    def linear_sources(self) -> np.ndarray:
        """Return the column behind each encoded feature, or -1 for the hats, which bend it."""
        numbers = self.layout.positions("number", "date")
        hats = np.full(sum(map(len, self.knots)), -1)
        labels = np.repeat(self.layout.positions("category"), [*map(len, self.categories)] or 0)
        sparse_numbers = self.layout.positions("sparse number")
        return np.concatenate([numbers, numbers[self.flagged], hats, labels, sparse_numbers])

    def for_trees(self, table: Table, located: np.ndarray) -> np.ndarray:
        """Lay out rows for boosted trees: category codes, then plain numbers, with NaN."""
        if len(self.sparse_spread) > _WIDE:
            raise ValueError(
                f"X has {len(self.sparse_spread):,} sparse columns, too many for the default "
                "trees. Pass estimator= and group_estimator= that take sparse input."
            )
        parts = []
        for at, keys in self._categories_at(located):
            codes = _codes(table, at, keys[:MAX_TREE_CATEGORIES])
            parts.append(np.where(codes < 0, np.nan, codes))
        numbers = self._numbers(table, located, *_NUMERIC)
        return np.column_stack([*parts, numbers.toarray() if sparse.issparse(numbers) else numbers])

    def tree_sources(self) -> np.ndarray:
        """Return the column behind each feature of `for_trees`."""
        return np.concatenate([self.layout.positions("category"), self.layout.positions(*_NUMERIC)])

    @property
    def categorical_for_trees(self) -> list[int] | None:
        return list(range(len(self.categories))) or None

    def unknown_shares(self, table: Table, located: np.ndarray) -> np.ndarray:
        """Estimate the share of missing, unrecognised or out-of-range cells in each column."""
        sample = table.rows(slice(None, None, len(table) // _DRIFT_SAMPLE + 1))
        shares = np.zeros(self.layout.n_columns)
        if not table.is_sparse:
            numeric = self.layout.positions("number", "date")
            numbers = self._numbers(sample, located, "number", "date")
            scaled, (low, high) = _squash(numbers, self.center, self.spread), self.extent.T
            outside = (scaled < low - _RANGE_LEEWAY) | (scaled > high + _RANGE_LEEWAY)
            outside |= (numbers != 0) & (np.abs(numbers) < self.tiny)
            outside &= np.isin(numeric, self.layout.positions("number"))  # dates do move on
            shares[numeric] = (outside | np.isnan(numbers)).mean(axis=0)
        shares[self.layout.positions("category")] = [
            np.mean(_codes(sample, at, [key for key in keys if key is not None]) < 0)
            for at, keys in self._categories_at(located)
        ]
        return shares

    def unreadable(self, table: Table) -> list[Any]:
        """Name the columns of the fitted table in which many labels are too rare to encode."""
        found = []
        for at in self.layout.positions("category"):
            is_missing = read_levels(table.column(at), table.describe(at)).codes < 0
            if self.usually_unknown[at] - is_missing.mean() > _UNREAD_SHARE:
                found.append(table.label(at))
        return found

    def inspect(self, table: Table, located: np.ndarray) -> None:
        """Name the columns that have mostly turned into values that fit did not see."""
        columns = self._drifted(table, located)
        if columns:
            note(
                f"Far more values are missing or unseen than in fit: {columns}. Numbers that "
                "are far larger or smaller count as unseen. The balance between groups may not "
                "hold on these rows. Restore the columns and their units, or refit.",
                FairnessWarning,
            )

    def after_chunk(self, table: Table, located: np.ndarray, share: float) -> "TableEncoding":
        """Take in a chunk that makes up `share` of a stream so far."""
        columns = self._drifted(table, located)
        if columns:
            note(
                f"Far more values are missing or unseen than earlier in the stream: {columns}. "
                "Labels and scales come from the first chunk alone; for the best accuracy, make "
                "that one a random sample.",
                InputWarning,
            )
        change = self.unknown_shares(table, located) - self.usually_unknown
        return replace(self, usually_unknown=self.usually_unknown + share * change)

    def _drifted(self, table: Table, located: np.ndarray) -> str:
        if len(table) < _DRIFT_ROWS:
            return ""
        shares = self.unknown_shares(table, located)
        drifted = np.flatnonzero(shares > self.usually_unknown + _DRIFT_SHARE)
        columns = (f"{table.label(located[at])!r} ({shares[at]:.0%})" for at in drifted)
        return listing(columns, quote=False)

    def _encode_dense(self, table: Table, located: np.ndarray) -> np.ndarray:
        numbers = self._numbers(table, located, "number", "date")
        numbers = numbers.toarray() if sparse.issparse(numbers) else numbers
        scaled = _squash(numbers, self.center, self.spread)
        missing = np.isnan(scaled)
        scaled[missing] = 0.0
        out = np.zeros((len(table), self.dense_width))
        np.multiply(scaled, self.gain, out=out[:, : len(self.center)])
        start = len(self.center) + len(self.flagged)
        out[:, len(self.center) : start] = missing[:, self.flagged]
        for slot, knots in zip(self.knotted, self.knots, strict=True):
            _fill_hats(out[:, start:], scaled[:, slot], knots)
            start += len(knots)
        for at, keys in self._categories_at(located):
            codes = _codes(table, at, keys)
            out[codes >= 0, start + codes[codes >= 0]] = 1.0
            start += len(keys)
        return out

    def _categories_at(self, located: np.ndarray) -> Iterator[tuple[int, list[str | None]]]:
        """Pair each categorical column's place in a table with the keys of its labels."""
        return zip(located[self.layout.positions("category")], self.categories, strict=True)

    def _numbers(self, table: Table, located: np.ndarray, *readings: str) -> Any:
        positions = self.layout.positions(*readings)
        at, dates = located[positions], set(self.layout.positions("date"))
        numbers = None
        if dates.isdisjoint(positions):
            cells = table.few_cells(at, {int, float, bool})
            numbers = table.numeric_block(at) if cells is None else cells.astype(np.float64)
        if numbers is None or np.isinf(numbers.data if table.is_sparse else numbers).any():
            numbers = np.empty((len(table), len(at)), order="F")
            for slot, fitted in enumerate(positions):
                column, name = table.column(at[slot]), table.describe(at[slot])
                kind = "date" if fitted in dates else "number"
                numbers[:, slot] = read_numbers(column, name, kind, self.day_first.get(fitted))
        return numbers


def _codes(table: Table, at: int, keys: list[str | None]) -> np.ndarray:
    """Return the place of each of a column's cells among some `keys`, or -1."""
    places = {key: code for code, key in enumerate(keys)}
    cells = table.few_cells(at, {str, int, float})
    if cells is None:
        return match_levels(table.column(at), table.describe(at), places)
    return np.array([places.get(key_of(cell), -1) for cell in cells])


def fit_encoding(
    table: Table,
    *,
    sensitive: list[int],
    declared: dict[int, bool],
    persons: Sequence[int] = (),
    siblings: Sequence[int] = (),
    groups: Groups | None = None,
    outcomes: Sequence[np.ndarray] = (),
    rows: np.ndarray | slice = slice(None),
    for_probes: bool = False,
) -> TableEncoding:
    """Learn how to read and encode every column but the attribute's, their siblings and the ids.

    Scales and knots come from `rows`, which stand for the population. An encoding `for_probes`
    keeps identifiers, which can reveal the group, and does not warn.
    """
    readings: dict[str, list[int]] = defaultdict(list, sensitive=sensitive, person=[*persons])
    readings["copy of the attribute"] += siblings
    positions = np.setdiff1d(np.arange(table.n_columns), [*sensitive, *persons, *siblings])
    rare, sparse_spread = _nearly_all_zero(table, np.setdiff1d(positions, list(declared)))
    readings["sparse number"] += rare[sparse_spread > 0].tolist()
    readings["constant"] += rare[sparse_spread == 0].tolist()
    _check_width(len(readings["sparse number"]) + len(positions) - len(rare))
    scales: list[_Scale] = []
    categories = []
    others = np.setdiff1d(positions, rare).tolist()
    for column in survey(table, others, declared, groups, for_probes):
        readings[column.reading].append(column.position)
        if column.reading == "category":
            categories.append(_frequent_keys(column.values))
        elif column.reading in ("number", "date"):
            scales.append(_fit_scale(column.values, rows, outcomes, _KNOT_BUDGET // len(positions)))
    day_first = {}
    for at in readings.get("date", []):
        order = shows_day_first(table.column(at), table.describe(at))
        if order is not None:
            day_first[at] = order
    found = {reading: np.array(columns, dtype=int) for reading, columns in readings.items()}
    encoding = TableEncoding(
        Layout(table.n_columns, table.labels, found),
        center=np.array([scale.center for scale in scales]),
        spread=np.array([scale.spread for scale in scales]),
        gain=np.array([scale.gain for scale in scales]),
        extent=np.reshape([scale.extent for scale in scales], (-1, 2)),
        tiny=np.array([scale.tiny for scale in scales]),
        day_first=day_first,
        flagged=np.flatnonzero([scale.has_missing for scale in scales]),
        knotted=np.flatnonzero([len(scale.knots) for scale in scales]),
        knots=[scale.knots for scale in scales if len(scale.knots)],
        categories=categories,
        sparse_spread=sparse_spread[sparse_spread > 0],
        usually_unknown=np.empty(0),
    )
    _check_width(encoding.width)
    return replace(
        encoding, usually_unknown=encoding.unknown_shares(table, np.arange(table.n_columns))
    )


def _check_width(width: int) -> None:
    if width > MAX_WIDTH:
        raise ValueError(
            f"X would be encoded as at least {width:,} features, and the limit is {MAX_WIDTH:,}. "
            "Reduce it first, for instance with TruncatedSVD or SelectKBest."
        )


def _frequent_keys(levels: Levels) -> list[str | None]:
    n_frequent = min((levels.counts >= _MIN_CATEGORY_ROWS).sum(), MAX_CATEGORIES)
    return [*levels.keys[:n_frequent], *([None] if (levels.codes < 0).any() else [])]


def _nearly_all_zero(table: Table, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a wide table's nearly all-zero columns, and the largest magnitude in each."""
    if len(positions) <= _WIDE or table.rows(slice(1)).numeric_block(positions) is None:
        return np.empty(0, dtype=int), np.empty(0)
    counts, largest = np.zeros(len(positions)), np.zeros(len(positions))
    for rows in table.spans(_WIDE if table.is_sparse else len(positions)):
        cells = sparse.coo_array(table.rows(rows).numeric_block(positions))
        counts += np.bincount(cells.col[cells.data != 0], minlength=len(positions))
        np.fmax.at(largest, cells.col, np.abs(cells.data))
    finite(largest, table.describe(positions[largest.argmax()]))
    rare = counts <= _SPARSE_SHARE * len(table)
    return positions[rare], largest[rare]


@dataclass(frozen=True)
class _Scale:
    """How one column is scaled, and the knots of its piecewise-linear basis."""

    center: float
    spread: float
    gain: float
    knots: np.ndarray
    has_missing: bool
    tiny: float = 0.0  # a smaller magnitude, but for 0, suggests another unit
    extent: tuple[float, float] = (-np.inf, np.inf)  # of the scaled values


def _squash(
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


def _fill_hats(out: np.ndarray, scaled: np.ndarray, knots: np.ndarray) -> None:
    """Share each value between its two nearest knots, in the zeroed array `out`."""
    place = np.interp(scaled, knots, np.arange(len(knots)))
    left = np.minimum(place.astype(int), len(knots) - 2)
    rows = np.arange(len(scaled))
    out[rows, left] = _HAT_HEIGHT * (left + 1 - place)
    out[rows, left + 1] = _HAT_HEIGHT * (place - left)


def _fit_scale(
    numbers: np.ndarray, rows: np.ndarray | slice, outcomes: Sequence[np.ndarray], max_knots: int
) -> _Scale:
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
        return _Scale(float(center), 1.0, 0.0, np.empty(0), has_missing)
    spread = high / 2 - low / 2 or np.quantile(distances[distances > 0], 0.5, method="lower")
    scaled = _squash(present, center, spread)
    # A column with rare non-zero values is not blown up to unit variance.
    gain = 1 / max(scaled.std(), 1.0)
    knots = np.empty(0)
    if outcomes and max_knots >= _MIN_KNOTS:
        some, each = slice(None, None, len(rows) // _MAX_SAMPLE + 1), max_knots // len(outcomes)
        found = [_knots(scaled[some], outcome[rows[some]], max(each, 4)) for outcome in outcomes]
        knots = np.unique(np.concatenate(found))
    low, high = _squash(np.array([np.nanmin(numbers), np.nanmax(numbers)]), center, spread)
    tiny = np.quantile(np.abs(present[present != 0]), 0.1, method="lower") / 2
    return _Scale(float(center), float(spread), float(gain), knots, has_missing, tiny, (low, high))


def _knots(scaled: np.ndarray, outcome: np.ndarray, max_knots: int) -> np.ndarray:
    """Place knots on either side of each point where the target clearly steps."""
    scaled, outcome = scaled[is_known(outcome)], outcome[is_known(outcome)]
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
    nodes, split = tree.tree_, tree.tree_.feature == 0
    below = nodes.threshold[split].astype(int)
    losses = nodes.impurity * nodes.n_node_samples / impurity
    gains = losses - losses[nodes.children_left] - losses[nodes.children_right]
    if gains[split].max(initial=0) < _COLUMN_EVIDENCE:
        return np.empty(0)
    # The step is made between the two values, so that a small change in either crosses none of it.
    low, gap = values[below], np.diff(values)[below]
    return np.unique(np.concatenate([low + gap / 3, low + 2 * gap / 3, values[[0, -1]]]))
