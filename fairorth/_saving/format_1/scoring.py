"""Upgrade the network of format 1."""

from typing import Any


def upgrade_network(saved: dict[str, Any]) -> dict[str, Any]:
    if saved["backbone"] is None:
        return saved
    backbone = dict(saved["backbone"])
    backbone["device"] = "cuda" if backbone.pop("prefers_cuda") else "cpu"
    return saved | {"backbone": backbone}
