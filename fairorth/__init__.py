"""Fair representations for scikit-learn pipelines, with a certificate."""

from fairorth import baselines, datasets, metrics, networks, plotting
from fairorth._audit.audit import audit
from fairorth._audit.report import AuditReport
from fairorth._estimator.transformer import OrthogonalFairTransformer
from fairorth._evaluation.cells import describe_cells
from fairorth._evaluation.certificate import Certificate, certify
from fairorth._evaluation.leakage import Leakage, measure_leakage
from fairorth._evaluation.scorers import leakage_score, make_leakage_scorer
from fairorth._evaluation.selection import best_within
from fairorth._evaluation.tradeoff import TradeoffCurve, tradeoff_curve
from fairorth._version import __version__
from fairorth.exceptions import CollapseWarning, FairnessWarning, InputWarning

__all__ = [
    "AuditReport",
    "Certificate",
    "CollapseWarning",
    "FairnessWarning",
    "InputWarning",
    "Leakage",
    "OrthogonalFairTransformer",
    "TradeoffCurve",
    "__version__",
    "audit",
    "baselines",
    "best_within",
    "certify",
    "datasets",
    "describe_cells",
    "leakage_score",
    "make_leakage_scorer",
    "measure_leakage",
    "metrics",
    "networks",
    "plotting",
    "tradeoff_curve",
]
