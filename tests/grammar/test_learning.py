import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.grammar import Sampler, learn_grammar, load_grammar, parse_grammar, score_scenes
from sceneforge.scene.defaults import compose
from sceneforge.scene.footprints import supports

WEIGHTED = """
rules:
  scene: {{and: {{a: item, b: item, c: item}}, prefer: [a left of b, c near b]}}
  item: {{object: {{size: small}}}}
energy: {{relation: {}, camera: {}, ground: {}}}
require: {{rest: false, pixels: 0}}
camera: {{density: [[0.1, 0.3, 0.1], [0.3, 3, 1], [0.1, 0.5, 0.2]]}}
"""


def bare(grammar, count):
    return [replace(scene, derivation=None, relations=()) for scene in Sampler(grammar, seed=0).scenes(0, count)]


def test_contrastive_divergence_recovers_known_weights():
    known = parse_grammar(WEIGHTED.format(2, 1.5, 8))
    learned = learn_grammar(Sampler(known, seed=0).scenes(0, 2000), parse_grammar(WEIGHTED.format(20, 1, 50)))
    assert (learned.energy.relation, learned.energy.camera, learned.energy.ground) == pytest.approx(
        (2, 1.5, 8), rel=0.15
    )
    assert learned.density == known.density


def test_cogent_is_learned_with_its_dependence_and_requirements():
    learned = learn_grammar(bare(load_grammar("cogent-a"), 800))
    attributes = learned.rules["item"].attributes
    assert {name: choice.given for name, choice in attributes.items() if choice.given} == {"color": "shape"}
    assert set(attributes["color"].rows["cube"]) == {"gray", "blue", "brown", "yellow"}
    assert list(learned.rules["scene"].weights) == list(map(str, range(3, 11)))
    assert (learned.require.gap, learned.require.margin) == pytest.approx((0.25, 0.4), abs=0.015)
    assert (*learned.camera_jitter, *learned.lamp_jitter.values()) == pytest.approx([0.5] * 3 + [1] * 3, rel=0.08)
    assert learned.camera.right_xy == pytest.approx(load_grammar("clevr").camera.right_xy, abs=1e-5)


def test_a_density_is_learned_and_a_wrong_one_replaced():
    text = "rules: {scene: {repeat: {object: {size: small}}, count: 2}}\ncamera: {density: [[%d, %d], [%d, %d]]}"
    scenes = bare(parse_grammar(text % (1, 40, 1, 40)), 1000)

    def rightward(found):
        return np.mean([np.dot(item.position[:2], scene.right_xy) for scene in found for item in scene.objects])

    for structure in (None, parse_grammar(text % (40, 1, 40, 1))):
        assert rightward(bare(learn_grammar(scenes, structure), 10000)) == pytest.approx(rightward(scenes), abs=0.07)
    assert rightward(scenes) > 0.7


def test_a_sharp_peak_of_the_density_is_not_smoothed_away():
    rules = "rules: {scene: {repeat: {object: {size: small}}, count: 2}}"
    scenes = bare(parse_grammar(rules + "\ncamera: {density: [[1, 1, 1], [1, 60, 1], [1, 1, 1]]}"), 1000)

    def spread(found):
        return np.mean([np.square(item.position[:2]).sum() for scene in found for item in scene.objects])

    assert spread(bare(learn_grammar(scenes), 5000)) == pytest.approx(spread(scenes), rel=0.06)


def test_a_structure_is_fitted_through_inferred_derivations():
    truth = parse_grammar("extends: towers\nrules: {pile: {or: {cap: 0.3, storey: 0.7}, depth: 3}}")
    learned = learn_grammar(bare(truth, 300), load_grammar("towers"))
    assert learned.rules["pile"].weights["storey"] == pytest.approx(0.7, abs=0.06)  # 4 standard errors.
    assert learned.rules["tower"] == truth.rules["tower"]


def test_piles_are_learned_without_a_structure():
    scenes = bare(load_grammar("towers"), 150)
    learned = learn_grammar(scenes)
    assert not any(score.violations for score in score_scenes(learned, scenes[:20]))
    raised = [np.mean([len(supports(scene)) for scene in found]) for found in (scenes, bare(learned, 500))]
    assert raised[1] == pytest.approx(raised[0], rel=0.2)


@pytest.mark.parametrize("objects", [[], [("large red metal cube", (0, 0))]])
def test_one_small_scene_is_enough(objects):
    (scene,) = Sampler(learn_grammar([compose(objects)]), seed=0).scenes(0, 1)
    assert [item.label for item in scene.objects] == [label for label, _ in objects]


def test_scenes_outside_the_structure_are_refused():
    with pytest.raises(SceneforgeError, match=r"cannot give .* no rule gives a"):
        learn_grammar(bare(load_grammar("cogent-b"), 20), load_grammar("cogent-a"))


def test_stacks_that_the_structure_lacks_are_refused():
    with pytest.raises(SceneforgeError, match="cannot give 20 of the scenes; in scene 0, no rule stands one on"):
        learn_grammar(
            bare(load_grammar("towers"), 20), parse_grammar("rules: {scene: {repeat: {object: }, count: [1, 15]}}")
        )


def test_several_objects_on_one_support_are_learned():
    tray = "{and: {tray: {object: {size: large, shape: cube}}, balls: balls}, relations: [balls on tray]}"
    balls = "{repeat: {object: {size: small, shape: sphere}}, count: [2, 3]}"
    scenes = bare(
        parse_grammar(f"rules: {{scene: {tray}, balls: {balls}}}\nvocabulary: {{sizes: {{small: 0.2, large: 1}}}}"), 30
    )
    again = bare(learn_grammar(scenes), 40)
    assert {(len(scene.objects), len(supports(scene))) for scene in again} == {(3, 2), (4, 3)}
