"""Explain what a fair transformer does: to each person's score, or in each of its cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.stats import kendalltau

from fairorth._balance.cells import Cells
from fairorth._balance.held_out import Told
from fairorth._balance.score import Score
from fairorth._data.features import Features
from fairorth._data.levels import display_order, read_levels
from fairorth._data.numbers import read_numbers
from fairorth._data.sample import Given
from fairorth._data.table import read_aligned, read_table
from fairorth._utils.messages import reporting
from fairorth.metrics._locate import Located, locate, require_model, require_output
from fairorth.metrics._observing import observe, told_of
from fairorth.metrics._responses import emitted_by

_MAX_COLUMNS = 100


@reporting()
def explain_scores(
    estimator: Any, X: Any, *, sensitive_features: Any = None, control_features: Any = None
) -> pd.DataFrame:
    """Show what fairness added to each person's score.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer with ``output="score"``, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Rows as the estimator takes them.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it. A blind model can do
        without it, but then no reversals are counted.
    control_features : array-like, default=None
        The controls, if `fit` was given some that are not columns of X.

    Returns
    -------
    DataFrame
        Per row, in log-odds or y's units: "unadjusted", which is what your own model, or else
        the network, says of it; the "adjustment"; and their sum, "fair", which `transform` emits.
        The fair score is calibrated, so the adjustment also corrects any miscalibration.

        A blind model adjusts by its estimate of the group, so it can rank a better applicant below
        a worse one of the same group. ``attrs["reversal_rate"]`` is the share of such pairs whose
        order is reversed, and ``attrs["reversal_rate_by_group"]`` has each group's.

    Examples
    --------
    >>> from fairorth import FairScoreTransformer, explain_scores
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = FairScoreTransformer(sensitive_columns="sex", group_aware=True, random_state=0)
    >>> scores = explain_scores(fair.fit(X[:700], y[:700]), X[700:])
    >>> list(scores), scores.attrs["reversal_rate"] < 0.02
    (['unadjusted', 'adjustment', 'fair'], True)
    """
    model = require_model(estimator, "explain_scores")
    if not isinstance(model.output, Score):
        raise ValueError(
            f'explain_scores needs output="score", but this is output={model.output.name!r}. '
            "Refit with it, or use describe_cells for cells."
        )
    given = Given(X, sensitive_features=sensitive_features, control_features=control_features)
    features = model.reader.features(cast(Located, locate(estimator, X)).X)
    unadjusted = model.map(model.output.unadjusted, features, Told())
    fair = model.places(features, told_of(model, features, given))
    columns = {"unadjusted": unadjusted, "adjustment": fair - unadjusted, "fair": fair}
    scores = pd.DataFrame(columns, index=read_table(X).index)
    named = features.located[model.reader.sensitive_positions]
    if sensitive_features is not None or (len(named) and (named >= 0).all()):
        groups = observe(estimator, given, compares=False).groups
        counts = {}
        for code in display_order(groups.labels):
            own = groups.codes == code
            if own.sum() > 1:
                counts[groups.labels[code]] = _reversals(unadjusted[own], fair[own])
        if counts:
            n_reversed, n_pairs = np.sum([*counts.values()], axis=0)
            scores.attrs["reversal_rate"] = float(n_reversed / n_pairs)
            scores.attrs["reversal_rate_by_group"] = {k: a / b for k, (a, b) in counts.items()}
    return scores


def _reversals(before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """Count the pairs in opposite order, and all pairs. Ties are first put in the same order."""
    ranks = (np.lexsort(keys).argsort() for keys in [(after, before), (before, after)])
    n_pairs = len(before) * (len(before) - 1) // 2
    return round(n_pairs * (1 - kendalltau(*ranks).statistic) / 2), n_pairs


@reporting()
def describe_cells(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    control_features: Any = None,
) -> pd.DataFrame:
    """Describe the rows that fall into each cell of a balanced output.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer with a balanced output, or a pipeline or search that holds one.
    X : data frame, array or sparse matrix
        Rows as the estimator takes them; held-out ones give the honest picture.
    y : array-like or None
        Their targets, in one column or several.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    sample_weight : array-like, default=None
        Sampling weights, for all but "size". They add each cell's "share" of the population.
    person_ids : array-like, default=None
        Whose row each is. Like the transformer's `person_column`, it adds a count of "persons".
    control_features : array-like, default=None
        The controls, if `fit` was given some that are not columns of X.

    Returns
    -------
    DataFrame
        One row per cell that is in use, with two levels of columns. "size" counts its rows.
        "target" holds the rate of each class, or the mean; several targets add their names to it.
        "group" holds each group's share of the cell. "typical" holds the median or commonest value
        of the first 100 input columns. "code" is the cell's output.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, describe_cells
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> cells = describe_cells(fair.fit(X[:700], y[:700]), X[700:], y[700:])
    >>> int(cells["size"].sum()), list(cells["group"])
    (300, ['female', 'male'])
    """
    output = require_output(estimator, "describe_cells", Cells)
    given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
    observed = observe(estimator, given)
    observed.require_varied_targets()
    sample, cells = observed.sample, emitted_by(observed)
    by_cell = _ByCell(cells, sample.weights)
    columns: dict[tuple[Any, Any], Any] = {("size", ""): pd.Series(cells).value_counts()}
    if sample_weight is not None:
        columns["share", ""] = pd.Series(sample.weights).groupby(cells).sum() / len(cells)
    if sample.person_hashes is not None:
        columns["persons", ""] = pd.Series(sample.persons).groupby(cells).nunique()
    for position, target in enumerate(sample.targets):
        part = "target"
        if len(sample.targets) > 1:
            part += f" {read_aligned(observed.given.y, 'y', sample.table).label(position)}"
        if target.labels is None:
            columns[part, "mean"] = by_cell.mean(target.values)
        else:
            columns |= by_cell.shares(part, target.values, target.labels)
    groups = observed.groups
    for factor in groups.factors[-1:] if groups.partition.intersections else groups.factors:
        labels = factor.labels
        if len(factor.columns) < len(groups.partition.columns):
            labels = [f"{factor.name} = {label}" for label in labels]
        columns |= by_cell.shares("group", factor.codes, labels)
    columns |= {("typical", label): values for label, values in _typical(sample.features, by_cell)}
    codes = pd.DataFrame(output.points[cells]).groupby(cells).first()
    columns |= {("code", axis): codes[axis] for axis in codes}
    return pd.DataFrame(columns).sort_index().rename_axis("cell")


@dataclass(frozen=True)
class _ByCell:
    """Weighted summaries of each cell's rows, without those that are NaN."""

    cells: np.ndarray
    weights: np.ndarray

    def mean(self, values: np.ndarray) -> pd.Series:
        terms = pd.DataFrame({"sum": values, "weight": ~np.isnan(values)})
        totals = terms.mul(self.weights, axis=0).groupby(self.cells).sum()
        return totals["sum"] / totals["weight"]

    def shares(self, part: str, codes: np.ndarray, labels: list[Any]) -> dict[Any, pd.Series]:
        return {
            (part, labels[code]): self.mean(np.where(codes < 0, np.nan, codes == code))
            for code in display_order(labels)
        }

    def median(self, values: np.ndarray) -> pd.Series:
        masses = self._masses(values)
        by_cell = masses.groupby(level=0)
        below = (by_cell.cumsum() / by_cell.transform("sum")).round(9)
        ends = (
            masses[past].reset_index(level=1).iloc[:, 0] for past in (below >= 0.5, below > 0.5)
        )
        return sum(end.groupby(level=0).first() / 2 for end in ends)

    def commonest(self, codes: np.ndarray) -> pd.Series:
        return self._masses(codes).groupby(level=0).idxmax().str[1]

    def _masses(self, values: np.ndarray) -> pd.Series:
        return pd.Series(self.weights).groupby([self.cells, values]).sum()


def _typical(features: Features, by_cell: _ByCell) -> Iterator[tuple[Any, pd.Series]]:
    layout, table = features.encoding.layout, features.table.by_column()
    readings = list(layout.to_dict().items())
    for position in layout.positions("number", "date", "category")[:_MAX_COLUMNS]:
        label, reading = readings[position]
        column, name = table.column(features.located[position]), str(label)
        if reading == "category":
            levels = read_levels(column, name)
            yield label, by_cell.commonest(levels.codes).map(dict(enumerate(levels.labels)))
        else:
            medians = by_cell.median(read_numbers(column, name, reading))
            yield label, pd.to_datetime(medians, unit="s") if reading == "date" else medians
