"""Feed skorch with whole batches; its default loader fetches row by row, which is slower."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fairorth._input.sample import Sample
from fairorth._training.sparse_rows import SparseRows


@dataclass(frozen=True)
class TrainingSet(torch.utils.data.Dataset):
    """A sample, as skorch takes it."""

    sample: Sample
    inputs: Any  # gives a dense or sparse float32 matrix when indexed with row numbers
    of_member: list[np.ndarray]  # the numbers of the rows that each member learns from
    epoch_share: float = 1.0  # the share of those that an epoch draws

    def __len__(self) -> int:
        everyone = self.sample if len(self.of_member) > 1 else self.of_member[0]
        return math.ceil(self.epoch_share * len(everyone))


class Batches:
    """Shuffles each member's rows into batches of nearly equal size, anew on each pass.

    With several members, every tensor has them as its first axis.
    """

    def __init__(self, rows: TrainingSet, batch_size: int, generator: torch.Generator) -> None:
        self.rows, self.generator = rows, generator
        self.n_batches = -(-len(rows) // batch_size)

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Tensor]]:
        rows, groups = self.rows, self.rows.sample.group_codes
        targets = rows.sample.outcomes[0]
        targets = targets if rows.sample.target.labels else targets.astype(np.float32)
        length = max(math.ceil(rows.epoch_share * max(map(len, rows.of_member))), self.n_batches)
        orders = [
            np.resize(own[torch.randperm(len(own), generator=self.generator).numpy()], length)
            for own in rows.of_member
        ]
        order = np.stack(orders) if len(orders) > 1 else orders[0]
        for batch in np.array_split(order, self.n_batches, axis=-1):
            y, s = torch.from_numpy(targets[batch]), torch.from_numpy(groups[batch])
            yield {"x": _tensor(rows.inputs[batch.ravel()], batch.shape), "y": y, "s": s}, y


def _tensor(matrix: Any, shape: tuple[int, ...]) -> Tensor | SparseRows:
    shape = (*shape, matrix.shape[1])
    if sparse.issparse(matrix):
        return SparseRows(matrix, shape)
    return torch.from_numpy(matrix).view(shape)
