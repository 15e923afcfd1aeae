"""Grammars and parse graphs as networkx graphs."""

from itertools import count
from typing import Any

import networkx as nx

from sceneforge.files import StrPath
from sceneforge.grammar.loading import load_grammar
from sceneforge.grammar.model import Grammar, normalised
from sceneforge.scene.graph import Derivation, ParseGraph
from sceneforge.scene.relations import relationships
from sceneforge.scene.vocabulary import ATTRIBUTES


def to_networkx(value: ParseGraph | Grammar | StrPath, *, directions: bool = True) -> nx.MultiDiGraph:
    """Every node and edge has a `kind`; an edge to a child has the kind "child".

    A grammar's nodes are the names of the rules that its start reaches. A parse graph's objects are their ids, and its
    groups are strings. A relation is an edge from subject to reference, the four `directions` included unless told.
    """
    return _scene(value, directions) if isinstance(value, ParseGraph) else _grammar(load_grammar(value))


def _grammar(grammar: Grammar) -> nx.MultiDiGraph:
    network: nx.MultiDiGraph[Any] = nx.MultiDiGraph(name=grammar.name, start=grammar.start)
    pending = [grammar.start]
    for name in pending:
        rule = grammar.rules[name]
        chances = normalised(rule.weights)
        words = {
            attribute: {word: normalised(row) for word, row in choice.rows.items()} | {"given": choice.given}
            if choice.given
            else normalised(choice.rows[""])
            for attribute, choice in rule.attributes.items()
        }
        network.add_node(name, kind=rule.kind, **words)
        if rule.kind == "repeat":
            network.nodes[name]["counts"] = {int(number): chance for number, chance in chances.items()}
        if rule.relations:
            network.nodes[name]["relations"] = ["prefer " * s.soft + s.phrase(rule.part_names) for s in rule.relations]
        for k, child in enumerate(rule.children):
            about = (
                {"probability": chances[child]} if rule.kind == "or" else {"role": rule.roles[k]} if rule.roles else {}
            )
            network.add_edge(name, child, kind="child", **about)
            if child not in pending:
                pending.append(child)
    return network


def _scene(graph: ParseGraph, directions: bool) -> nx.MultiDiGraph:
    network: nx.MultiDiGraph[Any] = nx.MultiDiGraph()
    for item in graph.objects:
        words = {attribute: getattr(item, attribute) for attribute in ATTRIBUTES}
        network.add_node(
            item.id, kind="object", **words, **dict(zip("xyz", item.position, strict=True)), yaw_rad=item.yaw_rad
        )
    numbers = count()

    def add(tree: Derivation) -> int | str:
        node = f"{tree.rule}/{next(numbers)}" if tree.object_id is None else tree.object_id
        network.add_node(node, kind="group" if tree.object_id is None else "object", rule=tree.rule)
        for child in tree.children:
            network.add_edge(node, add(child), kind="child", **({"role": child.role} if child.role else {}))
        return node

    flat = Derivation("scene", tuple(Derivation("object", (), item.id) for item in graph.objects))
    network.graph["root"] = add(graph.derivation or flat)
    for edge in graph.relations:
        network.add_edge(edge.subject, edge.reference, kind=edge.kind)
    for kind, table in relationships(graph).items() if directions else ():
        for reference, subjects in zip(graph.objects, table, strict=True):
            network.add_edges_from([(graph.objects[j].id, reference.id) for j in subjects], kind=kind)
    return network
