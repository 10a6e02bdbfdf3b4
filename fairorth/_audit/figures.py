"""Write numbers, in sentences and in tables alike."""

import math
from collections.abc import Callable
from typing import Any

from fairorth._audit.impact import FOUR_FIFTHS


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
