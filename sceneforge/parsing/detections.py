"""What a detector says of an image, and the first scene that follows from it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from sceneforge.parsing.moves import ELEVATION, ZOOM, moved, no_step
from sceneforge.parsing.world import bearing_rad, mean_half, yaw_folds
from sceneforge.scene.footprints import body_of, overhang
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

SURE_SCORE = 0.5
_RADIUS_ERROR = 0.02  # Of a detection's radius, as a share.
_CAMERA_SPREAD = 0.026  # Of the camera's elevation in radians, and of its distance as a share.
_TALLEST_STACK = 5


class Detection(Struct, frozen=True):
    """One box of a detector. Pixel measures are in image widths, so they hold at any resolution."""

    box: tuple[float, float, float, float]  # Amodal: left, top, right, bottom.
    score: float
    chances: Mapping[str, Mapping[str, float]]  # For each attribute, each word's probability.
    centre: tuple[float, float]
    radius: float  # The mean half-size as it appears.
    lift: float  # The height of the underside, in world units.
    turns: Mapping[int, float]  # The yaw less the camera's bearing, for an object of 2-fold or 4-fold symmetry.

    def word(self, attribute: str) -> str:
        return max(self.chances[attribute], key=self.chances[attribute].__getitem__)

    def chance_of(self, item: SceneObject) -> float:
        """The probability of all four of the object's attributes."""
        return math.prod(self.chances[name].get(getattr(item, name), 0.0) for name in ATTRIBUTES)


def distinct(detections: Sequence[Detection]) -> list[bool]:
    """Which of the detections, best first, are not a second sighting of an object that a better one shows."""
    kept: list[Detection] = []
    flags = []
    for new in detections:
        flags.append(not any(_same_object(old, new) for old in kept))
        kept += [new] * flags[-1]
    return flags


def _same_object(a: Detection, b: Detection) -> bool:
    reach = 0.75 if a.word("color") == b.word("color") else 0.3
    return math.dist(a.centre, b.centre) < reach * min(a.radius, b.radius) and a.word("size") == b.word("size")


def floors(vocabulary: Vocabulary) -> list[float]:
    """The heights at which an object can stand: the ground, and the top of each stack."""
    heights, found = {2 * vocabulary.half_extents(size)[2] for size in vocabulary.sizes}, {0.0}
    for _ in range(_TALLEST_STACK if len(heights) < 4 else 2):
        found |= {round(floor + height, 6) for floor in found for height in heights}
    return sorted(found)


def is_supported(item: SceneObject, graph: ParseGraph) -> bool:
    """Whether the object stands on the ground or, give or take a detector's error, on another's top."""
    floor, body = item.position[2] - item.half_extents[2], body_of(item, graph.vocabulary)
    return floor < 1e-3 or any(
        abs(other.position[2] + other.half_extents[2] - floor) < 1e-3
        and overhang(body, body_of(other, graph.vocabulary)) < 0.6 * body.hx
        for other in graph.objects
    )


def placed(detection: Detection, graph: ParseGraph, identity: int) -> SceneObject:
    """The detected object in the scene: on its ray, at the floor that best suits its lift, size and supports."""
    camera, vocabulary = graph.camera, graph.vocabulary
    size, color, material, shape = map(detection.word, ATTRIBUTES)
    half, (column, row) = vocabulary.half_extents(size), np.multiply(detection.centre, camera.size[0])
    options = []
    for floor in floors(vocabulary):
        position = camera.unproject(column, row, floor + half[2])
        item = SceneObject(identity, size, color, material, shape, position, half)
        depth = camera.project(position)[2]
        doubt = math.inf
        if 0 < depth < 20 * math.dist(camera.position, camera.target):
            doubt = (math.log(camera.focal * mean_half(half) / depth / detection.radius) / 0.07) ** 2
            doubt += ((floor - detection.lift) / 0.25) ** 2 + 8 * (not is_supported(item, graph))
        options.append((doubt, floor, item))
        if floor > detection.lift + 1:
            break
    doubt, _, item = min(options)
    if doubt == math.inf:  # Above the horizon, so no scene of ours: any finite place will do.
        item = replace(item, position=(*camera.target[:2], half[2]))
    folds = yaw_folds(item, vocabulary)
    yaw = (detection.turns[folds] + bearing_rad(camera, item.position)) % (math.tau / folds) if folds else 0.0
    return replace(item, yaw_rad=yaw)


def locate(detections: Sequence[Detection], empty: ParseGraph) -> ParseGraph:
    """The scene of the sure detections, each with its index as its id, under the camera that their sizes suggest."""
    graph, flags = empty, distinct(detections)
    chosen = [index for index, each in enumerate(detections) if flags[index] and each.score >= SURE_SCORE]
    for index in sorted(chosen, key=lambda index: detections[index].lift):
        graph = replace(graph, objects=(*graph.objects, placed(detections[index], graph, index)))
    if not chosen:
        return graph
    graph = replace(graph, objects=tuple(sorted(graph.objects, key=lambda item: item.id)))
    wanted = [graph.camera.focal * mean_half(item.half_extents) / detections[item.id].radius for item in graph.objects]

    def errors(change: Sequence[float]) -> tuple[np.ndarray, ParseGraph]:
        step = no_step(graph)
        step[[ELEVATION, ZOOM]] = change
        after = moved(graph, step)
        depths = after.camera.project([item.position for item in after.objects])[:, 2]
        return np.log(np.maximum(depths, 1e-3) / wanted) / _RADIUS_ERROR, after

    start = errors((0, 0))[0]
    slopes = np.stack([errors(change)[0] - start for change in _CAMERA_SPREAD * np.eye(2)])
    change = np.zeros(2)
    for _ in range(3):  # Reweighted, since a half-hidden object's radius is far less exact.
        weighted = slopes / (1 + (start + change @ slopes) ** 2 / 4)
        change = np.linalg.solve(weighted @ slopes.T + np.eye(2), -weighted @ start)
    return errors(_CAMERA_SPREAD * change.clip(-6, 6))[1]
