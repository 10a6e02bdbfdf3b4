"""Feed skorch with whole batches; its default loader fetches row by row, which is slower."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from fairorth._data.sample import Sample
from fairorth._network.layers import SparseRows


@dataclass(frozen=True)
class Labels:
    """What is known about some rows, besides their features."""

    targets: list[Tensor]  # for each column of y, class codes or values; -1 or NaN where missing
    groups: list[Tensor]  # for each factor; -1 where missing
    weights: Tensor

    def __len__(self) -> int:
        return len(self.weights)

    @classmethod
    def of(cls, sample: Sample) -> "Labels":
        def tensor(values: np.ndarray) -> Tensor:
            return torch.tensor(values, dtype=torch.float32 if values.dtype.kind == "f" else None)

        targets = [tensor(outcomes) for outcomes in sample.outcomes]
        groups = [tensor(factor.codes) for factor in sample.factors]
        return cls(targets, groups, tensor(sample.weights))

    @property
    def finest_groups(self) -> Tensor:
        return self.groups[-1] if self.groups else torch.full_like(self.weights, -1).long()

    def map(self, change: Callable[[Tensor], Tensor]) -> "Labels":
        targets, groups = (list(map(change, tensors)) for tensors in (self.targets, self.groups))
        return Labels(targets, groups, change(self.weights))

    def rows(self, which: Any) -> "Labels":
        return self.map(lambda tensor: tensor[which])

    def to(self, device: Any) -> "Labels":
        return self.map(lambda tensor: tensor.to(device))

    def mean(self, losses: Tensor, truth: Tensor | None = None) -> Tensor:
        """Average (members, rows) losses by weight, over the rows whose `truth` is known."""
        weights = self.weights
        if truth is not None:
            weights = weights * (~truth.isnan() if truth.is_floating_point() else truth >= 0)
        return (losses * weights).mean() / weights.mean().clamp(min=1e-30)


@dataclass(frozen=True)
class TrainingSet(torch.utils.data.Dataset):
    """A sample, as skorch takes it."""

    inputs: Any  # gives a dense or sparse float32 matrix when indexed with row numbers
    labels: Labels
    of_member: list[np.ndarray]  # the numbers of the rows that each member learns from
    epoch_share: float = 1.0  # the share of those that an epoch draws
    jitter: Tensor | None = None  # for each feature of dense rows, the size of noise to add

    def __len__(self) -> int:
        everyone = self.labels.weights if len(self.of_member) > 1 else self.of_member[0]
        return math.ceil(self.epoch_share * len(everyone))


class Batches:
    """Shuffles each member's rows into batches of nearly equal size, anew on each pass.

    With several members, every tensor has them as its first axis.
    """

    def __init__(self, rows: TrainingSet, batch_size: int, generator: torch.Generator) -> None:
        self.rows, self.generator = rows, generator
        self.n_batches = -(-len(rows) // batch_size)

    def __len__(self) -> int:
        return self.n_batches

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Tensor]]:
        rows = self.rows
        length = max(math.ceil(rows.epoch_share * max(map(len, rows.of_member))), self.n_batches)
        orders = [
            np.resize(own[torch.randperm(len(own), generator=self.generator).numpy()], length)
            for own in rows.of_member
        ]
        order = np.stack(orders) if len(orders) > 1 else orders[0]
        for batch in np.array_split(order, self.n_batches, axis=-1):
            labels = rows.labels.rows(torch.from_numpy(batch))
            x: Any = _tensor(rows.inputs[batch.ravel()], batch.shape)
            if rows.jitter is not None:  # the members' rows differ, so one draw serves them all
                x = x + rows.jitter * torch.randn(x.shape[-2:], generator=self.generator)
            yield {"x": x, "labels": labels}, labels.weights  # skorch wants a y, and ignores it


def _tensor(matrix: Any, shape: tuple[int, ...]) -> Tensor | SparseRows:
    shape = (*shape, matrix.shape[1])
    if sparse.issparse(matrix):
        return SparseRows(matrix, shape)
    return torch.from_numpy(matrix).view(shape)
