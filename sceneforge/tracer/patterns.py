"""Fixed, evenly spread sample points. Neighbouring pixels share them, which is why images have no noise."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
FILTER_SIGMA_PX = 0.416  # The spread of a Blackman-Harris pixel filter of width 1.5.

# The cosine and sine of a part of a quarter turn for each pixel of a packet, in Bayer's order.
_BAYER = np.array([0, 8, 2, 10, 12, 4, 14, 6, 3, 11, 1, 9, 15, 7, 13, 5]) * (math.pi / 32)
LANE_TURNS = np.stack([np.cos(_BAYER), np.sin(_BAYER)])


@cache
def square_points(count: int) -> NDArray[np.float64]:
    """(count, 2) points of the unit square about the origin, one in each row and each column of a fine grid."""
    index = np.arange(count)
    rank = np.argsort(np.argsort((index * GOLDEN_ANGLE / math.tau + 0.5) % 1))
    return (np.stack([index, rank], axis=1) + 0.5) / count - 0.5


@cache
def disc_points(count: int) -> NDArray[np.float64]:
    """(count, 2) points of the disc of unit area, on a sunflower spiral."""
    index = np.arange(count)
    points = np.sqrt((index + 0.5) / count / math.pi) * np.exp(1j * GOLDEN_ANGLE * index)
    points -= points.mean()
    return np.stack([points.real, points.imag], axis=1)


@cache
def pixel_points(count: int) -> NDArray[np.float64]:
    """(count, 2) offsets that follow the pixel filter, in rings of four. The first ring alone has its spread too."""
    ring = np.arange(count // 4)
    radii = np.sqrt(-np.log(1 - (ring + 0.5) / len(ring)))
    radii *= FILTER_SIGMA_PX * np.sqrt(2 / np.mean(radii**2))
    firsts = radii * np.exp(1j * (GOLDEN_ANGLE / 4 * ring + math.atan(0.5)))
    firsts = firsts[np.argsort(abs(radii - FILTER_SIGMA_PX * math.sqrt(2)))]
    points = np.outer(firsts, [1, 1j, -1, -1j]).ravel()
    return np.stack([points.real, points.imag], axis=1)
