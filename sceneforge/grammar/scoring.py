"""A scene's log-probability under a grammar, and the requirements that it breaks."""

import math
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sceneforge.errors import public
from sceneforge.files import StrPath
from sceneforge.grammar.audit import Violation, faults_of, terms_of
from sceneforge.grammar.batch import stream_states
from sceneforge.grammar.binding import Bound, batch_of, bind, lens
from sceneforge.grammar.inference import attribute_log_probability, can_produce_object, ranked_derivations
from sceneforge.grammar.loading import load_grammar
from sceneforge.grammar.model import Grammar
from sceneforge.grammar.normaliser import log_normalisers
from sceneforge.grammar.tables import Tables, tables_of
from sceneforge.scene.cores import CORES
from sceneforge.scene.footprints import supports
from sceneforge.scene.graph import ParseGraph

_CHUNK = 64


class Score(NamedTuple):
    """`terms` add up to the log-probability of a scene that has no `violations`."""

    terms: Mapping[str, float]
    violations: tuple[Violation, ...]

    @property
    def log_probability(self) -> float:
        return -math.inf if self.violations else sum(self.terms.values())


@public
def violations(grammar: Grammar, graph: ParseGraph) -> list[Violation]:
    """The hard requirements that the graph breaks. Those of groups count if its derivation is the grammar's."""
    tables = tables_of(grammar)
    return faults_of(batch_of(tables, [graph], [bind(tables, graph)]), 0)


def score_scenes(grammar: StrPath | Grammar, graphs: Iterable[ParseGraph]) -> Iterator[Score]:
    """Each scene's score, given its camera and lamps. A missing or foreign derivation is inferred."""
    tables = tables_of(load_grammar(grammar))
    chunks = (chunk for _, group in groupby(graphs, lens) for chunk in _chunks(group))
    with ThreadPoolExecutor(CORES) as pool:
        while wave := list(islice(chunks, 2 * CORES)):
            for scores in pool.map(lambda chunk: list(_scores(tables, chunk)), wave):
                yield from scores


def _chunks(graphs: Iterator[ParseGraph]) -> Iterator[list[ParseGraph]]:
    while chunk := list(islice(graphs, _CHUNK)):
        yield chunk


def with_derivation(tables: Tables, graph: ParseGraph) -> ParseGraph:
    """The graph with its own derivation if that can give its attributes, or else with the one that fits best."""
    if attribute_log_probability(tables, graph) > -math.inf:
        return graph
    exact = [0.0] * len(graph.objects)
    ranked = ranked_derivations(tables, graph, exact) or ranked_derivations(tables, graph, exact, lenient=True)
    return replace(graph, derivation=ranked[0][0]) if ranked else graph


def soft_stands(tables: Tables, bound: Bound) -> int:
    """How many soft `on` relations the derivation has."""
    used = set(bound.path or ()) if tables.soft_stands else ()
    return sum(a in used and b in used for a, b in tables.soft_stands)


def _scores(tables: Tables, graphs: list[ParseGraph]) -> Iterator[Score]:
    grammar, floats = tables.grammar, not tables.grammar.require.rest
    graphs = [with_derivation(tables, graph) for graph in graphs]
    bounds = [bind(tables, graph, as_derived=floats) for graph in graphs]
    batch = batch_of(tables, graphs, bounds)
    energies = terms_of(batch)
    energies[:, 0] += [len(bound.fallen) for bound in bounds]
    ideal = [bind(tables, graph, as_derived=True) for graph in graphs] if tables.related else bounds
    logs = log_normalisers(batch_of(tables, graphs, ideal, stream_states("Z", 0, 1).repeat(len(graphs))))
    for s, (graph, bound) in enumerate(zip(graphs, bounds, strict=True)):
        spans, choices = bound.items["yaw_span"], tables.choices(bound.path or ())
        normaliser = logs[s] + np.log(spans[spans > 0]).sum()
        normaliser += soft_stands(tables, bound) * math.log1p(math.exp(-grammar.energy.relation))
        terms = {
            "derivation": sum(math.log(form.chances[choice]) for form, choice in choices) if bound.path else -math.inf,
            "attributes": attribute_log_probability(tables, graph),
            **dict(zip(grammar.weights, (0.0 - energies[s] * [*grammar.weights.values()]).tolist(), strict=True)),
            "normaliser": -float(normaliser),
        }
        found = faults_of(batch, s) + _turned_too_far(bound) + stacked_unasked(tables, graph)
        if terms["attributes"] == -math.inf:
            found.append(_underivable(tables, graph))
        yield Score(terms, tuple(found))


def stacked_unasked(tables: Tables, graph: ParseGraph) -> list[Violation]:
    """A fault for each object that stands on another, although the graph's derivation has it on the ground."""
    if not tables.grammar.require.rest or not (below := supports(graph)):
        return []
    bound = bind(tables, graph, as_derived=True)
    grounded = bound.items["id"][bound.items["support"] < 0].tolist() if bound.path else []
    return [Violation("rest", (k, below[k]), 1.0, "no rule stands one on the other") for k in grounded if k in below]


def _turned_too_far(bound: Bound) -> list[Violation]:
    items = bound.items
    zero = items["yaw_low"] + np.where(items["anchor"] < 0, 0.0, items["yaw"][items["anchor"]])
    excess = (items["yaw"] - zero + 1e-3) % math.tau - items["yaw_span"] - 2e-3
    wrong = zip(items["id"][excess > 0].tolist(), excess[excess > 0].tolist(), strict=True)
    return [Violation("yaw", (number,), amount, "the range of yaw") for number, amount in wrong]


def _underivable(tables: Tables, graph: ParseGraph) -> Violation:
    odd = [item for item in graph.objects if not can_produce_object(tables.grammar, item)]
    if odd:
        return Violation("attributes", tuple(item.id for item in odd), len(odd), f"no rule gives a {odd[0].label}")
    return Violation("derivation", (), 1.0, f"no derivation gives these {len(graph.objects)} objects")
