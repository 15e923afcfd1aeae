import json

import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.evaluation.refiner import evaluate_refiner, mask_overlaps
from sceneforge.formats import write_image, write_scenes
from sceneforge.refiner import refine
from sceneforge.scene.defaults import compose
from sceneforge.tracer import ground_truth, trace

SCENE = compose(
    [("large red rubber cube", (0, -2)), ("large brown rubber sphere", (1, 1.5)), ("small gray metal cube", (3, -1))]
)


def test_mask_agreement_falls_when_an_image_is_shifted_or_miscoloured():
    image, mask = trace(SCENE), ground_truth(SCENE).mask
    red, brown = mask_overlaps(image, SCENE, mask)
    assert min(red, brown) > 0.95
    assert max(mask_overlaps(np.roll(image, 6, 1), SCENE, mask)) < 0.88
    swapped = replace(SCENE, objects=(replace(SCENE.objects[0], color="brown"), *SCENE.objects[1:]))
    assert mask_overlaps(trace(swapped), SCENE, mask)[0] < 0.05
    assert mask_overlaps(image, compose([]), mask) == []


def test_the_command_measures_against_the_folders_images(cli, tmp_path):
    write_scenes(tmp_path / "scenes.json", [replace(SCENE, image_filename="a.png")])
    write_image(tmp_path / "images/a.png", refine(SCENE) ^ 1)
    status, out, _ = cli("evaluate", "refiner", tmp_path, "--json")
    assert status == 0 and abs(json.loads(out)["psnr_db"] - 20 * np.log10(255)) < 0.5
    assert cli("evaluate", "refiner", tmp_path, "-n", 0)[0] == 2


@pytest.mark.parametrize("model", [["refiner"], ["parser", "--fast"]])
def test_evaluation_does_not_default_to_the_training_split(cli, tmp_path, model):
    for split, count in (("train", 1), ("val", 2)):
        scenes = [replace(SCENE, image_filename=f"{k}.png", split=split) for k in range(count)]
        write_scenes(tmp_path / f"scenes/CLEVR_{split}_scenes.json", scenes)
        for scene in scenes:
            write_image(tmp_path / "images" / split / scene.image_filename, trace(scene, "draft"))
    assert json.loads(cli("evaluate", *model, tmp_path, "--json")[1])["images"] == 2
    assert json.loads(cli("evaluate", *model, tmp_path, "--json", "--split", "train")[1])["images"] == 1


def test_the_shipped_weights_meet_their_floors_on_real_images(test_data):
    report = evaluate_refiner(test_data / "clevr/check", n=12)
    assert report.psnr_db > 28.5 and report.ssim > 0.95 and report.mask_iou > report.true_mask_iou - 0.03
