"""A small sketch of the training rows, to recognise them when they are offered as fresh."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import gamma, poisson

from fairorth._input.fingerprints import scramble

_SIZE = 8192
_FALSE_ALARM = 1e-4
_LEVELS = (1, 2, 3)


@dataclass(frozen=True)
class Sketch:
    """The smallest row hashes with their counts, which is a uniform sample of distinct rows."""

    hashes: np.ndarray
    counts: np.ndarray
    n_rows: int
    checksum: np.ndarray  # of all rows, in any order

    def recognises(self, hashes: np.ndarray) -> bool:
        """Tell whether these rows match the training rows more often than fresh ones would.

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
    distinct, counts = np.unique(hashes, return_counts=True)
    kept = counts[:_SIZE].clip(max=255).astype(np.uint8)
    return Sketch(distinct[:_SIZE].copy(), kept, len(hashes), _checksum(hashes))


def _checksum(hashes: np.ndarray) -> np.ndarray:
    return scramble(hashes).sum(keepdims=True)
