"""Drawing new places for some objects of a scene while the others stay put."""

import math
from collections import Counter
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError, public, unknown
from sceneforge.grammar.audit import faults_of
from sceneforge.grammar.binding import batch_of, bind
from sceneforge.grammar.derive import sort_items
from sceneforge.grammar.model import Grammar
from sceneforge.grammar.records import FREE, IN_FRAME, LINK, PLACED, Table
from sceneforge.grammar.tables import tables_of
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import DISTANCES, NEAR, ON, RELATIONS

_SWEEPS = 200


@public
def resample(
    grammar: Grammar,
    graph: ParseGraph,
    ids: Collection[int],
    *,
    seed: int,
    relation: tuple[str, int] | tuple[str, int, float] | None = None,
    rigid: bool = False,
    turn: bool = False,
) -> ParseGraph:
    """Draw places for the objects `ids` from the grammar's energy and requirements, given all others.

    What stands on them, or is in the frame of one, rides along. With `rigid` they move as one body, and with `turn`
    they may rotate. `relation` is (kind, id of the reference[, distance]); it puts them on the reference if it is
    `on`, and otherwise on the reference's support. Without it they keep their supports. Relations and derivation
    are left as they are: see `rederive`.
    """
    tables = tables_of(grammar)
    bound = bind(tables, graph)
    items, index = bound.items, {number: k for k, number in enumerate(bound.items["id"].tolist())}
    for number in (*ids, *(relation[1:2] if relation else ())):
        if number not in index:
            raise SceneforgeError(f"the scene has no object #{number}")
    if not (chosen := sorted(index[number] for number in ids)):
        return graph
    support = items["support"].tolist()
    feet = [i for i in chosen if not any(below in chosen for below in _below(support, i))]
    links = bound.links.tolist()
    if relation:
        links += _relate(items, support, feet, relation[0], index[relation[1]], *relation[2:])
    links = [link for link in links if link[2] != ON or support[link[3]] == link[4]]
    _follow(items, support, chosen, feet if rigid else ())
    if not turn or (rigid and len(chosen) > 1 and (items["anchor"][chosen[1:]] < 0).any()):
        items["yaw_span"] = 0

    states = np.array([seed % 2**64], np.uint64)
    batch = batch_of(tables, [graph], [bound._replace(links=np.array(links, LINK))], states)
    batch.settle(batch.everyone, _SWEEPS)
    if batch.scenes["status"][0] != PLACED:
        faults = Counter(fault.requirement for fault in faults_of(batch, 0) if set(fault.ids) & set(ids))
        names, broken = ", ".join(f"#{number}" for number in ids), " and ".join(map(repr, faults))
        raise SceneforgeError(f"no place for {names} was found that meets {broken or 'the requirements'}")
    poses = batch.items[0].view(np.float64).reshape(len(items), -1)[:, [0, 1, 2, 10]].tolist()
    objects = []
    for item in graph.objects:
        x, y, z, yaw = poses[index[item.id]]
        turned = item.yaw_rad if yaw == item.yaw_rad else yaw % math.tau
        objects.append(replace(item, position=(x, y, z), yaw_rad=turned))
    return replace(graph, objects=tuple(objects))


def _below(support: list[int], i: int) -> list[int]:
    """All that item i stands on, from the top down."""
    return [] if support[i] < 0 else [support[i], *_below(support, support[i])]


def _relate(
    items: Table, support: list[int], feet: list[int], name: str, reference: int, distance: float | None = None
) -> list[tuple[object, ...]]:
    """Move the feet, with their loads, to the height that the relation implies, and return its links."""
    if name not in RELATIONS:
        raise unknown("relation", name, RELATIONS)
    if {reference, *_below(support, reference)} & set(feet):
        raise SceneforgeError(f"#{items['id'][reference]} is one of the objects to be placed, or stands on one")
    kind = RELATIONS.index(name)
    if kind == ON and items["flat"][reference] == 0:
        raise SceneforgeError(f"nothing can stand on #{items['id'][reference]}, which has no flat top")
    base = reference if kind == ON else support[reference]
    for foot in feet:
        level = items["z"][base] + items["hz"][base] if base >= 0 else 0.0
        if base != support[foot] or abs(items["lift"][foot]) > 0:
            load = [i for i in range(len(items)) if foot in _below(support, i)]
            items["z"][load] += level + items["hz"][foot] - items["z"][foot]
            items["z"][foot], items["lift"][foot], support[foot] = level + items["hz"][foot], 0.0, base
    ends = [foot for foot in feet if items["anchor"][foot] not in feet]
    return [(DISTANCES[name] if distance is None else distance, 1.0, kind, i, reference, -1, False) for i in ends]


def _follow(items: Table, support: list[int], chosen: list[int], body: Collection[int]) -> None:
    """Say who moves, and who follows whom. The feet in `body` follow the first of them."""
    ties, anchors = items["tie"].tolist(), items["anchor"].tolist()
    for i, below in enumerate(support):
        if below != items["support"][i] or (ties[i] == NEAR and i not in chosen):
            framed = anchors[i] >= 0 and support[anchors[i]] == below
            items["parent"][i], items["reach"][i] = anchors[i] if framed else below, math.inf
            items["tie"][i] = IN_FRAME if framed else ON if below >= 0 else FREE
    items["support"], items["fixed"] = support, True
    if body:
        lead, *others = body
        items["parent"][others], items["fixed"][lead] = lead, False
        if items["parent"][lead] in chosen:
            items["parent"][lead], items["tie"][lead] = support[lead], ON if support[lead] >= 0 else FREE
    else:
        items["fixed"][chosen] = False
    sort_items(items)
