"""Numbers that follow from a row's content alone, whatever its position or container."""

from typing import Any

import numpy as np
from scipy import sparse

from fairorth._input.features import Features

_FREQUENCY = 1000.0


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
