"""Say why a requirement cannot be proven, and what could help."""

from collections.abc import Sequence

import numpy as np

from fairorth._data.comparisons import Comparisons
from fairorth._postprocessing.requirement import Claim, Requirement
from fairorth._stats.ratios import SelectionRates, pair_ratios
from fairorth._utils.messages import at_least, listing
from fairorth.exceptions import RequirementError


def refuse_if_hopeless(requirement: Requirement, n_rows: int) -> None:
    """Raise before training if some pair could not pass, however well the model treated it."""
    line, rate, risk = requirement.min_ratio, requirement.selection_rate, 1 - requirement.confidence
    for claim in requirement.claims if line > 0 else []:
        absent = np.flatnonzero(claim.covered & ~claim.lineup.counted).tolist()
        if absent:
            above = _just_above(claim.shares[absent].max())
            raise RequirementError(
                f"No row is left for the proof of {listing(map(claim.name, absent), quote=False)}. "
                f"Add rows, merge groups, or leave out groups this small with min_share={above:g}."
            )
        apart = claim.lineup.pairs[claim.sizes.min(axis=1) == 0]
        if len(apart):
            names = (
                " and ".join(map(claim.name, pair)) for pair in np.unique(np.sort(apart), axis=0)
            )
            raise RequirementError(
                "These groups share no stratum of the controls in the rows of the proof, so they "
                f"cannot be compared: {listing(names, quote=False)}. Use coarser controls, leave "
                "out small groups with min_share, or fit a model for each set of groups that meet."
            )
    if rate is None:
        return
    worst = []
    for claim in (claim for claim in requirement.claims if len(claim.sizes)):
        # Against a named reference, a group may be far ahead. Otherwise, parity is the best case.
        sizes, best = claim.sizes, rate if claim.standard.named is None else 1.0
        typical = SelectionRates.of_counts((sizes * [best, rate]).ravel(), sizes.ravel())
        ends = np.arange(sizes.size).reshape(-1, 2)
        _, low, high = pair_ratios(typical, ends, risk, risk)
        reach = np.sqrt(low / high) if claim.standard.named is None else low
        worst.append((reach.min(), low.min(), claim, claim.lineup.pairs[low.argmin()]))
    if worst and min(found[0] for found in worst) < line:
        _, low, claim, pair = min(worst, key=lambda found: found[1])
        seen = f"Even at its best, {claim.name(pair[0])} has too few rows to be proven"
        raise _refusal(requirement, claim, pair, seen, low, rate, np.nan, n_rows)


def refusal_of(
    requirement: Requirement, selected: np.ndarray, rate: float, n_rows: int
) -> Exception:
    """Explain why the first candidate to be tested, which `selected` these rows, failed."""
    if not rate:
        return RequirementError(
            "Nobody in the rows of the proof is selected, so there is no impact ratio to prove. "
            "Lower threshold, or raise selection_rate."
        )
    failures = []
    for claim in requirement.claims:
        verdict = claim.verdict(selected, 1 - requirement.confidence)
        for entry in np.flatnonzero(claim.covered & (verdict.words != "meets")).tolist():
            failures.append((np.nan_to_num(verdict.ratios.low[entry]), claim, verdict, entry))
    (low, claim, verdict, entry), *others = sorted(failures, key=lambda failure: failure[0])
    if low >= requirement.min_ratio:
        return RequirementError(
            f"No model could be proven to meet min_ratio={requirement.min_ratio:g}. On average "
            f"{claim.name(entry)} does, but it clearly fails within a stratum of the controls. "
            "Merge small strata, or let the transformer read the group (group_aware=True)."
        )
    # The lowest limit is often against a small group, and not that with the highest rate.
    pair = np.array([entry, verdict.limiting[entry]])
    own, theirs = Comparisons(claim.lineup.rows, pair[None]).rates(selected)[0]
    ratio = own / theirs if theirs > 0 else np.nan
    found = "no impact ratio" if np.isnan(ratio) else f"an impact ratio of {ratio:.2f}"
    seen = f"Under the most adjusted candidate, {claim.name(entry)} has {found}"
    also = [claim.name(entry) for _, claim, _, entry in others]
    return _refusal(requirement, claim, pair, seen, low, rate, ratio, n_rows, also)


def _refusal(
    requirement: Requirement,
    claim: Claim,
    pair: np.ndarray,
    seen: str,
    low: float,
    rate: float,
    ratio: float,
    n_rows: int,
    also: Sequence[str] = (),
) -> RequirementError:
    line, rows = requirement.min_ratio, claim.lineup.rows
    text = (
        f"No model could be proven to meet min_ratio={line:g}. {seen} against "
        f"{rows.factor.labels[pair[1]]!r}. With their {rows.counts[pair[0]]:,} and "
        f"{rows.counts[pair[1]]:,} rows in the proof, the ratio could be as low as {at_least(low)}."
    )
    if also:
        text += f" Also unproven: {listing(also, quote=False)}."
    ways = [
        _more_rows(requirement, rows.sizes[pair], rate, ratio, n_rows),
        _fewer_groups(requirement, claim, claim.lineup.group[pair], rate),
    ]
    if len(rows.factor.columns) > 1:
        ways.append("prove each attribute alone, with intersections=False on the transformer")
    if claim.standard.named is None:
        ways.append("compare with one large group only, by naming it as reference_group")
    lower = np.floor(18 * low) / 20  # another line has other candidates, so leave some room
    ways.append("ask for a lower min_ratio" + (f", such as {lower:g}" if lower >= line / 2 else ""))
    return RequirementError(f"{text} You can " + "; or ".join(ways) + ".")


def _more_rows(
    requirement: Requirement, sizes: np.ndarray, rate: float, seen: float, n_rows: int
) -> str:
    """Estimate the rows that would prove all pairs at parity, or else one at the ratio seen."""
    growth = requirement.growth_needed(np.vstack([c.sizes for c in requirement.claims]), rate)
    if growth == 1 and seen > requirement.min_ratio:
        growth = requirement.growth_needed(sizes[None], rate, seen)
    if 1 < growth < np.inf:
        return f"fit on about {float(f'{growth * n_rows:.2g}'):,.0f} rows or more"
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
        is_to_blame[np.argsort(-claim.shares - (np.arange(len(sizes)) == named))[:2]] = False
        found += [
            (claim.shares[g], claim.name(g))
            for g in np.flatnonzero(is_to_blame & claim.covered).tolist()
        ]
    if not found:
        return "merge groups (min_share cannot leave these out)"
    share, name = max(found)
    return f"leave out {name} and any smaller group, with min_share={_just_above(share):g}"


def _just_above(share: float) -> float:
    return np.floor(share * 1000 + 1) / 1000
