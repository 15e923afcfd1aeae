import json

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from pycocotools import mask as coco_mask

from sceneforge.formats import write_scenes
from sceneforge.formats.coco import run_length_masks
from sceneforge.scene.defaults import compose
from sceneforge.tracer import ground_truth

SCENE = compose(
    [
        ("large red metal cube", (0, 2), 0.5),
        ("small blue rubber sphere", (-1, -2)),
        ("large gray metal cylinder", (2, -1)),
    ]
)


@given(arrays(np.uint8, st.tuples(st.integers(1, 6), st.integers(1, 6)), elements=st.integers(0, 2)))
def test_run_lengths_equal_those_of_pycocotools(mask):
    for value, ours in zip((1, 2), run_length_masks(mask, [1, 2]), strict=True):
        assert ours["counts"].encode() == coco_mask.encode(np.asfortranarray(mask == value))["counts"]


@pytest.mark.parametrize("name", ["scene.glb", "scene.gltf"])
def test_trimesh_reads_the_solids_that_the_tracer_draws(cli, tmp_path, name):
    write_scenes(tmp_path / "s.json", [compose([]), SCENE])
    assert cli("export", tmp_path / "s.json", "-o", tmp_path / name, "--index", 1)[0] == 0
    loaded = trimesh.load(tmp_path / name)
    for item, box in zip(SCENE.objects, ground_truth(SCENE).amodal_boxes, strict=True):
        transform, geometry = loaded.graph[f"{item.id} {item.label}"]
        mesh = loaded.geometry[geometry]
        assert mesh.is_volume
        x, up, towards = trimesh.transform_points(mesh.vertices, transform).T
        pixels = SCENE.camera.project(np.stack([x, -towards, up], axis=1))[:, :2]
        assert np.abs([*pixels.min(axis=0), *np.ptp(pixels, axis=0)] - box).max() < 1.5
    assert (loaded.geometry["ground"].face_normals[:, 2] > 0).all()


def test_the_gltf_camera_is_the_scenes(cli, tmp_path):
    write_scenes(tmp_path / "s.json", [SCENE])
    cli("export", tmp_path / "s.json", "-o", tmp_path / "s.gltf")
    tree = json.loads((tmp_path / "s.gltf").read_text())
    matrix = np.reshape(next(node for node in tree["nodes"] if "camera" in node)["matrix"], (4, 4)).T
    x, y, z, _ = np.linalg.solve(matrix, [1, 2, 0.5, 1])
    scale = 160 / np.tan(tree["cameras"][0]["perspective"]["yfov"] / 2) / -z
    assert [240 + x * scale, 160 - y * scale, -z] == pytest.approx(SCENE.camera.project([1, 2, 0.5]))
    assert cli("export", tmp_path / "s.json", "-o", tmp_path / "s.obj")[0] == 2
    assert "there are 1 scenes" in cli("export", tmp_path / "s.json", "-o", tmp_path / "t.glb", "--index", 1)[2]
