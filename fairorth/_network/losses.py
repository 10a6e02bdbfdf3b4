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
    """Return L_E (eq. 6), the divergence of a guess of the group from the uniform one.

    Parameters
    ----------
    logits : tensor of shape (..., rows, n_groups)
        What the sensitive discriminator makes of z_T.

    Returns
    -------
    tensor of shape (..., rows)
        log(n_groups) minus the entropy of each guess.

    Examples
    --------
    >>> import torch
    >>> entropy_loss(torch.tensor([[0.0, 0.0], [30.0, 0.0]])).round(decimals=3)
    tensor([0.0000, 0.6930])
    """
    log_q = log_softmax(logits.mT, dim=-2)
    return (log_q.exp() * log_q).sum(-2) + math.log(logits.shape[-1])


def gaussian_kl(mean: Tensor, log_variance: Tensor, prior_mean: Tensor) -> Tensor:
    """Return L_zT or L_zS (eq. 8), the divergence of a code from its prior. Their sum is L_OD.

    Parameters
    ----------
    mean, log_variance : tensor of shape (..., n_components)
        The Gaussian posterior of the code.
    prior_mean : tensor of shape (n_components,)
        The mean of a prior with unit variance. The paper takes (1, 0) for z_T and (0, 1) for z_S.

    Returns
    -------
    tensor of shape (...)
        KL(N(mean, variance) || N(prior_mean, I)).

    Examples
    --------
    >>> import torch
    >>> gaussian_kl(torch.eye(2), torch.zeros(2, 2), prior_mean=torch.tensor([1.0, 0.0]))
    tensor([0., 1.])
    """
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
