"""Bound leakage from above."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fairorth._evaluation.bounds import growth_needed, pair_bounds
from fairorth._evaluation.counts import CellCounts, count, count_partitions
from fairorth._evaluation.leakage import ENOUGH_ROWS, warn_of_small_groups
from fairorth._evaluation.observations import Observations
from fairorth._input.levels import display_order, key_of
from fairorth._input.partitions import chunks_of, is_partitioned
from fairorth._messages import listing, warn
from fairorth._parameters import SHARE, check
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Certificate:
    """An upper bound on the gap between groups, for every model that sees only the code.

    Attributes
    ----------
    bound : float
        With probability `confidence`, no such model has a larger gap between any two groups.
    confidence : float
        The level asked for.
    constraint : str
        Which gap is bounded.
    observed : float
        The distance seen between the groups of the pair with the highest bound.
    noise_share : float
        The share of that pair's bound that is sampling noise, which more rows would remove.
    n_rows : int
        Number of rows with a known group.
    by_pair : DataFrame
        Per pair, highest first: "group_a", "group_b", "rows_a", "rows_b", "observed", "margin",
        "bound" and "noise_share"; under a conditional constraint also "class".

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, certify
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> certificate = certify(fair.fit(X[:700], y[:700]), X[700:])
    >>> certificate.by_pair[["group_a", "group_b"]].to_numpy().tolist()
    [['female', 'male']]
    >>> certificate.rows_needed(0.9 * certificate.bound) > certificate.n_rows
    True
    """

    bound: float
    confidence: float
    constraint: str
    observed: float
    noise_share: float
    n_rows: int
    by_pair: pd.DataFrame = field(repr=False, compare=False)
    _pairs: pd.DataFrame = field(repr=False, compare=False)

    def rows_needed(self, bound: float) -> float:
        """Estimate how many fresh rows, mixed like these, would certify a given bound.

        Parameters
        ----------
        bound : float
            The bound aimed for.

        Returns
        -------
        int or inf
            Infinite if the leakage beyond sampling noise already seems to exceed `bound`, or if
            a group had no rows.
        """
        check({"bound": bound}, {"bound": SHARE})
        rows = self.n_rows * growth_needed(self._pairs, bound)
        return math.ceil(rows) if math.isfinite(rows) else math.inf

    def __str__(self) -> str:
        worst, goal = self.by_pair.iloc[0], 0.75 * self.bound
        rows = self.rows_needed(goal)
        outlook = (
            f"about {rows:,} rows would" if math.isfinite(rows) else "more such rows would not"
        )
        return (
            f"With {100 * self.confidence:g}% confidence, no model on this code has a gap in "
            f"{self.constraint.replace('_', ' ')} above {rounded_up(self.bound)}. "
            f"The worst pair is {worst['group_a']} and {worst['group_b']}. Sampling noise on "
            f"{self.n_rows:,} rows is {self.noise_share:.0%} of the bound; {outlook} bring it to "
            f"{goal:.3f}."
        )


def rounded_up(bound: float) -> str:
    return f"{math.ceil(bound * 1000) / 1000:.3f}"


def certify(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    confidence: float = 0.95,
) -> Certificate:
    """Bound the gap between groups for every model trained on the transformer's output.

    The bound holds for rows drawn independently from the population that the model will meet,
    and used neither to fit nor to choose it. It follows the transformer's constraint.

    Parameters
    ----------
    estimator : fitted estimator
        A transformer with a balanced output, or a pipeline or search that holds one.
    X : data frame, array, sparse matrix or Dask DataFrame
        Fresh rows, as the estimator takes them. Dask's partitions are counted where they lie.
    y : array-like, default=None
        Class labels; needed unless the constraint is demographic parity.
    sensitive_features : array-like, default=None
        The attribute, unless the transformer's `sensitive_columns` name it.
    confidence : float, default=0.95
        The chance, over the draw of the rows, that the bound holds for all pairs at once.

    Returns
    -------
    Certificate

    Raises
    ------
    ValueError
        For what would void the bound: rows recognised from `fit`, a fit without groups, a
        continuous output, or features that bypass the transformer.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, certify
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> print(certify(fair.fit(X[:700], y[:700]), X[700:]))
    With 95% confidence, no model on this code has a gap in demographic parity above 0...
    """
    check({"confidence": confidence})
    if is_partitioned(X):
        observed = Observations(estimator, *next(chunks_of(X, y, sensitive_features)))
    else:
        observed = Observations(estimator, X, y, sensitive_features)
    if reason := why_uncertifiable(observed):
        raise ValueError(reason)
    counted = (
        count_partitions(observed, X, y, sensitive_features)
        if is_partitioned(X)
        else count(observed)
    )
    if reason := _why_rows_fail(counted):
        raise ValueError(reason)
    return _certificate(counted, confidence)


def try_certify(observed: Observations, confidence: float) -> Certificate | str:
    """Return a certificate, or the reason why there can be none."""
    if reason := why_uncertifiable(observed):
        return reason
    counted = count(observed)
    return _why_rows_fail(counted) or _certificate(counted, confidence)


def why_uncertifiable(observed: Observations) -> str | None:
    observed.require_model("certify")
    if reason := observed.why_no_cells():
        return reason
    if observed.located and observed.located.bypassed_by:
        return (
            f"{listing(observed.located.bypassed_by)} can bypass the transformer, so no bound on "
            "its code covers this estimator. Send every column through one transformer, and let "
            "no later step read the group."
        )
    return None


def _why_rows_fail(counted: CellCounts) -> str | None:
    model = counted.model.provenance
    if counted.has_training_rows:
        return (
            "X holds rows that the transformer was fitted on, which would void the certificate. "
            "Pass rows used neither to fit nor to choose the model."
        )
    if absent := {key for key, _ in model.support} - set(map(key_of, counted.strata.labels)):
        return (
            f"y has no rows of {listing(absent)}, which {model.constraint} covers. Pass rows from "
            "every class."
        )
    if (np.count_nonzero(counted.counts.sum(axis=2), axis=1) < 2).all():
        return "No constrained class of y has rows from two groups. Pass more rows."
    return None


def _certificate(counted: CellCounts, confidence: float) -> Certificate:
    labels, strata = counted.group_labels, counted.strata
    order = np.array(display_order(labels))
    pairs = pair_bounds(counted.counts[:, order], _compared(counted)[:, order], confidence)
    pairs = pairs.sort_values("bound", ascending=False, kind="stable", ignore_index=True)
    names = {f"group_{end}": [labels[g] for g in order[pairs[end]]] for end in "ab"}
    if strata.labels != [None]:
        names["class"] = [strata.labels[stratum] for stratum in pairs["stratum"]]
    figures = pairs[["rows_a", "rows_b", "observed", "margin", "bound", "noise_share"]]
    return Certificate(
        bound=float(pairs["bound"][0]),
        confidence=confidence,
        constraint=counted.model.provenance.constraint,
        observed=float(pairs["observed"][0]),
        noise_share=float(pairs["noise_share"][0]),
        n_rows=counted.n_rows,
        by_pair=pd.DataFrame(names).join(figures),
        _pairs=pairs,
    )


def _compared(counted: CellCounts) -> np.ndarray:
    """Mark the groups to compare: those seen here or in fit, since absence proves nothing."""
    strata, labels, sizes = counted.strata, counted.group_labels, counted.counts.sum(axis=2)
    compared = sizes > 0
    stratum_of = {key_of(label): stratum for stratum, label in enumerate(strata.labels)}
    for key, fitted_groups in counted.model.provenance.support if counted.has_fitted_groups else []:
        compared[stratum_of[key], fitted_groups] = True
    if small := strata.small_groups(sizes, labels, ENOUGH_ROWS):
        warn_of_small_groups(small)
    if absent := [strata.name(s, labels[g]) for s, g in np.argwhere(compared & (sizes == 0))]:
        warn(
            f"These rows lack groups that fit saw: {listing(absent, quote=False, most=50)}. "
            "Nothing is proved about them, so their bound is 1. See by_pair for the others.",
            FairnessWarning,
        )
    fitted = counted.model.reader.grouping
    if fitted and not counted.has_fitted_groups and set(labels) < set(fitted.labels):
        warn(
            f"These rows hold only some of the groups that fit saw in {listing(fitted.columns)}, "
            f"under another name. Nothing is proved about "
            f"{listing(label for label in fitted.labels if label not in labels)}.",
            FairnessWarning,
        )
    return compared
