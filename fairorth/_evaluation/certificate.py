"""Bound leakage from above."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairorth._evaluation.bounds import bound_pairs, growth_needed, is_large
from fairorth._evaluation.comparisons import Comparison, compare_groups
from fairorth._evaluation.gathering import gather
from fairorth._evaluation.observations import Observations
from fairorth._evaluation.rates import RateLimits
from fairorth._evaluation.refusals import why_model_fails, why_rows_fail
from fairorth._input.partitions import chunks_of, is_partitioned
from fairorth._input.sample import Given
from fairorth._messages import listing
from fairorth._parameters import RULES, SHARE, check

_COVERS = {
    "balanced": "model on this code",
    "score": "cut-off on this score and every monotone function of it",
    "sample": "model on one draw of this code per person",
}
# The share of the risk for the limits at selection rates. Split over thousands of limits anyway,
# they hardly feel how small it is, and the bounds hardly miss it.
_RATES = 0.02


class AtSelectionRate(NamedTuple):
    """What :meth:`Certificate.at_selection_rate` returns."""

    gap: float
    ratio: float
    by_attribute: pd.DataFrame


@dataclass(frozen=True)
class Certificate:
    """An upper bound on the gap between groups, for the models that see only the output.

    All its figures hold at once, with probability `confidence`. Bounds are rounded up to three
    decimals.

    Attributes
    ----------
    bound : float
        No covered model has a larger gap between any two groups, however small they are.
    covers : str
        Which models those are; it depends on the transformer's `output`.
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
        "bound" and "noise_share"; under a conditional constraint also "class", and with several
        attributes "attribute".
    by_attribute : DataFrame
        For each attribute and their intersections, the worst pair among the groups that are large
        enough to measure, in the same columns.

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
    covers: str
    by_pair: pd.DataFrame = field(repr=False, compare=False)
    by_attribute: pd.DataFrame = field(repr=False, compare=False)
    _pairs: pd.DataFrame = field(repr=False, compare=False)
    _small: list[str] = field(repr=False, compare=False)
    # Per attribute: among all its groups, and among the large ones.
    _limits: dict[Any, tuple[RateLimits, RateLimits]] = field(repr=False, compare=False)

    def at_selection_rate(self, rate: float) -> AtSelectionRate:
        """Bound the gap and the impact ratio of every covered rule that selects a given share.

        The bounds hold at all rates at once, so the rate may be chosen on the certified rows.

        Parameters
        ----------
        rate : float
            The share that is selected, among the rows of the groups that are compared.

        Returns
        -------
        gap : float
            No two groups' selection rates differ by more.
        ratio : float
            No group's selection rate is a smaller multiple of another's.
        by_attribute : DataFrame
            "attribute", "gap" and "ratio" among the groups that are large enough to measure.

        Examples
        --------
        >>> from fairorth import OrthogonalFairTransformer, certify
        >>> from fairorth.datasets import load_german
        >>> X, y = load_german(return_X_y=True)
        >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
        >>> certificate = certify(fair.fit(X[:700], y[:700]), X[700:])
        >>> certificate.at_selection_rate(0.7).gap <= certificate.bound
        True
        """
        check({"rate": rate}, {"rate": RULES["confidence"]})
        if self.constraint != "demographic_parity":
            raise ValueError(
                f"A selection rate compares the groups over all rows, but this certificate is for "
                f"{self.constraint}, which compares them within classes. Fit with "
                'constraint="demographic_parity", or measure the impact ratio with audit.'
            )
        found = np.array([[limits.at(rate) for limits in both] for both in self._limits.values()])
        (gaps, large_gaps), (ratios, large_ratios) = found.T
        large = {"attribute": list(self._limits), "gap": large_gaps, "ratio": large_ratios}
        return AtSelectionRate(
            min(float(gaps.max()), self.bound), float(ratios.min()), pd.DataFrame(large)
        )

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
        return self._rows_needed(self._pairs[self._pairs["listed"]], bound)

    def _rows_needed(self, pairs: pd.DataFrame, bound: float) -> float:
        rows = self.n_rows * growth_needed(pairs, bound)
        return math.ceil(rows) if math.isfinite(rows) else math.inf

    def __str__(self) -> str:
        quoted, leading = self.by_attribute, self._pairs[self._pairs["leads"]]
        bounds = [f"{bound:.3f}" for bound in quoted["bound"]]
        if len(quoted) > 1:
            bounds = [f"{b} by {name}" for b, name in zip(bounds, quoted["attribute"], strict=True)]
        among = " among the groups that are large enough to measure" * bool(self._small)
        others = (
            f" Too small for that: {listing(self._small, quote=False)}. With them, the bound is "
            f"{self.bound:.3f}."
        ) * bool(self._small)
        worst = leading.iloc[0]
        goal = 0.75 * worst["bound"]
        rows = self._rows_needed(leading, goal)
        outlook = f"about {rows:,} rows would" if rows < math.inf else "more such rows would not"
        return (
            f"With {100 * self.confidence:g}% confidence, "
            f"{self.covers.replace('every', 'no')} has a gap in "
            f"{self.constraint.replace('_', ' ')} above {', '.join(bounds)}{among}. "
            f"The worst pair is {worst['group_a']} and {worst['group_b']}. Sampling noise on "
            f"{self.n_rows:,} rows is {worst['noise_share']:.0%} of its bound; {outlook} bring it "
            f"to {goal:.3f}.{others}"
        )


def rounded_up(bound: float) -> str:
    return f"{_round_up(bound):.3f}"


def _round_up(bounds: Any) -> Any:
    return np.ceil(np.round(bounds * 1000, 9)) / 1000


def certify(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    sensitive_features: Any = None,
    sample_weight: Any = None,
    person_ids: Any = None,
    confidence: float = 0.95,
) -> Certificate:
    """Bound the gap between groups for the models that are trained on the transformer's output.

    For cells it covers every model, and for a score every cut-off and monotone function. For
    ``output="sample", noise="fresh"`` it covers every model on one draw per person.

    The bound holds for people drawn independently from the population that the model will meet,
    and used neither to fit nor to choose it. It follows the transformer's `constraint` and
    `intersections`.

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
    >>> print(certify(fair.fit(X[:700], y[:700]), X[700:]))
    With 95% confidence, no model on this code has a gap in demographic parity above 0...
    """
    check({"confidence": confidence})
    given = first = Given(X, y, sensitive_features, sample_weight, person_ids)
    if is_partitioned(X):
        chunks = (Given(*chunk) for chunk in chunks_of(*given))
        if (found := next((chunk for chunk in chunks if not chunk.is_empty), None)) is None:
            raise ValueError("sample_weight is zero in every row. Give some a positive weight.")
        first = found
    observed = Observations(estimator, **first._asdict())
    if is_partitioned(X) and why_model_fails(observed) is None:
        observed = gather(observed, given)
    if isinstance(certificate := try_certify(observed, confidence), str):
        raise ValueError(certificate)
    return certificate


def try_certify(observed: Observations, confidence: float) -> Certificate | str:
    """Return a certificate, or the reason why there can be none."""
    if reason := why_model_fails(observed) or why_rows_fail(observed):
        return reason
    comparisons, risk = compare_groups(observed), 1 - confidence
    pairs = _bounded(comparisons, risk * (1 - _RATES))
    limits = {}
    for number, comparison in enumerate(comparisons if observed.strata().labels == [None] else []):
        own, each = pairs[pairs["comparison"] == number], risk * _RATES / (2 * len(comparisons))
        limits[own["attribute"].iloc[0]] = (
            every := RateLimits.of(comparison.outputs, own, each),
            every
            if own["leads"].all()
            else RateLimits.of(comparison.outputs, own[own["leads"]], each),
        )
    pairs["bound"] = _round_up(pairs["bound"])
    columns = ["group_a", "group_b", *["class"] * (observed.strata().labels != [None])]
    columns += ["rows_a", "rows_b", "observed", "margin", "bound", "noise_share"]
    several = len(observed.groups.partitions) > 1
    by_pair = pairs.loc[pairs["listed"], columns + ["attribute"] * several].infer_objects()
    leaders = pairs[pairs["leads"]].drop_duplicates("attribute").sort_values("comparison")
    worst = by_pair.iloc[0]
    return Certificate(
        bound=float(worst["bound"]),
        confidence=confidence,
        constraint=observed.constraint,
        observed=float(worst["observed"]),
        noise_share=float(worst["noise_share"]),
        n_rows=int((observed.groups.by_column >= 0).any(axis=1).sum()),
        covers=f"every {_COVERS[observed.output]}",
        by_pair=by_pair.reset_index(drop=True),
        by_attribute=leaders[["attribute", *columns]].infer_objects().reset_index(drop=True),
        _pairs=pairs,
        _small=[] if pairs["leads"].all() else [text for c in comparisons for text in c.small],
        _limits=limits,
    )


def _bounded(comparisons: list[Comparison], risk: float) -> pd.DataFrame:
    """Return all pairs, highest bound first. Those that lead are between large groups."""
    tables = [c.pairs.assign(comparison=number) for number, c in enumerate(comparisons)]
    pairs = pd.concat(tables, ignore_index=True)
    large, attributes = is_large(pairs), pd.factorize(pairs["attribute"])[0]
    pairs["leads"] = large | ~large.groupby(attributes).transform("any")  # or else all there are
    headlines = [pairs["leads"] & (attributes == one) for one in np.unique(attributes)]
    pairs = bound_pairs(pairs, [pairs["listed"], *headlines], risk)
    return pairs.sort_values("bound", ascending=False, kind="stable", ignore_index=True)
