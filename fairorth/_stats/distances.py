"""The widest gap that any covered rule makes between two groups, and what sampling alone shows.

`total_variation` and `kolmogorov` compare shares of bins. The `between_` functions compare each
two groups of some rows, given `u`, each row's share of its group's weight, and each group's
effective size.
"""

from dataclasses import dataclass

import numpy as np

from fairorth._utils.threads import map_in_threads, one_thread

# Between samples of one population, in units of √(1/n_a + 1/n_b).
_MEAN_KOLMOGOROV = np.sqrt(np.pi / 2) * np.log(2)
_STD_KOLMOGOROV = np.sqrt(np.pi**2 / 12 - _MEAN_KOLMOGOROV**2)
_STD_TOTAL_VARIATION = np.sqrt(1 - 2 / np.pi) / 2  # whatever the bins

_DENSITIES = 250_000_000  # a few seconds' worth
_DRAWS = 1024, 16_384  # per group; the Monte Carlo margin is then about 0.01 and 0.002
_BLOCK = 1 << 18  # densities held at once


@dataclass(frozen=True)
class Distances:
    """A value for each pair of groups."""

    observed: np.ndarray
    floor: np.ndarray  # what sampling alone shows between balanced groups, on average
    spread: np.ndarray  # and its standard deviation
    # If `observed` is a mean of Monte Carlo draws from 0 to 1: their number and their variance.
    n_draws: float = np.inf
    scatter: np.ndarray | float = 0.0


def total_variation(
    a: np.ndarray, b: np.ndarray, size_a: np.ndarray, size_b: np.ndarray
) -> Distances:
    """Return the gap of the worst set of bins, given (pairs, bins) shares and (pairs,) sizes."""
    noise = _noise(size_a, size_b)
    part_of_a = size_a / np.maximum(size_a + size_b, 1)
    pooled = (b + part_of_a[..., None] * (a - b)).clip(0, 1)
    floor = noise * np.sqrt(pooled * (1 - pooled) / (2 * np.pi)).sum(axis=-1)
    return Distances(np.abs(a - b).sum(axis=-1) / 2, floor, _STD_TOTAL_VARIATION * noise)


def kolmogorov(a: np.ndarray, b: np.ndarray, size_a: np.ndarray, size_b: np.ndarray) -> Distances:
    """Return the gap of the worst cut-off between ordered bins, given the same."""
    return _with_kolmogorov_noise(np.abs((a - b).cumsum(axis=-1)).max(axis=-1), size_a, size_b)


def between_cells(
    cells: np.ndarray, groups: np.ndarray, u: np.ndarray, sizes: np.ndarray
) -> Distances:
    """Return (groups, groups) total variation distances, which cover every rule."""
    shares = shares_of_bins(cells, groups, u, len(sizes))
    return total_variation(shares[:, None], shares, sizes[:, None], sizes)


def between_scores(
    scores: np.ndarray, groups: np.ndarray, u: np.ndarray, sizes: np.ndarray
) -> Distances:
    """Return (groups, groups) Kolmogorov distances, without a table of shares for every pair."""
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
    return _with_kolmogorov_noise(np.maximum(leads, leads.T), sizes[:, None], sizes)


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
    spread = _STD_TOTAL_VARIATION * _noise(sizes[:, None], sizes)
    return Distances(observed, floor, spread, 2 * n_draws, scatter)


def shares_of_bins(
    bins: np.ndarray, groups: np.ndarray, u: np.ndarray, n_groups: int, n_bins: int = 0
) -> np.ndarray:
    """Return the share of each group that lies in each bin."""
    n_bins = max(n_bins, int(bins.max(initial=0)) + 1)
    return np.bincount(groups * n_bins + bins, u, n_groups * n_bins).reshape(n_groups, n_bins)


def _noise(size_a: np.ndarray, size_b: np.ndarray) -> np.ndarray:
    return np.sqrt(1 / np.maximum(size_a, 1) + 1 / np.maximum(size_b, 1))


def _with_kolmogorov_noise(
    observed: np.ndarray, size_a: np.ndarray, size_b: np.ndarray
) -> Distances:
    noise = _noise(size_a, size_b)
    return Distances(observed, _MEAN_KOLMOGOROV * noise, _STD_KOLMOGOROV * noise)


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
