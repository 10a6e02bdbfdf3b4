"""Tell whether a fitted step is a monotone function of the one score that it reads."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import special

from fairorth._inspect.locate import children

# By name, which spares importing them; only the libraries' own classes count, not subclasses.
_LIBRARIES = ("sklearn.", "imblearn.", "lightgbm.", "xgboost.")
_ALWAYS = {
    *("Binarizer", "MaxAbsScaler", "MinMaxScaler", "PowerTransformer", "QuantileTransformer"),
    *("RobustScaler", "SimpleImputer", "StandardScaler"),
    *("DummyClassifier", "DummyRegressor", "IsotonicRegression"),
    *("LinearDiscriminantAnalysis", "LinearSVC", "LinearSVR"),
}
_WRAPPERS = {
    *("CalibratedClassifierCV", "FixedThresholdClassifier", "FrozenEstimator"),
    *("OneVsRestClassifier", "TransformedTargetRegressor", "TunedThresholdClassifierCV"),
}
# Defined for every score: a later step could put the NaN of a logarithm anywhere.
_FUNCTIONS = (
    *(None, np.arcsinh, np.arctan, np.cbrt, np.exp, np.expm1, np.negative),
    *(np.ravel, np.sinh, np.tanh, special.expit, special.ndtr),
)


def is_monotone(step: Any) -> bool:
    """Judge a step together with all that it holds."""
    return passes_order_on(step) and all(map(is_monotone, children(step)))


def passes_order_on(step: Any, function: str = "func") -> bool:
    """Judge a step, given that whatever it holds is monotone."""
    name, module = type(step).__name__, type(step).__module__
    if step is None or isinstance(step, str) or hasattr(step, "fit_resample"):  # all skipped
        return True
    if not module.startswith(_LIBRARIES) or len(getattr(step, "classes_", ())) > 2:
        return False
    if name in _WRAPPERS or "cv_results_" in vars(step):
        # A mean of several fits may rise and fall, if they disagree about the direction.
        inverted = vars(step).get("transformer_")
        return len(children(step)) == 1 and passes_order_on(inverted, "inverse_func")
    settings = step.get_params(deep=False)
    if name == "FunctionTransformer":
        return settings[function] in _FUNCTIONS
    constraints = settings.get("monotonic_cst", settings.get("monotone_constraints"))
    if isinstance(constraints, Mapping):
        constraints = list(constraints.values())
    return (
        name in (*_ALWAYS, "Pipeline")
        or module.startswith("sklearn.linear_model.")
        or (name in ("SVC", "SVR") and settings["kernel"] == "linear")
        or (name == "KBinsDiscretizer" and settings["encode"] == "ordinal")
        or np.ravel(constraints).tolist() in ([1], [-1])
    )
