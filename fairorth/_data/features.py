"""A table's encoded rows, computed piece by piece so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fairorth._data.arrays import ArrayEncoding
from fairorth._data.encoding import TableEncoding
from fairorth._data.table import Table

_MAX_CACHE_BYTES = 1_600_000_000
_SAMPLE = 200  # rows from which the share of zeros is estimated
_FEW_CELLS, _SPARSE_SHARE = 1_000_000, 0.2  # smaller or fuller tables train faster with their zeros


@dataclass(frozen=True)
class Features:
    """A table as an encoding sees it."""

    encoding: TableEncoding | ArrayEncoding
    table: Table
    located: np.ndarray  # where the encoding's columns are in the table
    cache: Any = None  # all rows in float32

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> Any:
        """Return some rows in float32."""
        return self.encode(rows).astype(np.float32, copy=False)

    @property
    def packed(self) -> bool:
        """Whether the cache leaves out the zeros of rows that are dense when read."""
        return sparse.issparse(self.cache) and not self._is_sparse

    @property
    def for_training(self) -> Any:
        """What to draw batches from, by row numbers; these may be sparse."""
        return self if self.cache is None else self.cache

    def encode(self, rows: slice | np.ndarray) -> Any:
        if self.cache is None:
            return self.encoding.encode(self.table.rows(rows), self.located)
        return self.cache[rows].toarray() if self.packed else self.cache[rows]

    def spans(self, extra_width: int = 1) -> list[slice]:
        """Cut the rows into runs small enough to gain `extra_width` numbers each."""
        return self.table.spans(self.encoding.dense_width + extra_width)

    def chunks(self, extra_width: int = 1) -> Iterator[tuple[slice, Any]]:
        return ((rows, self.encode(rows)) for rows in self.spans(extra_width))

    def subset(self, rows: np.ndarray) -> "Features":
        if np.array_equal(rows, np.arange(len(self))):
            return self
        cache = None if self.cache is None else self.cache[rows]
        return replace(self, table=self.table.rows(rows), cache=cache)

    def cached(self) -> "Features":
        """Encode everything once, unless that inflates images, sparse input or a huge table."""
        if isinstance(self.encoding, ArrayEncoding):
            return self
        limit = _MAX_CACHE_BYTES // (100 if self.table.is_sparse else 1)
        cells = len(self) * self.encoding.dense_width
        fits_dense = 4 * cells <= limit
        if fits_dense and cells <= _FEW_CELLS:
            return self.encoded()
        # One-hot columns and hats are mostly zeros, which take memory and slow training down.
        sample = sparse.csr_array(self[np.linspace(0, len(self) - 1, _SAMPLE, dtype=int)])
        filled = len(self) * sample.nnz / _SAMPLE
        if fits_dense and filled > _SPARSE_SHARE * cells:
            return self.encoded()
        if 8 * filled > limit:
            return self
        return replace(self, cache=self._compressed())

    def encoded(self) -> "Features":
        """Encode everything once, in the form in which it is used."""
        if self.cache is not None and not self.packed:
            return self
        if self._is_sparse:
            return replace(self, cache=self._compressed())
        cache = np.empty((len(self), self.encoding.width), dtype=np.float32)
        for which, matrix in self.chunks():
            cache[which] = matrix
        return replace(self, cache=cache)

    @property
    def _is_sparse(self) -> bool:
        return self.encoding.width > self.encoding.dense_width

    def _compressed(self) -> sparse.csr_array:
        parts = [sparse.csr_array(matrix, dtype=np.float32) for _, matrix in self.chunks()]
        return sparse.vstack(parts, format="csr")


@dataclass(frozen=True)
class Chunk:
    """Some rows, which are encoded only if that is asked for."""

    features: Features
    rows: slice | np.ndarray

    @cached_property
    def matrix(self) -> Any:
        return self.features.encode(self.rows)

    @property
    def table(self) -> Table:
        return self.features.table.rows(self.rows)
