"""One view of every container: data frames, arrays, tensors, lists and sparse matrices."""

import difflib
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array

from fairorth._utils.messages import listing, plain

CHUNK_CELLS = 1_000_000
_FEW_ROWS = 8


@dataclass(frozen=True)
class Table:
    """Rows and columns, with cells as the user gave them."""

    data: Any  # a pandas DataFrame, a 2-D array or a sparse array
    labels: list[Any] | None = None  # a data frame's column labels
    index: pd.Index | None = None  # a pandas index
    argument: str = "X"
    row_shape: tuple[int, ...] | None = None  # of each image, before it was flattened
    native: Any = None  # a polars or Arrow frame as it was given, wrapped by narwhals
    arrays: dict[str, np.ndarray] = field(default_factory=dict)  # a mapping, which `data` flattens

    def __len__(self) -> int:
        return self.data.shape[0]

    @property
    def n_columns(self) -> int:
        return self.data.shape[1]

    @property
    def is_sparse(self) -> bool:
        return sparse.issparse(self.data)

    def label(self, position: int) -> Any:
        """Return a column's label, or its position if columns have none."""
        return int(position) if self.labels is None else self.labels[position]

    def describe(self, position: int) -> str:
        """Name a column for a message."""
        if self.argument not in ("X", "Z") and self.n_columns == 1:
            return self.argument
        return f"column {self.label(position)!r} of {self.argument}"

    def column(self, position: int) -> pd.Series:
        if isinstance(self.data, pd.DataFrame):
            return self.data.iloc[:, position]
        values = self.data[:, [position]].toarray() if self.is_sparse else self.data[:, position]
        return pd.Series(values.ravel(), dtype=object if values.dtype.kind in "OSU" else None)

    def by_column(self) -> "Table":
        """Return the same table, stored for reading column after column."""
        return replace(self, data=self.data.tocsc()) if self.is_sparse else self

    def rows(self, which: slice | np.ndarray) -> "Table":
        source = self.data.iloc if isinstance(self.data, pd.DataFrame) else self.data
        native = self.native
        if native is not None:  # Arrow takes neither a mask nor a slice with a step
            is_run = isinstance(which, slice) and which.step is None
            native = native[which if is_run else np.arange(len(self))[which]]
        arrays = {name: array[which] for name, array in self.arrays.items()}
        return replace(self, data=source[which], index=None, native=native, arrays=arrays)

    def spans(self, width: int) -> list[slice]:
        """Return runs of rows that stay small when each row grows to `width` numbers."""
        size = max(CHUNK_CELLS // width, 16)
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def few_cells(self, positions: Any, types: set[type]) -> np.ndarray | None:
        """Return columns of a tiny frame without pandas' overhead, if all cells have `types`."""
        if self._objects is None:
            return None
        cells = self._objects[:, positions]
        return cells if set(map(type, cells.flat)) <= types else None

    @cached_property
    def _objects(self) -> np.ndarray | None:
        tiny = isinstance(self.data, pd.DataFrame) and len(self) <= _FEW_ROWS
        return self.data.to_numpy(dtype=object) if tiny else None

    def numeric_block(self, positions: np.ndarray) -> Any:
        """Return columns as a new float64 array, or None unless they are stored as numbers."""
        if isinstance(self.data, pd.DataFrame):
            if any(dtype.kind not in "biuf" for dtype in self.data.dtypes.to_numpy()[positions]):
                return None
            block = self.data.iloc[:, positions]
            return block.to_numpy(dtype=np.float64, na_value=np.nan, copy=True)
        if self.data.dtype.kind not in "biuf":
            return None
        block = self.data[:, positions] if self.is_sparse else self.data.take(positions, axis=1)
        return block.astype(np.float64, copy=False)

    def find(self, columns: Any, parameter: str) -> list[int]:
        """Return the positions of the name(s) or position(s) that a parameter gives."""
        wanted = [columns] if isinstance(columns, str | Integral) else list(columns)
        return list(dict.fromkeys(self._find_one(plain(one), parameter) for one in wanted))

    def _find_one(self, column: str | int, parameter: str) -> int:
        if isinstance(column, str):
            if self.labels is None or column not in self.labels:
                raise ValueError(self._unknown_name(column, parameter))
            return self.labels.index(column)
        if not -self.n_columns <= column < self.n_columns:
            raise ValueError(
                f"{parameter} gives position {column}, but X has {self.n_columns} columns. "
                f"Use a position from 0 to {self.n_columns - 1}."
            )
        if self.labels and column in self.labels and self.labels[column] != column:
            raise ValueError(
                f"{parameter}={column} is ambiguous: X has a column labelled {column} at position "
                f"{self.labels.index(column)}. Give X text labels, as in "
                "X.rename(columns=str), and pass the name."
            )
        return column % self.n_columns

    def _unknown_name(self, name: str, parameter: str) -> str:
        if self.labels is None:
            return (
                f"{parameter} names {name!r}, but X has no column names. Pass a data frame or "
                'give the position. Earlier steps keep names with set_output(transform="pandas").'
            )
        folded = {str(label).strip().casefold(): label for label in self.labels}
        near = [key for key in folded if key.endswith(f"__{name.casefold()}")]
        near = near or difflib.get_close_matches(name.casefold(), folded, n=1)
        advice = "Keep that column in X, also through earlier pipeline steps."
        if self.index is not None and name in self.index.names:
            advice = "It is in the index, so pass X.reset_index()."
        elif near:
            advice = f"Did you mean {folded[near[0]]!r}?"
        return (
            f"{parameter} names {name!r}, which is not a column of X. {advice} "
            f"X has {listing(self.labels)}."
        )


@dataclass(frozen=True)
class Columns:
    """Some columns that say whose row each is, such as the attribute, wherever they came from."""

    values: list[pd.Series]
    labels: list[Any]  # column labels, or positions
    names: list[str]  # for messages

    @classmethod
    def of(cls, table: Table, positions: Iterable[int] | None = None) -> "Columns":
        positions = list(range(table.n_columns) if positions is None else positions)
        return cls(
            [table.column(position) for position in positions],
            [table.label(position) for position in positions],
            [table.describe(position) for position in positions],
        )

    @classmethod
    def passed(cls, values: Any, argument: str, table: Table) -> "Columns":
        """Wrap an argument that accompanies `table`."""
        return values if isinstance(values, cls) else cls.of(read_aligned(values, argument, table))

    def ordered_like(self, labels: list[Any]) -> "Columns":
        """Put the columns into the order of `labels`, if they have those labels."""
        if set(self.labels) != set(labels):
            return self
        return self.take([self.labels.index(label) for label in labels])

    def take(self, positions: list[int]) -> "Columns":
        return Columns(
            [self.values[at] for at in positions],
            [self.labels[at] for at in positions],
            [self.names[at] for at in positions],
        )


def read_table(X: Any, argument: str = "X") -> Table:
    """Wrap a two-dimensional container, without copying or changing it."""
    if isinstance(X, Table):
        return X
    if X is None:
        raise ValueError(f"{argument} is None. Pass a data frame or a 2-D array.")
    if sparse.issparse(X):
        matrix = check_array(X, accept_sparse="csr", ensure_all_finite=False, input_name=argument)
        return Table(sparse.csr_array(matrix), argument=argument)
    if arrays := named_arrays(X, argument):
        flat = np.hstack([array.reshape(len(array), -1) for array in arrays.values()])
        return Table(flat, argument=argument, row_shape=flat.shape[1:], arrays=arrays)
    frame = _as_frame(X, argument)
    if frame is None:
        array = _as_array(X, argument)
        if array.ndim > 2 and array.size and array.dtype.kind in "biuf":
            flat = array.reshape(len(array), -1)
            return Table(flat, argument=argument, row_shape=array.shape[1:])
        check_array(array, dtype=None, ensure_all_finite=False, input_name=argument)
        return Table(array, argument=argument)
    labels = [plain(label) for label in frame.columns]
    _refuse_duplicates(labels, argument)
    if 0 in frame.shape:
        raise ValueError(f"{argument} has shape {frame.shape}. Pass at least one row and column.")
    if frame is X:
        return Table(frame, labels, frame.index, argument)
    native = nw.from_native(X, eager_only=True) if nw.dependencies.is_into_dataframe(X) else None
    return Table(frame, labels, None, argument, native=native)


def read_loosely(values: Any, argument: str) -> Table:
    """Wrap a table, or a single column given in one dimension."""
    if isinstance(values, pd.MultiIndex):
        return read_table(values.to_frame(index=False), argument)
    if isinstance(values, pd.Series | pd.Categorical | pd.Index):
        index = values.index if isinstance(values, pd.Series) else None
        name = getattr(values, "name", None)
        frame = pd.Series(values).to_frame()
        return Table(frame, None if name is None else [name], index, argument)
    if nw.dependencies.is_into_series(values):
        series = nw.from_native(values, series_only=True)
        labels = [series.name] if series.name else None
        return Table(pd.DataFrame({0: _to_pandas(series)}), labels, None, argument)
    is_table = isinstance(values, Table | Mapping) or sparse.issparse(values)
    if is_table or _as_frame(values, argument) is not None:
        return read_table(values, argument)
    array = _as_array(values, argument)
    if array.ndim == 0:
        hint = ""
        if argument == "sensitive_features":
            hint = f" Pass X[{values!r}], or give the transformer sensitive_columns=."
        elif isinstance(values, str):
            hint = " Pass the column itself, not its name."
        raise ValueError(f"{argument} must hold one value per row, got {values!r}.{hint}")
    return read_table(array[:, None] if array.ndim == 1 else array, argument)


def read_aligned(values: Any, argument: str, table: Table) -> Table:
    """Wrap one or more columns that accompany `table`, and check that their rows pair up."""
    aligned = read_loosely(values, argument)
    if len(aligned) != len(table):
        raise ValueError(
            f"{aligned.argument} has {len(aligned):,} rows but {table.argument} has "
            f"{len(table):,}. Pass one value per row of {table.argument}."
        )
    ours, theirs, owner = table.index, aligned.index, table.argument
    if ours is None or theirs is None or ours.nlevels != theirs.nlevels or ours.equals(theirs):
        return aligned
    if ours.isin(theirs).all() and theirs.isin(ours).all():
        raise ValueError(
            f"The index of {aligned.argument} is a reordering of the index of {owner}, so "
            f"pairing rows by position would be wrong. Pass {aligned.argument}"
            f".loc[{owner}.index], or {aligned.argument}.to_numpy() if the order is right."
        )
    return aligned


def named_arrays(X: Any, argument: str = "X") -> dict[str, np.ndarray]:
    """Return the arrays of a mapping such as a tokenizer's output; none if it holds columns."""
    if not isinstance(X, Mapping) or sparse.issparse(X):
        return {}
    arrays = {name: _as_array(values, f"{argument}[{name!r}]") for name, values in X.items()}
    if all(array.ndim < 2 for array in arrays.values()):
        return {}
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) > 1 or not all(a.size and a.dtype.kind in "biuf" for a in arrays.values()):
        found = {name: (str(array.dtype), array.shape) for name, array in arrays.items()}
        raise ValueError(f"{argument} holds {found}. Pass numbers only, with as many rows in each.")
    return arrays


def _as_frame(X: Any, argument: str) -> pd.DataFrame | None:
    if isinstance(X, pd.DataFrame):
        return X
    if isinstance(X, Mapping):
        return pd.DataFrame({name: _without_tensors(values) for name, values in X.items()})
    if isinstance(X, np.ndarray) and X.dtype.names:
        return pd.DataFrame(X)
    if nw.dependencies.is_pyarrow_table(X):
        _refuse_duplicates(X.column_names, argument)
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError(f"{argument} is a lazy {type(X).__name__}. Collect it into memory first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    return pd.DataFrame({name: _to_pandas(frame[name]) for name in frame.columns}, copy=False)


def _to_pandas(series: nw.Series) -> Any:
    """Convert a polars or Arrow column, with its time zone or the order of its categories."""
    if isinstance(series.dtype, nw.Enum):
        return pd.Categorical(series.to_list(), series.dtype.categories, ordered=True)
    if series.dtype == nw.Categorical:
        if series.implementation.is_pyarrow() and series.to_native().type.ordered:
            return series.to_native().to_pandas().array
        return pd.Categorical(series.cast(nw.String).to_numpy())
    if isinstance(series.dtype, nw.Datetime) and series.dtype.time_zone:
        return pd.to_datetime(series.to_numpy(), utc=True).tz_convert(series.dtype.time_zone)
    beyond_numpy = series.dtype.is_nested() or series.dtype in (nw.Int128, nw.UInt128)
    return series.to_list() if beyond_numpy else series.to_numpy()


def _as_array(X: Any, argument: str) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(X), np.array(None), X.data)
    try:
        array = np.asarray(_without_tensors(X))
    except ValueError as error:
        raise ValueError(
            f"The rows of {argument} differ in length. Pad them with None, or give a tokenizer "
            "padding=True."
        ) from error
    if array.dtype.kind in "SU" and not isinstance(X, np.ndarray):
        return np.asarray(X, dtype=object)  # keeps numbers and NaN from turning into text
    return array.astype(np.float32) if array.dtype == np.float16 else array


def _without_tensors(X: Any) -> Any:
    """Turn a tensor, or a list of them, into NumPy's, which has no gradients and no bfloat16."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", ())  # whoever has one has imported torch
    if isinstance(X, list | tuple) and X and isinstance(X[0], tensor):
        return list(map(_without_tensors, X))
    if not isinstance(X, tensor):
        return X
    is_narrow = X.is_floating_point() and X.element_size() < 4
    return (X.float() if is_narrow else X).to_dense().numpy(force=True)


def _refuse_duplicates(labels: list[Any], argument: str) -> None:
    repeated = [label for label, count in Counter(labels).items() if count > 1]
    if repeated:
        raise ValueError(
            f"{argument} has duplicate column names: {listing(repeated)}. Rename or drop them."
        )
