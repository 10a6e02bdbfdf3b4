"""Put an audit's figures, beyond the verdicts, into plain sentences."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.audited import are_tiny
from fairorth._audit.evidence import (
    MODEL_INPUT,
    RAW,
    TARGET_CODE,
    Evidence,
    strongest_probes,
)
from fairorth._audit.figures import counted, estimate, group_name, number, percent, span, the_line
from fairorth._messages import listing

_BLUNT = 0.15  # a chance level above this hides leaks that matter
_SLACK = 0.03  # by which a balanced output may exceed its budget on fresh rows
_PROXY = 0.05  # the leakage from which a column is worth naming


def about_the_decisions(evidence: Evidence) -> Iterator[str]:
    if (impact := evidence.impact) is None:
        return
    yield _selected(evidence.settings)
    if evidence.price is not None and evidence.price_by_group is not None:
        tiny = impact.groupby("attribute")["effective_rows"].transform(are_tiny)
        by_group = evidence.price_by_group.assign(small=tiny | impact["excluded"])
        yield _price(evidence.price, by_group)
        yield _winners(by_group)
    if evidence.by_period is not None:
        yield from _periods(evidence.by_period, evidence.settings["min_ratio"])


def about_the_inputs(evidence: Evidence) -> dict[str, str]:
    """Return a sentence for each table that concerns the features rather than the decisions."""
    sentences = {}
    if evidence.leakage is not None:
        sentences["leakage"] = _leakage(evidence.leakage, evidence.settings["constraint"])
    if _is_certified_score(evidence):
        sentences["leakage"] += (
            " A score is balanced at its cut-offs only. A probe may also pick narrow bands of it, "
            "and so find more than the certificate allows; so could a flexible model trained on it."
        )
    if evidence.certificate:
        sentences["certificate"] = str(evidence.certificate)
    if evidence.proxies is not None and len(strong := evidence.proxies.query(f"low > {_PROXY}")):
        columns = listing(strong["column"][:3])
        sentences["proxies"] = f"The strongest proxies for the group are {columns}."
    return sentences


def _is_certified_score(evidence: Evidence) -> bool:
    return bool(evidence.certificate) and evidence.settings["transformer"].get("output") == "score"


def leads(evidence: Evidence) -> dict[str, str]:
    """Return the sentences of the summary that head a table, by that table."""
    return {"impact": _selected(evidence.settings), **about_the_inputs(evidence)}


def _selected(settings: dict[str, Any]) -> str:
    return f"Selected means {selection(settings['cutoff'], settings['pos_label'])}"


def about_the_rows(settings: dict[str, Any]) -> str:
    text = counted(settings["rows"])
    if settings["persons"] is not None:
        text += f" of {counted(settings['persons'], 'person')}"
    if settings["weighted"]:
        text += f", weighted, with an effective size of {settings['effective_rows']:,.0f}"
    return text


def about_the_ranges(settings: dict[str, Any]) -> str:
    level = 100 * settings["confidence"]
    return f"Ranges are {level:g}% confidence intervals, from {about_the_rows(settings)}."


def selection(cutoff: dict[str, Any] | None, pos_label: Any) -> str:
    """Complete "Selected means"."""
    if cutoff is None:
        return f"a decision of {pos_label!r}."
    score = f"{cutoff['score']:.6g}"
    if cutoff["rule"] == "median":
        score = f"the median, {score}"
    rule = f"of at least {score}" if cutoff["ties_selected"] else f"above {score}"
    tied = f"{counted(cutoff['ties'])} tie at the cut-off, and "
    ties = "No rows tie at the cut-off."
    if cutoff["ties"] == 1:
        ties = "1 row lies on the cut-off."
    elif cutoff["ties"]:
        ties = tied + ("all are selected." if cutoff["ties_selected"] else "none is selected.")
    return f"a score {rule}, which {percent(cutoff['selected_share'])} have. {ties}"


def concerns(evidence: Evidence) -> Iterator[str]:
    """Yield the results that a reviewer should not miss."""
    if evidence.leakage is not None:
        strongest = strongest_probes(evidence.leakage)
        if (chance := strongest["chance"].min()) > _BLUNT:
            leak = "any leak" if chance >= 1 else f"a leak of up to {chance:.2f}"
            yield f"With groups this small, {leak} could pass for chance."
        proved = strongest["low"].filter([TARGET_CODE, MODEL_INPUT]).to_dict()
        if evidence.certificate and _is_certified_score(evidence):  # its budget is for cut-offs
            proved = {TARGET_CODE: evidence.certificate.by_pair.eval("observed - margin").max()}
        for name, leakage in proved.items():
            fitted, measured = evidence.settings["transformer"], evidence.settings["constraint"]
            budget, constraint = fitted.get("leakage_budget", 0), fitted.get("constraint", measured)
            if constraint == measured and leakage > budget + _SLACK:
                yield f"{name} leaks clearly more than the budget of {budget:g}."
    if evidence.price is not None and "auc" in evidence.price.index:
        before, after, _, _, high = evidence.price.loc["auc"]
        if high < 0 and after - 0.5 < (before - 0.5) / 2:
            yield (
                f"AUC falls from {number(before)} to {number(after)}, where 0.5 is a coin toss: "
                "most of the baseline's power to rank people is lost."
            )
    for table, when in [(evidence.by_period, " in some periods"), (evidence.impact, "")]:
        if table is not None and len(failing := table.query("verdict == 'fails'")):
            line, names = the_line(evidence.settings["min_ratio"]), failing["attribute"].unique()
            yield f"An impact ratio is clearly below {line}{when} for {listing(names)}."


def about_the_errors(gaps: pd.DataFrame, small: np.ndarray) -> Iterator[str]:
    templates = {
        "mean_prediction_difference": "Mean predictions differ between groups by up to {}.",
        "mean_absolute_error_difference": "Mean absolute errors differ by up to {}.",
        "equalized_odds_difference": "Error rates differ by up to {}: the equalized odds gap.",
    }
    for name, template in templates.items():
        if not math.isnan(gaps["value"].get(name, math.nan)):
            yield template.format(estimate(gaps.loc[name]) + _aside(small))


def _aside(small: Any) -> str:
    return ", small groups aside" if small.any() else ""


def _price(price: pd.DataFrame, by_group: pd.DataFrame) -> str:
    def moves(name: str) -> str:
        row = price.loc[name]
        change = span(row["change_low"], row["change_high"])
        words = "AUC" if name == "auc" else name.replace("_", " ")
        text = f"{words} from {number(row['baseline'])} to {number(row['model'])}"
        return f"{text} (a change of {change})" if change else text

    told = ["auc", "accuracy", "mean_absolute_error", "mean_prediction_difference"]
    texts = [moves(name) for name in told if name in price.index]
    finest = by_group[by_group["attribute"] == by_group["attribute"].iloc[-1]]
    rates = finest[~finest["small"]].filter(like="selection_rate")
    before, after = map(number, rates.max() - rates.min())
    texts.append(
        f"the largest gap in selection rate from {before} to {after}{_aside(finest['small'])}"
    )
    return f"Against the baseline: {'; '.join(texts)}."


def _winners(table: pd.DataFrame) -> str:
    """Name the groups whose selection rate rises and falls most."""
    if not (table["gained"].any() or table["lost"].any()):
        return "Everyone gets the same decision as from the baseline."
    table = table.assign(change=table["selection_rate_model"] - table["selection_rate_baseline"])
    ranked = table[~table["small"]].sort_values("change", kind="stable")
    texts = [
        f"{group_name(row['group'])} {verb} most, "
        f"from {percent(row['selection_rate_baseline'])} selected to "
        f"{percent(row['selection_rate_model'])} "
        f"({counted(row['gained'])} in, {row['lost']:,} out)."
        for verb, sign, rows in [("gains", 1, ranked[-1:]), ("loses", -1, ranked[:1])]
        for row in rows.to_dict("records")
        if sign * row["change"] > 0
    ]
    return " ".join(texts) or "Some decisions change, but no sizeable group's selection rate does."


def _periods(table: pd.DataFrame, min_ratio: float) -> Iterator[str]:
    def where(rows: pd.DataFrame) -> str:
        periods = rows.groupby("attribute", sort=False)["period"].unique()
        return "; ".join(
            f"{name} in {listing(labels, quote=False, most=4)}" for name, labels in periods.items()
        )

    if len(failing := table.query("verdict == 'fails'")):
        yield f"Period by period, these fail: {where(failing)}."
    else:
        yield f"In no single period does a group clearly fail {the_line(min_ratio)}."
    if table["pooled"].any():
        yield f"Periods too small to judge alone were pooled: {where(table[table['pooled']])}."


def _leakage(leakage: pd.DataFrame, constraint: str) -> str:
    strongest = strongest_probes(leakage)
    scope = "" if constraint == "demographic_parity" else f" under {constraint.replace('_', ' ')}"
    text = (
        f"On a scale from 0 (nothing) to 1 (everything), the input columns reveal "
        f"{estimate(strongest.loc[RAW], 'leakage')} of the group{scope}."
    )
    if TARGET_CODE in strongest.index:
        code = strongest.loc[TARGET_CODE]
        side = "within" if code["leakage"] <= code["chance"] else "above"
        verdict = f"which is {side} what chance gives on these rows ({number(code['chance'])})"
        text += (
            f" What the fair transformer passes on, called z_T, reveals "
            f"{estimate(code, 'leakage')}, "
            f"{verdict if code['chance'] < 1 else 'but the smallest groups are too small to tell'}."
        )
    if MODEL_INPUT in strongest.index:
        bypass = estimate(strongest.loc[MODEL_INPUT], "leakage")
        text += f" With the features that bypass it, the model sees {bypass}."
    return text
