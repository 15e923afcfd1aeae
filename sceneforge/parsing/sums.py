"""The sums over pixels that fitting needs.

BLAS would do them, but its threads fight the renders' for the cores, and its rounding depends on their number.
"""

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.compiled import device, kernel
from sceneforge.scene.lanes import WIDTH, Lanes, lane, lanes, load
from sceneforge.scene.solids import Floats

_BLOCK = 64 * WIDTH  # So much of every row stays in the cache.


def products(a: NDArray[np.floating], b: NDArray[np.floating]) -> NDArray[np.float64]:
    """The dot product of each `a[i]` with each `b[j]`, whatever the shape of these."""
    result = np.zeros((len(a), len(b)))
    if a.size and b.size:
        left, right = (np.ascontiguousarray(x, np.float32).reshape(len(x), -1) for x in (a, b))
        _add_products(left, right, result)
    return result


def mean_square(errors: Floats) -> Floats:
    """The mean over the last axis, of three channels, of their squares."""
    result = np.empty(errors.shape[:-1], np.float32)
    _mean_squares(np.ascontiguousarray(errors, np.float32).ravel(), result.ravel())
    return result


@device
def _total(values: Lanes) -> float:
    total = 0.0
    for index in range(WIDTH):
        total += lane(values, index)
    return total


@kernel
def _add_products(a: Floats, b: Floats, result: NDArray[np.float64]) -> None:
    whole = a.shape[1] - a.shape[1] % WIDTH
    for start in range(0, whole, _BLOCK):
        for i in range(len(a)):
            for j in range(len(b)):
                left, right, total = a[i], b[j], lanes(0)
                for k in range(start, min(start + _BLOCK, whole), WIDTH):
                    total += load(left, k) * load(right, k)
                result[i, j] += _total(total)
    for i in range(len(a)):
        for j in range(len(b)):
            for k in range(whole, a.shape[1]):
                result[i, j] += a[i, k] * b[j, k]


@kernel
def _mean_squares(values: Floats, result: Floats) -> None:
    for i in range(len(result)):
        red, green, blue = values[np.uint64(3 * i)], values[np.uint64(3 * i + 1)], values[np.uint64(3 * i + 2)]
        result[i] = (red * red + green * green + blue * blue) * np.float32(1 / 3)
