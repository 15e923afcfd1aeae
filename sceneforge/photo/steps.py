"""The steps of an edit, and their text form."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from PIL import ImageColor

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import read_text
from sceneforge.photo.labels import Box, Classes

_MOST_CHARACTERS = 1_000_000
_FORMS = {
    "add": "add CLASS X0,Y0,X1,Y1 [color R,G,B]",
    "remove": "remove X0,Y0,X1,Y1",
    "move": "move X0,Y0,X1,Y1 to X0,Y0,X1,Y1",
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_COMMA = r"(?: ?, ?| )"
_BOX = rf"[(\[]? ?({_NUMBER}(?:{_COMMA}{_NUMBER}){{3}}) ?[)\]]?"
_PATTERNS = {
    "add": rf"add (?:an? (?=\D))?([^\d\s][^,]*?)(?: at)? {_BOX}(?:,? colou?r (.+))?",
    "remove": rf"remove {_BOX}",
    "move": rf"move {_BOX} to {_BOX}",
}


@dataclass(frozen=True)
class Add:
    """Paint a new object of class `name` that fills `box`, in an RGB `color` or one that the generator chooses."""

    name: str
    box: Box
    color: tuple[int, int, int] | None = None
    origin: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", _rounded(self.box))
        if (color := self.color) is not None:
            object.__setattr__(self, "color", _color(color.lower()) if isinstance(color, str) else tuple(color))

    def __str__(self) -> str:
        return f"add {self.name} {self.box}" + (f" color {','.join(map(str, self.color))}" if self.color else "")


@dataclass(frozen=True)
class Remove:
    """Replace all that is in `box` by background."""

    box: Box
    origin: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", _rounded(self.box))

    def __str__(self) -> str:
        return f"remove {self.box}"


@dataclass(frozen=True)
class Move:
    """Take the object in `box` to `target`, resized to fit."""

    box: Box
    target: Box
    origin: str = field(default="", compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "box", _rounded(self.box))
        object.__setattr__(self, "target", _rounded(self.target))

    def __str__(self) -> str:
        return f"move {self.box} to {self.target}"


Step = Add | Remove | Move
"""Each has an `origin`, such as a script's name and line, with which messages about it begin.

A box may be given as any four numbers, such as a detector's, and a colour as in a step's text.
"""


def parse_step(text: str, origin: str = "") -> Step:
    """One step, in any case and spacing. Coordinates are rounded to whole pixels."""
    words = " ".join(text.replace("\N{MINUS SIGN}", "-").lower().split())
    verb = words.partition(" ")[0]
    try:
        if verb not in _FORMS:
            raise unknown("step", verb, _FORMS)
        if not (match := re.fullmatch(_PATTERNS[verb], words)):
            raise SceneforgeError(f"expected {_FORMS[verb]}")
        if verb == "add":
            return Add(match[1], _box(match[2]), _color(match[3]) if match[3] else None, origin)
        return Remove(_box(match[1]), origin) if verb == "remove" else Move(_box(match[1]), _box(match[2]), origin)
    except SceneforgeError as error:
        raise SceneforgeError(f"{origin}{text.strip()!r}: {error}") from None


def parse_steps(steps: str | Step | Iterable[str | Step], name: str | None = None) -> list[Step]:
    """Steps from values or text, in which a line break or `;` ends one and `#` starts a comment. `name` is its file."""
    parsed: list[Step] = []
    for item in [steps] if isinstance(steps, str | Step) else steps:
        if isinstance(item, Step):
            parsed.append(item)
            continue
        for number, line in enumerate(item.splitlines(), 1):
            # The first alternative keeps the hash of a hexadecimal colour.
            for text in filter(str.strip, re.sub(r"(?i)(colou?r\s+#)|#.*", r"\1", line).split(";")):
                parsed.append(parse_step(text, f"{name}, line {number}: " if name else ""))
    return parsed


def read_script(path: Path) -> list[Step]:
    if len(text := read_text(path, _MOST_CHARACTERS)) > _MOST_CHARACTERS:
        raise SceneforgeError(f"{path}: is longer than {_MOST_CHARACTERS:,} characters")
    if not (steps := parse_steps(text, str(path))):
        raise SceneforgeError(f"{path}: holds no step")
    return steps


def check_step(step: Step, shape: tuple[int, ...], classes: Classes) -> None:
    """Refuse a step that cannot be done on a photo of this shape."""
    try:
        for box in (step.box, step.target) if isinstance(step, Move) else (step.box,):
            if box.width < 0 or box.height < 0:
                raise SceneforgeError(f"box {box} is reversed; give left, top, right, bottom (not width and height)")
            if box.width == 0 or box.height == 0:
                raise SceneforgeError(f"box {box} is empty")
            if box != box.clipped(shape):
                raise SceneforgeError(f"box {box} reaches outside the photo, which is {shape[1]}x{shape[0]}")
        if isinstance(step, Add):
            classes.movable_id(step.name)
            if step.color is not None and (len(step.color) != 3 or not all(0 <= value <= 255 for value in step.color)):
                raise SceneforgeError("a colour is three values from 0 to 255")
    except SceneforgeError as error:
        raise SceneforgeError(f"{step.origin}{str(step)!r}: {error}") from None


def _box(text: str) -> Box:
    return _rounded([float(number) for number in re.findall(_NUMBER, text)])


def _rounded(values: Any) -> Box:
    try:
        box = Box(*map(round, values))
    except OverflowError:
        raise SceneforgeError("a coordinate is too large") from None
    except (TypeError, ValueError):
        raise SceneforgeError(f"a box is four numbers, X0, Y0, X1 and Y1, not {values!r}") from None
    if max(values) <= 1 and any(value % 1 for value in values):
        raise SceneforgeError("a box is in pixels, not in fractions of the photo")
    return box


def _color(text: str) -> tuple[int, int, int]:
    if match := re.fullmatch(rf"(?:rgb)?[(\[]? ?(\d{{1,3}}){_COMMA}(\d{{1,3}}){_COMMA}(\d{{1,3}}) ?[)\]]?", text):
        return int(match[1]), int(match[2]), int(match[3])
    try:
        red, green, blue, *_ = ImageColor.getrgb(
            f"#{text}" if re.fullmatch("[0-9a-f]{6}", text) else text.replace(" ", "")
        )
    except ValueError:
        raise SceneforgeError(f"{text!r} is no colour; give R,G,B from 0 to 255, #RRGGBB or a CSS name") from None
    return red, green, blue
