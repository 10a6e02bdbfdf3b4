"""Write an audit's numbers, and the phrases that several parts of a report share."""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import pandas as pd

FOUR_FIFTHS = 0.8
_QUOTED = r"(?<!\w)'[^']*'(?!\w)|\"[^\"]*\""
# Our messages say what was found, and then what to do: in the imperative, or with an argument.
_ORDERS = (
    "check|choose|drop|fill|follow|give|merge|name|pass|refit|rename|replace|resample|restore|see"
)
_ADVICE = re.compile(
    rf"^((if|to|for) [^,]*, )?({_ORDERS}|send|set|spell|split|use|audit|preprocess) |[a-z]=", re.I
)


def without_advice(message: str) -> str:
    """Leave out the clauses of a message that tell a programmer what to do. The first one stays."""
    masked = re.sub(_QUOTED, lambda quoted: "_" * len(quoted[0]), message)  # the user's own words
    starts = [0, *(end.end() for end in re.finditer("[.;] ", masked)), len(message)]
    clauses = [slice(*ends) for ends in pairwise(starts)]
    kept = [message[own] for own in clauses if own.start == 0 or not _ADVICE.search(masked[own])]
    return (
        re.sub(r"; (?=[A-Z]|$)", ". ", "".join(kept)).replace(" of sensitive_features", "").strip()
    )


def is_a_flag(settings: dict[str, Any]) -> bool:
    return bool((settings["cutoff"] or settings)["lower_is_better"])


def by_what_happened(by_group: pd.DataFrame, settings: dict[str, Any]) -> pd.DataFrame:
    """Where being selected means not being flagged, name the error rates for that."""
    if not is_a_flag(settings) or "true_positive_rate" not in by_group:
        return by_group
    table = by_group.copy()
    columns = ["true_positive_rate", "true_positive_rate_low", "true_positive_rate_high"]
    table[columns] = 1 - table[columns].to_numpy()[:, [0, 2, 1]]
    names = table.columns.str.replace("true_positive_rate", "wrongly_flagged")
    return table.set_axis(names.str.replace("false_positive_rate", "wrongly_cleared"), axis=1)


def coverage(settings: dict[str, Any]) -> list[str]:
    """Say which rows the figures of quality cover, unless that is all or none."""
    n_known, n_rows = settings["rows_with_an_outcome"], settings["rows"]
    text = (
        f"Precision, accuracy and error rates cover only the {n_known:,} of {counted(n_rows)} that "
        "have an outcome, and describe only people like those."
    )
    return [text] if 0 < n_known < n_rows else []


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
