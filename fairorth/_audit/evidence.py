"""The measurements behind an audit, before they are put into words."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from fairorth.metrics._certificate import Certificate

RAW, TARGET_CODE, SENSITIVE_CODE, MODEL_INPUT = "raw features", "z_T", "z_S", "z_T and bypass"
OF_SCORES = ("auc", "calibration_gap")  # the metrics that judge scores rather than decisions


@dataclass(frozen=True, repr=False, eq=False)
class Evidence:
    """The tables of an `AuditReport`, which documents them."""

    leakage: pd.DataFrame | None
    certificate: Certificate | None
    why_no_certificate: str | None
    by_group: pd.DataFrame | None
    gaps: pd.DataFrame | None
    proxies: pd.DataFrame | None
    price: pd.DataFrame | None
    settings: dict[str, Any]
    impact: pd.DataFrame | None = field(default=None, kw_only=True)
    price_by_group: pd.DataFrame | None = field(default=None, kw_only=True)
    by_period: pd.DataFrame | None = field(default=None, kw_only=True)
    by_stratum: pd.DataFrame | None = field(default=None, kw_only=True)
    estimates: pd.DataFrame | None = field(default=None, kw_only=True)
    proof: pd.DataFrame | None = field(default=None, kw_only=True)
    alternatives: pd.DataFrame | None = field(default=None, kw_only=True)
    _about_the_probes: list[str] = field(default_factory=list, kw_only=True)  # among the warnings


def strongest_probes(leakage: pd.DataFrame) -> pd.DataFrame:
    """Return, per representation, the highest leakage and limits of any probe."""
    return leakage.groupby("representation", sort=False).max()


def finest_groups(by_group: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the intersections, or else of the first attribute."""
    return by_group[by_group["attribute"] == by_group["attribute"].iloc[0]]


def metrics_in(by_group: pd.DataFrame) -> list[str]:
    return [name.removesuffix("_low") for name in by_group if name.endswith("_low")]
