"""A table's encoded rows, computed piece by piece so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from fairorth._input.encoder import TableEncoder
from fairorth._input.table import Table

_MAX_CACHED_CELLS = 400_000_000


@dataclass(frozen=True)
class Features:
    """A table as an encoder sees it."""

    encoder: TableEncoder
    table: Table
    located: np.ndarray  # where the encoder's columns are in the table
    cache: Any = None  # all rows in float32

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, rows: np.ndarray) -> Any:
        """Return some rows in float32, for training."""
        if self.cache is not None:
            return self.cache[rows]
        return self.encoder.encode(self.table.rows(rows), self.located).astype(np.float32)

    def chunks(self, extra_width: int = 1) -> Iterator[tuple[slice, Any]]:
        """Yield all rows, in runs small enough to gain `extra_width` numbers each."""
        for which, chunk in self.table.chunks(self.encoder.dense_width + extra_width):
            cached = self.cache is not None
            yield which, self.cache[which] if cached else self.encoder.encode(chunk, self.located)

    def subset(self, rows: np.ndarray) -> "Features":
        if len(rows) == len(self):
            return self
        cache = None if self.cache is None else self.cache[rows]
        return replace(self, table=self.table.rows(rows), cache=cache)

    def cached(self) -> "Features":
        """Encode everything once, unless that takes too much memory or densifies sparse input."""
        limit = _MAX_CACHED_CELLS // (100 if self.table.is_sparse else 1)
        return self if len(self) * self.encoder.dense_width > limit else self.encoded()

    def encoded(self) -> "Features":
        """Encode everything once."""
        if len(self.encoder.sparse_spread):
            parts = [matrix.astype(np.float32) for _, matrix in self.chunks()]
            return replace(self, cache=sparse.vstack(parts, format="csr"))
        cache = np.empty((len(self), self.encoder.width), dtype=np.float32)
        for which, matrix in self.chunks():
            cache[which] = matrix
        return replace(self, cache=cache)
