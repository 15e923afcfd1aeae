import numpy as np
import pytest

from sceneforge.grammar import Sampler, load_grammar, parse_grammar
from sceneforge.plots.graphs import chain_picture, grammar_picture, parse_graph_picture, top_view
from sceneforge.scene.defaults import compose


def red_pixels(picture):
    red, green, blue = np.moveaxis(np.asarray(picture).astype(int), -1, 0)
    return np.argwhere((red > green + 70) & (abs(green - blue) < 8))


def test_the_top_view_puts_an_object_where_it_is():
    right, left = (red_pixels(top_view(compose([("large red metal cube", (x, 0))]))) for x in (2, -2))
    assert len(right) > 5000 and right[:, 1].min() > left[:, 1].max()


def test_the_parse_graph_stands_beside_its_image():
    (scene,) = Sampler(load_grammar("towers"), seed=0).scenes(0, 1)
    picture = parse_graph_picture(scene, np.full((320, 480, 3), (255, 0, 0), np.uint8))
    assert picture.shape[1] > 900 and len(red_pixels(picture)) > 200_000
    assert not len(red_pixels(parse_graph_picture(compose([]), np.zeros((32, 48, 3), np.uint8))))


@pytest.mark.parametrize("name", ["towers", "table-setting"])
def test_a_larger_grammar_gets_a_larger_picture(name):
    small = grammar_picture(parse_grammar(r"{start: '$\x$', rules: {'$\x$': {object: {}}}}"))
    assert grammar_picture(load_grammar(name)).shape[1] > 3 * small.shape[1]


def test_chains_are_drawn():
    assert len(np.unique(np.asarray(chain_picture(Sampler(load_grammar("clevr"), seed=0))))) > 100
