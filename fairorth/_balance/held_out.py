"""The rows that an output is fitted on, scored by models that did not learn from them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from fairorth._grouped import Strata
from fairorth._input.groups import Factor
from fairorth._input.target import Target
from fairorth._scoring.scores import Scores


@dataclass(frozen=True)
class Cohort:
    """One group within one stratum, which is to be spread over the output like its peers."""

    factor: int
    group: int
    stratum: int
    share: float  # of the total weight
    size: float  # its effective number of persons
    crossed: bool  # whether the group is an intersection

    @property
    def key(self) -> tuple[int, int, int]:
        return self.factor, self.group, self.stratum


@dataclass(frozen=True)
class HeldOut:
    """Scores and labels. As in all of this layer, arrays have their rows last, for speed."""

    scores: Scores  # by every member of the ensemble
    folds: np.ndarray  # the member that skipped each row, or -1 to judge it as a new row
    targets: list[Target]
    outcomes: list[np.ndarray]  # class codes or normal scores
    factors: list[Factor]
    strata: Strata
    weights: np.ndarray  # they sum to 1
    persons: np.ndarray

    @cached_property
    def groups(self) -> np.ndarray:
        """(factors, rows) codes; -1 where missing."""
        return np.array([factor.codes for factor in self.factors])

    @cached_property
    def member_shares(self) -> np.ndarray:
        """How much each member has to say about each row."""
        members = np.arange(len(self.scores.target))[:, None]
        return np.where(self.folds < 0, 1 / len(members), self.folds == members)

    @cached_property
    def variances(self) -> np.ndarray:
        """The v with Var(Σ w t) ≤ Σ v t², however alike the rows of one person are."""
        return self.weights * np.bincount(self.persons, self.weights)[self.persons]

    @cached_property
    def cohorts(self) -> list[Cohort]:
        return cohorts_of(self.factors, self.strata.of_row, self.weights, self.persons)

    def peers(self, cohort: Cohort) -> np.ndarray:
        """Mark the rows of a cohort's stratum whose group is known."""
        return (self.strata.of_row == cohort.stratum) & (self.groups[cohort.factor] >= 0)

    def contrast(self, cohort: Cohort) -> np.ndarray:
        """Return d: Σ w d over any rows is their share of the cohort less that of its peers."""
        peers = self.peers(cohort)
        members = peers & (self.groups[cohort.factor] == cohort.group)
        return members / cohort.share - peers / (self.weights @ peers)


def cohorts_of(
    factors: list[Factor], strata: np.ndarray, weights: np.ndarray, persons: np.ndarray
) -> list[Cohort]:
    """List the cohorts that have any weight."""
    cohorts = []
    for at, factor in enumerate(factors):
        codes, crossed = factor.codes, len(factor.columns) > 1
        known, width = (codes >= 0) & (strata >= 0) & (weights > 0), int(codes.max()) + 1
        keys, slots = np.unique((strata * width + codes)[known], return_inverse=True)
        by_person = sparse.csr_array(
            (weights[known], (slots, persons[known])), (len(keys), persons.max() + 1)
        )
        sums = zip(
            keys.tolist(), by_person.sum(axis=1), by_person.power(2).sum(axis=1), strict=True
        )
        for key, share, squares in sums:
            size = round(float(share**2 / squares), 6)
            cohorts.append(Cohort(at, key % width, key // width, float(share), size, crossed))
    return cohorts
