"""What a decision must meet, for whom, and how many rows it takes to prove that."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, cast

import numpy as np
from scipy.special import ndtr

from fairorth._balance.calibration import MAX_OWN_STRATA
from fairorth._data.comparisons import Comparisons, GroupedRows, group_rows, stratify
from fairorth._data.decisions import find_cutoff
from fairorth._data.partition import Factor, Groups
from fairorth._data.sample import Sample
from fairorth._data.verdict import (
    Lineup,
    Policy,
    Standard,
    Verdict,
    compared_factors,
    judge,
    standards_for,
)
from fairorth._stats.ratios import typical_ratios
from fairorth._utils.messages import listing

_STEPS = 4001  # at which quantiles are interpolated
_POWER = 0.9  # the chance of a proof, with the number of rows that is advised
_WORTH_A_TRY = 0.75  # the chance of a proof from which a stratum must have one of its own
# A model is adjusted by the noise of the rows that it learns from, and by an estimate of the group.
# The first follows from the split; this factor on the errors allows for the second, by simulation.
_IMPERFECT_AIM = 1.12
_TINY = 1e-12
_GROWTH = 1.04 ** np.arange(300)  # the multiples of some rows that are tried


@dataclass(frozen=True)
class Claim:
    """That the groups of one factor meet the line: over all, or in each of some strata."""

    rows: GroupedRows  # those of the proof that are held to the line
    standard: Standard
    shares: np.ndarray  # of the groups, among all rows
    strata: Factor | None = None  # of those rows

    @cached_property
    def lineup(self) -> Lineup:
        return Lineup.of(self.rows, self.standard, self.strata.codes if self.strata else None)

    @property
    def covered(self) -> np.ndarray:
        """Mark the entries of the lineup that are held to the line."""
        return ~self.standard.excluded[self.lineup.group]

    @cached_property
    def sizes(self) -> np.ndarray:
        """The (pairs, 2) numbers of persons that each pair of the lineup can be compared on."""
        compared = Comparisons(self.lineup.rows, self.lineup.pairs)
        return compared.sides.sizes[compared.ends]

    def verdict(self, selected: np.ndarray, risk: float) -> Verdict:
        strata = self.strata.codes if self.strata else None
        return judge(self.rows, selected, replace(self.standard, risk=risk), strata)

    def name(self, entry: int) -> str:
        name = f"{self.rows.factor.name} = {self.lineup.rows.factor.labels[entry]!r}"
        if self.strata is None:
            return name
        return f"{name} in {self.strata.name} = {self.strata.labels[self.lineup.stratum[entry]]!r}"

    def __str__(self) -> str:
        """Say who is compared with whom. Unless all groups are covered, name those that are."""
        factor, named = self.rows.factor, self.standard.named
        if self.strata:
            labels, stratum = np.array(self.lineup.rows.factor.labels, object), self.lineup.stratum
            return "; ".join(
                f"in {self.strata.name} = {self.strata.labels[at]!r} "
                f"for {listing(labels[stratum == at])}"
                for at in np.unique(stratum)
            )
        who, against = "every group", "every other"
        if not self.covered.all():
            kept = list(compress(factor.labels, self.covered))
            who, against = f"the groups {listing(kept, most=len(kept))}", "each other"
        return f"{who} by {factor.name} against {against if named is None else self.name(named)}"


@dataclass(frozen=True, kw_only=True)
class Requirement(Policy):
    """What a `FairDecisionClassifier` asks for, and the claims that it makes of some rows.

    The claims follow from the groups and the outcomes, and never from the decisions.
    """

    proof_size: float
    constraint: str
    favoured: Any  # the favourable class
    outcome: str  # its name in messages
    sample: Sample  # all rows
    held: np.ndarray  # those that are set aside for the proof

    @cached_property
    def proof_rows(self) -> Sample:
        return self.sample.take(self.held)

    @cached_property
    def is_compared(self) -> np.ndarray:
        """Mark the rows of the proof among which selection rates are compared."""
        target = self.sample.target if self.among else None
        strata = stratify(self.constraint, len(self.sample), target, self.favoured)
        return strata.codes[self.held] >= 0

    @property
    def among(self) -> str:
        """Name those rows, unless they are all."""
        return f" among those with {self.outcome}" if self.constraint == "equal_opportunity" else ""

    @cached_property
    def overall(self) -> list[Claim]:
        """A claim for each factor. `min_share` is a share of all people, compared or not."""
        factors = compared_factors(cast(Groups, self.sample.groups))
        all_rows = group_rows(self.sample, factors=factors)
        standards = standards_for(all_rows, self, is_exact=self.sample.controls is None)
        in_the_proof = group_rows(self.proof_rows, factors=[f.take(self.held) for f in factors])
        claims = []
        for every, rows, standard in zip(all_rows, in_the_proof, standards, strict=True):
            excluded = standard.excluded | (np.sum(~standard.excluded) < 2)
            standard = replace(standard, excluded=excluded, spares_small_groups=False)
            shares = (every.totals / every.totals.sum()).round(12)
            claims.append(Claim(rows.where(self.is_compared[rows.rows]), standard, shares))
        if not any(claim.covered.any() for claim in claims):
            runner_up = max(np.sort([0, *claim.shares])[-2] for claim in claims)
            raise ValueError(
                f"min_share={self.min_share} leaves no two groups to compare. The second largest "
                f"group holds {runner_up:.1%} of the rows, so lower it."
            )
        return claims

    @cached_property
    def claims(self) -> list[Claim]:
        """Those of the overall claims that cover anybody, and then those within strata."""
        strata, claims = self.sample.strata, self.overall
        if strata:
            claims = claims + [self._in_large_strata(claim, strata) for claim in claims]
        return [claim for claim in claims if claim.covered.any()]

    @cached_property
    def provable_size(self) -> float:
        """The persons that each of two groups needs in a stratum, to be proven there."""
        return self.growth_needed(np.ones((2, 2)), self.selection_rate or 0.5, power=_WORTH_A_TRY)

    def margins(self, sizes: np.ndarray, rate: float, ratio: float = 1.0) -> np.ndarray:
        """Return the standard errors by which pairs of these `sizes` would pass, at a `ratio`."""
        sizes, own = sizes.clip(0.5), min(ratio * rate, 1)
        low = typical_ratios([own, rate], sizes, 1 - self.confidence).low
        # The errors are those of a sample that only just passes, which has fewer selections.
        passing = np.array([self.min_ratio * own, rate])
        errors = np.sqrt(((1 - passing) / (passing * sizes).clip(_TINY)).sum(axis=1)).clip(_TINY)
        return np.log(low.clip(_TINY) / max(self.min_ratio, _TINY**2)) / errors

    def growth_needed(
        self, sizes: np.ndarray, rate: float, ratio: float = 1.0, power: float = _POWER
    ) -> float:
        """Return how many times their rows some pairs need, for all to be proven this often."""
        noise = _IMPERFECT_AIM / np.sqrt(1 - self.proof_size)

        def is_enough(growth: float) -> bool:
            margins = self.margins(growth * sizes, rate, ratio)
            return bool(ndtr(-margins / noise).sum() <= 1 - power)

        first = bisect_left(_GROWTH, True, key=is_enough)
        return float(np.append(_GROWTH, np.inf)[first])

    def cut(self, quantiles: np.ndarray, others: Any = (), their_shares: Any = ()) -> float:
        """Return the chance from which rows are selected, given the quantiles of those chances.

        `others` are the chances of any people whom the quantiles do not stand for.
        """
        if self.threshold is not None:
            return self.threshold
        chances = np.append(np.quantile(quantiles, np.linspace(0, 1, _STEPS)), others)
        weights = np.append(np.full(_STEPS, (1 - np.sum(their_shares)) / _STEPS), their_shares)
        selected = find_cutoff(chances, weights, None, self.selection_rate).selects(chances)
        # Between two chances, so that rounding cannot move a block of ties across.
        return float(chances[selected].min(initial=1) + chances[~selected].max(initial=0)) / 2

    def _in_large_strata(self, claim: Claim, strata: Factor) -> Claim:
        """Hold the groups to the line within each stratum that is large enough to prove it."""
        rows, codes = replace(claim.rows, controls=None), np.asarray(claim.rows.controls)
        lineup = Lineup.of(rows, claim.standard, codes)
        largest = np.argsort(-claim.rows.totals_by_control.sum(axis=1))[:MAX_OWN_STRATA]
        provable = (lineup.rows.sizes >= self.provable_size) & np.isin(lineup.stratum, largest)
        pairs = lineup.pairs[provable[lineup.pairs].all(axis=1)]
        kept = np.isin(lineup.rows.groups, pairs)
        return Claim(
            rows.where(kept), claim.standard, claim.shares, replace(strata, codes=codes[kept])
        )
