"""Check parameters against their rules, and hold an estimator's as typed `Settings`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from types import NoneType
from typing import Annotated, Any, NamedTuple, Self, get_args, get_type_hints

import numpy as np
import pandas as pd
from numpy.random import Generator, RandomState

from fairorth._utils.messages import plain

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
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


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
_CELLS = Rule(lambda v: _is_whole(v) and 2 <= v <= MAX_CELLS, f"an integer from 2 to {MAX_CELLS}")
_CATEGORICAL = Rule(
    _is_categorical,
    "'auto', column names or positions, a boolean mask, or a dict from column to True or False",
)
_BINS = Rule(
    lambda v: all(map(_is_bins, v.values())) if isinstance(v, Mapping) else _is_bins(v),
    "'auto', None, a count of at least 2, increasing edges, or a dict from column to those",
)
_DEVICE = Rule(lambda v: isinstance(v, str) or hasattr(v, "type"), "'auto' or a torch device")
_CALLBACKS = Rule(lambda v: _each(_is_callback, v), "a list of skorch callbacks")
_GENERATOR = Rule(lambda v: isinstance(v, RandomState | Generator), "a generator")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The parameters under their public names, each with its rule. "auto" becomes None if it can.

    The defaults stand in for parameters that an estimator does not have.
    """

    # How rows are read. These name parts of a user's table, in any of the ways that it allows.
    sensitive_columns: Annotated[Any, _columns(" (values go to sensitive_features=)")] = None
    sensitive_bins: Annotated[Any, _BINS] = "auto"
    categorical_features: Annotated[Any, _CATEGORICAL] = "auto"
    target_type: Annotated[str, options("auto", "binary", "multiclass", "continuous")] = "auto"
    person_column: Annotated[Any, _columns(" (values go to person_ids=)")] = None
    control_columns: Annotated[Any, _columns()] = None
    monotone_columns: Annotated[Any, _columns()] = None
    intersections: Annotated[bool, _FLAG] = True

    # What is emitted.
    output: Annotated[str, options("balanced", "score", "mean", "sample")] = "mean"
    constraint: Annotated[str, options(*CONSTRAINTS)] = "demographic_parity"
    pos_label: Annotated[Any, Rule(pd.api.types.is_scalar, "a single class label")] = None
    leakage_budget: Annotated[float, SHARE] = 0.0
    n_cells: Annotated[int | None, _AUTO | _CELLS] = None
    group_aware: Annotated[bool, _FLAG] = False
    noise: Annotated[str, options("row", "fresh")] = "row"

    # The network.
    n_components: Annotated[int | None, _AUTO | COUNT] = None
    encoder: Annotated[Any, _MODULE] = None
    hidden_layer_sizes: Annotated[tuple[int, ...], _LAYERS] = ()
    private_layer_sizes: Annotated[tuple[int, ...] | None, _AUTO | _LAYERS] = ()
    predictor_layer_sizes: Annotated[tuple[int, ...], _LAYERS] = ()
    discriminator_layer_sizes: Annotated[tuple[int, ...], _LAYERS] = ()
    orthogonal: Annotated[bool, _FLAG] = True
    variational: Annotated[bool, _FLAG] = True

    # The paper's objective.
    lambda_e: Annotated[float | None, _AUTO | _WEIGHT] = None
    lambda_od: Annotated[float, _WEIGHT] = 0.0
    gamma_e: Annotated[float, _POSITIVE] = 1.0
    gamma_od: Annotated[float, _POSITIVE] = 1.0
    step_size: Annotated[int | None, _AUTO | COUNT] = None
    discriminator: Annotated[str, options("auto", "learned")] = "learned"
    lambda_r: Annotated[float | None, _AUTO | _WEIGHT] = None

    # The optimiser and the run.
    max_epochs: Annotated[int | None, _AUTO | COUNT] = None
    batch_size: Annotated[int | None, _AUTO | COUNT] = None
    learning_rate: Annotated[str, options("one_cycle", "constant")] = "one_cycle"
    learning_rate_init: Annotated[float, _POSITIVE] = 0.01
    alpha: Annotated[float | None, _AUTO | _WEIGHT] = None
    encoder_learning_rate_init: Annotated[float | None, _AUTO | _POSITIVE] = None
    encoder_alpha: Annotated[float | None, _AUTO | _WEIGHT] = None
    device: Annotated[Any, _DEVICE] = "auto"
    callbacks: Annotated[list[Any] | None, options(None) | _CALLBACKS] = None
    verbose: Annotated[int, _FLAG | _FROM_ZERO] = 0
    random_state: Annotated[Any, options(None) | _FROM_ZERO | _GENERATOR] = None

    @classmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Check an estimator's parameters, and take those that are settings."""
        check(parameters)
        names = _TYPES.keys() & parameters.keys()
        settings = cls(**{name: _typed(parameters[name], _TYPES[name]) for name in names})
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


_TYPES, _HINTS = get_type_hints(Settings), get_type_hints(Settings, include_extras=True)
RULES = {name: get_args(hint)[1] for name, hint in _HINTS.items()} | {
    "head": _MODULE,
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
    if isinstance(random_state, RandomState):
        return int(random_state.randint(2**31 - 1))
    return int(np.random.default_rng(random_state).integers(2**31 - 1))


def _typed(value: Any, kind: Any) -> Any:
    if isinstance(value, str) and NoneType in get_args(kind):  # it is chosen from the data
        return None
    if kind in (tuple[int, ...], tuple[int, ...] | None):
        return tuple(int(size) for size in np.atleast_1d(value))
    return float(value) if kind in (float, float | None) else plain(value)
