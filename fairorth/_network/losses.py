"""The loss terms of Sarhan et al., one value per row, and the schedule of their weights."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import log_softmax


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    """L_T and L_S (eq. 4 and 5): KL(p || q) for a one-hot p. A label of -1 counts as 0."""
    picked = labels.clamp(min=0).expand(logits.shape[:-1]).unsqueeze(-2)
    return -log_softmax(logits.mT, dim=-2).gather(-2, picked).squeeze(-2)


def squared_error(predictions: Tensor, values: Tensor) -> Tensor:
    """L_T for a continuous target: the Gaussian counterpart. A NaN counts as 0."""
    return 0.5 * (predictions.squeeze(-1) - values.nan_to_num()) ** 2


def target_loss(outputs: Tensor, y: Tensor) -> Tensor:
    return squared_error(outputs, y) if y.is_floating_point() else cross_entropy(outputs, y)


def entropy_loss(logits: Tensor) -> Tensor:
    """L_E (eq. 6): KL(q || uniform), which is log(m) minus the entropy of q."""
    log_q = log_softmax(logits.mT, dim=-2)
    return (log_q.exp() * log_q).sum(-2) + math.log(logits.shape[-1])


def gaussian_kl(mean: Tensor, log_variance: Tensor, prior_mean: Tensor) -> Tensor:
    """L_zT and L_zS (eq. 8), which sum to L_OD: KL(N(mean, variance) || N(prior_mean, I))."""
    return 0.5 * (log_variance.exp() + (mean - prior_mean) ** 2 - 1 - log_variance).sum(-1)


def prior_means(n_components: int, orthogonal: bool) -> tuple[Tensor, Tensor]:
    """Return the prior means of z_T and z_S: unit vectors on opposite halves of the axes.

    In one dimension only 0 is orthogonal to z_T's mean. Without `orthogonal` both are z_T's.
    """
    first_half = (torch.arange(n_components) < (n_components + 1) // 2).float()
    target, sensitive = (half / half.norm().clamp(min=1) for half in (first_half, 1 - first_half))
    return target, sensitive if orthogonal else target


def scheduled(weight: float, gamma: float, steps: float) -> float:
    """Return λ(t) = λ · γ^(t / step size), given t / step size."""
    with np.errstate(over="ignore"):  # an infinite weight is then reported as divergence
        return weight * float(np.power(gamma, steps))
