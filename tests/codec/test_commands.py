import json
import os
import shutil

import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.codec import compress, compress_graph, compressing, decompress, decompressing, open_archive
from sceneforge.errors import SceneforgeError
from sceneforge.formats import encode_scene, read_image, read_scenes, write_image, write_scenes
from sceneforge.grammar import Sampler, load_grammar
from sceneforge.metrics import psnr
from sceneforge.scene.relations import relationships
from sceneforge.tracer import trace

NAMES = ["a.png", "deep/er/é b.PNG", "deep/stripes.webp"]


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, scene, image):
    folder = tmp_path_factory.mktemp("images")
    stripes = np.broadcast_to(np.arange(60, dtype=np.uint8)[:, None] * np.uint8([4, 9, 1]), (40, 60, 3))
    for name, pixels in zip(NAMES, (image, trace(replace(scene, objects=scene.objects[:1])), stripes), strict=True):
        write_image(folder / name, pixels)
    (folder / "notes.txt").write_text("not an image")
    return folder


@pytest.fixture(scope="module")
def archive(folder, tmp_path_factory):
    return compress(folder, tmp_path_factory.mktemp("archive") / "all.sfg", workers=1)


@pytest.fixture
def scene_file(tmp_path):
    graphs = Sampler(load_grammar("towers"), seed=0).scenes(0, 12)
    write_scenes(tmp_path / "scenes.json", graphs, info={"license": "MIT"}, made_with={"seed": 0})
    return tmp_path / "scenes.json"


def test_one_image_there_and_back(cli, folder, tmp_path, scene, image):
    status, told, _ = cli("compress", folder / "a.png", "-o", tmp_path / "a.sfg")
    assert status == 0 and f"{(tmp_path / 'a.sfg').stat().st_size} bytes" in told
    assert (tmp_path / "a.sfg").stat().st_size < 48 and os.listdir(tmp_path) == ["a.sfg"]  # noqa: PTH208
    for name, *options in (["a.png"], ["a.json"], ["b.jpg", "--size", "96x48", "--quality", "draft"]):
        assert cli("decompress", tmp_path / "a.sfg", "-o", tmp_path / name, *options)[0] == 0
    assert psnr(read_image(tmp_path / "a.png"), image) > 42 and read_image(tmp_path / "b.jpg").shape == (48, 96, 3)
    (graph,) = read_scenes(tmp_path / "a.json")
    assert {item.label for item in graph.objects} == {item.label for item in scene.objects}
    assert np.array_equal(trace(graph), read_image(tmp_path / "a.png"))


def test_the_refiner_draws_a_stored_scene(cli, tmp_path, scene):
    from sceneforge.refiner import refine

    (tmp_path / "a.sfg").write_bytes(compress_graph(scene))
    assert cli("decompress", tmp_path / "a.sfg", "-o", tmp_path / "a.png", "--engine", "refiner")[0] == 0
    both = "--engine", "refiner", "--quality", "best"
    assert "is for the tracer" in cli("decompress", tmp_path / "a.sfg", "-o", tmp_path / "b.png", *both)[2]
    assert "nothing is drawn" in cli("decompress", tmp_path / "a.sfg", "-o", tmp_path / "b.json", *both[:2])[2]
    assert np.array_equal(read_image(tmp_path / "a.png"), refine(scene))


def test_a_folder_comes_back_whole_and_says_what_it_did(folder, archive, tmp_path):
    assert archive.count == 3 and archive.left_out == (folder / "notes.txt",)
    assert [line.partition(",")[0] for line in archive.fallbacks] == ["deep/stripes.webp: stored as AVIF"]
    decompress(archive, tmp_path / "out")
    assert sorted(files_in(tmp_path / "out")) == NAMES
    assert all(psnr(read_image(tmp_path / "out" / name), read_image(folder / name)) >= 33 for name in NAMES)
    assert decompress(archive, tmp_path / "scenes.json").without_scene == (NAMES[2],)
    assert [graph.image_filename for graph in read_scenes(tmp_path / "scenes.json")] == NAMES[:2]


def test_one_image_of_an_archive(cli, archive, tmp_path):
    assert cli("decompress", archive.path, "--list")[1].splitlines()[2] == f"2\tpicture\t{NAMES[2]}"
    for number, choice in enumerate((["--name", NAMES[1]], ["--name", "é b.PNG"], ["--index", 1])):
        assert cli("decompress", archive.path, "-o", tmp_path / f"{number}.png", *choice)[0] == 0
        assert np.array_equal(read_image(tmp_path / f"{number}.png"), open_archive(archive).image(1))
    for choice, cause in (([], "pick one"), (["--name", "A.png"], "did you mean 'a.png'"), (["--index", 3], "holds 3")):
        status, _, said = cli("decompress", archive.path, "-o", tmp_path / "no.png", *choice)
        assert status == 2 and cause in said


def test_an_unreadable_image_loses_no_other(cli, folder, tmp_path):
    shutil.copytree(folder / "deep", tmp_path / "in", ignore=lambda *_: ["er"])
    (tmp_path / "in/broken.png").write_text("no")
    status, _, said = cli("compress", tmp_path / "in", "-o", tmp_path / "a.sfg")
    assert status == 2 and "broken.png: is not an image" in said and "stored as AVIF" in said
    assert open_archive(tmp_path / "a.sfg").names == ["stripes.webp"]
    assert cli("compress", tmp_path / "in/broken.png", "-o", tmp_path / "b.sfg")[0] == 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.sfg", "in"]


def stop_at(monkeypatch, module, function, text):
    """Make the function raise Ctrl-C's exception once, for a path with `text`; gives the paths that it then sees."""
    real, seen, armed = getattr(module, function), [], [True]

    def stopping(path, *arguments):
        if text in str(path) and armed and armed.pop():
            raise KeyboardInterrupt
        seen.append(path.name)
        return real(path, *arguments)

    monkeypatch.setattr(module, function, stopping)
    return seen


def test_a_stopped_run_resumes_to_the_same_bytes(folder, archive, tmp_path, monkeypatch):
    seen = stop_at(monkeypatch, compressing, "read_image", "stripes")
    with pytest.raises(KeyboardInterrupt):
        compress(folder, tmp_path / "a.sfg", workers=1)
    with pytest.raises(SceneforgeError, match="other settings"):
        compress(folder, tmp_path / "a.sfg", min_psnr=40)
    seen.clear()
    compress(folder, tmp_path / "a.sfg", workers=2)
    assert seen == ["stripes.webp"] and files_in(tmp_path) == {"a.sfg": archive.path.read_bytes()}


def test_decompressing_a_folder_resumes(archive, tmp_path, monkeypatch):
    decompress(archive, tmp_path / "whole")
    seen = stop_at(monkeypatch, decompressing, "write_image", "stripes")
    with pytest.raises(KeyboardInterrupt):
        decompress(archive, tmp_path / "out", workers=1)
    seen.clear()
    decompress(archive, tmp_path / "out")
    assert "a.png" not in seen and files_in(tmp_path / "out") == files_in(tmp_path / "whole")


def test_dask_gives_the_same_bytes(folder, archive, tmp_path, scene_file):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, silence_logs=50, **local) as cluster:
        compress(folder, tmp_path / "a.sfg", scheduler=cluster.scheduler_address)
        compress(scene_file, tmp_path / "b.sfg", lossy=True, scheduler=cluster.scheduler_address)
    assert (tmp_path / "a.sfg").read_bytes() == archive.path.read_bytes()
    assert (tmp_path / "b.sfg").read_bytes() == compress(scene_file, tmp_path / "c.sfg", lossy=True).path.read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scene_file_comes_back_byte_for_byte(scene_file, tmp_path, encoding):
    document = json.loads(scene_file.read_bytes())
    document["scenes"][0]["objects"][0]["mask"] = "a key that no parse graph holds: é"
    scene_file.write_bytes(json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n").encode(encoding))
    stored = compress(scene_file, tmp_path / "a.sfg")
    assert decompress(stored, tmp_path / "back.json").path.read_bytes() == scene_file.read_bytes()
    assert [open_archive(stored).graph(index) for index in range(12)] == list(read_scenes(scene_file))
    decompress(stored, tmp_path / "one.json", index=5, size=(64, 48))
    assert [graph.objects for graph in read_scenes(tmp_path / "one.json")] == [read_scenes(scene_file)[5].objects]


def test_json_lines_are_written_only_where_they_were_stored(scene, tmp_path):
    (tmp_path / "lines.jsonl").write_bytes(text := 2 * (encode_scene(scene) + b"\n"))
    write_scenes(tmp_path / "whole.json", [scene])
    lines, whole = (compress(tmp_path / name, tmp_path / f"{name}.sfg") for name in ("lines.jsonl", "whole.json"))
    assert decompress(lines, tmp_path / "a.jsonl").path.read_bytes() == text
    assert len(json.loads(decompress(lines, tmp_path / "a.json").path.read_bytes())["scenes"]) == 2
    with pytest.raises(SceneforgeError, match="not JSON Lines"):
        decompress(whole, tmp_path / "b.jsonl")
    assert not (tmp_path / "b.jsonl").exists()


def test_a_folder_of_scene_files_comes_back(scene_file, tmp_path):
    for number, graph in enumerate(read_scenes(scene_file)[:3]):
        write_scenes(tmp_path / f"in/{number}.json", [graph])
    stored = compress(tmp_path / "in", tmp_path / "a.sfg")
    assert files_in(decompress(stored, tmp_path / "out").path) == files_in(tmp_path / "in")
    assert len(read_scenes(decompress(stored, tmp_path / "merged.json"))) == 3


def test_a_lossy_scene_file_keeps_all_but_its_last_digits(scene_file, tmp_path):
    stored = compress(scene_file, tmp_path / "a.sfg", lossy=True)
    assert stored.size < compress(scene_file, tmp_path / "b.sfg").size / 4
    back = read_scenes(decompress(stored, tmp_path / "back.json"))
    assert back.info["license"] == "MIT" and back.info["sceneforge"]["seed"] == 0
    for old, new in zip(read_scenes(scene_file), back, strict=True):
        assert (new.derivation, new.relations, relationships(new)) == (
            old.derivation,
            old.relations,
            relationships(old),
        )
        assert np.allclose(*([item.position for item in graph.objects] for graph in (old, new)), 0, 0.025)


def test_clevrs_own_files_come_back(test_data, tmp_path):
    for number, path in enumerate(sorted((test_data / "clevr/dialects").glob("[gn]*.json"))):
        stored = compress(path, tmp_path / f"{number}.sfg")
        assert decompress(stored, tmp_path / f"{number}.json").path.read_bytes() == path.read_bytes()
        assert open_archive(stored).graph(0) == read_scenes(path)[0]
    assert number == 2


def test_nothing_is_written_over_or_mixed(cli, folder, archive, scene_file, tmp_path):
    shutil.copy(folder / "a.png", tmp_path / "image")
    shutil.copy(archive, tmp_path / "misnamed.png")
    before = files_in(tmp_path)
    for *command, cause in (
        ("compress", tmp_path / "image", "-o", tmp_path / "image", "--overwrite", "the input itself"),
        ("compress", tmp_path, "-o", tmp_path / "misnamed.png", "--overwrite", "ends in .sfg"),
        ("compress", folder, "-o", tmp_path / "image", "already exists"),
        ("compress", folder, scene_file, "-o", tmp_path / "a.sfg", "of their own"),
        ("compress", archive.path, "-o", tmp_path / "a.sfg", "compressed already"),
        ("compress", folder, "-o", tmp_path / "a.sfg", "--min-psnr", "nan", "0 or more"),
        ("decompress", tmp_path / "misnamed.png", "-o", tmp_path / "misnamed.png", "--overwrite", "the input itself"),
        ("decompress", archive.path, "-o", scene_file, "already exists"),
        ("decompress", archive.path, "-o", tmp_path, "holds other files"),
        ("decompress", scene_file, "-o", tmp_path / "a.png", "not an .sfg file"),
        ("decompress", archive.path, "-o OUTPUT or --list"),
    ):
        status, _, said = cli(*command)
        assert status == 2 and cause in said and said.count("\n") == 1 and files_in(tmp_path) == before
