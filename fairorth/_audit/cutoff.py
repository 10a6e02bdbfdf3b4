"""Turn scores into decisions."""

from dataclasses import dataclass

import numpy as np

_ROUNDING = 1e-9  # of a running sum of shares


@dataclass(frozen=True)
class Cutoff:
    """Where scores were cut. Rows with equal scores always get the same decision."""

    rule: str  # "threshold", "selection_rate" or "median"
    score: float
    ties: int  # rows with exactly that score
    ties_selected: bool
    selected_share: float

    def selects(self, scores: np.ndarray) -> np.ndarray:
        return scores >= self.score if self.ties_selected else scores > self.score


def find_cutoff(
    scores: np.ndarray, weights: np.ndarray, threshold: float | None, selection_rate: float | None
) -> Cutoff:
    """Cut from `threshold` up, as near to `selection_rate` as ties allow, or above the median."""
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
    return Cutoff(rule, float(score), int(tied.sum()), bool(inclusive), float(share))


def _shares_from_the_top(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct scores, highest first, and the share that scores at least each."""
    values, codes = np.unique(scores, return_inverse=True)
    return values[::-1], np.bincount(codes, weights)[::-1].cumsum() / weights.sum()
