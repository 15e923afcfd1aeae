"""Steps that leave a place or some attributes to chance. Each is told again with the values that were drawn."""

import math
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from sceneforge import grammar as grammars
from sceneforge.editing import operations
from sceneforge.editing.laws import Laws
from sceneforge.editing.stacks import GROUND
from sceneforge.editing.steps import Place, Step
from sceneforge.errors import SceneforgeError
from sceneforge.scene.footprints import body_of, supports
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.relations import DIRECTION_MARGIN, DIRECTIONS, RELATIONS, along, shortfall
from sceneforge.scene.vocabulary import ATTRIBUTES

Wanted = tuple[str, int, float]  # A relation, its reference's id, and its distance.

_TIGHTEST_FIRST = ("on", "near", "aligned")
_DRAWS_A_RELATION = 60
_WORD_TRIES = 6
_DECIMALS = 5  # Rounding stays within the slack that the grammar gives to scene files.


def support_of(graph: ParseGraph, place: Place) -> int | None:
    """What the place says that objects stand on, if it does."""
    named = (subject.groups(graph)[0] for kind, subject, _ in place.relations if kind == "on")
    if not (ids := next(named, ())):
        return GROUND if place.grounded else None
    tops = ((item.position[2] + item.half_extents[2], item.id) for item in graph.objects if item.id in ids)
    return max(tops)[1]


def wanted_relations(graph: ParseGraph, place: Place) -> list[Wanted]:
    """The place's relations by ids, the hardest to meet first."""
    wanted = [
        (kind, support_of(graph, place) or 0 if kind == "on" else ids[0], distance)
        for kind, subject, distance in place.relations
        for ids in subject.groups(graph)
    ]
    return sorted(wanted, key=lambda each: (*_TIGHTEST_FIRST, each[0]).index(each[0]))


def move_freely(
    graph: ParseGraph, ids: Sequence[int], wanted: Sequence[Wanted], grounded: bool, laws: Laws, chance: Random
) -> tuple[ParseGraph, str]:
    """Move objects as one to a free place."""
    start = graph
    if grounded:
        start = operations.move_objects(graph, ids, _item(graph, ids[0]).position[:2], on=GROUND, overlap=math.inf)
    for (x, y), _, support in _places(start, ids, wanted, laws, chance, turn=False):
        on = None if support == supports(graph).get(ids[0], GROUND) == GROUND else support
        moved = operations.move_objects(graph, ids, (x, y), on=on, overlap=laws.grammar.require.overlap)
        if _meets(moved, ids[0], wanted):
            return moved, f"move {', '.join(f'#{number}' for number in ids)} to {x!r},{y!r}{_on(on)}"
    raise SceneforgeError(f"no free place for #{ids[0]} was found that meets all the relations")


def add_freely(graph: ParseGraph, step: Step, number: int, laws: Laws, chance: Random) -> tuple[ParseGraph, str]:
    """Add an object. Attributes that the step leaves out are among those that the grammar gives, and that fit."""
    for _ in range(_WORD_TRIES if len(step.words) < len(ATTRIBUTES) else 1):
        try:
            return _added(graph, _completed(graph, dict(step.words), laws, chance), step, number, laws, chance)
        except SceneforgeError as error:
            failure = error
    raise failure


def _added(
    graph: ParseGraph, words: Mapping[str, str], step: Step, number: int, laws: Laws, chance: Random
) -> tuple[ParseGraph, str]:
    place, degrees, wanted = step.place, step.degrees or 0.0, wanted_relations(graph, step.place)
    if place.point:
        support, wanted = support_of(graph, place), []
        places = iter([((place.point[0], place.point[1]), degrees, GROUND if support is None else support)])
    else:
        start = operations.add_object(
            graph, words, (0, 0), yaw_rad=math.radians(degrees), number=number, overlap=math.inf
        )
        places = _places(start, [number], wanted, laws, chance, turn=step.degrees is None)
    for (x, y), yaw, on in places:
        overlap, yaw = laws.grammar.require.overlap, yaw if step.degrees is None else degrees
        added = operations.add_object(
            graph, words, (x, y), yaw_rad=math.radians(yaw), on=on, number=number, overlap=overlap
        )
        if _meets(added, number, wanted):
            text = f"add {_item(added, number).label} #{number} at {x!r},{y!r}{_on(None if on == GROUND else on)}"
            return added, text + f" rotated by {yaw!r}" * bool(yaw)
    raise SceneforgeError("no free place was found that meets all the relations")


def _places(
    graph: ParseGraph, ids: Sequence[int], wanted: Sequence[Wanted], laws: Laws, chance: Random, turn: bool
) -> Iterator[tuple[operations.Spot, float, int]]:
    """Draws of the first object's spot, yaw in degrees and support, rounded, near to meeting the first relation."""
    first, *fallbacks = _attempts(graph, ids[0], wanted[0], laws) if wanted else [None]
    for _ in range(4 + _DRAWS_A_RELATION * min(len(wanted[1:]) + len(fallbacks), 3)):
        try:
            drawn = laws.placed(graph, ids, chance.getrandbits(63), first, turn)
        except SceneforgeError:
            if not fallbacks:
                raise
            first = fallbacks.pop(0)
            continue
        item = _item(drawn, ids[0])
        spot = round(item.position[0], _DECIMALS), round(item.position[1], _DECIMALS)
        yield spot, round(math.degrees(item.yaw_rad), _DECIMALS - 2), supports(drawn).get(ids[0], GROUND)


def _attempts(graph: ParseGraph, number: int, wanted: Wanted, laws: Laws) -> list[Wanted | None]:
    """What to ask of the grammar, in turn, until there is room.

    A direction's usual margin is too small to see, so the first try clears the reference altogether. Objects go on
    the reference's support if they can, and otherwise a level lower.
    """
    (kind, reference, distance), below = wanted, supports(graph)
    attempts: list[Wanted | None] = [wanted]
    if kind in DIRECTIONS and distance == DIRECTION_MARGIN:
        clear = sum(max(_item(graph, each).half_extents[:2]) for each in (number, reference))
        (x, y, _), (xs, ys) = _item(graph, reference).position, laws.grammar.require.region
        room = max(along(RELATIONS.index(kind), u - x, v - y, *graph.right_xy) for u in xs for v in ys)
        attempts[:0] = [(kind, reference, clear)] * (distance < clear < room / 1.5)
    while kind != "on" and reference in below:
        attempts.append((kind, reference := below[reference], distance))
    return attempts


def _completed(graph: ParseGraph, given: dict[str, str], laws: Laws, chance: Random) -> dict[str, str]:
    for _ in range(200):
        words = {name: given.get(name) or chance.choice(graph.vocabulary.words(name)) for name in ATTRIBUTES}
        size, color, material, shape = words.values()
        item = SceneObject(0, size, color, material, shape, (0, 0, 0), graph.vocabulary.half_extents(size))
        if words == given or grammars.can_produce_object(laws.grammar, item):
            break
    return words


def _meets(graph: ParseGraph, number: int, wanted: Sequence[Wanted]) -> bool:
    own = body_of(_item(graph, number), graph.vocabulary)
    return all(
        shortfall(RELATIONS.index(kind), distance, own, body_of(_item(graph, other), graph.vocabulary), *graph.right_xy)
        < 0
        for kind, other, distance in wanted
    )


def _item(graph: ParseGraph, number: int) -> SceneObject:
    return next(item for item in graph.objects if item.id == number)


def _on(support: int | None) -> str:
    return "" if support is None else " on the ground" if support == GROUND else f" on #{support}"
