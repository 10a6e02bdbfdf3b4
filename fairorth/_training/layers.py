"""Layers that hold one set of weights per ensemble member and run them all at once.

Rows come last in memory, which is several times faster on layers with only a few units.
"""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from fairorth._training.sparse_rows import SparseRows


class Linear(nn.Module):
    """Maps (rows, inputs) or (members, rows, inputs) to (members, rows, outputs).

    It is initialised like `torch.nn.Linear`, but from a private generator.
    """

    def __init__(self, n_members: int, n_in: int, n_out: int, generator: torch.Generator) -> None:
        super().__init__()
        bound = n_in**-0.5
        self.weight, self.bias = (
            nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))
            for shape in ((n_members, n_out, n_in), (n_members, n_out, 1))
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
