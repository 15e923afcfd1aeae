"""Setting painted pixels into a photo, at the photo's resolution."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.photo.labels import Box, Mask, Pixels
from sceneforge.photo.windows import Window, margin

_SHADOW = 0.85


def blend(photo: Pixels, box: Box, pixels: Pixels, alpha: NDArray[Any]) -> None:
    """Mix `pixels` into a box of the photo; where `alpha` is 0 it keeps its exact values."""
    weights = np.ascontiguousarray(alpha, np.float32)
    cv2.copyTo(
        cv2.blendLinear(pixels, photo[box.slices], weights, 1 - weights),
        (weights > 0).view(np.uint8),
        photo[box.slices],
    )


def matte(outline: Mask, inset: float) -> NDArray[Any]:
    """An object's opacity. It fades out inside the outline, the more so with `inset`: old background clings there."""
    sigma = max(0.6, outline.size**0.5 / 110)
    soft = cv2.GaussianBlur(outline.astype(np.float32), (0, 0), sigma, borderType=cv2.BORDER_CONSTANT)
    return ((1 + inset) * soft - inset).clip(0, 1) if soft.max() > 0.9 else outline


def fading(core: Box, reach: Box) -> NDArray[Any]:
    """Over `reach`: 1 on `core`, falling smoothly towards 0 at the edge."""

    def ramp(start: int, low: int, high: int, end: int) -> NDArray[Any]:
        share = np.interp(np.arange(start, end), (start - 1, low, high - 0.5, end), (0, 1, 1, 0)).astype(np.float32)
        return share * share * (3 - 2 * share)

    return np.outer(ramp(reach.y0, core.y0, core.y1, reach.y1), ramp(reach.x0, core.x0, core.x1, reach.x1))


def cast_shadow(photo: Pixels, box: Box, outline: Mask) -> None:
    """Darken the ground under an object's lowest parts, fading out within the margin."""
    (dx, dy), top = margin(box), max(box.height - min(box.width, box.height) // 4 - 1, 0)
    feet = cv2.findContours(outline[top:].astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    if not feet:
        return
    window = Window(box, Box(box.x0, box.y0 + top, box.x1, box.y1).grown(dx, dy), 0)
    ground = np.zeros((window.extent.height, window.extent.width), np.float32)
    cv2.fillConvexPoly(ground, cv2.convexHull(np.concatenate(feet)) + np.array([dx, dy + dy // 3], np.int32), _SHADOW)
    contact = cv2.blur(ground, (dx // 2 | 1, dy // 3 | 1))
    soft = np.maximum(contact, cv2.blur(contact, (3 * dx // 2 | 1, dy | 1)))
    reach = window.extent.clipped(photo.shape)
    blend(photo, reach, np.zeros_like(photo[reach.slices]), soft[window.local(reach)])
