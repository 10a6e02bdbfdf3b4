"""Schemas, which turn objects into plain data and back, and refuse data that does not match."""

import dataclasses
import pkgutil
from abc import ABC, abstractmethod
from typing import Any

import numpy as np


class Schema(ABC):
    """How one value is saved."""

    @abstractmethod
    def save(self, value: Any) -> Any:
        """Return the value as plain data."""

    @abstractmethod
    def load(self, data: Any, path: str) -> Any:
        """Rebuild the value; `path` names it in an error."""


class Plain(Schema):
    """A value of one of some types, which is saved as it is."""

    def __init__(self, *types: type) -> None:
        self.types = types

    def save(self, value: Any) -> Any:
        return value

    def load(self, data: Any, path: str) -> Any:
        require_type(data, path, *self.types)
        return data


class Maybe(Schema):
    """A value or None."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def save(self, value: Any) -> Any:
        return None if value is None else self.schema.save(value)

    def load(self, data: Any, path: str) -> Any:
        return None if data is None else self.schema.load(data, path)


class ListOf(Schema):
    """A list of like values."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def save(self, value: Any) -> Any:
        return [self.schema.save(item) for item in value]

    def load(self, data: Any, path: str) -> Any:
        require_type(data, path, list)
        return [self.schema.load(item, f"{path}[{at}]") for at, item in enumerate(data)]


class Record(Schema):
    """A dataclass, saved as a dict with one key per keyword.

    A keyword is the name of a field, unless it comes as `key=("field", schema)`. The class may be
    given by its path, so that it is imported only if a model has one.
    """

    def __init__(self, kind: type | str, /, **keys: Schema | tuple[str, Schema]) -> None:
        self._kind = kind
        self.keys = {key: to if isinstance(to, tuple) else (key, to) for key, to in keys.items()}

    @property
    def kind(self) -> Any:
        return pkgutil.resolve_name(self._kind) if isinstance(self._kind, str) else self._kind

    def save(self, value: Any) -> Any:
        saved = {field for field, _ in self.keys.values()}
        lost = {field.name for field in dataclasses.fields(value)} - saved
        if lost:
            raise TypeError(f"The schema of {type(value).__name__} lacks {sorted(lost)}.")
        return {key: to.save(getattr(value, field)) for key, (field, to) in self.keys.items()}

    def load(self, data: Any, path: str) -> Any:
        require_keys(data, path, *self.keys)
        keys = self.keys.items()
        return self.kind(
            **{field: to.load(data[key], f"{path}.{key}") for key, (field, to) in keys}
        )


class OneOf(Schema):
    """One of several records, told apart by the key "kind"."""

    def __init__(self, **records: Record) -> None:
        self.records = records

    def save(self, value: Any) -> Any:
        name = {record.kind: name for name, record in self.records.items()}[type(value)]
        return {"kind": name} | self.records[name].save(value)

    def load(self, data: Any, path: str) -> Any:
        require_type(data, path, dict)
        rest = dict(data)
        name = rest.pop("kind", None)
        if name not in self.records:
            raise mismatch(path, f"is of kind {name!r}, not one of {list(self.records)}")
        return self.records[name].load(rest, path)


ANYTHING, ARRAY, TEXT, FLAG = Plain(object), Plain(np.ndarray), Plain(str), Plain(bool)
WHOLE, NUMBER, LIST, DICT = Plain(int), Plain(int, float), Plain(list), Plain(dict)


def require_type(data: Any, path: str, *types: type) -> None:
    if not isinstance(data, types):
        expected = " or ".join(kind.__name__ for kind in types)
        raise mismatch(path, f"is of type {type(data).__name__}, not {expected}")


def require_keys(data: Any, path: str, *keys: str) -> None:
    require_type(data, path, dict)
    missing = [key for key in keys if key not in data]
    unknown = [key for key in data if key not in keys]
    if missing:
        raise mismatch(path, f"lacks {missing}")
    if unknown:
        raise mismatch(path, f"has the unknown {unknown}")


def mismatch(path: str, problem: str) -> ValueError:
    return ValueError(
        f"The saved model does not match its format: {path} {problem}. It was damaged or edited, "
        "so restore the file or fit again."
    )
