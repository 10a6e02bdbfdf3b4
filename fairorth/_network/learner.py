"""What defines a network and its training, and what the training loop asks of a model."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from fairorth._network.backbone import Backbone, FlatRows
from fairorth._network.batches import Labels
from fairorth._network.layers import Linear
from fairorth._network.trained import MAX_LOG_VARIANCE, PARTS, Network

ENCODER_PARTS = ("backbone", "trunk", "target_branch", "sensitive_branch", "private_path")
GROUP_PARTS = ("sensitive_branch", "private_path", "sensitive_discriminator")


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
    linear_decoder: bool = False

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


class Learner(nn.Module):
    """A model whose `forward(x, labels, noise)` returns the mean of each of its loss terms.

    `noise` is (2, members, rows, components). If a `backbone` is being trained, `x` is its output.
    """

    uses_momentum = True

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape
        self.backbone: nn.Module = nn.Identity()

    def mean_losses(
        self, x: Tensor, labels: Labels, generator: torch.Generator
    ) -> dict[str, Tensor]:
        """Draw the noise, and run the model."""
        size = (2, self.shape.n_members, self.shape.n_components, labels.weights.shape[-1])
        noise = torch.randn(size, generator=generator, dtype=torch.float32)
        return self(self.backbone(x), labels, noise.to(labels.weights.device).mT)

    def objective(
        self, terms: dict[str, Tensor], epoch: int, done: float
    ) -> tuple[Tensor, dict[str, float]]:
        """Combine the mean terms in an epoch counted from 1; also return any scheduled weights."""
        raise NotImplementedError

    def sample(self, mean: Tensor, log_variance: Tensor, noise: Tensor) -> Tensor:
        return mean + (0.5 * log_variance).exp() * noise if self.shape.variational else mean

    def freeze(self) -> Network:
        """Copy out the parts that are needed after training."""
        weights = {
            name: [[tensor.detach().cpu().numpy().copy() for tensor in layer] for layer in layers]
            for name, layers in self._parts()
        }
        backbone: Backbone | None = None
        if isinstance(self.backbone, FlatRows):
            backbone = self.backbone.freeze()
        shape = self.shape
        sizes = shape.n_members, shape.n_components
        return Network(weights, *sizes, shape.variational, backbone=backbone)

    @torch.no_grad()
    def resume(self, earlier: Network) -> None:
        """Take over earlier weights, unless a new class, group or setting has changed the shape."""
        ours = [tensor for _, layers in self._parts() for layer in layers for tensor in layer]
        theirs = [array for part in earlier.weights.values() for layer in part for array in layer]
        if [tuple(tensor.shape) for tensor in ours] == [array.shape for array in theirs]:
            for tensor, array in zip(ours, theirs, strict=True):
                tensor.copy_(torch.tensor(array))

    def _parts(self) -> Iterator[tuple[str, list[tuple[Tensor, Tensor]]]]:
        for name, part in self.named_children():
            if name in PARTS:
                yield name, [(m.weight, m.bias) for m in part.modules() if isinstance(m, Linear)]


def posterior(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Split a layer's outputs into the mean and the log variance of a Gaussian."""
    mean, log_variance = outputs.chunk(2, dim=-1)
    return mean, log_variance.clamp(max=MAX_LOG_VARIANCE)
