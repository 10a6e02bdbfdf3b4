"""Check parameters against one table of rules, and hold an estimator's as typed `Settings`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from fairorth._utils.messages import plain

CONSTRAINTS = ("demographic_parity", "equalized_odds", "equal_opportunity")
MAX_CELLS = 4096
# Elsewhere "auto" is one choice among several, and stays as it is.
_CHOSEN_FROM_THE_DATA = {
    *("n_components", "step_size", "n_cells", "max_epochs", "batch_size", "alpha"),
    *("encoder_learning_rate_init", "encoder_alpha", "private_layer_sizes"),
    *("lambda_e", "lambda_r"),
}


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
    "monotone_columns": _columns(),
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


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters under their public names, with None for a number left to "auto".

    The defaults stand in for parameters that an estimator does not have.
    """

    # How rows are read. These name parts of a user's table, in any of the ways that it allows.
    sensitive_columns: Any = None
    sensitive_bins: Any = "auto"
    categorical_features: Any = "auto"
    target_type: str = "auto"
    person_column: Any = None
    control_columns: Any = None
    monotone_columns: Any = None
    intersections: bool = True

    # What is emitted.
    output: str = "mean"
    constraint: str = "demographic_parity"
    pos_label: Any = None
    leakage_budget: float = 0.0
    n_cells: int | None = None
    group_aware: bool = False
    noise: str = "row"

    # The network.
    n_components: int | None = None
    encoder: Any = None  # a torch module
    hidden_layer_sizes: tuple[int, ...] = ()
    private_layer_sizes: tuple[int, ...] | None = ()
    predictor_layer_sizes: tuple[int, ...] = ()
    discriminator_layer_sizes: tuple[int, ...] = ()
    orthogonal: bool = True
    variational: bool = True

    # The paper's objective.
    lambda_e: float | None = None
    lambda_od: float = 0.0
    gamma_e: float = 1.0
    gamma_od: float = 1.0
    step_size: int | None = None
    discriminator: str = "learned"
    lambda_r: float | None = None

    # The optimiser and the run.
    max_epochs: int | None = None
    batch_size: int | None = None
    learning_rate: str = "one_cycle"
    learning_rate_init: float = 0.01
    alpha: float | None = None
    encoder_learning_rate_init: float | None = None
    encoder_alpha: float | None = None
    device: Any = "auto"  # a name or a torch device
    callbacks: list[Any] | None = None
    verbose: int = 0
    random_state: Any = None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters, and take those that are settings."""
        check(parameters)
        given = (field for field in fields(cls) if field.name in parameters)
        settings = cls(**{f.name: _typed(f.name, f.type, parameters[f.name]) for f in given})
        if settings.price is not None and settings.leakage_budget:
            raise ValueError(
                f"lambda_e={settings.lambda_e:g} and leakage_budget={settings.leakage_budget:g} "
                'both say how much leakage to keep. Set lambda_e="auto", or leakage_budget=0.'
            )
        return settings

    @property
    def emits_code(self) -> bool:
        return self.output in ("mean", "sample")

    @property
    def balances(self) -> bool:
        """Whether the output is balanced after training, rather than the paper's z_T."""
        return not self.emits_code or self.discriminator == "auto"

    @property
    def price(self) -> float | None:
        """What leakage costs in the balance, or None if the budget decides."""
        if self.lambda_e is None or self.discriminator == "learned":
            return None
        return self.lambda_e * self.gamma_e

    def fixed_in_a_stream(self) -> dict[str, str]:
        """Describe the settings that cannot change from one chunk to the next."""
        names = "sensitive_columns", "sensitive_bins", "target_type", "categorical_features"
        others = "person_column", "intersections", "output"
        values = {name: np.asarray(getattr(self, name), dtype=object) for name in names + others}
        described = {name: repr(value.tolist()) for name, value in values.items()}
        return described | {"encoder": type(self.encoder).__name__}


def _typed(name: str, kind: Any, value: Any) -> Any:
    if name in _CHOSEN_FROM_THE_DATA and isinstance(value, str):
        return None
    if kind in (tuple[int, ...], tuple[int, ...] | None):
        return tuple(int(size) for size in np.atleast_1d(value))
    return float(value) if kind in (float, float | None) else plain(value)
