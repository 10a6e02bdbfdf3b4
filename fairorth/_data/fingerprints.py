"""Recognise rows by their content, and persons by their ids or by copies of a row."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.stats import gamma, poisson

from fairorth._data.features import Features
from fairorth._data.levels import MISSING_LABELS, combine, distinct, refuse_missing, without_padding
from fairorth._data.table import Table, read_aligned

_FREQUENCY = 1000.0
_SIZE = 8192  # of a sketch: 64 kB, which notices an overlap of a thousandth
_MAX_COUNT = 255
_FALSE_ALARM = 1e-4
_LEVELS = (1, 2, 3)
_FEW_DISTINCT = 30  # so few different rows repeat by chance, whatever else they do
_LEAST_EVIDENCE = 10  # repeats that would differ in their labels if they were unrelated
_UNRELATED_SHARE = 0.15  # features seldom predict labels well enough to leave fewer of those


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


def read_persons(person_ids: Any, table: Table, named: np.ndarray | None) -> np.ndarray | None:
    """Return a hash of each row's person: those of a `named` column, or else of `person_ids`."""
    if person_ids is None:
        return named
    ids = read_aligned(person_ids, "person_ids", table)
    passed = hash_ids(ids, list(range(ids.n_columns)))
    if named is None:
        return passed
    if (pd.factorize(passed)[0] != pd.factorize(named)[0]).any():
        raise ValueError("person_column and person_ids name different persons. Pass only one.")
    return named


def hash_ids(table: Table, positions: list[int]) -> np.ndarray:
    """Return a 64-bit hash of each row's id, the same in any container, dtype or process.

    An id may have several columns, such as a household and a number within it. Saved models
    depend on the result.
    """
    hashes = np.zeros(len(table), dtype=np.uint64)
    for place, position in enumerate(positions):
        name = table.describe(position)
        codes, values = distinct(table.column(position), name)
        texts = [_spelling(value) for value in values]
        missing = np.array([*(text.casefold() in MISSING_LABELS for text in texts), True])[codes]
        refuse_missing(
            missing,
            f"In {name}, the person is missing in",
            "Fill in the ids, with a new one for each unknown person, or drop those rows.",
        )
        digests = b"".join(_digest(f"{place}:{text}") for text in texts)
        hashes += np.frombuffer(digests, dtype="<u8")[codes]
    return hashes


def sketch_persons(*hashes: np.ndarray) -> np.ndarray:
    """Return a uniform sample of the persons in some hashes or earlier sketches.

    It holds the smallest hashes, so `np.isin(hashes, sketch)` finds persons who return.
    """
    return np.unique(np.concatenate(hashes))[:_SIZE].copy()


def _spelling(value: Any) -> str:
    """Spell 17, 17.0 and "017" alike. Unlike labels, ids keep their case and all their digits."""
    if isinstance(value, bytes):
        value = value.decode(errors="surrogateescape")
    elif isinstance(value, float) and value.is_integer():
        value = int(value)
    return without_padding(str(value).strip())


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()


def persons_of_copies(hashes: np.ndarray, labels: list[np.ndarray]) -> np.ndarray:
    """Number the persons from 0, in order of appearance, giving one number to copies of a row.

    `hashes` stand for the features, and `labels` are the other columns, such as y and the group.
    Copies show in two ways that chance does not. Every row occurs a multiple of k times; or rows
    with the same features nearly always have the same labels too.
    """
    patterns = pd.factorize(hashes)[0]
    if not _FEW_DISTINCT <= patterns.max() + 1 < len(hashes):
        return np.arange(len(hashes))
    outcomes = combine(labels, len(hashes))
    rows = combine([patterns, outcomes], len(hashes))
    _, originals, counts = np.unique(rows, return_index=True, return_counts=True)
    multiple = np.gcd.reduce(counts)
    nth_person = pd.Series(rows).groupby(rows).cumcount().to_numpy() // multiple
    mixed = np.bincount(patterns[originals]) > 1
    chance = chance_of_differing(outcomes[originals])
    expected = chance * np.sum(np.bincount(patterns) > multiple)
    if expected >= _LEAST_EVIDENCE and mixed.sum() < _UNRELATED_SHARE * expected:
        nth_person = np.where(mixed[patterns], nth_person, 0)  # mixed ones do recur by chance
    return combine([rows, nth_person], len(hashes))


def chance_of_differing(codes: np.ndarray) -> float:
    """Return the chance that two rows drawn at random have different codes."""
    return float(1 - np.sum((np.bincount(codes) / len(codes)) ** 2))
