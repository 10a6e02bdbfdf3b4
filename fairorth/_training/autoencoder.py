"""The variational fair autoencoder (Louizos et al. 2016)."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fairorth._scoring.network import Network
from fairorth._training import losses
from fairorth._training.batches import Labels
from fairorth._training.layers import Linear, Perceptron, Trunk
from fairorth._training.learner import Learner, posterior
from fairorth._training.specs import Architecture

_N_FOURIER_FEATURES = 500


@dataclass(frozen=True)
class Penalties:
    """The weights that are added to the evidence lower bound, and what the encoder reads."""

    target: float
    mmd: float
    reads_groups: bool


class FairAutoencoder(Learner):
    """q(z1|x,s), q(y|z1) and q(z2|z1,y), against p(z2), p(z1|z2,y) and a Gaussian p(x|z1,s)."""

    frequencies: Tensor
    phases: Tensor

    def __init__(
        self, shape: Architecture, penalties: Penalties, generator: torch.Generator
    ) -> None:
        super().__init__(shape)
        self.penalties = penalties
        code, hidden = shape.n_components, shape.hidden_layer_sizes
        self.n_told_groups = shape.n_groups * penalties.reads_groups
        trunk = [shape.n_features + self.n_told_groups, *hidden]
        self.trunk = Trunk(1, trunk, generator)
        self.target_branch = Linear(1, trunk[-1], 2 * code, generator)
        self.target_discriminator = Perceptron(1, shape.predictor, generator)
        self.z2_encoder = Perceptron(1, [code + shape.n_outputs, *hidden, 2 * code], generator)
        self.z1_decoder = Perceptron(1, [code + shape.n_outputs, *hidden, 2 * code], generator)
        self.x_decoder = Perceptron(
            1, [code + shape.n_groups, *hidden, shape.n_features], generator
        )
        # Random Fourier features of the kernel exp(-|a - b|² / (2 · components)).
        frequencies = torch.randn(code, _N_FOURIER_FEATURES, generator=generator) / math.sqrt(code)
        self.register_buffer("frequencies", frequencies)
        self.register_buffer(
            "phases", math.tau * torch.rand(_N_FOURIER_FEATURES, generator=generator)
        )

    def forward(self, x: Tensor, labels: Labels, noise: Tensor) -> dict[str, Tensor]:
        x, y, s = x.to_dense(), labels.targets[0], labels.finest_groups
        group = one_hot(s + 1, self.shape.n_groups + 1)[:, 1:].float()
        label = y[:, None] if y.is_floating_point() else one_hot(y, self.shape.n_outputs).float()
        inputs = torch.cat([x, group], -1) if self.penalties.reads_groups else x
        q_z1 = posterior(self.target_branch(self.trunk(inputs)))
        z1 = self.sample(*q_z1, noise[0])
        q_z2 = posterior(self.z2_encoder(torch.cat([z1, label[None]], -1)))
        z2 = self.sample(*q_z2, noise[1])
        mean, log_variance = posterior(self.z1_decoder(torch.cat([z2, label[None]], -1)))
        # The divergence from p(z1|z2,y) is that from a unit Gaussian, after rescaling.
        rescaled = (q_z1[0] - mean) * (-0.5 * log_variance).exp(), q_z1[1] - log_variance
        origin = torch.zeros_like(mean)
        rebuilt = self.x_decoder(torch.cat([z1, group[None]], -1))
        by_row = {
            "loss_t": losses.target_loss(self.target_discriminator(z1), y),
            "loss_reconstruction": 0.5 * ((rebuilt - x) ** 2).sum(-1),
            "loss_kl": losses.gaussian_kl(*rescaled, origin) + losses.gaussian_kl(*q_z2, origin),
        }
        mmd = self.squared_mmd(z1[0], group * labels.weights[:, None])
        return {name: labels.mean(loss) for name, loss in by_row.items()} | {"loss_mmd": mmd}

    def squared_mmd(self, z: Tensor, group: Tensor) -> Tensor:
        """Return the squared MMD, averaged over the pairs of groups in a batch."""
        present = group[:, group.any(0)]
        if present.shape[1] < 2:
            return z.new_zeros(())
        features = math.sqrt(2 / _N_FOURIER_FEATURES) * torch.cos(
            z @ self.frequencies + self.phases
        )
        means = (present / present.sum(0)).T @ features
        return 2 * means.var(0).sum()

    def objective(
        self, terms: dict[str, Tensor], epoch: int, done: float
    ) -> tuple[Tensor, dict[str, float]]:
        bound = terms["loss_reconstruction"] + terms["loss_kl"]
        weights = self.penalties
        return bound + weights.target * terms["loss_t"] + weights.mmd * terms["loss_mmd"], {}

    def freeze(self) -> Network:
        return replace(super().freeze(), n_told_groups=self.n_told_groups)
