import numpy as np
import pytest
from PIL import Image, ImageCms

from sceneforge.formats import read_image, write_image
from sceneforge.photo.painter import Painter


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_image("in.png", np.random.default_rng(0).integers(60, 120, (60, 90, 3), np.uint8))
    write_image("map.png", np.full((60, 90), 3, np.uint8))
    return tmp_path


def test_a_script_and_steps_run_in_order_and_give_the_new_labels(folder, cli):
    (folder / "steps.txt").write_text("\ufeffadd car 5,20,35,45\r\nadd car 50,20,80,45 color red\r\n")
    arguments = "--script", "steps.txt", "-e", "remove 5,20,35,45", "--labels", "map.png", "--labels-output", "new.png"
    assert cli("paint", "in.png", "-o", "out.png", *arguments)[0] == 0
    steps = ["add car 5,20,35,45", "add car 50,20,80,45 color red", "remove 5,20,35,45"]
    expected = Painter.load().paint(read_image("in.png"), steps, np.full((60, 90), 3))
    labels = np.array(Image.open("new.png"))
    assert np.array_equal(read_image("out.png"), expected.photo) and np.array_equal(labels, expected.labels)
    assert (labels[33, 20], labels[33, 65]) == (3, 8)


@pytest.mark.parametrize("output", ["out.png", "out.jpg"])
def test_a_photo_keeps_its_colour_profile(folder, cli, output):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.open("in.png").save("phone.jpg", icc_profile=profile)
    assert cli("paint", "phone.jpg", "-e", "remove 5,5,20,20", "-o", output)[0] == 0
    assert Image.open(output).info["icc_profile"] == profile


def test_a_photo_is_segmented_without_a_step_or_a_copy(folder, cli):
    assert cli("paint", "in.png", "--labels-output", "new.png")[0] == 0
    assert np.array_equal(Image.open("new.png"), Painter.load().segment(read_image("in.png")))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "out.png"], "nothing to do"),
        (["--step", "remove 1,1,9,9", "--labels-output", "new.png"], "give -o"),
        (["-o", "map.png", "-e", "remove 1,1,9,9"], "map.png: already exists"),
        (["-o", "out.png", "-e", "remove 1,1,9,9", "-e", "add tram 1,1,9,9"], "unknown object class 'tram'"),
        (["-o", "out.png", "-e", "remove 1,1,9,99"], "which is 90x60"),
        (["-o", "out.png", "--script", "in.png"], "in.png: not UTF-8"),
        (["-o", "out.png", "--labels-output", "out.png"], "named for both"),
        (["-o", "out.png", "--labels-output", "labels.jpg"], "as PNG"),
        (["-o", "out.png", "--labels-output", "in.png/labels.png"], "in.png"),
        (["-o", "out.png", "-e", "remove 1,1,9,9", "--labels", "in.png"], "in.png: is in colour"),
        (["-o", "out.png", "-e", "remove 1,1,9,9", "--weights", "."], "holds no weights (layout"),
    ],
)
def test_a_mistake_gives_one_line_and_writes_nothing(folder, cli, arguments, cause):
    status, _, errors = cli("paint", "in.png", *arguments)
    assert status == 2 and cause in errors and errors.count("\n") == 1
    assert sorted(path.name for path in folder.iterdir()) == ["in.png", "map.png"]


def test_data_driven_editing_prints_a_script_that_repeats_it(folder, cli, test_data):
    for name in ("train", "trainannot"):
        (folder / "set" / name).mkdir(parents=True)
        for path in sorted((test_data / "camvid" / name).iterdir())[200::15]:
            (folder / "set" / name / path.name).write_bytes(path.read_bytes())
    photo = sorted((test_data / "camvid/train").iterdir())[190]
    status, script, _ = cli("paint", photo, "--like", "set", "-o", "a.png")
    (folder / "steps.txt").write_text(script)
    assert status == 0 and cli("paint", photo, "--script", "steps.txt", "-o", "b.png")[0] == 0
    assert np.array_equal(read_image("a.png"), read_image("b.png"))
    assert not np.array_equal(read_image("a.png"), read_image(photo))
