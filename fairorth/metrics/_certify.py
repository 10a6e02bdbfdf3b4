"""Bound leakage from above."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, compress
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.stats import norm

from fairorth._data.comparisons import GroupedRows, group_rows
from fairorth._data.dask import is_partitioned
from fairorth._data.levels import display_order, key_of
from fairorth._data.partition import Factor, Groups
from fairorth._data.sample import Given
from fairorth._model.model import Model
from fairorth._stats.bounds import RateLimits, bound_pairs
from fairorth._stats.sizes import RELIABLE_GROUP
from fairorth._utils.findings import reporting
from fairorth._utils.parameters import check
from fairorth.metrics._certificate import Certificate
from fairorth.metrics._conditions import (
    assumptions,
    heaviest_known,
    note_of_what_is_lacking,
    why_output_fails,
    why_rows_fail,
    why_steps_fail,
)
from fairorth.metrics._gathering import gather
from fairorth.metrics._locate import Located, require_model
from fairorth.metrics._observing import Observations, observe
from fairorth.metrics._pairs import compare, describe_small, is_implied, note_of_small_groups
from fairorth.metrics._responses import emitted_by

# The share of the risk for the limits at selection rates, or else for the bounds in single strata.
# Split over many of those anyway, they hardly feel how small it is, and the bounds hardly miss it.
_DETAILS = 0.02
_FALSE_ALARM = 0.01  # the chance that a balanced stratum is named for its gap
_COLUMNS = ["group_a", "group_b", "class", "rows_a", "rows_b", "observed", "margin", "bound"]


@reporting()
def certify(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    control_features: Any = None,
    confidence: float = 0.95,
) -> Certificate:
    """Bound the gap between groups for the models that are trained on the transformer's output.

    For cells it covers every model, and for a score every cut-off and monotone function. For
    ``output="sample", noise="fresh"`` it covers every model on one draw per person.

    The bound holds for people drawn independently from the population that the model will meet,
    and used neither to fit nor to choose it. It follows the transformer's `constraint` and
    `intersections`. With weights or persons it assumes that nobody weighs more than the heaviest
    seen, and with a frozen part that this never learned from these rows; the certificate says so.

    Parameters
    ----------
    estimator : fitted estimator
        A fair transformer, or a pipeline or search that holds one.
    X : data frame, array, sparse matrix or Dask DataFrame
        Fresh rows, as the estimator takes them. Dask's partitions are transformed where they lie.
    y : array-like, default=None
        Class labels; needed unless the constraint is demographic parity.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    sample_weight : array-like, default=None
        Sampling weights: the bound is then for the weighted population.
    person_ids : array-like, default=None
        Whose row each is, unless the transformer's `person_column` names it. Without either,
        only copies of a row count as one person.
    control_features : array-like, default=None
        What makes people comparable, such as the job applied for, unless the transformer's
        `control_columns` name it. The bound is then on the gap within these strata, pooled as by
        Mantel and Haenszel, and says nothing about the overall gap.
    confidence : float, default=0.95
        The chance, over the draw of the rows, that the bound holds for all pairs at once.

    Returns
    -------
    Certificate

    Raises
    ------
    ValueError
        For what would void the bound: rows or people recognised from `fit`, a fit without groups,
        another output, features that bypass the transformer, or a step after a score that may not
        be monotone.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, certify
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> print(certify(fair.fit(X[:600], y[:600]), X[600:]))
    With 95% confidence, no model on this code has a gap in demographic parity above 0...
    """
    check({"confidence": confidence})
    reason = why_output_fails(require_model(estimator, "certify"))
    if reason:
        raise ValueError(reason)
    given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
    if is_partitioned(X):
        observed, emitted = gather(estimator, given)
    else:
        observed, emitted = observe(estimator, given), None
    certificate = try_certify(observed, confidence, emitted)
    if isinstance(certificate, str):
        raise ValueError(certificate)
    return certificate


def try_certify(
    observed: Observations, confidence: float, emitted: np.ndarray | None = None
) -> Certificate | str:
    """Return a certificate, or the reason why there can be none."""
    located = cast(Located, observed.located)
    reason = why_output_fails(located.model)
    if reason:
        return reason
    output, risk = located.model.output, 1 - confidence
    emitted = emitted_by(observed) if emitted is None else emitted
    reason = why_steps_fail(observed, emitted) or why_rows_fail(observed)
    if reason:
        return reason

    compared, classes = _groups_to_compare(observed), observed.strata().labels
    heaviest, tables = heaviest_known(observed), []
    for number, (rows, wanted) in enumerate(compared):
        about = {"attribute": rows.factor.name, "class": classes[rows.stratum], "number": number}
        listed = not is_implied(rows, observed.groups)
        tables.append(
            compare(output, emitted, rows, wanted, heaviest).assign(**about, listed=listed)
        )
    pairs = _bounded(pd.concat(tables, ignore_index=True), risk * (1 - _DETAILS))

    grouped, limits, by_stratum = [rows for rows, _ in compared], {}, None
    conditional = observed.constraint != "demographic_parity"
    columns = [name for name in _COLUMNS if conditional or name != "class"] + ["noise_share"]
    if observed.sample.controls:
        by_stratum = _in_single_strata(observed, emitted, grouped, heaviest, risk * _DETAILS)
        by_stratum = by_stratum.reindex(columns=["stratum", "attribute", *columns, "beyond_noise"])
    elif not conditional:
        limits = _rate_limits(located.model, emitted, grouped, pairs, heaviest, risk * _DETAILS)
    small = []
    if not pairs["leads"].all():
        for rows, wanted in compared:
            small += describe_small(rows, wanted & ~rows.large)

    pairs["bound"] = _rounded_up(pairs["bound"])
    shown = [*columns, "attribute"] if len(observed.groups.factors) > 1 else columns
    by_pair = pairs.loc[pairs["listed"], shown].infer_objects().reset_index(drop=True)
    leaders = pairs[pairs["leads"]].drop_duplicates("attribute").sort_values("number")
    return Certificate(
        bound=float(by_pair["bound"][0]),
        confidence=confidence,
        constraint=observed.constraint,
        observed=float(by_pair["observed"][0]),
        noise_share=float(by_pair["noise_share"][0]),
        n_rows=int((observed.groups.by_column >= 0).any(axis=1).sum()),
        covers=output.covers,
        by_pair=by_pair,
        by_attribute=leaders[["attribute", *columns]].infer_objects().reset_index(drop=True),
        _pairs=pairs,
        _small=small,
        _limits=limits,
        within=observed.sample.strata.name if observed.sample.strata else None,
        by_stratum=by_stratum,
        assumptions=assumptions(observed, heaviest),
    )


def _bounded(pairs: pd.DataFrame, risk: float) -> pd.DataFrame:
    """Return all pairs, highest bound first. Those that lead are between large groups."""
    large, attributes = pairs["large"], pd.factorize(pairs["attribute"])[0]
    pairs["leads"] = large | ~large.groupby(attributes).transform("any")  # or else all there are
    headlines = [pairs["leads"] & (attributes == one) for one in np.unique(attributes)]
    pairs = bound_pairs(pairs, [pairs["listed"], *headlines], risk)
    return pairs.sort_values(["bound", "reach"], ascending=False, ignore_index=True)


def _rounded_up(bounds: pd.Series) -> pd.Series:
    return np.ceil(np.round(bounds * 1000, 9)) / 1000


def _rate_limits(
    model: Model,
    emitted: np.ndarray,
    grouped: list[GroupedRows],
    pairs: pd.DataFrame,
    heaviest: float,
    risk: float,
) -> dict[Any, tuple[RateLimits, RateLimits]]:
    """Return, per attribute, the limits among all its groups and among the large ones."""
    n_cells, each = len(getattr(model.output, "points", [])), risk / (2 * len(grouped))

    def among(rows: GroupedRows, own: pd.DataFrame) -> RateLimits:
        bound, groups = own["bound"].max(), np.union1d(own["a"], own["b"])
        if model.output.name == "sample" or not rows.counts[groups].all():
            return RateLimits(bound)
        rows = rows.where(np.isin(rows.groups, groups))
        whose = rows.groups, rows.weights, rows.persons
        return RateLimits.of(bound, emitted[rows.rows], *whose, n_cells, each, heaviest)

    limits = {}
    for number, rows in enumerate(grouped):
        own = pairs[pairs["number"] == number]
        every = among(rows, own)
        large = every if own["leads"].all() else among(rows, own[own["leads"]])
        limits[rows.factor.name] = every, large
    return limits


def _in_single_strata(
    observed: Observations,
    emitted: np.ndarray,
    grouped: list[GroupedRows],
    heaviest: float,
    risk: float,
) -> pd.DataFrame:
    """Bound the gaps in each stratum on its own, between the groups that are reliable there."""
    output, classes = cast(Model, observed.model).output, observed.strata().labels
    labels, tables = cast(Groups, observed.sample.controls).labels, []
    for rows in grouped:
        for stratum, members in pd.Series(rows.rows).groupby(rows.controls).indices.items():
            if len(members) < 2 * RELIABLE_GROUP:
                continue
            own = replace(rows.where(members), controls=None)
            reliable = own.sizes >= RELIABLE_GROUP
            if reliable.sum() >= 2:
                about = {"attribute": rows.factor.name, "class": classes[rows.stratum]}
                table = compare(output, emitted, own, reliable, heaviest)
                tables.append(table.assign(**about, stratum=labels[stratum]))
    if not tables:
        return pd.DataFrame()
    pairs = bound_pairs(pd.concat(tables, ignore_index=True), [], risk)
    reach = norm.isf(_FALSE_ALARM / len(pairs))
    pairs["beyond_noise"] = (pairs["observed"] - pairs["floor"] - reach * pairs["spread"]).clip(0)
    pairs["bound"] = _rounded_up(pairs["bound"])
    return pairs.sort_values("observed", ascending=False, ignore_index=True).infer_objects()


def _groups_to_compare(observed: Observations) -> list[tuple[GroupedRows, np.ndarray]]:
    """Mark the groups that were seen here or in fit, since absence proves nothing."""
    sample, strata = observed.sample, observed.strata()
    factors, absent = zip(*_with_absent_groups(observed, strata), strict=True)
    grouped = group_rows(sample, strata, list(factors))
    compared = []
    lacking: list[str] = []
    for rows, marks in zip(grouped, chain(*absent), strict=True):
        lacking += compress(rows.names, marks)
        wanted = marks | (rows.counts > 0)
        if wanted.sum() >= 2:
            compared.append((rows, wanted))
    note_of_small_groups(grouped)
    note_of_what_is_lacking(observed, lacking)
    return compared


def _with_absent_groups(
    observed: Observations, strata: Factor
) -> Iterator[tuple[Factor, np.ndarray]]:
    """Yield each factor in display order, and which of its groups each stratum lacks."""
    factors, lacking = observed.groups.factors, list(_lacking(observed, strata))
    for number, factor in enumerate(factors):
        labels = factor.labels
        absent = np.zeros((len(strata.labels), len(labels)), dtype=bool)
        # The caller's attribute has fewer columns if several stem from the same one.
        for fitted, marks in lacking[number : None if factor is factors[-1] else number + 1]:
            if observed.groups is observed.attribution.reached_groups:
                absent = marks
            else:  # what the caller calls such a group is unknown
                which = np.flatnonzero(marks.any(axis=0))
                labels = [*labels, *(f"{fitted[group]} (as fitted)" for group in which)]
                absent = np.hstack([absent, marks[:, which]])
        order = display_order(labels)
        yield replace(factor, labels=labels).only(order), absent[:, order]


def _lacking(observed: Observations, strata: Factor) -> Iterator[tuple[list[Any], np.ndarray]]:
    """Mark, per factor as it reached the transformer, the groups seen only in fit."""
    if not observed.attribution.is_fitted:
        return
    groups = observed.attribution.reached_groups
    support = dict(cast(Model, observed.model).provenance.support)
    grouping = groups.partition
    for number, factor in enumerate(groups.factors):
        within = np.arange(len(grouping.keys))  # the group to which each intersection belongs
        if len(factor.columns) < len(grouping.columns):
            own_keys = [key[number] for key in grouping.keys]
            within = pd.Index(list(grouping.levels[number])).get_indexer(own_keys)
        seen = np.zeros((len(strata.labels), len(factor.labels)), dtype=bool)
        for stratum, label in enumerate(strata.labels):
            seen[stratum, within[np.array(support.get(key_of(label), []), dtype=int)]] = True
        sizes = factor.counts_within(strata)
        yield factor.labels, (seen | (strata.labels == [None])) & (sizes == 0)
