"""From a column or a model to who is selected, beside what came true."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from fairorth._audit.audited import Audited
from fairorth._audit.terms import Terms
from fairorth._data.decisions import (
    Cutoff,
    favourable_classes,
    find_cutoff,
    is_among,
    obvious_class,
)
from fairorth._data.levels import key_of, read_levels, refuse_missing
from fairorth._data.numbers import read_numbers, sniff
from fairorth._data.target import MAX_CLASSES, Target
from fairorth._stats.means import are_probabilities, averages, lean_of, pooled_chances
from fairorth._utils.findings import note
from fairorth._utils.messages import listing
from fairorth.exceptions import InputWarning
from fairorth.metrics._observing import Observations
from fairorth.metrics._responses import favourable_class, favourable_score, predict

_FILL_IN = "Fill in what was decided for them, or drop those rows."


@dataclass(frozen=True)
class Predictions:
    """Predicted classes, scores, or both."""

    classes: Target | None = None
    scores: np.ndarray | None = None
    scale: str | None = None  # "quantity", "chance", "log-odds" or "margin", if it is known
    lower_is_better: bool = False


@dataclass(frozen=True)
class Decisions:
    """One value per row in each array. What needs scores or y is None without them."""

    selected: np.ndarray
    has_outcome: np.ndarray  # elsewhere, what follows from y means nothing
    scores: np.ndarray | None = None  # as given
    merits: np.ndarray | None = None  # the scores, negated if lower is better
    scale: str | None = None
    cutoff: Cutoff | None = None
    truth: np.ndarray | None = None  # class codes, or the quantity
    predicted: np.ndarray | None = None  # class codes, as in `truth`
    positive: np.ndarray | None = None  # whether the true class is a favourable one
    chances: np.ndarray | None = None  # of a favourable class, as the scores have it
    is_censored: bool = False  # whether only one decision is ever followed by an outcome

    def rows(self, index: np.ndarray) -> Self:
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **{name: values[index] for name, values in arrays.items()})

    @property
    def correct(self) -> np.ndarray:
        return np.asarray(self.predicted == self.truth)


def decide(
    predictions: Predictions, audited: Audited, favourable: list[Any], terms: Terms
) -> Decisions:
    """Take predicted classes as they are, unless there are none or a cut-off is asked for."""
    classes, scores, target = predictions.classes, predictions.scores, audited.target
    lower, known, cutoff = predictions.lower_is_better, audited.has_outcome, None
    if scores is not None and (classes is None or terms.cuts):
        rule = terms.threshold, terms.selection_rate
        cutoff = find_cutoff(scores, audited.weights, *rule, lower_is_better=lower)
        selected = cutoff.selects(scores)
    elif classes is not None:
        selected = is_among(classes, favourable)
    merits = -scores if scores is not None and lower else scores
    found = Decisions(selected, known, scores, merits, predictions.scale, cutoff)
    if target is None:
        return found

    def in_all_rows(values: np.ndarray) -> np.ndarray:
        filled = np.zeros(len(known), dtype=values.dtype)
        filled[known] = values
        return filled

    if target.labels is None:
        return replace(found, truth=in_all_rows(target.values))
    positive = in_all_rows(is_among(target, favourable))
    truth, predicted, chances = 1 * positive, 1 * selected, None
    if classes is not None and cutoff is None and len(favourable) == 1:
        truth, predicted = in_all_rows(target.values), classes.after(target.labels).values
    if scores is not None and are_probabilities(scores):
        chances = 1 - scores if lower else scores
    elif merits is not None:
        given = merits[known], positive[known], audited.weights[known]
        chances = in_all_rows(pooled_chances(*given))
    is_censored = bool(np.ptp(1 * selected[known]) < np.ptp(1 * selected))
    outcomes = {"truth": truth, "predicted": predicted, "positive": positive, "chances": chances}
    return replace(found, **outcomes, is_censored=is_censored)


# Which way is good


def favourable_among(
    predictions: list[Predictions], audited: Audited, terms: Terms
) -> tuple[list[Predictions], list[Any]]:
    """Settle which way the scores run, and return the favourable classes too."""
    labels, ours = _classes_among(predictions, audited.target), predictions[0]
    named, favourable = terms.pos_label, []
    if labels:
        means_no = terms.lower_is_better
        if means_no and named is None and ours.scores is not None and obvious_class(labels):
            # y may flag the risk that the scores predict, or the success that low scores earn.
            means_no = _lean_in_y(ours.scores, audited, [obvious_class(labels)]) >= 0
        favourable = favourable_classes(labels, named, lower_is_better=means_no)
    elif named is not None:
        favourable = favourable_classes([], named)
    yes = obvious_class(favourable) if named is not None else None
    is_yes = yes is not None and key_of(yes) in map(key_of, favourable)
    is_no = yes is not None and not is_yes
    if terms.lower_is_better and is_yes and all(one.scores is None for one in predictions):
        raise _contradiction(named)
    if named is not None and not (labels or is_no or is_yes):
        note(
            f"pos_label={named!r} has no effect on scores without classes in y. Pass "
            "lower_is_better=True if the lower scores are the favourable ones.",
            InputWarning,
        )

    def runs_downward(scores: np.ndarray | None) -> bool:
        if scores is None or terms.lower_is_better or named is None or is_yes:
            return terms.lower_is_better
        lean = _lean_in_y(scores, audited, favourable)
        return lean < 0 or (lean == 0 and is_no)  # scores are those of "yes" by custom

    directed = [replace(one, lower_is_better=runs_downward(one.scores)) for one in predictions]
    return directed, favourable if labels else []


def _lean_in_y(scores: np.ndarray, audited: Audited, classes: list[Any]) -> int:
    """Return the `lean_of` the scores towards some `classes` of y, or 0 if it has none."""
    if audited.target is None or audited.target.labels is None:
        return 0
    judged = audited.everyone.where(audited.has_outcome)
    return lean_of(judged, scores[judged.rows], is_among(audited.target, classes))


def _contradiction(pos_label: Any) -> ValueError:
    return ValueError(
        f"pos_label={pos_label!r} makes the higher class the favourable one, and "
        "lower_is_better=True the lower. Pass only one of them."
    )


def _classes_among(predictions: list[Predictions], target: Target | None) -> list[Any]:
    """Return the classes of y and of all predictions, each once."""
    parts = [part for part in (*(one.classes for one in predictions), target) if part]
    return list({key_of(label): label for part in parts for label in part.labels or []}.values())


# Columns


def read_predictions(
    columns: dict[str, pd.Series], target: Target | None, terms: Terms
) -> list[Predictions]:
    """Tell decisions from scores, and spell all decisions like y, or else like the first."""
    found, owner, spelling = [], "y", target
    for name, column in columns.items():
        if sniff(column, name) == "number":
            scores = read_numbers(column, name)
            refuse_missing(np.isnan(scores), f"{name} is missing in", _FILL_IN)
            # A baseline's zeros and ones, such as the decisions made so far, stay decisions.
            is_cut = terms.cuts and (name == "y_pred" or not np.isin(scores, (0, 1)).all())
            if is_cut or not _are_classes(scores, target, terms.pos_label):
                scale = "quantity" if target and target.labels is None else None
                found.append(Predictions(scores=scores, scale=scale))
                continue
        elif terms.pos_label is None or terms.cuts:
            _refuse_words_among_scores(column, name)
        classes = _read_classes(column, name)
        if spelling is None:
            owner, spelling = name, classes
        else:
            classes = _spelt_like(owner, spelling, name, classes, terms.pos_label)
        found.append(Predictions(classes))
    return found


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


def _read_classes(column: pd.Series, name: str) -> Target:
    levels = read_levels(column, name)
    refuse_missing(levels.codes < 0, f"{name} is missing in", _FILL_IN)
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


def _spelt_like(owner: str, model: Target, name: str, classes: Target, pos_label: Any) -> Target:
    """Match the labels to the `model`'s. One may lack a rare class, and "yes" stands for True."""
    labels, their_labels = classes.labels or [], model.labels or []
    ours, theirs = set(map(key_of, labels)), set(map(key_of, their_labels))
    if ours.isdisjoint(theirs) and theirs and obvious_class(labels) and obvious_class(their_labels):
        no, yes = (favourable_classes(their_labels, None, lower_is_better=v) for v in (True, False))
        return Target(1 * is_among(classes, [obvious_class(labels)]), no + yes)
    named = set(map(key_of, favourable_classes([], pos_label))) if pos_label is not None else set()
    if not theirs or not (ours <= theirs or theirs <= ours or (ours & named and theirs & named)):
        raise ValueError(
            f"{name} holds {listing(labels)}, but {owner} holds "
            f"{listing(their_labels) or 'a quantity'}. Give both the same labels, such as 1 for "
            "what is favourable, or list the favourable label of each in pos_label=."
        )
    return classes


# Models


def ask_models(
    models: list[Observations], audited: Audited, terms: Terms
) -> tuple[list[Predictions], list[Any]]:
    """Return each model's predictions, and the favourable classes."""
    target, found = audited.target, []
    for observed in models:
        answers = predict(observed, [target] if target else [])
        if len(answers) > 1:
            raise ValueError(
                f"The model predicts {len(answers)} targets. Audit one target at a time, by "
                "passing its column to audit_predictions."
            )
        if answers[0].labels is None:
            scale = "quantity" if target is None or target.labels is None else None
            found.append(Predictions(scores=answers[0].values, scale=scale))
        else:
            found.append(Predictions(answers[0]))
    if found[0].classes is None:
        found, favourable = favourable_among(found, audited, terms)
    else:
        favourable = _favourable_for(models[0], found, audited, terms)
        found = [replace(one, lower_is_better=terms.lower_is_better) for one in found]
    return [_scored(*pair, favourable) for pair in zip(models, found, strict=True)], favourable


def _favourable_for(
    observed: Observations, predictions: list[Predictions], audited: Audited, terms: Terms
) -> list[Any]:
    """Follow `pos_label`, or else the class that the model scores, or the most unequal one."""
    labels, classes = _classes_among(predictions, audited.target), predictions[0].classes
    if terms.pos_label is not None:
        favourable = favourable_classes(labels, terms.pos_label)
        if terms.lower_is_better and obvious_class(labels) in favourable:
            raise _contradiction(terms.pos_label)
        return favourable
    is_fitted = observed.model is not None and observed.model.provenance.pos_label is not None
    # Of yes and no, the lower is no, whichever of them the transformer was told to favour.
    if terms.lower_is_better and (not is_fitted or obvious_class(labels) is not None):
        return favourable_classes(labels, None, lower_is_better=True)
    if len(labels) > 2 and classes and not is_fitted:
        return [max(labels, key=lambda label: _spread(is_among(classes, [label]), audited))]
    scored = favourable_class(observed, labels)
    return [label for label in labels if label != scored] if terms.lower_is_better else [scored]


def _spread(selected: np.ndarray, audited: Audited) -> float:
    groups = audited.breakdowns(selected)[-1]
    rates, large = averages(groups, selected[groups.rows]), groups.large
    return float(np.ptp(rates[large] if large.any() else rates))


def _scored(observed: Observations, answers: Predictions, favourable: list[Any]) -> Predictions:
    """Add a classifier's chances or margins. If lower is better, they are those of the risk."""
    if answers.classes is None:
        return answers
    scored = favourable
    if answers.lower_is_better:
        keys = set(map(key_of, favourable))
        scored = [label for label in answers.classes.labels or [] if key_of(label) not in keys]
    ranking = favourable_score(observed, scored) if scored else None
    if ranking is None:
        return answers
    scores, scale = ranking
    classes = answers.classes if hasattr(observed.estimator, "predict") else None
    return replace(answers, classes=classes, scores=scores, scale=scale)
