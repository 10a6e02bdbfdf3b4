"""Read the controls: the columns, such as a job or a product, that make people comparable."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.bins import edges_of
from fairorth._input.groups import Attribute
from fairorth._input.levels import combine
from fairorth._input.numbers import read_numbers, sniff

_MISSING = "(missing)"


@dataclass(frozen=True)
class Controls:
    """How the values of the controls map to strata. A missing value is a value of its own."""

    columns: list[Any]
    edges: list[list[float] | None]  # per column, the inner bin edges if it is binned
    keys: list[list[str]]  # per stratum, what identifies it in each column
    labels: list[Any]

    @property
    def name(self) -> str:
        return " & ".join(c if isinstance(c, str) else f"control {c}" for c in self.columns)

    def read(self, values: Attribute) -> tuple["Controls", np.ndarray]:
        """Return the stratum of each row. Strata that were not seen before are appended."""
        parts = values.levels(self.edges)
        joint = combine([part.codes for part in parts], len(parts[0].codes))
        first_rows = np.unique(joint, return_index=True)[1]
        keys = [np.array([*p.keys, ""], dtype=object)[p.codes[first_rows]] for p in parts]
        names = [np.array([*p.labels, _MISSING], dtype=object)[p.codes[first_rows]] for p in parts]

        code_of = {tuple(key): code for code, key in enumerate(self.keys)}
        labels, codes = list(self.labels), []
        for key, label in zip(zip(*keys, strict=True), zip(*names, strict=True), strict=True):
            codes.append(code_of.setdefault(key, len(code_of)))
            if len(code_of) > len(labels):
                labels.append(label[0] if len(label) == 1 else " & ".join(map(str, label)))
        extended = replace(self, keys=[list(key) for key in code_of], labels=labels)
        return extended, np.array(codes, dtype=int)[joint]


def read_controls(
    values: Attribute, bins: Any = "auto", weights: np.ndarray | None = None
) -> tuple[Controls, np.ndarray]:
    """Find the strata, and each row's. A dict of `bins` may say how to cut a control."""
    wishes = bins if isinstance(bins, Mapping) else {}
    weights = np.ones(len(values.columns[0])) if weights is None else weights
    edges = []
    for column, label, name in zip(values.columns, values.labels, values.names, strict=True):
        wish = wishes.get(label, "auto")
        if isinstance(wish, str) and _holds_codes(column, name):
            wish = None
        edges.append(edges_of(column, name, wish, weights))
    return Controls(values.labels, edges, [], []).read(values)


def without_controls(bins: Any, controls: list[Any], sensitive: list[Any]) -> Any:
    """Return `sensitive_bins` without the entries that are meant for the `controls`."""
    if not isinstance(bins, Mapping):
        return bins
    return {key: cut for key, cut in bins.items() if key in sensitive or key not in controls}


def _holds_codes(column: pd.Series, name: str) -> bool:
    """Take whole numbers that repeat as they are: binning would mix requisitions or sites."""
    if sniff(column.astype(object), name) != "number":
        return True
    numbers = read_numbers(column.astype(object), name)
    numbers = numbers[~np.isnan(numbers)]
    return not (numbers % 1).any() and len(np.unique(numbers)) <= len(numbers) / 2
