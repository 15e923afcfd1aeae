"""Each statistical claim allows 4.5 standard errors, so a right sampler fails it once in 150,000 seeds."""

import dataclasses
import math
import pickle
from itertools import combinations

import numpy as np
import pytest

from sceneforge.errors import SceneforgeError
from sceneforge.grammar import Sampler, bundled_grammars, diagnose, load_grammar, parse_grammar, violations
from sceneforge.grammar.counting import counted_rules
from sceneforge.grammar.tables import tables_of
from sceneforge.scene.footprints import supports
from sceneforge.scene.relations import relationships
from sceneforge.scene.selection import select, select_groups
from sceneforge.tracer.truth import ground_truth

# Right is +x and front is -y, and the whole region is in view.
SQUARE = "camera: {position: [0, -20, 20]}\n"


def draw(text, n=4000, **options):
    return Sampler(parse_grammar(text), seed=0, **options).scenes(0, n)


def assert_mean(values, expected):
    assert abs(np.mean(values) - expected) < 4.5 * np.std(values) / math.sqrt(len(values)) + 1e-12


def places(scenes):
    return np.array([[item.position for item in scene.objects] for scene in scenes])


def test_the_default_chain_matches_an_exact_integral():
    """Two discs with a gap, a margin and a soft relation: their offset has a known density on the plane."""
    rules = (
        "rules: {scene: {and: {a: ball, b: ball}, prefer: [a left of b]}, ball: {object: {shape: ball, size: large}}}"
    )
    xyz = places(
        draw(f"{SQUARE}{rules}\nenergy: {{relation: 0.8}}\nrequire: {{gap: 0.6, margin: 0.4, pixels: 0}}", 12_000)
    )
    dx, dy = np.meshgrid(*[(np.arange(1200) + 0.5) / 100 - 6] * 2)
    density = (6 - abs(dx)) * (6 - abs(dy)) * np.exp(-0.8 * np.maximum(0.2 - dx, 0))
    density *= (np.hypot(dx, dy) >= 2) & (abs(dx) >= 0.4) & (abs(dy) >= 0.4)
    for statistic in (lambda x, y: x, lambda x, y: x < 0, lambda x, y: abs(y), lambda x, y: np.hypot(x, y) < 2.3):
        assert_mean(statistic(*(xyz[:, 1] - xyz[:, 0]).T[:2]), np.average(statistic(dx, dy), weights=density))


def test_a_crowded_chain_matches_rejection():
    rules = "rules: {scene: {repeat: {object: {shape: ball, size: small}}, count: 7}}"
    ours = places(draw(f"{SQUARE}{rules}\nrequire: {{gap: 0.25, margin: 0.3, pixels: 0}}"))[..., :2]
    exact = np.random.default_rng(0).uniform(-3, 3, (1_000_000, 7, 2))
    for i, j in combinations(range(7), 2):
        offset = exact[:, i] - exact[:, j]
        exact = exact[(abs(offset).min(axis=1) >= 0.3) & (np.hypot(*offset.T) >= 0.95)]
    for statistic in (lambda p: (p**2).mean(axis=(1, 2)), lambda p: np.hypot(*(p[:, 0] - p[:, 6]).T)):
        a, b = statistic(ours), statistic(exact)
        assert abs(a.mean() - b.mean()) < 4.5 * math.sqrt(a.var() / len(a) + b.var() / len(b))


def test_the_density_and_the_ground_weight_are_followed():
    grammar = parse_grammar(
        "rules: {scene: {object: {size: small}}}\nenergy: {camera: 2, ground: 40}\nrequire: {rest: false}\n"
        "camera: {position: [0, 0, 20], density: [[1, 9], [1, 9]]}"
    )
    xyz = places(Sampler(grammar, seed=0).scenes(0, 4000))[:, 0]
    x = np.linspace(-3, 3, 2001)
    assert_mean(xyz[:, 0], np.average(x, weights=9 ** (2 * x * grammar.camera.focal / 19.625)))
    assert_mean(xyz[:, 2] - 0.35, 1 / 40)


def test_crowding_does_not_change_the_counts():
    scenes = Sampler(load_grammar("clevr"), seed=0).scenes(0, 8000)
    assert_mean([len(scene.objects) for scene in scenes], 6.5)
    assert_mean([item.size == "large" for scene in scenes if len(scene.objects) == 10 for item in scene.objects], 0.46)


def test_clevrs_rules_hold_by_an_independent_count():
    for scene in Sampler(load_grammar("clevr"), seed=0).scenes(0, 60):
        (x, y), truth = scene.right_xy, ground_truth(scene)
        for a, b in combinations(scene.objects, 2):
            dx, dy = np.subtract(a.position, b.position)[:2]
            assert math.hypot(dx, dy) - a.half_extents[0] - b.half_extents[0] >= 0.25
            assert min(abs(dx * x + dy * y), abs(dx * y - dy * x)) >= 0.4
        for item in scene.objects:
            assert (truth.mask == item.id + 1).sum() >= 200
            assert item.position[2] == item.half_extents[2] and max(map(abs, item.position[:2])) <= 3
        assert np.abs(np.subtract(scene.camera.position, (7.48113, -6.50764, 5.34367))).max() <= 0.5


def test_visibility_that_rejection_cannot_reach():
    grammar = parse_grammar("rules: {scene: {repeat: {object: {size: small}}, count: 8}}\nrequire: {pixels: 950}")
    for scene in Sampler(grammar, seed=0).scenes(0, 3):
        assert np.bincount(ground_truth(scene).mask.ravel(), minlength=9)[1:].min() >= 950


@pytest.mark.parametrize("name", bundled_grammars())
def test_bundled_grammars_break_no_requirement(name):
    grammar = load_grammar(name)
    for scene in Sampler(grammar, seed=0).scenes(0, 40):
        assert violations(grammar, scene) == []
        assert {(edge.subject, edge.reference) for edge in scene.relations if edge.kind == "on"} == set(
            supports(scene).items()
        )


@pytest.mark.parametrize("where", [(), ("red cube left of sphere",), ("5 red cubes", "cube behind blue sphere")])
def test_a_scene_depends_on_its_index_alone(where):
    sampler = Sampler(load_grammar("clevr"), seed=0, where=where)
    scenes = sampler.scenes(0, 70, threads=1)
    assert scenes == pickle.loads(pickle.dumps(sampler)).scenes(0, 70, threads=3)
    assert scenes[33:35] == Sampler(load_grammar("clevr"), seed=0, where=[w.upper() for w in where[::-1]]).scenes(
        33, 35
    )
    assert [scene.image_index for scene in scenes] == list(range(70))


def test_seeds_splits_grammars_and_conditions_share_no_scene():
    clevr = load_grammar("clevr")
    samplers = [Sampler(clevr, seed=0), Sampler(clevr, seed=1), Sampler(clevr, seed=0, split="val")]
    samplers += [Sampler(load_grammar("cogent-a"), seed=0), Sampler(clevr, seed=0, where=["at most 10 objects"])]
    assert len({scene.camera for sampler in samplers for scene in sampler.scenes(0, 100)}) == 500


def test_an_empty_scene():
    (scene,) = draw("rules: {scene: {repeat: {object: {}}, count: 0}}", 1)
    assert scene.objects == () and scene.derivation.children == ()


@pytest.mark.parametrize(
    ("change", "named"),
    [("require: {gap: 6}", "gap: 6"), ("require: {pixels: 90000}", "pixels"), ("require: {margin: 5}", "margin: 5")],
)
def test_an_impossible_grammar_names_the_requirement(change, named):
    with pytest.raises(SceneforgeError, match=named):
        draw(f"extends: clevr\nrules: {{scene: {{repeat: item, count: 4}}}}\n{change}", 1)


def test_cogent_keeps_its_colours_apart():
    def pairs(name):
        scenes = Sampler(load_grammar(name), seed=0).scenes(0, 300)
        return {(item.color, item.shape) for scene in scenes for item in scene.objects}

    a, b = pairs("cogent-a"), pairs("cogent-b")
    assert len(a) == len(b) == 16 and {shape for _, shape in a & b} == {"sphere"}


def test_a_frame_turns_with_its_first_object_and_shares_a_colour():
    yaws = []
    for scene in Sampler(load_grammar("table-setting"), seed=0).scenes(0, 60):
        for ids in select_groups(scene, "place"):
            plate, fork, knife, cup = (scene.objects[k] for k in (ids[0], *ids[-3:]))
            right = np.array([math.cos(plate.yaw_rad), math.sin(plate.yaw_rad), 0])
            assert (
                np.subtract(fork.position, plate.position) @ right
                < -0.7
                < 0.7
                < np.subtract(knife.position, plate.position) @ right
            )
            assert math.cos(fork.yaw_rad - plate.yaw_rad) > math.cos(math.radians(4.01))
            assert cup.color == plate.color
            yaws.append(plate.yaw_rad)
    assert_mean(np.cos(yaws), 0)


def test_recursion_stops_at_its_depth():
    heights = [
        len(ids) for s in Sampler(load_grammar("towers"), seed=0).scenes(0, 1500) for ids in select_groups(s, "tower")
    ]
    assert set(heights) == {2, 3, 4}
    assert_mean(np.equal(heights, 4), 0.45**2)


def test_relations_along_a_repeat():
    relations = "[each right of previous, each near previous]"
    rule = f"{{repeat: {{object: {{shape: cube, size: small}}}}, count: 4, relations: {relations}}}"
    for scene in draw(f"rules: {{scene: {rule}}}", 50):
        assert relationships(scene)["right"] == [[1, 2, 3], [2, 3], [3], []]
        assert len(select(scene, "cube near cube")) == 4


def test_a_soft_on_costs_one_unit_of_energy():
    rules = "rules: {scene: {and: {a: box, b: box}, prefer: [a on b]}, box: {object: {shape: cube}}}"
    assert_mean(
        [bool(supports(scene)) for scene in draw(f"{rules}\nenergy: {{relation: 1}}", 1500)], 1 / (1 + math.exp(-1))
    )


def test_each_hans_scene_fits_its_own_class_only():
    pairs = [
        ("large cube", "large cylinder"),
        ("small metal cube", "small sphere"),
        ("large blue sphere", "small yellow sphere"),
    ]
    scenes = Sampler(load_grammar("clevr-hans"), seed=0).scenes(0, 300)
    for phrase in (phrase for pair in pairs for phrase in pair):
        assert len({scene.extras["class"] for scene in scenes if select(scene, phrase)}) > 1, f"{phrase} is a shortcut"
    for scene in scenes:
        fits = [k for k, pair in enumerate(pairs) if all(select(scene, phrase) for phrase in pair)]
        assert fits == [scene.extras["class_id"]] and scene.extras["class"] == f"class-{fits[0] + 1}"


def test_a_users_term_joins_the_energy():
    def pull(objects):
        return (objects[0].x - 1) ** 2 if objects[0].color == 1 else 0.0

    plain = parse_grammar(f"{SQUARE}rules: {{scene: {{object: {{color: red}}}}}}")
    grammar = pickle.loads(pickle.dumps(plain.with_term("pull", pull, 8)))
    x = places(Sampler(grammar, seed=0).scenes(0, 3000))[:, 0, 0]
    assert_mean(x, 1)
    assert_mean((x - 1) ** 2, 1 / 16)
    assert grammar != plain
    with pytest.raises(SceneforgeError, match="cannot compile the energy term 'bad'"):
        plain.with_term("bad", lambda objects: objects[0].colour)


def test_diagnostics_tell_a_short_chain_from_the_default():
    where = ["10 objects"]
    usual, short = (diagnose(Sampler(load_grammar("clevr"), seed=0, where=where, sweeps=n)) for n in (None, 1))
    assert np.nanmax(usual.r_hat) < 1.06 < np.nanmax(short.r_hat)


def test_a_class_that_is_left_out_does_not_renumber_the_others():
    rule = "{or: {class-1: 0, class-2: 1, class-3: 1}, label: class}"
    held_out = parse_grammar(f"extends: clevr-hans\nrules: {{scene: {rule}}}")
    scenes = Sampler(held_out, seed=0).scenes(0, 30)
    hans = load_grammar("clevr-hans")
    fitted = parse_grammar(dataclasses.replace(hans, rules=counted_rules(tables_of(hans), scenes)).to_yaml())
    for found in (scenes, Sampler(fitted, seed=0).scenes(0, 30)):
        assert {(s.extras["class"], s.extras["class_id"]) for s in found} == {("class-2", 1), ("class-3", 2)}
