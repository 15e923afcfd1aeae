"""Measures of agreement between images, and between sets of objects."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


def psnr(a: NDArray[np.generic], b: NDArray[np.generic], where: NDArray[np.bool_] | None = None) -> float:
    """Peak signal-to-noise ratio in dB of two (H, W, 3) images in 0..255, over the pixels in `where` or all."""
    error = np.square(a.astype(np.float32) - b.astype(np.float32))
    mean = float((error if where is None else error[where]).mean(dtype=np.float64))
    return 10 * math.log10(255**2 / mean) if mean else math.inf


def ssim(a: NDArray[np.generic], b: NDArray[np.generic]) -> float:
    """Structural similarity of two (H, W, 3) images in 0..255: scikit-image's, with its 7-pixel window."""
    from skimage.metrics import structural_similarity

    return float(structural_similarity(a, b, channel_axis=-1, data_range=255))


def average_precision(confidences: ArrayLike, hits: ArrayLike, positives: int) -> float:
    """The area, 0 to 1, under the uninterpolated precision-recall curve of predictions that seek `positives` things."""
    from sklearn.metrics import average_precision_score

    if not (found := np.count_nonzero(hits)):
        return 0.0 if positives else math.nan
    return float(average_precision_score(hits, confidences) * found / positives)
