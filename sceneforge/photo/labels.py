"""Classes, label maps and the objects in them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from sceneforge.errors import SceneforgeError, unknown

Pixels = NDArray[np.uint8]
Mask = NDArray[np.bool_]
OUTSIDE = 255
"""The label of a pixel beyond the photo's edge, so there are at most 255 classes."""


class Box(NamedTuple):
    """The pixels x0 <= x < x1 and y0 <= y < y1, from the top left corner."""

    x0: int
    y0: int
    x1: int
    y1: int

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @property
    def width(self) -> int:
        return self.x1 - self.x0

    @property
    def height(self) -> int:
        return self.y1 - self.y0

    @property
    def aspect(self) -> float:
        """The logarithm of width over height."""
        return math.log(self.width / self.height)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y0, self.y1), slice(self.x0, self.x1)

    def shifted(self, dx: int, dy: int) -> "Box":
        return Box(self.x0 + dx, self.y0 + dy, self.x1 + dx, self.y1 + dy)

    def grown(self, dx: int, dy: int) -> "Box":
        return Box(self.x0 - dx, self.y0 - dy, self.x1 + dx, self.y1 + dy)

    def clipped(self, shape: tuple[int, ...]) -> "Box":
        """The part inside an array of this shape."""
        return Box(*(min(max(value, 0), shape[1 - axis % 2]) for axis, value in enumerate(self)))


@dataclass(frozen=True)
class Classes:
    """What the values of a label map mean: `names` by id, the `movable` ones, and the one for unlabelled pixels."""

    names: tuple[str, ...]
    movable: tuple[str, ...]
    unlabelled: str | None = None

    def movable_id(self, name: str) -> int:
        ids = {movable.casefold(): self.names.index(movable) for movable in self.movable}
        if name.casefold() not in ids:
            raise unknown("object class", name, self.movable)
        return ids[name.casefold()]

    @property
    def is_movable(self) -> Mask:
        """Indexed by label."""
        return np.array([name in self.movable for name in self.names] + [False] * (256 - len(self.names)))

    @property
    def is_labelled(self) -> Mask:
        """Indexed by label."""
        return np.array([name != self.unlabelled for name in self.names] + [False] * (256 - len(self.names)))

    @property
    def is_background(self) -> Mask:
        """Indexed by label: the labelled classes that cannot move, or else the unlabelled one."""
        named = self.is_labelled & ~self.is_movable
        return named if named.any() else ~self.is_movable & (np.arange(256) < len(self.names))


@dataclass(frozen=True)
class Thing:
    """One object: its class, its box, and its pixels within the box."""

    label: int
    box: Box
    mask: Mask

    def is_whole(self, shape: tuple[int, ...]) -> bool:
        """Whether it is clear of the photo's edges, and not so wide that it is likely a row of objects."""
        rim = self.box.grown(1, 1)
        return rim == rim.clipped(shape) and self.box.width < 2.6 * self.box.height


def find_things(
    labels: Pixels, classes: Classes, instances: NDArray[Any] | None = None, min_side: int = 1
) -> Iterator[Thing]:
    """Each movable object. Without `instances` (0 marks a crowd), an object is a connected part of a class."""
    for label in np.flatnonzero(classes.is_movable[: len(classes.names)] & np.isin(range(len(classes.names)), labels)):
        here = labels == label
        parts = cv2.connectedComponents(here.view(np.uint8))[1] if instances is None else np.where(here, instances, 0)
        for part, found in enumerate(ndimage.find_objects(parts), 1):
            if found is not None:
                box = Box(found[1].start, found[0].start, found[1].stop, found[0].stop)
                if min(box.width, box.height) >= min_side:
                    yield Thing(int(label), box, parts[found] == part)


def read_ids(path: Path | str) -> NDArray[Any]:
    """The stored numbers of a lossless image: grey values, palette indices or colour channels."""
    try:
        with Image.open(path, formats=("PNG", "BMP", "TIFF", "GIF", "PPM")) as image:
            return np.array(image)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or "is not a label map in a lossless format such as PNG"
        raise SceneforgeError(f"{path}: {cause}") from None


def checked_labels(ids: NDArray[Any], classes: Classes, name: object, shape: tuple[int, ...] | None = None) -> Pixels:
    """`ids` as a label map of these classes, for a photo of this shape."""
    if ids.ndim == 3 and ids.shape[2] > 1:  # Editors save grey maps as RGB, or add an alpha channel.
        if ids.shape[2] > 2 and (ids[..., 1:3] != ids[..., :1]).any():
            raise SceneforgeError(f"{name}: is in colour; a label map holds one class id for each pixel")
        ids = ids[..., 0]
    if ids.ndim != 2 or ids.dtype.kind not in "biu" or not ids.size:
        raise SceneforgeError(f"{name}: a label map is an (H, W) array of integers, not {ids.dtype} {ids.shape}")
    if shape is not None and ids.shape != shape[:2]:
        raise SceneforgeError(f"{name}: is {ids.shape[1]}x{ids.shape[0]}, but the photo is {shape[1]}x{shape[0]}")
    count = len(classes.names)
    if classes.unlabelled is not None and ids.max() == 255:  # The usual mark of a pixel to ignore.
        ids = np.where(ids == 255, classes.names.index(classes.unlabelled), ids)
    if ids.min() < 0 or ids.max() >= count:
        y, x = np.argwhere((ids < 0) | (ids >= count))[0]
        raise SceneforgeError(f"{name}: pixel {x},{y} has id {ids[y, x]}, but the classes run from 0 to {count - 1}")
    return ids.astype(np.uint8)


def label_colors(labels: Pixels) -> Pixels:
    """A picture of a label map, (H, W, 3), in which each id always has the same colour."""
    ids = np.arange(256)
    hsv = np.stack([(105 + ids * 69) % 180, 110 + ids % 3 * 50, 235 - ids % 4 * 40], 1).astype(np.uint8)
    return np.asarray(cv2.cvtColor(hsv[None], cv2.COLOR_HSV2RGB)[0], np.uint8)[labels]


def ground_under(labels: Pixels, box: Box) -> int:
    """The commonest label in the row below the box."""
    return int(np.bincount(labels[min(box.y1, len(labels) - 1), box.x0 : box.x1]).argmax())
