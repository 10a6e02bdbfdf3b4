"""Where saved searches look for `leakage_score`."""

from fairorth._measures.scorers import LeakageScorer

__all__ = ["LeakageScorer"]
