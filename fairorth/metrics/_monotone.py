"""Tell whether the steps after a score keep its order.

A step must be of a kind that is monotone by construction, since a trial can miss a narrow dip. It
must also prove so in a trial, since an option that we don't know of can undo the construction.
"""

from collections.abc import Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import special

from fairorth.metrics._locate import Located, children, is_plain_wrapper
from fairorth.metrics._observing import Observations
from fairorth.metrics._responses import ask, replaying

# By name, which spares importing them; only the libraries' own classes count, not subclasses.
_LIBRARIES = ("sklearn", "imblearn", "lightgbm", "xgboost", "fairorth")
_ALWAYS = {
    *("Binarizer", "MaxAbsScaler", "MinMaxScaler", "PowerTransformer", "QuantileTransformer"),
    *("RobustScaler", "SimpleImputer", "StandardScaler"),
    *("DummyClassifier", "DummyRegressor", "IsotonicRegression"),
    *("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR"),
}
# Defined for every score: a later step could put the NaN of a logarithm anywhere.
_FUNCTIONS = (
    *(None, np.arcsinh, np.arctan, np.cbrt, np.exp, np.expm1, np.negative),
    *(np.ravel, np.sinh, np.tanh, special.expit, special.ndtr),
)
_METHODS = ("predict", "predict_proba", "decision_function", "transform")
_ROUNDING = 1e-6  # of an answer's size, since some libraries work in single precision


def doubtful_steps(observed: Observations, scores: np.ndarray) -> list[Any]:
    """Return the steps and wrappers that may not be monotone functions of the `scores`."""
    located = cast(Located, observed.located)
    later = [step for step in located.later if not _is_skipped(step)]
    doubtful = [step for step in later if not _is_monotone(step)]
    doubtful += [wrapper for wrapper in located.wrappers if not _passes_order_on(wrapper)]
    if doubtful or not (later or located.wrappers):
        return doubtful
    # The estimator is tried where the scores lie, and evenly between them.
    shares = np.linspace(0, 1, len(observed.sample.features))
    trials = np.quantile(scores, shares, method="nearest"), scores.min() + shares * np.ptp(scores)
    for rising in trials:
        replayed = replaying(observed, rising)
        methods = [method for method in _METHODS if hasattr(observed.estimator, method)]
        if not all(_keeps_direction(ask(replayed, method)) for method in methods):
            return later or list(located.wrappers)
    return []


def _keeps_direction(answers: np.ndarray) -> bool:
    """Tell whether each column only rises or only falls, or never returns to a label."""
    if answers.dtype.kind not in "iuf":
        answers = pd.factorize(answers.ravel())[0]
    answers = answers.reshape(len(answers), -1).astype(float)
    is_known = ~np.isnan(answers).any(axis=1)  # isotonic regression has no answer beyond its ends
    answers = answers[is_known]
    falls = (np.maximum.accumulate(answers) - answers).max(axis=0, initial=0)
    rises = (answers - np.minimum.accumulate(answers)).max(axis=0, initial=0)
    slack = _ROUNDING * np.abs(answers).max(axis=0, initial=0)
    return bool((np.minimum(falls, rises) <= slack).all())


def _is_skipped(step: Any) -> bool:
    return step is None or isinstance(step, str) or hasattr(step, "fit_resample")


def _is_monotone(step: Any, function: str = "func") -> bool:
    """Judge a step together with all that it holds."""
    inner = (_is_monotone(child, function) for child in children(step))
    return _passes_order_on(step, function) and all(inner)


def _passes_order_on(step: Any, function: str = "func") -> bool:
    """Judge a step, given that whatever it holds is monotone."""
    name, module = type(step).__name__, type(step).__module__
    if _is_skipped(step):
        return True
    if module.partition(".")[0] not in _LIBRARIES or len(getattr(step, "classes_", ())) > 2:
        return False
    if is_plain_wrapper(step):
        # A mean of several fits may rise and fall, if they disagree about the direction.
        inverted = step.transformer_ if name == "TransformedTargetRegressor" else None
        return len(children(step)) == 1 and _is_monotone(inverted, "inverse_func")
    settings = step.get_params(deep=False)
    if name == "FunctionTransformer":
        return settings[function] in _FUNCTIONS
    return (
        name in (*_ALWAYS, "Pipeline")
        or module.startswith("sklearn.linear_model.")
        or (name in ("SVC", "SVR") and settings["kernel"] == "linear")
        or (name == "KBinsDiscretizer" and settings["encode"] == "ordinal")
        or _are_constrained_trees(settings)
    )


def _are_constrained_trees(settings: dict[str, Any]) -> bool:
    """A constraint binds the leaves as they are grown, but not if they are refitted afterwards."""
    constraints: Any = settings.get("monotonic_cst", settings.get("monotone_constraints"))
    if isinstance(constraints, Mapping):
        constraints = list(constraints.values())
    loss = str(settings.get("loss", settings.get("objective")))
    to_quantiles = "absolute" in loss or "quantile" in loss
    refitted = to_quantiles or settings.get("linear_tree") or settings.get("path_smooth")
    return np.ravel(constraints).tolist() in ([1], [-1]) and not refitted
