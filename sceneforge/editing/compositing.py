"""Putting the difference between two renders into an image that the first one explains.

The image is the first render plus a residual: a smooth error of the lighting, and detail. The smooth part carries
over to the edited scene. The detail is kept where it belongs to things that stay, and dropped where it may be the
misfit of something that the edit takes away, such as the rim of an object or of its shadow, which would be a ghost.
"""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.editing.operations import changed_ids
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.solids import Floats
from sceneforge.tracer import ground_truth, radiance, to_srgb

Pixels = NDArray[np.uint8]

LEAST_CHANGE = 1.0  # Levels. A pixel keeps its value unless the render changes by this much, there or close by.

_PEDESTAL = 40.0  # The residual scales with the level plus this.
# How far off a right render is, in levels: where flat, on an object, and for each level of contrast or of change.
_FLAT_ERROR, _OBJECT_ERROR, _EDGE_ERROR, _CHANGE_ERROR = 0.7, 2.1, 0.25, 0.06
_GRID_PX = 60  # The width at which the smooth error is estimated.
_BLURS, _PRIOR = (8.0, 3.0, 1.2), 0.05  # In cells. Each wider blur has this weight in the next.
_LEAST_GROUND_PX = 500
_NEAR = np.ones((3, 3), np.uint8)


class Compositor:
    """An (H, W, 3) uint8 image with the render of its scene, whose camera has the image's size."""

    def __init__(self, image: Pixels, graph: ParseGraph, threads: int | None = None) -> None:
        self.image, self.graph, self._threads = image, graph, threads
        self.render, self._mask = self._levels(graph), ground_truth(graph).mask
        height, width = self._mask.shape
        self._reach = np.ones((2 * max(round(width / 240), 1) + 1,) * 2, np.uint8)
        self._grid = min(_GRID_PX, width), max(round(min(_GRID_PX, width) * height / width), 1)
        self._residual = (image - self.render) / (self.render + _PEDESTAL)
        ground = cv2.erode((self._mask == 0).view(np.uint8), self._reach)
        self._cell_sums = self._cells(self._residual * ground[..., None])
        self._cell_weights = self._cells(ground.astype(np.float32))
        self._grain = _grain(image - self.render, ground.astype(np.bool_))

    def composite(self, edited: ParseGraph) -> Pixels:
        """The image as it would be of `edited`, at the cost of one render."""
        image, same_view = self.image.copy(), edited.camera == self.graph.camera
        if edited == self.graph:
            return image
        after, mask = self._levels(edited), ground_truth(edited).mask
        difference = _strongest(cv2.absdiff(after, self.render))
        change = cv2.dilate(difference, self._reach)
        keep = np.zeros_like(change)
        if same_view:
            contrast = _contrast(cv2.cvtColor(after, cv2.COLOR_RGB2GRAY))
            staying = np.where(mask, np.float32(_OBJECT_ERROR**2), _FLAT_ERROR**2) + np.square(_EDGE_ERROR * contrast)
            rim = cv2.dilate(_contrast(difference), _NEAR)
            leaving = np.square(_CHANGE_ERROR * change) + np.square(_EDGE_ERROR * rim)
            keep = staying / (staying + leaving) * ~self._renewed(edited, mask)
        smooth = self._smooth_error(keep if same_view else None)
        residual = cv2.blendLinear(self._residual, smooth, keep, 1 - keep)
        if self._grain is not None:  # What is dropped with the detail would leave a smooth patch in a noisy image.
            after += cv2.multiply(self._grain, cv2.merge([cv2.sqrt(1 - keep * keep)] * 3))
        cv2.accumulateProduct(after + _PEDESTAL, residual, after)
        touched = (change >= LEAST_CHANGE) | (not same_view)
        cv2.copyTo(cv2.convertScaleAbs(np.maximum(after, 0, out=after)), touched.view(np.uint8), image)
        return image

    def _levels(self, graph: ParseGraph) -> Floats:
        return to_srgb(radiance(graph, threads=self._threads))

    def _cells(self, values: Any) -> Any:
        return cv2.resize(values, self._grid, interpolation=cv2.INTER_AREA)

    def _renewed(self, edited: ParseGraph, mask: NDArray[Any]) -> NDArray[np.bool_]:
        """The pixels that show another surface than before, and their neighbours."""
        other = mask != self._mask
        for number in changed_ids(self.graph, edited):
            other |= mask == number + 1
        return cv2.dilate(other.view(np.uint8), self._reach).astype(np.bool_)

    def _smooth_error(self, trust: Any) -> Any:
        """The residual of the open ground, blurred, and filled in where it is not trusted. No trust gives its mean."""
        share = np.ones_like(self._cell_weights) if trust is None else self._cells(trust) ** 4
        sums, weights = self._cell_sums * share[..., None], self._cell_weights * share
        error = np.broadcast_to(sums.sum(axis=(0, 1)) / (weights.sum() + 1e-6), sums.shape)
        for sigma in () if trust is None else _BLURS:
            near_sums, near_weights = (cv2.GaussianBlur(part, (0, 0), sigma) for part in (sums, weights))
            error = (near_sums + _PRIOR * error) / (near_weights[..., None] + _PRIOR)
        return cv2.resize(np.ascontiguousarray(error, np.float32), self._mask.shape[::-1])


def _grain(errors: Floats, ground: NDArray[np.bool_]) -> Any:
    """Noise like the image's own, less what rounding adds anyway: its ground's fine detail, shuffled. None if faint."""
    detail = (errors - cv2.blur(errors, (5, 5)))[ground]
    if len(detail) < _LEAST_GROUND_PX:
        return None
    limit = 4.5 * np.median(np.abs(detail[::7]))  # Three standard deviations, whatever the edges of shadows add.
    detail = detail.clip(-limit, limit)
    if (variance := float(detail.var())) < 1.5 / 12:
        return None
    drawn = np.random.default_rng(0).integers(len(detail), size=ground.shape)
    return detail.take(drawn, axis=0) * np.float32(math.sqrt(1 - 1 / 12 / variance))


def _strongest(values: Any) -> Any:
    red, green, blue = cv2.split(values)
    return cv2.max(cv2.max(red, green), blue)


def _contrast(values: Any) -> Any:
    """The change from one pixel to the next."""
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, _NEAR) / 2
