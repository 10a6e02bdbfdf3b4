"""The model of the paper's Fig. 1, and the terms of its objective."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from fairorth._network import losses
from fairorth._network.batches import Labels
from fairorth._network.layers import Linear, Perceptron, Trunk
from fairorth._network.learner import Architecture, Learner, posterior
from fairorth._utils.parameters import Settings

_INITIAL_LOG_VARIANCE = -3.0  # unit noise would drown the first gradients on a small table


class OrthogonalModel(Learner):
    """A shared trunk, Gaussian codes z_T and z_S, and a discriminator on each.

    Each of `n_members` has its own trunk and branches. They share the discriminators, which keeps
    their codes in one space. The paper's model has one member and no private path. The `aim` has
    the weights of the loss terms, as `defaults.objective` sets them.
    """

    prior_t: Tensor
    prior_s: Tensor

    def __init__(self, shape: Architecture, aim: Settings, generator: torch.Generator) -> None:
        super().__init__(shape)
        self.aim = aim
        members, code, width = shape.n_members, shape.n_components, shape.trunk[-1]
        self.trunk = Trunk(members, shape.trunk, generator)
        self.target_branch = Linear(members, width, 2 * code, generator)
        self.sensitive_branch = Linear(members, width, 2 * code, generator)
        with torch.no_grad():
            for branch in (self.target_branch, self.sensitive_branch):
                branch.bias[:, code:] += _INITIAL_LOG_VARIANCE
        private = [shape.n_features, *shape.private_layer_sizes, 2 * code]
        self.private_path = Perceptron(members, private if len(private) > 2 else [], generator)
        self.target_discriminator = Perceptron(1, shape.predictor, generator)
        self.sensitive_discriminator = Perceptron(1, shape.discriminator, generator)
        if aim.lambda_r:  # it is told the group, so that z_T need not hold it
            hidden = () if shape.linear_decoder else shape.hidden_layer_sizes[::-1]
            sizes = [code + shape.n_groups, *hidden, shape.n_features]
            self.decoder = Perceptron(1, sizes, generator)
        prior_t, prior_s = losses.prior_means(code, shape.orthogonal)
        self.register_buffer("prior_t", prior_t, persistent=False)
        self.register_buffer("prior_s", prior_s, persistent=False)

    def forward(self, x: Tensor, labels: Labels, noise: Tensor) -> dict[str, Tensor]:
        shared = self.trunk(x)
        private = self.private_path(x.detach()) if len(self.private_path) else 0.0
        posterior_t = posterior(self.target_branch(shared))
        posterior_s = posterior(self.sensitive_branch(shared) + private)
        # L_S trains θ_S without θ, so it reads a detached trunk. L_OD trains all of θ_S.
        detached_s = posterior(self.sensitive_branch(shared.detach()) + private)
        z_t, z_s = self.sample(*posterior_t, noise[0]), self.sample(*detached_s, noise[1])
        outputs = _heads(self.target_discriminator(z_t), self.shape.target_sizes)
        guesses = _heads(self.sensitive_discriminator(z_s), self.shape.group_sizes)
        divergence = losses.gaussian_kl(*posterior_t, self.prior_t)
        divergence = divergence + losses.gaussian_kl(*posterior_s, self.prior_s)
        leaked = _heads(self.sensitive_discriminator(z_t), self.shape.group_sizes)
        summands = {
            "loss_t": map(
                labels.mean, map(losses.target_loss, outputs, labels.targets), labels.targets
            ),
            "loss_s": map(
                labels.mean, map(losses.cross_entropy, guesses, labels.groups), labels.groups
            ),
            "loss_e": map(labels.mean, map(losses.entropy_loss, leaked)),
            "loss_od": [labels.mean(divergence)],
        }
        if self.aim.lambda_r:
            summands["loss_r"] = [labels.mean(self._reconstruction_loss(x, z_t, labels))]
        return {name: sum(parts, z_t.new_zeros(())) for name, parts in summands.items()}

    def _reconstruction_loss(self, x: Tensor, z: Tensor, labels: Labels) -> Tensor:
        told = [
            one_hot(groups + 1, size + 1)[..., 1:].expand(*z.shape[:2], -1)
            for groups, size in zip(labels.groups, self.shape.group_sizes, strict=True)
        ]
        return 0.5 * ((self.decoder(torch.cat([z, *told], -1)) - x.to_dense()) ** 2).sum(-1)

    def objective(
        self, terms: dict[str, Tensor], epoch: int, done: float
    ) -> tuple[Tensor, dict[str, float]]:
        """J = L_T + L_S + λ_E L_E + λ_OD L_OD (eq. 10), and λ_R L_R if there is a decoder."""
        aim = self.aim
        steps = epoch / aim.step_size if aim.step_size else done
        lambda_e = losses.scheduled(aim.lambda_e or 0.0, aim.gamma_e, steps)
        lambda_od = losses.scheduled(aim.lambda_od, aim.gamma_od, steps)
        total = terms["loss_t"] + terms["loss_s"] + (aim.lambda_r or 0.0) * terms.get("loss_r", 0.0)
        total = total + lambda_e * terms["loss_e"] + lambda_od * terms["loss_od"]
        return total, {"lambda_e": lambda_e, "lambda_od": lambda_od}


def _heads(outputs: Tensor, sizes: tuple[int, ...]) -> list[Tensor]:
    return list(outputs.split(sizes, -1)) if len(sizes) > 1 else [outputs] * len(sizes)
