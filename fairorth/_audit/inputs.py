"""What the input columns reveal about the attribute, together and one by one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from fairorth._input.encoding import fit_encoding
from fairorth._input.features import Features
from fairorth._input.levels import read_levels
from fairorth._input.numbers import read_numbers, sniff
from fairorth._input.table import Table
from fairorth._inspect.observations import Observations

MAX_PROXIES = 200
_BINS = 10


@dataclass(frozen=True)
class Inputs:
    """The columns of X, without those that are the attribute itself."""

    features: Features
    readable_attribute: list[Any]  # columns that hold the attribute, where the model may read it
    unreadable: list[Any]  # columns whose labels are too varied for the probes

    @property
    def n_columns(self) -> int:
        return len(
            self.features.encoding.layout.positions("number", "date", "category", "sparse number")
        )

    def binned_columns(self) -> Iterator[tuple[Any, np.ndarray]]:
        """Yield each column's label and its values as a few codes."""
        layout, table = self.features.encoding.layout, self.features.table.by_column()
        readings = list(layout.to_dict().values())
        for position in layout.positions("number", "date", "category")[:MAX_PROXIES]:
            column, name = table.column(position), table.describe(position)
            if readings[position] == "category":
                codes = read_levels(column, name).codes + 1
            else:
                codes = _deciles(read_numbers(column, name, readings[position]))
            yield table.label(position), codes


def read_inputs(observed: Observations) -> Inputs:
    table, model = observed.table, observed.model
    declared = dict.fromkeys(_not_numbers_after_all(table), True)
    if model and model.reader.encoding.layout.labels and table.labels:
        as_fitted = model.reader.encoding.layout.to_dict()
        declared |= {
            at: True for at, c in enumerate(table.labels) if as_fitted.get(c) == "category"
        }
    encode = partial(fit_encoding, table, declared=declared, for_probes=True)
    encoding = encode(sensitive=[], groups=observed.groups)
    copies = encoding.layout.positions("copy of the attribute").tolist()
    if all(isinstance(name, str) for name in observed.attribute.labels) and table.labels:
        # Under another name, a copy is a perfect proxy rather than the attribute.
        own = [at for at in copies if table.label(at) in observed.attribute.labels]
        encoding = encoding if own == copies else encode(sensitive=own)
    shielded = observed.located and not observed.located.bypassed_by and observed.has_fitted_groups
    return Inputs(
        Features(encoding, table, np.arange(table.n_columns)),
        readable_attribute=[] if shielded else [table.label(at) for at in copies],
        unreadable=[] if shielded else encoding.unreadable(table),
    )


def _not_numbers_after_all(table: Table) -> Iterator[int]:
    """Yield text columns that `fit` would refuse, such as "$5". The model need not be ours."""
    if table.rows(slice(1)).numeric_block(np.arange(table.n_columns)) is not None:
        return
    for position in range(table.n_columns):
        column, name = table.column(position), table.describe(position)
        if column.dtype.kind in "OSU" and (kind := sniff(column, name)) != "category":
            try:
                read_numbers(column, name, kind)
            except ValueError:
                yield position


def _deciles(numbers: np.ndarray) -> np.ndarray:
    present = numbers[~np.isnan(numbers)]
    edges = np.unique(present)
    if len(edges) > _BINS:
        edges = np.unique(np.quantile(present, np.linspace(0, 1, _BINS + 1)[1:-1], method="lower"))
    # A value on an edge is a common one, such as 0, and gets a code of its own.
    codes = np.searchsorted(edges, numbers, "left") + np.searchsorted(edges, numbers, "right")
    tied = np.bincount(codes)[codes] > len(numbers) / _BINS / 2
    return pd.factorize(np.where(np.isnan(numbers), -1, np.where(tied, codes, codes // 2 * 2)))[0]
