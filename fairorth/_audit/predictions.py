"""Read a column of decisions or scores."""

from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.decisions import Predictions, is_class
from fairorth._input.levels import key_of, read_levels
from fairorth._input.numbers import read_numbers, sniff
from fairorth._input.target import MAX_CLASSES, Target
from fairorth._messages import listing, warn
from fairorth.exceptions import InputWarning

_NO_AND_YES = ((0, 1), ("no", "yes"), ("n", "y"))


def read_predictions(
    column: pd.Series, name: str, target: Target | None, pos_label: Any, *, cut: bool
) -> Predictions:
    """Tell decisions from scores; with `cut`, the caller has said that numbers are scores."""
    if sniff(column, name) == "number":
        scores = read_scores(column, name)
        # A baseline's zeros and ones, such as the decisions made so far, stay decisions.
        is_cut = cut and (name == "y_pred" or not np.isin(scores, (0, 1)).all())
        if is_cut or not _are_classes(scores, target, pos_label):
            return Predictions(scores=scores, of_quantity=bool(target and target.labels is None))
    elif pos_label is None or cut:
        _refuse_words_among_scores(column, name)
    classes = read_classes(column, name)
    return Predictions(classes if target is None else _spelt_like(target, classes, name))


def read_scores(column: pd.Series, name: str) -> np.ndarray:
    scores = read_numbers(column, name)
    _refuse_missing(np.isnan(scores), name)
    return scores


def _are_classes(numbers: np.ndarray, target: Target | None, pos_label: Any) -> bool:
    """Whole numbers are classes if there are two at most, or if y or `pos_label` says so."""
    if (numbers % 1).any() or (target and target.labels is None):
        return False
    values = pd.unique(numbers)
    if len(values) <= 2:
        return True
    if target is None:
        return pos_label is not None and len(values) <= MAX_CLASSES
    return set(values) <= set(target.labels or [])


def read_classes(column: pd.Series, name: str) -> Target:
    levels = read_levels(column, name)
    _refuse_missing(levels.codes < 0, name)
    levels.report_merges(name)
    if len(levels.labels) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(levels.labels):,} labels ({listing(levels.labels, most=5)}). If they "
            "are scores, convert them to numbers."
        )
    return Target(levels.codes, levels.labels)


def _refuse_words_among_scores(column: pd.Series, name: str) -> None:
    cells = column.dropna().drop_duplicates().astype(str)
    words = cells[pd.to_numeric(cells, errors="coerce").isna()]
    if len(words) and len(cells) - len(words) > max(2, len(words)):
        raise ValueError(
            f"{name} holds {listing(words, most=3)} among its numbers. Give those rows a score, or "
            "drop them. If these are all labels, name the favourable one with pos_label=."
        )


def _refuse_missing(missing: np.ndarray, name: str) -> None:
    if missing.any():
        raise ValueError(
            f"{name} is missing in {missing.sum():,} rows, first at position {missing.argmax()}. "
            "Fill in what was decided for them, or drop those rows."
        )


def _spelt_like(target: Target, classes: Target, argument: str) -> Target:
    """Match the labels to y's. One side may lack a rare class, and "yes" stands for True."""
    ours, theirs = (set(map(key_of, part.labels or [])) for part in (classes, target))
    our_yes, their_yes = (obvious_class(part.labels or []) for part in (classes, target))
    if ours.isdisjoint(theirs) and len(theirs) == 2 and None not in (our_yes, their_yes):
        no_and_yes = sorted(target.labels or [], key=lambda label: label == their_yes)
        return Target(1 * is_class(classes, our_yes), no_and_yes)
    if target.labels is None or not (ours <= theirs or theirs <= ours):
        held = "a quantity" if target.labels is None else listing(target.labels)
        raise ValueError(
            f"{argument} holds {listing(classes.labels or [])}, but y holds {held}. Give both the "
            "same labels, such as 1 for the favourable decision and for the outcome that earns it."
        )
    return classes


def obvious_class(labels: list[Any]) -> Any:
    """Return the label that means yes, if the labels are yes and no in some spelling."""
    spelt = {key_of(label): label for label in labels}
    for no, yes in _NO_AND_YES:
        if set(spelt) <= {key_of(no), key_of(yes)}:
            return spelt.get(key_of(yes), yes)
    return None


def classes_among(predictions: list[Predictions], target: Target | None) -> list[Any]:
    """Return the classes of y and of all predictions, each once."""
    parts = [part.labels or [] for part in (*(one.classes for one in predictions), target) if part]
    return list({key_of(label): label for labels in parts for label in labels}.values())


def selected_class(labels: list[Any], pos_label: Any) -> Any:
    """Return the class that `pos_label` names, as the data spell it, or the obvious one."""
    if not labels:
        if pos_label is not None:
            warn(
                f"pos_label={pos_label!r} has no effect without classes: the higher scores are "
                "selected. Negate the scores if the lower ones are better.",
                InputWarning,
            )
        return None
    spelt = {key_of(label): label for label in labels}
    if pos_label is None and (pos_label := obvious_class(labels)) is None:
        raise ValueError(
            f"Of {listing(spelt.values())}, the favourable outcome is not obvious. Name it with "
            "pos_label=."
        )
    if key_of(pos_label) not in spelt and len(spelt) > 1:  # with one label, nobody was selected
        raise ValueError(
            f"pos_label={pos_label!r} is not a class of y or of the predictions. Choose one of "
            f"{listing(spelt.values())}."
        )
    return spelt.get(key_of(pos_label), pos_label)
