"""Read later rows as those of the first fit were read."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairorth._input.arrays import ArrayEncoder
from fairorth._input.encoder import TableEncoder
from fairorth._input.features import Features
from fairorth._input.fingerprints import row_hashes
from fairorth._input.groups import Attribute, Grouping, Groups
from fairorth._input.table import Table, read_table
from fairorth._input.target import Target, read_target
from fairorth._input.training_data import TrainingData, require_same_groups, settings_of
from fairorth._messages import listing, warn
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Reader:
    """How the columns, the target and the attribute are read."""

    encoder: TableEncoder | ArrayEncoder
    sensitive_positions: list[int]
    grouping: Grouping | None
    classes: list[Any] | None  # None for a continuous target
    settings: dict[str, str]

    @classmethod
    def of(cls, data: TrainingData) -> "Reader":
        grouping = data.groups.grouping if data.groups else None
        encoder, positions = data.features.encoder, data.sensitive_positions
        return cls(encoder, positions, grouping, data.target.labels, data.settings)

    @property
    def target_type(self) -> str:
        return Target(np.empty(0), self.classes).kind

    def features(self, X: Any, owner: str = "OrthogonalFairTransformer") -> Features:
        table = read_table(X)
        shape = getattr(self.encoder, "row_shape", [])
        if len(shape) > 1 and list(np.shape(X)) == shape and table.n_columns != self.encoder.width:
            raise ValueError(f"X has the shape of a single image, {tuple(shape)}. Pass X[None].")
        located = self.encoder.layout.locate(table, owner)
        self.encoder.inspect(table, located)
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

    def attribute(self, table: Table, sensitive_features: Any) -> Attribute | None:
        if sensitive_features is None:
            return self.named_attribute(table)
        return Attribute.from_argument(sensitive_features, table)

    def told_groups(self, table: Table, sensitive_features: Any) -> np.ndarray:
        """Return the fitted group of each row, for a model that reads it at transform."""
        try:
            attribute = self.attribute(table, sensitive_features)
        except ValueError as error:
            if sensitive_features is not None:
                raise
            raise ValueError(f"group_aware=True reads the group at transform. {error}") from None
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

    def read_chunk(self, X: Any, y: Any, sensitive_features: Any, n_before: int) -> TrainingData:
        """Read more training rows; their new classes and groups follow the known ones."""
        table = read_table(X).indexed_like(y)
        located = self.encoder.layout.locate(table, "OrthogonalFairTransformer")
        encoder = self.encoder.after_chunk(table, located, len(table) / (len(table) + n_before))
        kind = "continuous" if self.classes is None else "multiclass"
        target = read_target(y, table, kind)
        if self.classes is not None:
            target = target.after(self.classes)
            self._check_new_classes(target.labels or [])
        has_columns = (located[self.sensitive_positions] >= 0).all()
        named = self.named_attribute(table) if has_columns else None
        attribute = named or self.attribute(table, sensitive_features)
        if (attribute is None) != (self.grouping is None):
            now, before = ("no", "one") if attribute is None else ("a", "none")
            raise ValueError(
                f"This chunk comes with {now} sensitive attribute, but the earlier rows had "
                f"{before}. Pass it with every chunk, or start anew with a clone."
            )
        groups = self.grouping.read(attribute) if self.grouping and attribute else None
        if named and groups and sensitive_features is not None:
            passed = Attribute.from_argument(sensitive_features, table)
            require_same_groups(groups, groups.grouping.read(passed))
        features = Features(encoder, table, located).encoded()
        return self._with(features, target, groups)

    def require_same(self, params: dict[str, Any]) -> None:
        for name, value in settings_of(params).items():
            if value != self.settings[name]:
                raise ValueError(
                    f"{name} is now {value}, but the earlier rows were read with "
                    f"{self.settings[name]}. Set it back, or start anew with a clone."
                )

    def _check_new_classes(self, classes: list[Any]) -> None:
        declared, new = self.settings["target_type"], classes[len(self.classes or []) :]
        fractions = any(isinstance(label, float) and label % 1 for label in new)
        if len(classes) > 2 and (declared == "'binary'" or (declared == "'auto'" and fractions)):
            raise ValueError(
                f"y was read as {self.target_type} from the first rows, but this chunk adds "
                f"{listing(new, most=5)}. Correct the labels, or start anew with target_type set "
                'to "continuous" or "multiclass".'
            )

    def _with(self, features: Features, target: Target, groups: Groups | None) -> TrainingData:
        hashes, positions = row_hashes(features), self.sensitive_positions
        return TrainingData(features, target, groups, hashes, positions, self.settings)

    def training_data(self, matrix: Any, targets: np.ndarray, codes: np.ndarray) -> TrainingData:
        """Wrap rows that were read and encoded before."""
        features = Features(self.encoder, Table(matrix), np.empty(0, dtype=int), matrix)
        groups = Groups(codes, self.grouping, [], []) if self.grouping else None
        target = Target(targets, self.classes)
        return self._with(features, target, groups)
