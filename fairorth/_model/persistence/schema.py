"""Turn dataclasses into plain data and back, by their annotations, and refuse what does not match.

A dataclass is saved as a dict of its fields. Where several classes could stand, the key "kind"
tells which. The fields are thus the format: `tests/saved/schema.txt` pins them.
"""

import dataclasses
import pkgutil
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

# By path, so that a class is imported only if a model has one; a backbone imports torch.
KINDS = {
    "table": "fairorth._data.encoding:TableEncoding",
    "array": "fairorth._data.arrays:ArrayEncoding",
    "network": "fairorth._network.trained:Network",
    "backbone": "fairorth._network.backbone:Backbone",
    "estimators": "fairorth._model.estimators:Estimators",
    "of_the_mean": "fairorth._balance.calibration:Calibration",
    "code": "fairorth._balance.code:Code",
    "balanced_code": "fairorth._balance.code:BalancedCode",
    "cells": "fairorth._balance.cells:Cells",
    "score": "fairorth._balance.score:Score",
    "of_each_member": "fairorth._model.persistence.format_2:MemberCalibration",
    "format_1_cells": "fairorth._model.persistence.format_1:Cells",
}
_KIND_OF = {path: kind for kind, path in KINDS.items()}


@cache
def fields_of(record: type) -> dict[str, Any]:
    hints = get_type_hints(record)
    return {field.name: hints[field.name] for field in dataclasses.fields(record)}


def save(value: Any) -> Any:
    """Return a value as plain data. What the user made, such as an estimator, stays as it is."""
    record = type(value)
    if record is list:
        return [save(item) for item in value]
    if not (dataclasses.is_dataclass(record) and record.__module__.startswith("fairorth._")):
        return value
    kind = _KIND_OF.get(f"{record.__module__}:{record.__name__}")
    saved = {name: save(getattr(value, name)) for name in fields_of(record)}
    return saved if kind is None else {"kind": kind} | saved


def load(data: Any, hint: Any, path: str) -> Any:
    """Rebuild a value of the annotated type; `path` names it in an error."""
    options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if Any in options or (data is None and NoneType in options):
        return data
    hint = options[0]
    if dataclasses.is_dataclass(hint) or getattr(hint, "_is_protocol", False):
        return _load_record(data, hint, path)
    require_type(data, path, *{float: (int, float)}.get(hint, [get_origin(hint) or hint]))
    if get_origin(hint) is not list:
        return data
    [of_items] = get_args(hint)
    return [load(item, of_items, f"{path}[{at}]") for at, item in enumerate(data)]


def _load_record(data: Any, record: Any, path: str) -> Any:
    require_type(data, path, dict)
    data = dict(data)
    if "kind" in data:
        kind = data.pop("kind")
        if kind not in KINDS:
            raise mismatch(path, f"is of kind {kind!r}, not one of {list(KINDS)}")
        record = pkgutil.resolve_name(KINDS[kind])
    hints = fields_of(record)
    require_keys(data, path, *hints)
    return record(**{name: load(data[name], hints[name], f"{path}.{name}") for name in hints})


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
