"""Read the ids of the persons, households or accounts to which rows belong."""

import hashlib
import re
from typing import Any

import numpy as np

from fairorth._input.levels import MISSING_LABELS, distinct
from fairorth._input.table import Table, read_aligned

_WHOLE_NUMBER = re.compile(r"0*(-?\d+)(\.0+)?")
_SKETCH_SIZE = 8192  # 64 kB, which notices an overlap of a thousandth of the persons


def person_hashes(person_ids: Any, table: Table) -> np.ndarray:
    """Return a 64-bit hash of each row's id, the same in any container, dtype or process.

    An id may have several columns, such as a household and a number within it.
    """
    ids = read_aligned(person_ids, "person_ids", table)
    return hash_ids(ids, list(range(ids.n_columns)))


def hash_ids(table: Table, positions: list[int]) -> np.ndarray:
    """Hash the ids that some columns of a table hold. Saved models depend on the result."""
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
    text = str(value).strip()
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
