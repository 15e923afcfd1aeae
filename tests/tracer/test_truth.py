import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.scene.camera import Camera
from sceneforge.scene.coverage import view_of, visible_pixels
from sceneforge.scene.defaults import compose, default_camera
from sceneforge.scene.ground import sheet_of
from sceneforge.scene.look import Look
from sceneforge.scene.solids import solids_of
from sceneforge.tracer import ground_truth, trace


def crowd(seed, size=(150, 101)):
    rng = np.random.default_rng(seed)
    labels = [f"{s} red rubber {shape}" for s in ("large", "small") for shape in ("cube", "sphere", "cylinder")]
    objects = [(label, tuple(rng.uniform(-4, 4, 2)), rng.uniform(0, 7)) for label in labels]
    return compose(objects, camera=default_camera().resized(size))


def box_of(pixels):
    rows, columns = np.nonzero(pixels)
    return [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1] if len(rows) else [0, 0, 0, 0]


@given(st.integers(0, 2**32))
def test_boxes_areas_and_fractions_describe_the_masks(seed):
    graph = crowd(seed)
    truth = ground_truth(graph, amodal=True)
    for i, item in enumerate(graph.objects):
        visible, alone = truth.mask == item.id + 1, ground_truth(replace(graph, objects=(item,))).mask > 0
        assert np.array_equal(truth.amodal_masks[i], alone)
        assert truth.boxes[i].tolist() == box_of(visible) and truth.amodal_boxes[i].tolist() == box_of(alone)
        assert truth.areas[i] == visible.sum()
        assert truth.visible_fractions[i] == pytest.approx(visible.sum() / max(alone.sum(), 1))


def test_a_ball_has_its_closed_form_outline_depth_and_normals():
    camera = Camera((0, 0, 8), (0, 0, 0), (201, 151), 2.0)
    graph = compose([("large red rubber sphere", (0, 0))], camera=camera, look=Look())
    truth = ground_truth(graph, depth=True, normals=True)
    row, column = np.mgrid[:151, :201]
    inside = np.hypot(column - 100, row - 75) < 402 * math.tan(math.asin(0.7 / 7.3))
    assert np.array_equal(truth.mask == 1, inside)
    np.testing.assert_allclose(truth.depth[~inside], 8, rtol=1e-5)
    points = np.stack([(column - 100) / 402 * truth.depth, (75 - row) / 402 * truth.depth, 8 - truth.depth], axis=-1)
    np.testing.assert_allclose(truth.normals[inside], (points[inside] - (0, 0, 0.7)) / 0.7, atol=1e-3)
    np.testing.assert_allclose(truth.normals[~inside], np.broadcast_to([0, 0, 1], ((~inside).sum(), 3)), atol=1e-6)


@pytest.mark.parametrize("far", [0, 11])
def test_the_mask_is_where_the_image_shows_the_objects(far):
    """Far back, the backdrop rises and hides the foot of an object."""
    graph = crowd(3, (480, 320))
    moved = [
        replace(o, position=(o.position[0] - 0.9 * far, o.position[1] + 0.43 * far, o.position[2]))
        for o in graph.objects
    ]
    graph = replace(graph, objects=tuple(moved))
    image, mask = trace(graph).astype(int), ground_truth(graph).mask > 0
    red = image[..., 0] > 1.55 * image[..., 1]
    assert (red & mask).sum() / (red | mask).sum() > 0.93


def test_the_sky_has_infinite_depth_and_no_normal():
    graph = compose([], camera=Camera((5, 0, 1), (0, 0, 1), (20, 20), 1.0), look=Look())
    truth = ground_truth(graph, depth=True, normals=True)
    assert np.isinf(truth.depth[:10]).all() and np.isfinite(truth.depth[10:]).all()
    assert not truth.normals[:10].any() and not truth.mask.any() and truth.boxes.shape == (0, 4)


def test_the_mask_holds_ids_and_widens_when_it_must():
    graph = compose([("large red rubber cube", (0, 0))])
    for identity, kind in ((254, np.uint8), (255, np.uint16)):
        mask = ground_truth(replace(graph, objects=(replace(graph.objects[0], id=identity),))).mask
        assert mask.dtype == kind and set(np.unique(mask)) == {0, identity + 1}
    with pytest.raises(SceneforgeError, match="distinct"):
        ground_truth(replace(graph, objects=graph.objects * 2))


@given(st.integers(0, 2**32))
def test_the_sampler_counts_the_pixels_of_the_mask(seed):
    graph = crowd(seed)
    tables = solids_of(graph), view_of(graph.camera), sheet_of(graph.look.ground.backdrop)
    counts = [visible_pixels(*tables, index, 10**9) for index in range(len(graph.objects))]
    assert counts == ground_truth(graph).areas.tolist()
