"""A scene's continuous parameters, chosen so that each changes the image in a way of its own.

When the camera moves, every object stays on its pixel and at its height, and turning the camera turns the lamps and
yaws with it. What is left of a camera's move is then just what reveals it: sizes, perspective, the sun's shadows and
the backdrop. In world coordinates these would be small differences of large image motions, lost in a finite difference.
"""

import math

import numpy as np
from frozendict import frozendict
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph

Step = NDArray[np.float64]
"""Three changes of the camera; x, y and z of each lamp; column, row (in image widths) and yaw of each object."""

AZIMUTH, ELEVATION, ZOOM, LAMPS = range(4)


def objects_start(graph: ParseGraph) -> int:
    return LAMPS + 3 * len(graph.look.lamps)


def no_step(graph: ParseGraph) -> Step:
    return np.zeros(objects_start(graph) + 3 * len(graph.objects))


def orbit_of(camera: Camera) -> NDArray[np.float64]:
    """The camera's azimuth, elevation and log distance about its target."""
    x, y, z = np.subtract(camera.position, camera.target)
    return np.array([math.atan2(y, x), math.atan2(z, math.hypot(x, y)), math.log(math.hypot(x, y, z))])


def moved(graph: ParseGraph, step: Step) -> ParseGraph:
    old, start = graph.camera, objects_start(graph)
    camera, objects, lights = old, list(graph.objects), graph.lights
    if orbited := step[:LAMPS].any():
        azimuth, elevation, zoom = orbit_of(old) + step[:LAMPS]
        lowest = math.asin(min(max(1e-3 - old.target[2] / math.exp(zoom), -1), 1))  # Just above the ground.
        elevation = min(max(elevation, lowest), math.pi / 2 - 1e-4)
        outward = math.cos(azimuth) * math.cos(elevation), math.sin(azimuth) * math.cos(elevation), math.sin(elevation)
        camera = replace(old, position=tuple((old.target + math.exp(zoom) * np.array(outward)).tolist()))
    if step[:start].any():
        cos, sin = math.cos(step[AZIMUTH]), math.sin(step[AZIMUTH])
        lamps = np.reshape(list(graph.lamp_positions().values()), (-1, 3)) + step[LAMPS:start].reshape(-1, 3)
        lamps = lamps @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        lights = frozendict(zip(graph.look.lamps, map(tuple, lamps.tolist()), strict=True))
    changes = step[start:].reshape(-1, 3)
    if indices := np.flatnonzero(changes.any(axis=1) | orbited).tolist():
        positions = np.array([objects[index].position for index in indices])
        pixels = old.project(positions)
        pixels[:, :2] += changes[indices, :2] * old.size[0]
        depths, pixels[:, 2] = pixels[:, 2].copy(), 1
        rays = np.linalg.solve(np.array(camera.rows)[:, :3], pixels.T).T
        reach = (positions[:, 2] - camera.position[2]) / np.where(rays[:, 2], rays[:, 2], 1e-12)
        sound = (reach > depths / 2) & (reach < depths * 2)  # Near the horizon, a pixel no longer fixes a place.
        positions[sound, :2] = (camera.position + rays * reach[:, None])[sound, :2]
        for index, position in zip(indices, positions.tolist(), strict=True):
            yaw = float(objects[index].yaw_rad + changes[index, 2] + step[AZIMUTH])
            objects[index] = replace(objects[index], position=tuple(position), yaw_rad=yaw)
    return replace(graph, camera=camera, objects=tuple(objects), lights=lights)
