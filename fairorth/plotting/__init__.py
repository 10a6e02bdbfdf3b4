"""Plots, as scikit-learn style Display classes. Drawing needs matplotlib."""

from fairorth.plotting._alternatives import AlternativesDisplay
from fairorth.plotting._group_metrics import GroupMetricsDisplay
from fairorth.plotting._periods import PeriodDisplay
from fairorth.plotting._representation import RepresentationDisplay
from fairorth.plotting._sensitivity import SensitivityDisplay
from fairorth.plotting._tradeoff import TradeoffDisplay
from fairorth.plotting._training_curve import TrainingCurveDisplay

__all__ = [
    "AlternativesDisplay",
    "GroupMetricsDisplay",
    "PeriodDisplay",
    "RepresentationDisplay",
    "SensitivityDisplay",
    "TradeoffDisplay",
    "TrainingCurveDisplay",
]
