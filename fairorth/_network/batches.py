"""Feed skorch with whole batches; its default loader fetches row by row, which is slower."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


@dataclass(frozen=True)
class Rows(torch.utils.data.Dataset):
    """The training data."""

    features: Any  # gives a dense or sparse float32 matrix when indexed with row numbers
    targets: np.ndarray  # class codes, or standardised values
    groups: np.ndarray  # -1 where missing
    folds: np.ndarray  # the member that must not learn from each row, or -1

    def __len__(self) -> int:
        return len(self.targets)


class Batches:
    """Shuffles the rows into batches of nearly equal size, anew on each pass."""

    def __init__(self, rows: Rows, batch_size: int, generator: torch.Generator) -> None:
        self.rows, self.generator = rows, generator
        self.n_batches = -(-len(rows) // batch_size)

    def __iter__(self) -> Iterator[tuple[dict[str, Tensor], Tensor]]:
        rows = self.rows
        order = torch.randperm(len(rows), generator=self.generator).numpy()
        for batch in np.array_split(order, self.n_batches):
            arrays = {
                "x": rows.features[batch],
                "y": rows.targets[batch],
                "s": rows.groups[batch],
                "fold": rows.folds[batch],
            }
            tensors = {name: _tensor(array) for name, array in arrays.items()}
            yield tensors, tensors["y"]


def _tensor(array: Any) -> Tensor:
    if not sparse.issparse(array):
        return torch.from_numpy(array)
    cells = array.tocoo()
    indices = torch.from_numpy(np.stack([cells.row, cells.col]).astype(np.int64))
    values = torch.from_numpy(cells.data)
    return torch.sparse_coo_tensor(indices, values, cells.shape, check_invariants=False)
