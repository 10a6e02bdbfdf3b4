"""One verdict per attribute, in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairorth._audit.impact import Impact
from fairorth._audit.wording import counted, favoured, group_name, number, percent, span, the_line
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.messages import listing

_MOST_NAMED = 3  # groups in one sentence; the table has them all
_FEW = 0.2  # with a smaller share on one side, the ratio depends much on which side is counted
_POWER = 0.8  # the chance of a verdict, with the number of labels that is suggested


class Ruling(NamedTuple):
    """The verdict on an attribute, and its grounds."""

    attribute: str
    verdict: str
    grounds: str

    def __str__(self) -> str:
        return f"{self.attribute}: {self.verdict}. {self.grounds}"


def ruling_on(impact: Impact, settings: dict[str, Any]) -> Ruling:
    """An attribute fails if any group does, and meets the line if nothing speaks against that."""
    table = impact.overall
    compared = table[~table["excluded"]]
    large, small = compared[~compared["small"]], compared[compared["small"]]
    in_doubt = _in_doubt(large, small, impact)
    verdict = "unclear"
    if (table["verdict"] == "fails").any():
        verdict = "fails"
    elif impact.can_meet and len(large) > 1 and all(large["verdict"] == "meets"):
        verdict = "unclear" if in_doubt.any() else "meets"

    sentences = [*_comparison(table, verdict, settings), *impact.caveats]
    if impact.by_stratum is not None:
        sentences += _about_the_strata(large, impact.by_stratum, settings)
    if impact.by_period is not None:
        failing = impact.by_period[impact.by_period["verdict"] == "fails"]
        latest = failing[failing["period"] == impact.by_period["period"].iloc[-1]]
        if len(latest):
            worst, verdict = worst_first(latest).iloc[0], "fails"
            sentences[0] = (
                f"In the latest period, {worst['period']}, {group_name(worst['group'])} has a "
                f"ratio of {_ratio(worst)}, which is below {the_line(settings['min_ratio'])}. "
                f"Over all periods: {sentences[0]}"
            )
        elif len(failing):
            periods = listing(failing["period"].unique(), quote=False, most=_MOST_NAMED)
            sentences.append(f"It fails in {periods}.")
    aside = small[~in_doubt]
    is_ahead = (aside["verdict"] == "meets") & (aside["impact_ratio"] > 1)
    for heading, rows in [
        ("Too small to judge, but possibly under the line or far ahead", small[in_doubt]),
        ("Too small to judge", aside[aside["verdict"] == "unclear"]),
        ("Too small to set the bar", aside[is_ahead]),
        ("Left out of the ratios", table[table["excluded"]]),
    ]:
        if len(rows):
            sentences.append(f"{heading}: {_named(rows)}.")
    if table["unknown_rows"].iloc[0]:
        sentences.append(f"The group is unknown in {counted(table['unknown_rows'].iloc[0])}.")
    return Ruling(table["attribute"].iloc[0], verdict, " ".join(sentences))


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """Sort groups so that the one that settles a verdict comes first."""
    keys = {
        "passes": table["verdict"] != "fails",
        "is_set_aside": table["small"] | table["excluded"],
        "leads": table["reference"] & ~(table["impact_ratio"] < 1),
        "meets": table["verdict"] == "meets",
    }
    return table.assign(**keys).sort_values([*keys, "impact_ratio"], kind="stable")


def _in_doubt(large: pd.DataFrame, small: pd.DataFrame, impact: Impact) -> pd.Series:
    """Mark the small groups that seem to be under the line, or that a large one clearly trails."""
    line = impact.standard.min_ratio
    doubtful = (small["impact_ratio"] < line) & (small["verdict"] == "unclear")
    if impact.standard.named is None and impact.by_stratum is None:
        doubtful |= line * small["selection_rate_low"] > large["selection_rate_high"].min()
    elif impact.standard.named is None:  # the rates are overall, and only the ratios are pooled
        doubtful |= line * small["impact_ratio_low"] > 1
    doubtful &= impact.is_sizeable[small.index]
    if "labelled_rows" in small:  # of an estimated group, even the size is a guess
        doubtful |= small["verdict"] == "unclear"
    return doubtful


def _comparison(table: pd.DataFrame, verdict: str, settings: dict[str, Any]) -> Iterator[str]:
    """Describe the group that settles the verdict, against its reference."""
    cutoff, min_ratio, ranked = settings["cutoff"], settings["min_ratio"], worst_first(table)
    rule = f"With {favoured(cutoff, settings['pos_label'])} as favourable"
    if cutoff and cutoff["rule"] != "threshold":
        end = "lowest" if cutoff["lower_is_better"] else "highest"
        rule = f"With the {end} {percent(cutoff['selected_share'])} of scores as favourable"
    if settings["only_among"]:
        rule += f", and among {settings['only_among']}"
    worst = ranked.iloc[0]
    is_rival = (table["group"] == worst["against"]) & (table["group"] != worst["group"])
    rival = table[is_rival if is_rival.any() else table["reference"]].iloc[0]
    name, rival_name = group_name(worst["group"]), group_name(rival["group"])
    if worst["passes"] and (worst["is_set_aside"] or worst["leads"]):
        yield f"{rule}, no two groups are large enough to compare."
        return

    seen = (
        f"{name} is selected at {percent(worst['selection_rate'])} and {rival_name} at "
        f"{percent(rival['selection_rate'])}: a ratio of"
    )
    if settings["controls"] is not None:
        within = f"and within {settings['controls']}"
        seen = f"{within}, {name} against {rival_name} has a pooled ratio of"
    if not np.isfinite(worst["impact_ratio"]):
        why = f"nobody in {rival_name} is selected"
        if worst.get("compared_rows") == 0:
            why = f"{name} shares no stratum with {rival_name}"
        yield f"{rule}, {why}, so no ratio can be taken."
        return
    if np.isnan(worst["impact_ratio_low"]):  # only estimates that no labels vouch for have none
        yield f"{rule}, and by an estimate, {seen} {number(worst['impact_ratio'])}."
        yield "Without a random sample of true labels, that is no verdict."
        yield _labels_needed(worst, rival, settings)
        return
    yield f"{rule}, {seen} {_ratio(worst)}, {_meaning(worst, verdict, min_ratio)}."
    if cutoff:
        means = [row["mean_score"] for row in (worst, rival)]
        texts = [number(mean) if abs(mean) >= 1 else f"{mean:.3g}" for mean in means]
        yield f"Their overall means are {texts[0]} and {texts[1]}."

    large = ranked[~ranked["is_set_aside"]].dropna(subset="reverse_ratio")
    share = np.average(table["selection_rate"].fillna(0), weights=table["rows"])
    if not _FEW <= round(share, 6) <= 1 - _FEW and settings["controls"] is None and len(large):
        low, high = large.sort_values("reverse_ratio").iloc[[0, -1]].to_dict("records")
        yield (
            f"Counted the other way, {percent(1 - low['selection_rate'])} of "
            f"{group_name(low['group'])} and {percent(1 - high['selection_rate'])} of "
            f"{group_name(high['group'])} are not selected: a ratio of "
            f"{number(low['reverse_ratio'])}."
        )


def _meaning(worst: pd.Series, verdict: str, min_ratio: float) -> str:
    line = the_line(min_ratio)
    if verdict != "unclear":
        return f"which meets {line}" if verdict == "meets" else f"which is below {line}"
    if worst["impact_ratio_low"] >= min_ratio:
        return f"which would clear {line} on its own"
    if worst["impact_ratio"] < min_ratio:
        return f"which is below {line} as observed, though these rows cannot rule out chance"
    return f"so these rows cannot tell whether it meets {line}"


def _labels_needed(worst: pd.Series, rival: pd.Series, settings: dict[str, Any]) -> str:
    """Say how many true labels would settle the verdict, were this estimate right."""
    rates, rows = np.array([[g["selection_rate"], g["rows"]] for g in (worst, rival)]).T
    # How far the difference lies from the line, against its error for one label.
    line, shares = settings["min_ratio"], rows.clip(1) / settings["rows"]
    variance = np.array([1, line**2]) @ (rates * (1 - rates) / shares)
    distance = max(abs(rates[0] - line * rates[1]), 1e-9)
    needed = variance * (ndtri([(1 + settings["confidence"]) / 2, _POWER]).sum() / distance) ** 2
    rarest = max(min(*shares, rates.mean(), 1 - rates.mean()), 1e-9)
    needed = max(needed, 2 * MIN_GROUP / rarest)
    if needed > settings["rows"]:
        return "Even labels for all these rows might not settle it."
    return f"About {float(f'{needed:.2g}'):,.0f} random labels would settle it."


def _about_the_strata(
    large: pd.DataFrame, strata: pd.DataFrame, settings: dict[str, Any]
) -> Iterator[str]:
    """Say what a pooled ratio could hide."""
    if large["overall_ratio"].notna().any():
        lowest = large.loc[large["overall_ratio"].idxmin()]
        yield (
            f"Without the controls, the lowest ratio is {number(lowest['overall_ratio'])}, for "
            f"{group_name(lowest['group'])}."
        )
    chances = large["agreement_p_value"].dropna()
    if (chances * len(chances) < 1 - settings["confidence"]).any():
        yield "The strata disagree, and opposite gaps cancel in a pooled ratio."
    failing = strata[strata["verdict"] == "fails"].sort_values("impact_ratio_high")
    if len(failing):
        texts = [
            f"{group_name(row.group)} in {row.stratum!r} ({number(row.impact_ratio)})"
            for row in failing.itertuples()
        ]
        yield f"In single strata, these fail: {listing(texts, quote=False, most=_MOST_NAMED)}."
    compared = strata[~strata["alone"] & ~strata["excluded"]]
    n_open = compared["stratum"][compared["verdict"] == "unclear"].nunique()
    if n_open and not (large["verdict"] == "fails").any():
        yield (
            f"The pooled ratio is about the average: {n_open:,} of the {settings['strata']:,} "
            "strata cannot be cleared on their own, so opposite gaps may cancel."
        )
    alone = strata[strata["alone"]]
    if len(alone):
        yield (
            f"One group is alone in {len(alone):,} of the {settings['strata']:,} strata, so "
            f"{counted(alone['rows'].sum())} could be compared with nobody."
        )


def _ratio(row: pd.Series) -> str:
    reach = span(row["impact_ratio_low"], row["impact_ratio_high"])
    return f"{number(row['impact_ratio'])} ({reach})"


def _named(table: pd.DataFrame) -> str:
    if len(table) > _MOST_NAMED:
        return f"{len(table):,} groups"
    return ", ".join(
        f"{group_name(row.group)} ({percent(row.selection_rate)} of {counted(row.rows)})"
        for row in table.itertuples()
    )
