"""Each `paper` preset trains two steps and evaluates through the command line, on its download's folder layout.

On CLEVR and Cityscapes the networks, windows and losses are the presets' own, with a batch of one. Only the image
generator's nine like residual blocks are cut to one, which spares a 3 GB checkpoint; tests/photo checks its full size.
"""

import json
import math

import pytest

NARROW = ["body.widths=[8,8]", "body.blocks=1", "adversary.width=4"]


@pytest.fixture
def run(cli):
    def run(*arguments):
        status, out, error = cli(*arguments)
        assert status == 0, error
        return out

    return run


@pytest.fixture
def train(run):
    def train(model, *data, settings=()):
        settings = ["schedule.steps=2", "schedule.batch_size=1", "schedule.workers=1", *settings]
        out = run("train", model, *data, "-o", f"runs/{model}", "--preset", "paper", *(f"--set={s}" for s in settings))
        assert out.strip().endswith(f"{model}.safetensors: step 2")

    return train


@pytest.mark.parametrize(
    ("model", "options", "figure"), [("refiner", [], "psnr_db"), ("parser", ["--fast"], "mean_fit_db")]
)
def test_on_clevr(run, train, stand_in, tmp_path, model, options, figure):
    train(model, data := stand_in("CLEVR_v1.0", tmp_path))
    report = json.loads(run("evaluate", model, data, "--weights", f"runs/{model}", "--json", *options))
    assert report["images"] == 1 and 3 < report[figure] < math.inf


def require_scores(printed, boxes):
    report = json.loads(printed)
    assert report["boxes"] == boxes
    for method in ("TwoStream", "TwoStream-Pred"):
        scores = report["methods"][method]
        assert -1 < scores["ssim"]["value"] < 1 and 0 <= scores["accuracy"]["value"] <= 1


def test_on_cityscapes(run, train, stand_in, tmp_path):
    data = stand_in("cityscapes", tmp_path)
    train("layout", data)
    train("image", data, settings=["body.blocks=1"])
    train("segmenter", data)
    require_scores(run("evaluate", "paint", data, "--weights", "runs", "--json"), boxes=1)


def test_on_ade20k_bedrooms_with_narrower_networks(run, train, stand_in, tmp_path):
    data = stand_in("ADEChallengeData2016", tmp_path), "--subset", "bedroom"
    train("layout", *data, settings=NARROW)
    train("image", *data, settings=[*NARROW, "perceptual_weights=[]"])
    train("segmenter", *data, settings=["encoder=resnet10t", "width=8", "area=65536", "crop=128"])
    require_scores(run("evaluate", "paint", *data, "--weights", "runs", "--json"), boxes=2)
