"""The model of the paper's Fig. 1, and the terms of its objective."""

import torch
from torch import Tensor

from fairorth._training import losses
from fairorth._training.layers import Linear, Perceptron, Trunk
from fairorth._training.learner import Learner, posterior
from fairorth._training.specs import Architecture, Schedule

_INITIAL_LOG_VARIANCE = -3.0  # unit noise would drown the first gradients on a small table


class OrthogonalModel(Learner):
    """A shared trunk, Gaussian codes z_T and z_S, and a discriminator on each.

    Each of `n_members` has its own trunk and branches. They share the discriminators, which keeps
    their codes in one space. The paper's model has one member and no private path.
    """

    prior_t: Tensor
    prior_s: Tensor

    def __init__(self, shape: Architecture, schedule: Schedule, generator: torch.Generator) -> None:
        super().__init__(shape)
        self.schedule = schedule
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
        prior_t, prior_s = losses.prior_means(code, shape.orthogonal)
        self.register_buffer("prior_t", prior_t, persistent=False)
        self.register_buffer("prior_s", prior_s, persistent=False)

    def forward(self, x: Tensor, y: Tensor, s: Tensor, noise: Tensor) -> dict[str, Tensor]:
        """Return each loss term by member and row."""
        shared = self.trunk(x)
        private = self.private_path(x.detach()) if len(self.private_path) else 0.0
        posterior_t = posterior(self.target_branch(shared))
        posterior_s = posterior(self.sensitive_branch(shared) + private)
        # L_S trains θ_S without θ, so it reads a detached trunk. L_OD trains all of θ_S.
        detached_s = posterior(self.sensitive_branch(shared.detach()) + private)
        z_t, z_s = self.sample(*posterior_t, noise[0]), self.sample(*detached_s, noise[1])
        return {
            "loss_t": losses.target_loss(self.target_discriminator(z_t), y),
            "loss_s": losses.cross_entropy(self.sensitive_discriminator(z_s), s.clamp(min=0)),
            "loss_e": losses.entropy_loss(self.sensitive_discriminator(z_t)),
            "loss_od": losses.gaussian_kl(*posterior_t, self.prior_t)
            + losses.gaussian_kl(*posterior_s, self.prior_s),
        }

    def objective(
        self, terms: dict[str, Tensor], epoch: int, done: float
    ) -> tuple[Tensor, dict[str, float]]:
        """J = L_T + L_S + λ_E L_E + λ_OD L_OD (eq. 10)."""
        schedule = self.schedule
        steps = epoch / schedule.step_size if schedule.step_size else done
        lambda_e = losses.scheduled(schedule.lambda_e, schedule.gamma_e, steps)
        lambda_od = losses.scheduled(schedule.lambda_od, schedule.gamma_od, steps)
        supervised = terms["loss_t"] + terms["loss_s"]
        total = supervised + lambda_e * terms["loss_e"] + lambda_od * terms["loss_od"]
        return total, {"lambda_e": lambda_e, "lambda_od": lambda_od}
