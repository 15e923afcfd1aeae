"""Edits as pure functions from a parse graph to a new one. Objects are given by id, and carry what stands on them.

Each refuses a result in which objects sink into each other by more than `overlap`.
"""

import math
from collections.abc import Mapping, Sequence

from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.editing.stacks import GROUND, Stacks, named
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.scene.footprints import body_of
from sceneforge.scene.graph import ParseGraph, Relation, SceneObject
from sceneforge.scene.relations import DIRECTIONS, DISTANCES, RELATIONS, shortfall
from sceneforge.scene.values import MAX_COORDINATE, MAX_OBJECTS, Point
from sceneforge.scene.vocabulary import ATTRIBUTES

Ids = Sequence[int]
Spot = tuple[float, float]


def free_id(graph: ParseGraph) -> int:
    """The number after the highest id."""
    return max((item.id for item in graph.objects), default=-1) + 1


def changed_ids(before: ParseGraph, after: ParseGraph) -> tuple[int, ...]:
    """The objects that were added, removed or changed in anything but their extras."""
    old, new = ({item.id: replace(item, extras=None) for item in graph.objects} for graph in (before, after))
    return tuple(number for number in sorted(old | new) if old.get(number) != new.get(number))


def add_object(
    graph: ParseGraph,
    words: Mapping[str, str],
    at: Spot,
    *,
    yaw_rad: float = 0.0,
    on: int = GROUND,
    number: int | None = None,
    overlap: float = 0.0,
) -> ParseGraph:
    """Add an object with the id `number`. `words` has its size, color, material and shape."""
    stacks, number = Stacks(graph, () if on == GROUND else [on]), free_id(graph) if number is None else number
    if number in stacks.items:
        raise SceneforgeError(f"the id is taken by {named(stacks.items[number])}")
    if len(graph.objects) >= MAX_OBJECTS:
        raise SceneforgeError(f"a scene has at most {MAX_OBJECTS} objects")
    _require_words(graph, dict.fromkeys(ATTRIBUTES, "") | dict(words))
    size, color, material, shape = (words[attribute] for attribute in ATTRIBUTES)
    half = graph.vocabulary.half_extents(size)
    item = SceneObject(number, size, color, material, shape, (float(at[0]), float(at[1]), half[2]), half, yaw_rad)
    order = list(graph.objects)
    order.insert(max((k + 1 for k, other in enumerate(order) if other.id < number), default=0), item)
    stacks.items = {each.id: each for each in order}
    stacks.seat(number, on)
    return stacks.finished(overlap)


def remove_objects(graph: ParseGraph, ids: Ids, *, overlap: float = 0.0) -> ParseGraph:
    """Take objects away. What stood on one comes down onto that one's support."""
    stacks = Stacks(graph, ids)
    for number in dict.fromkeys(ids):
        support, (x, y, _) = stacks.below.get(number, GROUND), stacks.items[number].position
        for rider in stacks.riders(number):
            if support != GROUND and not stacks.rests(rider, support):
                here = stacks.items[rider].position
                stacks.shift(stacks.load([rider]), x - here[0], y - here[1])
            stacks.seat(rider, support)
        del stacks.items[number]
        stacks.below.pop(number, None)
    return stacks.finished(overlap)


def change_objects(graph: ParseGraph, ids: Ids, words: Mapping[str, str], *, overlap: float = 0.0) -> ParseGraph:
    """Give objects other attributes. A resized one stays on its support, and its load keeps its place on its top."""
    _require_words(graph, words)
    stacks = Stacks(graph, ids)
    for number in ids:
        old = stacks.items[number]
        stacks.items[number] = new = replace(old, **words)
        if new.size == old.size:
            continue
        half, (x, y, z) = graph.vocabulary.half_extents(new.size), old.position
        growth, cos, sin = half[2] - old.half_extents[2], math.cos(old.yaw_rad), math.sin(old.yaw_rad)
        stacks.items[number] = replace(new, half_extents=half, position=(x, y, z - old.half_extents[2] + half[2]))
        for rider in stacks.riders(number):
            dx, dy = stacks.items[rider].position[0] - x, stacks.items[rider].position[1] - y
            u = (dx * cos + dy * sin) * (half[0] / old.half_extents[0] - 1)
            v = (dy * cos - dx * sin) * (half[1] / old.half_extents[1] - 1)
            stacks.shift(stacks.load([rider]), u * cos - v * sin, u * sin + v * cos, 2 * growth)
    return stacks.finished(overlap)


def move_objects(graph: ParseGraph, ids: Ids, to: Spot, *, on: int | None = None, overlap: float = 0.0) -> ParseGraph:
    """Slide objects as one until the first is at `to`, and stand them `on` an object or the `GROUND`.

    Without `on`, an object that leaves its support's top falls straight down.
    """
    stacks = Stacks(graph, ids if on in (None, GROUND) else [*ids, on])
    load, (x, y, _) = stacks.load(ids), stacks.items[ids[0]].position
    if on in load:
        raise SceneforgeError(f"nothing can be put on {named(stacks.items[on])}, which moves with it")
    stacks.shift(load[1:], to[0] - x, to[1] - y)
    stacks.put(ids[0], float(to[0]), float(to[1]))
    _land(stacks, load, on)
    return stacks.finished(overlap)


def rotate_each(graph: ParseGraph, groups: Sequence[Ids], angle_rad: float, *, overlap: float = 0.0) -> ParseGraph:
    """Turn each group counterclockwise about its first object. One that another carries turns once, with that one."""
    stacks, done = Stacks(graph, (number for ids in groups for number in ids)), set[int]()
    for load in sorted(map(stacks.load, groups), key=len, reverse=True):
        if load[0] in done:
            continue
        x, y, _ = stacks.items[load[0]].position
        for number in load:
            item = stacks.items[number]
            dx, dy = turned((item.position[0] - x, item.position[1] - y), angle_rad)
            yaw = (item.yaw_rad + angle_rad) % math.tau
            stacks.items[number] = replace(item, position=(x + dx, y + dy, item.position[2]), yaw_rad=yaw)
        _land(stacks, load, None)
        done.update(load)
    return stacks.finished(overlap)


def swap_objects(graph: ParseGraph, first: Ids, second: Ids, *, overlap: float = 0.0) -> ParseGraph:
    """Exchange the places and supports of two objects or groups. Two objects of one stack exchange levels."""
    stacks, a, b = Stacks(graph, [*first, *second]), first[0], second[0]
    loads = stacks.load(first), stacks.load(second)
    if set(first) & set(second):
        raise SceneforgeError(f"both phrases include {named(stacks.items[min(set(first) & set(second))])}")
    (ax, ay, _), (bx, by, _) = stacks.items[a].position, stacks.items[b].position
    if not set(loads[0]) & set(loads[1]):
        under = stacks.below.get(b, GROUND), stacks.below.get(a, GROUND)
        for load, sign, support in zip(loads, (1, -1), under, strict=True):
            stacks.shift(load[1:], sign * (bx - ax), sign * (by - ay))
            if under[0] != under[1]:
                _land(stacks, load, support)
    elif len(first) == len(second) == 1:
        other = {a: b, b: a}
        stacks.below = {other.get(rider, rider): other.get(under, under) for rider, under in stacks.below.items()}
        for number in stacks.load([b if b in loads[0] else a]):
            stacks.seat(number, stacks.below.get(number, GROUND))
    else:
        raise SceneforgeError("one of the two stands on the other; swap single objects of a stack")
    stacks.put(a, bx, by)
    stacks.put(b, ax, ay)
    return stacks.finished(overlap)


def move_camera(graph: ParseGraph, position: Point, target: Point | None = None, *, jitter: bool = False) -> ParseGraph:
    """Put the camera elsewhere. Left, right, front and behind turn with it, unless the move counts as `jitter`."""
    old = graph.camera
    camera = replace(old, position=_checked("the camera", position), target=target or old.target)
    camera.require_usable()
    (x, y), (u, v) = old.right_xy, camera.right_xy
    right = graph.right_xy if jitter else turned(graph.right_xy, math.atan2(x * v - y * u, x * u + y * v))
    edges = tuple(edge for edge in graph.relations if _holds(graph, edge, right) >= _holds(graph, edge, graph.right_xy))
    return replace(graph, camera=camera, right_xy=right, relations=edges)


def move_lamp(graph: ParseGraph, name: str, position: Point) -> ParseGraph:
    """Put one of the look's lamps elsewhere. It keeps facing the origin."""
    if name not in graph.look.lamps:
        raise unknown("lamp", name, graph.look.lamps)
    return replace(graph, lights=frozendict({**graph.lights, name: _checked(f"the {name} lamp", position)}))


def turned(vector: Spot, angle_rad: float) -> Spot:
    cos, sin = math.cos(angle_rad), math.sin(angle_rad)
    return vector[0] * cos - vector[1] * sin, vector[0] * sin + vector[1] * cos


def _holds(graph: ParseGraph, edge: Relation, right_xy: Spot) -> bool:
    """Whether an edge that depends on the directions holds under these. Any other counts as holding."""
    if edge.kind not in (*DIRECTIONS, "aligned"):
        return True
    items = {item.id: item for item in graph.objects}
    a, b = (body_of(items[end], graph.vocabulary) for end in (edge.subject, edge.reference))
    return shortfall(RELATIONS.index(edge.kind), DISTANCES[edge.kind], a, b, *right_xy) < 0


def _checked(what: str, position: Point) -> Point:
    x, y, z = map(float, position)
    if not all(abs(value) <= MAX_COORDINATE for value in (x, y, z)) or z <= 0:
        raise SceneforgeError(f"{what} must stay above the ground and within {MAX_COORDINATE:g} of the origin")
    return x, y, z


def _require_words(graph: ParseGraph, words: Mapping[str, str]) -> None:
    for attribute, word in words.items():
        if attribute not in ATTRIBUTES:
            raise unknown("attribute", attribute, ATTRIBUTES)
        graph.vocabulary.require(attribute, word)


def _land(stacks: Stacks, load: list[int], on: int | None) -> None:
    """Stand the lowest objects of a load on `on` or, if they stood on something, on what is now below them."""
    for number in load:
        support = stacks.below.get(number, GROUND)
        if support not in load and (on is not None or support != GROUND):
            found = stacks.landing(number, load) if on is None else on
            if found != support:
                stacks.seat(number, found)
