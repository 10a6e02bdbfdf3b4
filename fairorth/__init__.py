"""Fair representations for scikit-learn pipelines, with a certificate."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairorth import metrics
from fairorth._audit.audit import audit, audit_predictions
from fairorth._audit.report import AuditReport
from fairorth._model.persistence.paths import alias_moved_modules
from fairorth._postprocessing.classifier import FairDecisionClassifier
from fairorth._preprocessing.fair_score import FairScoreTransformer
from fairorth._preprocessing.orthogonal import OrthogonalFairTransformer
from fairorth._version import __version__
from fairorth.exceptions import CollapseWarning, FairnessWarning, InputWarning, RequirementError
from fairorth.metrics._certificate import Certificate, certify
from fairorth.metrics._explanations import describe_cells, explain_scores
from fairorth.metrics._leakage import Leakage, measure_leakage
from fairorth.metrics._reasons import explain_decisions
from fairorth.metrics._scorers import leakage_score, make_leakage_scorer
from fairorth.metrics._selection import best_within
from fairorth.metrics._tradeoff import TradeoffCurve, tradeoff_curve

if TYPE_CHECKING:
    from fairorth import baselines, datasets, networks, plotting

# Imported on first use, so that serving a model needs neither torch nor their time.
_SUBMODULES = ("baselines", "datasets", "networks", "plotting")

__all__ = [
    "AuditReport",
    "Certificate",
    "CollapseWarning",
    "FairDecisionClassifier",
    "FairScoreTransformer",
    "FairnessWarning",
    "InputWarning",
    "Leakage",
    "OrthogonalFairTransformer",
    "RequirementError",
    "TradeoffCurve",
    "__version__",
    "audit",
    "audit_predictions",
    "baselines",
    "best_within",
    "certify",
    "datasets",
    "describe_cells",
    "explain_decisions",
    "explain_scores",
    "leakage_score",
    "make_leakage_scorer",
    "measure_leakage",
    "metrics",
    "networks",
    "plotting",
    "tradeoff_curve",
]


alias_moved_modules()


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
