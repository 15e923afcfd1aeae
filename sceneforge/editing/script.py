"""Scripts: steps, one a line, with comments."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, read_text

MAX_CHARACTERS = 10**6

_COMMENT = re.compile(r"^\s*#.*|#(?!\d).*")  # Within a step, "#3" is an object.


class Line(NamedTuple):
    """A step, and the place that messages give for it."""

    text: str
    place: str


Steps = str | Iterable[str | Line]


def parse_script(text: str, name: str = "") -> list[Line]:
    """The steps in `text`. A line break or a semicolon ends a step, and `#` starts a comment."""
    if len(text) > MAX_CHARACTERS:
        raise SceneforgeError(f"{name or 'the script'}: is longer than the limit of {MAX_CHARACTERS:,} characters")
    return [
        Line(step, f"{name}, line {number}" if name else f"line {number}")
        for number, line in enumerate(text.splitlines(), 1)
        for step in _steps(line)
    ]


def read_script(path: StrPath) -> list[Line]:
    """The steps in a UTF-8 file."""
    return parse_script(read_text(path, MAX_CHARACTERS), str(path))


def as_lines(steps: Steps) -> list[Line]:
    """A script's text, or steps one by one, as `-e` gives them."""
    if isinstance(steps, str):
        return parse_script(steps)
    lines = []
    for number, step in enumerate(steps, 1):
        if isinstance(step, str) and re.fullmatch(r"\s*#\d.*", step):  # A step that lacks its verb is no comment.
            step = Line(step.strip(), f"step {number}")
        lines += [step] if isinstance(step, Line) else [Line(s.text, f"step {number}") for s in parse_script(step)]
    return lines


def _steps(line: str) -> Iterator[str]:
    return filter(None, (" ".join(step.split()) for step in _COMMENT.sub("", line).split(";")))
