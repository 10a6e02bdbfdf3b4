"""The audited rows by group, as a sample: every mean here allows for weights and persons."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fairorth._audit.intervals import Means, Rates
from fairorth._input.groups import Groups
from fairorth._input.levels import display_order
from fairorth._input.sample import Sample

FEW_PERSONS = 30  # below this, a rate's 95% interval can span over a third of the whole scale


def are_tiny(sizes: np.ndarray) -> np.ndarray:
    """Mark the groups with few persons, unless no group is of another order of size."""
    return sizes < min(FEW_PERSONS, sizes.max() / 10)


@dataclass(frozen=True)
class Breakdown:
    """The rows by the groups of one attribute, or by the intersections of several."""

    name: str
    labels: list[Any]
    codes: np.ndarray  # len(labels) where the group is unknown
    weights: np.ndarray
    persons: np.ndarray | None  # None if each row is another person

    def rows(self, index: np.ndarray) -> "Breakdown":
        persons = None if self.persons is None else self.persons[index]
        return replace(self, codes=self.codes[index], weights=self.weights[index], persons=persons)

    def without(self, groups: np.ndarray) -> "Breakdown":
        """Count the members of the marked groups as unknown."""
        members = np.append(groups, False)[self.codes]
        return replace(self, codes=np.where(members, len(self.labels), self.codes))

    def sum(self, values: np.ndarray | None = None) -> np.ndarray:
        """Add up values by group, or else count the rows."""
        return np.bincount(self.codes, values, len(self.labels) + 1)[:-1]

    @cached_property
    def counts(self) -> np.ndarray:
        return self.sum()

    @cached_property
    def totals(self) -> np.ndarray:
        return self.sum(self.weights)

    @cached_property
    def sizes(self) -> np.ndarray:
        """Kish's effective number of persons in each group."""
        if self.persons is None:
            squares = self.sum(self.weights**2)
        else:
            squares = (self._by_person(self.weights) ** 2).sum(axis=0)
        return np.nan_to_num(self._per(self.totals**2, squares))

    def average(self, values: np.ndarray) -> np.ndarray:
        """Return each group's weighted mean; NaN for a group without rows."""
        return self._per(self.sum(self.weights * values), self.totals)

    def spread(self, by_group: np.ndarray) -> np.ndarray:
        """Give each row its group's value, or 0."""
        return np.append(by_group, 0)[self.codes]

    def means(self, values: np.ndarray) -> Means:
        means = self.average(values)
        influence = self.weights * (values - self.spread(means))
        return Means(means, self._per(self.variances(influence), self.totals**2), self.sizes)

    def rates(self, events: np.ndarray) -> Rates:
        return Rates(**vars(self.means(events)))

    def variances(self, influence: np.ndarray) -> np.ndarray:
        """Return the sampling variance of each group's sum of centred terms."""
        if self.persons is None:
            return self.sum(influence**2)
        terms = self._by_person(influence)
        covariances = (terms.T @ terms).toarray()
        variances = np.diag(covariances)
        # Groups are compared as if independent. Where one member of a household gains what another
        # loses, two groups err in opposite directions, and the variances must make up for that.
        correlations = self._per(covariances, np.sqrt(np.outer(variances, variances)))
        return variances * (1 - np.nan_to_num(correlations).min(axis=1, initial=0))

    def _by_person(self, values: np.ndarray) -> Any:
        shape = (np.max(self.persons, initial=0) + 1, len(self.labels) + 1)  # type: ignore[arg-type]
        return sparse.csc_array((values, (self.persons, self.codes)), shape)[:, :-1]

    @staticmethod
    def _per(amounts: np.ndarray, bases: np.ndarray) -> np.ndarray:
        return amounts / np.where(bases > 0, bases, np.nan)


@dataclass(frozen=True)
class Population:
    """Each attribute's breakdown, and then that of the intersections if there are several."""

    breakdowns: list[Breakdown]

    @property
    def finest(self) -> Breakdown:
        return self.breakdowns[-1]

    @cached_property
    def everyone(self) -> Breakdown:
        """All rows as one group."""
        return replace(self.finest, labels=[None], codes=np.zeros_like(self.finest.codes))


def population_of(sample: Sample, groups: Groups) -> Population:
    weights = sample.weights
    persons = sample.persons if np.bincount(sample.persons).max() > 1 else None

    def breakdown(name: str, codes: np.ndarray, labels: list[Any]) -> Breakdown:
        present = np.bincount(codes + 1, minlength=len(labels) + 1)[1:] > 0
        order = [code for code in display_order(labels) if present[code]]
        recode = np.full(len(labels) + 1, len(order))
        recode[order] = np.arange(len(order))
        return Breakdown(name, [labels[code] for code in order], recode[codes], weights, persons)

    columns = groups.grouping.columns
    if len(columns) == 1:
        name = columns[0] if isinstance(columns[0], str) else "attribute"
        return Population([breakdown(name, groups.codes, groups.labels)])
    names = [label if isinstance(label, str) else f"attribute {label}" for label in columns]
    parts = zip(names, groups.parts, strict=True)
    alone = [breakdown(name, part.codes, part.labels) for name, part in parts]
    return Population([*alone, breakdown(" & ".join(names), groups.codes, groups.labels)])
