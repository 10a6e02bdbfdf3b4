"""Where saved searches look for `leakage_score`."""

from fairorth._measures.scorers import LeakageScorer, Scorer, leakage_score, make_leakage_scorer

__all__ = ["LeakageScorer", "Scorer", "leakage_score", "make_leakage_scorer"]
