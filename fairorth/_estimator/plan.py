"""What a fit is going to train."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fairorth._input.arrays import ArrayEncoder
from fairorth._input.training_data import TrainingData
from fairorth._network.backbone import Backbone, adopt, seeded
from fairorth._network.frozen import FrozenNetwork
from fairorth._network.learner import Learner
from fairorth._network.training import resolve_device


@dataclass(frozen=True)
class Plan:
    """What to train, from which start, and on which rows."""

    build: Callable[..., Learner]
    seed: int
    folds: np.ndarray  # the member that must not learn from each row, or -1
    backbone: Backbone | None
    embeddings: np.ndarray | None  # each row's output of a frozen backbone
    n_members: int
    earlier: FrozenNetwork | None

    @classmethod
    def of(
        cls,
        data: TrainingData,
        build: Callable[..., Learner],
        seed: int,
        backbone: Backbone | None = None,
        *,
        n_members: int = 1,
        folds: np.ndarray | None = None,
        earlier: FrozenNetwork | None = None,
    ) -> "Plan":
        embeddings = None
        if backbone and not backbone.learns:
            embed = backbone.embedder()
            embeddings = np.concatenate([embed(matrix) for _, matrix in data.features.chunks()])
        folds = np.full(len(data), -1) if folds is None else folds
        return cls(build, seed, folds, backbone, embeddings, n_members, earlier)

    @property
    def balances(self) -> bool:
        return bool(self.folds.max() >= 0)

    @property
    def deep(self) -> bool:
        """Whether a backbone learns too."""
        return self.backbone is not None and self.backbone.learns

    @property
    def held(self) -> np.ndarray:
        """Mark the rows that some member skips; all rows, if there is nothing to balance."""
        return self.folds < self.n_members


def adopt_encoder(data: TrainingData, params: dict[str, Any], seed: int) -> Backbone | None:
    """Return a private copy of the user's module, if there is one."""
    encoder = data.features.encoder
    if params["encoder"] is None or not isinstance(encoder, ArrayEncoder):
        return None
    rows, device = data.features[np.arange(4) % len(data)], resolve_device(params["device"])
    with seeded(seed):
        backbone = adopt(params["encoder"], rows, encoder.row_shape, device, "encoder")
        backbone.require_independent_rows(rows)
    return backbone
