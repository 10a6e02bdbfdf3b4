"""Read later rows as those of the first fit were read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairorth._input.arrays import ArrayEncoding
from fairorth._input.encoding import TableEncoding
from fairorth._input.features import Features
from fairorth._input.groups import Attribute, Grouping, Groups, require_same_groups
from fairorth._input.sample import Given, Sample, read_sample
from fairorth._input.table import Table, read_table
from fairorth._input.target import Target
from fairorth._messages import listing, warn
from fairorth._settings import Settings
from fairorth.exceptions import FairnessWarning


@dataclass(frozen=True)
class Reader:
    """How the columns, the target and the attribute are read."""

    encoding: TableEncoding | ArrayEncoding
    sensitive_positions: list[int]
    grouping: Grouping | None
    classes: list[Any] | None  # None for a continuous target
    settings: dict[str, str]  # those that cannot change in the course of a stream

    @property
    def target_type(self) -> str:
        return Target(np.empty(0), self.classes).kind

    def features(self, X: Any, owner: str = "OrthogonalFairTransformer") -> Features:
        table = read_table(X)
        shape = getattr(self.encoding, "row_shape", [])
        if len(shape) > 1 and list(np.shape(X)) == shape and table.n_columns != self.encoding.width:
            raise ValueError(f"X has the shape of a single image, {tuple(shape)}. Pass X[None].")
        located = self.encoding.layout.locate(table, owner)
        self.encoding.inspect(table, located)
        return Features(self.encoding, table, located)

    def named_attribute(self, table: Table) -> Attribute | None:
        """Return the columns that `sensitive_columns` named in fit, if `table` can hold them."""
        layout, positions = self.encoding.layout, self.sensitive_positions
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

    def told_groups(self, table: Table, sensitive_features: Any) -> Groups:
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
        return groups

    def read_chunk(self, given: Given, n_before: int) -> tuple["Reader", Sample]:
        """Read more training rows; the new reader knows their classes and groups too."""
        table, sensitive_features = (
            read_table(given.X).indexed_like(given.y),
            given.sensitive_features,
        )
        located = self.encoding.layout.locate(table, "OrthogonalFairTransformer")
        encoding = self.encoding.after_chunk(table, located, len(table) / (len(table) + n_before))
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
        kind = "continuous" if self.classes is None else "multiclass"
        sample = read_sample(table, given, kind, groups)
        if self.classes is not None:
            sample = replace(sample, targets=[sample.target.after(self.classes)])
            self._check_new_classes(sample.target.labels or [])
        grouping = groups.grouping if groups else None
        reader = replace(self, encoding=encoding, grouping=grouping, classes=sample.target.labels)
        return reader, sample.with_features(Features(encoding, table, located).encoded())

    def require_same(self, settings: Settings) -> None:
        for name, value in settings.fixed_in_a_stream().items():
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

    def sample_of(self, matrix: Any, targets: np.ndarray, groups: np.ndarray) -> Sample:
        """Wrap rows that were encoded before; `groups` has their codes, then each column's."""
        table, grouping = Table(matrix), self.grouping
        return Sample(
            table,
            [Target(targets, self.classes)],
            Groups(groups[:, 0], grouping, groups[:, 1:]) if grouping else None,
            np.ones(len(table)),
            np.arange(len(table)),
            Features(self.encoding, table, np.empty(0, dtype=int), matrix),
        )
