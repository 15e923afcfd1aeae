from itertools import pairwise

import numpy as np
import pytest

from sceneforge.errors import SceneforgeError
from sceneforge.grammar import Sampler, load_grammar, parse_grammar, violations
from sceneforge.scene.defaults import compose
from sceneforge.scene.footprints import supports
from sceneforge.scene.phrases import parse_conditions
from sceneforge.scene.relations import relationships
from sceneforge.scene.selection import satisfies, select

KINDS = ("red cube", "blue sphere", "green cylinder", "yellow cube", "purple sphere", "cyan cylinder")


def holds(grammar, scene, where):
    return all(satisfies(scene, c) for text in where for c in parse_conditions(text, grammar.vocabulary, grammar.rules))


@pytest.mark.parametrize("method", ["auto", "chain"])
@pytest.mark.parametrize(
    ("name", "where"),
    [
        ("clevr", ["10 objects", *(f"{a} left of {b}" for a, b in pairwise(KINDS))]),
        ("clevr", ["3 to 6 objects", "at most 2 cylinders", "red or blue cube", "every cube is metal"]),
        ("clevr", ["no cube left of sphere", "2 cubes and 2 spheres"]),
        ("clevr", ["every cube is behind a sphere near a cylinder", "cube", "leftmost object is not large"]),
        ("towers", ["3 towers", "red sphere on blue cube", "no tower near a tower"]),
        ("clevr-hans", ["class-3", "no cube"]),
    ],
)
def test_conditions_hold(name, where, method):
    grammar = load_grammar(name)
    for scene in Sampler(grammar, seed=0, where=where, method=method).scenes(0, 8):
        assert holds(grammar, scene, where) and not violations(grammar, scene)


@pytest.mark.parametrize("method", ["auto", "chain"])
@pytest.mark.parametrize("where", [["cube left of sphere", "sphere behind cube"], ["2 cubes", "no large sphere"]])
def test_conditional_samples_agree_with_rejection(where, method):
    """Six comparisons at 4.5 standard errors. A count that can be 1 tests the chain's moves on repeats."""
    grammar = parse_grammar("extends: clevr\nrules: {scene: {repeat: {repeat: item, count: [1, 2]}, count: [1, 3]}}")
    phrases = ("object", "cube", "sphere", "large object", "cube left of cube", "leftmost object is a cube")

    def counts(scenes):
        rows = [[*(len(select(s, p)) for p in phrases[:-1]), holds(grammar, s, phrases[-1:])] for s in scenes]
        return np.array(rows, float)

    conditions = [c for text in where for c in parse_conditions(text, grammar.vocabulary)]
    truth = counts(s for s in Sampler(grammar, seed=0).scenes(0, 8000) if all(satisfies(s, c) for c in conditions))
    ours = counts(Sampler(grammar, seed=0, where=where, method=method).scenes(0, 1200))
    error = np.sqrt(truth.var(axis=0) / len(truth) + ours.var(axis=0) / len(ours))
    assert (abs(truth.mean(axis=0) - ours.mean(axis=0)) <= 4.5 * error).all()


@pytest.mark.parametrize("method", ["auto", "chain"])
@pytest.mark.parametrize("where", ["no object near object", "every object is near an object within 0.5"])
def test_crowding_counts_in_a_derivations_weight(where, method):
    """Two comparisons at 4 standard errors. Weights from freely placed objects are off by 5 or more."""
    rules = "rules: {scene: {repeat: item, count: [2, 4]}}"
    grammar = parse_grammar(f"extends: clevr\n{rules}\nrequire: {{region: [[-2, 2], [-2, 2]], pixels: 0}}")

    def counts(scenes):
        return np.array([(len(s.objects), sum(item.size == "large" for item in s.objects)) for s in scenes])

    (condition,) = parse_conditions(where, grammar.vocabulary)
    truth = counts(s for s in Sampler(grammar, seed=0).scenes(0, 12_000) if satisfies(s, condition))
    ours = counts(Sampler(grammar, seed=0, where=where, method=method).scenes(0, 700))
    error = np.sqrt(truth.var(axis=0) / len(truth) + ours.var(axis=0) / len(ours))
    assert (abs(truth.mean(axis=0) - ours.mean(axis=0)) <= 4 * error).all()


def test_a_rare_scene_does_not_depend_on_its_batch():
    sampler = Sampler("clevr", seed=0, where="3 objects and no object far from object", method="chain")
    assert sampler.scenes(0, 5)[3:] == sampler.scenes(3, 5)


@pytest.mark.parametrize(
    ("name", "where", "named"),
    [
        ("clevr", ["5 cubes", "red ball", "at most 3 objects"], "'5 cubes' together with 'at most 3 objects'$"),
        ("clevr", ["sphere", "11 objects"], "with '11 objects'$"),
        ("cogent-a", ["red cube", "sphere"], "with 'red cube'$"),
        ("clevr", ["cube left of ball", "large thing", "no ball right of cube"], "ball' together with 'no ball right"),
        ("clevr", ["3 objects", "cube aligned with ball"], "with 'cube aligned with ball'.*'margin: 0.4'"),
    ],
)
def test_a_contradiction_names_the_phrases_in_conflict(name, where, named):
    with pytest.raises(SceneforgeError, match=named):
        Sampler(load_grammar(name), seed=0, where=where)


@pytest.mark.parametrize("name", ["clevr", "towers"])
def test_like_keeps_objects_and_relations(name):
    grammar = load_grammar(name)
    given = Sampler(grammar, seed=0).scenes(0, 6)
    for index, scene in enumerate(Sampler(grammar, seed=0, like=given).scenes(0, 18)):
        origin = given[index % 6]
        assert [(o.id, o.label) for o in scene.objects] == [(o.id, o.label) for o in origin.objects]
        assert (relationships(scene), supports(scene)) == (relationships(origin), supports(origin))
        assert (scene.derivation, scene.relations) == (origin.derivation, origin.relations)
        assert not violations(grammar, scene)
        assert all(a.position != b.position for a, b in zip(scene.objects, origin.objects, strict=True))


def test_like_refuses_what_it_cannot_keep():
    clevr, table = load_grammar("clevr"), Sampler(load_grammar("table-setting"), seed=0).scenes(0, 1)
    with pytest.raises(SceneforgeError, match="like scene 0: unknown size"):
        Sampler(clevr, seed=0, like=table)
    with pytest.raises(SceneforgeError, match="'no cube'"):
        Sampler(clevr, seed=0, like=Sampler(clevr, seed=0, where=["cube"]).scenes(0, 2), where=["no cube"])


def test_like_names_the_scene_that_the_grammar_cannot_lay_out():
    in_line = compose([("small red metal cube", (0, 0)), ("small blue metal cube", (1.31, 1.51))])  # Within the margin.
    with pytest.raises(SceneforgeError, match=r"no layout like scene 2 of the given ones .*margin: 0\.4"):
        Sampler("clevr", seed=0, like=[*Sampler("clevr", seed=0).scenes(0, 2), in_line]).scenes(0, 3)
