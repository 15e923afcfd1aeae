import json

import numpy as np
import pytest
import torch

from sceneforge import nets
from sceneforge.formats import read_image, read_scenes
from sceneforge.refiner import load_refiner, refine
from sceneforge.refiner.config import RefinerConfig
from sceneforge.refiner.inference import build_generator

GENERATE = ["generate", "clevr", "-n", 3, "--seed", 1, "--size", "96x64", "--workers", 2]


def test_generate_and_render_write_the_refiners_images_and_maps(cli, tmp_path):
    assert cli(*GENERATE, "-o", tmp_path / "a", "--engine", "refiner", "--with", "instance-map")[0] == 0
    assert cli("render", tmp_path / "a", "-o", tmp_path / "b", "--engine", "refiner", "--device", "cpu")[0] == 0
    file = read_scenes(tmp_path / "a")
    assert file.info["sceneforge"]["engine"] == "refiner" and "quality" not in file.info["sceneforge"]
    for graph in file.scenes:
        for folder in "ab":
            image = read_image(tmp_path / folder / "images" / graph.image_filename)
            assert np.abs(image.astype(int) - refine(graph)).mean() < 0.5
        stem = graph.image_filename.removesuffix(".png")
        channels = np.load(tmp_path / f"a/instance-map/{stem}.npz")["channels"]
        assert channels.shape == (64, 96, 9) and np.allclose(channels, load_refiner().instance_map(graph), atol=0.01)
        assert (channels[read_image(tmp_path / f"a/masks/{stem}.png")[..., 0] > 0][:, 3:].sum(1) == 1).all()


def test_other_weights_are_used_and_never_mixed_into_a_data_set(cli, tmp_path):
    generator = nets.load_weights("refiner", RefinerConfig, build_generator, device="cpu")
    torch.nn.init.constant_(generator.unet.ups[0].bias, -9)
    nets.save_weights(weights := tmp_path / "dark.safetensors", generator, "refiner", generator.config)
    command = [*GENERATE, "-o", tmp_path / "a", "--engine", "refiner"]
    assert cli(*command, "--weights", weights)[0] == 0
    assert read_image(next((tmp_path / "a/images").iterdir())).mean() < 40
    assert json.loads((tmp_path / "a/scenes.json").read_text())["info"]["sceneforge"]["weights"]
    status, _, error = cli(*command)
    assert status == 2 and "weights" in error


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["table-setting", "--engine", "refiner"], "the refiner does not know the"),
        (["table-setting", "--with", "instance-map"], "the refiner does not know the"),
        (["clevr", "--engine", "refiner", "--weights", "absent.safetensors"], "no such weights file"),
        (["clevr", "--with", "instance-map", "--weights", "absent.safetensors"], "no such weights file"),
        (["clevr", "--engine", "refiner", "--quality", "best"], "is for the tracer"),
        (["clevr", "--engine", "refiner", "--device", "tpu"], "unknown device"),
        (["clevr", "--weights", "mine.safetensors"], "is for --engine refiner"),
        (["clevr", "--device", "cuda"], "is for --engine refiner"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(cli, tmp_path, arguments, cause):
    status, _, error = cli("generate", *arguments, "-n", 2, "-o", tmp_path / "out")
    assert status == 2 and cause in error and not (tmp_path / "out").exists()
