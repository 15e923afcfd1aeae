import json

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file

from sceneforge.errors import SceneforgeError
from sceneforge.formats import read_image, write_image, write_scenes
from sceneforge.metrics import psnr
from sceneforge.refiner import refine, train_refiner
from sceneforge.refiner.config import Network
from sceneforge.refiner.data import Batches, Examples
from sceneforge.refiner.projector import owners
from sceneforge.scene.defaults import compose, default_camera
from sceneforge.tracer import trace

CAMERA = default_camera().resized((72, 48))
SCENES = [
    replace(compose([(label, place)], camera=CAMERA), image_filename=f"{label[6]}.png", split="train")
    for label, place in [("large red rubber cube", (0, 1)), ("large blue metal sphere", (1, -1))]
]
TINY = [
    "network.width=8",
    "schedule.warmup_steps=0",
    "schedule.decay_fraction=0",
    "critic_width=2",
    "schedule.workers=0",
]


@pytest.fixture
def download(tmp_path):
    """A folder laid out like the official CLEVR download, in a look that the tracer cannot draw."""
    root = tmp_path / "CLEVR_v1.0"
    write_scenes(root / "scenes/CLEVR_train_scenes.json", SCENES)
    for graph in SCENES:
        write_image(root / "images/train" / graph.image_filename, 255 - trace(graph, "draft"))
    return root


def test_the_loss_falls_and_the_weights_draw_the_folders_look(download, tmp_path):
    result = train_refiner(download, tmp_path / "run", overrides=[*TINY, "schedule.steps=40", "rate=0.03"])
    errors = result.losses["generator/l1"]
    assert np.mean(errors[-5:]) < np.mean(errors[:5]) / 2
    made, own = refine(SCENES[0], weights=tmp_path / "run"), read_image(download / "images/train/r.png")
    assert psnr(made, own) > psnr(made, 255 - own) + 3
    with pytest.raises(SceneforgeError, match="does not know the color 'green', only red, blue"):
        refine(compose([("large green rubber cube", (0, 0))]), weights=result.weights)


@pytest.mark.parametrize(("preset", "more"), [("slim", ["gan_weight=1", "gan_start=1"]), ("paper", [])])
def test_resuming_equals_an_unbroken_run(download, tmp_path, preset, more):
    def run(name, steps):
        settings = [*TINY, *more, f"schedule.steps={steps}", "schedule.batch_size=2"]
        return train_refiner(download, tmp_path / name, preset=preset, overrides=settings, device="cpu")

    assert set(run("whole", 3).losses) >= {"generator/l1", "generator/gan", "critic/gan"}
    run("parts", 2)
    assert len(run("parts", 3).losses["generator/l1"]) == 1
    whole, parts = (load_file(tmp_path / name / "checkpoint.safetensors") for name in ("whole", "parts"))
    assert whole.keys() == parts.keys() and all(torch.equal(whole[key], parts[key]) for key in whole)


def test_the_command_goes_on_from_the_shipped_weights_on_a_grammar(cli, tmp_path):
    command = ["train", "refiner", "clevr", "-o", tmp_path, "--set", "schedule.steps=1", "--set", "scenes=2"]
    status, out, _ = cli(*command, "--start", "shipped")
    graph = compose([("large red rubber cube", (0, 1))])
    assert status == 0 and "step 1" in out and psnr(refine(graph, weights=tmp_path), refine(graph)) > 35
    assert json.loads((tmp_path / "config.json").read_text())["settings"]["data"]["traced"]
    status, _, error = cli(*command, "--start", "shipped", "--preset", "paper")
    assert status == 2 and "pass --preset slim" in error
    assert "network is kept" in cli(*command, "--start", "shipped", "--set", "network.width=32")[2]
    assert "leave out --start" in cli(*command[:2], "table-setting", *command[3:], "--start", "shipped")[2]


@pytest.mark.parametrize(("asked", "guided"), [([], False), (["guided_steps=5"], True)])
def test_going_on_from_other_weights_is_guided_only_on_request(download, tmp_path, asked, guided):
    result = train_refiner(download, tmp_path / "run", overrides=["schedule.steps=1", *asked], start="shipped")
    assert ("generator/guide" in result.losses) == guided


@pytest.mark.parametrize("model", ["refiner", "parser"])
def test_a_folder_that_is_named_like_a_grammar_is_not_passed_over(cli, download, tmp_path, monkeypatch, model):
    download.rename(tmp_path / "CLEVR")
    monkeypatch.chdir(tmp_path)
    status, _, error = cli("train", model, "CLEVR", "-o", "run", "--set", "schedule.steps=1")
    assert status == 2 and "write ./CLEVR for the folder" in error
    assert len(Examples("./CLEVR", 9, seed=0).graphs) == len(SCENES)


def test_a_window_shows_the_pixels_that_its_boxes_describe():
    examples = Examples("clevr", 3, seed=0)
    batches = Batches(examples, examples.describe(Network()), [(480, 320)] * 3)
    sizes = set()
    for seed in range(12):
        boxes, pixels = batches(np.random.default_rng(seed), 1)
        sizes.add(size := (pixels.shape[2], pixels.shape[1]))
        assert pixels[..., 3].any() and not pixels[..., 3][owners(boxes, size) == 0].any()
    assert len(sizes) == 3


def test_an_image_of_another_shape_than_its_camera_is_refused(download, tmp_path):
    write_image(download / "images/train/b.png", np.zeros((72, 72, 3), np.uint8))
    with pytest.raises(SceneforgeError, match=r"b\.png: is 72x72, but its scene's camera sees 72x48"):
        train_refiner(download, tmp_path / "run", overrides=[*TINY, "schedule.steps=9"])
