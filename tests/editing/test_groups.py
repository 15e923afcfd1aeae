import math

import pytest

from sceneforge import History, Sampler, SceneforgeError, edit_graph, load_grammar
from sceneforge.editing.operations import changed_ids
from sceneforge.grammar import can_produce, violations
from sceneforge.scene.selection import select, select_groups


def scenes(name, where):
    return Sampler(name, seed=0, where=where).scenes(0, 6)


@pytest.mark.parametrize(
    ("name", "rule", "where"), [("towers", "tower", "1 tower"), ("table-setting", "place", "2 places")]
)
def test_an_added_group_is_one_that_the_grammar_makes(name, rule, where):
    grammar, sizes = load_grammar(name), set()
    for before in scenes(name, where):
        history = History.of(before, grammar).apply(f"add a {rule}")
        after, new = history.graph, changed_ids(before, history.graph)
        assert after.objects[: len(before.objects)] == before.objects
        assert new in [tuple(sorted(ids)) for ids in select_groups(after, rule)]
        assert can_produce(grammar, after) and not violations(grammar, after)
        assert edit_graph(before, history.script, grammar, seed=5) == after
        sizes.add(len(new))
    assert len(sizes) > 1


def test_a_group_takes_words_a_place_and_an_angle():
    before = edit_graph(scenes("towers", "1 tower")[0], "remove all sphere or cube or cylinder")
    after = edit_graph(before, "add red metal tower #20 at 1,-1 rotated by 30", "towers")
    (base,) = select(after, "#20")
    assert (base.color, base.material, base.position[:2], base.yaw_rad) == ("red", "metal", (1, -1), math.radians(30))
    after = edit_graph(after, "add blue tower left of red tower", "towers")
    assert len(select_groups(after, "tower")) == 2 and select(after, "blue tower left of #20")
    with pytest.raises(SceneforgeError, match="no scene found with 'small object #0'"):
        edit_graph(before, "add small tower", "towers")
