"""Groups that are known only by their probabilities, and perhaps by true labels for some rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from fairorth._audit.wording import counted
from fairorth._data.comparisons import GroupedRows
from fairorth._data.levels import display_order, key_of, means_unknown, read_levels
from fairorth._data.numbers import read_numbers
from fairorth._data.partition import Factor
from fairorth._data.sample import Given, read_counts
from fairorth._data.table import Columns, Table, read_aligned, read_loosely
from fairorth._stats import memberships
from fairorth._stats.means import rates_of
from fairorth._stats.ranks import quantiles
from fairorth._stats.ratios import SelectionRates
from fairorth._stats.sizes import MIN_GROUP
from fairorth._utils.messages import listing

_ROUNDED_SUM = 0.1  # how far from a whole a row may add up, once its probabilities are rounded
_VAGUE = 0.1  # the share of a membership's variance, under which its probability says little
_LEAST_SHARPNESS = 1e-3  # keeps constant probabilities from dividing by 0
ASSUMPTIONS = {
    "likelihood": "The probabilities are accurate, and say nothing about the decision within a "
    "group. It can err either way.",
    "likeliest group": "Everyone belongs to their likeliest group. It tends to understate a gap.",
    "probabilities as weights": "People with equal probabilities fare alike, whatever their group. "
    "It tends to understate a gap.",
}


@dataclass(frozen=True, kw_only=True)
class SharedRows(GroupedRows):
    """Rows that appear once in every group, weighted by their share in it."""

    portions: np.ndarray  # those shares
    squares: np.ndarray  # what the square of each weight is expected to be
    is_labelled: np.ndarray  # whether a true label puts the row into this group
    is_corrected: bool  # whether true labels went into the shares

    @cached_property
    def counts(self) -> np.ndarray:
        counts = np.bincount(self.groups, self.portions * self.repeats, self.n_groups)
        return counts.clip(0).round().astype(int)

    @property
    def n_labelled(self) -> np.ndarray:
        return np.bincount(self.groups, self.is_labelled * self.repeats, self.n_groups).astype(int)

    @property
    def lacks_labels(self) -> np.ndarray:
        return self.n_labelled < MIN_GROUP

    @cached_property
    def sizes(self) -> np.ndarray:
        """Kish's size, of the squares as seen or as expected: a few labels can show too little."""
        squares = np.bincount(self.groups, self.squares / self.repeats, self.n_groups)
        expected = self.totals.clip(0) ** 2 / np.where(squares > 0, squares, np.inf)
        return np.minimum(super().sizes, expected)

    @property
    def headcounts(self) -> np.ndarray:
        """Few labels widen a group's limits, but do not make it small."""
        return self.counts if self.is_corrected else self.sizes

    def selection_rates(self, selected: np.ndarray) -> SelectionRates:
        rates = rates_of(self, selected[self.rows])
        return SelectionRates.of_counts(rates.values * rates.trials, rates.trials)


@dataclass(frozen=True)
class EstimatedGroups:
    """One attribute's probabilities, with a column for each group."""

    name: str
    labels: list[Any]
    probabilities: np.ndarray  # a row without any has the mean of the others
    has_probabilities: np.ndarray
    truth: np.ndarray  # -1 where there is no label
    counts: np.ndarray  # the persons that each row stands for

    @cached_property
    def sharpness(self) -> np.ndarray:
        rows = self.has_probabilities
        return memberships.sharpness(self.probabilities[rows], self.truth[rows], self.counts[rows])

    def remarks(self, *, is_verified: bool) -> Iterator[str]:
        """Say what the estimates rest on."""
        if is_verified:
            yield (
                "The groups are estimated from probabilities, and corrected by the true group of "
                f"{self.counts @ (self.truth >= 0):,} rows. Those must be a random sample of all."
            )
        vague = listing(compress(self.labels, self.sharpness < _VAGUE))
        if vague:
            yield f"The probabilities can hardly find {vague}, so only true labels tell of them."
        if not self.has_probabilities.all():
            yield f"Probabilities are missing in {counted(self.counts @ ~self.has_probabilities)}."

    def can_correct(self, selected: np.ndarray) -> bool:
        """Tell whether there are enough labels among the selected, and among the others."""
        labelled = np.bincount(selected, self.counts * (self.truth >= 0), 2)
        return bool((labelled >= np.bincount(selected, self.counts, 2).clip(max=MIN_GROUP)).all())

    def _shares(
        self, selected: np.ndarray, weights: np.ndarray, periods: Factor | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's shares in the groups, and their expected squares."""
        if self.can_correct(selected):
            return memberships.corrected_shares(
                self.probabilities, self.truth, selected, weights, self.counts
            )
        shares, known = np.zeros_like(self.probabilities), np.flatnonzero(self.has_probabilities)
        within = np.zeros(len(known)) if periods is None else periods.codes[known]
        for period in np.unique(within):
            rows = known[within == period]
            chances = self.probabilities[rows]
            shares[rows] = memberships.likeliest_shares(chances, selected[rows], weights[rows])
        return shares, shares / self.sharpness.clip(_LEAST_SHARPNESS)

    def grouped(
        self, known: GroupedRows, selected: np.ndarray, weights: np.ndarray, periods: Factor | None
    ) -> SharedRows:
        """Share out the `known` rows, among the intersections with their groups if they have any.

        Who belongs to a group is judged in the light of who is `selected`, and if `periods` are
        given, of the rates in each.
        """
        shares, squares = self._shares(selected, weights, periods)
        columns, labels, n_groups = [self.name], self.labels, len(self.labels)
        if known.factor.labels != [None]:  # which stands for everyone
            columns = [self.name, *known.factor.columns]
            labels = [f"{own} & {other}" for own in labels for other in known.factor.labels]
        is_counted = (known.factor.codes >= 0) & shares.any(axis=1)
        likeliest = shares.argmax(axis=1) * known.n_groups + known.factor.codes
        copies = known.where(np.arange(len(known.rows)).repeat(n_groups))
        own = np.tile(np.arange(n_groups), len(known.rows))
        return SharedRows(
            factor=Factor(columns, np.where(is_counted, likeliest, -1), labels),
            stratum=0,
            names=list(map(repr, labels)),
            n_groups=len(labels),
            rows=copies.rows,
            groups=own * known.n_groups + copies.groups,
            weights=copies.weights * shares[copies.rows, own],
            persons=copies.persons,
            repeats=copies.repeats,
            portions=shares[copies.rows, own],
            squares=copies.weights**2 * squares[copies.rows, own],
            is_labelled=self.truth[copies.rows] == own,
            is_corrected=self.can_correct(selected),
        )

    def rates(self, selected: np.ndarray, weights: np.ndarray) -> pd.DataFrame:
        """Return each group's selection rate by each of the estimators that need no labels."""
        rows = self.has_probabilities
        chances, selected, weights = self.probabilities[rows], selected[rows], weights[rows]
        likeliest = chances.argmax(axis=1)[:, None] == np.arange(len(self.labels))
        all_shares = memberships.likeliest_shares(chances, selected, weights), likeliest, chances
        tables = []
        for (estimator, assumes), shares in zip(ASSUMPTIONS.items(), all_shares, strict=True):
            rates = pd.Series((weights * selected) @ shares) / (weights @ shares)
            columns = {"attribute": self.name, "group": self.labels, "estimator": estimator}
            tables.append(pd.DataFrame(columns | {"selection_rate": rates, "assumes": assumes}))
        return pd.concat(tables, ignore_index=True)

    def why_not_verified(self, selected: np.ndarray, traits: list[Factor]) -> str | None:
        """Say why the true labels cannot vouch for the rates. They must not go with `traits`."""
        labelled = self.counts * (self.truth >= 0)
        if not labelled.any():
            return (
                "The groups are only estimated, and no estimate can clear a model. Pass the true "
                "group of a random sample of the rows as sensitive_features=, missing elsewhere."
            )
        likeliest = np.where(self.has_probabilities, self.probabilities.argmax(axis=1), -1)
        sureness = self.probabilities.max(axis=1)
        is_sure = sureness > quantiles(sureness, self.counts, np.array([0.5]))
        kinds = {"probabilities": 2 * (likeliest + 1) + is_sure, "decisions": 1 * selected}
        kinds |= {trait.name: trait.codes + 1 for trait in traits}
        test, risk = memberships.chance_of_a_random_draw, memberships.PLAINLY / len(kinds)
        differing = [
            n for n, codes in kinds.items() if test(labelled > 0, codes, self.counts) < risk
        ]
        if differing:
            return (
                "The labelled rows are not a random sample, as volunteers often are not: they "
                f"differ from the others in their {listing(differing, quote=False)}. The corrected "
                "rates may be biased, so they get no verdict. Draw the rows to label at random."
            )
        if not self.can_correct(selected):
            return (
                f"Of the {labelled.sum():,} rows with a true group, {labelled @ selected:,} are "
                f"selected. Correcting the estimates takes {MIN_GROUP} who are and {MIN_GROUP} who "
                "are not, so there is no verdict. Label more rows, drawn at random."
            )
        return None


def read_estimated_groups(rows: Table, given: Given) -> tuple[EstimatedGroups, Columns | None]:
    """Find the true labels among the attributes, and return the other attributes too."""
    table = read_aligned(given.group_probabilities, "group_probabilities", rows)
    counts = np.ones(len(rows), dtype=int)
    if given.counts is not None:
        counts = read_counts(given.counts, rows)
    probabilities, has_probabilities = _read_probabilities(table, counts)
    headers = [table.label(position) for position in range(table.n_columns)]
    labels = _without_their_prefix(headers)
    name, truth, others = "estimated group", np.full(len(table), -1), []
    code_of = {
        _plain_key(label): code for names in (headers, labels) for code, label in enumerate(names)
    }
    attributes = Table(np.empty((len(table), 0)))
    if given.sensitive_features is not None:
        attributes = read_aligned(given.sensitive_features, "sensitive_features", rows)
    for position in range(attributes.n_columns):
        levels = read_levels(attributes.column(position), attributes.describe(position))
        codes = np.array([*(code_of.get(_plain_key(label), -1) for label in levels.labels), -1])
        pairs = list(zip(levels.labels, codes[:-1], strict=True))
        strays = [label for label, code in pairs if code < 0 and not means_unknown(label)]
        is_sparse = np.average(levels.codes < 0, weights=counts) > 0.5
        if (codes >= 0).any() and not strays and not (truth >= 0).any():
            if table.labels is None and (levels.codes >= 0).all():
                raise ValueError(
                    f"{attributes.describe(position)} could be the true group or another "
                    "attribute, since group_probabilities has no column names. Pass a data frame."
                )
            truth, label = codes[levels.codes], attributes.label(position)
            name = label if isinstance(label, str) else "attribute"
            spelt = {code: label for label, code in pairs}
            labels = [spelt.get(code, label) for code, label in enumerate(labels)]
        elif strays and (is_sparse or np.sum(codes >= 0) > len(strays)):
            raise ValueError(
                f"{attributes.describe(position)} holds {listing(strays)}, but group_probabilities "
                f"has the columns {listing(headers)}. Name each column after its group, and merge "
                "the groups that have none into one that has."
            )
        elif levels.labels:
            others.append(position)
    order = display_order(labels)
    truth = np.append(np.argsort(order), -1)[truth]
    labels = [labels[code] for code in order]
    estimated = EstimatedGroups(
        name, labels, probabilities[:, order], has_probabilities, truth, counts
    )
    return estimated, Columns.of(attributes, others) if others else None


def likeliest_groups(given: Given) -> pd.DataFrame:
    """Return the attributes with the likeliest group filled in, for a model that reads them."""
    estimated, others = read_estimated_groups(read_loosely(given.X, "X"), given)
    codes = estimated.probabilities.argmax(axis=1)
    if codes.min() == codes.max():  # every measure needs two groups
        codes[0] = codes[0] - 1
    found = {estimated.name: np.array(estimated.labels, dtype=object)[codes]}
    if others:
        found |= dict(zip(others.labels, (c.to_numpy() for c in others.values), strict=True))
    return pd.DataFrame(found)


def _read_probabilities(table: Table, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return rows that add up to 1, and mark those that had any probabilities."""
    if table.n_columns < 2:
        raise ValueError(
            "group_probabilities has one column. Pass one for each group, as in "
            'pandas.DataFrame({"female": p, "male": 1 - p}).'
        )
    columns = [read_numbers(table.column(at), table.describe(at)) for at in range(table.n_columns)]
    numbers = np.nan_to_num(np.column_stack(columns))
    totals, filled = numbers.sum(axis=1), numbers.any(axis=1)
    if not filled.any():
        raise ValueError("group_probabilities is blank or 0 in every row. Pass probabilities.")
    whole = 100 if np.median(totals[filled]) > 10 else 1
    wrong = filled & ((np.abs(totals / whole - 1).round(6) > _ROUNDED_SUM) | (numbers < 0).any(1))
    if wrong.any():
        raise ValueError(
            f"group_probabilities holds {listing(numbers[wrong.argmax()])} at position "
            f"{wrong.argmax()}, and is wrong in {wrong.sum():,} row(s) in all. Pass one column for "
            "each group and no others, with numbers from 0 up that add up to 1 or to 100."
        )
    numbers[filled] /= totals[filled, None]
    numbers[~filled] = np.average(numbers[filled], axis=0, weights=counts[filled])
    return numbers, filled


def _without_their_prefix(headers: list[Any]) -> list[Any]:
    """Drop the first word if all headers share it: "p_white" stands for "white"."""
    prefixes, _, labels = zip(*(str(header).partition("_") for header in headers), strict=True)
    return list(labels) if len(set(prefixes)) == 1 and all(labels) else headers


def _plain_key(label: Any) -> str:
    return (key_of(label) or "").replace("_", " ")
