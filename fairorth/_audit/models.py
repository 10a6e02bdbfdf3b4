"""Ask a fitted model for its predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline

from fairorth._audit.decisions import Predictions, most_unequal_class
from fairorth._audit.population import Population
from fairorth._audit.predictions import classes_among, read_classes, read_scores, selected_class
from fairorth._input.levels import key_of
from fairorth._input.target import Target, positive_class
from fairorth._inspect.locate import unwrap_search
from fairorth._inspect.observations import Observations
from fairorth._messages import listing, plain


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
    models: list[Observations], target: Target | None, population: Population, pos_label: Any
) -> tuple[list[Predictions], Any]:
    """Return each model's predictions, and the class that counts as selected."""
    found = [_answers(observed, target) for observed in models]
    fitted, classes = models[0].model, found[0].classes
    labels = classes_among(found, target) or _score_classes(models[0])
    if pos_label is None and labels:
        if fitted and fitted.provenance.pos_label is not None:
            pos_label = fitted.provenance.pos_label
        elif classes and len(labels) > 2:
            pos_label = most_unequal_class(classes, population)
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
