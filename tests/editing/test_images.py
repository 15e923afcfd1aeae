import numpy as np
import pytest
from msgspec.structs import replace
from scipy.ndimage import maximum_filter

from sceneforge import compose, ground_truth, radiance, read_image, to_srgb, trace
from sceneforge.datasets.parsing import annotated
from sceneforge.editing.history import edit_graph
from sceneforge.editing.images import ImageEditor, Unexplained, edit_image
from sceneforge.formats import read_labelled_images
from sceneforge.metrics import psnr
from sceneforge.parsing import parse_image

SCENE = compose(
    [
        ("large red rubber cube", (0, -1), 0.4),
        ("large gray metal sphere", (0.3, 1)),
        ("small blue rubber sphere", (-3, 2)),
    ]
)
SCENE = replace(SCENE, lights=SCENE.lamp_positions())


def photographed(graph):
    """Another renderer's picture: brighter, and noisy."""
    noise = np.random.default_rng(0).normal(0, 1, (320, 480, 1))
    return np.rint(trace(graph) * 1.03 + noise).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def editor():
    """Its scene is a little off, as a parse is."""
    return ImageEditor(photographed(SCENE), edit_graph(SCENE, "move #0 by 0.02,0.02; move key lamp by 0.1,0,0.1"))


def test_a_removed_object_leaves_no_ghost_and_other_pixels_stay(editor):
    result = editor.render(edit_graph(editor.graph, "remove cube"))
    clean, true = trace(SCENE).astype(int), trace(edit_graph(SCENE, "remove cube"))
    change, mask = np.abs(true - clean).max(axis=2), ground_truth(SCENE).mask
    error, ground = (result - true * 1.03).mean(axis=2), (change > 4) & (mask < 2) & (np.arange(480) < 215)
    assert (ground & (mask == 0)).sum() > 2000  # The shadow.
    assert abs(error[ground].mean()) < 0.5 and np.abs(error[ground]).max() < 6
    assert 0.7 < error[ground & (mask == 1)].std() < 1.4  # It has the image's grain.
    reflection = (change > 20) & (mask == 2)
    assert reflection.sum() > 100 and psnr(result, true, reflection) > psnr(editor.image, true, reflection) + 12
    assert (result == editor.image).all(axis=2).mean() > 0.6
    levels = [to_srgb(radiance(graph)) for graph in (SCENE, edit_graph(SCENE, "remove cube"))]
    far = maximum_filter(np.abs(levels[0] - levels[1]).max(axis=2), 15) < 0.7
    assert far.mean() > 0.4 and np.array_equal(result[far], editor.image[far])


@pytest.mark.parametrize(
    "step",
    ["change #1 to small green rubber cube", "add cyan sphere near #2", "move fill lamp up by 2", "rotate camera by 9"],
)
def test_an_edit_comes_close_to_a_picture_of_the_edited_scene(editor, step):
    edited = edit_graph(editor.graph, step)
    result = editor.render(edited)
    assert psnr(result, photographed(edited)) > psnr(trace(edited), photographed(edited)) + 2
    assert np.array_equal(editor.render(editor.graph), editor.image)
    assert np.array_equal(editor.render(edited), result)


def test_a_photograph_is_refused():
    rows, columns = np.mgrid[:320, :480]
    stripes = np.stack([rows % 256, columns % 64 * 4, (rows + columns) % 256], axis=2).astype(np.uint8)
    for graph in (None, SCENE):
        with pytest.raises(Unexplained, match="sceneforge paint"):
            ImageEditor(stripes, graph)


def test_a_fast_parse_is_fitted_before_it_is_edited():
    true = edit_graph(SCENE, "jitter camera by 0.4,0.4,0; move key lamp by 0.5,0,0.5")
    rough = annotated(parse_image(image := trace(true), fast=True))
    editor = ImageEditor(image, rough, threads=1)
    assert [(o.id, o.label) for o in editor.graph.objects] == [(o.id, o.label) for o in rough.objects]
    assert psnr(trace(editor.graph), image) > 45
    assert psnr(editor.render(edit_graph(editor.graph, "remove cube")), trace(edit_graph(true, "remove cube"))) > 50


def test_a_parse_that_was_not_explained_is_refused():
    parse = replace(SCENE, extras={"explained": False, "fit_db": 36.0})
    with pytest.raises(Unexplained, match="does not explain"):
        ImageEditor(trace(edit_graph(SCENE, "add small gray rubber sphere")), parse)
    assert ImageEditor(trace(SCENE), parse).graph == parse  # Its own render shows it all the same.


def test_a_real_image_parses_as_the_edit_intends(test_data):
    case = read_labelled_images(test_data / "clevr" / "fit")[0]
    steps = ["remove leftmost object", "change rightmost object to small purple metal cylinder"]
    found = parse_image(edit_image(read_image(case.path), steps)).graph
    assert sorted(o.label for o in found.objects) == sorted(o.label for o in edit_graph(case.graph, steps).objects)
    with_scene = ImageEditor(read_image(case.path), case.graph)
    assert with_scene.graph.objects == case.graph.objects and psnr(trace(with_scene.graph), with_scene.image) > 38
