"""Pass on images, or the input of a user's own module, as the numbers that they are."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from fairorth._data.columns import Layout, survey
from fairorth._data.packing import Packing
from fairorth._data.partition import Groups
from fairorth._data.table import CHUNK_CELLS, Table
from fairorth._utils.messages import listing, note
from fairorth.exceptions import FairnessWarning

_ENOUGH_ROWS = 30


@dataclass(frozen=True)
class ArrayEncoding:
    """Lays out a row as its own numbers in float32, with bytes scaled to [0, 1]."""

    layout: Layout
    row_shape: list[int]
    holds_bytes: bool
    divisor: float
    moments: list[float]  # the mean and standard deviation of all encoded training values
    packing: Packing | None = None  # if X is a mapping of arrays

    @property
    def width(self) -> int:
        return int(np.prod(self.row_shape))

    dense_width = width

    def suited_to(self, table: Table) -> "ArrayEncoding":
        """Return the encoding of later rows, whose texts may be padded to another length."""
        shape = len(table), *(table.row_shape or [table.n_columns])
        if list(shape) == self.row_shape and table.n_columns != self.width:
            raise ValueError(f"X has the shape of a single image, {shape}. Pass X[None].")
        if self.packing is None:
            return self
        self.packing.require_same(table.arrays)
        layout = Layout(table.n_columns, None, {"number": np.arange(table.n_columns)})
        return replace(self, layout=layout, row_shape=[table.n_columns])

    def encode(self, table: Table, located: np.ndarray) -> np.ndarray:
        """Encode rows whose columns are at `located`, as `Layout.locate` gives them."""
        kept = self.layout.positions("number", "copy of the attribute")
        read = self.layout.positions("number")
        if self.packing:
            numbers = self.packing.pack(table.arrays)
        elif len(read) == table.n_columns and isinstance(table.data, np.ndarray):
            numbers = table.data
        else:  # a copy of the attribute is blanked, since a module needs its full width
            numbers = np.zeros((len(table), len(kept)))
            numbers[:, np.searchsorted(kept, read)] = _numbers(table, located[read])
        with np.errstate(over="ignore"):
            out = numbers.astype(np.float32)
        if not np.isfinite(out).all():
            row, slot = np.argwhere(~np.isfinite(out))[0]
            where = "X" if table.row_shape else table.describe(located[kept[slot]])
            raise ValueError(
                f"{where} holds {numbers[row, slot]}, but images and the input of encoder= must be "
                "finite in float32. Fill in or rescale such values."
            )
        out /= self.divisor
        return out

    for_trees = encode
    categorical_for_trees = None

    def inspect(self, table: Table, located: np.ndarray) -> None:
        """Refuse rows of another shape or dtype than those of fit, and warn of another scale."""
        if self.packing and self.packing.padding:  # tokens have neither a fixed shape nor a scale
            return
        if list(table.row_shape or self.row_shape) != self.row_shape:
            raise ValueError(
                f"The rows of X have shape {table.row_shape}, but fit saw "
                f"{tuple(self.row_shape)}. Resize or transpose them."
            )
        if _holds_bytes(table) != self.holds_bytes:
            given, seen = ("is not", "was") if self.holds_bytes else ("is", "was not")
            raise ValueError(
                f"X {given} a uint8 array, but in fit it {seen}. Only uint8 is scaled to [0, 1], "
                "so pass the same dtype as in fit."
            )
        (mean, std), (usual_mean, usual_std) = self.moments_of(table, located), self.moments
        leeway = 0.7 if len(table) >= _ENOUGH_ROWS else 20  # single images vary a lot
        if max(abs(mean - usual_mean), abs(std - usual_std)) > leeway * usual_std:
            note(
                f"X seems to be on another scale: its values are {mean:.3g} ± {std:.3g}, against "
                f"{usual_mean:.3g} ± {usual_std:.3g} in fit. The balance between groups may not "
                "hold on these rows. Preprocess them as in fit.",
                FairnessWarning,
            )

    def moments_of(self, table: Table, located: np.ndarray) -> list[float]:
        step = -(-len(table) // max(_ENOUGH_ROWS, CHUNK_CELLS // self.width))
        values = self.encode(table.rows(slice(None, None, step)), located).astype(float)
        return [float(values.mean()), float(values.std())]

    def after_chunk(self, table: Table, located: np.ndarray, share: float) -> "ArrayEncoding":
        self.suited_to(table).inspect(table, located)
        return self


def fit_array_encoding(
    table: Table,
    sensitive: list[int],
    persons: list[int],
    siblings: list[int],
    groups: Groups | None,
    *,
    for_module: bool,
) -> ArrayEncoding:
    if table.arrays and not for_module:
        raise ValueError(
            f"X is a mapping of the arrays {listing(table.arrays)}, which only a module can read. "
            "Give OrthogonalFairTransformer one as encoder=, or pass the embeddings as X."
        )
    kept = np.setdiff1d(np.arange(table.n_columns), sensitive + persons)
    _numbers(table.rows(slice(1)), kept)
    copies = list(siblings)
    if groups and not table.row_shape:
        others = np.setdiff1d(kept, siblings).tolist()
        columns = survey(table, others, dict.fromkeys(others, False), groups, for_probes=False)
        copies += [c.position for c in columns if c.reading == "copy of the attribute"]
    readings = {
        "number": np.setdiff1d(kept, copies),
        "sensitive": np.array(sensitive, dtype=int),
        "person": np.array(persons, dtype=int),
        "copy of the attribute": np.array(copies, dtype=int),
    }
    divisor = 255.0 if _holds_bytes(table) else 1.0
    if divisor == 1 and not for_module:
        divisor = max(float(table.data.max()), -float(table.data.min())) or 1.0
    layout = Layout(table.n_columns, table.labels, readings)
    shape = list(table.row_shape or [len(kept)])
    packing = Packing.of(table.arrays) if table.arrays else None
    encoding = ArrayEncoding(layout, shape, _holds_bytes(table), divisor, [], packing)
    if encoding.width == 0:
        return encoding
    return replace(encoding, moments=encoding.moments_of(table, np.arange(table.n_columns)))


def _holds_bytes(table: Table) -> bool:
    return isinstance(table.data, np.ndarray) and table.data.dtype == np.uint8 and not table.arrays


def _numbers(table: Table, positions: np.ndarray) -> np.ndarray:
    block = table.numeric_block(positions)
    if block is None:
        column = next(at for at in positions if table.numeric_block(np.array([at])) is None)
        raise ValueError(
            f"With encoder= every column must be numeric, but {table.describe(column)} has dtype "
            f"{table.column(column).dtype}. Convert it, or leave encoder=None for a raw table."
        )
    return block.toarray() if sparse.issparse(block) else block
