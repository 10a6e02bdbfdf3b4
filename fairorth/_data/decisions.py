"""From a column of scores or labels to who is selected.

Audits, curves, scorers and classifiers all decide here, so one model has one impact ratio at one
rate. To be selected always means to get the favourable decision.
"""

from dataclasses import dataclass, replace

import numpy as np

_ROUNDING = 1e-9  # of a running sum of shares


@dataclass(frozen=True)
class Cutoff:
    """Where scores are cut. Rows with equal scores always get the same decision."""

    rule: str  # "threshold", "selection_rate" or "median"
    score: float
    ties: int  # rows with exactly that score, among those that the cut-off was found on
    ties_selected: bool
    selected_share: float  # of those rows
    lower_is_better: bool = False

    def selects(self, scores: np.ndarray) -> np.ndarray:
        better = scores < self.score if self.lower_is_better else scores > self.score
        return better | (scores == self.score) if self.ties_selected else better


def find_cutoff(
    scores: np.ndarray,
    weights: np.ndarray,
    threshold: float | None = None,
    selection_rate: float | None = None,
    *,
    lower_is_better: bool = False,
    counts: np.ndarray | int = 1,
) -> Cutoff:
    """Select the scores that are at least as good as `threshold`, or else the best ones.

    Those come as near to `selection_rate` as ties allow. With neither, they beat the median.
    """
    if lower_is_better:
        negated = None if threshold is None else -threshold
        mirrored = find_cutoff(-scores, weights, negated, selection_rate, counts=counts)
        return replace(mirrored, score=-mirrored.score, lower_is_better=True)
    if threshold is not None:
        rule, score, inclusive = "threshold", threshold, True
    elif selection_rate is not None:
        values, from_top = _shares_from_the_top(scores, weights)
        last = np.searchsorted(from_top[:-1], selection_rate - _ROUNDING)
        without = from_top[last - 1] if last else 0.0
        inclusive = from_top[last] - selection_rate <= selection_rate - without + _ROUNDING
        rule, score = "selection_rate", values[last]
    else:
        values, from_top = _shares_from_the_top(scores, weights)
        middle = values[np.searchsorted(from_top, [0.5 - _ROUNDING, 0.5 + _ROUNDING])]
        rule, score, inclusive = "median", middle.mean(), False
    tied = scores == score
    share = np.average((scores > score) | (tied & inclusive), weights=weights)
    return Cutoff(rule, float(score), int(np.sum(tied * counts)), bool(inclusive), float(share))


def _shares_from_the_top(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct scores, highest first, and the share that scores at least each."""
    values, codes = np.unique(scores, return_inverse=True)
    return values[::-1], np.bincount(codes, weights)[::-1].cumsum() / weights.sum()
