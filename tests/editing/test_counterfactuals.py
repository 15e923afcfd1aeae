from collections import Counter

import numpy as np
import pytest

from sceneforge import SceneforgeError, compose, trace
from sceneforge.editing.counterfactuals import KINDS, RandomEdits
from sceneforge.editing.history import edit_graph
from sceneforge.grammar import Sampler, load_grammar, score_scenes

CLEVR = load_grammar("clevr")


@pytest.mark.parametrize("kind", KINDS)
def test_an_edit_is_visible_repeatable_and_all_that_differs(kind):
    (scene,) = Sampler(CLEVR, seed=1, where=["5 objects", "large cube"]).scenes(0, 1)
    edit = RandomEdits(kind).draw(scene, CLEVR, 0)
    after = edit.graph
    assert edit.kind == kind and edit == RandomEdits(kind).draw(scene, CLEVR, 0)
    assert edit_graph(scene, edit.step, seed=99) == after
    assert (after.camera != scene.camera, after.lights != scene.lights) == (kind == "camera", kind == "lamp")
    assert after.right_xy == scene.right_xy
    assert len(edit.ids) == {"swap": 2, "camera": 0, "lamp": 0, "none": 0}.get(kind, 1)
    assert [o for o in after.objects if o.id not in edit.ids] == [o for o in scene.objects if o.id not in edit.ids]
    difference = np.abs(trace(after, "draft").astype(int) - trace(scene, "draft")).max(axis=2)
    assert not difference.any() if kind == "none" else (difference >= 10).sum() >= 50


def test_a_cogent_a_pair_never_holds_a_b_combination():
    grammar, allowed = load_grammar("cogent-a"), {"cube": "gray blue brown yellow", "cylinder": "red green purple cyan"}
    kinds = Counter()
    for key, scene in enumerate(Sampler(grammar, seed=0).scenes(0, 90)):
        edit = RandomEdits("color,shape,add").draw(scene, grammar, key)
        kinds[edit.kind] += 1
        assert all(item.color in allowed.get(item.shape, item.color) for item in edit.graph.objects)
    assert min(kinds[kind] for kind in ("color", "shape", "add")) > 12


@pytest.mark.parametrize(("name", "count"), [("clevr", 30), ("towers", 12), ("clevr-hans", 8), ("table-setting", 3)])
def test_results_have_a_probability_under_the_grammar(name, count):
    grammar, edits = load_grammar(name), RandomEdits("add,remove,change,move,rotate,swap")
    scenes = Sampler(grammar, seed=2).scenes(0, count)
    results = [edits.draw(scene, grammar, key).graph for key, scene in enumerate(scenes)]
    assert all(score.log_probability > -np.inf for score in score_scenes(grammar, results))


def test_no_edit_is_made_up_where_none_fits():
    spheres = compose([("small red metal sphere", (x, 0)) for x in (-2, 0, 2)])
    assert RandomEdits("remove,rotate,swap").draw(spheres, CLEVR, 0) is None
    red_cube = compose([("small red metal cube", (x, 0)) for x in (-2, 0, 2)])
    assert RandomEdits("none").draw(red_cube, load_grammar("cogent-a"), 0) is None
    with pytest.raises(SceneforgeError, match="did you mean 'rotate'"):
        RandomEdits("move, rotat")
