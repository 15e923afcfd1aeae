"""Bringing an image of any size to the scale at which the parser works."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.scene.camera import Camera

Image = NDArray[np.uint8]

_WIDEST = 640
_TALLEST = 3  # In widths. A taller image is squeezed, and so goes unexplained.


def working_size(camera: Camera, size: Sequence[int]) -> tuple[int, int]:
    """An image's `size` scaled to the width of the nominal camera, whose horizontal field of view it shares."""
    width = min(camera.size[0], _WIDEST)
    return width, min(max(round(size[1] * width / size[0]), 1), _TALLEST * width)


def resized(image: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
    if image.shape[1::-1] == size:
        return image
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA if size[0] < image.shape[1] else cv2.INTER_CUBIC)


def checked(image: Any) -> Image:
    """Refuse anything but the pixels of a colour image."""
    image = np.asarray(image)
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise SceneforgeError(f"an image to parse is uint8 of shape (H, W, 3), not {image.dtype} {image.shape}")
    return np.ascontiguousarray(image)
