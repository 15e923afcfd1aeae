"""What the commands print when they end."""

import sys
from collections.abc import Sequence
from pathlib import Path

from sceneforge.errors import SceneforgeError

_MOST_LINES = 20


def counted(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"


def warn(lines: Sequence[str], listed_in: str = "") -> None:
    """Print the first lines on standard error. `listed_in` is the key of the scene file that has all of them."""
    rest = f"and {len(lines) - _MOST_LINES:,} more" + f"; see {listed_in} in the scene file" * bool(listed_in)
    for line in (*lines[:_MOST_LINES], *[rest] * (len(lines) > _MOST_LINES)):
        print(line, file=sys.stderr)


def refuse_unreadable(lines: Sequence[str], output: Path) -> None:
    """End with a failure if the output lacks inputs, each of which has a line."""
    if lines:
        print(*lines, sep="\n", file=sys.stderr)
        raise SceneforgeError(f"{output}: lacks the {len(lines)} above that could not be read")


def print_report(report: object, as_json: bool) -> None:
    import msgspec

    print(msgspec.json.encode(report).decode() if as_json else report)
