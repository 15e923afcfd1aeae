import math
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.refiner import instance_map_picture
from sceneforge.refiner.boxes import canvas_rows, pack_boxes
from sceneforge.refiner.channels import derive_channels
from sceneforge.refiner.projector import Projector, owners, rectangles
from sceneforge.scene.defaults import compose, default_look, default_vocabulary
from sceneforge.tracer import ground_truth

SIZE = (480, 320)
VOCABULARY, LOOK = default_vocabulary(), default_look()
places = st.tuples(st.floats(-3, 3), st.floats(-3, 3))
labels = st.tuples(*(st.sampled_from(VOCABULARY.words(name)) for name in ("size", "color", "material", "shape")))
scenes = st.lists(st.tuples(labels.map(" ".join), places, st.floats(-7, 7)), min_size=1, max_size=5).map(compose)


def boxes_of(*graphs, size=SIZE):
    return pack_boxes(graphs, [canvas_rows(graph.camera, size) for graph in graphs], VOCABULARY, LOOK)


@given(scenes)
def test_a_rectangle_bounds_the_projected_corners_and_holds_the_object(graph):
    bounds, truth = rectangles(boxes_of(graph))[0][0].numpy(), ground_truth(graph)
    for item, rectangle, (x, y, width, height) in zip(graph.objects, bounds, truth.amodal_boxes, strict=True):
        cos, sin = math.cos(item.yaw_rad), math.sin(item.yaw_rad)
        corners = np.array(list(product((-1, 1), repeat=3))) * item.half_extents
        pixels = graph.camera.project(corners @ [[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]] + item.position)[:, :2]
        assert rectangle == pytest.approx([*pixels.min(0), *pixels.max(0)], abs=0.01)
        assert (rectangle[:2] <= [x + 0.5, y + 0.5]).all() and (rectangle[2:] >= [x + width - 1, y + height - 1]).all()


@given(scenes, scenes)
def test_rectangles_are_painted_far_to_near_whatever_else_is_in_the_batch(graph, other):
    size = (60, 40)
    (bounds,), (depths,) = rectangles(boxes_of(graph, size=size))
    expected = np.zeros(size[::-1], int)
    for index in depths.argsort(descending=True, stable=True):
        left, top, right, bottom = (bounds[index] - 0.5).ceil().clamp(min=0).int()
        expected[top:bottom, left:right] = index + 1
    assert (owners(boxes_of(other, graph, size=size), size)[1].numpy() == expected).all()


@pytest.mark.parametrize(("degrees", "expected"), [(1, 0), (16, 1), (89, 5), (91, 0), (-1, 5), (3640, 2)])
def test_the_map_has_a_learned_label_and_the_yaw_in_15_degree_bins(degrees, expected):
    projector = Projector(VOCABULARY)
    (channels,) = projector(boxes_of(compose([("large red metal cube", (0, 0), math.radians(degrees))])), SIZE)
    assert channels.shape == (9, 320, 480) and not channels[:, 0, 0].any()
    assert channels[3:, 140, 240].tolist() == np.eye(6)[expected].tolist()
    channels.sum().backward()
    assert len(projector.embedding.unique(dim=0)) == 48 and projector.embedding.grad.any(1).sum() == 1


def test_a_box_behind_the_camera_is_not_painted():
    assert not instance_map_picture(compose([("large red metal cube", (15, -13, 10))])).any()
    assert instance_map_picture(compose([("large red metal cube", (0, 0))]))[140, 240].argmax() == 0


@given(scenes, st.sampled_from(VOCABULARY.words("shape")))
def test_no_derived_channel_knows_an_objects_shape_or_surface(graph, shape):
    others = tuple(replace(item, shape=shape, material="rubber", color="gray") for item in graph.objects)
    first, second = (
        derive_channels(boxes_of(each, size=(96, 64)), LOOK, (96, 64))
        for each in (graph, replace(graph, objects=others))
    )
    for a, b in zip(first, second, strict=True):
        assert torch.equal(torch.as_tensor(a), torch.as_tensor(b)) and torch.as_tensor(a).isfinite().all()


def test_a_cell_reads_every_rectangle_over_it_nearest_first():
    graph = compose([("small red metal cube", (-0.9, 0.8)), ("large blue rubber sphere", (0, 0))])
    read = derive_channels(boxes_of(graph), LOOK, SIZE)
    covered, twice = read.layers
    assert 0 < twice < covered
    assert (read.owners[:twice] == 1).all() and (read.owners[covered:] == 0).all()
