"""A small sketch of the training rows, to recognise them when they are offered as fresh."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import gamma, poisson

from fairorth._input.fingerprints import scramble

_SIZE = 8192
_MAX_COUNT = 255
_FALSE_ALARM = 1e-4
_LEVELS = (1, 2, 3)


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

    def probe(self, hashes: np.ndarray) -> "Sketch":
        """Summarise other rows for `recognises`; summaries of their parts can be joined."""
        shared = np.intersect1d(self.hashes, hashes)
        return _smallest(shared, np.ones(len(shared)), len(hashes), _checksum(hashes))

    def recognises(self, other: "Sketch") -> bool:
        """Tell whether probed rows match the training rows more often than fresh ones would.

        By Good and Turing's argument, a fresh row equals one seen r times with a chance of
        (r + 1) N[r + 1] / n, where N[r] counts the distinct rows seen r times. A training row
        does so with a chance of r N[r] / n, which is far higher when rows seldom repeat.
        """
        if other.n_rows == self.n_rows and np.array_equal(other.checksum, self.checksum):
            return True
        seen = self.counts[np.isin(self.hashes, other.hashes)]
        for r in _LEVELS:
            most_patterns = gamma.isf(_FALSE_ALARM, np.sum(self.counts == r + 1) + 1)
            expected = (r + 1) * most_patterns * other.n_rows / self.n_rows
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
