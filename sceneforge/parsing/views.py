"""The image at one resolution, and a scene's render beside it."""

from collections.abc import Collection
from typing import Any

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.parsing.frames import Image, resized
from sceneforge.parsing.sums import mean_square
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.solids import Floats
from sceneforge.scene.truth import GroundTruth
from sceneforge.tracer import Quality, ground_truth, radiance, to_srgb
from sceneforge.tracer.render import Window

SKETCH = Quality(8, 8, 16, 16, 4, 8, 1)  # Enough for derivatives.
STUDY = Quality(16, 12, 32, 32, 8, 16, 1)  # Enough to tell hypotheses apart.

_FLAT_ERROR = 3.0  # The levels by which a right scene's render is off where the image is flat,
_EDGE_ERROR = 0.25  # and the share of the image's gradient by which it is off at an edge.


class View:
    """The image, at most `width` pixels wide. Scenes of any image size are rendered to match."""

    def __init__(self, image: Image, width: int) -> None:
        width = min(width, image.shape[1])
        self.size = width, max(round(image.shape[0] * width / image.shape[1]), 1)
        huge = image.shape[1] > 4 * width  # Not worth its memory in floating point.
        self.target: Floats = resized((resized(image, self.size) if huge else image).astype(np.float32), self.size)
        self._contrast = (
            mean_square(np.asarray(cv2.morphologyEx(self.target, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)))) / 4
        )
        self._variance = self.variance(_EDGE_ERROR)

    def variance(self, edge_error: float) -> Floats:
        """The squared error to expect of each pixel, if edges are off by this share of the image's gradient."""
        return np.asarray(self._contrast * edge_error**2 + _FLAT_ERROR**2, np.float32)

    def framed(self, graph: ParseGraph) -> ParseGraph:
        return replace(graph, camera=graph.camera.resized(self.size))

    def render(
        self, graph: ParseGraph, quality: Quality | str, window: Window | None = None, threads: int | None = 1
    ) -> Floats:
        return to_srgb(radiance(self.framed(graph), quality, window=window, threads=threads))

    def labels(self, graph: ParseGraph, depth: bool = False) -> GroundTruth:
        """The scene's ground truth, with each object's index plus one in the mask."""
        objects = tuple(replace(item, id=index) for index, item in enumerate(graph.objects))
        return ground_truth(replace(self.framed(graph), objects=objects), depth=depth)

    def surprise(self, render: Floats, window: Window | None = None) -> Floats:
        """Each pixel's cost, a Cauchy likelihood's: about 0.3 under a right scene and 3 under a wrong one."""
        part = crop(window)
        return np.log1p(mean_square(self.target[part] - render) / self._variance[part])

    def window(self, graph: ParseGraph, objects: list[SceneObject], margin: float) -> Window | None:
        """The pixels within `margin` times the objects' half extents of their centres, if any."""
        camera = graph.camera.resized(self.size)
        projected = camera.project([item.position for item in objects])
        reach = margin * camera.focal_px * np.array([max(item.half_extents) for item in objects])
        reach = (reach / np.maximum(projected[:, 2], 1e-3))[:, None] + 2
        left, top = (projected[:, :2] - reach).min(axis=0).clip(0, self.size).astype(int).tolist()
        right, bottom = (projected[:, :2] + reach).max(axis=0).clip(0, self.size).astype(int).tolist()
        return (left, top, right - left, bottom - top) if right > left and bottom > top else None


class Vignette(View):
    """A view for changing one place of a crowd. The objects `left_out` stay as in `render`, the image of `graph`."""

    def __init__(self, view: View, graph: ParseGraph, render: Floats, left_out: Collection[int]) -> None:
        vars(self).update(vars(view))
        self._graph, self._render, self._left_out = graph, render, left_out
        self._rest: dict[Quality | str, Floats] = {}  # What the others add to the image.

    def render(
        self, graph: ParseGraph, quality: Quality | str, window: Window | None = None, threads: int | None = 1
    ) -> Floats:
        if quality not in self._rest:
            self._rest[quality] = resized(self._render, self.size) - super().render(self._thinned(self._graph), quality)
        return self._rest[quality][crop(window)] + super().render(self._thinned(graph), quality, window, threads)

    def _thinned(self, graph: ParseGraph) -> ParseGraph:
        return replace(graph, objects=tuple(item for item in graph.objects if item.id not in self._left_out))


def misfits(owners: NDArray[Any], surprise: Floats, count: int) -> list[float]:
    """The mean surprise on and just round each of the `count` objects of a mask; large for one that is out of sight."""
    owners = np.where(owners, owners, cv2.dilate(owners, np.ones((3, 3), np.uint8))).ravel()
    totals, areas = np.bincount(owners, surprise.ravel(), count + 1), np.bincount(owners, None, count + 1)
    return ((totals[1:] + 30) / (areas[1:] + 10)).tolist()


def crop(window: Window | None) -> tuple[slice, ...]:
    return (slice(window[1], window[1] + window[3]), slice(window[0], window[0] + window[2])) if window else ()
