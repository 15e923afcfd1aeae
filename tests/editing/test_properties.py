import copy
import math
from functools import cache
from itertools import combinations

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sceneforge import SceneforgeError
from sceneforge.editing.history import History, edit_graph
from sceneforge.formats import decode_scene, encode_scene
from sceneforge.grammar import Sampler, load_grammar, violations
from sceneforge.scene.footprints import TOUCH, body_of, penetration, supports

GRAMMARS = st.sampled_from(["clevr", "towers", "table-setting"])
NUMBERS = st.integers(-300, 300).map(lambda hundredths: hundredths / 100)


@cache
def scenes(name):
    return Sampler(load_grammar(name), seed=0).scenes(0, 12)


def edit_and_inverse(data, graph):
    item, other = data.draw(st.permutations(graph.objects))[:2]
    a, b, x, y = f"#{item.id}", f"#{other.id}", data.draw(NUMBERS), data.draw(NUMBERS)
    attribute = data.draw(st.sampled_from(["size", "color", "material", "shape"]))
    word, below = data.draw(st.sampled_from(graph.vocabulary.words(attribute))), supports(graph)
    spot = "{!r},{!r} on {}".format(*item.position[:2], f"#{below[item.id]}" if item.id in below else "the ground")
    again = f"add {item.label} {a} at {spot} rotated by {math.degrees(item.yaw_rad)!r}"
    pairs = [
        (f"change {a} to {word}", f"change {a} to {getattr(item, attribute)}"),
        (f"move {a} to {x},{y}", f"move {a} to {spot}"),
        (f"move {a} left of {b}", f"move {a} to {spot}"),
        (f"move {a} on {b}", f"move {a} to {spot}"),
        (f"move all objects right by {x}", f"move all objects left by {x}"),
        (f"rotate {a} by {100 * x}", f"rotate {a} by {-100 * x}"),
        (f"swap {a} and {b}", f"swap {b} and {a}"),
        (f"add {word} #99 near {b}", "remove #99"),
        (f"rotate camera by {60 * x}", f"rotate camera by {-60 * x}"),
        (f"move camera by {x},{y},1", f"move camera by {-x},{-y},-1"),
        (f"move key lamp left by {x}", f"move key lamp right by {x}"),
        *[(f"remove {a}", again)] * (item.id not in below.values()),
    ]
    return data.draw(st.sampled_from(pairs))


def numbers_of(graph):
    poses = [(*o.position, *o.half_extents, math.cos(o.yaw_rad), math.sin(o.yaw_rad)) for o in graph.objects]
    rows = [*poses, graph.camera.position, graph.right_xy, *graph.lamp_positions().values()]
    return [value for row in rows for value in row]


def grouping(node):
    """The tree, whatever the order of a repeat's children."""
    return node.rule, node.role or "", node.object_id, frozenset(map(grouping, node.children))


@settings(max_examples=300)
@given(GRAMMARS, st.integers(0, 11), st.data())
def test_inverse_edits_restore_the_graph(name, index, data):
    graph = scenes(name)[index]
    assume(len(graph.objects) > 1)
    step, inverse = edit_and_inverse(data, graph)
    try:
        edited = History.of(graph).apply(step)
    except SceneforgeError:
        assume(False)
    restored = edited.apply(inverse).graph
    assert [(o.id, o.label) for o in restored.objects] == [(o.id, o.label) for o in graph.objects]
    assert numbers_of(restored) == pytest.approx(numbers_of(graph), abs=1e-9)
    assert set(restored.relations) == set(graph.relations)
    assert grouping(restored.derivation) == grouping(graph.derivation)


@settings(max_examples=150)
@given(GRAMMARS, st.integers(0, 11), st.booleans(), st.data())
def test_no_edit_breaks_a_requirement_or_changes_its_input(name, index, strict, data):
    graph, grammar = scenes(name)[index], load_grammar(name)
    for _ in range(4):
        assume(len(graph.objects) > 1)
        untouched, removal = copy.deepcopy(graph), f"remove #{data.draw(st.sampled_from(graph.objects)).id}"
        step = data.draw(st.sampled_from([edit_and_inverse(data, graph)[0]] * 4 + [removal]))
        try:
            edited = edit_graph(graph, step, grammar, strict=strict)
        except SceneforgeError:
            edited = graph
        assert graph == untouched
        graph = edited
        bodies, below = [body_of(item, graph.vocabulary) for item in graph.objects], supports(graph)
        assert all(penetration(a, b) <= TOUCH for a, b in combinations(bodies, 2))
        assert all(o.id in below or abs(o.position[2] - o.half_extents[2]) < 1e-9 for o in graph.objects)
        assert {(e.subject, e.reference) for e in graph.relations if e.kind == "on"} == set(below.items())
        assert sorted(graph.derivation.object_ids()) == [item.id for item in graph.objects]
        assert not (strict and violations(grammar, graph))
    assert decode_scene(encode_scene(graph)).objects == graph.objects
