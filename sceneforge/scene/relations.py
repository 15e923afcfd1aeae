"""What each spatial relation means."""

import math
from typing import Any

from sceneforge.scene.footprints import gap, overhang
from sceneforge.scene.graph import ParseGraph

DIRECTIONS = ("left", "right", "front", "behind")
DIRECTION_MARGIN = 0.2

RELATIONS = (*DIRECTIONS, "near", "far", "on", "aligned")
LEFT, RIGHT, FRONT, BEHIND, NEAR, FAR, ON, ALIGNED = range(len(RELATIONS))

# The distance that each relation uses unless a phrase gives its own with "by" or "within".
DISTANCES = dict.fromkeys(DIRECTIONS, DIRECTION_MARGIN) | {"near": 0.75, "far": 2.5, "on": math.inf, "aligned": 0.1}


def along(direction: int, x: Any, y: Any, right_x: float, right_y: float) -> Any:
    """The component of (`x`, `y`) in one of the four directions."""
    component = x * right_x + y * right_y if direction <= RIGHT else x * right_y - y * right_x
    return -component if direction in (LEFT, BEHIND) else component


def shortfall(kind: int, distance: float, a: Any, b: Any, right_x: float, right_y: float) -> float:
    """How far body `a` is from being `RELATIONS[kind]` (of) body `b`; negative where the relation holds.

    For `on` this is the horizontal part. The other part is that `footprints.supports` has `b` under `a`.
    """
    x, y = a.x - b.x, a.y - b.y
    if kind <= BEHIND:
        return distance - along(kind, x, y, right_x, right_y)
    if kind == ON:
        return max(overhang(a, b), math.sqrt(x * x + y * y) - distance)
    if kind == ALIGNED:
        return min(abs(x * right_x + y * right_y), abs(x * right_y - y * right_x)) - distance
    return (gap(a, b) - distance) * (1.0 if kind == NEAR else -1.0)


def direction_vectors(right_xy: tuple[float, float]) -> dict[str, tuple[float, float]]:
    """The unit vector along the ground for each of `DIRECTIONS`."""
    return {name: (along(k, 1, 0, *right_xy), along(k, 0, 1, *right_xy)) for k, name in enumerate(DIRECTIONS)}


def relationships(graph: ParseGraph) -> dict[str, list[list[int]]]:
    """CLEVR's table: `[kind][i]` lists the indices of the objects that are `kind` of object i."""
    table = {}
    for kind, (x, y) in direction_vectors(graph.right_xy).items():
        places = [item.position[0] * x + item.position[1] * y for item in graph.objects]
        table[kind] = [[j for j, there in enumerate(places) if there - here > DIRECTION_MARGIN] for here in places]
    return table
