"""Converts the settings of a network that 0.1.0 stored."""

from typing import Any


def settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Without `hidden`, a network was linear, and retraining keeps it so."""
    return stored | {"hidden": stored.get("hidden") or 0}
