"""Measures of a fitted model: leakage, certificates, curves, and scorers for searches."""

# Saved searches refer to these classes here, whichever file defines them.
from fairorth.metrics._scorers import FairlearnScorer as FairlearnScorer
from fairorth.metrics._scorers import LeakageScorer as LeakageScorer
from fairorth.metrics._scorers import _GapScorer as _GapScorer
from fairorth.metrics._scorers import (
    demographic_parity_score,
    equalized_odds_score,
    make_fairlearn_scorer,
)
from fairorth.metrics._selection import BestWithin as BestWithin

__all__ = ["demographic_parity_score", "equalized_odds_score", "make_fairlearn_scorer"]
