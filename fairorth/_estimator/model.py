"""A fitted model: reader, network and codebook, applied chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import ndtri

from fairorth._codebook.beliefs import Scores
from fairorth._codebook.codebook import Codebook
from fairorth._estimator.sketch import Sketch
from fairorth._input.features import Features
from fairorth._input.fingerprints import row_uniforms
from fairorth._input.reader import Reader
from fairorth._network.frozen import FrozenNetwork
from fairorth._threads import map_in_threads

_MANY_ROWS = 500  # from here on, a first pass in float32 pays off


@dataclass(frozen=True)
class Model:
    """All that a fit learned, with the settings it ran under."""

    reader: Reader
    network: FrozenNetwork
    history: list[dict[str, float]]
    sketch: Sketch
    output: str
    seed: int
    n_rows: int
    constraint: str = "demographic_parity"
    pos_label: Any = None
    codebook: Codebook | None = None
    cell_predictions: list[Any] = field(default_factory=list)  # each cell's class or value
    support: list[list[Any]] = field(default_factory=list)  # per stratum: class key, its groups

    @property
    def reads_groups(self) -> bool:
        if self.codebook is not None:
            return self.codebook.beliefs.group_aware
        return self.network.n_told_groups > 0

    @property
    def budgets(self) -> list[float]:
        return [stage.budget for stage in self.codebook.stages] if self.codebook else []

    def network_input(self, matrix: Any, groups: np.ndarray | None) -> Any:
        """Append the one-hot group for a network that reads it, as the VFAE's can."""
        if self.network.n_told_groups == 0 or groups is None:
            return matrix
        one_hot = groups[:, None] == np.arange(self.network.n_told_groups)
        if sparse.issparse(matrix):
            return sparse.hstack([matrix, one_hot])
        return np.hstack([matrix, one_hot])

    def why_no_cells(self) -> str | None:
        if self.reader.grouping is None:
            return (
                "This needs a fit with groups, but the transformer was given no sensitive "
                "attribute. Refit it with sensitive_columns= or sensitive_features=."
            )
        if self.codebook is None:
            return (
                f"This needs a finite set of cells, but output={self.output!r} is continuous. "
                'Use an OrthogonalFairTransformer with output="balanced".'
            )
        return None

    def with_budget(self, budget: float) -> "Model":
        return replace(self, codebook=self.codebook and replace(self.codebook, budget=budget))

    def target_code(self, features: Features, sensitive_features: Any) -> np.ndarray:
        if self.codebook is not None:
            return self.codebook.points[self.cells(features, sensitive_features)]

        def encode(matrix: Any, inputs: Any, groups: np.ndarray | None) -> np.ndarray:
            codes = self.network.encode(self.network_input(inputs, groups))
            mean = codes.mean_t[0]
            if self.output != "sample":
                return mean
            return mean + codes.std_t[0] * ndtri(row_uniforms(matrix, mean.shape[1], self.seed))

        return self._map(encode, features, self._told_groups(features, sensitive_features))

    def sensitive_code(self, features: Features) -> np.ndarray:
        network = self.network
        return self._map(lambda _, inputs, __: network.encode(inputs).mean_s.mean(axis=0), features)

    def cells(self, features: Features, sensitive_features: Any) -> np.ndarray:
        codebook, network = self.codebook, self.network
        if codebook is None:
            raise ValueError(self.why_no_cells())

        def assign(inputs: Any, groups: Any, luck: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            codes = network.encode(inputs)
            logits = network.target_logits(codes.mean_t), network.group_logits(codes.mean_s)
            return codebook.assign(Scores(*logits), groups, luck)

        def find(matrix: Any, inputs: Any, groups: np.ndarray | None) -> np.ndarray:
            luck = row_uniforms(matrix, 1, self.seed)[:, 0]
            if len(luck) < _MANY_ROWS:
                return assign(inputs, groups, luck)[0]
            # Rounding depends on the batch, so rows that it could move are redone in float64.
            cells, close = assign(inputs.astype(np.float32), groups, luck)
            if close.any():
                told = None if groups is None else groups[close]
                cells[close] = assign(inputs[close], told, luck[close])[0]
            return cells

        return self._map(find, features, self._told_groups(features, sensitive_features))

    def _map(
        self, apply: Callable[..., np.ndarray], features: Features, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """Call `apply` on each chunk's encoded rows, network inputs and groups."""
        embed = self.network.embedder()

        def on_chunk(rows: slice) -> np.ndarray:
            matrix = features.encode(rows)
            inputs = embed(matrix).astype(np.float64, copy=False)
            return apply(matrix, inputs, None if groups is None else groups[rows])

        spans = features.spans(self.network.width)
        run = map if self.network.backbone else map_in_threads  # torch has threads of its own
        return np.concatenate(list(run(on_chunk, spans)))

    def _told_groups(self, features: Features, sensitive_features: Any) -> np.ndarray | None:
        if not self.reads_groups:
            return None
        return self.reader.told_groups(features.table, sensitive_features)
