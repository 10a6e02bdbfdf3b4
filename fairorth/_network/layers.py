"""Layers that hold one set of weights per ensemble member and run them all at once."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn


class Linear(nn.Module):
    """Maps (rows, inputs) or (members, rows, inputs) to (members, rows, outputs).

    It is initialised like `torch.nn.Linear`, but from a private generator.
    """

    def __init__(self, n_members: int, n_in: int, n_out: int, generator: torch.Generator) -> None:
        super().__init__()
        bound = n_in**-0.5
        self.weight, self.bias = (
            nn.Parameter(torch.empty(shape).uniform_(-bound, bound, generator=generator))
            for shape in ((n_members, n_in, n_out), (n_members, 1, n_out))
        )

    def forward(self, x: Tensor) -> Tensor:
        if x.is_sparse:
            return torch.stack([x @ weight for weight in self.weight]) + self.bias
        if x.ndim == 3 and len(self.weight) == 1:
            return nn.functional.linear(x, self.weight[0].T, self.bias[0, 0])
        return torch.baddbmm(self.bias, x.expand(len(self.weight), -1, -1), self.weight)


class Perceptron(nn.ModuleList):
    """Linear layers of the given sizes, with a ReLU between each and the next."""

    def __init__(self, n_members: int, sizes: Sequence[int], generator: torch.Generator) -> None:
        super().__init__(Linear(n_members, *shape, generator) for shape in pairwise(sizes))

    def forward(self, x: Tensor) -> Tensor:
        for depth, layer in enumerate(self):
            x = layer(x.relu() if depth else x)
        return x
