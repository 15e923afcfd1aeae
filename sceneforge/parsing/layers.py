"""The two operations of the slim network that need compiled code. Arrays are float32, with channels last.

BLAS would do the convolutions, but its threads fight the renders' for the cores. These release the GIL.
"""

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.compiled import device, kernel
from sceneforge.scene.lanes import WIDTH, load, store
from sceneforge.scene.solids import Floats

Indices = NDArray[np.uint64]

_BLOCK = 8  # Pixels that share each load of a weight.


class Convolution:
    """`weight` is (outputs, inputs, side, side), as in torch. An odd side is padded so that only the stride shrinks."""

    def __init__(self, weight: Floats, bias: Floats, stride: int = 1, dilation: int = 1) -> None:
        self.outputs, self.inputs, self.side, _ = weight.shape
        self.stride, self.dilation = stride, dilation
        rows = np.column_stack([weight.transpose(0, 2, 3, 1).reshape(self.outputs, -1), bias])
        rows = np.pad(rows, ((0, -self.outputs % WIDTH), (0, 0)))
        self._weights = np.ascontiguousarray(rows.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1), np.float32)

    def __call__(self, maps: Floats) -> Floats:
        """Takes (..., H, W, inputs)."""
        *batch, height, width, inputs = maps.shape
        if inputs != self.inputs:
            raise ValueError(f"a layer of {self.inputs} inputs got {inputs}")
        span = self.dilation * (self.side - 1)
        pad = span // 2 * (self.side % 2)
        padded = np.zeros((*batch, height + 2 * pad, width + 2 * pad, inputs), np.float32)
        padded[..., pad : pad + height, pad : pad + width, :] = maps
        places = np.arange(0, padded.size, inputs, dtype=np.uint64).reshape(padded.shape[:-1])
        starts = places[..., : places.shape[-2] - span : self.stride, : places.shape[-1] - span : self.stride]
        y, x, channel = np.indices((self.side, self.side, inputs), sparse=True)
        taps = ((y * places.shape[-1] + x) * self.dilation * inputs + channel).astype(np.uint64)
        blocks = np.append(starts, np.zeros(-starts.size % _BLOCK, np.uint64))
        result = np.empty((len(blocks), len(self._weights) * WIDTH), np.float32)
        _convolve(padded.ravel(), blocks, taps.ravel(), self._weights, result)
        return result[: starts.size, : self.outputs].reshape(*starts.shape, self.outputs)


@device
def _convolve_block(values: Floats, starts: Indices, taps: Indices, weights: Floats, out: Floats, at: int) -> None:
    v0, v1, v2, v3 = values[starts[0] :], values[starts[1] :], values[starts[2] :], values[starts[3] :]
    v4, v5, v6, v7 = values[starts[4] :], values[starts[5] :], values[starts[6] :], values[starts[7] :]
    a = b = c = d = e = f = g = h = load(weights, len(taps) * WIDTH)
    for k in range(len(taps)):
        weight, tap = load(weights, k * WIDTH), taps[k]
        a, b, c, d = a + weight * v0[tap], b + weight * v1[tap], c + weight * v2[tap], d + weight * v3[tap]
        e, f, g, h = e + weight * v4[tap], f + weight * v5[tap], g + weight * v6[tap], h + weight * v7[tap]
    for row, total in enumerate((a, b, c, d, e, f, g, h)):
        store(out[row], at, total)


@kernel
def _convolve(values: Floats, starts: Indices, taps: Indices, weights: Floats, result: Floats) -> None:
    """Output pixel i reads `values[starts[i] + taps]`. Each group of weights ends with its biases."""
    for group in range(len(weights)):
        for i in range(0, len(starts), _BLOCK):
            _convolve_block(values, starts[i:], taps, weights[group], result[i:], group * WIDTH)


def roi_align(image: Floats, boxes: Floats, side: int, samples: int = 1) -> Floats:
    """torchvision's, as (n, side, side, channels), for xyxy boxes in which pixel centres are whole numbers."""
    result = np.zeros((len(boxes), side, side, image.shape[2]), np.float32)
    _sample(np.ascontiguousarray(image), np.ascontiguousarray(boxes, np.float32), samples, result)
    return result


@device
def _neighbours(place: float, size: int) -> tuple[int, int, float, float]:
    """The two pixels on either side of `place` and their weights, which are 0 a pixel or more outside."""
    if not -1 <= place <= size:
        return 0, 0, 0.0, 0.0
    place = min(max(place, 0), size - 1)
    low = int(place)
    return low, min(low + 1, size - 1), low + 1 - place, place - low


@kernel
def _sample(image: Floats, boxes: Floats, samples: int, result: Floats) -> None:
    count, share = result.shape[1] * samples, 1 / (samples * samples)
    for n in range(len(boxes)):
        left, top, width, height = boxes[n, 0], boxes[n, 1], boxes[n, 2] - boxes[n, 0], boxes[n, 3] - boxes[n, 1]
        for i in range(count):
            y0, y1, upper, lower = _neighbours(top + (i + 0.5) * height / count, image.shape[0])
            for j in range(count):
                x0, x1, first, second = _neighbours(left + (j + 0.5) * width / count, image.shape[1])
                for c in range(image.shape[2]):
                    above = first * image[y0, x0, c] + second * image[y0, x1, c]
                    below = first * image[y1, x0, c] + second * image[y1, x1, c]
                    result[n, i // samples, j // samples, c] += (upper * above + lower * below) * share
