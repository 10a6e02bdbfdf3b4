"""The rows that a stream keeps."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from scipy import sparse

from fairorth._input.features import Features
from fairorth._input.groups import Groups
from fairorth._input.reader import Reader
from fairorth._input.sample import Sample
from fairorth._input.table import Table
from fairorth._input.target import Target


@dataclass(frozen=True)
class StoredRows:
    """A sample as a stream stores and saves it: encoded, each row with a uniform random ticket."""

    matrix: Any
    targets: np.ndarray  # (rows, columns of y): class codes or values
    groups: np.ndarray  # (rows, 1 + sensitive columns): the group, then each column's code
    weights: np.ndarray | None  # as given, so that chunks compare
    persons: np.ndarray | None  # hashes of their ids
    tickets: np.ndarray

    def __len__(self) -> int:
        return len(self.tickets)

    @classmethod
    def of(cls, chunk: Sample, tickets: np.ndarray) -> Self:
        by_column = list(chunk.groups.by_column.T) if chunk.groups else []
        return cls(
            chunk.features.encoded().cache,
            np.column_stack([np.empty((len(chunk), 0)), *(t.values for t in chunk.targets)]),
            np.column_stack([chunk.group_codes, *by_column]),
            chunk.given_weights,
            chunk.person_hashes,
            tickets,
        )

    @classmethod
    def gathered(cls, blocks: list[Self], chosen: np.ndarray) -> Self:
        """Join the `chosen` rows of some blocks."""
        masks = np.split(chosen, np.cumsum([len(block) for block in blocks])[:-1])

        def join(name: str) -> Any:
            if getattr(blocks[0], name) is None:
                return None
            parts = [getattr(block, name)[rows] for block, rows in zip(blocks, masks, strict=True)]
            return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)

        return cls(*(join(field.name) for field in fields(cls)))

    def require_like(self, earlier: Self) -> None:
        for name, argument in {"weights": "sample_weight", "persons": "person ids"}.items():
            absent = getattr(self, name) is None
            if absent != (getattr(earlier, name) is None):
                now, before = ("without", "with") if absent else ("with", "without")
                raise ValueError(
                    f"This chunk comes {now} {argument}, but the earlier rows came {before}. Pass "
                    "the same with every chunk, or start anew with a clone."
                )

    def to_sample(self, reader: Reader) -> Sample:
        table, grouping = Table(self.matrix), reader.grouping
        targets = [
            Target(values if labels is None else values.astype(int), labels)
            for values, labels in zip(self.targets.T, reader.classes, strict=True)
        ]
        groups = Groups(self.groups[:, 0], grouping, self.groups[:, 1:]) if grouping else None
        features = Features(reader.encoding, table, np.empty(0, dtype=int), self.matrix)
        return Sample(table, targets, groups, self.weights, self.persons, features)
