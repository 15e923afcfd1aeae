"""What stands on what while objects are being edited, and the checks that make the result a scene again."""

import math
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.formats.scene_decoder import pruned
from sceneforge.scene.footprints import TOUCH, Body, body_of, overhang, penetration, supports
from sceneforge.scene.graph import Derivation, ParseGraph, Relation, SceneObject
from sceneforge.scene.relations import DISTANCES, RELATIONS, shortfall
from sceneforge.scene.values import MAX_COORDINATE

GROUND = -1  # Stands for the ground where the id of a support is expected.
LOOSE_RULE = "object"  # The rule of an object that belongs to no group of the derivation.

_SAME = 1e-9


def named(item: SceneObject) -> str:
    """How messages call an object."""
    return f"#{item.id} {item.label}"


def bottom(item: SceneObject) -> float:
    return item.position[2] - item.half_extents[2]


class Stacks:
    """A working copy of a graph's objects by id, and the support of each that stands on another."""

    def __init__(self, graph: ParseGraph, ids: Iterable[int] = ()) -> None:
        self.graph, self.items = graph, {item.id: item for item in graph.objects}
        self._old_items, self._old_below = dict(self.items), supports(graph)
        self.below = dict(self._old_below)
        for number in ids:
            if number not in self.items:
                raise SceneforgeError(f"the scene has no object #{number}")

    def body(self, number: int) -> Body:
        return body_of(self.items[number], self.graph.vocabulary)

    def riders(self, number: int) -> list[int]:
        """The objects that stand directly on this one."""
        return [rider for rider, support in self.below.items() if support == number]

    def load(self, ids: Iterable[int]) -> list[int]:
        """The objects with all that they carry."""
        found = list(dict.fromkeys(ids))
        for number in found:
            found += (rider for rider in self.riders(number) if rider not in found)
        return found

    def shift(self, ids: Iterable[int], x: float, y: float, z: float = 0.0) -> None:
        for number in ids if x or y or z else ():
            item = self.items[number]
            here = item.position
            self.items[number] = replace(item, position=(here[0] + x, here[1] + y, here[2] + z))

    def put(self, number: int, x: float, y: float) -> None:
        item = self.items[number]
        self.items[number] = replace(item, position=(x, y, item.position[2]))

    def top(self, support: int) -> float:
        return 0.0 if support == GROUND else self.items[support].position[2] + self.items[support].half_extents[2]

    def seat(self, number: int, support: int) -> None:
        """Raise or lower an object, with its load, to rest on `support`."""
        item = self.items[number]
        height = self.top(support) + item.half_extents[2]
        self.below.pop(number, None)
        self.shift(self.load([number])[1:], 0.0, 0.0, height - item.position[2])
        self.items[number] = replace(item, position=(*item.position[:2], height))
        if support != GROUND:
            self.below[number] = support

    def rests(self, number: int, support: int) -> bool:
        """Whether the object's centre is over the flat part of the support's top."""
        under = self.body(support)
        return under.flat > 0 and overhang(self.body(number), under) <= _SAME

    def landing(self, number: int, ignored: Collection[int]) -> int:
        """What the object would come to rest on if it fell straight down."""
        height = bottom(self.items[number]) + TOUCH
        lower = (other for other in self.items if other not in ignored and self.top(other) <= height)
        return max((other for other in lower if self.rests(number, other)), key=self.top, default=GROUND)

    def finished(self, overlap: float) -> ParseGraph:
        """The graph with these objects, and its relations and derivation to match. No fault may be new or worse."""
        moved = [number for number, item in self.items.items() if _displaced(self._old_items.get(number), item)]
        self._refuse_faults(moved, overlap)
        graph = self.graph
        gone = {number for number, support in self._old_below.items() if self.below.get(number) != support}
        loose = [number for number in self.items if number not in self._old_items]
        loose += self.load(number for number in gone if number in self.items and self._old_below[number] in self.items)
        derivation = graph.derivation
        if derivation and (loose or len(self.items) != len(self._old_items)):
            derivation = _regrouped(derivation, self.items.keys() - set(loose), loose)
        return replace(graph, objects=tuple(self.items.values()), relations=self._edges(), derivation=derivation)

    def _refuse_faults(self, moved: list[int], overlap: float) -> None:
        for number in moved:
            if not all(abs(value) <= MAX_COORDINATE for value in self.items[number].position):
                raise SceneforgeError(f"{named(self.items[number])} would be more than {MAX_COORDINATE:g} away")
        if overlap == math.inf:
            return
        for rider, support in self.below.items():
            if (rider in moved or support in moved) and not self.rests(rider, support):
                was_so = self._old_below.get(rider) == support and not Stacks(self.graph).rests(rider, support)
                if not was_so:
                    names = named(self.items[rider]), named(self.items[support])
                    raise SceneforgeError("{} would have no flat top under its centre on {}".format(*names))
        for number in moved:
            item = self.items[number]
            hit = [other for other in self.items.values() if other is not item and self._collide(item, other, overlap)]
            if hit:
                raise SceneforgeError(f"{named(item)} would collide with {' and '.join(map(named, hit[:4]))}")

    def _collide(self, a: SceneObject, b: SceneObject, overlap: float) -> bool:
        reach = math.hypot(*a.half_extents[:2]) + math.hypot(*b.half_extents[:2])
        if math.dist(a.position[:2], b.position[:2]) >= reach:
            return False
        depth = penetration(self.body(a.id), self.body(b.id))
        if depth <= overlap + TOUCH:
            return False
        old = [
            body_of(self._old_items[item.id], self.graph.vocabulary) for item in (a, b) if item.id in self._old_items
        ]
        return len(old) < 2 or depth > penetration(*old) + _SAME

    def _edges(self) -> tuple[Relation, ...]:
        kept = [edge for edge in self.graph.relations if self._holds(edge)]
        new = (Relation("on", a, b) for a, b in self.below.items() if self._old_below.get(a) != b)
        return tuple(dict.fromkeys((*kept, *new)))

    def _holds(self, edge: Relation) -> bool:
        """An edge does not record its distance, so it stays if it holds at the usual one or is no further from it."""
        ends = edge.subject, edge.reference
        if not all(end in self.items for end in ends):
            return False
        if edge.kind == "on":
            return self.below.get(edge.subject) == edge.reference
        if edge.kind not in RELATIONS or not any(_displaced(self._old_items[end], self.items[end]) for end in ends):
            return True
        old, new = ([body_of(items[n], self.graph.vocabulary) for n in ends] for items in (self._old_items, self.items))
        if math.dist(_seen_from(*old), _seen_from(*new)) < _SAME:
            return True
        kind, distance, (x, y) = RELATIONS.index(edge.kind), DISTANCES[edge.kind], self.graph.right_xy
        was, now = (shortfall(kind, distance, a, b, x, y) for a, b in (old, new))
        return now <= max(was, 0.0)


def _displaced(old: SceneObject | None, new: SceneObject) -> bool:
    if old is None or old is new:
        return old is None
    return any(getattr(old, name) != getattr(new, name) for name in ("position", "half_extents", "yaw_rad", "shape"))


def _seen_from(a: Body, b: Body) -> tuple[float, ...]:
    """Where a is in b's own frame, and both sizes."""
    x, y = a.x - b.x, a.y - b.y
    return x * b.cos + y * b.sin, y * b.cos - x * b.sin, a.hx, a.hy, b.hx, b.hy


def _regrouped(root: Derivation, kept: set[int], loose: Iterable[int]) -> Derivation:
    """The tree with only the `kept` objects in their groups, and the `loose` ones below its root."""
    leaves = tuple(Derivation(LOOSE_RULE, object_id=number) for number in loose)
    rest = root if kept.issuperset(root.object_ids()) else pruned(root, kept) or Derivation(root.rule)
    if rest.object_id is not None:
        return Derivation(LOOSE_RULE, (rest, *leaves)) if leaves else rest
    return replace(rest, children=rest.children + leaves)
