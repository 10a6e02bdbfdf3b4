"""Check parameters against one table of rules."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

CONSTRAINTS = ("demographic_parity", "equalized_odds", "equal_opportunity")
MAX_CELLS = 4096


class Rule(NamedTuple):
    """A test, and the words that complete "must be ..."."""

    accepts: Callable[[Any], bool]
    text: str

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(lambda v: self.accepts(v) or other.accepts(v), f"{self.text}, or {other.text}")


def options(*allowed: str | None) -> Rule:
    text = " or ".join(map(repr, allowed))
    return Rule(lambda v: (v is None or isinstance(v, str)) and v in allowed, text)


def _is_number(value: Any) -> bool:
    return (
        isinstance(value, Real) and not isinstance(value, bool) and bool(np.isfinite(float(value)))
    )


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _each(accepts: Callable[[Any], bool], values: Any, least: int = 0) -> bool:
    listed = isinstance(values, Sequence | np.ndarray | pd.Index) and not isinstance(values, str)
    return listed and len(values) >= least and all(map(accepts, values))


def _is_column(value: Any) -> bool:
    return isinstance(value, str) or _is_whole(value)


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_bins(value: Any) -> bool:
    if _each(_is_number, value, least=1):
        return bool((np.diff(value) > 0).all())
    return options("auto", None).accepts(value) or (_is_whole(value) and value >= 2)


def _is_categorical(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_column, value)) and all(map(_is_flag, value.values()))
    return _is_column(value) or _each(_is_column, value) or _each(_is_flag, value)


def _is_callback(value: Any) -> bool:
    callback = value[1] if isinstance(value, tuple) and len(value) == 2 else value
    return hasattr(callback, "on_epoch_end")


def _columns(hint: str = "") -> Rule:
    return options(None) | Rule(
        lambda v: _is_column(v) or _each(_is_column, v, least=1),
        f"the name or position of a column of X, or a list of them{hint}",
    )


COUNT = Rule(lambda v: _is_whole(v) and v >= 1, "a positive integer")
SHARE = Rule(lambda v: _is_number(v) and 0 <= v <= 1, "a number from 0 to 1")
INNER_SHARE = Rule(lambda v: _is_number(v) and 0 < v < 1, "a number between 0 and 1")
_FROM_ZERO = Rule(lambda v: _is_whole(v) and v >= 0, "an integer that is at least 0")
_AUTO = options("auto")
_FLAG = Rule(_is_flag, "True or False")
_POSITIVE = Rule(lambda v: _is_number(v) and v > 0, "a positive number")
_WEIGHT = Rule(lambda v: _is_number(v) and v >= 0, "a number that is at least 0")
_LAYERS = COUNT | Rule(lambda v: _each(COUNT.accepts, v), "a tuple of them")
_MODULE = options(None) | Rule(
    lambda v: hasattr(v, "state_dict") and not isinstance(v, type), "an instance of a torch module"
)

RULES = {
    "n_components": _AUTO | COUNT,
    "sensitive_columns": _columns(" (values go to sensitive_features=)"),
    "person_column": _columns(" (values go to person_ids=)"),
    "control_columns": _columns(),
    "intersections": _FLAG,
    "discriminator": options("auto", "learned"),
    "noise": options("row", "fresh"),
    "lambda_r": _AUTO | _WEIGHT,
    "lambda_e": _AUTO | _WEIGHT,
    "lambda_od": _WEIGHT,
    "gamma_e": _POSITIVE,
    "gamma_od": _POSITIVE,
    "step_size": _AUTO | COUNT,
    "orthogonal": _FLAG,
    "variational": _FLAG,
    "output": options("balanced", "score", "mean", "sample"),
    "leakage_budget": SHARE,
    "constraint": options(*CONSTRAINTS),
    "pos_label": Rule(pd.api.types.is_scalar, "a single class label"),
    "n_cells": _AUTO
    | Rule(lambda v: _is_whole(v) and 2 <= v <= MAX_CELLS, f"an integer from 2 to {MAX_CELLS}"),
    "group_aware": _FLAG,
    "target_type": options("auto", "binary", "multiclass", "continuous"),
    "categorical_features": Rule(
        _is_categorical,
        "'auto', column names or positions, a boolean mask, or a dict from column to True or False",
    ),
    "sensitive_bins": Rule(
        lambda v: all(map(_is_bins, v.values())) if isinstance(v, Mapping) else _is_bins(v),
        "'auto', None, a count of at least 2, increasing edges, or a dict from column to those",
    ),
    "encoder": _MODULE,
    "head": _MODULE,
    "hidden_layer_sizes": _LAYERS,
    "private_layer_sizes": _AUTO | _LAYERS,
    "predictor_layer_sizes": _LAYERS,
    "discriminator_layer_sizes": _LAYERS,
    "max_epochs": _AUTO | COUNT,
    "batch_size": _AUTO | COUNT,
    "learning_rate": options("one_cycle", "constant"),
    "learning_rate_init": _POSITIVE,
    "alpha": _AUTO | _WEIGHT,
    "encoder_learning_rate_init": _AUTO | _POSITIVE,
    "encoder_alpha": _AUTO | _WEIGHT,
    "device": Rule(lambda v: isinstance(v, str) or hasattr(v, "type"), "'auto' or a torch device"),
    "callbacks": options(None)
    | Rule(lambda v: _each(_is_callback, v), "a list of skorch callbacks"),
    "verbose": _FLAG | _FROM_ZERO,
    "random_state": options(None)
    | _FROM_ZERO
    | Rule(lambda v: isinstance(v, np.random.RandomState | np.random.Generator), "a generator"),
    "objective": options("minimax", "entropy", "mixed"),
    "fairness_weight": _WEIGHT,
    "target_weight": _WEIGHT,
    "entropy_share": SHARE,
    "width": _POSITIVE,
    "n_channels": COUNT,
    "n_samples": COUNT,
    "drop_duplicates": _FLAG,
    "proportions": Rule(
        lambda v: _each(_WEIGHT.accepts, v) and len(v) == 4 and sum(v) > 0,
        "four numbers that are at least 0, and not all 0",
    ),
    "confidence": INNER_SHARE,
    "selection_rate": options(None) | INNER_SHARE,
    "lower_is_better": _FLAG,
}


def check(values: Mapping[str, Any], rules: Mapping[str, Rule] = RULES) -> None:
    """Raise one error that covers every value that breaks its rule."""
    problems = [
        f"{name} must be {rules[name].text}; got {value!r:.200}."
        for name, value in values.items()
        if name in rules and not rules[name].accepts(value)
    ]
    if problems:
        raise ValueError("\n".join(problems))


def draw_seed(random_state: Any) -> int:
    """Return a seed; None draws it from the system rather than NumPy's global generator."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(np.random.default_rng(random_state).integers(2**31 - 1))
