import json

import numpy as np
import pytest
from PIL import Image

from sceneforge.errors import SceneforgeError
from sceneforge.photo.ade20k import BEDROOM_MOVABLE
from sceneforge.photo.labels import Box, checked_labels, find_things, read_ids
from sceneforge.photo.readers import CAMVID, read_photo_set

LEFT, RIGHT = Box(2, 4, 10, 12), Box(10, 4, 20, 12)
PHOTO = np.zeros((16, 24, 3), np.uint8)


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def touching(background, left, right, dtype=np.uint8):
    array = np.full((16, 24, *np.shape(background)), background, dtype)
    array[LEFT.slices], array[RIGHT.slices] = left, right
    return array


def objects(photos, index=0):
    labels, instances = photos.annotation(index)
    assert photos.photo(index).shape[:2] == labels.shape
    return [(photos.classes.names[t.label], t.box) for t in find_things(labels, photos.classes, instances)]


def test_camvid_and_its_held_out_part(test_data):
    whole, fit, held = (read_photo_set(test_data / "camvid", split) for split in ("train", "fit", "held-out"))
    assert (len(whole), len(held)) == (367, 30)
    assert sorted(entry.path for entry in (*fit.entries, *held.entries)) == [entry.path for entry in whole.entries]
    assert "car" in dict(objects(whole))
    with pytest.raises(SceneforgeError, match="unknown split 'dev'"):
        read_photo_set(test_data / "camvid", "dev")


@pytest.mark.parametrize(("images", "labels"), [("", ""), ("leftImg8bit_trainvaltest", "gtFine_trainvaltest")])
def test_cityscapes_separates_instances_and_skips_crowds(tmp_path, images, labels):
    for name, instances in (("ulm_0", touching(7, 26000, 26001, np.uint16)), ("ulm_1", touching(7, 26, 26, np.uint16))):
        save(tmp_path / images / f"leftImg8bit/val/ulm/{name}_leftImg8bit.png", PHOTO)
        save(tmp_path / labels / f"gtFine/val/ulm/{name}_gtFine_labelIds.png", touching(7, 26, 26))
        save(tmp_path / labels / f"gtFine/val/ulm/{name}_gtFine_instanceIds.png", instances)
    photos = read_photo_set(tmp_path, "val")
    assert objects(photos) == [("car", LEFT), ("car", RIGHT)] and objects(photos, 1) == []
    assert len(photos.classes.names) == 34 and len(photos.classes.movable) == 10


def test_the_ade20k_challenge_and_its_bedrooms(tmp_path):
    root = tmp_path / "ADEChallengeData2016"
    for name in ("ADE_val_1", "ADE_val_2"):
        save(root / f"images/validation/{name}.jpg", PHOTO)
        save(root / f"annotations/validation/{name}.png", touching(1, 2, 3))
    rows = [
        "Idx\tRatio\tTrain\tVal\tName",
        "1\t0.1\t9\t1\twall",
        "2 \t0.1\t9\t1\tbed ",
        "3\t0.1\t9\t1\tchest of drawers, chest",
    ]
    (root / "objectInfo150.txt").write_text("\n".join(rows))
    (root / "sceneCategories.txt").write_text("ADE_val_1 street\nADE_val_2 bedroom\n")
    bedrooms = read_photo_set(tmp_path, "val", "bedroom")
    assert len(read_photo_set(root, "val")) == 2 and [entry.path.stem for entry in bedrooms.entries] == ["ADE_val_2"]
    assert objects(bedrooms) == [("bed", LEFT), ("chest of drawers", RIGHT)] and len(set(BEDROOM_MOVABLE)) == 31
    with pytest.raises(SceneforgeError, match="did you mean 'bedroom'"):
        read_photo_set(root, "val", "bedrooms")


def test_the_full_ade20k_takes_its_classes_from_the_training_split(tmp_path):
    def add(split, scene, names):
        stem = tmp_path / f"ADE20K_2021_17_01/images/ADE/{split}/home_or_hotel/{scene}/ADE_{scene}"
        save(stem.with_suffix(".jpg"), PHOTO)
        save(stem.with_name(f"{stem.name}_seg.png"), touching((110, 162, 0), (50, 115, 30), (50, 115, 60)))
        found = [
            {"name": name, "name_ndx": index, "parts": {"part_level": int(name == "shade")}} for name, index in names
        ]
        stem.with_suffix(".json").write_text(json.dumps({"annotation": {"scene": ["indoor", scene], "object": found}}))

    add("training", "bedroom", [("wall", 2978), ("lamp", 1395), ("shade", 2280)])
    add("training", "attic", [("box", 266)])
    add("validation", "bedroom", [("lamp", 1395), ("bed", 165)])
    photos = read_photo_set(tmp_path, "val", "bedroom")
    assert photos.classes.names == ("other", "lamp", "wall") and photos.annotation(0)[0][0, 0] == 2
    assert objects(photos) == [("lamp", LEFT), ("lamp", RIGHT)]


def test_a_generated_data_set(tmp_path, cli):
    arguments = "-n", 1, "--seed", 1, "--size", "120x80", "--quality", "draft", "--workers", 1
    assert cli("generate", "clevr", "-o", tmp_path / "set", *arguments)[0] == 0
    truth = json.loads((tmp_path / "set/scenes.json").read_text())["scenes"][0]["objects"]
    boxes = [(item["shape"], Box(x, y, x + w, y + h)) for item in truth for x, y, w, h in [item["bbox"]]]
    assert sorted(objects(read_photo_set(tmp_path / "set"))) == sorted(boxes)


def test_other_folders_are_refused(tmp_path):
    with pytest.raises(SceneforgeError, match="is not CamVid, Cityscapes"):
        read_photo_set(tmp_path)


@pytest.mark.parametrize("mode", ["L", "P", "LA", "RGB", "RGBA", "I;16"])
def test_a_label_map_reads_the_same_however_it_is_saved(tmp_path, mode):
    Image.fromarray(touching(3, 8, 255)).convert(mode).save(tmp_path / "map.png")
    assert np.array_equal(checked_labels(read_ids(tmp_path / "map.png"), CAMVID, "map"), touching(3, 8, 11))


@pytest.mark.parametrize(
    ("name", "array", "cause"),
    [
        ("map.jpg", touching(3, 8, 9), "lossless"),
        ("map.png", touching(3, 8, 26), "pixel 10,4 has id 26"),
        ("map.png", touching((0, 0, 0), (9, 0, 0), 1), "in colour"),
        ("map.png", touching(3, 8, 9)[:8], "is 24x8, but the photo is 24x16"),
    ],
)
def test_bad_label_maps_are_refused(tmp_path, name, array, cause):
    save(tmp_path / name, array)
    with pytest.raises(SceneforgeError, match=cause):
        checked_labels(read_ids(tmp_path / name), CAMVID, name, PHOTO.shape)
