"""From a column or a model to who is selected, beside what came true."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.isotonic import IsotonicRegression

from fairorth._audit.audited import Audited, Terms
from fairorth._audit.wording import FOUR_FIFTHS
from fairorth._data.decisions import Cutoff, find_cutoff
from fairorth._data.levels import key_of, read_levels, refuse_missing
from fairorth._data.numbers import far_values, holds_numbers, is_quantity, read_numbers
from fairorth._data.sample import Given
from fairorth._data.table import read_aligned
from fairorth._data.target import MAX_CLASSES, Target, favourable_classes, no_and_yes
from fairorth._stats.means import are_probabilities, lean_of
from fairorth._stats.ranks import deciles_of
from fairorth._utils.messages import listing, note
from fairorth.exceptions import InputWarning
from fairorth.metrics._observing import Observations
from fairorth.metrics._responses import favourable_score, predict

_FILL_IN = "Fill in what was decided for them, or drop those rows."


@dataclass(frozen=True)
class Predictions:
    """Predicted classes, scores, or both."""

    classes: Target | None = None
    scores: np.ndarray | None = None
    scale: str | None = None  # "quantity", "chance", "log-odds" or "margin", if it is known
    favourable: list[Any] = field(default_factory=list)  # the classes that count as selected
    lower_is_better: bool = False
    is_doubted: bool = False  # whether the scores or their cut-off may have been misread

    @property
    def favours_none(self) -> bool:
        """Whether there are many classes, of which none counts as selected."""
        return self.classes is not None and not self.favourable

    @property
    def merits(self) -> np.ndarray | None:
        """The scores, negated if lower is better."""
        return -self.scores if self.scores is not None and self.lower_is_better else self.scores


@dataclass(frozen=True, kw_only=True)
class Decisions(Predictions):
    """What follows from predictions, row by row. What needs scores or y is None without them."""

    selected: np.ndarray
    has_outcome: np.ndarray  # elsewhere, what follows from y means nothing
    cutoff: Cutoff | None = None
    deciles: np.ndarray | None = None  # of the merits, if nobody said where to cut them
    truth: np.ndarray | None = None  # class codes, or the quantity
    predicted: np.ndarray | None = None  # class codes, as in `truth`
    positive: np.ndarray | None = None  # whether the true class is a favourable one
    chances: np.ndarray | None = None  # of a favourable class, as the scores have it
    is_by_class: bool = False  # whether each of more than two `classes` is measured on its own
    is_censored: bool = False  # whether only one decision is ever followed by an outcome

    def rows(self, index: np.ndarray) -> Self:
        arrays = {name: v for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        classes = self.classes and self.classes.take(index)
        return replace(self, classes=classes, **{name: v[index] for name, v in arrays.items()})

    @property
    def correct(self) -> np.ndarray:
        return np.asarray(self.predicted == self.truth)

    @property
    def is_quantity(self) -> bool:
        return self.scale == "quantity"


def decide(predictions: Predictions, audited: Audited, like: Decisions | None = None) -> Decisions:
    """Take predicted classes as they are, unless there are none or a cut-off is asked for.

    The scores of a baseline are always cut, to select as many as the decisions that it is `like`.
    """
    classes, scores, lower = predictions.classes, predictions.scores, predictions.lower_is_better
    terms, weights, counts = audited.terms, audited.sample.weights, audited.sample.counts
    cutoff = None
    if scores is not None and (classes is None or terms.cuts or like):
        threshold, rate = terms.threshold, terms.selection_rate
        if like:
            threshold, rate = None, np.average(like.selected, weights=weights)
        cutoff = find_cutoff(scores, weights, threshold, rate, lower_is_better=lower, counts=counts)
        selected = cutoff.selects(scores)
    elif terms.cuts and not like:
        raise ValueError(
            "threshold= and selection_rate= cut scores, but there are only labels such as "
            f"{classes and listing(classes.labels or [], most=3)}. Leave them out, or pass numbers "
            "or a model with predict_proba."
        )
    else:
        selected = cast(Target, classes).among(predictions.favourable)
    found = Decisions(
        **vars(predictions), selected=selected, cutoff=cutoff, has_outcome=audited.has_outcome
    )
    if cutoff and cutoff.rule == "median" and found.merits is not None:
        found = replace(found, deciles=deciles_of(found.merits, weights))
    by_class = not terms.cuts and (like or found).cutoff is None
    return _with_outcomes(found, audited, by_class=by_class)


def _with_outcomes(found: Decisions, audited: Audited, *, by_class: bool) -> Decisions:
    """Set y beside the decisions. If `by_class`, errors are those among all of many classes."""
    target, known, scores, merits = audited.target, found.has_outcome, found.scores, found.merits
    if target is None or target.labels is None:
        truth = target.values if target else None
        return replace(found, truth=truth, is_by_class=found.favours_none)
    positive, weights = target.among(found.favourable), audited.sample.weights
    truth, predicted, chances = 1 * positive, 1 * found.selected, None
    if by_class and found.classes and len(found.favourable) <= 1:
        coded = found.classes.after(target.labels)
        if len(coded.labels or []) > 2:
            truth, predicted = target.values, coded.values
            found = replace(found, classes=coded, is_by_class=True)
    if scores is not None and are_probabilities(scores):
        chances = 1 - scores if found.lower_is_better else scores
    elif merits is not None:
        chances = np.zeros(len(known))
        chances[known] = IsotonicRegression().fit_transform(
            merits[known], positive[known], sample_weight=weights[known]
        )
    return replace(
        found,
        truth=truth,
        predicted=predicted,
        positive=None if found.favours_none else positive,
        chances=chances,
        is_censored=bool(np.ptp(1 * found.selected[known]) < np.ptp(1 * found.selected)),
    )


def _directed(
    predictions: list[Predictions], audited: Audited, fitted: Any = None
) -> list[Predictions]:
    """Settle the favourable classes and how scores run. `fitted` is a model's `pos_label`."""
    parts = [part for part in (*(one.classes for one in predictions), audited.target) if part]
    labels = list({key_of(label): label for part in parts for label in part.labels or []}.values())
    named, lower, favourable = audited.terms.pos_label, audited.terms.lower_is_better, []
    if named is None and fitted is None and len(labels) > 2 and _need_no_side(predictions, audited):
        return predictions
    if named is None and fitted is not None and labels and not (lower and no_and_yes(labels)):
        scored = favourable_classes(labels, fitted)
        favourable = [label for label in labels if label not in scored] if lower else scored
    elif labels or named is not None:
        favourable = favourable_classes(labels, named, lower_is_better=lower)
    obvious = no_and_yes(favourable) if named is not None else None
    is_yes = obvious is not None and obvious[1] in favourable
    if lower and is_yes and all(one.scores is None for one in predictions):
        raise ValueError(
            f"pos_label={named!r} makes the higher class the favourable one, and "
            "lower_is_better=True the lower. Pass only one of them."
        )
    if named is not None and not (labels or obvious):
        note(
            f"Naming {named!r} as favourable has no effect on scores without classes in y. Pass "
            "lower_is_better=True if the lower scores are the favourable ones.",
            InputWarning,
        )

    def runs_downward(scores: np.ndarray | None) -> bool:
        if scores is None or is_yes or (named is not None) == lower:
            return lower
        lean = _lean_in_y(scores, audited, favourable)
        if lower and lean > 0:
            raise ValueError(
                f"With lower_is_better=True, y = {listing(favourable)} would be the favourable "
                "outcome, but it goes with the higher scores. Name the favourable one with "
                "pos_label=, or leave out lower_is_better."
            )
        # By custom, scores are those of "yes".
        return lower or lean < 0 or (lean == 0 and obvious is not None)

    favourable = favourable if labels else []
    return [
        replace(one, favourable=favourable, lower_is_better=runs_downward(one.scores))
        for one in predictions
    ]


def _need_no_side(predictions: list[Predictions], audited: Audited) -> bool:
    """Tell whether these are a classifier's answers, and no argument is about who is selected."""
    terms, observed = audited.terms, audited.observed
    of_a_classifier = audited.target or (observed and observed.estimator is not None)
    of_a_verdict = terms.reference_group is not None or terms.min_ratio != FOUR_FIFTHS
    of_a_selection = terms.cuts or terms.lower_is_better or terms.metrics or audited.periods
    if of_a_verdict or of_a_selection or audited.estimated or not of_a_classifier:
        return False
    return all(one.classes for one in predictions)


def _lean_in_y(scores: np.ndarray, audited: Audited, classes: list[Any]) -> int:
    """Return the `lean_of` the scores towards some `classes` of y, or 0 if it has none."""
    if audited.target is None or audited.target.labels is None:
        return 0
    judged = audited.everyone.where(audited.has_outcome)
    return lean_of(judged, scores[judged.rows], audited.target.among(classes)[judged.rows])


# Columns


def read_predictions(given: Given, audited: Audited) -> list[Predictions]:
    """Tell decisions from scores, and spell all decisions like y, or else like the first."""
    found, target, terms = [], audited.target, audited.terms
    owner, spelling = "y", target
    for name in (name for name in ("y_pred", "baseline") if name in given.companions):
        column = read_aligned(given.companions[name], name, audited.sample.table).column(0)
        if holds_numbers(column, name):
            scores = read_numbers(column, name)
            refuse_missing(np.isnan(scores), f"{name} is missing in", _FILL_IN)
            if not _are_classes(scores, name, target, terms):
                scale = "quantity" if target and target.labels is None else None
                is_doubted = _has_a_far_score(scores, name, audited)
                found.append(Predictions(scores=scores, scale=scale, is_doubted=is_doubted))
                continue
        classes = _read_classes(column, name)
        if spelling is None:
            owner, spelling = name, classes
        else:
            classes = _spelt_like(owner, spelling, name, classes, terms.pos_label)
        found.append(Predictions(classes))
    return _directed(found, audited)


def _are_classes(numbers: np.ndarray, name: str, target: Target | None, terms: Terms) -> bool:
    """Two values are decisions. More are if y or `pos_label` shows them to be classes."""
    values = set(pd.unique(numbers)[: MAX_CLASSES + 1].tolist())
    classes = set(target.labels or []) if target else set()
    # A baseline's two values, such as the decisions made so far, stay decisions.
    if terms.cuts and (name == "y_pred" or len(values) > 2):
        return False
    if len(values) <= 2 or set(map(key_of, values)) <= set(map(key_of, classes)):
        return True
    named = [] if terms.pos_label is None else np.ravel(np.array(terms.pos_label, object)).tolist()
    if is_quantity(pd.Series(list(values)), name):
        is_whole = not (numbers % 1).any()
        return bool(named) and is_whole and not target and not no_and_yes(named)
    if target and named and values.isdisjoint(named):  # it speaks of y alone
        return False
    if not named or (target and values.intersection(named) <= classes):
        raise ValueError(
            f"{name} holds only {listing(sorted(map(int, values)))}, which could be codes or "
            "scores. Say where to cut the scores with threshold= or selection_rate=, or name the "
            "favourable codes with pos_label=. If y has those codes too, pass 1 for them and 0 "
            "for the others."
        )
    return True


def _has_a_far_score(scores: np.ndarray, name: str, audited: Audited) -> bool:
    far = far_values(scores, audited.sample.counts)
    if far:
        note(
            f"{name} often holds {far[0]:g}, far from all its other scores. If that is a code for "
            "having no score, drop those rows, or give them the score that they were treated as. "
            "If it is a real one, clip it to the range of the others.",
            InputWarning,
        )
    return bool(far)


def _read_classes(column: pd.Series, name: str) -> Target:
    levels = read_levels(column, name)
    refuse_missing(levels.codes < 0, f"{name} is missing in", _FILL_IN)
    levels.report_merges(name)
    labels = pd.Series(levels.labels, dtype=str)
    numbers = pd.to_numeric(labels, errors="coerce")
    if numbers.isna().any() and is_quantity(numbers, name):
        raise ValueError(
            f"{name} holds {listing(labels[numbers.isna()], most=3)} among its numbers. Give those "
            "rows a score, or drop them."
        )
    return Target(levels.codes, levels.labels)


def _spelt_like(owner: str, model: Target, name: str, classes: Target, pos_label: Any) -> Target:
    """Match the labels to the `model`'s. One may lack a rare class, and "yes" stands for True."""
    labels, their_labels = classes.labels or [], model.labels or []
    ours, theirs = set(map(key_of, labels)), set(map(key_of, their_labels))
    if ours.isdisjoint(theirs) and theirs and no_and_yes(labels) and no_and_yes(their_labels):
        return Target(
            1 * classes.among(favourable_classes(labels, None)),
            list(no_and_yes(their_labels) or ()),
        )
    named = set(map(key_of, favourable_classes([], pos_label))) if pos_label is not None else set()
    if not theirs or not (ours <= theirs or theirs <= ours or (ours & named and theirs & named)):
        raise ValueError(
            f"{name} holds {listing(labels)}, but {owner} holds "
            f"{listing(their_labels) or 'a quantity'}. Give both the same labels, such as 1 for "
            "what is favourable, or list the favourable label of each in pos_label=. Scores with "
            "only two values need a threshold=."
        )
    return classes


# Models


def ask_models(models: list[Observations], audited: Audited) -> list[Predictions]:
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
    fitted = models[0].model.provenance.pos_label if models[0].model else None
    return list(map(_scored, models, _directed(found, audited, fitted)))


def _scored(observed: Observations, answers: Predictions) -> Predictions:
    """Add a classifier's chances or margins. If lower is better, they are those of the risk."""
    if answers.classes is None:
        return answers
    scored = answers.favourable
    if answers.lower_is_better:
        keys = set(map(key_of, scored))
        scored = [label for label in answers.classes.labels or [] if key_of(label) not in keys]
    ranking = favourable_score(observed, scored) if scored else None
    if ranking is None:
        return answers
    scores, scale = ranking
    classes = answers.classes if hasattr(observed.estimator, "predict") else None
    return replace(answers, classes=classes, scores=scores, scale=scale)
