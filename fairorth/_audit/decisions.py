"""Who is selected, from a model's or a vendor's predictions, beside what came true."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fairorth._audit import ranking
from fairorth._audit.cutoff import Cutoff, find_cutoff
from fairorth._audit.population import Population, are_tiny
from fairorth._input.levels import key_of
from fairorth._input.target import Target


@dataclass(frozen=True)
class Predictions:
    """Predicted classes, scores, or both."""

    classes: Target | None = None
    scores: np.ndarray | None = None  # higher for the class that counts as selected
    of_quantity: bool = False  # whether the scores predict a quantity, in its units


@dataclass(frozen=True)
class Decisions:
    """One value per row in each array. What needs scores or y is None without them."""

    selected: np.ndarray
    scores: np.ndarray | None = None
    of_quantity: bool = False
    cutoff: Cutoff | None = None
    truth: np.ndarray | None = None  # class codes, or the quantity
    predicted: np.ndarray | None = None  # class codes, as in `truth`
    positive: np.ndarray | None = None  # whether the true class is the selected one
    chances: np.ndarray | None = None  # of that class, as the scores have it

    def rows(self, index: np.ndarray) -> "Decisions":
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray) and k != "ranks"}
        return replace(self, **{name: values[index] for name, values in arrays.items()})

    @property
    def correct(self) -> np.ndarray:
        return np.asarray(self.predicted == self.truth)

    @cached_property
    def ranks(self) -> np.ndarray:
        """The scores as ranks from 0, which ties share."""
        return np.unique(np.asarray(self.scores), return_inverse=True)[1]


def decide(
    predictions: Predictions,
    target: Target | None,
    pos_label: Any,
    weights: np.ndarray,
    threshold: float | None,
    selection_rate: float | None,
) -> Decisions:
    """Take predicted classes as they are, unless there are none or a cut-off is asked for."""
    classes, scores = predictions.classes, predictions.scores
    truth = None if target is None else target.values
    positive = None if target is None or target.labels is None else is_class(target, pos_label)
    cutoff = predicted = None
    if scores is not None and (classes is None or (threshold, selection_rate) != (None, None)):
        cutoff = find_cutoff(scores, weights, threshold, selection_rate)
        selected = cutoff.selects(scores)
        if positive is not None:
            truth, predicted = 1 * positive, 1 * selected
    elif classes is not None:
        selected = is_class(classes, pos_label)
        if target is not None:
            predicted = classes.after(target.labels or []).values
    found = Decisions(selected, scores, predictions.of_quantity, cutoff, truth, predicted, positive)
    if scores is None or positive is None:
        return found
    as_given = ranking.are_probabilities(scores)
    chances = scores if as_given else ranking.pooled_chances(found.ranks, positive, weights)
    return replace(found, chances=chances)


def is_class(classes: Target, label: Any) -> np.ndarray:
    return np.array([key_of(own) == key_of(label) for own in classes.labels or []])[classes.values]


def most_unequal_class(classes: Target, population: Population) -> Any:
    """Return the class whose rate differs most between groups that are not tiny."""
    labels, groups = classes.labels or [], population.finest
    large = ~are_tiny(groups.sizes)
    gaps = [np.ptp(groups.average(classes.values == code)[large]) for code in range(len(labels))]
    return labels[np.argmax(gaps)]
