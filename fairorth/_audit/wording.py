"""Write an audit's numbers, and the phrases that several parts of a report share."""

import math
from collections.abc import Callable
from typing import Any

FOUR_FIFTHS = 0.8


def number(value: float) -> str:
    if not math.isfinite(value):
        return "n/a"
    if abs(value) >= 1e9:
        return f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.3f}"


def percent(value: float) -> str:
    return f"{value:z.1%}" if math.isfinite(value) else "n/a"


def span(low: float, high: float, write: Callable[[float], str] = number) -> str:
    if math.isnan(low) or math.isnan(high):
        return ""
    return f"{write(low)} or more" if math.isinf(high) else f"{write(low)} to {write(high)}"


def counted(n: int, noun: str = "row") -> str:
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def group_name(label: Any) -> str:
    """Name a group so that a code such as 2 is not taken for a figure."""
    return repr(label) if isinstance(label, str) else f"Group {label}"


def the_line(min_ratio: float) -> str:
    return "the four-fifths line" if min_ratio == FOUR_FIFTHS else f"the line of {min_ratio:g}"


def either(labels: Any) -> str:
    return " or ".join(map(repr, labels if isinstance(labels, list) else [labels]))


def the_rows(settings: dict[str, Any]) -> str:
    text = counted(settings["rows"])
    if settings["persons"] is not None:
        text += f" of {counted(settings['persons'], 'person')}"
    if settings["weighted"]:
        text += f", weighted, with an effective size of {settings['effective_rows']:,.0f}"
    return text


def favoured(cutoff: dict[str, Any] | None, pos_label: Any) -> str:
    """Say what counts as selected."""
    if cutoff is None:
        return f"a decision of {either(pos_label)}"
    up_to, beyond = "of at least", "above"
    if cutoff["lower_is_better"]:
        up_to, beyond = "of at most", "under"
    score = f"{cutoff['score']:.6g}"
    if cutoff["rule"] == "median":
        score = f"the median of {score}"
    return f"a score {up_to if cutoff['ties_selected'] else beyond} {score}"


def selection(cutoff: dict[str, Any] | None, pos_label: Any) -> str:
    """Complete "Selected means"."""
    text = favoured(cutoff, pos_label)
    if cutoff:
        text += f", which {percent(cutoff['selected_share'])} have"
    if cutoff and cutoff["ties"] > 1:
        fate = "all are" if cutoff["ties_selected"] else "none is"
        text += f". {counted(cutoff['ties'])} tie at the cut-off, and {fate} selected"
    return f"{text}."
