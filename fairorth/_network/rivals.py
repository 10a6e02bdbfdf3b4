"""The networks of the rival methods: an adversarial game, and the variational fair autoencoder."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import one_hot

from fairorth._network import losses
from fairorth._network.backbone import Backbone
from fairorth._network.batches import Labels
from fairorth._network.layers import Linear, Perceptron, Trunk
from fairorth._network.learner import Architecture, Learner, posterior
from fairorth._network.trained import Network

_N_FOURIER_FEATURES = 500


@dataclass(frozen=True)
class Game:
    """Encoder and predictor minimise `target * CE_y - confusion * CE_s - entropy * H`."""

    target: float
    confusion: float
    entropy: float


class AdversarialModel(Learner):
    """The adversary minimises CE_s on a detached code; the encoder plays a frozen adversary.

    One step therefore equals the usual two alternating ones on the same batch of codes. With a
    `head`, the code is the backbone's own output, and both players start with a copy of the head.
    """

    uses_momentum = False  # with it the two players circle each other, and the code leaks more

    def __init__(
        self,
        shape: Architecture,
        game: Game,
        generator: torch.Generator,
        head: Backbone | None = None,
    ) -> None:
        super().__init__(shape)
        self.game = game
        self.code_size = shape.n_features if head else shape.n_components
        self.trunk = Trunk(1, [] if head else shape.trunk, generator)
        self.target_branch = (
            nn.Identity() if head else Linear(1, shape.trunk[-1], self.code_size, generator)
        )
        self.target_discriminator, self.adversary = (
            nn.Sequential(head.trainable(), Perceptron(1, [head.width, *sizes[1:]], generator))
            if head
            else Perceptron(1, sizes, generator)
            for sizes in (shape.predictor, shape.discriminator)
        )

    def forward(self, x: Tensor, labels: Labels, noise: Tensor) -> dict[str, Tensor]:
        z = self.target_branch(self.trunk(x))
        frozen = {name: weight.detach() for name, weight in self.adversary.named_parameters()}
        logits, s = functional_call(self.adversary, frozen, (z,)), labels.finest_groups
        target = losses.target_loss(self.target_discriminator(z), labels.targets[0])
        return {
            "loss_t": labels.mean(target),
            "loss_s": labels.mean(losses.cross_entropy(self.adversary(z.detach()), s), s),
            "loss_confusion": -labels.mean(losses.cross_entropy(logits, s), s),
            "loss_e": labels.mean(losses.entropy_loss(logits)) - math.log(logits.shape[-1]),
        }

    def objective(
        self, terms: dict[str, Tensor], epoch: int, done: float
    ) -> tuple[Tensor, dict[str, float]]:
        game = self.game
        fairness = game.confusion * terms["loss_confusion"] + game.entropy * terms["loss_e"]
        return game.target * terms["loss_t"] + fairness + terms["loss_s"], {}

    def freeze(self) -> Network:
        return replace(super().freeze(), n_components=self.code_size)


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
        size = _N_FOURIER_FEATURES
        frequencies = torch.randn(code, size, generator=generator, dtype=torch.float32)
        turns = torch.rand(size, generator=generator, dtype=torch.float32)
        self.register_buffer("frequencies", frequencies / math.sqrt(code))
        self.register_buffer("phases", math.tau * turns)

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
