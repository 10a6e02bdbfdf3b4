"""What the training loop asks of a model."""

from torch import Tensor, nn

from fairorth._network.frozen import MAX_LOG_VARIANCE, PARTS, FrozenNetwork
from fairorth._network.layers import Linear
from fairorth._network.settings import Architecture


class Learner(nn.Module):
    """A model whose `forward(x, y, s, noise)` returns its loss terms, by member and row.

    `s` is -1 where the group is missing, and `noise` is (2, members, rows, components).
    """

    terms_that_need_the_group: tuple[str, ...] = ("loss_s",)
    momentum = 0.9  # Adam's β1

    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.shape = shape

    def objective(
        self, terms: dict[str, Tensor], epoch: int, done: float
    ) -> tuple[Tensor, dict[str, float]]:
        """Combine the mean terms in an epoch counted from 1; also return any scheduled weights."""
        raise NotImplementedError

    def sample(self, mean: Tensor, log_variance: Tensor, noise: Tensor) -> Tensor:
        return mean + (0.5 * log_variance).exp() * noise if self.shape.variational else mean

    def freeze(self) -> FrozenNetwork:
        """Copy out the parts that are needed after training."""
        weights = {
            name: [
                [tensor.detach().cpu().numpy().copy() for tensor in (layer.weight, layer.bias)]
                for layer in part.modules()
                if isinstance(layer, Linear)
            ]
            for name, part in self.named_children()
            if name in PARTS
        }
        return FrozenNetwork(weights, self.shape.variational)


def posterior(outputs: Tensor) -> tuple[Tensor, Tensor]:
    """Split a layer's outputs into the mean and the log variance of a Gaussian."""
    mean, log_variance = outputs.chunk(2, dim=-1)
    return mean, log_variance.clamp(max=MAX_LOG_VARIANCE)
