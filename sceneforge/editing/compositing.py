"""Putting the difference between two renders into an image that the first one explains.

The image is the first render plus a residual: a smooth error of the lighting, and detail. The smooth part carries
over to the edited scene. The detail is kept where it belongs to things that stay, and dropped where it may be the
misfit of something that the edit takes away, such as the rim of an object or of its shadow, which would be a ghost.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.solids import Floats
from sceneforge.tracer import ground_truth, radiance, to_srgb

Pixels = NDArray[np.uint8]
Flags = NDArray[np.bool_]

LEAST_CHANGE = 1.0  # Levels. A pixel keeps its value unless the render changes by this much, there or close by.

_PEDESTAL = 40.0  # The residual scales with the level plus this.
# How far off a right render is, in levels: where flat, on an object, and for each level of contrast or of change.
_FLAT_ERROR, _OBJECT_ERROR, _EDGE_ERROR, _CHANGE_ERROR = 0.7, 2.0, 0.25, 0.06
_GRID_PX = 60  # The width at which the smooth error is estimated.
_NEAR = np.ones((3, 3), np.uint8)


class Compositor:
    """An (H, W, 3) uint8 image with the render of its scene, whose camera has the image's size."""

    def __init__(self, image: Pixels, graph: ParseGraph, threads: int | None = None) -> None:
        self.image, self.graph, self._threads = image, graph, threads
        self.render = self._levels(graph)
        self._mask = ground_truth(graph).mask
        self._residual = (image - self.render) / (self.render + _PEDESTAL)
        self._reach = np.ones((2 * max(round(image.shape[1] / 240), 1) + 1,) * 2, np.uint8)
        self._open_ground = cv2.erode((self._mask == 0).view(np.uint8), self._reach).astype(np.float32)

    def composite(self, edited: ParseGraph) -> Pixels:
        """The image as it would be of `edited`, at the cost of one render."""
        if edited == self.graph:
            return self.image.copy()
        after, mask = self._levels(edited), ground_truth(edited).mask
        difference = after - self.render
        change = cv2.dilate(_strongest(np.abs(difference)), self._reach)
        contrast = _contrast(after)
        staying = _FLAT_ERROR**2 + _OBJECT_ERROR**2 * (mask > 0).astype(np.float32) + np.square(_EDGE_ERROR * contrast)
        leaving = np.square(_CHANGE_ERROR * change) + np.square(_EDGE_ERROR * cv2.dilate(_contrast(difference), _NEAR))
        renewed = self._renewed(edited, mask)
        keep = staying / (staying + leaving) * ~renewed
        smooth = self._smooth_error(keep if edited.camera == self.graph.camera else None)
        smooth *= (mask == 0)[..., None]
        result = after + (after + _PEDESTAL) * (smooth + keep[..., None] * (self._residual - smooth))
        image = self.image.copy()
        touched = (change >= LEAST_CHANGE) | renewed & (edited.camera != self.graph.camera)
        cv2.copyTo(cv2.convertScaleAbs(np.maximum(result, 0)), touched.view(np.uint8), image)
        return image

    def _levels(self, graph: ParseGraph) -> Floats:
        return to_srgb(radiance(graph, threads=self._threads))

    def _renewed(self, edited: ParseGraph, mask: NDArray[np.integer]) -> Flags:
        """The pixels that show another surface than before, and their neighbours."""
        if edited.camera != self.graph.camera:
            return np.ones(mask.shape, np.bool_)
        old = {item.id: item for item in self.graph.objects}
        other = mask != self._mask
        for item in edited.objects:
            if old.get(item.id) != item:
                other |= mask == item.id + 1
        return cv2.dilate(other.view(np.uint8), self._reach).astype(np.bool_)

    def _smooth_error(self, trust: Floats | None) -> Floats:
        """The residual of the open ground, blurred, and filled in where it is not trusted. No trust gives its mean."""
        height, width = self._mask.shape
        grid = min(_GRID_PX, width), max(round(min(_GRID_PX, width) * height / width), 1)
        weight = self._open_ground if trust is None else self._open_ground * trust
        sums = cv2.resize(self._residual * weight[..., None], grid, interpolation=cv2.INTER_AREA)
        weights = cv2.resize(weight, grid, interpolation=cv2.INTER_AREA)[..., None]
        error = np.broadcast_to(sums.sum(axis=(0, 1)) / (weights.sum() + 1e-6), sums.shape)
        for sigma in (8.0, 3.0, 1.2) if trust is not None else ():
            near_sums, near_weights = (cv2.GaussianBlur(part, (0, 0), sigma) for part in (sums, weights))
            error = (near_sums + 0.05 * error) / (near_weights[..., None] + 0.05)
        return cv2.resize(np.ascontiguousarray(error, np.float32), (width, height), interpolation=cv2.INTER_LINEAR)


def _strongest(values: Floats) -> Floats:
    return np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])


def _contrast(values: Floats) -> Floats:
    """The change from one pixel to the next, in the channel where it is largest."""
    return _strongest(cv2.morphologyEx(values, cv2.MORPH_GRADIENT, _NEAR)) / 2
