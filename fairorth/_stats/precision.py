"""How far a rate that is measured on some rows can lie from the population's.

Persons are the independent draws. One who holds a share u of a group's weight, and of whose rows a
rule selects a share s, adds u (s − p) to the error in that group's rate p.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse

from fairorth._stats.ranks import even_angles
from fairorth._stats.sizes import person_totals

RATES = even_angles(1024)


@dataclass(frozen=True)
class Precision:
    """What the weights of each group's persons imply for the errors in its rates."""

    n_persons: np.ndarray
    heaviest: np.ndarray  # the largest u
    variances: np.ndarray  # (groups, RATES): the most that a rule with that rate can have
    overlaps: np.ndarray  # (groups, groups): Σ u_a u_b, over persons with rows in both

    @classmethod
    def of(
        cls,
        groups: np.ndarray,
        weights: np.ndarray,
        persons: np.ndarray,
        n_groups: int,
        at_most: float = 1.0,
    ) -> Self:
        """Allow each group one person who weighs `at_most` times its mean weight.

        Rare, heavy persons are often missing from a sample, which then looks more precise than it
        is. They are missed only if a few at most were to be expected, which that allowance covers.
        """
        u = sparse.csr_array((weights, (groups, persons)), (n_groups, persons.max(initial=0) + 1))
        n_persons, heaviest = np.diff(u.indptr), np.zeros(n_groups)
        variances = np.zeros((n_groups, len(RATES)))
        for group in np.flatnonzero(n_persons):
            own = u.data[u.indptr[group] : u.indptr[group + 1]]
            own /= own.sum()
            own[own.argmax()] = np.clip(at_most / len(own), own.max(), 1)
            heaviest[group], variances[group] = own.max(), _largest_variances(own)
        return cls(n_persons, heaviest, variances, (u @ u.T).toarray())

    def of_gaps(self, a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
        """Return what `gap_margin` needs to know about each pair of groups."""
        variance, overlap = self.variances.max(axis=1), self.overlaps[a, b]
        covariance = np.minimum(overlap, np.sqrt(variance[a] * variance[b]))
        ranges, ends = self.n_persons * self.heaviest**2, self.heaviest[[a, b],]
        empty = np.where(ends.min(axis=0) == 0, np.inf, 0)
        return {
            "variance": variance[a] + variance[b] + 2 * covariance + empty,
            "step": np.where(overlap > 0, ends.sum(axis=0), ends.max(axis=0)),
            "ranges": np.where(overlap > 0, np.inf, ranges[a] + ranges[b]) + empty,
        }

    def limits(self, rates: np.ndarray, risk: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and highest true rates behind observed ones, a row for each group.

        Each limit of a rule that was fixed beforehand fails with a chance of at most `risk`.
        """
        steps = self.heaviest[:, None] * RATES
        least_seen = RATES - _bernstein(self.variances, steps, risk)
        least_seen[self.n_persons == 0] = 0

        def highest(seen: np.ndarray) -> np.ndarray:
            rows = zip(np.maximum.accumulate(least_seen, axis=1), seen.clip(0, 1), strict=True)
            return RATES.take([np.searchsorted(*row, side="right") for row in rows], mode="clip")

        return 1 - highest(1 - rates), highest(rates)


def heaviest_person(groups: np.ndarray, weights: np.ndarray, persons: np.ndarray) -> float:
    """Return the most that a person weighs, as a multiple of the mean in their group."""
    groups, totals = person_totals(groups + 1, weights, persons)  # -1, for unknown, is a group here
    means = np.bincount(groups, totals)[groups] / np.bincount(groups)[groups]
    return float((totals / means).max())


def gap_margin(
    variance: np.ndarray, step: np.ndarray, ranges: np.ndarray, risk: np.ndarray | float
) -> np.ndarray:
    """Return what a fixed rule's observed gap falls short by, with a chance of at most `risk`.

    Hoeffding's inequality is the tighter one where persons weigh alike, and else Bernstein's.
    """
    return np.minimum(np.sqrt(ranges * -np.log(risk) / 2), _bernstein(variance, step, risk))


def _bernstein(variance: np.ndarray, step: np.ndarray, risk: np.ndarray | float) -> np.ndarray:
    skew = step * -np.log(risk) / 3
    return skew + np.sqrt(skew**2 + 2 * variance * -np.log(risk))


def _largest_variances(u: np.ndarray) -> np.ndarray:
    """Maximise Σ u² (s − p)² at each rate p: the heaviest persons are on the rarer side."""
    u, p = np.append(0, np.sort(u)[::-1]), np.minimum(RATES, 1 - RATES)
    squares = np.cumsum(u**2)
    rarer = np.interp(p, np.cumsum(u), squares)
    return (1 - p) ** 2 * rarer + p**2 * (squares[-1] - rarer)
