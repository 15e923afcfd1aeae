"""Guessing objects from what a render leaves unexplained."""

import math
from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.parsing.detections import is_supported
from sceneforge.parsing.views import View, crop
from sceneforge.parsing.world import bearing_rad, yaw_folds
from sceneforge.scene.footprints import body_of, penetration
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.solids import Floats
from sceneforge.scene.vocabulary import Vocabulary
from sceneforge.tracer import to_srgb

Region = NDArray[np.bool_]

WRONG = 2.0  # The surprise of a pixel that is plainly wrong.
_FEWEST_PIXELS = 25 / 480**2  # In squared image widths.


def blobs(surprise: Floats) -> list[Region]:
    """The connected patches of wrong pixels, largest first. Lines, such as a slightly misplaced edge, are left out."""
    wrong = cv2.morphologyEx((surprise > WRONG).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    _, joined = cv2.connectedComponents(cv2.dilate(wrong, np.ones((5, 5), np.uint8)))
    labels = joined * wrong
    areas = np.bincount(labels[wrong > 0])
    largest = np.argsort(-areas, kind="stable")[:12]
    return [labels == label for label in largest if areas[label] >= max(_FEWEST_PIXELS * surprise.shape[1] ** 2, 9)]


def likely_colors(pixels: Floats, vocabulary: Vocabulary) -> list[str]:
    """The colours, by how well some brightness of each matches the median of (n, 3) sRGB pixels."""
    albedos = np.array(list(vocabulary.colors.values())) / 255
    shades = to_srgb((albedos[:, None] * np.geomspace(0.06, 0.6, 24)[:, None] + 0.003).astype(np.float32))
    errors = np.square(shades - np.median(pixels, axis=0)).sum(axis=2).min(axis=1)
    return [vocabulary.words("color")[index] for index in np.argsort(errors)]


def collides(item: SceneObject, graph: ParseGraph) -> bool:
    """Whether the object is deep inside another one of the scene."""
    body, reach = body_of(item, graph.vocabulary), math.hypot(*item.half_extents)
    return any(
        penetration(body, body_of(other, graph.vocabulary)) > 0.6 * min(*item.half_extents[:2], *other.half_extents[:2])
        for other in graph.objects
        if other.id != item.id and math.dist(item.position, other.position) < reach + math.hypot(*other.half_extents)
    )


def guesses(view: View, graph: ParseGraph, blob: Region, surprise: Floats, identity: int) -> list[SceneObject]:
    """Objects whose visible part would cover the blob and little else, best first.

    Each size and shape, on the ground and on each nearby top, has its silhouette slid over the wrong pixels. Where
    something nearer would hide it, a pixel counts for nothing, which finds objects of which a sliver shows.
    """
    vocabulary, graph = graph.vocabulary, view.framed(graph)
    rows, columns = np.nonzero(blob)
    column, row = float(columns.mean()), float(rows.mean())
    color, material = likely_colors(view.target[blob], vocabulary)[0], vocabulary.words("material")[0]
    depths, votes = view.labels(graph, depth=True).depth, np.clip(surprise - 1, -0.7, 1) + np.float32(0.3) * blob
    assert depths is not None
    scored = []
    for floor, size, shape in product(_floors_near(graph, column, row), vocabulary.sizes, vocabulary.shapes):
        half = vocabulary.half_extents(size)
        position = graph.camera.unproject(column, row, floor + half[2])
        depth = graph.camera.project(position)[2]
        if not 4 * max(half) < depth < 5 * math.dist(graph.camera.position, graph.camera.target):
            continue
        for item in turned(SceneObject(identity, size, color, material, shape, position, half), graph):
            near, far = (view.window(graph, [item], margin) for margin in (2.0, 3.4))
            if not near or not far:
                continue
            stencil = view.labels(replace(graph, objects=(item,))).mask[crop(near)].astype(np.float32)
            anchor = min(int(column) - near[0], near[2] - 1), min(int(row) - near[1], near[3] - 1)
            seen = np.where(depths[crop(far)] < depth - 1.2 * max(half), np.float32(0), votes[crop(far)])
            fits, covers = (
                cv2.filter2D(part, -1, stencil, anchor=anchor, borderType=cv2.BORDER_CONSTANT)
                for part in (seen, blob[crop(far)].astype(np.float32))
            )
            fits[covers < 0.4 * covers.max()] = -np.inf
            for _ in range(4):  # The best place may be inside another object, or in the air.
                y, x = np.unravel_index(fits.argmax(), fits.shape)
                item = replace(item, position=graph.camera.unproject(far[0] + x + 0.5, far[1] + y + 0.5, position[2]))
                if fits[y, x] > 0 and is_supported(item, graph) and not collides(item, graph):
                    scored.append((float(fits[y, x]), item))
                    break
                fits[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4] = -np.inf
    return [item for _, item in sorted(scored, key=lambda pair: -pair[0])]


def turned(item: SceneObject, graph: ParseGraph) -> Iterator[SceneObject]:
    """The object at every 30 degrees that make a difference."""
    folds, bearing = yaw_folds(item, graph.vocabulary), bearing_rad(graph.camera, item.position)
    for index in range(12 // folds if folds else 1):
        yield replace(item, yaw_rad=bearing + math.radians(15 + 30 * index))


def _floors_near(graph: ParseGraph, column: float, row: float) -> list[float]:
    """The ground, and the heights of the flat tops that lie just below a pixel."""
    found, largest = {0.0}, max(max(graph.vocabulary.half_extents(size)) for size in graph.vocabulary.sizes)
    for item in graph.objects:
        top = item.position[2] + item.half_extents[2]
        x, y, depth = graph.camera.project((*item.position[:2], top))
        reach = 1.5 * largest * graph.camera.focal_px / max(depth, 1e-3)
        if body_of(item, graph.vocabulary).flat and abs(x - column) < reach and -0.3 * reach < y - row < 1.5 * reach:
            found.add(round(top, 6))
    return sorted(found)
