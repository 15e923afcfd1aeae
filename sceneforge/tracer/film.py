"""From linear radiance to sRGB."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.compiled import kernel
from sceneforge.scene.lanes import WIDTH, load, maximum, minimum, sqrt, store, where
from sceneforge.scene.solids import Floats

_TOE = 0.0031308
# The curve's power law is a low polynomial of the fourth root, to within 0.002 of a level.
_ROOTS = np.linspace(_TOE**0.25, 1, 64)
_C5, _C4, _C3, _C2, _C1, _C0 = map(float, np.polyfit(_ROOTS, 255 * (1.055 * _ROOTS ** (4 / 2.4) - 0.055), 5))


@kernel
def encode_srgb(values: Floats) -> None:
    """Turn a flat array of whole lanes from radiance into sRGB levels from 0 to 255, in place."""
    for i in range(0, len(values), WIDTH):
        linear = minimum(maximum(load(values, i), 0), 1)
        r = sqrt(sqrt(linear))
        curve = ((((_C5 * r + _C4) * r + _C3) * r + _C2) * r + _C1) * r + _C0
        store(values, i, where(linear > _TOE, minimum(curve, 255), linear * (255 * 12.92)))


@kernel
def cut_out(film: Floats, left: int, top: int, image: NDArray[Any], offset: np.float32) -> None:
    """Copy the part of a (rows, columns, 4) film that starts at (`left`, `top`). An `offset` of 0.5 rounds to bytes."""
    for y in range(image.shape[0]):
        source, target = film[top + y, left:].ravel(), image[y].ravel()
        for x in range(image.shape[1]):
            for channel in range(3):
                target[np.uint64(3 * x + channel)] = source[np.uint64(4 * x + channel)] + offset
