"""Numbers that follow from a row's content alone, and a sketch that recognises rows by them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.stats import gamma, poisson

from fairorth._data.features import Features

_FREQUENCY = 1000.0
_SIZE = 8192
_MAX_COUNT = 255
_FALSE_ALARM = 1e-4
_LEVELS = (1, 2, 3)


def scramble(values: np.ndarray) -> np.ndarray:
    """Apply the SplitMix64 mixer. Unlike a library's generator, its output can never change."""
    x = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def row_hashes(features: Features) -> np.ndarray:
    """Return a 64-bit hash of each encoded row, rounded to float32."""
    multipliers = scramble(np.arange(features.encoding.width)) | np.uint64(1)
    hashes = np.empty(len(features), dtype=np.uint64)
    for which, matrix in features.chunks():
        bits = matrix.astype(np.float32)
        if sparse.issparse(bits):
            bits.data = _bits(bits.data)
        else:
            bits = _bits(bits)
        hashes[which] = bits @ multipliers
    return scramble(hashes)


def row_uniforms(matrix: Any, n_draws: int, seed: int) -> np.ndarray:
    """Return (rows, n_draws) numbers that behave like uniform draws but depend only on the row.

    They are the fractional parts of steep projections. Unlike a hash, a projection hardly moves
    when the input is rounded.
    """
    counters = np.arange((matrix.shape[1] + 1) * n_draws, dtype=np.uint64) + np.uint64(seed << 32)
    directions = (scramble(counters) / 2.0**64 - 0.5).reshape(-1, n_draws) * _FREQUENCY
    return ((matrix @ directions[1:] + directions[0]) % 1).clip(1e-12, 1 - 1e-12)


def _bits(numbers: np.ndarray) -> np.ndarray:
    return (numbers + np.float32(0)).view(np.uint32).astype(np.uint64)  # adding 0 clears -0.0


@dataclass(frozen=True)
class Sketch:
    """The smallest row hashes with their counts, which is a uniform sample of distinct rows."""

    hashes: np.ndarray
    counts: np.ndarray
    n_rows: int
    checksum: np.ndarray  # of all rows, in any order

    def joined(self, other: "Sketch") -> "Sketch":
        """Return the sketch of both sets of rows."""
        hashes, slots = np.unique(np.concatenate([self.hashes, other.hashes]), return_inverse=True)
        counts = np.bincount(slots, np.concatenate([self.counts, other.counts]))
        return _smallest(hashes, counts, self.n_rows + other.n_rows, self.checksum + other.checksum)

    def of_one_pass(self) -> "Sketch":
        """Undo extra passes over a stream, which would make its rows look common.

        They show as counts that are all multiples of k, or mostly k or k + 1. Natural repeats
        vary far more than that.
        """
        counts = self.counts[self.counts < _MAX_COUNT]
        if len(counts) < 100:
            return self
        shares = np.bincount(counts, minlength=_MAX_COUNT) / len(counts)
        usual = np.flatnonzero(shares[3:-1] + shares[4:] > 0.6) + 3
        n_passes = int(max([np.gcd.reduce(counts), *usual[shares[usual] > 0.02][:1]]))
        once = np.maximum(self.counts // n_passes, 1)
        return replace(self, counts=once, n_rows=self.n_rows // n_passes)

    def recognises(self, hashes: np.ndarray) -> bool:
        """Tell whether some rows match the training rows more often than fresh ones would.

        By Good and Turing's argument, a fresh row equals one seen r times with a chance of
        (r + 1) N[r + 1] / n, where N[r] counts the distinct rows seen r times. A training row
        does so with a chance of r N[r] / n, which is far higher when rows seldom repeat.
        """
        if len(hashes) == self.n_rows and np.array_equal(_checksum(hashes), self.checksum):
            return True
        seen = self.counts[np.isin(self.hashes, hashes)]
        for r in _LEVELS:
            most_patterns = gamma.isf(_FALSE_ALARM, np.sum(self.counts == r + 1) + 1)
            expected = (r + 1) * most_patterns * len(hashes) / self.n_rows
            if np.sum(seen == r) > poisson.isf(_FALSE_ALARM, expected):
                return True
        return False


def sketch_rows(hashes: np.ndarray) -> Sketch:
    return _smallest(*np.unique(hashes, return_counts=True), len(hashes), _checksum(hashes))


def _smallest(hashes: np.ndarray, counts: np.ndarray, n_rows: int, checksum: np.ndarray) -> Sketch:
    kept = counts[:_SIZE].clip(max=_MAX_COUNT).astype(np.uint8)
    return Sketch(hashes[:_SIZE].copy(), kept, n_rows, checksum)


def _checksum(hashes: np.ndarray) -> np.ndarray:
    return scramble(hashes).sum(keepdims=True)
