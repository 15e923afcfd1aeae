import json

import numpy as np
import pytest

from sceneforge.errors import SceneforgeError
from sceneforge.evaluation.painting import evaluate_paint
from sceneforge.formats import read_image, write_image


@pytest.fixture(scope="module")
def data(test_data, tmp_path_factory):
    """One CamVid training photo in each of two splits."""
    root = tmp_path_factory.mktemp("camvid")
    for split, index in (("train", 100), ("val", 260)):
        for suffix in ("", "annot"):
            path = sorted((test_data / f"camvid/train{suffix}").iterdir())[index]
            (root / f"{split}{suffix}").mkdir()
            (root / f"{split}{suffix}" / path.name).write_bytes(path.read_bytes())
    return root


def test_another_method_and_another_judge_are_scored(data, tmp_path, cli):
    status, printed, _ = cli("evaluate", "paint", data, "--holes", tmp_path / "holes", "--json")
    first = json.loads(printed)
    scores = {name: {key: mean["value"] for key, mean in row.items()} for name, row in first["methods"].items()}
    holes = list((tmp_path / "holes").iterdir())
    assert status == 0 and first["boxes"] == len(holes) > 0
    assert scores["TwoStream"]["ssim"] > scores["Flat fill"]["ssim"]
    assert scores["TwoStream"]["perceptual"] < scores["Flat fill"]["perceptual"]
    for hole in holes:
        write_image(tmp_path / "perfect" / hole.name, read_image(next((data / "val").iterdir())))

    def sees_nothing(photo, box):
        return np.full((box.height, box.width), 11, np.uint8)

    report = evaluate_paint(data, outputs=[tmp_path / "perfect"], judge=sees_nothing)
    perfect = report.methods[f"Pictures ({tmp_path / 'perfect'})"]
    assert [perfect[key].value for key in ("ssim", "perceptual", "accuracy")] == pytest.approx([1, 0, 0], abs=1e-4)
    assert report.classes["car"]["real_found"].value == 0 and "removed_gone" not in report.classes["car"]
    assert "| OpenCV inpainting" in str(report)
    (tmp_path / "perfect" / holes[0].name).rename(tmp_path / "perfect/other.png")
    with pytest.raises(SceneforgeError, match=f"no picture named {holes[0].stem}"):
        evaluate_paint(data, outputs=[tmp_path / "perfect"])
