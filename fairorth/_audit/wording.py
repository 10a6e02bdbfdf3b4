"""Write an audit's numbers, and the sentences that follow its verdicts."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd

from fairorth._audit.evidence import MODEL_INPUT, RAW, TARGET_CODE, Evidence, strongest_probes
from fairorth._audit.terms import FOUR_FIFTHS
from fairorth._utils.messages import listing

_BLUNT = 0.15  # a chance level above this hides leaks that matter
_SLACK = 0.03  # by which a balanced output may exceed its budget on fresh rows
_IN_PLAIN_WORDS = {TARGET_CODE: "The fair transformer's output", MODEL_INPUT: "The model's input"}
_BOTH_RATES = ("selection_rate_baseline", "selection_rate_model")
_PROXY = 0.05  # the leakage from which a column is worth naming


def number(value: float) -> str:
    if not math.isfinite(value):
        return "n/a"
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-9:
        return f"{value:.3g}" if abs(value) > 1 else "0.000"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"


def percent(value: float) -> str:
    return f"{value:.1%}" if math.isfinite(value) else "n/a"


def span(low: float, high: float, write: Callable[[float], str] = number) -> str:
    if math.isnan(low):
        return ""
    return f"{write(low)} or more" if math.isinf(high) else f"{write(low)} to {write(high)}"


def estimate(row: Any, name: str = "value") -> str:
    return f"{number(row[name])} ({span(row['low'], row['high'])})"


def counted(n: int, noun: str = "row") -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def group_name(label: Any) -> str:
    """Name a group so that a code such as 2 is not taken for a figure."""
    return repr(label) if isinstance(label, str) else f"Group {label}"


def the_line(min_ratio: float) -> str:
    return "the four-fifths line" if min_ratio == FOUR_FIFTHS else f"the line of {min_ratio:g}"


def about_the_decisions(evidence: Evidence) -> Iterator[str]:
    impact = evidence.impact
    if impact is None:
        return
    yield about_the_selected(evidence.settings)
    if evidence.price is not None and evidence.price_by_group is not None:
        by_group = evidence.price_by_group.assign(small=impact["small"] | impact["excluded"])
        yield _price(evidence.price, by_group)
        yield _winners(by_group)
    if evidence.by_period is not None:
        yield from _periods(evidence.by_period, evidence.settings["min_ratio"])
    if evidence.by_group is not None:
        yield from _partial_outcomes(evidence.settings)
    if evidence.settings.get("estimated_groups"):
        yield from _estimated(evidence.settings["estimated_groups"])


def _partial_outcomes(settings: dict[str, Any]) -> Iterator[str]:
    n_known, n_rows = settings["rows_with_an_outcome"], settings["rows"]
    if 0 < n_known < n_rows:
        yield (
            f"Selection rates use all {n_rows:,} rows. Error rates use the {n_known:,} that have "
            "an outcome, and describe only people like those."
        )


def _estimated(facts: dict[str, Any]) -> Iterator[str]:
    if facts["verified"]:
        yield (
            f"The groups are estimated from probabilities, and corrected by the true group of "
            f"{counted(facts['labelled_rows'])}. Those must be a random sample of all rows."
        )
    if facts["hardly_found"]:
        yield (
            f"The probabilities can hardly find {listing(facts['hardly_found'])}, so only true "
            "labels can say how they fare."
        )
    if facts["rows_without_probabilities"]:
        yield f"Probabilities are missing in {counted(facts['rows_without_probabilities'])}."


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
    if evidence.proxies is not None and (evidence.proxies["low"] > _PROXY).any():
        columns = listing(evidence.proxies.query(f"low > {_PROXY}")["column"][:3])
        sentences["proxies"] = f"The strongest proxies for the group are {columns}."
    return sentences


def _is_certified_score(evidence: Evidence) -> bool:
    return bool(evidence.certificate) and evidence.settings["transformer"].get("output") == "score"


def about_the_selected(settings: dict[str, Any]) -> str:
    return f"Selected means {selection(settings)}"


def about_the_rows(settings: dict[str, Any]) -> str:
    text = counted(settings["rows"])
    if settings["persons"] is not None:
        text += f" of {counted(settings['persons'], 'person')}"
    if settings["weighted"]:
        text += f", weighted, with an effective size of {settings['effective_rows']:,.0f}"
    return text


def about_the_ranges(settings: dict[str, Any]) -> str:
    level = 100 * settings["confidence"]
    text = (
        f"Ranges are {level:g}% confidence intervals, from {about_the_rows(settings)}. For an "
        "impact ratio, each end on its own has at least that confidence."
    )
    if settings["weighted"] or settings["persons"]:
        text += " They assume that nobody weighs far more than the heaviest person in these rows."
    return text


def favoured(settings: dict[str, Any], which: str = "cutoff") -> str:
    """Say what counts as selected, under the model's cut-off or the baseline's."""
    cutoff = settings[which]
    if cutoff is None:
        return f"a decision of {either(settings['pos_label'])}"
    up_to, beyond = "of at least", "above"
    if cutoff["lower_is_better"]:
        up_to, beyond = "of at most", "under"
    score = f"{cutoff['score']:.6g}"
    if cutoff["rule"] == "median":
        score = f"the median of {score}"
    return f"a score {up_to if cutoff['ties_selected'] else beyond} {score}"


def either(labels: Any) -> str:
    return " or ".join(map(repr, labels if isinstance(labels, list) else [labels]))


def selection(settings: dict[str, Any], which: str = "cutoff") -> str:
    """Complete "Selected means"."""
    cutoff = settings[which]
    if cutoff is None:
        return f"{favoured(settings, which)}."
    tied = f"{counted(cutoff['ties'])} tie at the cut-off, and "
    ties = "No rows tie at the cut-off."
    if cutoff["ties"] == 1:
        ties = "1 row lies on the cut-off."
    elif cutoff["ties"]:
        ties = tied + ("all are selected." if cutoff["ties_selected"] else "none is selected.")
    return f"{favoured(settings, which)}, which {percent(cutoff['selected_share'])} have. {ties}"


def bluntness(leakage: pd.DataFrame) -> list[str]:
    chance = strongest_probes(leakage)["chance"].min()
    leak = "any leak" if chance >= 1 else f"a leak of up to {chance:.2f}"
    return [f"With groups this small, {leak} could pass for chance."] if chance > _BLUNT else []


def concerns(evidence: Evidence) -> Iterator[str]:
    """Yield the results that a reviewer should not miss."""
    if evidence.leakage is not None:
        strongest = strongest_probes(evidence.leakage)
        yield from bluntness(evidence.leakage)
        proved = strongest["low"].filter([TARGET_CODE, MODEL_INPUT]).to_dict()
        if evidence.certificate and _is_certified_score(evidence):  # its budget is for cut-offs
            proved = {TARGET_CODE: evidence.certificate.by_pair.eval("observed - margin").max()}
        for name, leakage in proved.items():
            fitted, measured = evidence.settings["transformer"], evidence.settings["constraint"]
            budget, constraint = fitted.get("leakage_budget", 0), fitted.get("constraint", measured)
            if constraint == measured and leakage > budget + _SLACK:
                what = _IN_PLAIN_WORDS[name]
                yield f"{what} leaks clearly more than the budget of {budget:g}."
    if evidence.price is not None and "auc" in evidence.price.index:
        before, after, _, _, high = evidence.price.loc["auc"]
        if high < 0 and after - 0.5 < (before - 0.5) / 2:
            yield (
                f"AUC falls from {number(before)} to {number(after)}, where 0.5 is a coin toss: "
                "most of the baseline's power to rank people is lost."
            )
    if evidence.settings.get("outcomes_follow_the_decision"):
        yield (
            "Whether a row has an outcome depends on its decision, so true and false positive "
            "rates say little or nothing. Compare the groups' precision instead."
        )
    for table, when in [
        (evidence.by_stratum, " in some strata"),
        (evidence.by_period, " in some periods"),
        (evidence.impact, ""),
    ]:
        if table is not None and (table["verdict"] == "fails").any():
            names = table["attribute"][table["verdict"] == "fails"].unique()
            line = the_line(evidence.settings["min_ratio"])
            yield f"An impact ratio is clearly below {line}{when} for {listing(names)}."


def about_the_errors(gaps: pd.DataFrame, without_small: bool) -> Iterator[str]:
    templates = {
        "mean_prediction_difference": "Mean predictions differ between groups by up to {}.",
        "mean_absolute_error_difference": "Mean absolute errors differ by up to {}.",
        "equalized_odds_difference": "Error rates differ by up to {}: the equalized odds gap.",
    }
    for name, template in templates.items():
        if not math.isnan(gaps["value"].get(name, math.nan)):
            yield template.format(estimate(gaps.loc[name]) + _aside(without_small))


def _aside(without_small: bool) -> str:
    return ", small groups aside" if without_small else ""


def _price(price: pd.DataFrame, by_group: pd.DataFrame) -> str:
    def moves(name: str) -> str:
        row = price.loc[name]
        change = span(row["change_low"], row["change_high"])
        words = "AUC" if name == "auc" else name.replace("_", " ")
        text = f"{words} from {number(row['baseline'])} to {number(row['model'])}"
        return f"{text} (a change of {change})" if change else text

    told = ["auc", "accuracy", "mean_absolute_error", "mean_prediction_difference"]
    texts = [moves(name) for name in told if name in price.index]
    rates = by_group[~by_group["small"]].groupby("attribute")[list(_BOTH_RATES)]
    before, after = map(number, (rates.max() - rates.min()).max())
    aside = _aside(by_group["small"].any())
    texts.append(f"the largest gap in selection rate from {before} to {after}{aside}")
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

    failing = table[table["verdict"] == "fails"]
    if len(failing):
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
