import json

import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.datasets import parsing
from sceneforge.formats import read_scenes, write_image, write_scenes
from sceneforge.scene.defaults import compose
from sceneforge.tracer import trace

LABELS = ("large red rubber cube", "small cyan metal sphere", "large blue metal cylinder")


@pytest.fixture
def data(tmp_path):
    scenes = [replace(compose([(label, (1, -1))]), image_filename=f"{k} é.png") for k, label in enumerate(LABELS)]
    for scene in scenes:
        write_image(tmp_path / "images" / scene.image_filename, trace(scene, "draft"))
    write_scenes(tmp_path / "scenes.json", scenes)
    return tmp_path


def test_bad_files_are_reported_and_lose_nothing(data, cli):
    (data / "images/1 broken.png").write_bytes(b"not a picture")
    patches = np.random.default_rng(0).integers(0, 256, (3, 50, 3), np.uint8)  # Finer noise shrinks to a grey floor.
    write_image(data / "images/noise.jpg", patches.repeat(30, 0).repeat(30, 1))
    status, out, err = cli("parse", data / "images", "-o", data / "out.json", "--fast")
    assert status == 2 and "1 broken.png: is not an image" in err and "noise.jpg: no scene" in err
    assert "4 scenes" in out and "1 of them not explained" in out
    *scenes, noise = read_scenes(data / "out.json").scenes
    assert [(s.image_filename, s.objects[0].label) for s in scenes] == [(f"{k} é.png", x) for k, x in enumerate(LABELS)]
    assert all(s.extras["explained"] is None and s.objects[0].extras["confidence"] > 0.5 for s in scenes)
    assert noise.extras["explained"] is False and noise.camera.size == (1500, 90)
    assert (
        cli("show", data / "out.json", "--images", data / "images", "--overlay", "labels", "-o", data / "o.png")[0] == 0
    )


def test_mistakes_write_nothing(data, cli):
    before, broken = (data / "scenes.json").read_bytes(), data / "broken.png"
    broken.write_bytes(b"")
    assert "already exists" in cli("parse", data / "images", "-o", data / "scenes.json")[2]
    assert "writes a scene file" in cli("parse", data / "images", "-o", data / "out.png")[2]
    assert "then run compress" in cli("parse", data / "images", "-o", data / "out.sfg")[2]
    assert "is not an image" in cli("parse", broken, "-o", data / "out.json")[2]
    assert (data / "scenes.json").read_bytes() == before
    assert sorted(path.name for path in data.iterdir()) == ["broken.png", "images", "scenes.json"]


def test_equal_names_stay_apart(data):
    (data / "more").mkdir()
    (data / "images/1 é.png").rename(data / "more/0 é.png")
    done = parsing.parse([data / "images", data / "more"], data / "out.json", fast=True)
    assert [s.image_filename for s in read_scenes(done.path)] == ["images/0 é.png", "images/2 é.png", "more/0 é.png"]


def test_a_resumed_run_equals_an_unbroken_one(data, monkeypatch):
    options, read, seen = {"fast": True, "workers": 1}, parsing.read_image, []
    parsing.parse(data / "images", data / "whole.json", **options)

    def failing(path):
        if path.name.startswith("2"):
            raise KeyboardInterrupt
        return read(path)

    monkeypatch.setattr(parsing, "read_image", failing)
    with pytest.raises(KeyboardInterrupt):
        parsing.parse(data / "images", data / "out.json", **options)
    monkeypatch.setattr(parsing, "read_image", lambda path: seen.append(path.name) or read(path))
    parsing.parse(data / "images", data / "out.json", **options)
    assert seen == ["2 é.png"] and (data / "out.json").read_bytes() == (data / "whole.json").read_bytes()


def test_evaluate_prints_a_table_or_json(data, cli):
    assert "Average precision within 0.0625" in cli("evaluate", "parser", data, "--fast", "-n", 1)[1]
    report = json.loads(cli("evaluate", "parser", data, "--fast", "--json")[1])
    assert (report["objects"], report["average_precision"]["0.5"], report["exact_count"]) == (3, 100, 100)
