"""Fresh models that try to recover the group, each judged on rows that it did not learn from."""

from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.utils.validation import has_fit_parameter

from fairorth._data.comparisons import Comparisons, GroupedRows
from fairorth._data.levels import distinct
from fairorth._data.numbers import sniff
from fairorth._data.table import Table
from fairorth._stats.ranks import auc
from fairorth._utils.messages import listing

BUILT_IN = ("linear", "boosted_trees", "neighbors", "network")
_NAMES = (*BUILT_IN, "counting")
_MAX_COUNTED_CODES = 256  # an output with more distinct rows is as good as continuous
_ROWS_PER_COUNTED_CODE = 20  # with fewer, the probes that smooth over codes can beat counting
_MAX_NEIGHBOR_ROWS = 10_000  # the time of a search grows with them, and its accuracy hardly
_MAX_TREE_FEATURES = 500  # of a sparse table, which has to be made dense
_SETTLED = 1000  # persons of each group in one fold, who then give a gap to within about 0.04
_SMALL_STRATUM = 0.02  # of the rows; each fold then still gets about ten strata


def choose_probes(probes: Any, n_codes: int, n_rows: int) -> dict[str, Any]:
    """Return each probe by name: a built-in one's name, or a classifier."""
    if isinstance(probes, str) and probes == "auto":
        # On a small finite code, counting is already the best possible classifier.
        countable = n_codes <= _MAX_COUNTED_CODES
        enough = countable and n_rows >= _ROWS_PER_COUNTED_CODE * n_codes
        probes = (["counting"] if countable else []) + ([] if enough else list(BUILT_IN))
    if not isinstance(probes, Mapping):
        listed = probes if isinstance(probes, list | tuple) else [probes]
        names = [probe if isinstance(probe, str) else type(probe).__name__ for probe in listed]
        names = [f"{n}_{i}" if names.count(n) > 1 else n for i, n in enumerate(names)]
        probes = dict(zip(names, listed, strict=True))
    for probe in probes.values() or [None]:
        usable = hasattr(probe, "predict_proba") or hasattr(probe, "decision_function")
        if not usable and probe not in _NAMES:
            raise ValueError(
                f"probes must be 'auto', or some of {listing(_NAMES)} and "
                f"classifiers with predict_proba or decision_function; got {probe!r}."
            )
    return dict(probes)


def deal_folds(rows: GroupedRows, seed: int) -> np.ndarray:
    """Return each row's fold. A person stays in one, and each fold gets some of every group."""
    groups, persons = rows.groups, pd.factorize(_kept_together(rows))[0]
    order = np.lexsort((rows.counts[groups], persons))
    rarest = groups[order[np.unique(persons[order], return_index=True)[1]]]
    n_folds, folds = 5 if len(groups) < 6000 else 3, np.empty(len(rarest), dtype=int)
    # A group whose persons nearly all count for rarer ones is dealt with the commonest.
    sizes = np.bincount(rarest)
    labels = np.where(sizes[rarest] < n_folds, sizes.argmax(), rarest)
    splitter = StratifiedKFold(n_folds, shuffle=True, random_state=seed)
    for fold, (_, test) in enumerate(splitter.split(labels, labels)):
        folds[test] = fold
    return folds[persons]


def thinned(rows: GroupedRows, most: int, seed: int) -> GroupedRows:
    """Keep about so many rows, by drawing persons from the largest groups, which biases no gap."""
    if len(rows.rows) <= most:
        return rows
    counts = np.bincount(rows.groups)
    limit = bisect_left(range(most), most, key=lambda limit: counts.clip(max=limit).sum())
    persons = pd.factorize(_kept_together(rows))[0]
    draws = np.random.default_rng(seed).random(persons.max() + 1)[persons]
    return rows.where(draws * counts[rows.groups] < limit)


def folds_to_judge(rows: GroupedRows, folds: np.ndarray, *, is_quick: bool) -> np.ndarray:
    """Return the `folds`, or if one will do for a quick look, only that, and -1 for the others."""
    is_enough = is_quick and rows.where(folds == 0).sizes.min() >= _SETTLED
    return np.where(folds == 0, 0, -1) if is_enough else folds


def _kept_together(rows: GroupedRows) -> np.ndarray:
    """Treat a small stratum as one person, unless people have rows in several strata.

    Its groups weigh the same, so what a probe learns from one part is wrong for the other, and
    would hide a leak.
    """
    controls = rows.controls
    if controls is None or pd.Series(controls).groupby(rows.persons).nunique().max() > 1:
        return rows.persons
    is_small = np.bincount(controls)[controls] <= _SMALL_STRATUM * len(controls)
    return np.where(is_small, -1 - controls, rows.persons)


def cross_fit(
    probe: Any, Z: Any, codes: np.ndarray, rows: GroupedRows, folds: np.ndarray, seed: int
) -> np.ndarray:
    """Return the held-out chance of each group, for the rows whose fold is not -1.

    `codes` number the distinct rows of Z.
    """
    groups, weights = rows.groups, rows.weights
    chances = np.empty((len(groups), rows.n_groups))
    for fold in range(folds.max() + 1):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if probe == "counting":
            # Each code starts with one imaginary row, shared out like the groups.
            counts = np.tile(_prior(groups, weights, train), (codes.max() + 1, 1))
            np.add.at(counts, (codes[train], groups[train]), weights[train])
            found = counts[codes[test]]
        else:
            found = _fit_predict(probe, Z, groups, weights, train, test, seed)
        chances[test] = found / found.sum(axis=1, keepdims=True)
    return chances[folds >= 0]


def judge(
    chances: np.ndarray, compared: Comparisons, large: np.ndarray, reach: np.ndarray
) -> dict[str, Any]:
    """Return the figures of one probe. `reach` has the standard errors to each interval's ends."""
    rows, (a, b) = compared.rows, compared.pairs.T
    gaps, errors = (table[a, b] for table in _gaps(chances, rows))
    errors_of_a_coin = np.sqrt(0.25 / rows.sizes[a] + 0.25 / rows.sizes[b])
    lows = gaps - reach[0] * errors
    counted = np.where(large, gaps, lows)
    worst, labels = counted.argmax(), rows.factor.labels
    return {
        "leakage": counted[worst],
        "pair": (labels[a[worst]], labels[b[worst]]),
        "low": lows.max(),
        "high": (gaps + reach[1] * errors).max(),
        "chance": reach[0] * errors_of_a_coin[large].max(initial=0),
        "auc": _highest_auc(chances, rows, compared.pairs[large]),
        "right": rows.weights[chances.argmax(axis=1) == rows.groups].sum(),
        "most": rows.totals.max(),
        "all": rows.weights.sum(),
    }


def _gaps(chances: np.ndarray, rows: GroupedRows) -> tuple[np.ndarray, np.ndarray]:
    """Select a row where it is likelier under one group than the other, for each two groups.

    Return the gaps in selection rate, and their standard errors.
    """
    likelihoods, sizes = chances / rows.totals, rows.sizes[:, None]
    rates = np.empty((rows.n_groups, rows.n_groups))  # how often a row of a is taken for a, not b
    for group in range(rows.n_groups):
        own = rows.groups == group
        votes = np.sign((likelihoods[own, group, None] / likelihoods[own] - 1).round(9))
        rates[group] = (np.average(votes, axis=0, weights=rows.weights[own]) + 1) / 2
    smoothed = (rates * sizes + 1) / (sizes + 2)
    variances = smoothed * (1 - smoothed) / sizes
    return rates + rates.T - 1, np.sqrt(variances + variances.T)


def _highest_auc(chances: np.ndarray, rows: GroupedRows, pairs: np.ndarray) -> float:
    members = [np.flatnonzero(rows.groups == group) for group in range(rows.n_groups)]
    logs, best = np.log(chances), 0.0
    for a, b in pairs:
        both = np.concatenate([members[a], members[b]])
        odds = (logs[both, a] - logs[both, b]).round(9)
        best = max(best, auc(odds, rows.groups[both] == a, rows.weights[both]))
    return best


def _prior(groups: np.ndarray, weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    totals = np.bincount(groups[rows], weights[rows], groups.max() + 1)
    return (totals / totals.sum()).clip(1e-12)


def _fit_predict(
    probe: Any,
    Z: Any,
    groups: np.ndarray,
    weights: np.ndarray,
    train: np.ndarray,
    test: np.ndarray,
    seed: int,
) -> np.ndarray:
    prior, unweighted = (_prior(groups, w, train) for w in (weights, np.ones(len(groups))))
    if probe == "neighbors" and len(train) > _MAX_NEIGHBOR_ROWS:
        train = np.random.default_rng(seed).permutation(train)[:_MAX_NEIGHBOR_ROWS]
    if probe == "boosted_trees" and sparse.issparse(Z):  # these trees need a dense matrix
        Z = Z[:, np.argsort(-np.bincount(Z.indices))[:_MAX_TREE_FEATURES]].toarray()
    model = _built_in(probe, groups[train], seed) if isinstance(probe, str) else clone(probe)
    if probe == "boosted_trees":  # a column too empty to fill a leaf only takes time
        filled = np.count_nonzero(Z[train], axis=0)
        Z = Z[:, filled >= min(model.min_samples_leaf, filled.max())]
    weighted = np.ptp(weights) > 0 and has_fit_parameter(model, "sample_weight")
    model.fit(Z[train], groups[train], **({"sample_weight": weights[train]} if weighted else {}))
    chances = np.zeros((len(test), len(prior)))
    if hasattr(model, "predict_proba"):
        chances[:, model.classes_] = model.predict_proba(Z[test])
    else:
        margins = model.decision_function(Z[test])
        margins = np.column_stack([-margins, margins]) if margins.ndim == 1 else margins
        chances[:, model.classes_] = softmax(margins, axis=1)
    if getattr(model, "class_weight", None) == "balanced":
        chances *= prior
    elif not weighted:
        chances *= prior / unweighted
    return chances + 1e-9 * prior


def _built_in(name: str, groups: np.ndarray, seed: int) -> Any:
    n_rows, sizes = len(groups), np.bincount(groups)
    if name == "linear":
        return LogisticRegression(max_iter=2000)
    if name == "boosted_trees":
        return HistGradientBoostingClassifier(
            max_iter=max(20, 160 // len(sizes)),
            learning_rate=0.15,
            max_leaf_nodes=12,
            min_samples_leaf=int(np.clip(n_rows / 10, 2, 20)),
            l2_regularization=1.0,
            max_features=0.7,
            early_stopping=False,
            random_state=seed,
        )
    if name == "neighbors":
        n_neighbors = np.sqrt(n_rows * sizes.mean() / max(sizes.min(), 1)) / 2
        return KNeighborsClassifier(int(np.clip(n_neighbors, 3, min(n_rows / 4, 200))))
    # The paper's discriminator: two hidden layers of 64 units.
    batch_size = int(np.clip(n_rows / 16, 8, 256))
    return MLPClassifier(
        (64, 64),
        alpha=0.01,
        batch_size=batch_size,
        # It is kept short on purpose. Stopping it by patience, not by max_iter, raises no warning.
        tol=1e9,
        n_iter_no_change=int(np.clip(500 * batch_size / n_rows, 3, 20)) - 2,
        learning_rate_init=4e-3,
        random_state=seed,
    )


def verbatim(table: Table) -> Table:
    """Return a table in which each spelling, such as "1", "01" or "?", is a label of its own.

    A column of numbers or dates in text keeps its values, and its labels are appended.
    """
    dtypes = table.data.dtypes if isinstance(table.data, pd.DataFrame) else [table.data.dtype]
    if all(dtype.kind in "biufcmM" for dtype in dtypes):
        return table
    columns, appended, labels = [], [], [table.label(at) for at in range(table.n_columns)]
    for position in range(table.n_columns):
        column, name = table.column(position), table.describe(position)
        column = column.reset_index(drop=True).infer_objects()
        if column.dtype.kind not in "biufcmM":
            spellings = pd.Series(distinct(column, name)[0], dtype="category")
            if sniff(column, name) == "category":
                column = spellings
            else:
                appended.append(spellings)
                labels.append(f"{labels[position]} (as spelt)")
        columns.append(column)
    return replace(table, data=pd.DataFrame(dict(enumerate(columns + appended))), labels=labels)
