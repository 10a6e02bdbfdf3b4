"""Ask an estimator about the observed rows: for its code, its predictions and its scores."""

import copy
from dataclasses import dataclass, fields, replace
from itertools import zip_longest
from typing import Any, cast

import numpy as np
import pandas as pd
from sklearn import get_config

from fairorth._balance.held_out import Told
from fairorth._balance.score import Score
from fairorth._data.features import Features
from fairorth._data.levels import key_of, read_levels, refuse_missing
from fairorth._data.numbers import read_numbers
from fairorth._data.table import Table, read_loosely
from fairorth._data.target import Target
from fairorth._model.model import Model
from fairorth._utils.messages import listing, plain
from fairorth.metrics._locate import (
    Located,
    final_input,
    is_decision,
    kind_of,
    last_step,
    locate,
    takes,
    unwrap_search,
)
from fairorth.metrics._observing import Observations, read_beside_the_table, told_of

_NAME = "the predictions"
_NO_ANSWER = "The model predicts nothing (NaN) for", "Check it on those rows, or drop them."


# What the transformer emits


def code_of(observed: Observations) -> np.ndarray:
    """Return what the transformer's `transform` does."""
    model, features = cast(Model, observed.model), observed.sample.features
    return model.transform(features, told_of(model, features, observed.given))


def emitted_by(observed: Observations) -> np.ndarray:
    """Return each row's cell, its score, or the mean and standard deviation of its code."""
    if observed.emitted is not None:
        return observed.emitted
    model, features = cast(Model, observed.model), observed.sample.features
    return model.places(features, told_of(model, features, observed.given))


def representation_of(observed: Observations) -> Table:
    """Return all that later steps get to see, including whatever bypasses the transformer."""
    located = observed.located
    if located is None:
        seen = final_input(observed.estimator, observed.given.X)
    elif located.union is not None:
        union, X = located.union
        seen = union.transform(X, **_arguments(observed, union, "transform"))
    elif located.bypassed_by:  # in an unknown way, so assume the worst
        seen = observed.given.X
    else:
        seen = code_of(observed)
    return read_loosely(seen, "X")


def replaying(observed: Observations, emitted: np.ndarray) -> Observations:
    """Observe a copy of the estimator in which the transformer just emits these cells or scores.

    That shows what the later steps make of them, without asking the scoring model again.
    """
    located = cast(Located, observed.located)
    learned = {field.name: getattr(located.model, field.name) for field in fields(Model)}
    stand_in: Any = object.__new__(type(located.transformer))  # a copy would go through saving
    vars(stand_in).update(vars(located.transformer), _model=_Replay(**learned, emitted=emitted))
    shared = {id(step): step for step in (*located.earlier, *located.later)}
    estimator = copy.deepcopy(observed.estimator, shared | {id(located.transformer): stand_in})
    return replace(observed, estimator=estimator, located=locate(estimator, observed.given.X))


@dataclass(frozen=True, kw_only=True)
class _Replay(Model):
    emitted: np.ndarray

    def told(self, *_: Any, **__: Any) -> Told:
        return Told()

    def places(self, features: Features, told: Told) -> np.ndarray:
        return self.emitted

    def transform(self, features: Features, told: Told, noise: Any = None) -> np.ndarray:
        return self.output.emit(self.emitted, None)


def _arguments(observed: Observations, estimator: Any, method: str) -> dict[str, Any]:
    """Return what a method of an estimator must get besides X, for the transformer inside it."""
    model, passed = observed.model, observed.given.companions
    if model is None or isinstance(model, _Replay):
        return {}
    told_of(model, observed.sample.features, observed.given)  # refuses other columns
    arguments = {name: passed[name] for name in read_beside_the_table(model) if name in passed}
    routed = [name for name in arguments if not takes(estimator, name, method)]
    if routed and not get_config()["enable_metadata_routing"]:
        raise ValueError(
            f"The transformer reads {listing(routed)}, which a {type(estimator).__name__} passes "
            "on only after sklearn.set_config(enable_metadata_routing=True). Set that, or keep "
            "those columns in X and name them in the constructor."
        )
    return arguments


# What the whole estimator answers


def is_predictor(observed: Observations) -> bool:
    """Tell whether the estimator predicts, or ends in a fair score, which speaks for itself."""
    return hasattr(observed.estimator, "predict") or _ends_in_a_score(observed)


def classes_of(observed: Observations) -> list[Any]:
    """Return the classes that the estimator declares, in the order of its scores."""
    if _ends_in_a_score(observed):
        return list(cast(Any, observed.model).output.classes or [])
    classes = getattr(observed.estimator, "classes_", [])
    of_several_targets = len(classes) > 0 and np.ndim(classes[0]) > 0
    return [] if of_several_targets else [plain(label) for label in classes]


def predict(observed: Observations, targets: list[Target] | None = None) -> list[Target]:
    """Return the predicted classes or numbers, for each of the model's targets.

    They are checked against the true `targets`, by default the observed ones, if there are any.
    Classes are numbered and spelt as those are. A fair score predicts by its sign.
    """
    if _ends_in_a_score(observed):
        made = emitted_by(observed)
        classes = classes_of(observed)
        if classes:
            made = np.array(classes, dtype=object)[(made > 0).astype(int)]
    else:
        made = ask(observed, "predict")
    return read_answers(observed, made, observed.sample.targets if targets is None else targets)


def read_answers(observed: Observations, made: np.ndarray, targets: list[Target]) -> list[Target]:
    """Read predictions, a column for each target, as `predict` returns them."""
    columns = [pd.Series(column) for column in made.reshape(len(made), -1).T]
    if targets and len(columns) != len(targets):
        raise ValueError(
            f"The model predicts {len(columns)} target(s), but y has {len(targets)}. Pass those "
            "that it was fitted on."
        )
    pairs = zip_longest(columns, targets)
    return [_read_column(observed, column, truth) for column, truth in pairs]


def favourable_score(
    observed: Observations, favourable: list[Any]
) -> tuple[np.ndarray, str] | None:
    """Return the score of the `favourable` classes together, or with none, the predicted quantity.

    Its scale comes with it: "chance" where possible, or else "log-odds", "margin" or "quantity".
    It is None if the model has no score for those classes.
    """
    estimator = observed.estimator
    if _ends_in_a_score(observed):
        scores, scale = emitted_by(observed), "log-odds"
    elif not favourable:
        scores = read_numbers(pd.Series(ask(observed, "predict").ravel()), _NAME)
    elif hasattr(estimator, "predict_proba"):
        scores, scale = ask(observed, "predict_proba"), "chance"
    elif hasattr(estimator, "decision_function"):
        scores, scale = ask(observed, "decision_function"), "margin"
    else:
        return None
    if not favourable:
        return scores, "quantity"
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    keys = set(map(key_of, favourable))
    chosen = np.array([key_of(label) in keys for label in classes_of(observed)], dtype=bool)
    can_be_added = scale == "chance" or chosen.sum() == 1
    if scores.shape[1] != len(chosen) or not chosen.any() or not can_be_added:
        return None
    return scores[:, chosen].astype(float).sum(axis=1), scale


def _ends_in_a_score(observed: Observations) -> bool:
    last, located = last_step(observed.estimator), observed.located
    return bool(located and located.transformer is last and isinstance(located.model.output, Score))


def ask(observed: Observations, method: str) -> np.ndarray:
    """Call one of the estimator's methods on the rows, with whatever else it needs."""
    if not hasattr(observed.estimator, method):
        raise ValueError(
            f"This {type(observed.estimator).__name__} makes no predictions. Pass a fitted "
            "classifier or regressor, such as a pipeline that ends in one."
        )
    # A search's own predict would not pass the attribute on.
    predictor = unwrap_search(observed.estimator)
    options = _arguments(observed, predictor, method)
    # fairlearn's ThresholdOptimizer reads the groups that are judged; our own reads the fitted.
    if takes(predictor, "sensitive_features", method) and not is_decision(predictor):
        options["sensitive_features"] = observed.attribute_argument
    if takes(predictor, "random_state", method):
        options["random_state"] = 0
    return np.asarray(getattr(predictor, method)(observed.given.X, **options))


def _read_column(observed: Observations, column: pd.Series, truth: Target | None) -> Target:
    if _are_numbers(observed, column, truth):
        numbers = read_numbers(column, _NAME)
        refuse_missing(np.isnan(numbers), *_NO_ANSWER)
        return Target(numbers)
    levels = read_levels(column, _NAME)
    refuse_missing(levels.codes < 0, *_NO_ANSWER)
    predicted = Target(levels.codes, levels.labels).after(classes_of(observed))
    if truth is None:
        return predicted
    # y may lack a rare class; but if it also has unknown ones, the labels do not match.
    true_labels = truth.labels or []
    true_keys, known = set(map(key_of, true_labels)), predicted.labels or []
    if not set(levels.keys) <= true_keys and not true_keys <= set(map(key_of, known)):
        raise ValueError(
            f"The model predicts {listing(known)}, but y holds {listing(true_labels)}. Pass y "
            "with the labels that the model was fitted on."
        )
    return predicted.after(true_labels)


def _are_numbers(observed: Observations, column: pd.Series, truth: Target | None) -> bool:
    if truth is not None and truth.labels is None:
        return True
    if _ends_in_a_score(observed):
        return not classes_of(observed)
    if kind_of(observed.estimator):
        return kind_of(observed.estimator) == "regressor"
    return column.dtype.kind == "f" and bool((column % 1).any())
