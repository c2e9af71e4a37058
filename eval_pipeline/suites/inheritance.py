"""To be written."""

from typing import Any


def resolve_engines(document: dict[str, Any]) -> None:
    pass
