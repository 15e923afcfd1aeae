"""Measures of agreement between images."""

import math

import numpy as np
from numpy.typing import NDArray


def psnr(a: NDArray[np.generic], b: NDArray[np.generic], where: NDArray[np.bool_] | None = None) -> float:
    """Peak signal-to-noise ratio in dB of two (H, W, 3) images in 0..255, over the pixels in `where` or all."""
    error = np.square(a.astype(np.float32) - b.astype(np.float32))
    mean = float((error if where is None else error[where]).mean(dtype=np.float64))
    return 10 * math.log10(255**2 / mean) if mean else math.inf


def ssim(a: NDArray[np.generic], b: NDArray[np.generic]) -> float:
    """Structural similarity of two (H, W, 3) images in 0..255: scikit-image's, with its 7-pixel window."""
    from skimage.metrics import structural_similarity

    return float(structural_similarity(a, b, channel_axis=-1, data_range=255))
