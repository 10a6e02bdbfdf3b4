"""Split the rows into the blocks within which groups are compared, and weigh their evidence."""

from dataclasses import dataclass

import numpy as np

from fairorth._grouped import Strata
from fairorth._input.groups import Factor, Groups
from fairorth._input.levels import display_order
from fairorth._messages import listing, warn
from fairorth._stats.precision import MIN_GROUP, Precision, large_enough
from fairorth.exceptions import FairnessWarning

_ENOUGH = 50  # persons; a rate among fewer has a standard error of up to 0.07


@dataclass(frozen=True)
class Block:
    """The rows of one stratum that have a group in one factor."""

    factor: Factor
    is_part: bool  # whether that is one of several attributes
    stratum: int
    rows: np.ndarray
    groups: np.ndarray
    names: list[str]  # of all groups of the factor, for messages
    precision: Precision

    @property
    def large(self) -> np.ndarray:
        return large_enough(self.precision.sizes)

    def describe(self, marked: np.ndarray) -> list[str]:
        """Name some groups with their rows, and with what those are worth if that is much less."""
        counts, texts = np.bincount(self.groups, minlength=len(marked)), []
        for group in filter(marked.item, display_order(self.factor.labels)):
            rows, size = int(counts[group]), self.precision.sizes[group]
            worth = f", worth {size:,.0f}" * bool(size < 0.9 * rows)
            texts.append(f"{self.names[group]} ({rows:,} row{'s' * (rows != 1)}{worth})")
        return texts


def blocks_of(
    factors: list[Factor], strata: Strata, weights: np.ndarray, persons: np.ndarray
) -> list[Block]:
    blocks = []
    for factor in factors:
        is_part = len(factors) > 1 and len(factor.columns) == 1
        for stratum in range(len(strata.labels)):
            rows = np.flatnonzero((strata.of_row == stratum) & (factor.codes >= 0))
            groups, prefix = factor.codes[rows], f"{factor.name} = " * is_part
            names = [prefix + strata.name(stratum, label) for label in factor.labels]
            precision = Precision.of(groups, weights[rows], persons[rows], len(names))
            blocks.append(Block(factor, is_part, stratum, rows, groups, names, precision))
    return blocks


def is_implied(block: Block, groups: Groups) -> bool:
    """Tell whether its groups are unions of intersections, and so no further apart than those."""
    complete = (groups.codes[block.rows] >= 0).all()
    return bool(block.is_part and groups.grouping.intersections and complete)


def small_groups(blocks: list[Block]) -> list[str]:
    """Describe the groups that have rows, but too few to measure well."""
    return [
        text
        for block in blocks
        for sizes in [block.precision.sizes]
        for text in block.describe((sizes > 0) & ((sizes < _ENOUGH) | ~block.large))
    ]


def warn_of_small_groups(blocks: list[Block]) -> None:
    if small := small_groups(blocks):
        warn(
            f"Too small to measure well: {listing(small, quote=False)}. Such groups make leakage "
            f"uncertain and certificates loose, and probes leave out those under {MIN_GROUP} rows.",
            FairnessWarning,
        )
