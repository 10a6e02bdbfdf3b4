"""Put an audit's figures into plain sentences."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from fairorth._audit.evidence import MODEL_INPUT, RAW, TARGET_CODE, Evidence, finest_groups
from fairorth._messages import listing

FOUR_FIFTHS = 0.8
_BLUNT = 0.15  # a chance level above this hides leaks that matter


def number(value: float) -> str:
    if not math.isfinite(value):
        return "n/a"
    if abs(value) >= 1e9 or 0 < abs(value) < 1e-9:
        return f"{value:.3g}" if abs(value) > 1 else "0.000"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3f}"


def span(low: float, high: float) -> str:
    return "" if math.isnan(low) else f"{number(low)} to {number(high)}"


def summary(evidence: Evidence) -> list[str]:
    sentences = [_leakage(evidence)]
    if evidence.certificate:
        sentences.append(str(evidence.certificate))
    if evidence.gaps is not None and evidence.by_group is not None:
        sentences += _gaps(evidence.gaps, finest_groups(evidence.by_group), evidence.settings)
    if evidence.price is not None:
        sentences.append(_price(evidence.price))
    if len(strong := evidence.proxies.query("low > 0.05")):
        sentences.append(
            f"The strongest proxies for the group are {listing(strong['column'][:3])}."
        )
    rows, level = evidence.settings["rows"], 100 * evidence.settings["confidence"]
    return [*sentences, f"Ranges are {level:g}% confidence intervals, from {rows:,} rows."]


def findings(evidence: Evidence) -> Iterator[str]:
    """Yield the results that a reviewer should not miss."""
    strongest = evidence._strongest()
    if (chance := strongest["chance"].min()) > _BLUNT:
        yield f"With groups this small, a leak of up to {chance:.2f} could pass for chance."
    for name in strongest.index.intersection([TARGET_CODE, MODEL_INPUT]):
        budget = evidence.settings["transformer"].get("leakage_budget", 0)
        if strongest["low"][name] > budget + 0.03:
            yield f"{name} leaks clearly more than the budget of {budget:g}."
    if evidence.gaps is not None and "demographic_parity_ratio" in evidence.gaps.index:
        ratio = evidence.gaps.loc["demographic_parity_ratio"]
        if ratio["value"] < FOUR_FIFTHS:
            sure = "clearly" if ratio["high"] < FOUR_FIFTHS else "though within noise"
            yield f"The ratio of selection rates is below the four-fifths line, {sure}."


def _estimate(row: Any, name: str = "value") -> str:
    return f"{number(row[name])} ({span(row['low'], row['high'])})"


def _leakage(evidence: Evidence) -> str:
    strongest = evidence._strongest()
    constraint = evidence.settings["constraint"]
    scope = "" if constraint == "demographic_parity" else f" under {constraint.replace('_', ' ')}"
    text = (
        f"On a scale from 0 (nothing) to 1 (everything), the input columns reveal "
        f"{_estimate(strongest.loc[RAW], 'leakage')} of the group{scope}."
    )
    if TARGET_CODE in strongest.index:
        code = strongest.loc[TARGET_CODE]
        verdict = "within" if code["leakage"] <= code["chance"] else "above"
        text += (
            f" The representation z_T reveals {_estimate(code, 'leakage')}, which is {verdict} "
            f"what chance gives on these rows ({number(code['chance'])})."
        )
    if MODEL_INPUT in strongest.index:
        bypass = _estimate(strongest.loc[MODEL_INPUT], "leakage")
        text += f" With the features that bypass it, the model sees {bypass}."
    return text


def _gaps(gaps: pd.DataFrame, groups: pd.DataFrame, settings: dict[str, Any]) -> Iterator[str]:
    if "selection_rate" not in groups:
        yield (
            "Mean predictions differ between groups by up to "
            f"{_estimate(gaps.loc['mean_prediction_difference'])}, and mean absolute errors by up "
            f"to {_estimate(gaps.loc['mean_absolute_error_difference'])}."
        )
        return
    ranked = groups.sort_values("selection_rate", kind="stable")
    lowest, highest = ranked.iloc[0], ranked.iloc[-1]
    yield (
        f"The model predicts {settings['pos_label']!r} for {highest['selection_rate']:.1%} of "
        f"{highest['group']!r} and {lowest['selection_rate']:.1%} of {lowest['group']!r}: a "
        f"parity gap of {_estimate(gaps.loc['demographic_parity_difference'])}."
    )
    if not math.isnan((ratio := gaps.loc["demographic_parity_ratio"])["value"]):
        verdict = "these rows cannot tell whether it meets the four-fifths line"
        if ratio["low"] >= FOUR_FIFTHS or ratio["high"] < FOUR_FIFTHS:
            verdict = (
                f"it is {'above' if ratio['low'] >= FOUR_FIFTHS else 'below'} the four-fifths line"
            )
        yield f"The ratio of those rates is {_estimate(ratio)}, so {verdict}."
    if not math.isnan((odds := gaps.loc["equalized_odds_difference"])["value"]):
        yield f"Error rates differ by up to {_estimate(odds)}: the equalized odds gap."


def _price(price: pd.DataFrame) -> str:
    quality, gap = price.iloc[0], price.iloc[1]
    change = span(quality["change_low"], quality["change_high"])
    first, second = (str(row.name).replace("_", " ") for row in (quality, gap))
    return (
        f"From the baseline to this model, {first} goes from {number(quality['baseline'])} to "
        f"{number(quality['model'])} (a change of {change}), "
        f"and the {second} from {number(gap['baseline'])} to {number(gap['model'])}."
    )
