"""Objects seen from above: how far apart they are, whether they collide, and what stands on what.

An outline is a rectangle with rounded corners: a box keeps its own rounding, and any other solid is a disc or, where
its axes differ, a capsule. The functions on bodies use numbers only, so compiled code calls them too.
"""

import math
from typing import Any, NamedTuple

from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.vocabulary import Shape, Vocabulary

TOUCH = 1e-3  # Faces this close touch. Scene files round their coordinates.


class Body(NamedTuple):
    """An object's centre, half extents and yaw, with the radius of its outline's corners and its top's flat share."""

    x: float
    y: float
    z: float
    hx: float
    hy: float
    hz: float
    cos: float
    sin: float
    corner: float
    flat: float


def outline_of(shape: Shape) -> tuple[float, float]:
    """The corner radius, over the shorter half extent, and the share of the half extents that is flat on top."""
    return shape.rounding if shape.solid == "box" else 1.0, 0.0 if shape.solid == "ellipsoid" else 1 - shape.rounding


def body_of(item: SceneObject, vocabulary: Vocabulary) -> Body:
    vocabulary.require("shape", item.shape)
    corner, flat = outline_of(vocabulary.shapes[item.shape])
    half, yaw = item.half_extents, item.yaw_rad
    return Body(*item.position, *half, math.cos(yaw), math.sin(yaw), corner * min(half[:2]), flat)


def _core_distances(a: Any, b: Any, corner_a: float, corner_b: float) -> tuple[float, float]:
    """Between two outlines less their rounding: the separation on b's axes, and the least distance of a's corners."""
    x, y = (a.x - b.x) * b.cos + (a.y - b.y) * b.sin, (a.y - b.y) * b.cos - (a.x - b.x) * b.sin
    cos, sin = a.cos * b.cos + a.sin * b.sin, a.sin * b.cos - a.cos * b.sin
    ax, ay, bx, by = a.hx - corner_a, a.hy - corner_a, b.hx - corner_b, b.hy - corner_b
    nearest = math.inf
    for corner in range(4):
        u, v = ax * (2 * (corner & 1) - 1), ay * ((corner & 2) - 1)
        dx, dy = max(abs(x + u * cos - v * sin) - bx, 0.0), max(abs(y + u * sin + v * cos) - by, 0.0)
        nearest = min(nearest, dx * dx + dy * dy)
    apart = max(abs(x) - bx - abs(ax * cos) - abs(ay * sin), abs(y) - by - abs(ax * sin) - abs(ay * cos))
    return apart, math.sqrt(nearest)


def separation(a: Any, b: Any, corner_a: float, corner_b: float) -> float:
    """The distance between two outlines with the given corner radii; negative where they overlap."""
    if max(a.hx, a.hy) == corner_a and max(b.hx, b.hy) == corner_b:
        return math.sqrt((a.x - b.x) * (a.x - b.x) + (a.y - b.y) * (a.y - b.y)) - corner_a - corner_b
    apart_a, nearest_a = _core_distances(a, b, corner_a, corner_b)
    apart_b, nearest_b = _core_distances(b, a, corner_b, corner_a)
    apart = max(apart_a, apart_b)
    return (min(nearest_a, nearest_b) if apart > 0 else apart) - corner_a - corner_b


def gap(a: Any, b: Any) -> float:
    """CLEVR's gap, the distance of the centres less both half-sizes. A long object counts as a capsule."""
    return separation(a, b, min(a.hx, a.hy), min(b.hx, b.hy))


def penetration(a: Any, b: Any) -> float:
    """How deep the outlines overlap, if the objects share some height; otherwise 0."""
    if abs(a.z - b.z) > a.hz + b.hz - TOUCH:
        return 0.0
    return max(-separation(a, b, a.corner, b.corner), 0.0)


def overhang(a: Any, b: Any) -> float:
    """How far a's centre lies outside the flat part of b's top; negative inside it."""
    x = abs((a.x - b.x) * b.cos + (a.y - b.y) * b.sin) - (b.hx - b.corner) * b.flat
    y = abs((a.y - b.y) * b.cos - (a.x - b.x) * b.sin) - (b.hy - b.corner) * b.flat
    return (math.sqrt(x * x + y * y) if x > 0 and y > 0 else max(x, y)) - b.corner * b.flat


def supports(graph: ParseGraph, tolerance: float = TOUCH) -> dict[int, int]:
    """What stands on what: the id of each raised object to the id of the one whose top it touches."""
    raised = [item for item in graph.objects if item.position[2] - item.half_extents[2] > tolerance]
    bodies = {item.id: body_of(item, graph.vocabulary) for item in graph.objects} if raised else {}
    found = {}
    for item in raised:
        a = bodies[item.id]
        below = [
            (overhang(a, b), other)
            for other, b in bodies.items()
            if b.z < a.z and abs(a.z - a.hz - b.z - b.hz) <= tolerance and separation(a, b, a.corner, b.corner) < 0
        ]
        if below:
            found[item.id] = min(below)[1]
    return found
