"""Render and compare: change a scene until the tracer's image of it matches a given one. Needs no torch."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from sceneforge.metrics import psnr
from sceneforge.parsing.descent import Linearisation, Mapper
from sceneforge.parsing.detections import Detection
from sceneforge.parsing.frames import Image, checked, resized
from sceneforge.parsing.moves import AZIMUTH, ELEVATION, LAMPS
from sceneforge.parsing.proposals import blobs
from sceneforge.parsing.search import Search
from sceneforge.parsing.views import SKETCH, View, misfits
from sceneforge.parsing.world import yaw_folds
from sceneforge.scene.camera import Camera
from sceneforge.scene.cores import CORES
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.solids import Floats

EXPLAINED_DB = 30.0
_HOPELESS_DB = 21.0  # Of a thumbnail: a photograph is below it, and a rough parse above.
_LARGEST_BLOB = 400 / 480**2  # In squared image widths: half of a small object.
_EVEN_MISFIT = 1.5  # The mean surprise that halves an object's confidence.
_UNEXPLAINED_CONFIDENCE = 0.25
_FINE_PX, _COARSE_PX, _THUMBNAIL_PX = 480, 240, 120
# The tolerance and the discount of each step. The floor's smooth shading finds the lamps; shadows' edges then fix them.
_LAMP_ROUNDS = ((6, 0), (4, 0), (3, 0), (2, 0.5), (2, 0.5), (2, 0.5))
_JOINT_ROUNDS = ((4, 0.7), (3, 0.9), (2, 0.9))
_SEARCH_PASSES = 4
_FINAL_TOLERANCES = (3, 2, 1.5, 1, 0.7, 0.7, 0.7)
_FINAL_DISCOUNT = 0.9


class Parse(Struct, frozen=True):
    """An image's scene, and how far to trust it."""

    graph: ParseGraph  # Its camera has the image's size, and its objects' ids are their indices.
    confidences: tuple[float, ...]  # For each object, 0 to 1; at most 0.25 where the image is not explained.
    fit_db: float  # The PSNR of the scene's render against the image, at most 480 pixels wide (120 if fast).
    explained: bool | None  # False where no scene of ours shows this image; None where nothing verified that one does.


def fit_scene(
    image: Image,
    start: ParseGraph,
    *,
    detections: Sequence[Detection] = (),
    nominal: Camera | None = None,
    search: bool = True,
    threads: int | None = None,
) -> Parse:
    """Fit the positions, yaws, camera and lamps of `start` to an (H, W, 3) uint8 image.

    With `search`, also settle attributes, drop objects that are not there and add those that are; `detections`,
    indexed by the objects' ids, then serve as a prior. The camera is drawn weakly towards `nominal`, by default that
    of `start`. The result is the same for any number of `threads` (default: all cores), and states no relations.
    """
    image, threads = checked(image), threads or min(CORES, 8)
    fine, coarse, thumbnail = (View(image, width) for width in (_FINE_PX, _COARSE_PX, _THUMBNAIL_PX))
    graph, nominal = replace(start, camera=start.camera.resized(image.shape[1::-1])), nominal or start.camera
    searcher = Search(fine, coarse, detections)
    with ThreadPoolExecutor(threads) as pool:
        each: Mapper = pool.map if threads > 1 else map
        graph = _descend(thumbnail, graph, nominal, map, LAMPS, _LAMP_ROUNDS)
        if psnr(thumbnail.render(graph, SKETCH), thumbnail.target) < _HOPELESS_DB:
            return _concluded(fine, graph, fine.render(graph, "default", threads=threads), detections, {})
        graph = _descend(coarse, graph, nominal, each, ELEVATION, _JOINT_ROUNDS)
        for passes_left in reversed(range(1 + _SEARCH_PASSES * search)):
            linear = Linearisation(coarse, graph, nominal, each, AZIMUTH)
            graph, render = _finish(fine, linear, graph, threads)
            if not passes_left or (found := searcher.run(graph, render)) is graph:
                break
            graph = found
    return _concluded(fine, graph, render, detections, searcher.margins)


def score_scene(image: Image, graph: ParseGraph, detections: Sequence[Detection]) -> Parse:
    """The scene as it is. One small render can tell that it is wrong, but not that it is right."""
    view = View(image, _THUMBNAIL_PX)
    fit_db = psnr(view.render(graph, SKETCH), view.target)
    confidences = [detections[item.id].score * detections[item.id].chance_of(item) for item in graph.objects]
    return _parse(graph, confidences, fit_db, None if fit_db >= _HOPELESS_DB else False)


def _descend(
    view: View, graph: ParseGraph, nominal: Camera, each: Mapper, first: int, rounds: Sequence[tuple[float, float]]
) -> ParseGraph:
    for tolerance, discount in rounds:
        linear = Linearisation(view, graph, nominal, each, first)
        graph, change = linear.step(graph, view.target - linear.render, tolerance, discount)
        if change < 1:
            break
    return graph


def _finish(view: View, linear: Linearisation, graph: ParseGraph, threads: int) -> tuple[ParseGraph, Floats]:
    """Descend on the residual of full renders. Gives the last scene and its render."""
    render = view.render(graph, "default", threads=threads)
    for tolerance in _FINAL_TOLERANCES:
        graph, change = linear.step(graph, resized(view.target - render, linear.view.size), tolerance, _FINAL_DISCOUNT)
        render = view.render(graph, "default", threads=threads)
        if change < 0.2 and tolerance < 1:
            break
    return graph, render


def _concluded(
    view: View, graph: ParseGraph, render: Floats, detections: Sequence[Detection], margins: dict[int, float]
) -> Parse:
    fit_db, surprise = psnr(np.rint(render), view.target), view.surprise(render)
    owners = view.labels(graph).mask
    pairs = list(zip(graph.objects, misfits(owners, surprise, len(graph.objects)), strict=True))
    # A lamp's glare on metal is the one large patch that a right scene gets wrong.
    excused = [
        graph.vocabulary.materials[item.material].metallic > 0 and misfit < _EVEN_MISFIT for item, misfit in pairs
    ]
    largest = max((blob.sum() for blob in blobs(surprise * ~np.array([False, *excused])[owners])), default=0)
    explained = bool(fit_db >= EXPLAINED_DB and largest <= _LARGEST_BLOB * view.size[0] ** 2)
    confidences = []
    for item, misfit in pairs:
        confidence = 1.0
        if item.id in margins:
            confidence = 1 / (1 + math.exp(-margins[item.id]))
        elif item.id < len(detections):
            confidence = detections[item.id].score * detections[item.id].chance_of(item)
        confidences.append(confidence / (1 + (misfit / _EVEN_MISFIT) ** 4))
    return _parse(graph, confidences, fit_db, explained)


def _parse(graph: ParseGraph, confidences: Sequence[float], fit_db: float, explained: bool | None) -> Parse:
    objects = []
    for index, item in enumerate(graph.objects):
        folds = yaw_folds(item, graph.vocabulary)
        objects.append(replace(item, id=index, yaw_rad=item.yaw_rad % (math.tau / folds) if folds else 0.0))
    share = _UNEXPLAINED_CONFIDENCE if explained is False else 1.0
    graph = replace(graph, objects=tuple(objects), relations=(), derivation=None)
    return Parse(graph, tuple(share * each for each in confidences), min(fit_db, 99.0), explained)
