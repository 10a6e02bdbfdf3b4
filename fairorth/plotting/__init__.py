"""Plots, as scikit-learn style Display classes. Drawing needs matplotlib."""

from fairorth.plotting._decisions import AlternativesDisplay, GroupMetricsDisplay, PeriodDisplay
from fairorth.plotting._networks import RepresentationDisplay, TrainingCurveDisplay
from fairorth.plotting._searches import SensitivityDisplay, TradeoffDisplay

__all__ = [
    "AlternativesDisplay",
    "GroupMetricsDisplay",
    "PeriodDisplay",
    "RepresentationDisplay",
    "SensitivityDisplay",
    "TradeoffDisplay",
    "TrainingCurveDisplay",
]
