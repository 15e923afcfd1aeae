import math
from itertools import combinations, product

import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.grammar import (
    Sampler,
    can_produce,
    can_produce_object,
    infer,
    load_grammar,
    parse_grammar,
    rederive,
    resample,
    score_scenes,
    to_networkx,
    violations,
)
from sceneforge.scene.defaults import compose
from sceneforge.scene.footprints import supports
from sceneforge.scene.graph import Relation
from sceneforge.scene.selection import select, select_groups

CUBE, BALL = "large red metal cube", "small blue rubber sphere"


def unordered(tree):
    return tree and (tree.rule, tree.role, tree.object_id, frozenset(map(unordered, tree.children)))


@pytest.mark.parametrize("places", [(0, 0.19, 0.42), (0, 0.22, 0.25), (0, 0.1, 2)])
def test_relations_agree_with_enumeration(places):
    grammar, sigma, grid = parse_grammar("extends: clevr\nenergy: {relation: 20}"), 0.05, np.linspace(-5, 5, 51)
    x = np.meshgrid(*(place + sigma * grid for place in places), indexing="ij", sparse=True)
    prior = np.exp(-0.5 * sum(((axis - place) / sigma) ** 2 for axis, place in zip(x, places, strict=True)))
    pairs = list(combinations(range(3), 2))
    misses = [(0.2 - (d := x[i] - x[j]), abs(d) - 0.2, 0.2 + d) for i, j in pairs]
    masses = {
        labels: (prior * np.exp(-20 * sum(np.maximum(misses[p][k], 0) for p, k in enumerate(labels)))).sum()
        for labels in product(range(3), repeat=3)
    }
    graph = replace(compose((BALL, (place, 2.0 * k)) for k, place in enumerate(places)), right_xy=(1.0, 0.0))
    found, best = infer(grammar, graph, sigma), max(masses, key=masses.get)
    for p, (i, j) in enumerate(pairs):
        chance = sum(mass for labels, mass in masses.items() if labels[p] == 2) / sum(masses.values())
        assert found.probabilities[Relation("left", i, j)] == pytest.approx(chance, abs=0.02)
        assert (Relation("right", j, i) in found.directions) == (best[p] == 2)
        assert Relation("front", i, j) in found.directions


@pytest.mark.parametrize(("name", "count"), [("towers", 60), ("table-setting", 6)])
def test_derivations_are_recovered_from_noisy_positions(name, count):
    grammar, rng = load_grammar(name), np.random.default_rng(0)
    for scene in Sampler(grammar, seed=0).scenes(0, count):
        objects = [replace(o, position=tuple(rng.normal(o.position, 0.03).tolist())) for o in scene.objects]
        found = rederive(grammar, replace(scene, objects=tuple(objects[::-1]), derivation=None, relations=()), 0.03)
        assert unordered(found.derivation) == unordered(scene.derivation)
        assert set(found.relations) >= {edge for edge in scene.relations if edge.kind == "on"}


def test_rival_derivations_are_weighed_with_their_normalisers():
    """Both explain the pair, and the one whose relation leaves less room explains it better."""
    grammar = parse_grammar(
        "rules:\n scene: {or: {free: 3, close: 1}, label: kind}\n free: {and: {a: a, b: b}}\n"
        " close: {and: {a: a, b: b}, relations: [a near b within 0.5]}\n"
        " a: {object: {shape: ball, size: small, color: red}}\n"
        " b: {object: {shape: ball, size: small, color: blue}}\nrequire: {pixels: 0}\nenergy: {camera: 0}"
    )
    distance = np.hypot(*np.diff(np.random.default_rng(0).uniform(-3, 3, (2, 2, 400_000)), axis=0)[0])
    odds = (distance > 0.7).mean() / ((distance > 0.7) & (distance < 1.2)).mean() / 3
    found = infer(grammar, compose([("small red metal sphere", (0, 0)), (BALL, (1, 0))]))
    assert found.graph.extras["kind"] == "close"
    assert found.derivations[0][1] == pytest.approx(odds / (1 + odds), abs=0.05)


def test_a_score_is_a_normalised_density():
    grammar = parse_grammar(
        "rules: {scene: {repeat: {object: {shape: ball, size: large}}, count: {2: 1, 3: 3}}}\n"
        "require: {gap: 0.6, pixels: 0}\nenergy: {camera: 0}"
    )
    distance = np.hypot(*np.diff(np.random.default_rng(0).uniform(-3, 3, (2, 2, 200_000)), axis=0)[0])
    ball = "large red metal sphere"
    (score,) = score_scenes(grammar, [compose([(ball, (-2, 0)), (ball, (2, 1))])])
    assert score.terms["derivation"] == pytest.approx(math.log(1 / 4))
    assert score.terms["attributes"] == pytest.approx(2 * math.log(1 / 16))
    assert -score.terms["normaliser"] == pytest.approx(math.log((36 * math.tau) ** 2 * (distance > 2).mean()), abs=0.15)
    assert score.log_probability == pytest.approx(sum(score.terms.values()))


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([(CUBE, (0, 0)), (BALL, (2.5, 0))], set()),
        ([(CUBE, (0, 0)), (BALL, (3.2, 0))], {("region", (1,))}),
        ([(CUBE, (0, 0)), (BALL, (1.2, 0))], {("gap", (0, 1))}),
        ([(CUBE, (0, 0)), (BALL, (0.9, 0))], {("gap", (0, 1)), ("collision", (0, 1))}),
        ([(CUBE, (0, 0)), (BALL, (1.3, 1.5))], {("margin", (0, 1))}),
        ([(CUBE, (0, 0)), (BALL, (-1.14, 1.0))], {("margin", (0, 1)), ("pixels", (1,))}),
        ([(CUBE, (0, 0)), (BALL, (2.5, 0, 1))], {("rest", (1,))}),
        ([(CUBE, (0, 0)), (BALL, (0, 0, 1.75))], set()),
    ],
)
def test_violations(objects, expected):
    assert {fault[:2] for fault in violations(load_grammar("clevr"), compose(objects))} == expected


def test_what_a_grammar_can_produce():
    a, scene = load_grammar("cogent-a"), compose([(CUBE, (0, 0)), (BALL, (2.5, 0)), (BALL, (0, -2.5))])
    assert can_produce(load_grammar("cogent-b"), scene) and not can_produce(a, scene)
    assert [can_produce_object(a, item) for item in scene.objects] == [False, True, True]
    (score,) = score_scenes(a, [scene])
    assert score.log_probability == -math.inf and str(score.violations[-1]) == f"no rule gives a {CUBE} (#0)"


@pytest.mark.parametrize("name", ["clevr", "towers", "table-setting", "clevr-hans"])
def test_resampling_moves_only_what_it_should(name):
    grammar = load_grammar(name)
    for seed, scene in enumerate(Sampler(grammar, seed=0).scenes(0, 15)):
        assert rederive(grammar, scene) == scene
        last = scene.objects[-1]
        moved = resample(grammar, scene, [last.id], seed=seed)
        assert moved.objects[:-1] == scene.objects[:-1] and moved.objects[-1].position != last.position
        assert moved.objects[-1].yaw_rad == last.yaw_rad and not violations(grammar, moved)


def test_resampling_under_a_relation_and_as_a_body():
    grammar = load_grammar("towers")
    for seed, scene in enumerate(Sampler(grammar, seed=0, where=["2 towers", "6 objects"]).scenes(0, 10)):
        first, second = select_groups(scene, "tower")
        moved = resample(grammar, scene, first, seed=seed, relation=("near", second[0]), rigid=True, turn=True)
        assert select(moved, f"#{first[0]} near #{second[0]}") and not violations(grammar, moved)
        assert supports(moved) == supports(scene)
    clevr, scene = load_grammar("clevr"), compose([(CUBE, (0, 0)), (BALL, (2.5, 0))])
    stacked = rederive(clevr, resample(clevr, scene, [1], seed=0, relation=("on", 0)))
    assert stacked.relations == (Relation("on", 1, 0),)
    assert resample(clevr, stacked, [1], seed=0, relation=("left", 0)).objects[1].position[2] == 0.35
    with pytest.raises(SceneforgeError, match="no place for #1"):
        resample(clevr, scene, [1], seed=0, relation=("far", 0, 9))
    with pytest.raises(SceneforgeError, match="no flat top"):
        resample(clevr, scene, [0], seed=0, relation=("on", 1))


def test_a_parse_graph_as_networkx():
    (scene,) = Sampler(load_grammar("towers"), seed=0).scenes(0, 1)
    network = to_networkx(scene)
    edges = {(kind, a, b) for a, b, kind in network.edges(data="kind")}
    assert ("on", 1, 0) in edges and network.nodes[0]["size"] == "large"
    assert {a for kind, a, b in edges if (kind, b) == ("left", 0)} == {o.id for o in select(scene, "object left of #0")}


def test_a_stack_that_no_rule_makes_has_no_probability():
    ground = [("large red metal cube", (0, 0)), ("small blue metal sphere", (2, 0))]
    flat, stacked = (compose([*ground, ("small gray rubber cube", place)]) for place in ((-2, 0), (0, 0, 1.75)))
    possible, impossible = score_scenes(load_grammar("clevr"), [flat, stacked])
    assert math.isfinite(possible.log_probability) and impossible.log_probability == -math.inf
    assert [(fault.kind, fault.ids) for fault in impossible.violations] == [("rest", (2, 0))]


def test_infer_takes_a_grammars_name():
    (scene,) = Sampler("towers", seed=0).scenes(0, 1)
    assert infer("towers", scene, 0.03).graph == infer(load_grammar("towers"), scene, 0.03).graph
