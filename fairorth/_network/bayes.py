"""L_E under the best discriminator of a batch's own Gaussian codes.

Each group's codes are a mixture of its rows' posteriors, so Bayes' rule gives

    q(g | z_i) ∝ Σ u_j N(z_i; μ_j, σ_j²),    over the rows j ≠ i of group g in i's stratum.

The mean divergence of q from the groups' shares of u estimates the mutual information between z_T
and the group. Unlike a learned discriminator, q cannot go flat while z_T keeps the group.
"""

import torch
from torch import Tensor

from fairorth._network.batches import Labels

# A group with this many rows in a batch counts half. Large groups thus count alike, as in the
# paper's eq. 6, while one whose mixture is mostly noise counts next to nothing.
HALF_WEIGHT_ROWS = 20.0
_RIDGE = 2e-6  # of the total variance; it keeps a flat covariance positive definite in float32
_TINY = 1e-12


def mutual_information(
    z: Tensor, mean: Tensor, log_variance: Tensor, labels: Labels, less_chance: bool
) -> Tensor:
    """Sum over the factors the estimate per degree of freedom, that is, per group but one.

    Codes are (members, rows, components).

    In eq. 6 a finite batch always seems to hold some information, which noisier codes reduce. For
    codes without noise, `less_chance` takes half the χ² form instead: it is as large near
    independence, and 0 on average by chance.
    """
    strata, weights = labels.strata, labels.weights
    peers = (strata[..., None] == strata[..., None, :]) & (strata >= 0)[..., None]
    peers = (peers & ~torch.eye(z.shape[-2], dtype=torch.bool, device=z.device)).to(z.dtype)
    logs = _log_densities(z, mean, log_variance) + (peers - 1) * 1e9
    densities = (logs - logs.detach().amax(-1, keepdim=True)).clamp(min=-60).exp() * peers

    def estimate(groups: Tensor) -> Tensor:
        member = groups[..., None] == torch.arange(int(groups.max()) + 1, device=z.device)
        weighed = member * (weights * (strata >= 0))[..., None]
        in_stratum = peers @ weighed + weighed
        u = weighed / (in_stratum + HALF_WEIGHT_ROWS)
        totals = in_stratum / (in_stratum + HALF_WEIGHT_ROWS)  # of u, in each row's stratum
        q, prior = _normalised(densities @ u), _normalised((totals - u).clamp(min=0))
        if less_chance:
            divergences = ((q / prior - 1) * member * (prior > 1e-6)).sum(-1) / 2
        else:
            divergences = (q * (q.log() - prior.log())).sum(-1)
        # Both the information and its noise grow with the groups, and λ is to mean the same.
        divergences = divergences / (totals.sum(-1) - 1).clamp(min=1)
        # Rows count by u within a stratum, and strata by their weight.
        shares = u.sum(-1) * in_stratum.sum(-1) / totals.sum(-1).clamp(min=_TINY)
        return (divergences * shares / shares.sum(-1, keepdim=True).clamp(min=_TINY)).sum() / len(z)

    return sum(map(estimate, labels.groups), z.new_zeros(()))


def blurred(mean: Tensor, noise: Tensor, width: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return z, μ and log σ² for means that are emitted without noise.

    The means are whitened first, so that the group cannot hide in a narrow direction.
    """
    centred = mean - mean.mean(-2, keepdim=True)
    covariance = centred.mT @ centred / mean.shape[-2]
    identity = torch.eye(mean.shape[-1], device=mean.device)
    total_variance = (covariance.detach() * identity).sum((-2, -1), keepdim=True)
    root = torch.linalg.cholesky_ex(covariance + (_RIDGE * total_variance + _TINY) * identity).L
    white = torch.linalg.solve_triangular(root, centred.mT, upper=False).mT / width
    return white + noise, white, torch.zeros_like(white)


def _log_densities(z: Tensor, mean: Tensor, log_variance: Tensor) -> Tensor:
    """Return log N(z_i; μ_j, σ_j²) up to a constant, as one matrix product."""
    centre = mean.detach().mean(-2, keepdim=True)  # spares the squares their digits
    z, mean, precision = z - centre, mean - centre, (-log_variance).exp()
    heights = -0.5 * (mean**2 * precision + log_variance).sum(-1, keepdim=True)
    powers = torch.cat([z**2, z, torch.ones_like(heights)], -1)
    return powers @ torch.cat([-0.5 * precision, mean * precision, heights], -1).mT


def _normalised(sums: Tensor) -> Tensor:
    sums = sums + _TINY
    return sums / sums.sum(-1, keepdim=True)
