"""What the training loop asks of a model."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from fairorth._scoring.network import MAX_LOG_VARIANCE, PARTS, Network
from fairorth._training.backbone import Backbone, FlatRows
from fairorth._training.batches import Labels
from fairorth._training.layers import Linear
from fairorth._training.specs import Architecture

ENCODER_PARTS = ("backbone", "trunk", "target_branch", "sensitive_branch", "private_path")
GROUP_PARTS = ("sensitive_branch", "private_path", "sensitive_discriminator")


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
        noise = torch.randn(size, generator=generator).to(labels.weights.device).mT
        return self(self.backbone(x), labels, noise)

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
