"""What each spatial relation means."""

from sceneforge.scene.graph import ParseGraph

DIRECTIONS = ("left", "right", "front", "behind")
DIRECTION_MARGIN = 0.2


def direction_vectors(right_xy: tuple[float, float]) -> dict[str, tuple[float, float]]:
    """The unit vector along the ground for each of `DIRECTIONS`."""
    x, y = right_xy
    return {"left": (-x, -y), "right": (x, y), "front": (y, -x), "behind": (-y, x)}


def relationships(graph: ParseGraph) -> dict[str, list[list[int]]]:
    """CLEVR's table: `[kind][i]` lists the indices of the objects that are `kind` of object i."""
    table = {}
    for kind, (x, y) in direction_vectors(graph.right_xy).items():
        along = [item.position[0] * x + item.position[1] * y for item in graph.objects]
        table[kind] = [[j for j, there in enumerate(along) if there - here > DIRECTION_MARGIN] for here in along]
    return table
