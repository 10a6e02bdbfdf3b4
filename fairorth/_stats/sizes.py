"""How much evidence a group holds, and when it is too small.

Sizes are effective numbers of persons. A group that is not `large_enough` is named, and sets no
bar for the others: not in a fit, a scorer, a certificate or an audit.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

MIN_GROUP = 10  # two persons in each of five folds; of fewer, nothing can be learned
RELIABLE_GROUP = 100  # a rate is then known to within 0.1
_PER_PERIOD = 30  # with fewer, a rate's interval spans a third of the way from 0 to 1


@dataclass(frozen=True, kw_only=True)
class Grouped:
    """Rows in numbered groups. Each array has a value for every row."""

    n_groups: int
    rows: np.ndarray  # their places in the table
    groups: np.ndarray
    weights: np.ndarray
    persons: np.ndarray
    repeats: np.ndarray  # the equal, independent persons who share a row and its weight
    controls: np.ndarray | None = None  # the strata that are pooled, if there are controls

    def where(self, kept: np.ndarray) -> Self:
        """Keep some of these rows, given as a mask or as positions among them."""
        names = (field.name for field in fields(self))
        arrays = {n: v[kept] for n in names if isinstance(v := getattr(self, n), np.ndarray)}
        return replace(self, **arrays)

    @cached_property
    def counts(self) -> np.ndarray:
        """The number of rows in each group, had the repeated ones been written out."""
        return np.bincount(self.groups, self.repeats, self.n_groups).astype(int)

    @cached_property
    def n_persons(self) -> np.ndarray:
        """The number of persons in each group, whatever they weigh."""
        first = np.unique(self.persons * self.n_groups + self.groups, return_index=True)[1]
        return np.bincount(self.groups[first], self.repeats[first], self.n_groups)

    @cached_property
    def totals(self) -> np.ndarray:
        """The weight of each group."""
        return np.bincount(self.groups, self.weights, self.n_groups)

    @property
    def shares(self) -> np.ndarray:
        """Each row's share of its group's weight."""
        return self.weights / self.totals[self.groups]

    @cached_property
    def totals_by_control(self) -> np.ndarray:
        """The (pooled strata, groups) weights."""
        if self.controls is None:
            return self.totals[None]
        shape = self.controls.max(initial=0) + 1, self.n_groups
        return sparse.coo_array((self.weights, (self.controls, self.groups)), shape).toarray()

    @cached_property
    def sizes(self) -> np.ndarray:
        """Kish's size of each group: how many equally weighted persons are worth as much."""
        owners, roots = person_totals(self.groups, self.weights / self.repeats**0.5, self.persons)
        squares = np.bincount(owners, roots**2, self.n_groups)
        return (self.totals**2 / np.where(squares > 0, squares, 1)).round(6)

    @property
    def large(self) -> np.ndarray:
        return large_enough(self.sizes)


def large_enough(sizes: np.ndarray, runner_up: np.ndarray | float | None = None) -> np.ndarray:
    """Mark the groups that are reliable, or are the best that a small table has.

    A quarter of the size of the second largest group, the `runner_up`, keeps an error within twice
    the smallest one.
    """
    if runner_up is None:
        runner_up = np.sort(np.append(sizes, [0, 0]))[-2]
    return sizes >= np.clip(np.divide(runner_up, 4), MIN_GROUP, RELIABLE_GROUP)


def fill_a_period(sizes: np.ndarray) -> bool:
    """Tell whether the groups of a period can be compared, or should wait for the next one's rows.

    Waiting until they are reliable would hide a recent change. So would waiting for a group that
    is under a tenth of the largest.
    """
    awaited = sizes[sizes >= min(_PER_PERIOD, sizes.max() / 10)]
    return bool(len(awaited) > 1 and awaited.min() >= _PER_PERIOD)


def person_totals(
    groups: np.ndarray, weights: np.ndarray, persons: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each person's group and total weight. One with rows in several is listed for each."""
    if (persons[1:] > persons[:-1]).all():  # each row is another person
        return groups, weights
    totals = sparse.csr_array((weights, (groups, persons))).tocoo()
    return totals.row, totals.data


def effective_size(
    weights: np.ndarray, persons: np.ndarray, repeats: np.ndarray | int = 1
) -> float:
    """Return Kish's size of all rows together."""
    roots = np.bincount(persons, weights / repeats**0.5)
    return round(float(weights.sum() ** 2 / (roots @ roots)), 6)
