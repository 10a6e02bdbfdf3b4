"""A fitted model: a reader, a scoring model and an output, applied chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from fairorth._balance.cells import Cells
from fairorth._balance.code import Code
from fairorth._balance.held_out import Told
from fairorth._balance.output import Batch
from fairorth._balance.score import Score
from fairorth._data.features import Chunk, Features
from fairorth._data.fingerprints import Sketch, row_uniforms
from fairorth._data.reader import Reader
from fairorth._data.sample import Sample
from fairorth._model.estimators import Estimators
from fairorth._network.trained import History, Network
from fairorth._utils.threads import map_in_threads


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

    def saw_persons(self, sample: Sample) -> bool:
        if self.persons is None or sample.person_hashes is None:
            return False
        return bool(np.isin(sample.person_hashes, self.persons).any())

    def saw(self, sample: Sample) -> bool:
        """Tell whether fit saw some of these rows, or other rows of the same people."""
        return self.saw_persons(sample) or self.sketch.recognises(sample.distinct_hashes)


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
        return self.output.reads_groups(self.scoring)

    def with_budget(self, budget: float) -> "Model":
        return replace(self, output=cast(Score, self.output).with_budget(budget))

    def told(
        self, features: Features, sensitive_features: Any = None, control_features: Any = None
    ) -> Told:
        """Return what the output reads of some rows besides their features."""
        table, codes = features.table, None
        if self.reads_groups:
            groups = self.reader.told_groups(table, sensitive_features)
            codes = np.array([factor.codes for factor in groups.factors])
        return Told(codes, self.reader.known_strata(table, control_features))

    def places(self, features: Features, told: Told) -> np.ndarray:
        return self.map(self.output.place, features, told)

    def transform(
        self, features: Features, told: Told, noise: np.ndarray | None = None
    ) -> np.ndarray:
        """Return the output. A fresh sample takes the standard normal `noise`, if that is given."""
        output = self.output
        return self.map(
            lambda batch: output.emit(output.place(batch), batch), features, told, noise
        )

    def sensitive_code(self, features: Features) -> np.ndarray:
        encode = self.network.encode
        return self.map(lambda batch: encode(batch.inputs).mean_s.mean(axis=0), features, Told())

    def map(
        self,
        apply: Callable[[Batch], np.ndarray],
        features: Features,
        told: Told,
        noise: np.ndarray | None = None,
    ) -> np.ndarray:
        """Call `apply` on one batch of the rows after another."""
        read = self.scoring.chunk_reader()

        def on_chunk(rows: slice) -> np.ndarray:
            chunk = Chunk(features, rows)

            def draws(n_draws: int) -> np.ndarray:
                return row_uniforms(chunk.matrix, n_draws, self.provenance.seed)

            own_noise = None if noise is None else noise[rows]
            return apply(Batch(self.scoring, read(chunk), told.take(rows), draws, own_noise))

        plain = isinstance(self.scoring, Network) and not self.scoring.backbone
        run = map_in_threads if plain else map  # the others have threads of their own
        return np.concatenate(list(run(on_chunk, self.scoring.spans(features))))
