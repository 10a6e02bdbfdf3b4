"""Layers that hold one set of weights per ensemble member and run them all at once.

Rows come last in memory, which is several times faster on layers with only a few units.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn.functional import embedding_bag


@dataclass(frozen=True)
class SparseRows:
    """Stands in for a (rows, features) or (members, rows, features) tensor."""

    matrix: sparse.csr_array  # the rows of one member after another's
    shape: tuple[int, ...]
    device: Any = "cpu"

    def __len__(self) -> int:
        return self.shape[0]

    def to(self, device: Any) -> "SparseRows":
        return SparseRows(self.matrix, self.shape, device)

    def detach(self) -> "SparseRows":
        return self

    def to_dense(self) -> Tensor:
        return torch.from_numpy(self.matrix.toarray()).view(self.shape).to(self.device)

    def times(self, weight: Tensor) -> Tensor:
        """Map (members, outputs, features) weights to (members, rows, outputs)."""
        n_members, n_outputs, _ = weight.shape
        # Stores each feature's weights side by side from now on, which spares later steps a copy.
        weight.data = weight.data.mT.contiguous().mT
        stacked = weight.mT.view(-1, n_outputs)
        return _Product.apply(stacked, *self._blocks).view(n_members, -1, n_outputs)

    @cached_property
    def _blocks(self) -> list[list[Tensor]]:
        """Lay the members' rows along a diagonal; return that matrix by row and by column."""
        rows, (n_rows, width) = self.matrix, self.shape[-2:]
        counts = np.diff(rows.indptr[::n_rows])
        shifts = (width * np.arange(len(counts), dtype=rows.indices.dtype)).repeat(counts)
        size = rows.shape[0], len(counts) * width
        diagonal = sparse.csr_array((rows.data, rows.indices + shifts, rows.indptr), size)
        return [
            [torch.from_numpy(part).to(self.device) for part in (m.indices, m.indptr, m.data)]
            for m in (diagonal, diagonal.tocsc())
        ]


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weight: Tensor, by_row: list[Tensor], by_column: list[Tensor]) -> Tensor:
        ctx.by_column = by_column
        return _multiply(by_row, weight)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _multiply(ctx.by_column, gradient.contiguous()), None, None


def _multiply(compressed: list[Tensor], dense: Tensor) -> Tensor:
    indices, starts, values = compressed
    return embedding_bag(
        indices,
        dense.detach(),
        starts,
        mode="sum",
        per_sample_weights=values,
        include_last_offset=True,
    )


class Linear(nn.Module):
    """Maps (rows, inputs) or (members, rows, inputs) to (members, rows, outputs).

    It is initialised like `torch.nn.Linear`, but from a private generator.
    """

    def __init__(self, n_members: int, n_in: int, n_out: int, generator: torch.Generator) -> None:
        super().__init__()
        bound = n_in**-0.5
        self.weight, self.bias = (
            nn.Parameter(blank.uniform_(-bound, bound, generator=generator))
            for blank in (torch.empty(n_members, n_out, n, dtype=torch.float32) for n in (n_in, 1))
        )

    def forward(self, x: Tensor | SparseRows) -> Tensor:
        weight: Tensor = self.weight
        n_members = weight.shape[0]
        if isinstance(x, SparseRows):
            return (x.times(weight).mT.contiguous() + self.bias).mT
        if x.ndim == 2:
            x = x.expand(n_members, -1, -1)
        elif x.shape[0] > n_members:
            weight = weight.expand(x.shape[0], -1, -1)
        return torch.baddbmm(self.bias, weight, x.mT).mT


class Perceptron(nn.ModuleList):
    """Linear layers of the given sizes, with a ReLU between each and the next."""

    def __init__(self, n_members: int, sizes: Sequence[int], generator: torch.Generator) -> None:
        super().__init__(Linear(n_members, *shape, generator) for shape in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self):
            x = layer(x.relu() if depth else x)
        return x


class Trunk(Perceptron):
    """A perceptron whose last layer, if it has any, is followed by a ReLU too."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).relu() if len(self) else x
