"""Tell copies of one person's row, as a join or resampling makes, from people who are alike."""

import numpy as np
import pandas as pd

_FEW_DISTINCT = 30  # so few different rows repeat by chance, whatever else they do
_LEAST_EVIDENCE = 10  # repeats that would differ in their labels if they were unrelated
_UNRELATED_SHARE = 0.15  # features seldom predict labels well enough to leave fewer of those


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


def combine(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Number the combinations of values from 0, in order of appearance."""
    codes = np.zeros(n_rows, dtype=np.int64)
    for column in columns:
        codes = pd.factorize(codes * (n_rows + 1) + pd.factorize(column)[0] + 1)[0]
    return codes


def chance_of_differing(codes: np.ndarray) -> float:
    """Return the chance that two rows drawn at random have different codes."""
    return float(1 - np.sum((np.bincount(codes) / len(codes)) ** 2))
