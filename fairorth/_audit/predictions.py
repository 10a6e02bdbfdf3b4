"""From a column or a model to who is selected, beside what came true."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from fairorth._audit.audited import Audited, are_tiny
from fairorth._decisions import Cutoff, favourable_classes, find_cutoff, is_among, obvious_class
from fairorth._input.levels import key_of, read_levels
from fairorth._input.numbers import read_numbers, sniff
from fairorth._input.target import MAX_CLASSES, Target, positive_class
from fairorth._inspect.locate import unwrap_search
from fairorth._inspect.observations import Observations
from fairorth._messages import listing, plain, warn
from fairorth._stats.means import (
    are_probabilities,
    averages,
    pooled_chances,
)
from fairorth.exceptions import InputWarning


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
        arrays = {k: v for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: values[index] for name, values in arrays.items()})

    @property
    def correct(self) -> np.ndarray:
        return np.asarray(self.predicted == self.truth)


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
    positive = None if target is None or target.labels is None else is_among(target, [pos_label])
    cutoff = predicted = None
    if scores is not None and (classes is None or (threshold, selection_rate) != (None, None)):
        cutoff = find_cutoff(scores, weights, threshold, selection_rate)
        selected = cutoff.selects(scores)
        if positive is not None:
            truth, predicted = 1 * positive, 1 * selected
    elif classes is not None:
        selected = is_among(classes, [pos_label])
        if target is not None:
            predicted = classes.after(target.labels or []).values
    found = Decisions(selected, scores, predictions.of_quantity, cutoff, truth, predicted, positive)
    if scores is None or positive is None:
        return found
    as_given = are_probabilities(scores)
    chances = scores if as_given else pooled_chances(scores, positive, weights)
    return replace(found, chances=chances)


def most_unequal_class(classes: Target, audited: Audited) -> Any:
    """Return the class whose rate differs most between groups that are not tiny."""
    labels, groups = classes.labels or [], audited.finest
    large = ~are_tiny(groups.sizes)
    gaps = [
        np.ptp(averages(groups, classes.values[groups.rows] == code)[large])
        for code in range(len(labels))
    ]
    return labels[np.argmax(gaps)]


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
        return Target(1 * is_among(classes, [our_yes]), no_and_yes)
    if target.labels is None or not (ours <= theirs or theirs <= ours):
        held = "a quantity" if target.labels is None else listing(target.labels)
        raise ValueError(
            f"{argument} holds {listing(classes.labels or [])}, but y holds {held}. Give both the "
            "same labels, such as 1 for the favourable decision and for the outcome that earns it."
        )
    return classes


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
    return favourable_classes(labels, pos_label)[0]


def require_estimator(estimator: Any, argument: str) -> None:
    if isinstance(estimator, type):
        raise TypeError(f"{argument} is the class {estimator.__name__}. Pass a fitted instance.")
    # A pandas object has a `transform` too.
    transforms = hasattr(estimator, "fit") and hasattr(estimator, "transform")
    if not (hasattr(estimator, "predict") or transforms):
        raise TypeError(
            f"{argument} must be a fitted model or transformer; got {type(estimator).__name__}. "
            "For decisions or scores, call audit_predictions(y_pred, sensitive_features=...)."
        )


def is_predictor(observed: Observations) -> bool:
    """Tell whether an estimator predicts, or ends in a fair score."""
    last = unwrap_search(observed.estimator)
    while isinstance(last, Pipeline):
        last = last[-1]
    ends_in_ours = observed.located and observed.located.transformer is last
    is_score = ends_in_ours and observed.model and observed.model.output.name == "score"
    return hasattr(observed.estimator, "predict") or bool(is_score)


def rival_of(observed: Observations, baseline: Any) -> Observations:
    """Observe the baseline on the same rows, with only the columns that it was fitted on."""
    X, columns = observed.X, list(getattr(baseline, "feature_names_in_", []))
    if columns and set(columns) < set(observed.table.labels or []):
        X = X[columns] if isinstance(X, pd.DataFrame) else X.select(columns)
    return Observations(baseline, X, observed.y, observed.attribute_argument)


def predictions_of(
    models: list[Observations], target: Target | None, audited: Audited, pos_label: Any
) -> tuple[list[Predictions], Any]:
    """Return each model's predictions, and the class that counts as selected."""
    found = [_answers(observed, target) for observed in models]
    fitted, classes = models[0].model, found[0].classes
    labels = classes_among(found, target) or _score_classes(models[0])
    if pos_label is None and labels:
        if fitted and fitted.provenance.pos_label is not None:
            pos_label = fitted.provenance.pos_label
        elif classes and len(labels) > 2:
            pos_label = most_unequal_class(classes, audited)
        else:
            pos_label = labels[positive_class(labels, None, guess=True)]
    pos_label = selected_class(labels, pos_label)
    return [_scored(*pair, pos_label) for pair in zip(models, found, strict=True)], pos_label


def _answers(observed: Observations, target: Target | None) -> Predictions:
    estimator, name = observed.estimator, "the predictions"
    if not hasattr(estimator, "predict") and is_predictor(observed):
        return Predictions(scores=observed.code[:, 0], of_quantity=not _score_classes(observed))
    answers = observed.predictions()
    if answers.size != len(observed.table):
        raise ValueError(
            f"The model predicts an array of shape {answers.shape}. Audit one target at a time, by "
            "passing its column to audit_predictions."
        )
    column = pd.Series(answers.ravel())
    if _predicts_numbers(estimator, column, target):
        of_quantity = target is None or target.labels is None
        return Predictions(scores=read_scores(column, name), of_quantity=of_quantity)
    classes = read_classes(column, name)
    known = [plain(label) for label in getattr(estimator, "classes_", classes.labels or [])]
    if target is not None:
        # y may lack a rare class; but if it also has unknown ones, the labels do not match.
        lacks_one = (target.match(answers) < 0).any()
        if lacks_one and not set(map(key_of, target.labels or [])) <= set(map(key_of, known)):
            raise ValueError(
                f"The model predicts {listing(known)}, but y holds {listing(target.labels or [])}. "
                "Pass y with the labels that the model was fitted on."
            )
    return Predictions(classes.after(known))


def _predicts_numbers(estimator: Any, column: pd.Series, target: Target | None) -> bool:
    if target is not None and target.labels is None:
        return True
    is_tagged = hasattr(estimator, "__sklearn_tags__")
    if is_tagged and (is_classifier(estimator) or is_regressor(estimator)):
        return bool(is_regressor(estimator))
    return column.dtype.kind == "f" and bool((column % 1).any())


def _score_classes(observed: Observations) -> list[Any]:
    """Return the negative and the positive class of a fair score, or none for a quantity."""
    if hasattr(observed.estimator, "predict") or observed.model is None:
        return []
    return list(getattr(observed.model.output, "classes", None) or [])


def _scored(observed: Observations, answers: Predictions, pos_label: Any) -> Predictions:
    """Add the chances of the selected class, or else its margins, if the model gives either."""
    estimator = observed.estimator
    methods = [name for name in ("predict_proba", "decision_function") if hasattr(estimator, name)]
    if answers.classes and methods:
        classes, scores = getattr(estimator, "classes_", []), observed.predictions(methods[0])
    elif answers.scores is not None and (classes := _score_classes(observed)):
        scores = answers.scores
    else:
        return answers
    keys = [key_of(label) for label in classes]
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    if key_of(pos_label) not in keys or scores.shape[1] != len(keys):
        return answers
    return replace(answers, scores=scores[:, keys.index(key_of(pos_label))].astype(float))
