import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image, ImageCms

from sceneforge import (
    SceneforgeError,
    compress,
    compress_image,
    generate,
    read_image,
    read_scenes,
    show,
    trace,
    write_image,
)
from sceneforge.editing import runs
from sceneforge.editing.history import edit_graph
from sceneforge.editing.runs import edit
from sceneforge.metrics import psnr
from sceneforge.scene.selection import select

STEPS = ["remove leftmost large cube", "add cube"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return generate(
        "cogent-a", 12, tmp_path_factory.mktemp("edit") / "data", seed=0, size="120x80", progress=False
    ).path


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".sceneforge" not in file.parts)
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_a_script_runs_on_every_scene_and_reports_the_unfit(data, tmp_path, cli):
    (script := tmp_path / "script.txt").write_text("# cubes\nremove leftmost large cube\n")
    status, out, err = cli(
        "edit", data / "scenes.json", "--script", script, "-e", "add cube", "-o", tmp_path / "o.json"
    )
    before, after = read_scenes(data), read_scenes(tmp_path / "o.json")
    fit = [graph for graph in before if select(graph, "large cube")]
    assert status == 0 and 0 < len(fit) < 12 and f"{12 - len(fit)} left out" in out
    assert [graph.image_filename for graph in after] == [graph.image_filename for graph in fit]
    assert err.splitlines() == after.info["sceneforge"]["edit"]["unfit"] and "script.txt, line 2" in err
    for old, new in zip(fit, after, strict=True):
        assert edit_graph(old, new.extras["edit_step"]).objects == new.objects
        assert new.objects[-1].color in ("gray", "blue", "brown", "yellow")  # The file's own grammar completes it.


def test_a_data_set_gets_edited_images_and_masks(data, tmp_path):
    done = edit(data, tmp_path / "out", STEPS, progress=False)
    scenes = read_scenes(done)
    assert len(scenes) == done.count == len(list((done.path / "images").iterdir())) == 12 - len(done.unfit)
    for graph in scenes:
        assert psnr(read_image(done.path / "images" / graph.image_filename), trace(graph)) > 48
        assert set(np.unique(Image.open(done.path / "masks" / graph.image_filename))) <= {
            0,
            *(o.id + 1 for o in graph.objects),
        }
    sheet = show(done.path, before=data, n=2)
    assert sheet.shape[1] > 3 * 120 and (sheet == 0).all(axis=2).mean() > 0.05


def test_a_broken_run_resumes_to_the_same_files(data, tmp_path, monkeypatch):
    whole, calls, record = edit(data, tmp_path / "whole", STEPS, progress=False), [], runs._Work._record

    def counted(work, item):
        calls.append(item.position)
        if item.position == 9 and calls.count(9) == 1:
            raise KeyboardInterrupt
        return record(work, item)

    monkeypatch.setattr(runs._Work, "_record", counted)
    with pytest.raises(KeyboardInterrupt):
        edit(data, tmp_path / "out", STEPS, workers=1, progress=False)
    with pytest.raises(SceneforgeError, match="other settings"):
        edit(data, tmp_path / "out", STEPS, seed=1, progress=False)
    assert edit(data, tmp_path / "out", STEPS, progress=False).unfit == whole.unfit
    assert contents(tmp_path / "out") == contents(whole.path) and calls.count(0) == 1
    (tmp_path / "out" / "images" / "mine.png").write_bytes(b"mine")
    with pytest.raises(SceneforgeError, match="fits none"):
        edit(data, tmp_path / "out", "remove #77", overwrite=True, progress=False)
    assert len(contents(tmp_path / "out")) == len(contents(whole.path)) + 1
    done = edit(
        data, tmp_path / "out", "remove red sphere or blue sphere or gray sphere", overwrite=True, progress=False
    )
    old, new = ({graph.image_filename for graph in read_scenes(result)} for result in (whole, done))
    assert old - new and {file.name for file in (done.path / "images").iterdir()} == new | {"mine.png"}


def test_a_cluster_gives_the_same_files(data, tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, silence_logs=50, **options) as cluster:
        edit(data, tmp_path / "there", STEPS, scheduler=cluster.scheduler_address, progress=False)
    assert contents(tmp_path / "there") == contents(edit(data, tmp_path / "here", STEPS, progress=False).path)


@pytest.mark.parametrize("output", ["out", "out.json"])
@pytest.mark.parametrize(
    ("step", "message"),
    [("remove #77", "fits none of the 12; "), ("remove cbue", "step 1: 'remove cbue': unknown word")],
)
def test_nothing_is_written_after_a_mistake(data, tmp_path, cli, output, step, message):
    status, _, err = cli("edit", data, "-e", step, "-o", tmp_path / output)
    assert (status, err.count("\n")) == (2, 1) and message in err
    assert not list(tmp_path.iterdir())


def test_the_input_is_never_written_over(data, tmp_path, cli):
    copy = shutil.copytree(data, tmp_path / "data")
    assert "would mix with the input" in cli("edit", copy, "-e", "remove #0", "-o", copy, "--overwrite")[2]
    assert "already exists" in cli("edit", copy, "-e", "remove #0", "-o", copy / "scenes.json")[2]
    assert "--index" in cli("edit", copy, "-e", "remove #0", "-o", tmp_path / "one.png")[2]
    assert contents(copy) == contents(data)


def test_a_file_of_another_kind_is_pointed_to_its_command(data, tmp_path, cli):
    assert "then run compress" in cli("edit", data, "-e", "remove #0", "-o", tmp_path / "b.sfg")[2]
    assert "did you mean .png" in cli("edit", data, "-e", "remove #0", "-o", tmp_path / "b.pgn")[2]
    assert "not JSON Lines" in cli("edit", data, "-e", "remove #0", "-o", tmp_path / "b.jsonl")[2]
    assert "not JSON Lines" in cli("sample", "clevr", "-n", 1, "-o", tmp_path / "b.jsonl")[2]
    image = next((data / "images").iterdir())
    assert "sceneforge parse" in cli("edit", image, "--pairs", "color", "-o", tmp_path / "pairs")[2]
    assert list(tmp_path.iterdir()) == []


def test_a_compressed_file_is_edited_like_its_scenes(data, tmp_path, cli):
    compress(data / "scenes.json", packed := tmp_path / "a.sfg", progress=False)
    for source, name in ((packed, "a.json"), (data / "scenes.json", "b.json")):
        assert cli("edit", source, "-e", "add cube", "-o", tmp_path / name)[0] == 0
    assert list(read_scenes(tmp_path / "a.json")) == list(read_scenes(tmp_path / "b.json"))
    assert np.array_equal(show(packed, n=2), show(read_scenes(data), n=2))
    noise = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    (picture := tmp_path / "picture.sfg").write_bytes(compress_image(noise, graph=read_scenes(data)[0]).data)
    assert "ordinary picture" in cli("edit", picture, "-e", "add cube", "-o", tmp_path / "c.png")[2]


def test_an_edited_image_keeps_its_colour_profile(data, tmp_path):
    copy, name = shutil.copytree(data, tmp_path / "data"), read_scenes(data)[0].image_filename
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    write_image(copy / "images" / name, read_image(data / "images" / name), profile=profile)
    assert Image.open(edit(copy, tmp_path / "out.jpg", "remove #0", index=0)).info["icc_profile"] == profile


def test_an_unknown_word_for_an_image_points_to_the_weights(data, tmp_path, cli):
    image = next((data / "images").iterdir())
    assert "pass --weights" in cli("edit", image, "-e", "change cube to teal", "-o", tmp_path / "a.png")[2]
    assert "--weights" not in cli("edit", data, "-e", "change cube to teal", "-o", tmp_path / "a.json")[2]


def test_one_scene_becomes_its_render(data, tmp_path, cli):
    assert cli("edit", data / "scenes.json", "--index", 3, "-e", "remove #0", "-o", tmp_path / "one.png")[0] == 0
    assert np.array_equal(read_image(tmp_path / "one.png"), trace(edit_graph(read_scenes(data)[3], "remove #0")))


def test_images_are_parsed_and_a_bad_one_is_reported(data, tmp_path, cli):
    graph = min(read_scenes(data), key=lambda graph: len(graph.objects))
    graph = replace(graph, camera=graph.camera.resized((480, 320)))
    write_image(tmp_path / "in" / "caf\u00e9 1.JPG", trace(graph))
    (tmp_path / "in" / "broken.png").write_bytes(b"no image")
    status, _, err = cli("edit", tmp_path / "in", "-e", "remove leftmost object", "-o", tmp_path / "out")
    assert status == 0 and err.startswith("broken.png: is not an image")
    result = read_image(tmp_path / "out" / "images" / "caf\u00e9 1.png")
    assert psnr(result, trace(edit_graph(graph, "remove leftmost object"))) > 40
    assert (result == read_image(tmp_path / "in" / "caf\u00e9 1.JPG")).all(axis=2).mean() > 0.5
