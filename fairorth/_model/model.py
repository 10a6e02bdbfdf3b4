"""A fitted model: a reader, a scoring model and an output, applied chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

import numpy as np

from fairorth._balance.cells import Cells
from fairorth._balance.code import Code
from fairorth._balance.held_out import Told
from fairorth._balance.score import Score, ScoreStage
from fairorth._data.features import Chunk, Features
from fairorth._data.fingerprints import Sketch, row_uniforms
from fairorth._data.partition import Groups
from fairorth._data.reader import Reader
from fairorth._model.estimators import Estimators
from fairorth._network.trained import History, Network
from fairorth._utils.threads import map_in_threads

_MANY_ROWS = 500  # from here on, a first pass in float32 pays off


@dataclass(frozen=True)
class Provenance:
    """What a model was fitted on, and to what end."""

    seed: int
    n_rows: int
    sketch: Sketch
    persons: np.ndarray | None  # a sketch of their ids' hashes, if ids were given
    history: History
    constraint: str
    pos_label: Any
    support: list[list[Any]]  # per stratum: the key of its class, and the groups seen in it
    heaviest: float  # the most that one person weighed, as a multiple of their group's mean

    def saw_persons(self, hashes: np.ndarray | None) -> bool:
        if self.persons is None or hashes is None:
            return False
        return bool(np.isin(hashes, self.persons).any())


@dataclass(frozen=True)
class Model:
    """All that a fit learned."""

    reader: Reader
    scoring: Network | Estimators
    output: Cells | Score | Code
    provenance: Provenance

    @property
    def network(self) -> Network:
        return cast(Network, self.scoring)

    @property
    def n_components(self) -> int:
        return 1 if isinstance(self.output, Score) else self.scoring.n_components

    @property
    def reads_groups(self) -> bool:
        if isinstance(self.output, Code):
            return self.network.n_told_groups > 0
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

    def transform(
        self, features: Features, groups: Groups | None, noise: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the output. A fresh sample takes the standard normal `noise`, if that is given."""
        output, seed = self.output, self.provenance.seed
        if isinstance(output, Score):
            return self.stage_scores(features, groups, [output.stage])
        if not isinstance(output, Code):
            return output.points[self.cells(features, groups)]

        def emit(chunk: Chunk, inputs: Any, told: Told) -> np.ndarray:
            codes = self.network.encode(inputs, None if told.groups is None else told.groups[-1])
            own = None if noise is None else noise[chunk.rows]
            return output.emit(
                codes.mean_t[0], codes.std_t[0], lambda k: row_uniforms(chunk.matrix, k, seed), own
            )

        return self._map(emit, features, groups)

    def stage_scores(
        self, features: Features, groups: Groups | None, stages: list[ScoreStage] | None = None
    ) -> np.ndarray:
        """Return the (rows, stages) scores under some budgets or all, scoring each row once."""
        output, scores = cast(Score, self.output), self.scoring.scores
        chosen = stages or output.stages
        return self._map(lambda _, x, told: output.emit(scores(x), told, chosen), features, groups)

    def unadjusted_score(self, features: Features) -> np.ndarray:
        output = cast(Score, self.output)
        return self._map(lambda _, x, __: output.unadjusted(self.scoring.scores(x)), features)

    def posterior(self, features: Features) -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the standard deviation of each row's z_T."""

        def encode(_: Chunk, inputs: Any, __: None) -> np.ndarray:
            codes = self.network.encode(inputs)
            return np.stack([codes.mean_t[0], codes.std_t[0]], axis=1)

        both = self._map(encode, features)
        return both[:, 0], both[:, 1]

    def sensitive_code(self, features: Features) -> np.ndarray:
        return self._map(lambda _, x, __: self.network.encode(x).mean_s.mean(axis=0), features)

    def cells(self, features: Features, groups: Groups | None) -> np.ndarray:
        output, scores = self.output, self.scoring.scores
        if isinstance(output, Code | Score):
            raise ValueError(f"output={output.name!r} has no cells.")

        def find(chunk: Chunk, inputs: Any, told: Told) -> np.ndarray:
            draws = cache(lambda: row_uniforms(chunk.matrix, 1, self.provenance.seed)[:, 0])
            if isinstance(self.scoring, Estimators) or inputs.shape[0] < _MANY_ROWS:
                return output.assign(scores(inputs), told, draws)[0]
            # Rounding depends on the batch, so rows that it could move are redone in float64.
            cells, close = output.assign(scores(inputs.astype(np.float32)), told, draws)
            if close.any():
                told = told.take(close)
                cells[close] = output.assign(scores(inputs[close]), told, lambda: draws()[close])[0]
            return cells

        return self._map(find, features, groups)

    def _map(
        self, apply: Callable[..., np.ndarray], features: Features, groups: Groups | None = None
    ) -> np.ndarray:
        """Call `apply` on each chunk, the scoring model's inputs and what is told of the rows."""
        read = self.scoring.chunk_reader()
        codes = np.array([factor.codes for factor in groups.factors]) if groups else None
        told = Told(codes, self.reader.known_strata(features.table))

        def on_chunk(rows: slice) -> np.ndarray:
            chunk = Chunk(features, rows)
            return apply(chunk, read(chunk), told.take(rows))

        plain = isinstance(self.scoring, Network) and not self.scoring.backbone
        run = map_in_threads if plain else map  # the others have threads of their own
        return np.concatenate(list(run(on_chunk, features.spans(self.scoring.width))))
