"""Tell whose row each is, by ids or else by copies of a row, and how much it weighs."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from fairorth._data.levels import MISSING_LABELS, combine, distinct, without_padding
from fairorth._data.numbers import parse_numbers
from fairorth._data.table import Table, read_aligned

_SKETCH_SIZE = 8192  # 64 kB, which notices an overlap of a thousandth of the persons
_FEW_DISTINCT = 30  # so few different rows repeat by chance, whatever else they do
_LEAST_EVIDENCE = 10  # repeats that would differ in their labels if they were unrelated
_UNRELATED_SHARE = 0.15  # features seldom predict labels well enough to leave fewer of those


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
        if missing.any():
            raise ValueError(
                f"The person is missing in {missing.sum():,} row(s) of {name}, first at position "
                f"{missing.argmax()}. Fill in the ids, with a new one for each unknown person, or "
                "drop those rows."
            )
        digests = b"".join(_digest(f"{place}:{text}") for text in texts)
        hashes += np.frombuffer(digests, dtype="<u8")[codes]
    return hashes


def sketch_persons(*hashes: np.ndarray) -> np.ndarray:
    """Return a uniform sample of the persons in some hashes or earlier sketches.

    It holds the smallest hashes, so `np.isin(hashes, sketch)` finds persons who return.
    """
    return np.unique(np.concatenate(hashes))[:_SKETCH_SIZE].copy()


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


def read_weights(sample_weight: Any, table: Table, *, whole: bool = True) -> np.ndarray:
    """Return the weight of each row of `table` as given, or ones for None.

    Unless the rows are the `whole` of the data, their weights may all be zero.
    """
    if sample_weight is None:
        return np.ones(len(table))
    aligned = read_aligned(sample_weight, "sample_weight", table)
    if aligned.n_columns != 1:
        raise ValueError(f"sample_weight has {aligned.n_columns} columns. Pass one weight per row.")
    weights = parse_numbers(aligned.column(0), "sample_weight")
    invalid = ~(np.isfinite(weights) & (weights >= 0))
    if invalid.any():
        first = weights[invalid][0]
        fault = "missing" if np.isnan(first) else "infinite" if np.isinf(first) else "negative"
        raise ValueError(
            f"sample_weight is {fault} ({first:g}) at position {invalid.argmax()}, and unusable in "
            f"{invalid.sum():,} row(s) in all. Give every row a finite weight of at least 0; a "
            "weight of 0 leaves the row out."
        )
    if whole and not weights.any():
        raise ValueError("sample_weight is zero in every row. Give some rows a positive weight.")
    return weights.copy()


def relative_weights(weights: np.ndarray) -> np.ndarray:
    """Scale weights to a mean of 1. Equal weights become exactly 1."""
    # Rounding to single precision removes the last bits, in which a common factor shows.
    fractions, exponents = np.frexp(weights / weights.max())
    rounded = np.ldexp(fractions.astype(np.float32).astype(np.float64), exponents)
    return rounded / rounded.mean()


def read_counts(counts: Any, table: Table) -> np.ndarray:
    """Return how many persons each row of a table of counts stands for."""
    numbers = parse_numbers(read_aligned(counts, "counts", table).column(0), "counts")
    wrong = ~np.isfinite(numbers) | (numbers < 0) | (numbers != numbers.round())
    if wrong.any():
        raise ValueError(
            f"counts holds {numbers[wrong][0]:g} at position {wrong.argmax()}. Pass whole numbers "
            "from 0 up; weights that are no counts go to sample_weight=."
        )
    return numbers.astype(np.int64)
