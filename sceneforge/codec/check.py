"""Whether a scene's render shows what an image shows. One small wrong object hardly moves PSNR, so we look locally.

The thresholds lie between the worst right scene and the best wrong one on 80 real CLEVR images.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.metrics import psnr
from sceneforge.parsing.frames import Image, resized
from sceneforge.parsing.views import STUDY, View, crop
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.tracer.render import Window

_WIDTH_PX = 480  # A wider image is shrunk, but its smallest objects keep an ample half extent.
_AMPLE_HALF_PX, _THUMBNAIL_HALF_PX, _LEAST_HALF_PX = 15, 6.5, 3.0
# A pixel is wrong beyond so many levels. Metal mirrors more than the tracer models, and throws light round itself.
_WRONG, _WRONG_ON_METAL, _BRIGHTER_NEAR_METAL, _GLARING = 10, 24, 64, 40
_METAL_REACH = 1 / 16  # In image widths.
_PATCH_SIDE, _PATCH_SHARE = 0.67, 0.7  # The side is in half extents of the vocabulary's smallest size.
_SPECK_SIDE, _SPECK_PIXELS = 11, 10
_CLIP, _MISFIT, _SUSPECT = 16, 4.5, 1.0  # In levels: of one pixel, and of the mean over an object.
_MOST_SUSPECTS, _LEAST_PIXELS = 3, 3
_RIVAL_MARGIN, _THUMBNAIL_RIVAL_MARGIN = 0.95, 1.02  # A rival wins below this share of an object's own error.
_NEIGHBOURS = np.ones((3, 3), np.uint8)


def shortfall(image: Image, render: Image, graph: ParseGraph, min_psnr: float) -> str | None:
    """Why `render`, the image of `graph`, must not stand for `image`; None if it may."""
    if (db := psnr(image, render)) < min_psnr:
        return too_far(db, min_psnr)
    width, (thinnest, shortest) = image.shape[1], _smallest_px(graph)
    if shortest < _LEAST_HALF_PX:
        return "the image is too small to be sure that no object is missed"
    view = View(image, max(_WIDTH_PX, round(width * _AMPLE_HALF_PX / thinnest)))
    thumbnail = shortest < _THUMBNAIL_HALF_PX
    if thumbnail:  # Its edges may be off by only half a pixel, and each object must beat its rivals.
        image, render = (np.asarray(cv2.resize(each, None, fx=2, fy=2), np.uint8) for each in (image, render))
    compared = View(image, image.shape[1]) if thumbnail else view
    image, render = resized(image, compared.size), resized(render, compared.size)
    brighter, darker = _excess(image, render), _excess(render, image)
    labels = compared.labels(graph)
    if place := _unexplained(brighter, darker, labels.mask, compared.framed(graph)):
        column, row = (round(part * width / compared.size[0]) for part in place)
        return f"the nearest scene does not explain what is at column {column}, row {row}"
    errors = np.minimum(np.maximum(brighter, darker), _CLIP)
    misfits = np.bincount(labels.mask.ravel(), errors.ravel(), len(graph.objects) + 1)[1:] / labels.areas.clip(1)
    misfits[labels.areas < _LEAST_PIXELS] = math.inf  # Nothing shows that it is there.
    margin = _THUMBNAIL_RIVAL_MARGIN if thumbnail else _RIVAL_MARGIN
    for rank, index in enumerate(np.argsort(-misfits)):
        suspect = thumbnail or (rank < _MOST_SUSPECTS and misfits[index] > _SUSPECT)
        if misfits[index] > _MISFIT or (suspect and _is_beaten(view, graph, index, margin)):
            return f"the nearest scene's {graph.objects[index].label} does not match the image"
    return None


def too_far(db: float, min_psnr: float) -> str:
    return f"the nearest scene reaches {db:.1f} dB, below {min_psnr:g}"


def _smallest_px(graph: ParseGraph) -> tuple[float, float]:
    """The least half width and half length that the vocabulary allows an object, in pixels at the camera's target."""
    halves = np.sort([graph.vocabulary.half_extents(size) for size in graph.vocabulary.sizes]).min(axis=0)
    _, width, length = halves * graph.camera.focal_px / math.dist(graph.camera.position, graph.camera.target)
    return float(width), float(length)


def _excess(first: Image, second: Image) -> Image:
    """By how many levels `first` is brighter in any channel, if edges may be off by a pixel."""
    above = cv2.subtract(first, cv2.dilate(second, _NEIGHBOURS))
    red, green, blue = cv2.split(cv2.max(above, cv2.subtract(cv2.erode(first, _NEIGHBOURS), second)))
    return np.maximum(np.maximum(red, green), blue)


def _unexplained(
    brighter: Image, darker: Image, mask: NDArray[np.integer], graph: ParseGraph
) -> tuple[int, int] | None:
    """The column and row of a patch that is wrong throughout, or of a speck or a stroke that is glaringly wrong."""
    vocabulary, camera = graph.vocabulary, graph.camera
    metallic = [vocabulary.materials[item.material].metallic > 0 for item in graph.objects]
    metal = np.array([False, *metallic], np.uint8)[mask]
    near = cv2.dilate(metal, np.ones((2 * round(_METAL_REACH * camera.size[0]) + 1,) * 2, np.uint8))
    wrong = darker > np.where(metal, _WRONG_ON_METAL, _WRONG)
    wrong |= brighter > np.where(near, _BRIGHTER_NEAR_METAL, _WRONG)
    glaring = wrong & (np.maximum(brighter, darker) > _GLARING) & (cv2.dilate(metal, _NEIGHBOURS) == 0)
    side = min(max(round(_PATCH_SIDE * _smallest_px(graph)[0]), 4), _SPECK_SIDE)
    for pixels, reach, most in ((wrong, side, _PATCH_SHARE * side**2), (glaring, _SPECK_SIDE, _SPECK_PIXELS)):
        counts = cv2.boxFilter(pixels.view(np.uint8), -1, (reach, reach), normalize=False)
        _, peak, _, (column, row) = cv2.minMaxLoc(counts)
        if peak > most:
            return column, row
    return None


def _is_beaten(view: View, graph: ParseGraph, index: int, margin: float) -> bool:
    """Whether another shape, material or colour in the object's place fits the image better."""
    item = graph.objects[index]
    if not (window := view.window(graph, [item], 1.7)):
        return True

    def cost(other: SceneObject, window: Window = window) -> float:
        scene = replace(graph, objects=(*graph.objects[:index], other, *graph.objects[index + 1 :]))
        return float(np.minimum(abs(view.render(scene, STUDY, window) - view.target[crop(window)]), _CLIP).sum())

    own = cost(item)
    return any(cost(rival) < margin * own for rival in _rivals(item, graph))


def _rivals(item: SceneObject, graph: ParseGraph) -> Iterator[SceneObject]:
    vocabulary = graph.vocabulary
    for word, shape in vocabulary.shapes.items():
        if word != item.shape:
            turns = range(4 if shape.solid == "box" else 1)
            yield from (replace(item, shape=word, yaw_rad=item.yaw_rad + turn * math.pi / 8) for turn in turns)
    yield from (replace(item, material=word) for word in vocabulary.materials if word != item.material)
    others = [word for word in vocabulary.colors if word != item.color]
    others.sort(key=lambda word: math.dist(vocabulary.colors[word], vocabulary.colors[item.color]))
    yield from (replace(item, color=word) for word in others[:1])
