"""A certificate, and how it reads."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fairorth._stats.bounds import RateLimits, growth_needed
from fairorth._utils.messages import listing
from fairorth._utils.parameters import INNER_SHARE, SHARE, check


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
        What the bound takes on trust about frozen parts, weights or persons. The printed
        certificate ends with these sentences.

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
    # Per attribute: among all its groups, and among the large ones.
    _limits: dict[Any, tuple[RateLimits, RateLimits]] = field(repr=False, compare=False)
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
            Infinite if the leakage beyond sampling noise already seems to exceed `bound`, or if
            a group had no rows.
        """
        check({"bound": bound}, {"bound": SHARE})
        return self._rows_needed(self._pairs[self._pairs["listed"]], bound)

    def _rows_needed(self, pairs: pd.DataFrame, bound: float) -> float:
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
