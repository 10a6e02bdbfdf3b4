"""The widest gap that any covered rule makes between two groups, on the rows at hand.

There is one function for each kind of output. All take `u`, each row's share of its group's weight,
and `sizes`, each group's effective size.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from fairorth._threads import map_in_threads, one_thread

_MEAN_KOLMOGOROV = np.sqrt(np.pi / 2) * np.log(2)  # the mean of Kolmogorov's distribution
_DENSITIES = 250_000_000  # a few seconds' worth
_DRAWS = 1024, 16_384  # per group; the Monte Carlo margin is then about 0.01 and 0.002
_BLOCK = 1 << 18  # densities held at once


@dataclass(frozen=True)
class Distances:
    """A value for each two groups."""

    observed: np.ndarray
    floor: np.ndarray  # what sampling alone would show if the groups were perfectly balanced
    # If `observed` is a mean of Monte Carlo draws from 0 to 1: their number and their variance.
    n_draws: float = np.inf
    scatter: np.ndarray | float = 0.0


def between_cells(
    cells: np.ndarray, groups: np.ndarray, u: np.ndarray, sizes: np.ndarray
) -> Distances:
    """Return total variation distances, which cover every rule."""
    shares = shares_of_bins(cells, groups, u, len(sizes))
    pooled = sizes @ shares / sizes.sum()
    floor = _noise(sizes) * np.sqrt((pooled * (1 - pooled)).clip(0) / (2 * np.pi)).sum()
    return Distances(cdist(shares, shares, "cityblock") / 2, floor)


def between_scores(
    scores: np.ndarray, groups: np.ndarray, u: np.ndarray, sizes: np.ndarray
) -> Distances:
    """Return Kolmogorov-Smirnov distances, which cover every cut-off."""
    values, ranks = np.unique(scores, return_inverse=True)
    present = np.flatnonzero(sizes).tolist()

    def below(group: int) -> np.ndarray:
        own = groups == group
        return np.bincount(ranks[own], u[own], len(values)).cumsum()[ranks]

    own_below, leads = np.zeros(len(scores)), np.zeros((len(sizes), len(sizes)))
    for group in present:
        np.copyto(own_below, below(group), where=groups == group)
    for other in present:  # a group's lead over another peaks at one of its own scores
        np.maximum.at(leads[other], groups, own_below - below(other))
    return Distances(np.maximum(leads, leads.T), _noise(sizes) * _MEAN_KOLMOGOROV)


def between_gaussians(
    posteriors: np.ndarray, groups: np.ndarray, u: np.ndarray, sizes: np.ndarray, seed: int = 0
) -> Distances:
    """Estimate total variation distances between mixtures of (rows, [mean, std], axes).

    The distance is the mean of |p_a − p_b| / (p_a + p_b) over as many draws from either group.
    """
    present, rng = np.flatnonzero(sizes), np.random.default_rng(seed)
    posteriors = posteriors.astype(np.float64)
    posteriors[:, 0] -= np.median(posteriors[:, 0], axis=0)  # spares the squares their digits
    mixtures = [_Mixture(posteriors[groups == g], u[groups == g]) for g in present]
    n_draws = int(np.clip(_DENSITIES / len(u) / len(present), *_DRAWS))
    sums = np.zeros((3, len(sizes), len(sizes)))
    for at, group in enumerate(present):
        draws = mixtures[at].draw(n_draws, rng)
        logs, noises = np.stack([mixture.at(draws) for mixture in mixtures], axis=1)
        gaps = np.abs(np.tanh((logs - logs[at]) / 2))
        floors = np.sqrt((noises + noises[at]) / (2 * np.pi))
        sums[:, group, present] = np.mean([gaps, gaps**2, floors], axis=2)
    observed, squares, floor = (sums + sums.transpose(0, 2, 1)) / 2
    scatter = (squares - observed**2).clip(0) * 2 * n_draws / (2 * n_draws - 1)
    return Distances(observed, floor, 2 * n_draws, scatter)


def shares_of_bins(
    bins: np.ndarray, groups: np.ndarray, u: np.ndarray, n_groups: int, n_bins: int = 0
) -> np.ndarray:
    """Return the share of each group that lies in each bin."""
    n_bins = max(n_bins, int(bins.max(initial=0)) + 1)
    return np.bincount(groups * n_bins + bins, u, n_groups * n_bins).reshape(n_groups, n_bins)


def _noise(sizes: np.ndarray) -> np.ndarray:
    return np.sqrt(np.add.outer(*[1 / sizes.clip(1)] * 2))


class _Mixture:
    """Gaussians with independent axes. Their log-densities are linear in (z², z, 1)."""

    def __init__(self, posteriors: np.ndarray, u: np.ndarray) -> None:
        self.means, self.stds, self.u = posteriors[:, 0], posteriors[:, 1], u
        heights = np.log(u) - (np.log(self.stds) + (self.means / self.stds) ** 2 / 2).sum(axis=1)
        self.terms = np.vstack([-0.5 / self.stds.T**2, (self.means / self.stds**2).T, heights])

    def draw(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        rows = rng.choice(len(self.u), n_draws, p=self.u)
        return rng.normal(self.means[rows], self.stds[rows])

    def at(self, points: np.ndarray) -> np.ndarray:
        """Return the log-density at each point, and its variance between sets of rows."""
        powers = np.column_stack([points**2, points, np.ones(len(points))])

        def on_block(block: np.ndarray) -> np.ndarray:
            parts = block @ self.terms
            top = parts.max(axis=1)
            np.exp(np.subtract(parts, top[:, None], out=parts), out=parts)
            total = parts.sum(axis=1)
            return np.stack([top + np.log(total), np.einsum("ij,ij->i", parts, parts) / total**2])

        step = max(_BLOCK // len(self.u), 8)
        blocks = [powers[start : start + step] for start in range(0, len(powers), step)]
        with one_thread():
            logs, squares = np.hstack(map_in_threads(on_block, blocks))
        return np.stack([logs, (squares - self.u @ self.u).clip(0)])
