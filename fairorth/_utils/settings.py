"""An estimator's parameters, checked and typed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from fairorth._utils.messages import plain
from fairorth._utils.parameters import check

# Elsewhere "auto" is one choice among several, and stays as it is.
_CHOSEN_FROM_THE_DATA = {
    *("n_components", "step_size", "n_cells", "max_epochs", "batch_size", "alpha"),
    *("encoder_learning_rate_init", "encoder_alpha", "private_layer_sizes"),
    *("lambda_e", "lambda_r"),
}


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
