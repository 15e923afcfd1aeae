"""What is known exactly about one rendered scene."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray


class GroundTruth(Struct, frozen=True):
    """Labels for a scene of n objects at H x W pixels. Rows follow the order of the graph's objects.

    A box is [x, y, width, height] in whole pixels, and all zeros for an object with no pixel.
    """

    mask: NDArray[np.uint8] | NDArray[np.uint16]  # (H, W): 0 is background, else the object's id + 1.
    boxes: NDArray[np.int32]  # (n, 4): round the visible pixels.
    amodal_boxes: NDArray[np.int32]  # (n, 4): round the pixels of the image that the object would cover alone.
    areas: NDArray[np.int32]  # (n,): the number of visible pixels.
    visible_fractions: NDArray[np.float64]  # (n,): visible pixels over those that it would cover alone.
    depth: NDArray[np.float32] | None = None  # (H, W): along the camera's axis; infinity for the sky.
    normals: NDArray[np.float32] | None = None  # (H, W, 3): unit, in the world frame; zero for the sky.
    amodal_masks: NDArray[np.bool_] | None = None  # (n, H, W)
