"""The window round a box that a generator sees, and the hole in it that the generator fills."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.nets import Config
from sceneforge.photo.labels import OUTSIDE, Box, Mask, Pixels

MARGIN_FRACTION = 0.08
MIN_MARGIN = 2


class Framing(Config, frozen=True):
    """A window is `context` times the box and is resized to `size` pixels a side.

    An `aligned` one is stretched so that every box covers the same central square, which makes objects far quicker
    to learn. The other kind is the paper's: a square round the longer side, shifted into the photo.
    """

    size: int
    context: float
    aligned: bool = True


@dataclass(frozen=True)
class Window:
    """The `extent` of a photo round `box`, which may pass the photo's edges.

    `place` is the middle of the box's lower edge, from -1 to 1 across and down the photo.
    """

    box: Box
    extent: Box
    size: int
    place: tuple[float, float] = (0, 0)

    @classmethod
    def around(cls, box: Box, shape: tuple[int, ...], framing: Framing) -> "Window":
        place = (box.x0 + box.x1) / shape[1] - 1, 2 * box.y1 / shape[0] - 1
        if framing.aligned:
            dx, dy = (max(round(side * (framing.context - 1) / 2), MIN_MARGIN) for side in (box.width, box.height))
            return cls(box, box.grown(dx, dy), framing.size, place)
        side = round(max(box.width, box.height) * framing.context) + 2 * MIN_MARGIN
        x, y = (
            int(np.clip((low + high - side) // 2, min(0, limit - side), max(0, limit - side)))
            for low, high, limit in ((box.x0, box.x1, shape[1]), (box.y0, box.y1, shape[0]))
        )
        return cls(box, Box(x, y, x + side, y + side), framing.size, place)

    def local(self, box: Box) -> tuple[slice, slice]:
        """Where a box of the photo lies in what `cut` gives."""
        return box.shifted(-self.extent.x0, -self.extent.y0).clipped((self.extent.height, self.extent.width)).slices

    def cut(self, array: Pixels) -> Pixels:
        """A copy of the window at the photo's resolution. Beyond the photo it holds `OUTSIDE`."""
        inside = self.extent.clipped(array.shape)
        part = np.full((self.extent.height, self.extent.width, *array.shape[2:]), OUTSIDE, np.uint8)
        part[self.local(inside)] = array[inside.slices]
        return part

    def mask(self, box: Box, pixels: Mask | bool = True) -> Mask:
        """A mask of the window that holds `pixels` in `box`."""
        mask = np.zeros((self.extent.height, self.extent.width), bool)
        mask[self.local(box)] = pixels
        return mask

    def shrink(self, part: NDArray[Any]) -> NDArray[Any]:
        """Resize to the generator's size. A mask becomes its coverage, 0 to 255."""
        return resized(part.view(np.uint8) * np.uint8(255) if part.dtype == bool else part, self.size, self.size)

    def shrink_labels(self, part: Pixels) -> NDArray[Any]:
        return cv2.resize(part, (self.size, self.size), interpolation=cv2.INTER_NEAREST_EXACT)

    def grow(self, output: NDArray[Any]) -> NDArray[Any]:
        """Resize a generator's output to the photo's resolution."""
        return resized(output, self.extent.width, self.extent.height, cv2.INTER_CUBIC)

    @property
    def shape_code(self) -> NDArray[np.float32]:
        """What resizing hides: the box's aspect and its size in pixels, as logarithms."""
        width, height = self.box.width, self.box.height
        return np.log(np.array([width / height, np.sqrt(width * height) / 64], np.float32)).clip(-2, 1.5)


def resized(array: NDArray[Any], width: int, height: int, enlarge: int = cv2.INTER_LINEAR) -> NDArray[Any]:
    """Average along an axis that shrinks, and interpolate along one that grows."""
    smaller = min(width, array.shape[1]), min(height, array.shape[0])
    return cv2.resize(cv2.resize(array, smaller, interpolation=cv2.INTER_AREA), (width, height), interpolation=enlarge)


def margin(box: Box) -> tuple[int, int]:
    """How far an edit may reach beyond its box, sideways and vertically, for shadows and blending."""
    return max(MIN_MARGIN, int(box.width * MARGIN_FRACTION)), max(MIN_MARGIN, int(box.height * MARGIN_FRACTION))


def surroundings(window: Window, outline: Mask) -> Mask:
    """An object's pixels with a rim, and with the whole margin round its lowest third, where its shadow falls."""
    dx, dy = margin(window.box)
    feet = outline.copy()
    feet[: window.box.y1 - window.box.height // 3 - window.extent.y0] = False
    rim, shadow = (
        cv2.dilate(mask.view(np.uint8), np.ones((2 * y + 1, 2 * x + 1), np.uint8))
        for mask, x, y in ((outline, dx // 2, dy // 2), (feet, dx, dy))
    )
    return np.logical_or(rim, shadow)
