"""A fitted model: a reader, a scoring model and an output, applied chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairorth._input.features import Features
from fairorth._input.fingerprints import row_uniforms
from fairorth._input.groups import Groups
from fairorth._input.reader import Reader
from fairorth._input.sketch import Sketch
from fairorth._output.code import Code
from fairorth._output.codebook import Cells
from fairorth._scoring.network import Network
from fairorth._threads import map_in_threads

_MANY_ROWS = 500  # from here on, a first pass in float32 pays off


@dataclass(frozen=True)
class Provenance:
    """What a model was fitted on, and to what end."""

    seed: int
    n_rows: int
    sketch: Sketch
    persons: np.ndarray | None  # a sketch of their ids' hashes, if ids were given
    history: list[dict[str, float]]
    constraint: str
    pos_label: Any
    support: list[list[Any]]  # per stratum: the key of its class, and the groups seen in it


@dataclass(frozen=True)
class Model:
    """All that a fit learned."""

    reader: Reader
    scoring: Network
    output: Cells | Code
    provenance: Provenance

    @property
    def reads_groups(self) -> bool:
        if isinstance(self.output, Code):
            return self.scoring.n_told_groups > 0
        return self.output.group_aware

    def with_budget(self, budget: float) -> "Model":
        if isinstance(self.output, Code):
            return self
        return replace(self, output=replace(self.output, budget=budget))

    def told_groups(self, features: Features, sensitive_features: Any) -> Groups | None:
        """Return the rows' groups, if the model reads them."""
        if not self.reads_groups:
            return None
        return self.reader.told_groups(features.table, sensitive_features)

    def transform(self, features: Features, groups: Groups | None) -> np.ndarray:
        output = self.output
        if isinstance(output, Cells):
            return output.points[self.cells(features, groups)]

        def emit(matrix: Any, inputs: Any, groups: Groups | None) -> np.ndarray:
            codes = self.scoring.encode(inputs, groups.codes if groups else None)
            return output.emit(codes.mean_t[0], codes.std_t[0], lambda k: self._draws(matrix, k))

        return self._map(emit, features, groups)

    def posterior(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of each row's z_T."""

        def encode(_: Any, inputs: Any, __: None) -> np.ndarray:
            codes = self.scoring.encode(inputs)
            return np.stack([codes.mean_t[0], codes.std_t[0]], axis=1)

        both = self._map(encode, features)
        return both[:, 0], both[:, 1]

    def sensitive_code(self, features: Features) -> np.ndarray:
        network = self.scoring
        return self._map(lambda _, inputs, __: network.encode(inputs).mean_s.mean(axis=0), features)

    def cells(self, features: Features, groups: Groups | None) -> np.ndarray:
        output = self.output
        if not isinstance(output, Cells):
            raise ValueError(f"output={output.name!r} has no cells.")

        def assign(inputs: Any, groups: Groups | None, draws: np.ndarray) -> Any:
            return output.assign(
                self.scoring.scores(inputs), groups.codes if groups else None, draws
            )

        def find(matrix: Any, inputs: Any, groups: Groups | None) -> np.ndarray:
            draws = self._draws(matrix, 1)[:, 0]
            if len(draws) < _MANY_ROWS:
                return assign(inputs, groups, draws)[0]
            # Rounding depends on the batch, so rows that it could move are redone in float64.
            cells, close = assign(inputs.astype(np.float32), groups, draws)
            if close.any():
                cells[close] = assign(inputs[close], groups and groups.rows(close), draws[close])[0]
            return cells

        return self._map(find, features, groups)

    def _draws(self, matrix: Any, n_draws: int) -> np.ndarray:
        return row_uniforms(matrix, n_draws, self.provenance.seed)

    def _map(
        self, apply: Callable[..., np.ndarray], features: Features, groups: Groups | None = None
    ) -> np.ndarray:
        """Call `apply` on each chunk's encoded rows, scoring model's inputs and groups."""
        embed = self.scoring.embedder()

        def on_chunk(rows: slice) -> np.ndarray:
            matrix = features.encode(rows)
            inputs = embed(matrix).astype(np.float64, copy=False)
            return apply(matrix, inputs, groups and groups.rows(rows))

        spans = features.spans(self.scoring.width)
        run = map if self.scoring.backbone else map_in_threads  # torch has threads of its own
        return np.concatenate(list(run(on_chunk, spans)))
