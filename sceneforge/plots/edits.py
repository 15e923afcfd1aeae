"""Before, after and the difference."""

import math
from collections.abc import Sequence
from textwrap import shorten

import numpy as np

from sceneforge.errors import SceneforgeError
from sceneforge.plots.sheets import Pixels, contact_sheet, fitted, resized

Compared = tuple[Pixels, Pixels, str]  # Before, after, and the step.

_SHEET_WIDTH, _LARGEST_SIDE = 1920, 640
_RAMP = np.array([(0, 0, 0), (45, 30, 110), (175, 50, 115), (250, 150, 60), (255, 250, 200)])


def difference_picture(before: Pixels, after: Pixels) -> Pixels:
    """Black where a pixel is exactly the same. The colours follow the logarithm, so one level of change shows."""
    if before.shape != after.shape:
        sizes = (f"{image.shape[1]}x{image.shape[0]}" for image in (before, after))
        raise SceneforgeError("images of {} and {} pixels cannot be compared".format(*sizes))
    heat = np.log1p(np.arange(256)) / math.log(256) * (len(_RAMP) - 1)
    colours = np.stack([np.interp(heat, range(len(_RAMP)), channel) for channel in _RAMP.T], axis=1).astype(np.uint8)
    return colours[np.abs(after.astype(np.int16) - before).max(axis=2)]


def edit_sheet(edits: Sequence[Compared], columns: int | None = None) -> Pixels:
    """Three pictures for each edit, with `columns` edits in a row."""
    columns = min(columns or math.ceil(math.sqrt(len(edits) / 4)), len(edits))
    side, tiles, captions = int(np.clip(_SHEET_WIDTH // (3 * columns), 96, _LARGEST_SIDE)), [], []
    for before, after, step in edits:
        longer = max(before.shape[:2])
        size = fitted(before.shape[1::-1], min(side, longer * max(240 // longer, 1)))
        difference = difference_picture(before, after)
        tiles += [resized(image, size) for image in (before, after, difference)]
        captions += [
            "before",
            shorten(step, max(size[0] // 6, 16), placeholder="...") or "after",
            f"{difference.any(axis=2).mean():.1%} of the pixels differ",
        ]
    return contact_sheet(tiles, captions, 3 * columns)
