"""Upgrade the network of format 1."""

from typing import Any


def upgrade_network(saved: dict[str, Any]) -> dict[str, Any]:
    return saved
