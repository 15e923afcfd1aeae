"""Scenes whose objects and relations are kept while their layouts are drawn anew."""

import hashlib
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from frozendict import frozendict
from msgspec import json
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.grammar.batch import Batch
from sceneforge.grammar.binding import Bound, bind, derived, put
from sceneforge.grammar.clauses import Clauses
from sceneforge.grammar.model import Grammar
from sceneforge.grammar.records import LINK, Table
from sceneforge.grammar.tables import Tables, tables_of
from sceneforge.scene.footprints import body_of
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import (
    BEHIND,
    DIRECTION_MARGIN,
    DISTANCES,
    FRONT,
    ON,
    RELATIONS,
    RIGHT,
    along,
    shortfall,
)
from sceneforge.scene.vocabulary import ATTRIBUTES

MAX_LIKE_OBJECTS = 200


class Templates:
    """Scene i takes after `graphs[i % len(graphs)]`."""

    def __init__(self, grammar: Grammar, graphs: Sequence[ParseGraph]) -> None:
        self.grammar, self.graphs = grammar, graphs
        digest, vocabulary = hashlib.sha256(), grammar.vocabulary
        for number, graph in enumerate(self.graphs):
            try:
                if len(graph.objects) > MAX_LIKE_OBJECTS:
                    raise SceneforgeError(f"it has more than {MAX_LIKE_OBJECTS} objects")
                for item in graph.objects:
                    for attribute in ATTRIBUTES:
                        vocabulary.require(attribute, getattr(item, attribute))
            except SceneforgeError as error:
                raise SceneforgeError(f"{grammar.name} cannot draw scenes like scene {number}: {error}") from None
            digest.update(json.encode([(item.label, item.position) for item in graph.objects]))
        self.digest = digest.hexdigest()
        objects, edges = (max(len(getattr(graph, name)) for graph in self.graphs) for name in ("objects", "relations"))
        self.room = objects, tables_of(grammar).root.links + 2 * objects**2 + edges, 0

    def origin(self, index: int) -> ParseGraph:
        """The graph behind scene `index`, with only those extras that its derivation gives."""
        graph, tables = self.graphs[index % len(self.graphs)], tables_of(self.grammar)
        path = derived(tables, graph)[0]
        return replace(graph, extras=tables.derivation(path)[1] if path else frozendict())

    def fill(self, batch: Batch, todo: Table, start: int, clauses: Clauses) -> None:
        bounds: dict[int, Bound] = {}
        for s in todo.tolist():
            if (number := (start + s) % len(self.graphs)) not in bounds:
                bounds[number] = _pinned(batch.tables, self.graphs[number], clauses)
            put(batch, s, bounds[number])


def _pinned(tables: Tables, graph: ParseGraph, clauses: Clauses) -> Bound:
    """The graph with a hard link for each relation that it has, and against each direction that it lacks."""
    bound = bind(tables, graph)
    items, rows = bound.items, []
    for kind in (RIGHT, FRONT):
        places = along(kind, items["x"], items["y"], *graph.right_xy)
        holds = places[:, None] - places > DIRECTION_MARGIN
        direct = holds & ~(holds @ holds)
        rows += [(DIRECTION_MARGIN, 1.0, kind, a, b, -1, False) for a, b in np.argwhere(direct).tolist()]
        for a, b in combinations(range(len(items)), 2):
            if not (holds[a, b] or holds[b, a]):
                rows += [(DIRECTION_MARGIN, -1.0, kind, *ends, -1, False) for ends in ((a, b), (b, a))]
    index = {number: k for k, number in enumerate(items["id"].tolist())}
    bodies = {item.id: body_of(item, graph.vocabulary) for item in graph.objects}
    stated = {(link[2], link[3], link[4]) for link in bound.links.tolist() if not link[6]}
    edges = [(ON, a, b, np.inf) for a, b in enumerate(items["support"].tolist()) if b >= 0]
    for edge in graph.relations:
        if edge.kind in RELATIONS and (kind := RELATIONS.index(edge.kind)) > BEHIND and kind != ON:
            distance = DISTANCES[edge.kind]
            if shortfall(kind, distance, bodies[edge.subject], bodies[edge.reference], *graph.right_xy) < 0:
                edges.append((kind, index[edge.subject], index[edge.reference], distance))
    rows += [(distance, 1.0, kind, a, b, -1, False) for kind, a, b, distance in edges if (kind, a, b) not in stated]

    items["bits"] = clauses.plain_bits
    leaves = 0
    for node in bound.path or ():
        if leaves < len(items) and items["node"][leaves] < tables.nodes["end"][node]:
            items["bits"][leaves] |= clauses.node_bits[node]
        leaves += tables.forms[node].rule.kind == "object"
    for bits, words in zip(clauses.word_bits, items["words"].T, strict=True):
        items["bits"] &= bits[words]
    return bound._replace(links=np.array([*bound.links.tolist(), *rows], LINK))
