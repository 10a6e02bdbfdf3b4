"""Lay a mapping of arrays, such as a tokenizer's output, in one flat row, and take it out again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

_MAX_ID = 16_000_000  # rows are float32, which holds every whole number up to 2²⁴
_DTYPES = {"f": "float32", "b": "bool", "i": "int64", "u": "int64"}


@dataclass(frozen=True)
class Packing:
    """Arrays of a fixed shape come first, and then the others, token by token, less their padding.

    Padding thus only adds zeros at the end, which change neither a row's hash nor its noise.
    """

    forms: dict[str, tuple[str, tuple[int, ...]]]  # each array's dtype, and the shape of a row
    padding: dict[str, float]  # what fills up each array that has an entry per token

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> Self:
        """Find the arrays that "attention_mask" shows to be padded, if that is on the right."""
        mask, padding = arrays.get("attention_mask"), {}
        if mask is not None and mask.ndim == 2 and mask[:, 0].all():
            hidden = {name: a[mask == 0] for name, a in arrays.items() if a.shape == mask.shape}
            fillers = {name: np.unique(values).tolist() or [0] for name, values in hidden.items()}
            padding = {name: found[0] for name, found in fillers.items() if len(found) == 1}
        return cls(_forms(arrays, padding), padding)

    def require_same(self, arrays: dict[str, np.ndarray]) -> None:
        lengths = {arrays[name].shape[1:] for name in self.padding if name in arrays}
        if _forms(arrays, self.padding) != self.forms or len(lengths) > 1:
            raise ValueError(
                f"X holds {_forms(arrays, {}) or 'no named arrays'}, but fit saw {self.forms}. "
                "Pass the same. Only texts that are padded on the right, with an "
                "'attention_mask', may differ in length; pad others to the length of fit."
            )

    def pack(self, arrays: dict[str, np.ndarray]) -> np.ndarray:
        flat = {name: array.reshape(len(array), -1) for name, array in arrays.items()}
        rows = np.hstack(list(flat.values()), dtype=float)  # of the right size; now put it in order
        for name, columns in self._columns():
            if self.forms[name][0] == "int64":
                require_exact_ids(flat[name], f"X[{name!r}]")
            rows[:, columns] = flat[name]
            rows[:, columns] -= self.padding.get(name, 0)
        return rows

    def unpack(self, rows: Any) -> dict[str, Any]:
        """Return each array of an array or a tensor of rows, still as floats."""
        return {
            name: rows[:, at].reshape(len(rows), *self.forms[name][1]) + self.padding.get(name, 0)
            for name, at in self._columns()
        }

    def _columns(self) -> Iterator[tuple[str, slice]]:
        end = 0
        for name, (_, shape) in self.forms.items():
            if name not in self.padding:
                start, end = end, end + math.prod(shape)
                yield name, slice(start, end)
        for start, name in enumerate(self.padding, end):
            yield name, slice(start, None, len(self.padding))


def require_exact_ids(ids: Any, name: str) -> None:
    if ids.max() > _MAX_ID or ids.min() < -_MAX_ID:
        raise ValueError(
            f"{name} holds ids from {int(ids.min()):,} to {int(ids.max()):,}, but only those up to "
            f"{_MAX_ID:,} reach encoder exactly. Number them from 0, or pass quantities as floats."
        )


def _forms(arrays: dict[str, np.ndarray], padding: dict[str, float]) -> dict[str, Any]:
    return {
        name: (_DTYPES[array.dtype.kind], (-1,) if name in padding else array.shape[1:])
        for name, array in arrays.items()
    }
