"""Find the fair transformer inside an estimator, and the data as it reaches that transformer.

Only pipelines, unions and plain wrappers are looked into. Any other estimator might read X or the
group, so it is taken to hold no transformer: it gets no certificate, and all its input is probed.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing, get_tags  # both public
from sklearn.utils.validation import check_is_fitted

from fairorth._balance.output import Output
from fairorth._data.table import read_loosely
from fairorth._model.model import Model
from fairorth._preprocessing.base import FairTransformer

NO_GROUPS = (
    "This needs a fit with groups, but the transformer was given no sensitive attribute. "
    "Refit it with sensitive_columns= or sensitive_features=."
)


@dataclass(frozen=True)
class Located:
    """A fitted transformer, and what surrounds it."""

    transformer: FairTransformer
    X: Any  # its input
    names: list[str]  # of those columns; empty if an earlier step reports none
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
    return _descend(estimator, X, names_of(X)) if transformers_in(estimator) else None


def require_model(estimator: Any, caller: str) -> Model:
    """Return what the first fair transformer in an estimator has learned."""
    _require_fitted(estimator)
    found = transformers_in(estimator)
    if not found:
        raise ValueError(
            f"{caller} needs a fitted OrthogonalFairTransformer or FairScoreTransformer, but found "
            f"none in this {type(estimator).__name__}. Pass the transformer, or a pipeline or "
            "search that holds it. Ensembles and unknown wrappers are not looked into, since they "
            "can bypass it."
        )
    check_is_fitted(found[0])
    return found[0]._model


def require_output(estimator: Any, caller: str, *kinds: type[Output]) -> Any:
    """Return the transformer's output, if it is of these kinds and was fitted with groups."""
    model = require_model(estimator, caller)
    if model.reader.grouping is None:
        raise ValueError(NO_GROUPS)
    if not isinstance(model.output, kinds):
        wanted = " or ".join(f'output="{kind.name}"' for kind in kinds)
        raise ValueError(
            f"{caller} needs {wanted}, but output={model.output.name!r} is continuous. Refit "
            "with it."
        )
    return model.output


def the_transformer(estimator: Any, caller: str) -> Any:
    """Return the only fair transformer in an estimator, which must be fitted."""
    require_model(estimator, caller)
    found = transformers_in(estimator)
    if len(found) > 1:
        raise ValueError(
            f"The estimator holds {len(found)} fair transformers, so it is unclear which is meant. "
            "Pass a pipeline that holds exactly one."
        )
    return found[0]


def transformers_in(estimator: Any) -> list[FairTransformer]:
    if isinstance(estimator, FairTransformer):
        return [estimator]
    return [found for child in children(estimator) for found in transformers_in(child)]


def children(estimator: Any) -> list[Any]:
    """Return the fitted steps of a pipeline or union, or what a plain wrapper holds."""
    if isinstance(estimator, Pipeline):
        return [step for _, step in estimator.steps]
    if isinstance(estimator, FeatureUnion | ColumnTransformer):
        return [step for _, step, _ in _branches(estimator)]
    return wrapped_by(estimator)


def wrapped_by(estimator: Any) -> list[Any]:
    """Return what is inside a plain wrapper, which sees only what that returns."""
    if isinstance(estimator, FrozenEstimator):  # first, since it forwards all other look-ups
        return [estimator.estimator]
    if isinstance(estimator, CalibratedClassifierCV):
        return [fitted.estimator for fitted in getattr(estimator, "calibrated_classifiers_", [])]
    if isinstance(estimator, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return [getattr(estimator, "estimator_", estimator.estimator)]
    if is_decision(estimator):
        return [estimator.transformer_]
    if not (hasattr(estimator, "cv_results_") and hasattr(estimator, "refit")):
        return []
    if not hasattr(estimator, "best_estimator_"):
        raise ValueError("The search kept no fitted model. Set its refit= and fit it again.")
    return [estimator.best_estimator_]


def parts_of(step: Any) -> Iterator[Any]:
    """Yield a step of any kind, and all its parameters at any depth."""
    settings = step.get_params() if hasattr(step, "get_params") else {}
    for part in (step, *settings.values()):
        yield part
        if isinstance(part, FrozenEstimator):  # it hides the parameters of its estimator
            yield from parts_of(part.estimator)


def unwrap_search(estimator: Any) -> Any:
    return getattr(estimator, "best_estimator_", estimator)


def last_step(estimator: Any) -> Any:
    """Return what gives an estimator's answers, inside any pipelines, searches and freezing."""
    last = unwrap_search(estimator)
    return last_step(children(last)[-1]) if isinstance(last, Pipeline | FrozenEstimator) else last


def is_decision(estimator: Any) -> bool:
    """Tell our own classifier, which cuts its transformer's score and reads nothing else."""
    ours = type(estimator).__module__.partition(".")[0] == "fairorth"
    return ours and hasattr(estimator, "transformer_")


def decider_in(estimator: Any) -> Any:
    """Return the `FairDecisionClassifier` that an estimator is or ends in, or None."""
    last = last_step(estimator)
    return last if is_decision(last) else None


def kind_of(estimator: Any) -> str | None:
    """Return "classifier" or "regressor", if the estimator predicts and says which it is."""
    is_tagged = hasattr(estimator, "predict") and hasattr(estimator, "__sklearn_tags__")
    kind = get_tags(estimator).estimator_type if is_tagged else None
    return kind if kind in ("classifier", "regressor") else None


def takes(estimator: Any, argument: str, *names: str) -> bool:
    """Tell whether one of these methods of an estimator names an argument."""
    methods = (getattr(estimator, name, None) for name in names)
    return any(argument in inspect.signature(one).parameters for one in methods if callable(one))


def final_input(estimator: Any, X: Any) -> Any:
    """Return what the last step of a predictor sees, or else a transformer's output."""
    estimator = unwrap_search(estimator)
    if not hasattr(estimator, "predict"):
        return estimator.transform(X) if hasattr(estimator, "transform") else X
    if not isinstance(estimator, Pipeline):
        return X
    *earlier, last = children(estimator)
    for step in _transforming(earlier):
        X = step.transform(X)
    return final_input(last, X)


def names_of(X: Any) -> list[str]:
    """Return the names of the columns, or those that scikit-learn gives them."""
    table = read_loosely(X, "X")
    return _own_names(table.data) or [f"x{position}" for position in range(table.n_columns)]


def _require_fitted(estimator: Any) -> None:
    if hasattr(estimator, "fit") and not isinstance(estimator, Pipeline):
        check_is_fitted(estimator)


def _descend(estimator: Any, X: Any, names: list[str]) -> Located:
    if isinstance(estimator, FairTransformer):
        check_is_fitted(estimator)
        return Located(estimator, X, names)
    if isinstance(estimator, FeatureUnion | ColumnTransformer):
        branches = _branches(estimator)
        name, step, columns = next(branch for branch in branches if transformers_in(branch[1]))
        inner = _descend(step, *_select(estimator, X, names, columns))
        bypassed_by = (*(other for other, _, _ in branches if other != name), *inner.bypassed_by)
        return replace(
            inner, bypassed_by=bypassed_by, union=(estimator, X) if bypassed_by else None
        )
    steps = children(estimator)
    at = next(position for position, child in enumerate(steps) if transformers_in(child))
    if isinstance(estimator, Pipeline):
        earlier, later = steps[:at], steps[at + 1 :]
        for step in _transforming(earlier):
            X = step.transform(X)
            names = _own_names(X) or _names_after(step, names)
        inner = _descend(steps[at], X, names)
        inner = replace(inner, earlier=(*earlier, *inner.earlier), later=(*inner.later, *later))
        others = [step for step in later if _reads_groups(step)]
    else:
        inner = _descend(steps[at], X, names)
        inner = replace(inner, wrappers=(*inner.wrappers, estimator))
        others = [estimator] if len(steps) > 1 else []
    if not others:
        return inner
    bypassed_by = (*(type(other).__name__ for other in others), *inner.bypassed_by)
    return replace(inner, bypassed_by=bypassed_by, union=None)


def _transforming(steps: list[Any]) -> list[Any]:
    return [step for step in steps if hasattr(step, "transform")]


def _branches(union: Any) -> list[tuple[str, Any, Any]]:
    """Return the name, step and columns (None for all) of each branch that has an output."""
    if isinstance(union, FeatureUnion):
        return [(name, step, None) for name, step in union.transformer_list if step != "drop"]
    check_is_fitted(union)
    spans = union.output_indices_
    return [
        branch for branch in union.transformers_ if spans[branch[0]].stop > spans[branch[0]].start
    ]


def _select(union: Any, X: Any, names: list[str], columns: Any) -> tuple[Any, list[str]]:
    """Return what a branch gets of X. Positions count in the order of the fitted frame."""
    if columns is None:
        return X, names
    if _own_names(X) and hasattr(union, "feature_names_in_"):
        header = pd.DataFrame(columns=union.feature_names_in_)
        columns = _safe_indexing(header, columns, axis=1).columns.tolist()
    selected = _safe_indexing(X, columns, axis=1)
    return selected, _own_names(selected) or (names and _safe_indexing(names, columns))


def _own_names(X: Any) -> list[str]:
    names = list(getattr(X, "column_names", getattr(X, "columns", [])))
    return names if all(isinstance(name, str) for name in names) else []


def _names_after(step: Any, names: list[str]) -> list[str]:
    try:
        return names and list(step.get_feature_names_out(names))
    except (AttributeError, TypeError, ValueError):  # it reports none
        return []


def _reads_groups(step: Any) -> bool:
    """A search may have chosen a step that its parameters do not show, so its children count."""
    reads = (takes(part, "sensitive_features", "predict", "transform") for part in parts_of(step))
    return any(reads) or any(map(_reads_groups, children(step)))
