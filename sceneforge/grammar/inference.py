"""From located objects to their relations and derivation."""

import math
from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError, public
from sceneforge.files import StrPath
from sceneforge.grammar.audit import faults_of
from sceneforge.grammar.batch import stream_states
from sceneforge.grammar.binding import batch_of, bind, derived
from sceneforge.grammar.chart import Chart, log_below
from sceneforge.grammar.directions import direction_posterior
from sceneforge.grammar.loading import load_grammar
from sceneforge.grammar.model import Grammar
from sceneforge.grammar.normaliser import log_normalisers
from sceneforge.grammar.tables import UNSHARED, Tables, tables_of, words_of
from sceneforge.scene.footprints import TOUCH, body_of, supports
from sceneforge.scene.graph import Derivation, ParseGraph, Relation, SceneObject
from sceneforge.scene.relations import DISTANCES, RELATIONS, shortfall

_CONTENDERS, _LEAD = 4, 5.0  # So many parses, within this log-probability of the best, get their Z estimated.


class Inference(NamedTuple):
    """What `infer` finds.

    `graph` has the most probable derivation (None if the grammar has none for these objects), its label and its
    relations. `directions` is the MAP of left, right, front and behind. `probabilities` has each relation of any kind
    that may hold, and `derivations` the contenders with their shares of the probability.
    """

    graph: ParseGraph
    directions: tuple[Relation, ...]
    probabilities: Mapping[Relation, float]
    derivations: tuple[tuple[Derivation, float], ...]


def infer(
    grammar: StrPath | Grammar, graph: ParseGraph, sigma: float | Sequence[float] = 0.0, *, seed: int = 0
) -> Inference:
    """Infer relations and derivation. `sigma` is the standard deviation of each coordinate, for all objects or each."""
    grammar = load_grammar(grammar)
    tables, sigmas = tables_of(grammar), _sigmas(graph, sigma)
    ranked = ranked_derivations(tables, graph, sigmas)
    result = _annotated(tables, replace(graph, derivation=ranked[0][0] if ranked else None), sigmas)
    directions, chances = direction_posterior(graph, sigmas, grammar.energy.relation, seed)
    bodies = [body_of(item, graph.vocabulary) for item in graph.objects]
    for (a, first, own), (b, second, other) in permutations(zip(bodies, graph.objects, sigmas, strict=True), 2):
        spread = max(math.hypot(own, other), 1e-9)
        for kind in ("near", "far", "aligned", "on"):
            chance = math.exp(
                log_below(shortfall(RELATIONS.index(kind), DISTANCES[kind], a, b, *graph.right_xy), spread)
            )
            if kind == "on":  # The two faces touch, or else they are apart by anything up to the object's height.
                touching = math.exp(-0.5 * ((a.z - a.hz - b.z - b.hz) / max(spread, TOUCH / 3)) ** 2)
                chance *= touching / (touching + max(spread, TOUCH / 3) * math.sqrt(math.tau) / (4 * a.hz))
            if chance > 1e-6:
                chances[Relation(kind, first.id, second.id)] = chance
    return Inference(result, directions, frozendict(chances), tuple(ranked))


@public
def rederive(grammar: Grammar, graph: ParseGraph, sigma: float | Sequence[float] = 0.0) -> ParseGraph:
    """The graph with its derivation, label and relations brought up to date. A derivation that still fits is kept."""
    tables, sigmas = tables_of(grammar), _sigmas(graph, sigma)
    if not _fits(tables, graph):
        ranked = ranked_derivations(tables, graph, sigmas)
        graph = replace(graph, derivation=ranked[0][0] if ranked else None)
    return _annotated(tables, graph, sigmas)


@public
def can_produce(grammar: Grammar, graph: ParseGraph) -> bool:
    """Whether some derivation gives these objects: their attributes, their supports and their groups' relations."""
    tables = tables_of(grammar)
    return _fits(tables, graph) or bool(Chart(tables, graph, [0.0] * len(graph.objects)).best())


def can_produce_object(grammar: Grammar, item: SceneObject) -> bool:
    """Whether some rule can give an object these four attributes."""
    tables, words = tables_of(grammar), words_of(item)
    return any(
        sum(tables.log_chance(form, k, words) for k, form in enumerate(forms)) > -math.inf for forms in tables.drawers
    )


def attribute_log_probability(tables: Tables, graph: ParseGraph) -> float:
    """Of the objects' words, given the graph's derivation."""
    (path, ids), objects = derived(tables, graph), {item.id: item for item in graph.objects}
    if path is None:
        return -math.inf
    if not tables.shares:
        pairs = zip(tables.leaves(path), map(objects.__getitem__, ids), strict=True)
        return sum(tables.object_chance(tables.forms[leaf], words_of(item), UNSHARED) for leaf, item in pairs)
    draws = tables.draws(path, [objects[number] for number in ids])
    return sum(tables.log_chance(tables.forms[node], k, words) if node >= 0 else -math.inf for node, k, words in draws)


def ranked_derivations(
    tables: Tables, graph: ParseGraph, sigmas: Sequence[float], lenient: bool = False
) -> list[tuple[Derivation, float]]:
    """The most probable derivations, each with its share of their probability."""
    if len(graph.objects) > tables.root.objects:
        return []
    parser = Chart(tables, graph, sigmas, lenient)
    found = parser.best()[:_CONTENDERS]
    parses = [parse for parse in found if parse.score > found[0].score - _LEAD]
    trees = [parser.derivation(parse.tree) for parse in parses]
    if len(parses) < 2:
        return [(tree, 1.0) for tree in trees]
    scores = np.array([parse.score for parse in parses])
    if tables.related:
        bounds = [bind(tables, replace(graph, derivation=t), as_derived=True, tolerance=_touch(sigmas)) for t in trees]
        logs = log_normalisers(
            batch_of(tables, [graph] * len(trees), bounds, stream_states("Z", 0, 1).repeat(len(trees)))
        )
        if not np.isnan(logs).any():
            scores -= [parse.volume for parse in parses] + logs
    shares = np.exp(scores - scores.max())
    return sorted(zip(trees, (shares / shares.sum()).tolist(), strict=True), key=lambda entry: -entry[1])


def _sigmas(graph: ParseGraph, sigma: float | Sequence[float]) -> list[float]:
    sigmas = [float(sigma)] * len(graph.objects) if np.ndim(sigma) == 0 else list(map(float, sigma))  # type: ignore[arg-type]
    if len(sigmas) != len(graph.objects) or not all(0 <= value < math.inf for value in sigmas):
        raise SceneforgeError("sigma is one finite number that is at least 0, or one for each object")
    return sigmas


def _touch(sigmas: Sequence[float]) -> float:
    return max(5 * max(sigmas, default=0.0), TOUCH)


def _fits(tables: Tables, graph: ParseGraph) -> bool:
    """Whether the graph's own derivation explains it."""
    if attribute_log_probability(tables, graph) == -math.inf:
        return False
    if not tables.related:
        heights = (abs(item.position[2] - item.half_extents[2]) for item in graph.objects)
        return max(heights, default=0.0) <= TOUCH if tables.grammar.require.rest else not supports(graph)
    bound = bind(tables, graph, as_derived=True)
    ids, below = bound.items["id"].tolist(), bound.items["support"].tolist()
    if tables.grammar.require.rest and supports(graph) != {
        i: ids[k] for i, k in zip(ids, below, strict=True) if k >= 0
    }:
        return False
    batch = batch_of(tables, [graph], [bound])
    batch.own_law()["pixels"] = 0
    return not any(fault.kind in (*RELATIONS, "frame", "rest") for fault in faults_of(batch, 0))


def _annotated(tables: Tables, graph: ParseGraph, sigmas: Sequence[float]) -> ParseGraph:
    """Set the label and relations: the derivation's, each `on`, and those stated before that still hold."""
    path, tolerance = derived(tables, graph)[0], _touch(sigmas)
    edges: list[Relation] = []
    if path and len(tables.stated):
        edges += batch_of(tables, [graph], [bind(tables, graph, as_derived=True, tolerance=tolerance)]).relations(0)
    standing = {edge.subject for edge in edges if edge.kind == "on"}
    edges += [Relation("on", *pair) for pair in supports(graph, tolerance).items() if pair[0] not in standing]
    objects = {item.id: item for item in graph.objects} if graph.relations else {}
    for edge in graph.relations:
        if edge.kind != "on" and edge not in edges and edge.subject in objects and edge.reference in objects:
            a, b = (body_of(objects[end], graph.vocabulary) for end in (edge.subject, edge.reference))
            known = edge.kind in RELATIONS
            if not known or shortfall(RELATIONS.index(edge.kind), DISTANCES[edge.kind], a, b, *graph.right_xy) < 0:
                edges.append(edge)
    extras = graph.extras
    if tables.labels:
        kept = {key: value for key, value in extras.items() if key not in tables.labels}
        extras = frozendict(kept | dict(tables.derivation(path)[1] if path else {}))
    return replace(graph, relations=tuple(edges), extras=extras)
