import json
import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image

from sceneforge.datasets import generate, render, sample
from sceneforge.errors import SceneforgeError
from sceneforge.formats import read_image, read_labelled_images, read_scenes, write_scenes
from sceneforge.scene.defaults import compose
from sceneforge.tracer import ground_truth, trace

SMALL = {"size": "48x32", "quality": "draft"}
CUBE = compose([("large red metal cube", (0, 0))])


def test_a_data_set_holds_what_its_scene_file_says(cli, tmp_path):
    options = ["--seed", 0, "--split", "val", "--size", "60X36", "--with", "depth,normals", "--with", "amodal"]
    assert cli("generate", "clevr", "-n", 2, "-o", tmp_path, *options)[0] == 0
    stored = json.loads((tmp_path / "scenes.json").read_text())
    made_with = stored["info"]["sceneforge"]
    assert (stored["info"]["split"], made_with["seed"], made_with["grammar"]) == ("val", 0, "clevr")
    for index, (pair, record) in enumerate(zip(read_labelled_images(tmp_path), stored["scenes"], strict=True)):
        name, truth = f"CLEVR_val_00000{index}", ground_truth(pair.graph, depth=True, normals=True, amodal=True)
        assert pair.path == tmp_path / f"images/{name}.png" and record["image_index"] == index
        assert np.array_equal(read_image(pair.path), trace(pair.graph)) and truth.mask.shape == (36, 60)
        assert np.array_equal(Image.open(tmp_path / f"masks/{name}.png"), truth.mask)
        assert np.array_equal(np.load(tmp_path / f"depth/{name}.npy"), truth.depth)
        assert np.array_equal(np.load(tmp_path / f"normals/{name}.npy"), truth.normals)
        assert np.array_equal(np.load(tmp_path / f"amodal/{name}.npz")["masks"], truth.amodal_masks)
        assert [item["bbox"] for item in record["objects"]] == truth.boxes.tolist()


def test_output_is_equal_for_any_worker_count_and_through_sample_and_render(tmp_path, contents):
    for workers in (1, 3):
        generate("clevr", 9, tmp_path / str(workers), seed=0, workers=workers, **SMALL)
    assert contents(tmp_path / "1") == contents(tmp_path / "3")
    sample("clevr", 9, tmp_path / "s.json", seed=0)
    render(tmp_path / "s.json", tmp_path / "again", **SMALL)
    visible = [{k: v for k, v in contents(tmp_path / name).items() if k[0] != "."} for name in ("1", "again")]
    assert visible[0] == visible[1]


def test_runs_share_no_scene_by_accident(cli, tmp_path):
    said = [cli("sample", "clevr", "-n", 5, "-o", tmp_path / name)[2] for name in ("a.json", "b.json")]
    first, second = read_scenes(tmp_path / "a.json"), read_scenes(tmp_path / "b.json")
    seed = first.info["sceneforge"]["seed"]
    assert f"seed {seed}" in said[0] and list(sample("clevr", 5, seed=seed)) == list(first)
    layouts = [
        g.objects[0].position for scenes in (first, second, sample("clevr", 5, seed=seed, split="test")) for g in scenes
    ]
    assert len(set(layouts)) == 15


def test_size_and_crop_change_only_the_camera():
    (plain,), (square,) = sample("clevr", 1, seed=3), sample("clevr", 1, seed=3, size=(120, 120))
    assert square == replace(plain, camera=replace(plain.camera, size=(120, 120)))
    (cropped,) = sample("clevr", 1, seed=3, size=120, crop="60x40")
    assert np.mean(ground_truth(cropped).mask != ground_truth(square).mask[40:80, 30:90]) < 0.002


def test_render_keeps_names_and_takes_empty_scenes_and_large_ids(tmp_path):
    large_id = replace(CUBE, objects=(replace(CUBE.objects[0], id=999),), image_filename="a b/é.v2.PNG")
    render([compose([]), large_id], tmp_path, **SMALL)
    assert [graph.image_filename for graph in read_scenes(tmp_path)] == ["SCENE_new_000000.png", "a b/é.v2.PNG"]
    assert not np.any(Image.open(tmp_path / "masks/SCENE_new_000000.png"))
    assert np.unique(Image.open(tmp_path / "masks/a b/é.v2.png")).tolist() == [0, 1000]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["../a.png"], "inside the images folder"), (["/a.png"], "inside"), (["a.png", "A.jpg"], "scenes 0 and 1")],
)
def test_names_that_would_lose_data_are_refused(tmp_path, names, message):
    with pytest.raises(SceneforgeError, match=message):
        render([replace(CUBE, image_filename=name) for name in names], tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-n", 0], "-n must be from 1"),
        (["--size", "9000x10"], "from 1 to 8192"),
        (["--size", "big"], "such as 640x480"),
        (["--crop", "500x100"], "does not fit in the image of 480x320"),
        (["--with", "dept"], "did you mean 'depth'"),
        (["--format", "cocoa"], "did you mean 'coco'"),
        (["--quality", "high"], "unknown quality"),
        (["--split", "../x"], "goes into file names"),
        (["--workers", 0], "--workers must be"),
        (["--where", "pink cube"], "pink"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(cli, tmp_path, options, message):
    status, _, said = cli("generate", "clevr", "-n", 1, "-o", tmp_path / "out", *options)
    assert status == 2 and message in said and said.count("\n") == 1 and not list(tmp_path.iterdir())


def test_users_files_are_never_mixed_with_unasked_nor_deleted(cli, tmp_path, contents):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/CLEVR_train_000077.png").write_text("mine")
    with pytest.raises(SceneforgeError, match="holds other files"):
        generate("clevr", 1, tmp_path, **SMALL)
    generate("clevr", 3, tmp_path, overwrite=True, maps="depth", format="coco", **SMALL)
    render(replace(CUBE, image_filename="x.png"), tmp_path, overwrite=True, **SMALL)
    generate("clevr", 1, tmp_path, overwrite=True, split="val", **SMALL)
    left = {name for name in contents(tmp_path) if name[0] != "."}
    assert left == {
        "images/CLEVR_train_000077.png",
        "images/CLEVR_val_000000.png",
        "masks/CLEVR_val_000000.png",
        "scenes.json",
    }
    assert "already exists" in cli("sample", "clevr", "-n", 1, "-o", tmp_path / "scenes.json")[2]


def test_rendering_a_set_over_itself_never_removes_its_scenes(tmp_path, monkeypatch):
    generate("clevr", 2, tmp_path, **SMALL)
    before = read_scenes(tmp_path)
    monkeypatch.setattr("sceneforge.datasets.engines.trace", lambda *_, **__: sys.exit())
    with pytest.raises(SystemExit):
        render(tmp_path, tmp_path, overwrite=True)
    assert read_scenes(tmp_path) == before


def test_limits_refuse_quickly_under_a_cap_and_generating_needs_no_torch(tmp_path):
    """A child with 1 GB of data at most gets each oversized input, then does real work."""
    crowd = replace(CUBE, objects=tuple(replace(CUBE.objects[0], id=i) for i in range(1001)))
    write_scenes(tmp_path / "crowd.json", [crowd])
    write_scenes(tmp_path / "full.json", [replace(crowd, objects=crowd.objects[:1000])])
    code = """if True:
        import resource, sys
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        from sceneforge.cli.main import main
        for line in sys.argv[1:]:
            try:
                main([*line.split(), "-o", "out"])
            except SystemExit as stop:
                print(stop.code)
        print("torch" in sys.modules)"""
    lines = ["render crowd.json", "render full.json --size 8192 --with amodal", "generate clevr -n 1 --size 99999"]
    lines += ["generate clevr -n 99999999999999", "generate clevr -n 1 --size 8 -q --workers 1"]
    done = subprocess.run(
        [sys.executable, "-c", code, *lines], cwd=tmp_path, capture_output=True, text=True, timeout=200
    )
    assert done.stdout.split() == ["2", "2", "2", "2", "0", "False"] and done.stderr.count("\n") == 4


@pytest.mark.parametrize(("command", "name"), [("generate", "{}"), ("sample", "clevr_{}.json")])
def test_a_forgotten_split_does_not_put_training_scenes_in_the_test_set(cli, tmp_path, command, name):
    def run(split, *options):
        return cli(command, "clevr", "-n", 1, "--size", 8, "--seed", 0, "-o", tmp_path / name.format(split), *options)

    assert run("train")[0] == 0
    status, _, said = run("test")
    assert status == 2 and "would repeat the scenes" in said and len(list(tmp_path.iterdir())) == 1
    assert run("test", "--split", "test")[0] == run("val", "--where", "cube")[0] == run("copy")[0] == 0


def test_a_numpy_seed_is_recorded_as_a_number_and_a_float_count_is_refused(tmp_path):
    generate("clevr", 1, tmp_path, seed=np.int64(3), **SMALL)
    assert read_scenes(tmp_path).info["sceneforge"]["seed"] == generate("clevr", 2, tmp_path, seed=3, **SMALL).seed == 3
    with pytest.raises(SceneforgeError, match=r"n must be an int, not 1000\.0"):
        sample("clevr", 1e3)
