"""What the evaluations share."""

from collections.abc import Mapping
from typing import TypeVar

from sceneforge.errors import SceneforgeError

Item = TypeVar("Item")


def first(items: list[Item], n: int | None) -> list[Item]:
    """The items that `-n` asks for."""
    if n is not None and n < 1:
        raise SceneforgeError(f"-n must be at least 1, not {n}")
    return items[:n]


def aligned(rows: Mapping[str, str]) -> str:
    """Names and their values in two columns."""
    width = max(map(len, rows)) + 3
    return "\n".join(f"{name:{width}}{value}" for name, value in rows.items())
