"""The tracer against cases with a closed form, and the promises of its interface."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.formats import read_image, read_scenes
from sceneforge.metrics import psnr
from sceneforge.scene.camera import Camera
from sceneforge.scene.defaults import compose, default_camera, default_vocabulary
from sceneforge.scene.look import Ground, Lamp, Look, Sun
from sceneforge.scene.vocabulary import Material
from sceneforge.tracer import QUALITIES, Quality, ground_truth, radiance, to_srgb, trace

PLAIN = replace(
    default_vocabulary(),
    colors={"white": (255, 255, 255), "black": (0, 0, 0), "tinted": (255, 102, 51)},
    materials={"chalk": Material(), "mirror": Material(metallic=1, roughness=0)},
)
OVERHEAD = Camera((0, 0, 12), (0, 0, 0), (360, 240), 1.5)
STILL_LIFE = [
    ("large red metal cube", (0, 0), 0.4),
    ("small blue rubber sphere", (0, 0, 1.75)),
    ("large yellow rubber cylinder", (2, 1.5)),
    ("small cyan metal sphere", (1.5, -1.5)),
]


def floor_points(camera):
    width, height = camera.size
    return np.array([[camera.unproject(x + 0.5, y + 0.5) for x in range(0, width, 7)] for y in range(0, height, 7)])


def test_an_empty_floor_under_a_lamp_follows_the_inverse_square_and_both_cosines():
    position = np.array([2.0, -1.0, 4.0])
    look = Look({"a": Lamp(tuple(position), 100, 0.01, (1, 0.5, 0.25))}, ground=Ground((0.6, 0.6, 0.6)))
    offset = position - floor_points(OVERHEAD)
    distance = np.linalg.norm(offset, axis=-1)
    irradiance = 25 * (offset @ position / np.linalg.norm(position)) * offset[..., 2] / distance**4
    expected = (0.6 / math.pi * irradiance)[..., None] * (1, 0.5, 0.25)
    np.testing.assert_allclose(radiance(compose([], camera=OVERHEAD, look=look))[::7, ::7], expected, rtol=2e-3)


def test_a_sunlit_ball_is_lambertian():
    towards = np.array([0.6, 0.0, 0.8])
    look = Look(sun=Sun(tuple(towards), 2.0, 0.01), ground=Ground((0, 0, 0)))
    graph = compose([("large tinted chalk sphere", (0, 0))], camera=OVERHEAD, vocabulary=PLAIN, look=look)
    truth = ground_truth(graph, normals=True)
    inner = (truth.mask == 1) & (truth.normals[..., 2] > 0.5)
    expected = np.maximum(truth.normals @ towards, 0)[..., None] * (1, 0.4, 0.2) * 2 / math.pi
    np.testing.assert_allclose(radiance(graph)[inner], expected[inner], atol=4e-3)


def test_a_penumbra_is_the_uncovered_share_of_the_suns_disc():
    look = Look(sun=Sun((0, 0, 1), math.pi, 0.2), ground=Ground((1, 1, 1)))
    vocabulary = replace(PLAIN, sizes={"sheet": (5, 5, 0.001)})
    camera = Camera((0, -0.001, 2), (0, 0, 0), (200, 16), 2.0)
    graph = compose([("sheet black chalk cube", (5, 0, 4))], camera=camera, vocabulary=vocabulary, look=look)
    x = np.clip([camera.unproject(column + 0.5, 8.5)[0] / (4 * math.tan(0.1)) for column in range(200)], -1, 1)
    expected = (np.arccos(x) - x * np.sqrt(1 - x * x)) / math.pi
    assert expected[0] == 1 and expected[-1] == 0
    np.testing.assert_allclose(radiance(graph, "best")[8, :, 0], expected, atol=0.04)


@pytest.mark.parametrize("material", ["chalk", "mirror"])
def test_white_things_vanish_in_a_white_furnace(material):
    look = Look(sky=(0.5, 0.5, 0.5), ground=Ground((1, 1, 1)))
    objects = [(f"large white {material} sphere", (0, 0, 2)), (f"large white {material} cube", (3, 1, 2), 0.5)]
    image = radiance(compose(objects, vocabulary=PLAIN, look=look), replace(QUALITIES["default"], bounces=4))
    assert abs(image / 0.5 - 1).mean() < 0.002
    assert np.quantile(abs(image / 0.5 - 1), 0.999) < 0.05


def test_a_black_ball_hides_its_form_factor_of_the_sky():
    look = Look(sky=(1, 1, 1), ground=Ground((1, 1, 1)))
    graph = compose([("large black chalk sphere", (0, 0))], camera=OVERHEAD, vocabulary=PLAIN, look=look)
    distance = np.linalg.norm(floor_points(OVERHEAD) - (0, 0, 0.7), axis=-1)
    seen = distance > 1.1
    np.testing.assert_allclose(radiance(graph, "best")[::7, ::7, 0][seen], 1 - (0.7 / distance[seen]) ** 3, atol=0.012)


def test_a_mirror_tints_what_it_reflects():
    look = Look(sky=(0.8, 0.8, 0.8), ground=Ground((0, 0, 0)))
    graph = compose([("large tinted mirror cube", (0, 0))], camera=OVERHEAD, vocabulary=PLAIN, look=look)
    np.testing.assert_allclose(radiance(graph)[110, 170], (0.8, 0.32, 0.16), rtol=1e-3)


def test_an_edge_is_anti_aliased_without_changing_the_area():
    look = Look(sky=(1, 1, 1), ground=Ground((0, 0, 0)))
    graph = compose([("large white mirror cylinder", (0, 0))], camera=OVERHEAD, vocabulary=PLAIN, look=look)
    sharp = replace(PLAIN, shapes={"cylinder": replace(PLAIN.shapes["cylinder"], rounding=0)})
    image = radiance(replace(graph, vocabulary=sharp))[..., 0]
    assert image.sum() == pytest.approx(math.pi * (0.7 * 540 / 10.6) ** 2, rel=0.015)
    assert ((image > 0.1) & (image < 0.9)).sum() > 150


def test_srgb_matches_the_standard():
    linear = np.linspace(-0.1, 1.2, 1001, dtype=np.float32)
    x = linear.clip(0, 1)
    expected = 255 * np.where(x <= 0.0031308, 12.92 * x, 1.055 * x ** (1 / 2.4) - 0.055)
    np.testing.assert_allclose(to_srgb(linear), expected, atol=0.01)


@pytest.mark.parametrize("size", [(1, 1), (37, 91), (130, 7)])
def test_any_size_renders_and_is_the_rounded_radiance(size):
    graph = compose(STILL_LIFE, camera=default_camera().resized(size))
    image = trace(graph)
    assert image.shape == (size[1], size[0], 3)
    assert abs(image - to_srgb(radiance(graph))).max() <= 0.5001


def test_the_image_is_the_same_for_any_number_of_threads():
    graph = compose(STILL_LIFE)
    assert all(np.array_equal(radiance(graph, threads=1), radiance(graph, threads=n)) for n in (1, 2, 5))


@given(st.integers(0, 99), st.integers(0, 69), st.integers(1, 60), st.integers(1, 40))
def test_a_window_is_exactly_that_part_of_the_image(left, top, width, height):
    graph = compose(STILL_LIFE, camera=default_camera().resized((160, 110)))
    part = trace(graph, "draft", window=(left, top, width, height), threads=1)
    assert np.array_equal(part, trace(graph, "draft", threads=1)[top : top + height, left : left + width])


def test_each_quality_is_nearer_to_the_best():
    graph = compose(STILL_LIFE)
    best = trace(graph, "best")
    assert 40 < psnr(trace(graph, "draft"), best) < psnr(trace(graph), best) - 2


@given(st.integers(0, 2**32))
def test_wild_scenes_give_finite_light(seed):
    """Overlapping, buried and tiny objects, with cameras and lamps inside them, and lamps under the ground."""
    rng = np.random.default_rng(seed)
    camera = Camera(
        (*rng.normal(0, 3, 2), abs(rng.normal(0, 3))), tuple(rng.normal(0, 1, 3)), (24, 20), rng.uniform(0.2, 3)
    )
    graph = compose([(label, tuple(rng.normal(0, 1, 3)), rng.normal()) for label, *_ in STILL_LIFE], camera=camera)
    objects = tuple(replace(item, half_extents=tuple(np.exp(rng.normal(-1, 2, 3)))) for item in graph.objects)
    image = radiance(replace(graph, objects=objects, lights={"key": tuple(rng.normal(0, 2, 3))}), "draft", threads=1)
    assert np.isfinite(image).all() and image.min() >= 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lights": {"key": (0, 0, 0)}}, "'key' faces the origin"),
        ({"camera": replace(OVERHEAD, position=(0, 0, 0))}, "own target"),
        ({"camera": replace(OVERHEAD, position=(0, math.nan, 1))}, "not finite"),
        ({"camera": replace(OVERHEAD, position=(5, 0, -1))}, "above the ground"),
        ({"camera": replace(OVERHEAD, size=(0, 10))}, "image size"),
        ({"objects": (replace(compose(STILL_LIFE).objects[0], half_extents=(1, -1, 1)),)}, "not above 0"),
        ({"objects": (replace(compose(STILL_LIFE).objects[0], color="rde"),)}, "did you mean 'red'"),
    ],
)
def test_a_bad_scene_is_refused_with_its_cause(change, message):
    with pytest.raises(SceneforgeError, match=message):
        trace(replace(compose(STILL_LIFE), **change))


def test_bad_options_are_refused():
    graph = compose([])
    with pytest.raises(SceneforgeError, match="did you mean 'draft'"):
        trace(graph, "darft")
    with pytest.raises(SceneforgeError, match="not inside"):
        trace(graph, window=(400, 0, 100, 10))
    with pytest.raises(SceneforgeError, match="multiple of 4"):
        Quality(3, 1, 1, 1, 1, 1, 1)


def test_a_real_clevr_scene_looks_like_its_image(test_data):
    graph = read_scenes(test_data / "clevr/fit/scenes.json").scenes[0]
    lights = {"key": (7.1, -3.74, 5.27), "fill": (-5.02, -4.8, 2.18), "back": (-1.53, 2.68, 4.86)}
    real = read_image(test_data / "clevr/fit/images" / graph.image_filename)
    assert psnr(trace(replace(graph, lights=lights)), real) > 44


@given(st.integers(0, 1000))
def test_culling_a_crowd_changes_no_pixel(seed):
    """Up to ten solids are all tried. Buried ones, which no ray meets, make it a crowd."""
    rng, camera = np.random.default_rng(seed), default_camera().resized((64, 48))
    few = [(label, (*rng.uniform(-3, 3, 2), rng.uniform(0, 2)), rng.normal()) for label, *_ in STILL_LIFE * 2]
    buried = [("small red rubber cube", (k, 40, -50)) for k in range(13)]
    alone, crowded = (radiance(compose(objects, camera=camera), threads=1) for objects in (few, buried + few))
    np.testing.assert_allclose(crowded, alone, atol=2e-3)


def test_a_camera_inside_an_object_gives_finite_light():
    camera = Camera((0.1, 0, 0.8), (3, 0, 0), (16, 16), 1.0)
    assert np.isfinite(radiance(compose([("large red metal cube", (0, 0))], camera=camera))).all()
