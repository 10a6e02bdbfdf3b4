"""One verdict per attribute, in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from fairorth._audit.evidence import Evidence
from fairorth._audit.wording import counted, favoured, group_name, number, percent, span, the_line
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.messages import listing

_MOST_NAMED = 3  # groups in one sentence; the table has them all
_FEW = 0.2  # with a smaller share on one side, the ratio depends much on which side is counted
_POWER = 0.8  # the chance of a verdict, with the number of labels that is suggested
_NO_GAP = 0.95  # a ratio above this leaves nothing for controls to explain


class Ruling(NamedTuple):
    """The verdict on an attribute, and its grounds."""

    attribute: str
    verdict: str
    grounds: str

    def __str__(self) -> str:
        return f"{self.attribute}: {self.verdict}. {self.grounds}"


def verdicts_in(evidence: Evidence, caveats: dict[str, list[str]]) -> list[Ruling]:
    """Rule on each attribute. `caveats` are further sentences on what its verdict covers."""
    if evidence.impact is None:
        return []
    attributes = evidence.impact.groupby("attribute", sort=False)
    return [_ruling(str(name), table, evidence, caveats[name]) for name, table in attributes]


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """Sort groups so that the one that settles a verdict comes first."""
    keys = {
        "passes": table["verdict"] != "fails",
        "is_set_aside": table["small"] | table["excluded"],
        "leads": table["reference"] & ~(table["impact_ratio"] < 1),
        "meets": table["verdict"] == "meets",
    }
    return table.assign(**keys).sort_values([*keys, "impact_ratio"], kind="stable")


def _ruling(name: str, table: pd.DataFrame, evidence: Evidence, caveats: list[str]) -> Ruling:
    """An attribute fails if any group does, and meets the line if nothing speaks against that."""
    settings = evidence.settings
    compared = table[~table["excluded"]]
    large, small = compared[~compared["small"]], compared[compared["small"]]
    in_doubt = _in_doubt(large, small, settings)
    is_clear = len(large) > 1 and (large["verdict"] == "meets").all() and not in_doubt.any()
    verdict = "meets" if is_clear else "unclear"
    if (table["verdict"] == "fails").any():
        verdict = "fails"
    sentences = [*_comparison(table, evidence), *caveats]
    if evidence.by_stratum is not None:
        strata = evidence.by_stratum[evidence.by_stratum["attribute"] == name]
        sentences += _about_the_controls(large, strata, settings)
    if evidence.by_period is not None:
        periods = evidence.by_period[evidence.by_period["attribute"] == name]
        latest = periods[periods["period"] == periods["period"].iloc[-1]]
        if (latest["verdict"] == "fails").any():
            worst, verdict = worst_first(latest).iloc[0], "fails"
            sentences[0] = f"Over all periods: {sentences[0]}"
            sentences.insert(
                0,
                f"In the latest period, {worst['period']}, {group_name(worst['group'])} has a "
                f"ratio of {_ratio(worst)}, which is below {the_line(settings['min_ratio'])}.",
            )
        elif (periods["verdict"] == "fails").any():
            failed = periods["period"][periods["verdict"] == "fails"].unique()
            sentences.append(f"It fails in {listing(failed, quote=False, most=_MOST_NAMED)}.")
    unjudged = small[~in_doubt & (small["verdict"] == "unclear")]
    leading = small[~in_doubt & (small["verdict"] == "meets") & (small["impact_ratio"] > 1)]
    for heading, rows in [
        ("Too small to judge, but possibly under the line", small[in_doubt]),
        ("Too small to judge", unjudged),
        ("Too small to set the bar", leading),
        ("Left out of the ratios", table[table["excluded"]]),
    ]:
        if len(rows):
            names = _named(rows) if len(rows) <= _MOST_NAMED else f"{len(rows):,} groups"
            sentences.append(f"{heading}: {names}.")
    if table["unknown_rows"].iloc[0]:
        sentences.append(f"The group is unknown in {counted(table['unknown_rows'].iloc[0])}.")
    return Ruling(name, verdict, " ".join(sentences))


def _in_doubt(large: pd.DataFrame, small: pd.DataFrame, settings: dict[str, Any]) -> pd.Series:
    """Mark the small groups that seem to be under the line, or that a large one clearly trails."""
    line = settings["min_ratio"]
    doubtful = (small["impact_ratio"] < line) & (small["verdict"] == "unclear")
    if settings["reference_group"] is None and settings["controls"] is None:
        doubtful |= line * small["selection_rate_low"] > large["selection_rate_high"].min()
    doubtful &= small["effective_rows"] >= MIN_GROUP
    if "labelled_rows" in small:  # of an estimated group, even the size is a guess
        doubtful |= small["labelled_rows"].notna() & (small["verdict"] == "unclear")
    return doubtful


def _comparison(table: pd.DataFrame, evidence: Evidence) -> Iterator[str]:
    """Describe the group that settles the verdict, against its reference."""
    settings, ranked = evidence.settings, worst_first(table)
    line, cutoff = the_line(settings["min_ratio"]), settings["cutoff"]
    rule = f"With {favoured(settings)} as favourable"
    if cutoff and cutoff["rule"] != "threshold":
        end = "lowest" if cutoff["lower_is_better"] else "highest"
        rule = f"With the {end} {percent(cutoff['selected_share'])} of scores as favourable"
    worst, rest = ranked.iloc[0], ranked[1:]
    is_rival = (table["group"] == worst["against"]) & (table["group"] != worst["group"])
    rival = table[is_rival if is_rival.any() else table["reference"]].iloc[0]
    if not table["selection_rate"].gt(0).any():
        yield f"{rule}, nobody is selected, so no ratio can be taken."
        return
    if worst["passes"] and (worst["is_set_aside"] or worst["leads"]):
        yield f"{rule}, no two groups are large enough to compare."
        return
    name, rival_name = group_name(worst["group"]), group_name(rival["group"])
    if not np.isfinite(worst["impact_ratio"]):
        why = f"nobody in {rival_name} is selected"
        if worst.get("compared_rows") == 0:
            why = f"{name} shares no stratum with {rival_name}"
        yield f"{rule}, {why}, so no ratio can be taken."
        return
    seen = (
        f"{name} is selected at {percent(worst['selection_rate'])} and {rival_name} at "
        f"{percent(rival['selection_rate'])}: a ratio of"
    )
    if settings["controls"] is not None:
        seen = (
            f"and within {settings['controls']}, {name} against {rival_name} has a pooled ratio of"
        )
    if np.isnan(worst["impact_ratio_low"]) and evidence.estimates is not None:
        yield f"{rule}, and by an estimate, {seen} {number(worst['impact_ratio'])}."
        yield _without_a_verdict(worst, rival, evidence.estimates, settings)
        return
    meaning = f"so these rows cannot tell whether it meets {line}"
    if worst["verdict"] != "unclear":
        meaning = f"which meets {line}" if worst["passes"] else f"which is below {line}"
    elif worst["impact_ratio_low"] >= settings["min_ratio"]:
        meaning = f"which would clear {line} on its own"
    elif worst["impact_ratio"] < settings["min_ratio"]:
        meaning = f"which is below {line} as observed, though these rows cannot rule out chance"
    yield f"{rule}, {seen} {_ratio(worst)}, {meaning}."
    if not settings.get("scores_are_probabilities", True):
        yield (f"Their means are {number(worst['mean_score'])} and {number(rival['mean_score'])}.")
    if not rest["passes"].all():
        yield f"Also below it: {_named(rest[~rest['passes']], sized=False)}."
    elif worst["meets"] and (~rest["is_set_aside"]).sum() > 1:
        yield "No other group that can be judged has a lower ratio."
    if worst.get("shortfall", 0) >= 0.5:
        yield f"The shortfall of {name} is {counted(round(worst['shortfall']), 'selection')}."
    large = ranked[~ranked["is_set_aside"]]
    share = np.average(table["selection_rate"].fillna(0), weights=table["rows"])
    is_lopsided = not _FEW <= round(share, 6) <= 1 - _FEW and settings["controls"] is None
    if is_lopsided and large["reverse_ratio"].notna().any():
        low, high = large.sort_values("reverse_ratio").iloc[[0, -1]].to_dict("records")
        yield (
            f"Counted the other way, {percent(1 - low['selection_rate'])} of "
            f"{group_name(low['group'])} and {percent(1 - high['selection_rate'])} of "
            f"{group_name(high['group'])} are not selected: a ratio of "
            f"{number(low['reverse_ratio'])}."
        )


def _without_a_verdict(
    worst: pd.Series, rival: pd.Series, estimates: pd.DataFrame, settings: dict[str, Any]
) -> str:
    """Give the other estimates, and the labels that would settle it were this one right."""
    text = "Without a random sample of true labels, that is no verdict."
    rates = estimates.pivot(index="estimator", columns="group", values="selection_rate")
    if worst["attribute"] == estimates["attribute"].iloc[0]:
        ratios = (rates[worst["group"]] / rates[rival["group"]]).dropna()
        text += f" By different assumptions the ratio is {span(ratios.min(), ratios.max())}."
    rates, rows = np.array([[g["selection_rate"], g["rows"]] for g in (worst, rival)]).T
    # How far the difference lies from the line, against its error for one label.
    line, shares = settings["min_ratio"], rows.clip(1) / settings["rows"]
    variance = np.array([1, line**2]) @ (rates * (1 - rates) / shares)
    distance = max(abs(rates[0] - line * rates[1]), 1e-9)
    needed = variance * (ndtri([(1 + settings["confidence"]) / 2, _POWER]).sum() / distance) ** 2
    needed = max(needed, 2 * MIN_GROUP / min(*shares, rates.mean(), 1 - rates.mean()))
    if needed > settings["rows"]:
        return f"{text} Even labels for all these rows might not settle it."
    return f"{text} About {float(f'{needed:.2g}'):,.0f} random labels would settle it."


def _about_the_controls(
    large: pd.DataFrame, strata: pd.DataFrame, settings: dict[str, Any]
) -> Iterator[str]:
    if large["overall_ratio"].notna().any():
        lowest = large.loc[large["overall_ratio"].idxmin()]
        text = (
            f"Without the controls, the lowest ratio is {number(lowest['overall_ratio'])}, for "
            f"{group_name(lowest['group'])}"
        )
        share = lowest["explained_share"]
        if lowest["overall_ratio"] < _NO_GAP and not np.isnan(share):
            part = "all" if share >= 0.995 else f"{share:.0%}" if share > 0.005 else "none"
            text += f"; the controls explain {part} of that gap"
        yield f"{text}."
    is_quantity = not settings.get("scores_are_probabilities", True)
    if is_quantity and large["adjusted_mean_difference"].abs().max() > 0:
        row = large.loc[large["adjusted_mean_difference"].abs().idxmax()]
        base = large.loc[large["mean_difference"].abs().idxmin()]
        reach = span(row["adjusted_mean_difference_low"], row["adjusted_mean_difference_high"])
        yield (
            f"The mean of {group_name(row['group'])} minus that of {group_name(base['group'])} is "
            f"{number(row['mean_difference'])} overall, and "
            f"{number(row['adjusted_mean_difference'])} ({reach}) within the strata."
        )
    chances = large["agreement_p_value"].dropna()
    if (chances * len(chances) < 1 - settings["confidence"]).any():
        yield "The strata disagree, and opposite gaps cancel in a pooled ratio."
        surest = strata.sort_values("impact_ratio_high").iloc[0]
        if surest["verdict"] != "fails":
            yield f"The clearest gap is that of {_in_stratum(surest)}."
    failing = strata[strata["verdict"] == "fails"].sort_values("impact_ratio_high")
    if len(failing):
        texts = map(_in_stratum, failing.to_dict("records"))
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


def _in_stratum(row: Any) -> str:
    return f"{group_name(row['group'])} in {row['stratum']!r} ({number(row['impact_ratio'])})"


def _ratio(row: pd.Series) -> str:
    reach = span(row["impact_ratio_low"], row["impact_ratio_high"])
    return f"{number(row['impact_ratio'])} ({reach})"


def _named(table: pd.DataFrame, *, sized: bool = True) -> str:
    texts = []
    for row in table.to_dict("records"):
        size = f" of {counted(row['rows'])}" if sized else ""
        texts.append(f"{group_name(row['group'])} ({percent(row['selection_rate'])}{size})")
    return listing(texts, quote=False, most=_MOST_NAMED)
