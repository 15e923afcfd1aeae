"""The encoder's freedom: how fine a record is, and how the rest of a scene makes up for its rounded camera."""

import math

from msgspec.structs import replace

from sceneforge.codec.record import PRECISIONS, encode_record, snapped_eye
from sceneforge.codec.worlds import CLEVR_SIZE, world_of
from sceneforge.parsing.moves import LAMPS, moved, no_step, orbit_of
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph

_CLEVR_PIXELS_A_UNIT = 46.6


def pixels_a_unit(camera: Camera) -> float:
    """At the camera's target. A small image counts as one of CLEVR's width, as it may be drawn larger."""
    return camera.focal * max(camera.size[0], CLEVR_SIZE[0]) / math.dist(camera.position, camera.target)


def precision_for(camera: Camera, finer: int = 0) -> int:
    """The precision whose steps are the same share of a pixel as those of 0 in a CLEVR image, plus `finer`."""
    precision = round(2 * math.log2(pixels_a_unit(camera) / _CLEVR_PIXELS_A_UNIT)) + finer
    return min(max(precision, PRECISIONS[0]), PRECISIONS[-1])


def quantise(graph: ParseGraph, precision: int, *, sort: bool = False) -> bytes:
    """The scene's record. `sort` gives up the order of the objects for a byte or two.

    The camera is rounded first, and each object is moved back onto its pixel. What is left of the camera's error hardly
    shows, so the camera's steps can be six times as long as the objects'.
    """
    camera, step = replace(graph.camera, position=snapped_eye(graph.camera.position, precision)), no_step(graph)
    if camera.position != camera.target:
        step[:LAMPS] = orbit_of(camera) - orbit_of(graph.camera)
    follower = moved(graph, step)
    objects = sorted(follower.objects, key=lambda item: item.position[0]) if sort else follower.objects
    graph = replace(graph, camera=camera, objects=tuple(objects), lights=graph.lights and follower.lights)
    return encode_record(graph, world_of(graph), precision)
