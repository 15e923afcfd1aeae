import pytest
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.scene.defaults import compose, default_vocabulary
from sceneforge.scene.graph import Derivation
from sceneforge.scene.phrases import PhraseReader, parse_conditions
from sceneforge.scene.selection import satisfies, select, select_groups


@pytest.fixture(scope="module")
def graph():
    """Right is +x and front is -y."""
    scene = compose(
        [
            ("large red metal cube", (-2, 0)),
            ("small blue rubber sphere", (-2, 0, 1.75)),
            ("small gray metal cylinder", (-0.5, -0.05)),
            ("large blue rubber cube", (3, -2)),
        ]
    )
    leaves = [Derivation("part", (), number) for number in range(4)]
    tree = Derivation("scene", (Derivation("tower", tuple(leaves[:2])), *leaves[2:]))
    return replace(scene, right_xy=(1.0, 0.0), derivation=tree)


@pytest.mark.parametrize(
    ("phrase", "ids"),
    [
        ("The BIG shiny block", [0]),
        ("tiny matte balls", [1]),
        ("grey thing", [2]),
        ("#3", [3]),
        ("red #3", []),
        ("red or blue cube", [0, 3]),
        ("blue cube or sphere", [1, 3]),
        ("red cube or blue sphere", [0, 1]),
        ("red, gray or green object", [0, 2]),
        ("non-metal object", [1, 3]),
        ("rightmost metal object", [2]),
        ("nearest cube", [3]),
        ("cube left of cylinder", [0]),
        ("cube to the right of the cylinder by 4", []),
        ("object behind a cube right of a cylinder", [0, 1, 2]),
        ("object on red cube", [1]),
        ("cylinder near cube", [2]),
        ("cylinder near cube within 0.4", []),
        ("cube far from cylinder", [3]),
        ("cube aligned with cylinder", [0]),
        ("cube left of cube", [0]),
        ("towers", [0]),
    ],
)
def test_selection(graph, phrase, ids):
    assert [item.id for item in select(graph, phrase)] == ids


def test_a_rule_selects_its_whole_group(graph):
    assert select_groups(graph, "leftmost tower") == ((0, 1),)
    assert select_groups(graph, "cube") == ((0,), (3,))


@pytest.mark.parametrize(
    ("phrase", "holds"),
    [
        ("4 objects", True),
        ("3 objects", False),
        ("3 to 6 objects", True),
        ("1-3 objects", False),
        ("between two and three cubes", True),
        ("at most 1 cube", False),
        ("more than 1 cube and fewer than 2 spheres", True),
        ("2 or more blue objects", True),
        ("no metal sphere.", True),
        ("no red cube left of cylinder", False),
        ("every cube is large", True),
        ("all cubes are metal", False),
        ("every green cube is metal", True),
        ("every sphere is on a cube", True),
        ("every cube left of a cylinder", False),
        ("no cube is not large", True),
        ("the rightmost object is blue", True),
        ("there is a yellow cube", False),
    ],
)
def test_conditions(graph, phrase, holds):
    assert all(satisfies(graph, c) for c in parse_conditions(phrase, graph.vocabulary)) == holds


@pytest.mark.parametrize(
    ("phrase", "cause"),
    [
        ("red cubee", "did you mean 'cube'"),
        ("magenta cube", "unknown word 'magenta'"),
        ("", "expected an object"),
        ("red blue cube", "one color"),
        ("cube left of", "expected an object"),
        ("6 to 3 objects", "smaller number first"),
        ("5000 objects", "whole number up to 1000"),
        ("large or red cube", "'or' joins"),
        ("cube near sphere by 1", "follows 'within'"),
        ("cube left of sphere by nan", "expected a number"),
        ("every cube", "expected 'is'"),
        ("cube sphere", "expected nothing more"),
    ],
)
def test_mistakes_are_named(phrase, cause):
    with pytest.raises(SceneforgeError, match=cause):
        parse_conditions(phrase, default_vocabulary())


def test_commands_can_be_built_from_the_reader():
    reader = PhraseReader("change #2 to a blue shiny ball", default_vocabulary())
    assert reader.accept("change")
    assert reader.selector(placed=False).id == 2
    assert reader.accept("to")
    assert reader.attributes() == {"color": "blue", "material": "metal", "shape": "sphere"}
    reader.finish()


def test_no_does_not_quietly_stop_at_and():
    def bounds(text):
        return [(found.least, found.most > 0) for found in parse_conditions(text, default_vocabulary())]

    with pytest.raises(SceneforgeError, match="'and no blue spheres' or 'and at least 1 blue spheres'"):
        bounds("no red cubes and blue spheres")
    assert bounds("no cubes and a sphere") == bounds("without cubes and at least 1 sphere") == [(0, False), (1, True)]
    assert bounds("cube and sphere and no cylinder") == [(1, True), (1, True), (0, False)]
