"""An encoder trained against an adversary (Xie et al. 2017; Roy and Boddeti 2019)."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.func import functional_call

from fairorth._scoring.network import Network
from fairorth._training import losses
from fairorth._training.backbone import Backbone
from fairorth._training.batches import Labels
from fairorth._training.layers import Linear, Perceptron, Trunk
from fairorth._training.learner import Learner
from fairorth._training.specs import Architecture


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
