"""Everything that defines a network and its training, with no "auto" left."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Layer sizes and the variant of the model."""

    n_members: int
    n_features: int
    n_components: int
    n_outputs: int  # classes, or 1 for a continuous target
    n_groups: int
    hidden_layer_sizes: tuple[int, ...]
    private_layer_sizes: tuple[int, ...] = ()
    predictor_layer_sizes: tuple[int, ...] = ()
    discriminator_layer_sizes: tuple[int, ...] = ()
    orthogonal: bool = True
    variational: bool = True

    @property
    def trunk(self) -> list[int]:
        return [self.n_features, *self.hidden_layer_sizes]

    @property
    def predictor(self) -> list[int]:
        return [self.n_components, *self.predictor_layer_sizes, self.n_outputs]

    @property
    def discriminator(self) -> list[int]:
        return [self.n_components, *self.discriminator_layer_sizes, max(self.n_groups, 1)]


@dataclass(frozen=True)
class Schedule:
    """The weights of L_E and L_OD over time."""

    lambda_e: float
    lambda_od: float
    gamma_e: float
    gamma_od: float
    step_size: int | None  # in epochs; None takes one step over the whole of training


@dataclass(frozen=True)
class Training:
    """The optimiser and the loop."""

    max_epochs: int
    epoch_share: float  # of the rows
    batch_size: int
    learning_rate: str
    learning_rate_init: float
    momentum: float  # Adam's β1
    alpha: float
    encoder_learning_rate_init: float
    encoder_alpha: float
    device: str
    verbose: int
    seed: int
