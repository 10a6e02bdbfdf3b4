"""Upgrade the reader and the stream of format 1."""

from typing import Any

import numpy as np

from fairorth._saving.format_1.scoring import upgrade_network

State = dict[str, Any]


def upgrade_reader(saved: State) -> State:
    reader = dict(saved)
    encoding = reader.pop("encoder")
    reader["encoding"] = {"kind": "array" if "row_shape" in encoding else "table"} | encoding
    reader["grouping"] = saved["grouping"] and _grouping(saved["grouping"])
    reader["classes"] = [saved["classes"]]
    reader["settings"] = saved["settings"] | {"person_column": "None", "intersections": "True"}
    return reader


def upgrade_stream(saved: State) -> State:
    reader = upgrade_reader(saved["reader"])
    codes = _codes_by_group(reader["grouping"])
    return saved | {
        "reader": reader,
        "blocks": [_block(block, codes) for block in saved["blocks"]],
        "persons": None,
        "network": saved["network"] and upgrade_network(saved["network"]),
    }


def _block(saved: State, codes: np.ndarray) -> State:
    labels = {"targets": saved["targets"][:, None].astype(float), "groups": codes[saved["groups"]]}
    return saved | labels | {"weights": None, "persons": None}


def _grouping(saved: State) -> State:
    """Recover each column's own labels from those of the intersections."""
    levels: list[State] = [{} for _ in saved["columns"]]
    for keys, label in zip(saved["keys"], saved["labels"], strict=True):
        names = [label] if len(keys) == 1 else label.split(" & ")
        for known, key, name in zip(
            levels, keys, names if len(names) == len(keys) else keys, strict=True
        ):
            known.setdefault(key, name)
    return saved | {"levels": levels, "intersections": True}


def _codes_by_group(grouping: State | None) -> np.ndarray:
    """Return each group's code, then its code in each column; the last row is for no group."""
    keys, levels = (grouping["keys"], grouping["levels"]) if grouping else ([], [])
    codes = [
        [code, *(list(known).index(key) for known, key in zip(levels, group, strict=True))]
        for code, group in enumerate(keys)
    ]
    return np.array([*codes, [-1] * (1 + len(levels))])
