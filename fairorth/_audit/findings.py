"""One verdict per attribute, in plain words."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fairorth._audit.figures import counted, group_name, number, percent, span, the_line
from fairorth._audit.impact import Impact, verdicts_on
from fairorth._messages import listing

_MOST_NAMED = 3  # groups in one sentence; the table has them all


class Finding(NamedTuple):
    """The verdict on an attribute, and its grounds."""

    attribute: str
    verdict: str
    grounds: str

    def __str__(self) -> str:
        return f"{self.attribute}: {self.verdict}. {self.grounds}"


def finding_on(impact: Impact, min_ratio: float) -> Finding:
    """An attribute fails if any group does, and meets the line if all but the tiny ones do."""
    large = ~impact.tiny & ~impact.excluded
    if (impact.verdicts == "fails").any():
        verdict = "fails"
    else:
        clear = large.sum() > 1 and (impact.verdicts[large] == "meets").all()
        verdict = "meets" if clear else "unclear"
    sentences = [_comparison(impact, large, min_ratio), *_set_aside(impact)]
    return Finding(impact.groups.factor.name, verdict, " ".join(sentences))


def _comparison(impact: Impact, large: np.ndarray, min_ratio: float) -> str:
    """Describe the group that settles the verdict, against the yardstick."""
    labels = list(map(group_name, impact.groups.factor.labels))
    rates, line = impact.rates.values, the_line(min_ratio)
    verdicts, yardstick = verdicts_on(impact.firm_ratios, min_ratio), impact.yardstick
    failing = verdicts == "fails"
    others = [group for group in np.flatnonzero(large | failing) if group != yardstick]
    if not others:
        alone = f"{labels[yardstick]} is selected at {percent(rates[yardstick])}, and no other"
        return f"{alone if large.any() else 'No'} group is large enough to compare."
    if rates[yardstick] == 0:
        return f"Nobody in {labels[yardstick]} is selected, so no ratio can be taken against it."
    others.sort(key=lambda g: (not failing[g], not large[g], verdicts[g] == "meets", rates[g]))
    worst, *rest = others
    ratio, low, high = (part[worst] for part in impact.firm_ratios)
    meaning = {
        "fails": f"which is below {line}",
        "meets": f"which meets {line}",
        "unclear": f"so these rows cannot tell whether it meets {line}",
    }[verdicts[worst]]
    text = (
        f"{labels[worst]} is selected at {percent(rates[worst])} and {labels[yardstick]} at "
        f"{percent(rates[yardstick])}: a ratio of {number(ratio)} ({span(low, high)}), {meaning}."
    )
    if also := [f"{labels[group]} ({percent(rates[group])})" for group in rest if failing[group]]:
        text += f" Also below it: {listing(also, quote=False, most=_MOST_NAMED)}."
    elif rest and verdicts[worst] == "meets":
        text += " No other group that can be judged has a lower ratio."
    return text


def _set_aside(impact: Impact) -> Iterator[str]:
    groups, rates = impact.groups, impact.rates.values

    def named(marked: np.ndarray) -> str:
        found = sorted(np.flatnonzero(marked), key=lambda group: group != impact.reference)
        texts = (
            f"{group_name(groups.factor.labels[g])} "
            f"({percent(rates[g])} of {counted(groups.counts[g])})"
            for g in found
        )
        return listing(texts, quote=False, most=_MOST_NAMED)

    tiny = impact.tiny & ~impact.excluded
    leads = tiny & (np.arange(len(tiny)) == impact.reference)
    if leads.any():
        yield f"The table's ratios are against {named(leads)}, too few for a verdict to rest on."
    if (unjudged := tiny & ~leads & (impact.verdicts == "unclear")).any():
        yield f"Too small to judge: {named(unjudged)}."
    if impact.excluded.any():
        yield f"Left out of the ratios: {named(impact.excluded)}."
