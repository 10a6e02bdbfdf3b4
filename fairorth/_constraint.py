"""Fairness constraints, as the strata of rows within which groups are compared."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairorth._counting import count_rows
from fairorth._input.sample import Sample
from fairorth._input.target import Target, positive_class
from fairorth._settings import Settings


@dataclass(frozen=True)
class Strata:
    """All rows under demographic parity; otherwise each class, or only the positive one."""

    of_class: np.ndarray  # the stratum of each class, or -1; empty if all rows form one stratum
    of_row: np.ndarray
    labels: list[Any]  # each stratum's class; [None] if all rows form one

    def group_sizes(self, groups: np.ndarray, n_groups: int) -> np.ndarray:
        return count_rows((self.of_row, groups), (len(self.labels), n_groups))

    def name(self, stratum: int, group: Any) -> str:
        """Name a group within a stratum, for a message."""
        label = self.labels[stratum]
        return repr(group) if label is None else f"{group!r} with y = {label!r}"

    def small_groups(self, sizes: np.ndarray, labels: list[Any], enough: int) -> list[str]:
        """Describe the groups with under `enough` rows in a stratum."""
        small = np.argwhere((sizes < enough) & sizes.any(axis=0))
        return [f"{self.name(s, labels[g])} ({sizes[s, g]} rows)" for s, g in small]


def stratify(constraint: str, n_rows: int, target: Target | None, pos_label: Any) -> Strata:
    if constraint == "demographic_parity":
        return Strata(np.empty(0, dtype=int), np.zeros(n_rows, dtype=int), [None])
    if target is None:
        raise ValueError(f"constraint={constraint!r} compares groups within classes. Pass y.")
    if target.labels is None:
        raise ValueError(
            f"constraint={constraint!r} needs classes, but y was read as continuous. Use "
            'constraint="demographic_parity", or target_type="multiclass" if y holds classes.'
        )
    target.require_variation()
    of_class, labels = np.arange(len(target.labels)), target.labels
    if constraint == "equal_opportunity":
        positive = positive_class(target.labels, pos_label)
        of_class, labels = np.where(of_class == positive, 0, -1), [target.labels[positive]]
    return Strata(of_class, of_class[target.values], labels)


def strata_of(sample: Sample, settings: Settings) -> Strata:
    if len(sample.targets) > 1 and settings.constraint != "demographic_parity":
        raise ValueError(
            f"constraint={settings.constraint!r} compares groups within the classes of one target, "
            f'but y has {len(sample.targets)} columns. Pass one, or use "demographic_parity".'
        )
    target = sample.targets[0] if sample.targets else None
    return stratify(settings.constraint, len(sample), target, settings.pos_label)
