"""From parse graphs to the arrays that compiled code works on."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sceneforge.grammar.batch import Batch
from sceneforge.grammar.derive import arrange_one, sort_items
from sceneforge.grammar.records import FREE, ITEM, LINK, STAND, Table
from sceneforge.grammar.tables import Tables
from sceneforge.scene.footprints import TOUCH, body_of, supports
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import ON
from sceneforge.scene.solids import KINDS

_NO_LINKS = np.zeros(0, LINK)


class Bound(NamedTuple):
    """A graph's items and links. If the grammar can make its derivation, `path` is set and items follow its order."""

    items: Table
    links: Table
    path: tuple[int, ...] | None
    fallen: tuple[int, ...]  # The nodes whose soft `on` does not hold.


def derived(tables: Tables, graph: ParseGraph) -> tuple[tuple[int, ...] | None, list[int]]:
    """The nodes of the graph's derivation and its objects' ids, if it is this grammar's and covers all objects."""
    own = [item.id for item in graph.objects]
    path, ids = tables.follow(graph.derivation) if graph.derivation else (None, [])
    return (path, ids) if path and sorted(ids) == sorted(own) else (None, own)


def bind(tables: Tables, graph: ParseGraph, *, as_derived: bool = False, tolerance: float = TOUCH) -> Bound:
    """Supports are those that the positions show or, with `as_derived`, those that the derivation asks for."""
    objects, below = {item.id: item for item in graph.objects}, supports(graph, tolerance)
    path, ids = derived(tables, graph)
    index = {number: k for k, number in enumerate(ids)}
    support = [index[below[number]] if number in below else -1 for number in ids]
    fallen = _fallen(tables, path, support) if path and tables.soft_stands else ()
    if path:
        items, links = _arranged(tables, path, fallen)
        items = items.view(np.uint8).copy().view(ITEM)
    else:
        items, links = np.zeros(len(ids), ITEM), _NO_LINKS
        items["anchor"], items["yaw_span"] = -1, math.tau
    if path and as_derived:
        below = {number: ids[k] for number, k in zip(ids, items["support"].tolist(), strict=True) if k >= 0}
    geometry = []
    counts, (sizes, colors, materials, shapes) = [], tables.places
    for number in ids:
        item, under = objects[number], objects.get(below.get(number, -1))
        body, shape = body_of(item, graph.vocabulary), graph.vocabulary.shapes[item.shape]
        lift = body.z - body.hz - (under.position[2] + under.half_extents[2] if under else 0.0)
        radius = math.hypot(body.hx - body.corner, body.hy - body.corner) + body.corner
        geometry.append((*body, item.yaw_rad, lift, radius, shape.rounding))
        words = sizes.get(item.size, -1), colors.get(item.color, -1), materials.get(item.material, -1)
        counts.append((number, KINDS[shape.solid], *words, shapes.get(item.shape, -1)))
    if ids:
        items.view(np.float64).reshape(len(ids), -1)[:, : len(geometry[0])] = geometry  # An item's first fields.
        columns = np.array(counts)
        items["id"], items["solid"], items["words"] = columns[:, 0], columns[:, 1], columns[:, 2:]
    if not path or (not as_derived and items["support"].tolist() != support):
        _restack(items, support)
    return Bound(items, links, path, fallen)


def _restack(items: Table, support: Sequence[int]) -> None:
    """Give the items these supports, and let each follow only the one that it stands on."""
    items["support"], items["parent"], items["reach"] = support, support, math.inf
    items["tie"] = [FREE if below < 0 else ON for below in support]
    sort_items(items)


def _fallen(tables: Tables, path: tuple[int, ...], support: list[int]) -> tuple[int, ...]:
    """The subjects of a soft `on` that stand on nothing in its reference."""
    leaves = tables.leaves(path)
    ends, used = tables.nodes["end"], set(path)
    return tuple(
        a
        for a, b in tables.soft_stands
        if a in used
        and not any(
            a <= leaf < ends[a] and k >= 0 and b <= leaves[k] < ends[b] for leaf, k in zip(leaves, support, strict=True)
        )
    )


@lru_cache(maxsize=1024)
def _arranged(tables: Tables, path: tuple[int, ...], fallen: tuple[int, ...]) -> tuple[Table, Table]:
    batch = Batch(tables, np.zeros(1, np.uint64), tables.root.objects, tables.root.links, len(path))
    trace, batch.paths[0], batch.scenes["nodes"] = batch.trace(), path, len(path)
    trace["draws"][list(fallen), STAND] = 1.0
    arrange_one(batch.law, tables.tree, batch.arrays, trace)
    return batch.items[0, : batch.scenes["items"][0]].copy(), batch.links[0, : batch.scenes["links"][0]].copy()


def put(batch: Batch, s: int, bound: Bound) -> None:
    """Make scene s of the batch a copy of a bound graph, but for its camera."""
    scene = batch.scenes[s]
    scene["items"], scene["links"] = len(bound.items), len(bound.links)
    for table, rows in ((batch.items, bound.items), (batch.links, bound.links)):
        table[s, : len(rows)].view(np.uint8)[:] = rows.view(np.uint8)  # Field by field, NumPy is ten times slower.


def lens(graph: ParseGraph) -> object:
    """What the scenes of one batch have in common."""
    return graph.camera.target, graph.camera.focal, graph.right_xy


def batch_of(
    tables: Tables, graphs: Sequence[ParseGraph], bounds: Sequence[Bound], states: Table | None = None
) -> Batch:
    """The graphs as a batch, seen by their own cameras at the grammar's image size. They share the first's `lens`."""
    states = np.zeros(len(bounds), np.uint64) if states is None else states
    batch = Batch(tables, states, max(len(b.items) for b in bounds), max(len(b.links) for b in bounds))
    for s, bound in enumerate(bounds):
        put(batch, s, bound)
    batch.scenes["eye"] = [graph.camera.position for graph in graphs]
    first, own = graphs[0], tables.grammar.camera
    if lens(first) != (own.target, own.focal, own.right_xy):
        law = batch.own_law()
        law["target"], law["focal_px"] = first.camera.target, first.camera.focal * own.size[0]
        law["right_x"], law["right_y"] = first.right_xy
    return batch
