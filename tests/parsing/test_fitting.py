import math
import subprocess
import sys

import numpy as np
import pytest
from frozendict import frozendict
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.parsing import fit_scene
from sceneforge.parsing.moves import LAMPS, moved, no_step, objects_start, orbit_of
from sceneforge.parsing.sums import mean_square, products
from sceneforge.parsing.views import STUDY, View, Vignette
from sceneforge.scene.defaults import compose, default_camera
from sceneforge.tracer import trace


def positions(graph):
    return np.array([item.position for item in graph.objects])


def rough(scene):
    """The scene as a detector would give it: the nominal camera and lamps, and each object a pixel or so off."""
    step = no_step(scene)
    step[:LAMPS] = orbit_of(default_camera()) - orbit_of(scene.camera)
    step[objects_start(scene) :] = np.random.default_rng(0).uniform(-1, 1, 15) * np.tile([0.003, 0.003, 0.08], 5)
    return replace(moved(scene, step), lights=frozendict())


@given(st.lists(st.floats(-0.1, 0.1), min_size=3, max_size=3))
def test_objects_keep_their_pixel_and_height_when_the_camera_moves(scene, change):
    step = no_step(scene)
    step[:LAMPS] = change
    after = moved(scene, step)
    assert np.allclose(orbit_of(after.camera) - orbit_of(scene.camera), change)
    assert np.allclose(after.camera.project(positions(after))[:, :2], scene.camera.project(positions(scene))[:, :2])
    assert (positions(after)[:, 2] == positions(scene)[:, 2]).all()


def test_fit_recovers_positions_camera_and_lamps_on_any_number_of_threads(scene, image):
    start = rough(scene)
    assert abs(positions(start) - positions(scene)).max() > 0.15
    result = fit_scene(image, start, search=False, threads=1)
    assert abs(positions(result.graph) - positions(scene)).max() < 0.02
    assert math.dist(result.graph.camera.position, scene.camera.position) < 0.08
    assert all(math.dist(result.graph.lights[name], scene.lights[name]) < 0.15 for name in scene.lights)
    assert result.graph.objects[0].yaw_rad == pytest.approx(0.4, abs=0.02)
    assert result.explained and result.fit_db > 45
    assert fit_scene(image, start, search=False, threads=2) == result


def test_search_corrects_attributes_drops_a_ghost_and_finds_a_missed_object(scene, image):
    start = rough(scene)
    cube, sphere, cylinder, _, small = start.objects
    ghost = replace(compose([("small purple rubber sphere", (-2.5, -1.0))]).objects[0], id=9)
    objects = cube, replace(sphere, color="gray"), replace(cylinder, material="rubber"), small, ghost
    result = fit_scene(image, replace(start, objects=objects), threads=1)
    found = {item.label: item.position for item in result.graph.objects}
    assert sorted(item.label for item in result.graph.objects) == sorted(item.label for item in scene.objects)
    assert all(math.dist(found[item.label], item.position) < 0.06 for item in scene.objects)
    assert [item.id for item in result.graph.objects] == list(range(5)) and min(result.confidences) > 0.9


def test_a_foreign_patch_leaves_the_image_unexplained(scene):
    spoilt = trace(replace(scene, camera=scene.camera.resized((240, 160))))
    spoilt[120:140, 20:40] = (140, 90, 110)
    result = fit_scene(spoilt, scene, search=False, threads=1)
    assert result.fit_db > 30 and not result.explained and max(result.confidences) <= 0.25


@pytest.mark.parametrize("bad", [np.zeros((8, 8), "u1"), np.zeros((8, 8, 3)), np.zeros((0, 8, 3), "u1")])
def test_other_arrays_are_refused(scene, bad):
    with pytest.raises(SceneforgeError, match="uint8 of shape"):
        fit_scene(bad, scene)


def test_fitting_needs_no_torch():
    code = "import sys; from sceneforge.parsing import Parse, fit_scene; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@given(st.integers(0, 3), st.integers(1, 3), st.integers(0, 900))
def test_sums_agree_with_numpy(rows, columns, pixels):
    a, b = (np.random.default_rng(n).normal(size=(n, pixels, 3)).astype(np.float32) for n in (rows, columns))
    assert np.allclose(products(a, b), np.einsum("ipc,jpc->ij", a, b), rtol=1e-4, atol=1e-3)
    assert np.allclose(mean_square(b), np.square(b).mean(axis=2))


def test_a_vignette_shows_a_change_in_a_crowd_without_rendering_all_of_it():
    crowd = compose(("small blue rubber cube", (k % 5 * 1.2 - 2.4, k // 5 * 1.2 - 2.4)) for k in range(25))
    changed = replace(crowd, objects=(replace(crowd.objects[0], color="red"), *crowd.objects[1:]))
    view = View(trace(changed), 240)
    before, after = (view.render(graph, "default") for graph in (crowd, changed))
    vignette = Vignette(view, crowd, before, set(range(25)) - {0, 1, 5, 6})
    assert np.allclose(vignette.render(crowd, STUDY), before, atol=1e-3)
    assert np.square(vignette.render(changed, STUDY) - after).sum() < 0.02 * np.square(before - after).sum()
