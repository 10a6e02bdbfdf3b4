"""Say why a requirement cannot be proven, and what could help."""

from typing import NamedTuple

import numpy as np

from fairorth._data.comparisons import Comparisons
from fairorth._postprocessing.requirement import Claim, Requirement
from fairorth._stats.ratios import typical_ratios
from fairorth._utils.messages import at_least, listing
from fairorth.exceptions import RequirementError


class _Failure(NamedTuple):
    """A group that is not proven against a rival."""

    claim: Claim
    pair: np.ndarray  # their entries in the claim's lineup
    low: float  # the lower limit of their ratio


def refuse_if_hopeless(requirement: Requirement) -> None:
    """Raise before training if some pair could not pass, however well the model treated it."""
    claims, rate = requirement.claims, requirement.selection_rate
    if requirement.min_ratio == 0:
        return
    for claim in claims:
        _require_rows_to_compare(claim)
    if rate is None:
        return
    for claim in reversed(claims):  # the intersections have the smallest groups
        # Against a named reference, a group may be far ahead. Otherwise what raises its limit
        # lowers its rival's, and at best both have the geometric mean of their limits at parity.
        is_mutual = claim.standard.named is None
        best = typical_ratios([rate if is_mutual else 1, rate], claim.sizes, claim.standard.risk)
        reach = np.sqrt(best.low / best.high) if is_mutual else best.low
        if (reach < requirement.min_ratio).any():
            failure = _Failure(claim, claim.lineup.pairs[best.low.argmin()], best.low.min())
            seen = f"Even at its best, {claim.name(failure.pair[0])} has too few rows to be proven"
            raise _refusal(requirement, failure, seen, rate)


def _require_rows_to_compare(claim: Claim) -> None:
    absent = np.flatnonzero(claim.covered & ~claim.lineup.counted).tolist()
    if absent:
        above = _just_above(claim.shares[absent].max())
        raise RequirementError(
            f"No row is left for the proof of {listing(map(claim.name, absent), quote=False)}. "
            f"Add rows, merge groups, or leave out groups this small with min_share={above:g}."
        )
    apart = np.unique(np.sort(claim.lineup.pairs[claim.sizes.min(axis=1) == 0]), axis=0)
    if len(apart):
        names = (f"{claim.name(first)} and {claim.name(second)}" for first, second in apart)
        raise RequirementError(
            "These groups share no stratum of the controls in the rows of the proof, so they "
            f"cannot be compared: {listing(names, quote=False)}. Use coarser controls, leave "
            "out small groups with min_share, or fit a model for each set of groups that meet."
        )


def refusal_of(requirement: Requirement, selected: np.ndarray, risk: float) -> RequirementError:
    """Explain why the first candidate to be tested, which `selected` some rows, failed."""
    rate = np.average(selected, weights=requirement.proof_rows.weights)
    if not rate:
        return RequirementError(
            "Nobody in the rows of the proof is selected, so there is no impact ratio to prove. "
            "Lower threshold, or raise selection_rate."
        )
    failures = []
    for claim in requirement.claims:
        verdict = claim.verdict(selected, risk)
        for entry in np.flatnonzero(claim.covered & (verdict.words != "meets")):
            # The lowest limit is often against a small group, and not that with the highest rate.
            pair = np.array([entry, verdict.limiting[entry]])
            failures.append(_Failure(claim, pair, np.nan_to_num(verdict.ratios.low[entry])))
    worst = min(failures, key=lambda failure: failure.low)
    name = worst.claim.name(worst.pair[0])
    if worst.low >= requirement.min_ratio:
        return RequirementError(
            f"No model could be proven to meet min_ratio={requirement.min_ratio:g}. On average "
            f"{name} does, but it clearly fails within a stratum of the controls. Merge small "
            "strata, or let the transformer read the group (group_aware=True)."
        )
    own, theirs = Comparisons(worst.claim.lineup.rows, worst.pair[None]).rates(selected)[0]
    ratio = own / theirs if theirs > 0 else np.nan
    found = "no impact ratio" if np.isnan(ratio) else f"an impact ratio of {ratio:.2f}"
    seen = f"Under the most adjusted candidate, {name} has {found}"
    return _refusal(requirement, worst, seen, rate, ratio)


def _refusal(
    requirement: Requirement, failure: _Failure, seen: str, rate: float, ratio: float = np.nan
) -> RequirementError:
    """Say what was `seen` at a selection `rate`, and the ways out. `ratio` is the pair's."""
    claim, pair, low = failure
    line, rows = requirement.min_ratio, claim.lineup.rows
    ways = [
        _more_rows(requirement, rows.sizes[pair], rate, ratio),
        _fewer_groups(requirement, claim, claim.lineup.group[pair], rate),
    ]
    if len(rows.factor.columns) > 1:
        ways.append("prove each attribute alone, with intersections=False on the transformer")
    if claim.standard.named is None:
        ways.append("compare with one large group only, by naming it as reference_group")
    lower = np.floor(18 * low) / 20  # another line has other candidates, so leave some room
    ways.append("ask for a lower min_ratio" + (f", such as {lower:g}" if lower >= line / 2 else ""))
    return RequirementError(
        f"No model could be proven to meet min_ratio={line:g}. {seen} against "
        f"{rows.factor.labels[pair[1]]!r}. With their {rows.counts[pair[0]]:,} and "
        f"{rows.counts[pair[1]]:,} rows in the proof, the ratio could be as low as "
        f"{at_least(low)}. You can {'; or '.join(ways)}."
    )


def _more_rows(requirement: Requirement, sizes: np.ndarray, rate: float, ratio: float) -> str:
    """Estimate the rows that would prove all pairs at parity, or else one at the `ratio` seen."""
    growth = requirement.growth_needed(np.vstack([c.sizes for c in requirement.claims]), rate)
    if growth == 1 and ratio > requirement.min_ratio:
        growth = requirement.growth_needed(sizes[None], rate, ratio)
    if 1 < growth < np.inf:
        return f"fit on about {float(f'{growth * len(requirement.sample):.2g}'):,.0f} rows or more"
    return "let the transformer read the group (group_aware=True), as more rows may not help"


def _fewer_groups(requirement: Requirement, failed: Claim, groups: np.ndarray, rate: float) -> str:
    """Find the `min_share` that leaves out the smaller of two groups, and all hopeless ones."""
    found = []
    for claim in requirement.overall:
        sizes, named = claim.rows.sizes, claim.standard.named
        against_the_largest = np.column_stack([sizes, np.full_like(sizes, sizes.max())])
        is_to_blame = requirement.margins(against_the_largest, rate) < 0
        if claim.rows.factor.name == failed.rows.factor.name:
            is_to_blame[groups[claim.shares[groups].argmin()]] = True
        # Two groups must remain, and the reference among them.
        priorities = claim.shares + (np.arange(len(sizes)) == named)
        is_to_blame[np.argsort(-priorities)[:2]] = False
        for group in np.flatnonzero(is_to_blame & claim.covered).tolist():
            found.append((claim.shares[group], claim.name(group)))
    if not found:
        return "merge groups (min_share cannot leave these out)"
    share, name = max(found)
    return f"leave out {name} and any smaller group, with min_share={_just_above(share):g}"


def _just_above(share: float) -> float:
    return np.floor(share * 1000 + 1) / 1000
