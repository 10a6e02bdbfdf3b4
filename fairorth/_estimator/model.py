"""A fitted model: encoder, network and codebook, applied chunk by chunk."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse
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
    sketch: Sketch
    output: str
    seed: int
    n_rows: int
    target_type: str
    sensitive_positions: list[int]
    grouping: Grouping | None
    constraint: str = "demographic_parity"
    pos_label: Any = None
    codebook: Codebook | None = None
    cell_predictions: list[Any] = field(default_factory=list)  # each cell's class or value
    support: list[list[Any]] = field(default_factory=list)  # per stratum: class key, its groups

    @property
    def reads_groups(self) -> bool:
        if self.codebook is not None:
            return self.codebook.beliefs.group_aware
        return self.network.n_inputs > self.encoder.width

    def network_input(self, matrix: Any, groups: np.ndarray | None) -> Any:
        """Append the one-hot group for a network that reads it, as the VFAE's can."""
        n_groups = self.network.n_inputs - self.encoder.width
        if n_groups == 0 or groups is None:
            return matrix
        one_hot = groups[:, None] == np.arange(n_groups)
        return (
            sparse.hstack([matrix, one_hot]) if sparse.issparse(matrix) else np.c_[matrix, one_hot]
        )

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
                'Use an OrthogonalFairTransformer with output="balanced".'
            )
        return None

    def with_budget(self, budget: float) -> "Model":
        return replace(self, codebook=self.codebook and replace(self.codebook, budget=budget))

    def features(self, X: Any, owner: str = "OrthogonalFairTransformer") -> Features:
        table = read_table(X)
        located = self.encoder.layout.locate(table, owner)
        self.encoder.warn_of_drift(table, located)
        return Features(self.encoder, table, located)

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

        def encode(matrix: Any, groups: np.ndarray | None) -> np.ndarray:
            codes = self.network.encode(self.network_input(matrix, groups))
            mean, std = codes.mean_t[0], codes.std_t[0]
            if self.output != "sample":
                return mean
            return mean + std * ndtri(row_uniforms(matrix, mean.shape[1], self.seed))

        return self._map(encode, features, self._told_groups(features.table, sensitive_features))

    def sensitive_code(self, features: Features) -> np.ndarray:
        return self._map(
            lambda matrix, _: self.network.encode(matrix).mean_s.mean(axis=0), features
        )

    def cells(self, features: Features, sensitive_features: Any) -> np.ndarray:
        codebook, network = self.codebook, self.network
        if codebook is None:
            raise ValueError(self.why_no_cells())

        def assign(matrix: Any, groups: np.ndarray | None) -> np.ndarray:
            codes = network.encode(matrix)
            logits = network.target_logits(codes.mean_t), network.group_logits(codes.mean_s)
            luck = row_uniforms(matrix, 1, self.seed)[:, 0]
            return codebook.assign(list(map(Scores, *logits)), groups, luck)

        return self._map(assign, features, self._told_groups(features.table, sensitive_features))

    def _map(
        self, apply: Callable[..., np.ndarray], features: Features, groups: np.ndarray | None = None
    ) -> np.ndarray:
        chunks = features.chunks(self.network.width)
        return np.concatenate(
            [apply(m, None if groups is None else groups[at]) for at, m in chunks]
        )

    def _told_groups(self, table: Table, sensitive_features: Any) -> np.ndarray | None:
        if not self.reads_groups:
            return None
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
                "pipeline, with sklearn.set_config(enable_metadata_routing=True)). scikit-learn's "
                "own scorers, such as scoring='accuracy', pass on only the column."
            )
        groups = self.grouping.read(attribute)
        if new := groups.labels[len(self.grouping.labels) :]:
            raise ValueError(
                f"{listing(attribute.names, quote=False)} holds groups that fit did not see: "
                f"{listing(new)}. Refit with them, or map them to {listing(self.grouping.labels)}."
            )
        if missing := (groups.codes < 0).sum():
            warn(
                f"The group is missing in {missing:,} of {len(table):,} rows. Those are "
                "transformed from their other columns alone.",
                FairnessWarning,
            )
        return groups.codes
