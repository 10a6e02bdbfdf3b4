"""From a column of scores or labels to who is selected.

Audits, curves, scorers and classifiers all decide here, so one model has one impact ratio at one
rate. To be selected always means to get the favourable decision.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.comparisons import GroupedRows
from fairorth._data.levels import key_of
from fairorth._data.target import Target
from fairorth._stats.ratios import Ratios, SelectionRates, impact_ratios, pooled_impact_ratios
from fairorth._utils.messages import listing, plain

_ROUNDING = 1e-9  # of a running sum of shares
_NO_AND_YES = ((0, 1), ("no", "yes"), ("n", "y"))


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
) -> Cutoff:
    """Select the scores that are at least as good as `threshold`, or else the best ones.

    Those come as near to `selection_rate` as ties allow. With neither, they beat the median.
    """
    if lower_is_better:
        negated = None if threshold is None else -threshold
        mirrored = find_cutoff(-scores, weights, negated, selection_rate)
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
    return Cutoff(rule, float(score), int(tied.sum()), bool(inclusive), float(share))


def _shares_from_the_top(scores: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct scores, highest first, and the share that scores at least each."""
    values, codes = np.unique(scores, return_inverse=True)
    return values[::-1], np.bincount(codes, weights)[::-1].cumsum() / weights.sum()


def ratios_among(
    rows: GroupedRows,
    selected: np.ndarray,
    references: np.ndarray,
    risk: float,
    risk_of_high: np.ndarray | None = None,
) -> Ratios:
    """Return each group's `impact_ratios`, pooled if there are controls.

    `selected` marks the rows of the whole table. An audit and a proof share these limits.
    """
    selected, whose = selected[rows.rows], (rows.weights, rows.persons)
    if rows.controls is None:
        rates = SelectionRates.of_rows(selected, rows.groups, rows.n_groups, *whose)
        return impact_ratios(rates, references, risk, risk_of_high)
    pooled = selected, rows.groups, *whose, rows.controls
    return pooled_impact_ratios(*pooled, references, risk, risk_of_high)


def obvious_class(labels: list[Any]) -> Any:
    """Return the label that means yes, if the labels are yes and no in some spelling."""
    spelt = {key_of(label): label for label in labels}
    for no, yes in _NO_AND_YES:
        if set(spelt) <= {key_of(no), key_of(yes)}:
            return spelt.get(key_of(yes), yes)
    return None


def favourable_classes(
    labels: list[Any], pos_label: Any, *, lower_is_better: bool = False
) -> list[Any]:
    """Return the classes that count as selected, as `labels` spell them.

    `pos_label` names one or several. Without it they are "yes", or "no" if `lower_is_better`.
    """
    spelt = {key_of(label): label for label in labels}
    if pos_label is None:
        yes = obvious_class(labels)
        if yes is None:
            raise ValueError(
                f"Of {listing(spelt.values())}, the favourable outcome is not obvious. Name it "
                "with pos_label=."
            )
        pos_label = yes
        if lower_is_better:
            pos_label = next(no for no, one in _NO_AND_YES if key_of(one) == key_of(yes))
    named = list(pos_label) if pd.api.types.is_list_like(pos_label) else [pos_label]
    unknown = [label for label in named if key_of(label) not in spelt]
    if (unknown and len(spelt) > 1) or not named:  # with one label, perhaps nobody was selected
        raise ValueError(
            f"pos_label={listing(unknown) or named} is not a class of y or of the predictions. "
            f"Choose one of {listing(spelt.values())}."
        )
    return list({key_of(c): spelt.get(key_of(c), plain(c)) for c in named}.values())


def is_among(classes: Target, labels: list[Any]) -> np.ndarray:
    """Mark the rows whose class is one of `labels`, however either is spelt."""
    keys = set(map(key_of, labels))
    return np.array([key_of(own) in keys for own in classes.labels or []])[classes.values]
