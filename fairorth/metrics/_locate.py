"""Find the fair transformer inside an estimator, and the data as it reaches that transformer."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing  # public in spite of its name
from sklearn.utils.validation import check_is_fitted

from fairorth._model.model import Model
from fairorth._preprocessing.base import FairTransformer

NO_GROUPS = (
    "This needs a fit with groups, but the transformer was given no sensitive attribute. "
    "Refit it with sensitive_columns= or sensitive_features=."
)
# These see only what the estimator inside returns. Any other wrapper might read X or the group.
_PLAIN_WRAPPERS = (
    CalibratedClassifierCV,
    FixedThresholdClassifier,
    FrozenEstimator,
    OneVsRestClassifier,
    TransformedTargetRegressor,
    TunedThresholdClassifierCV,
)


@dataclass(frozen=True)
class Located:
    """A fitted transformer, and what surrounds it."""

    transformer: FairTransformer
    X: Any  # its input
    names: list[Any] | None  # of those columns, as far as the earlier steps report them
    earlier: tuple[Any, ...] = ()
    later: tuple[Any, ...] = ()
    wrappers: tuple[Any, ...] = ()
    bypassed_by: tuple[str, ...] = ()  # the steps that can use more than its output
    union: tuple[Any, Any] | None = None  # the outermost step that joins those, with its input

    @property
    def model(self) -> Model:
        return self.transformer._model


def locate(estimator: Any, X: Any) -> Located | None:
    """Return the first fair transformer in a fitted estimator, or None if it holds none."""
    _require_fitted(estimator)
    return _descend(estimator, X, _column_names(X)) if holds(estimator) else None


def require_model(estimator: Any, caller: str) -> Model:
    """Return what the first fair transformer in an estimator has learned."""
    _require_fitted(estimator)
    transformer = next(transformers_in(estimator), None)
    if transformer is None:
        raise ValueError(
            f"{caller} needs a fitted OrthogonalFairTransformer or FairScoreTransformer, or a "
            f"pipeline or search that holds one; this {type(estimator).__name__} has none."
        )
    check_is_fitted(transformer)
    return transformer._model


def _require_fitted(estimator: Any) -> None:
    if hasattr(estimator, "fit") and not isinstance(estimator, Pipeline):
        check_is_fitted(estimator)


def require_output(estimator: Any, caller: str, *names: str) -> Any:
    """Return the transformer's output, if it is one of these and was fitted with groups."""
    model = require_model(estimator, caller)
    if model.reader.grouping is None:
        raise ValueError(NO_GROUPS)
    if model.output.name not in names:
        wanted = " or ".join(f'output="{name}"' for name in names)
        raise ValueError(
            f"{caller} needs {wanted}, but output={model.output.name!r} is continuous. Refit "
            "with it."
        )
    return model.output


def the_transformer(estimator: Any) -> FairTransformer | None:
    """Return the only fair transformer in an estimator, or None if it holds none."""
    found = list(transformers_in(estimator))
    if len(found) > 1:
        raise ValueError(
            f"The estimator holds {len(found)} fair transformers, so it is unclear which is meant. "
            "Pass a pipeline that holds exactly one."
        )
    return found[0] if found else None


def unwrap_search(estimator: Any) -> Any:
    return getattr(estimator, "best_estimator_", estimator)


def last_step(estimator: Any) -> Any:
    """Return what gives an estimator's answers, inside any pipelines, searches and freezing."""
    last = unwrap_search(estimator)
    while isinstance(last, Pipeline | FrozenEstimator):
        last = unwrap_search(last[-1] if isinstance(last, Pipeline) else last.estimator)
    return last


def is_search(estimator: Any) -> bool:
    """Selectors and tuned thresholds have `cv_results_` too, but no candidates in them."""
    results = getattr(estimator, "cv_results_", None)
    lists_candidates = isinstance(results, Mapping) and "params" in results
    return lists_candidates or (results is not None and hasattr(estimator, "best_estimator_"))


def is_decision(estimator: Any) -> bool:
    """Tell our own classifier, which cuts its transformer's score and reads nothing else."""
    ours = type(estimator).__module__.partition(".")[0] == "fairorth"
    return ours and hasattr(estimator, "transformer_")


def is_plain_wrapper(estimator: Any) -> bool:
    return isinstance(estimator, _PLAIN_WRAPPERS) or is_search(estimator) or is_decision(estimator)


def takes(estimator: Any, argument: str, *names: str) -> bool:
    """Tell whether one of these methods of an estimator names an argument."""
    methods = (getattr(estimator, name, None) for name in names)
    return any(argument in inspect.signature(method).parameters for method in methods if method)


def transformers_in(estimator: Any) -> Iterator[FairTransformer]:
    if isinstance(estimator, FairTransformer):
        yield estimator
    for child in children(estimator):
        yield from transformers_in(child)


def final_input(estimator: Any, X: Any) -> Any:
    """Return what the last step of a predictor sees, or else a transformer's output."""
    estimator = unwrap_search(estimator)
    if not hasattr(estimator, "predict"):
        return estimator.transform(X) if hasattr(estimator, "transform") else X
    if not isinstance(estimator, Pipeline):
        return X
    *earlier, last = children(estimator)
    return final_input(last, _through(earlier, X))


def _through(steps: list[Any], X: Any) -> Any:
    for step in steps:
        X = step.transform(X) if hasattr(step, "transform") else X
    return X


def children(estimator: Any) -> list[Any]:
    if isinstance(estimator, FairTransformer):  # its `estimator` is a parameter, not a step
        return []
    if isinstance(estimator, Pipeline):
        return [step for _, step in estimator.steps]
    if isinstance(estimator, FeatureUnion | ColumnTransformer):
        return [step for _, step, _ in _branches(estimator)]
    if isinstance(estimator, CalibratedClassifierCV):
        return [fitted.estimator for fitted in getattr(estimator, "calibrated_classifiers_", [])]
    if is_decision(estimator):
        return [estimator.transformer_]
    if is_search(estimator) and not hasattr(estimator, "best_estimator_"):
        raise ValueError("The search kept no fitted model. Set its refit= and fit it again.")
    if hasattr(estimator, "fit"):  # vars(), because a FrozenEstimator forwards other look-ups
        for name in ("best_estimator_", "estimators_", "estimator_", "regressor_", "estimator"):
            inner = vars(estimator).get(name)
            if inner is not None:
                return list(inner) if isinstance(inner, list) else [inner]
    return []


def _branches(union: Any) -> list[tuple[str, Any, Any]]:
    """Return the name, step and columns (None for all) of each branch that has an output."""
    if isinstance(union, FeatureUnion):
        return [(name, step, None) for name, step in union.transformer_list if step != "drop"]
    check_is_fitted(union)
    spans = union.output_indices_
    return [
        branch for branch in union.transformers_ if spans[branch[0]].stop > spans[branch[0]].start
    ]


def holds(estimator: Any) -> bool:
    return any(True for _ in transformers_in(estimator))


def _descend(estimator: Any, X: Any, names: list[Any] | None) -> Located:
    if isinstance(estimator, FairTransformer):
        check_is_fitted(estimator)
        return Located(estimator, X, names)
    if isinstance(estimator, FeatureUnion | ColumnTransformer):
        branches = _branches(estimator)
        name, step, columns = next(branch for branch in branches if holds(branch[1]))
        inner = _descend(step, *_select(estimator, X, names, columns))
        bypassed_by = (*(other for other, _, _ in branches if other != name), *inner.bypassed_by)
        return replace(
            inner, bypassed_by=bypassed_by, union=(estimator, X) if bypassed_by else None
        )
    steps = children(estimator)
    at = next(position for position, child in enumerate(steps) if holds(child))
    if isinstance(estimator, Pipeline):
        earlier, later = steps[:at], steps[at + 1 :]
        for step in earlier:
            X = _through([step], X)
            names = _column_names(X) or _names_after(step, names)
        inner = _descend(steps[at], X, names)
        inner = replace(inner, earlier=(*earlier, *inner.earlier), later=(*inner.later, *later))
        others = [step for step in later if _reads_groups(step)]
    else:
        inner = _descend(steps[at], X, names)
        inner = replace(inner, wrappers=(*inner.wrappers, estimator))
        others = [] if is_plain_wrapper(estimator) and len(steps) == 1 else [estimator]
    if not others:
        return inner
    bypassed_by = (*(type(other).__name__ for other in others), *inner.bypassed_by)
    return replace(inner, bypassed_by=bypassed_by, union=None)


def _select(union: Any, X: Any, names: list[Any] | None, columns: Any) -> tuple[Any, Any]:
    """Return what a branch gets of X. Positions count in the order of the fitted frame."""
    if columns is None:
        return X, names
    if _column_names(X) and hasattr(union, "feature_names_in_"):
        header = pd.DataFrame(columns=union.feature_names_in_)
        columns = _safe_indexing(header, columns, axis=1).columns.tolist()
    selected = _safe_indexing(X, columns, axis=1)
    return selected, _column_names(selected) or (names and _safe_indexing(names, columns))


def _column_names(X: Any) -> list[Any] | None:
    names = list(getattr(X, "column_names", getattr(X, "columns", [])))
    return names if names and all(isinstance(name, str) for name in names) else None


def _names_after(step: Any, names: list[Any] | None) -> list[Any] | None:
    if not hasattr(step, "transform"):
        return names
    try:
        return list(step.get_feature_names_out(names))
    except (AttributeError, TypeError, ValueError):  # it reports none
        return None


def _reads_groups(step: Any) -> bool:
    reads = takes(step, "sensitive_features", "predict", "transform")
    return reads or any(map(_reads_groups, children(step)))
