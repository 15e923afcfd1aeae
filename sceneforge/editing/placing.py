"""Steps that leave a place or some attributes to chance. Each is told again with the values that were drawn."""

import math
from collections.abc import Iterator, Sequence
from random import Random

from msgspec.structs import replace

from sceneforge import grammar as grammars
from sceneforge.editing import operations
from sceneforge.editing.laws import Laws
from sceneforge.editing.stacks import GROUND, bottom
from sceneforge.editing.steps import Place, Step
from sceneforge.errors import SceneforgeError
from sceneforge.scene.footprints import TOUCH, body_of, supports
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.relations import DIRECTION_MARGIN, DIRECTIONS, RELATIONS, along, shortfall
from sceneforge.scene.vocabulary import ATTRIBUTES

Wanted = tuple[str, int, float]  # A relation, its reference's id, and its distance.
_Pose = tuple[operations.Spot, float, int]  # A spot, a yaw in degrees, and a support.

_TIGHTEST_FIRST = ("on", "near", "aligned")
_DRAWS_A_RELATION = 60
_WORD_TRIES, _GROUP_TRIES = 6, 24
_ASIDE = 50.0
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


def add_freely(graph: ParseGraph, step: Step, number: int, laws: Laws, chance: Random) -> tuple[ParseGraph, list[str]]:
    """Add an object or a group. What the step leaves out is drawn among all that the grammar gives, and that fits."""
    stray = None  # A group that has room, but no place in a derivation.
    for _ in range(_GROUP_TRIES if step.group else _WORD_TRIES if len(step.words) < len(ATTRIBUTES) else 1):
        if step.group:
            model = laws.group(*step.group, chance.getrandbits(40))
        else:
            model = replace(graph, objects=(_completed(graph, dict(step.words), laws, chance),))
        try:
            added = _added(graph, model, step, number, laws, chance)
        except SceneforgeError as error:
            failure = error
            continue
        if not step.group or grammars.can_produce(laws.grammar, added[0]):
            return added
        stray = stray or added
    if stray is None:
        raise failure
    return stray


def _added(
    graph: ParseGraph, model: ParseGraph, step: Step, number: int, laws: Laws, chance: Random
) -> tuple[ParseGraph, list[str]]:
    """Put the model's objects into the graph as one body."""
    place, wanted = step.place, wanted_relations(graph, step.place)
    model = replace(model, objects=tuple(sorted(model.objects, key=lambda item: bottom(item) * (bottom(item) > TOUCH))))
    degrees = _degrees(model.objects[0].yaw_rad) if step.degrees is None else step.degrees
    if place.point:
        support, wanted = support_of(graph, place), []
        places = iter([((place.point[0], place.point[1]), degrees, GROUND if support is None else support)])
    else:
        # A group starts aside, where its raised objects cannot be taken to stand on the scene's own.
        aside = (laws.grammar.require.region[0][1] + _ASIDE, 0.0) if step.group else (0.0, 0.0)
        start, _ = _copied(replace(graph, derivation=None), model, number, (aside, degrees, GROUND), math.inf)
        ids, turn = range(number, number + len(model.objects)), step.degrees is None and not step.group
        places = _places(start, ids, wanted, laws, chance, turn)
    for spot, yaw, on in places:
        pose = spot, yaw if step.degrees is None else degrees, on
        added, told = _copied(graph, model, number, pose, laws.grammar.require.overlap)
        if _meets(added, number, wanted):
            return added, told
    raise SceneforgeError("no free place was found that meets all the relations")


def _copied(
    graph: ParseGraph, model: ParseGraph, first: int, pose: _Pose, overlap: float
) -> tuple[ParseGraph, list[str]]:
    """Add the model's objects with ids from `first` on, so that the first has the pose. Each is told as a step."""
    head, below, told = model.objects[0], supports(model), []
    ids, turn = {item.id: k for k, item in enumerate(model.objects, first)}, math.radians(pose[1]) - head.yaw_rad
    for item in model.objects:
        (x, y), yaw, on = pose
        if item is not head:
            dx, dy = operations.turned((item.position[0] - head.position[0], item.position[1] - head.position[1]), turn)
            x, y, yaw = round(x + dx, _DECIMALS), round(y + dy, _DECIMALS), _degrees((item.yaw_rad + turn) % math.tau)
            on = ids[below[item.id]] if item.id in below else on
        words, number = {name: getattr(item, name) for name in ATTRIBUTES}, ids[item.id]
        graph = operations.add_object(
            graph, words, (x, y), yaw_rad=math.radians(yaw), on=on, number=number, overlap=overlap
        )
        text = f"add {item.label} #{number} at {x!r},{y!r}{_on(None if on == GROUND else on)}"
        told.append(text + f" rotated by {yaw!r}" * bool(yaw))
    return graph, told


def _degrees(yaw_rad: float) -> float:
    return round(math.degrees(yaw_rad), _DECIMALS - 2)


def _places(
    graph: ParseGraph, ids: Sequence[int], wanted: Sequence[Wanted], laws: Laws, chance: Random, turn: bool
) -> Iterator[_Pose]:
    """Draws of the first object's pose, rounded, near to meeting the first relation."""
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
        yield spot, _degrees(item.yaw_rad), supports(drawn).get(ids[0], GROUND)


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


def _completed(graph: ParseGraph, given: dict[str, str], laws: Laws, chance: Random) -> SceneObject:
    for _ in range(200):
        words = {name: given.get(name) or chance.choice(graph.vocabulary.words(name)) for name in ATTRIBUTES}
        size, color, material, shape = words.values()
        item = SceneObject(0, size, color, material, shape, (0, 0, 0), graph.vocabulary.half_extents(size))
        if words == given or grammars.can_produce_object(laws.grammar, item):
            break
    return item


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
