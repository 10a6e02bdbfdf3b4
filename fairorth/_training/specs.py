"""Everything that defines a network and its training, with no "auto" left."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    """Layer sizes and the variant of the model."""

    n_members: int
    n_features: int
    n_components: int
    target_sizes: tuple[int, ...]  # for each column of y: its classes, or 1 for a quantity
    group_sizes: tuple[int, ...]  # for each factor: its groups
    hidden_layer_sizes: tuple[int, ...]
    private_layer_sizes: tuple[int, ...] = ()
    predictor_layer_sizes: tuple[int, ...] = ()
    discriminator_layer_sizes: tuple[int, ...] = ()
    orthogonal: bool = True
    variational: bool = True

    @property
    def n_outputs(self) -> int:
        return sum(self.target_sizes)

    @property
    def n_groups(self) -> int:
        return sum(self.group_sizes)

    @property
    def trunk(self) -> list[int]:
        return [self.n_features, *self.hidden_layer_sizes]

    @property
    def predictor(self) -> list[int]:
        return [self.n_components, *self.predictor_layer_sizes, max(self.n_outputs, 1)]

    @property
    def discriminator(self) -> list[int]:
        return [self.n_components, *self.discriminator_layer_sizes, max(self.n_groups, 1)]


@dataclass(frozen=True)
class Objective:
    """The weights of the loss terms over time, and how L_E is computed."""

    lambda_e: float
    lambda_od: float
    gamma_e: float
    gamma_od: float
    step_size: int | None  # in epochs; None takes one step over the whole of training
    lambda_r: float = 0.0
    bayes: bool = False  # whether L_E asks the best discriminator rather than the learned one
    warm_up: float = 0.0  # the share of training over which lambda_e rises from 0
    emits_mean: bool = False  # whether noise, which can hide the group, stays out of the output


@dataclass(frozen=True)
class Training:
    """The optimiser and the loop."""

    max_epochs: int
    epoch_share: float  # of the rows
    batch_size: int
    learning_rate: str
    learning_rate_init: float
    group_speed: float  # multiplies the rate of the layers that only estimate the group
    momentum: float  # Adam's β1
    alpha: float
    encoder_learning_rate_init: float
    encoder_alpha: float
    device: str
    verbose: int
    seed: int
