"""Find the sensitive attribute of some rows, and cut it into the groups to judge."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.groups import Attribute, Grouping, Groups, read_groups
from fairorth._input.table import Table, read_table
from fairorth._inspect.locate import Located
from fairorth._inspect.tracing import find_sources, restore


@dataclass(frozen=True)
class Attribution:
    """The attribute and its groups: as they reached the transformer, and as they were given."""

    table: Table
    located: Located | None
    sensitive_features: Any
    sensitive_bins: Any
    intersections: bool | None  # None follows the transformer
    weights: np.ndarray

    @cached_property
    def reached(self) -> Attribute:
        """The attribute that was passed, or else the columns as they reach the transformer."""
        if self.sensitive_features is not None:
            return Attribute.from_argument(self.sensitive_features, self.table)
        if self.located:
            reader = self.located.transformer._model.reader
            named = reader.named_attribute(read_table(self.located.X))
            if named is not None:
                return named
        raise ValueError(
            "The sensitive attribute did not reach this measure. Either keep it as a column of X "
            'and name it with OrthogonalFairTransformer(sensitive_columns="sex"), or pass '
            'sensitive_features=X["sex"], '
            "which in a search or cross-validation needs "
            "sklearn.set_config(enable_metadata_routing=True). A fit parameter such as "
            "fair__sensitive_features=s never reaches a scorer."
        )

    @cached_property
    def sources(self) -> list[int | None]:
        """For each of those columns, the one of X that an earlier step may have changed."""
        labels, located = self.reached.labels, self.located
        earlier = located.earlier if located and self.sensitive_features is None else ()
        if located is None or not any(hasattr(step, "transform") for step in earlier):
            return [None] * len(labels)
        if located.names and not all(isinstance(label, str) for label in labels):
            labels = [located.names[position] for position in labels]
        return find_sources(self.table, self.reached, labels)

    @cached_property
    def originals(self) -> list[pd.Series | None]:
        table = self.table
        return [
            None if at is None else table.column(at).rename(table.label(at)) for at in self.sources
        ]

    @cached_property
    def attribute(self) -> Attribute:
        """The attribute as the caller gave it."""
        return restore(self.reached, self.originals, self._grouping.edges)

    @property
    def was_changed(self) -> bool:
        return self.attribute is not self.reached

    @property
    def _fitted(self) -> Grouping | None:
        return self.located.transformer._model.reader.grouping if self.located else None

    @cached_property
    def _grouping(self) -> Grouping:
        """How to cut what reached the transformer into groups: as in fit, if it is the same."""
        fitted, reached = self._fitted, self.reached
        if fitted and isinstance(self.sensitive_bins, str):
            binned_column = self.sensitive_features is None and any(fitted.edges)
            if fitted.fits(reached) or binned_column:
                return fitted
        own = read_groups(reached, self.sensitive_bins, self._intersections, self.weights).grouping
        return fitted if fitted and own.edges == fitted.edges and fitted.fits(reached) else own

    @property
    def _intersections(self) -> bool:
        default = self._fitted.intersections if self._fitted else True
        return default if self.intersections is None else self.intersections

    @property
    def has_fitted_groups(self) -> bool:
        return self._fitted is not None and self._grouping is self._fitted

    @cached_property
    def reached_groups(self) -> Groups:
        return replace(self._grouping, intersections=self._intersections).read(self.reached)

    @cached_property
    def groups(self) -> Groups:
        if not self.was_changed:
            return self.reached_groups
        edges = dict(zip(self.reached.names, self._grouping.edges, strict=True))
        cuts = dict(zip(self.attribute.labels, map(edges.get, self.attribute.names), strict=True))
        return read_groups(self.attribute, cuts, self._intersections)
