"""Bound leakage from above."""

from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.partitions import is_partitioned
from fairorth._input.sample import Given
from fairorth._inspect.gathering import first_chunk, gather
from fairorth._inspect.observations import Observations
from fairorth._measures.certificate import Certificate
from fairorth._measures.comparisons import Comparison, compare_groups
from fairorth._measures.refusals import why_model_fails, why_rows_fail
from fairorth._parameters import check
from fairorth._stats.bounds import bound_pairs, is_large
from fairorth._stats.rates import RateLimits

_COVERS = {
    "balanced": "model on this code",
    "score": "cut-off on this score and every monotone function of it",
    "sample": "model on one draw of this code per person",
}
# The share of the risk for the limits at selection rates. Split over thousands of limits anyway,
# they hardly feel how small it is, and the bounds hardly miss it.
_RATES = 0.02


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
    given = Given(X, y, sensitive_features, sample_weight, person_ids)
    observed = Observations(
        estimator, **(first_chunk(given) if is_partitioned(X) else given)._asdict()
    )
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
    conditional = observed.constraint != "demographic_parity"
    limits = {} if conditional else _rate_limits(comparisons, pairs, risk * _RATES)
    pairs["bound"] = np.ceil(np.round(pairs["bound"] * 1000, 9)) / 1000
    columns = ["group_a", "group_b", *["class"] * conditional]
    columns += ["rows_a", "rows_b", "observed", "margin", "bound", "noise_share"]
    several = len(observed.groups.factors) > 1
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
    return pairs.sort_values(["bound", "reach"], ascending=False, ignore_index=True)


def _rate_limits(
    comparisons: list[Comparison], pairs: pd.DataFrame, risk: float
) -> dict[Any, tuple[RateLimits, RateLimits]]:
    limits, each = {}, risk / (2 * len(comparisons))
    for number, comparison in enumerate(comparisons):
        own = pairs[pairs["comparison"] == number]
        every = large = RateLimits.of(comparison.outputs, own, each)
        if not own["leads"].all():
            large = RateLimits.of(comparison.outputs, own[own["leads"]], each)
        limits[own["attribute"].iloc[0]] = every, large
    return limits
