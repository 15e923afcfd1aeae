"""Training examples: scenes with no prior, their images made worse, and what the network should say of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import cv2
import numpy as np
import torch
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.formats import LabelledImage, read_image
from sceneforge.parsing.frames import Image, resized, working_size
from sceneforge.parsing.world import World, bearing_rad, mean_half, yaw_folds
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.vocabulary import ATTRIBUTES
from sceneforge.tracer import Quality, ground_truth, trace

Choice = TypeVar("Choice")

_QUALITY = Quality(8, 8, 32, 32, 8, 16, 1)
_MOST_OBJECTS = 24
_CROWD_SHARE, _LARGEST_CROWD = 0.2, 80
_FEWEST_PIXELS = 80  # An object that shows less is not asked for.


@dataclass(frozen=True)
class Examples:
    """Draws batches. `free_share` of them are free scenes within `reach` of the origin; the rest come from `given`."""

    world: World
    reach: float
    given: Sequence[ParseGraph | LabelledImage]
    free_share: float

    def __call__(self, rng: np.random.Generator, size: int) -> dict[str, Any]:
        images, targets = zip(*(self._draw(rng) for _ in range(size)), strict=True)
        return {"images": [torch.from_numpy(image) for image in images], "targets": list(targets)}

    def _draw(self, rng: np.random.Generator) -> tuple[Image, dict[str, torch.Tensor]]:
        free = rng.random() < self.free_share
        source = free_scene(self.world, self.reach, rng) if free else _pick(self.given, rng)
        photo, graph = (read_image(source.path), source.graph) if isinstance(source, LabelledImage) else (None, source)
        size = working_size(self.world.camera, graph.camera.size if photo is None else photo.shape[1::-1])
        graph = replace(graph, camera=graph.camera.resized(size))
        image = trace(graph, _QUALITY, threads=1) if photo is None else resized(photo, size)
        return degraded(image, rng), {name: torch.from_numpy(x) for name, x in targets_of(graph, self.world).items()}


def free_scene(world: World, reach: float, rng: np.random.Generator) -> ParseGraph:
    """Up to two dozen objects, or a crowd, that may touch, hide and stand on each other, in loose light and view."""
    vocabulary = world.vocabulary
    count = 0 if rng.random() < 0.02 else int(rng.triangular(1, 12, _MOST_OBJECTS + 1))
    reach *= rng.uniform(0.9, 1.35)
    sizes = list(vocabulary.words("size"))
    if rng.random() < _CROWD_SHARE:  # There is room for one only if it spreads out and most of it is small.
        count, reach = int(rng.integers(_MOST_OBJECTS, _LARGEST_CROWD + 1)), reach * rng.uniform(1, 1.3)
        sizes += [min(sizes, key=vocabulary.half_extents)] * int(rng.integers(count // 4))
    stacking = 0.5 if rng.random() < 0.3 else 0.0
    objects: list[SceneObject] = []
    tops: list[SceneObject] = []
    discs: list[tuple[float, float, float]] = []
    for _ in range(4 * count):
        size = _pick(sizes, rng)
        color, material, shape = (_pick(vocabulary.words(name), rng) for name in ATTRIBUTES[1:])
        half, solid = vocabulary.half_extents(size), vocabulary.shapes[shape].solid
        if tops and rng.random() < stacking:
            below = tops.pop(rng.integers(len(tops)))
            x, y = below.position[:2] + rng.uniform(-0.4, 0.4, 2) * min(below.half_extents[:2])
            floor = below.position[2] + below.half_extents[2]
        else:
            (x, y), floor = rng.uniform(-reach, reach, 2), 0.0
            radius = max(half[:2]) * (1.2 if solid == "box" else 1)
            if any(math.hypot(x - a, y - b) < radius + other for a, b, other in discs):
                continue
            discs.append((x, y, radius))
        position = float(x), float(y), floor + half[2]
        objects.append(
            SceneObject(len(objects), size, color, material, shape, position, half, rng.uniform(0, math.tau))
        )
        if solid != "ellipsoid" and floor + 2 * half[2] < 0.75 * reach:
            tops.append(objects[-1])
        if len(objects) == count:
            break
    scene, distance = world.empty_scene(), math.dist(world.camera.position, world.camera.target)
    lamps = {name: replace(lamp, power=lamp.power * rng.uniform(0.8, 1.25)) for name, lamp in scene.look.lamps.items()}
    looseness = distance * (0.13 if rng.random() < 0.2 else 0.055)
    return replace(
        scene,
        objects=tuple(objects),
        camera=replace(scene.camera, position=_jittered(scene.camera.position, looseness, rng)),
        lights={name: _jittered(lamp.position, 0.1 * distance, rng) for name, lamp in lamps.items()},
        look=replace(scene.look, lamps=lamps),
    )


def _pick(choices: Sequence[Choice], rng: np.random.Generator) -> Choice:
    return choices[int(rng.integers(len(choices)))]


def _jittered(point: tuple[float, float, float], reach: float, rng: np.random.Generator) -> tuple[float, float, float]:
    x, y, z = map(float, point + rng.uniform(-reach, reach, 3))
    return x, y, z


def degraded(image: Image, rng: np.random.Generator) -> Image:
    """The image with a colour cast and, each by chance, noise, blur, a lower resolution and JPEG's artefacts."""
    height, width = image.shape[:2]
    curves = 255 * np.linspace(0, 1, 256)[:, None] ** rng.uniform(0.93, 1.07) * rng.uniform(0.97, 1.03, 3)
    worse: Any = cv2.LUT(image, curves.clip(0, 255).round().astype(np.uint8)[None])
    if rng.random() < 0.5:
        grain, depth = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape), rng.uniform(0, 0.035)
        worse = cv2.addWeighted(worse, 1, grain, depth, -127.5 * depth)
    if rng.random() < 0.2:
        worse = cv2.GaussianBlur(worse, (0, 0), rng.uniform(0.3, 1.0))
    if rng.random() < 0.25:
        scale = rng.uniform(0.5, 0.9)
        worse = resized(resized(worse, (math.ceil(width * scale), math.ceil(height * scale))), (width, height))
    if rng.random() < 0.3:
        encoded = cv2.imencode(
            ".jpg", cv2.cvtColor(worse, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(50, 96))]
        )[1]
        worse = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB)
    return worse


def targets_of(graph: ParseGraph, world: World) -> dict[str, NDArray[Any]]:
    """The labels of the objects that show. Boxes are amodal, and follow from the scene and its camera alone."""
    truth, camera = ground_truth(graph), graph.camera
    shown = np.flatnonzero(truth.areas >= _FEWEST_PIXELS)
    objects = [graph.objects[index] for index in shown]
    boxes = truth.amodal_boxes[shown].astype(np.float32)
    boxes[:, 2:] += boxes[:, :2]
    projected = camera.project(np.reshape([item.position for item in objects], (-1, 3)))
    halves = np.array([mean_half(item.half_extents) for item in objects])
    words = [[world.vocabulary.words(name).index(getattr(item, name)) for name in ATTRIBUTES] for item in objects]
    return {
        "boxes": boxes,
        "words": np.array(words, np.int64).reshape(-1, len(ATTRIBUTES)),
        "centres": projected[:, :2].astype(np.float32),
        "radii": (camera.focal_px * halves / projected[:, 2]).astype(np.float32),
        "lifts": np.array([item.position[2] - item.half_extents[2] for item in objects], np.float32),
        "turns": np.array([item.yaw_rad - bearing_rad(camera, item.position) for item in objects], np.float32),
        "folds": np.array([yaw_folds(item, graph.vocabulary) for item in objects], np.int64),
    }
