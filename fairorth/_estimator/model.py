"""A fitted model: encoder, network and codebook, applied chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from fairorth._codebook.beliefs import Scores
from fairorth._codebook.codebook import Codebook
from fairorth._estimator.sketch import Sketch
from fairorth._input.encoder import TableEncoder
from fairorth._input.features import Features
from fairorth._input.fingerprints import row_uniforms
from fairorth._input.groups import Attribute, Grouping
from fairorth._input.table import Table, read_table
from fairorth._messages import listing, warn
from fairorth._network.frozen import FrozenNetwork
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Model:
    """All that a fit learned, with the settings it ran under."""

    encoder: TableEncoder
    network: FrozenNetwork
    codebook: Codebook | None
    cell_predictions: list[Any]  # the class or value that each cell stands for
    sketch: Sketch
    output: str
    seed: int
    constraint: str
    pos_label: Any
    target_type: str
    sensitive_positions: list[int]
    grouping: Grouping | None
    support: list[list[Any]]  # each stratum's class key, with the groups that it had in fit

    @property
    def reads_groups(self) -> bool:
        return self.codebook is not None and self.codebook.beliefs.group_aware

    @property
    def budgets(self) -> list[float]:
        return [stage.budget for stage in self.codebook.stages] if self.codebook else []

    def why_no_cells(self) -> str | None:
        if self.grouping is None:
            return (
                "This needs a fit with groups, but the transformer was given no sensitive "
                "attribute. Refit it with sensitive_columns= or sensitive_features=."
            )
        if self.codebook is None:
            return (
                f"This needs a finite set of cells, but output={self.output!r} is continuous. "
                'Refit with output="balanced".'
            )
        return None

    def with_budget(self, budget: float) -> "Model":
        return replace(self, codebook=self.codebook and replace(self.codebook, budget=budget))

    def features(self, X: Any, owner: str = "OrthogonalFairTransformer") -> Features:
        table = read_table(X)
        return Features(self.encoder, table, self.encoder.layout.locate(table, owner))

    def named_attribute(self, table: Table) -> Attribute | None:
        """Return the columns that `sensitive_columns` named in fit, if `table` can hold them."""
        layout, positions = self.encoder.layout, self.sensitive_positions
        if not positions:
            return None
        if layout.labels is not None and table.labels is not None:
            names = [layout.labels[position] for position in positions]
            if all(isinstance(name, str) for name in names):
                return Attribute.from_table(table, table.find(names, "sensitive_columns"))
            if all(name in table.labels for name in names):
                return Attribute.from_table(table, [table.labels.index(name) for name in names])
        if table.n_columns == layout.n_columns:
            return Attribute.from_table(table, positions)
        return None

    def target_code(self, features: Features, sensitive_features: Any) -> np.ndarray:
        if self.codebook is not None:
            return self.codebook.points[self.cells(features, sensitive_features)]
        return self._map(features, self._continuous)

    def sensitive_code(self, features: Features) -> np.ndarray:
        return self._map(
            features, lambda _, matrix: self.network.encode(matrix).mean_s.mean(axis=0)
        )

    def cells(self, features: Features, sensitive_features: Any) -> np.ndarray:
        codebook, network = self.codebook, self.network
        if codebook is None:
            raise ValueError(self.why_no_cells())
        groups = (
            self._told_groups(features.table, sensitive_features) if self.reads_groups else None
        )

        def assign(which: slice, matrix: Any) -> np.ndarray:
            codes = network.encode(matrix)
            views = map(
                Scores, network.target_logits(codes.mean_t), network.group_logits(codes.mean_s)
            )
            luck = row_uniforms(matrix, 1, self.seed)[:, 0]
            return codebook.assign(list(views), None if groups is None else groups[which], luck)

        return self._map(features, assign)

    def _continuous(self, _: slice, matrix: Any) -> np.ndarray:
        codes = self.network.encode(matrix)
        mean, std = codes.mean_t[0], codes.std_t[0]
        if self.output != "sample":
            return mean
        return mean + std * ndtri(row_uniforms(matrix, mean.shape[1], self.seed))

    def _map(self, features: Features, apply: Callable[[slice, Any], np.ndarray]) -> np.ndarray:
        return np.concatenate([apply(*chunk) for chunk in features.chunks(self.network.width)])

    def _told_groups(self, table: Table, sensitive_features: Any) -> np.ndarray:
        if sensitive_features is not None:
            attribute = Attribute.from_argument(sensitive_features, table)
        else:
            try:
                attribute = self.named_attribute(table)  # type: ignore[assignment]
            except ValueError as error:
                raise ValueError(
                    f"group_aware=True reads the group at transform. {error}"
                ) from None
        if attribute is None or self.grouping is None:
            raise ValueError(
                "group_aware=True reads the group at transform, and it is missing. Name its column "
                "with sensitive_columns= and keep it in X, or pass sensitive_features= (in a "
                "pipeline, with sklearn.set_config(enable_metadata_routing=True))."
            )
        groups = self.grouping.read(attribute)
        if new := groups.labels[len(self.grouping.labels) :]:
            raise ValueError(
                f"{listing(attribute.names, quote=False)} holds groups that fit did not see: "
                f"{listing(new)}. Refit with them, or map them to {listing(self.grouping.labels)}."
            )
        if missing := (groups.codes < 0).sum():
            warn(
                f"The group is missing in {missing:,} of {len(table):,} rows. For those it is "
                "estimated from the other columns, as with group_aware=False.",
                FairnessWarning,
            )
        return groups.codes
