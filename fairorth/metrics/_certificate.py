"""Bound leakage from above."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.stats import norm

from fairorth._balance.cells import Cells
from fairorth._balance.output import Output
from fairorth._balance.score import Score
from fairorth._data.comparisons import GroupedRows, group_rows
from fairorth._data.dask import is_partitioned
from fairorth._data.levels import display_order, key_of
from fairorth._data.partition import Factor
from fairorth._data.sample import Given
from fairorth._model.model import Model
from fairorth._stats.bounds import RateLimits, bound_pairs, growth_needed
from fairorth._stats.sizes import RELIABLE_GROUP
from fairorth._utils.messages import listing, reporting
from fairorth._utils.parameters import INNER_SHARE, SHARE, check
from fairorth.metrics import _conditions as conditions
from fairorth.metrics._locate import require_model
from fairorth.metrics._observing import Observations, meet, meet_by_partition, observe
from fairorth.metrics._pairs import compare, describe_small, is_implied, note_of_small_groups
from fairorth.metrics._responses import emitted_by

# The distance that sampling alone shows between the draws of a code. Above it, few rows lie within
# the noise of another, and more rows shrink it far more slowly than their square root.
_TOO_FINE = 0.075
# The share of the risk for the limits at selection rates, or else for the bounds in single strata.
# Split over many of those anyway, they hardly feel how small it is, and the bounds hardly miss it.
_DETAILS = 0.02
_FALSE_ALARM = 0.01  # the chance that a balanced stratum is named for its gap
_COLUMNS = ["group_a", "group_b", "class", "rows_a", "rows_b", "observed", "margin", "bound"]
_Limits = dict[Any, tuple[RateLimits, RateLimits]]  # by attribute: of all groups, of the large ones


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
    within : str or None
        The name of the controls, if there are any. Every gap above is then the average over their
        strata, with the Mantel-Haenszel weights of these rows. It is not the overall gap.
    by_stratum : DataFrame or None
        With controls, the bounds in each "stratum" on its own, between the groups that have at
        least 100 persons there. "beyond_noise" is the part of the observed distance that sampling
        cannot explain.
    assumptions : list of str
        What the bound takes on trust about frozen parts, weights, persons, controls or earlier
        steps. The printed certificate ends with these sentences.

    Examples
    --------
    >>> from fairorth import OrthogonalFairTransformer, certify
    >>> from fairorth.datasets import load_german
    >>> X, y = load_german(return_X_y=True)
    >>> fair = OrthogonalFairTransformer(sensitive_columns="sex", random_state=0)
    >>> certificate = certify(fair.fit(X[:600], y[:600]), X[600:])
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
    _limits: _Limits = field(repr=False, compare=False)
    within: str | None = None
    by_stratum: pd.DataFrame | None = field(default=None, repr=False, compare=False)
    assumptions: list[str] = field(default_factory=list, repr=False, compare=False)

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
        >>> certificate = certify(fair.fit(X[:600], y[:600]), X[600:])
        >>> certificate.at_selection_rate(0.7).gap <= certificate.bound
        True
        """
        check({"rate": rate}, {"rate": INNER_SHARE})
        if self.constraint != "demographic_parity":
            raise ValueError(
                f"A selection rate compares the groups over all rows, but this certificate is for "
                f"{self.constraint}, which compares them within classes. Fit with "
                'constraint="demographic_parity", or measure the impact ratio with audit.'
            )
        if self.within is not None:
            raise ValueError(
                f"A selection rate compares the groups over all rows, but this certificate holds "
                f"within the strata of {self.within!r}. Prove the pooled ratio at one rate with "
                "FairDecisionClassifier, or measure it with audit."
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
            Infinite if the leakage beyond sampling noise already seems to exceed `bound`, if a
            group had no rows, or if a sampled code is too fine for more rows to help much.
        """
        check({"bound": bound}, {"bound": SHARE})
        return self._rows_needed(self._pairs[self._pairs["listed"]], bound)

    def _rows_needed(self, pairs: pd.DataFrame, bound: float) -> float:
        if _is_too_fine(pairs[pairs["bound"] > bound]).any():
            return math.inf
        rows = self.n_rows * growth_needed(pairs, bound)
        return math.ceil(rows) if math.isfinite(rows) else math.inf

    def __str__(self) -> str:
        sentences = [self._headline(), self._outlook()]
        if self._small:
            sentences.append(
                f"Too small for that: {listing(self._small, quote=False)}. With them, the bound is "
                f"{self.bound:.3f}."
            )
        return " ".join([*sentences, *self._about_the_strata(), *self.assumptions])

    def _headline(self) -> str:
        quoted = self.by_attribute
        bounds = [f"{bound:.3f}" for bound in quoted["bound"]]
        if len(quoted) > 1:
            bounds = [f"{b} by {name}" for b, name in zip(bounds, quoted["attribute"], strict=True)]
        gap = "gap" if self.within is None else "pooled gap"
        text = (
            f"With {100 * self.confidence:g}% confidence, {self.covers.replace('every', 'no')} has "
            f"a {gap} in {self.constraint.replace('_', ' ')} above {', '.join(bounds)}"
        )
        if self.within is not None:
            text += f" within the strata of {self.within!r}"
        if self._small:
            text += " among the groups that are large enough to measure"
        return f"{text}."

    def _outlook(self) -> str:
        leading = self._pairs[self._pairs["leads"]]
        worst = leading.iloc[0]
        if _is_too_fine(leading).iloc[0]:
            return (
                f"This code is too fine to certify on {self.n_rows:,} rows: they lie too far apart "
                "to tell a leak from chance, and more rows would help little. Refit with fewer "
                "n_components, or judge it by the probes of measure_leakage."
            )
        goal = 0.75 * worst["bound"]
        rows = self._rows_needed(leading, goal)
        outlook = f"about {rows:,} rows would" if rows < math.inf else "more such rows would not"
        return (
            f"The worst pair is {worst['group_a']} and {worst['group_b']}. Sampling noise on "
            f"{self.n_rows:,} rows is {worst['noise_share']:.0%} of its bound; {outlook} bring it "
            f"to {goal:.3f}."
        )

    def _about_the_strata(self) -> list[str]:
        if self.by_stratum is None:
            return []
        sentences = [
            "The bound holds within strata and not overall, where the gap may be far wider. It is "
            "an average over the strata as they are mixed in these rows, so opposite gaps cancel, "
            "and a rule that differs from stratum to stratum is not covered."
        ]
        wider = self.by_stratum[self.by_stratum["beyond_noise"] > self.by_attribute["bound"].max()]
        if len(wider):
            sentences.append(
                f"Some strata do have wider gaps, up to {wider['observed'].max():.3f}: "
                f"{listing(wider['stratum'].drop_duplicates(), most=5)}; see by_stratum."
            )
        return sentences


def _is_too_fine(pairs: pd.DataFrame) -> pd.Series:
    """Mark the pairs of a sampled code whose noise is due to its detail, and not to few rows."""
    is_sampled = np.isfinite(pairs["n_draws"])
    return is_sampled & (pairs["floor"] > (2 * pairs["margin"]).clip(lower=_TOO_FINE))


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
        Class labels; needed, in every row, unless the constraint is demographic parity.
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
        Mantel and Haenszel, and says nothing about the overall gap. If `fit` was given controls
        that are not columns of X, pass the same ones, since the output depends on them.
    confidence : float, default=0.95
        The chance, over the draw of the rows, that the bound holds for all pairs at once.

    Returns
    -------
    Certificate

    Raises
    ------
    ValueError
        For what would void the bound: rows or people recognised from `fit`, a fit without groups,
        another output, features that bypass the transformer, an unknown wrapper around it, or a
        step after a score that may not be monotone.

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
    conditions.require_covered_output(require_model(estimator, "certify"))  # before any reading
    given = Given(X, y, sensitive_features, sample_weight, person_ids, control_features)
    observed = observe(estimator, given, meet=meet_by_partition if is_partitioned(X) else meet)
    return certificate_of(observed, confidence)


def certificate_of(observed: Observations, confidence: float) -> Certificate:
    """Bound the gaps on the observed rows, or raise `NoCertificate` with the reason."""
    model, risk = cast(Model, observed.model), 1 - confidence
    conditions.require_covered_output(model)
    emitted, strata, controls = emitted_by(observed), observed.strata(), observed.sample.controls
    conditions.require_covered_steps(observed, emitted)
    conditions.require_usable_rows(observed, strata)

    evidence = _Evidence(model.output, emitted, conditions.heaviest_known(observed), strata.labels)
    compared, tables = _groups_to_compare(observed, strata), []
    for number, (rows, wanted) in enumerate(compared):
        listed = not is_implied(rows, observed.groups)
        tables.append(evidence.pairs(rows, wanted).assign(number=number, listed=listed))
    pairs = _bounded(pd.concat(tables, ignore_index=True), risk * (1 - _DETAILS))

    grouped, limits, by_stratum = [rows for rows, _ in compared], {}, None
    conditional = observed.constraint != "demographic_parity"
    columns = [name for name in _COLUMNS if conditional or name != "class"] + ["noise_share"]
    if controls:
        by_stratum = evidence.by_stratum(grouped, controls.labels, risk * _DETAILS)
        by_stratum = by_stratum.reindex(columns=["stratum", "attribute", *columns, "beyond_noise"])
    elif not conditional:
        limits = evidence.rate_limits(grouped, pairs, risk * _DETAILS)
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
        covers=model.output.covers,
        by_pair=by_pair,
        by_attribute=leaders[["attribute", *columns]].infer_objects().reset_index(drop=True),
        _pairs=pairs,
        _small=small,
        _limits=limits,
        within=controls.crossed.name if controls else None,
        by_stratum=by_stratum,
        assumptions=conditions.assumptions(observed, evidence.heaviest),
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


@dataclass(frozen=True)
class _Evidence:
    """What every figure of a certificate is worked out from."""

    output: Output
    emitted: np.ndarray
    heaviest: float
    classes: list[Any]  # within which the groups are compared

    def pairs(self, rows: GroupedRows, wanted: np.ndarray) -> pd.DataFrame:
        about = {"attribute": rows.factor.name, "class": self.classes[rows.stratum]}
        return compare(self.output, self.emitted, rows, wanted, self.heaviest).assign(**about)

    def rate_limits(self, grouped: list[GroupedRows], pairs: pd.DataFrame, risk: float) -> _Limits:
        each, limits = risk / (2 * len(grouped)), {}
        for number, rows in enumerate(grouped):
            own = pairs[pairs["number"] == number]
            every = self._among(rows, own, each)
            large = every if own["leads"].all() else self._among(rows, own[own["leads"]], each)
            limits[rows.factor.name] = every, large
        return limits

    def _among(self, rows: GroupedRows, pairs: pd.DataFrame, risk: float) -> RateLimits:
        bound, groups = pairs["bound"].max(), np.union1d(pairs["a"], pairs["b"])
        if not isinstance(self.output, Cells | Score) or not rows.counts[groups].all():
            return RateLimits(bound)
        n_cells = len(self.output.points) if isinstance(self.output, Cells) else 0
        rows = rows.where(np.isin(rows.groups, groups))
        return RateLimits.of(bound, self.emitted[rows.rows], rows, n_cells, risk, self.heaviest)

    def by_stratum(self, grouped: list[GroupedRows], labels: list, risk: float) -> pd.DataFrame:
        """Bound the gaps in each stratum on its own, between the groups that are reliable there."""
        tables = []
        for rows in grouped:
            for stratum, members in pd.Series(rows.rows).groupby(rows.controls).indices.items():
                if len(members) < 2 * RELIABLE_GROUP:
                    continue
                own = replace(rows.where(members), controls=None)
                reliable = own.sizes >= RELIABLE_GROUP
                if reliable.sum() >= 2:
                    tables.append(self.pairs(own, reliable).assign(stratum=labels[stratum]))
        if not tables:
            return pd.DataFrame()
        pairs = bound_pairs(pd.concat(tables, ignore_index=True), [], risk)
        noise = pairs["floor"] + norm.isf(_FALSE_ALARM / len(pairs)) * pairs["spread"]
        pairs["beyond_noise"] = (pairs["observed"] - noise).clip(0)
        pairs["bound"] = _rounded_up(pairs["bound"])
        return pairs.sort_values("observed", ascending=False, ignore_index=True).infer_objects()


def _groups_to_compare(
    observed: Observations, strata: Factor
) -> list[tuple[GroupedRows, np.ndarray]]:
    """Mark the groups that were seen here or in fit, since absence proves nothing."""
    absent, factors = set(_absent_groups(observed, strata)), []
    for factor in observed.groups.factors:
        new = {label for name, _, label in absent if name == factor.name} - set(factor.labels)
        labels = [*factor.labels, *new]
        factors.append(replace(factor, labels=labels).only(display_order(labels)))
    grouped, compared = group_rows(observed.sample, strata, factors), []
    lacking: list[str] = []
    for rows in grouped:
        marks = [(rows.factor.name, rows.stratum, label) in absent for label in rows.factor.labels]
        lacking += compress(rows.names, marks)
        wanted = (rows.counts > 0) | np.array(marks, dtype=bool)
        if wanted.sum() >= 2:
            compared.append((rows, wanted))
    note_of_small_groups(grouped)
    conditions.note_of_what_is_lacking(observed, lacking)
    return compared


def _absent_groups(observed: Observations, strata: Factor) -> Iterator[tuple[Any, int, Any]]:
    """Yield the attribute, the stratum and the label of each group that only fit saw there."""
    fitted, judged = observed.as_fitted, observed.groups.factors
    if fitted is None:
        return
    grouping, support = fitted.partition, dict(cast(Model, observed.model).provenance.support)
    for number, factor in enumerate(fitted.factors):
        # The caller's attribute has fewer columns if several stem from the same one.
        name = judged[min(number, len(judged) - 1)].name
        group_of = grouping.labels  # for each intersection
        if len(factor.columns) < len(grouping.columns):
            group_of = [grouping.levels[number][key[number]] for key in grouping.keys]
        for stratum, counts in enumerate(factor.counts_within(strata)):
            absent, within = set(compress(factor.labels, counts == 0)), strata.labels[stratum]
            if within is not None:
                absent &= {group_of[code] for code in support.get(key_of(within), [])}
            for label in absent:  # what the caller calls a recoded one is unknown
                yield name, stratum, label if fitted is observed.groups else f"{label} (as fitted)"
