"""Small stand-ins for the files and downloads that the manual's examples name."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image, ImageDraw

import sceneforge as sf

OBJECTS = [
    ("large red rubber cube", (0, -2), 0.4),
    ("large green metal cylinder", (1.5, 1.5)),
    ("small blue metal sphere", (-2, 1.5)),
    ("small yellow rubber cube", (2.6, -0.6), 1.0),
]
CLEVR_SCENE_KEYS = ("image_index", "image_filename", "split", "relationships", "directions")
CLEVR_OBJECT_KEYS = ("size", "color", "material", "shape", "3d_coords", "rotation", "pixel_coords")


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path)


def scene():
    return sf.compose(OBJECTS)


def clevr_scenes(path, n=12, split="train"):
    """A scene file with only the keys of the official download: no camera, lamps or vocabulary."""
    sf.write_scenes(path, graphs := sf.sample("clevr", n, seed=0, split=split))
    scenes = [
        {key: each[key] for key in CLEVR_SCENE_KEYS}
        | {"objects": [{key: item[key] for key in CLEVR_OBJECT_KEYS} for item in each["objects"]]}
        for each in json.loads(path.read_text())["scenes"]
    ]
    path.write_text(json.dumps({"info": {"split": split, "version": "1.0"}, "scenes": scenes}))
    return graphs


def clevr_download(root):
    """Its images are RGBA, and its test split has no scenes."""
    for split, n in (("train", 12), ("val", 1), ("test", 1)):
        for graph in clevr_scenes(root / f"scenes/CLEVR_{split}_scenes.json", n, split):
            image = np.pad(sf.trace(graph, "draft"), ((0, 0), (0, 0), (0, 1)), constant_values=255)
            save(root / "images" / split / graph.image_filename, image)
    (root / "scenes/CLEVR_test_scenes.json").unlink()
    (root / "questions").mkdir()
    (root / "questions/CLEVR_train_questions.json").write_text('{"info": {}, "questions": []}')
    (root / "README.txt").write_text("CLEVR")


def street(index, ids, size=(480, 360)):
    """A photo, its labels and its instances: the `ids` of a sky, a ground and one object that stands there."""
    parts, (width, height) = Image.new("L", size), size
    pen, left, unit = ImageDraw.Draw(parts), width * (1 + 3 * (index % 3)) // 10, height // 24
    pen.rectangle((0, height // 2, width, height), 1)
    pen.rounded_rectangle((left, 13 * unit, left + 6 * unit, 16 * unit), unit, 2)
    pen.rounded_rectangle((left + unit, 11 * unit, left + 5 * unit, 14 * unit), unit, 2)
    parts = np.array(parts)
    colors = np.array([(150, 190, 235), (90, 90, 90), (200, 30, 30)])
    photo = colors[parts] + np.random.default_rng(index).integers(0, 16, (height, width, 3))
    return photo.astype(np.uint8), np.array(ids, np.uint8)[parts], parts == 2


def camvid(root):
    for index, split in enumerate(["train"] * 4 + ["val", "test"]):
        photo, labels, _ = street(index, (0, 3, 8))
        save(root / split / f"{index}.png", photo)
        save(root / f"{split}annot" / f"{index}.png", labels)


def cityscapes(root):
    for index, (split, city) in enumerate([("train", "aachen"), ("train", "ulm"), ("val", "frankfurt")]):
        photo, labels, car = street(index, (23, 7, 26), (512, 256))
        name = f"{split}/{city}/{city}_000000_000294"
        save(root / f"leftImg8bit/{name}_leftImg8bit.png", photo)
        save(root / f"gtFine/{name}_gtFine_labelIds.png", labels)
        save(root / f"gtFine/{name}_gtFine_instanceIds.png", np.where(car, 26000, labels.astype(np.uint16)))
        save(root / f"gtFine/{name}_gtFine_color.png", photo)
        (root / f"gtFine/{name}_gtFine_polygons.json").write_text('{"objects": []}')


def ade20k(root):
    names = [f"{start}_{k:08}" for start in ("training/ADE_train", "validation/ADE_val") for k in (1, 2)]
    for index, name in enumerate(names):
        photo, labels, _ = street(index, (1, 2, 3), (256 + 32 * index, 256))
        save(root / f"images/{name}.jpg", photo)
        save(root / f"annotations/{name}.png", labels)
    rows = [f"{k}\t0.1\t2\t2\t{name}" for k, name in enumerate(["wall", "floor, flooring", "bed"], 1)]
    (root / "objectInfo150.txt").write_text("\n".join(["Idx\tRatio\tTrain\tVal\tName", *rows]))
    (root / "sceneCategories.txt").write_text("".join(f"{name.split('/')[1]} bedroom\n" for name in names))


def images(root):
    for index in range(4, 8):
        save(root / f"CLEVR_val_{index:06}.png", sf.trace(scene()))


def data_set(root, split="train"):
    sf.generate("clevr", 2, root, seed=0, split=split, where="metal sphere", progress=False)


def scene_file(path):
    sf.write_scenes(path, [replace(scene(), image_filename=f"{k}.png") for k in range(4)])


MAKERS = {
    "CLEVR_v1.0": clevr_download,
    "CLEVR_train_scenes.json": clevr_scenes,
    "CLEVR_val_scenes.json": partial(clevr_scenes, split="val"),
    "scenes.json": scene_file,
    "stacks.json": lambda path: sf.write_scenes(path, sf.sample("towers", 12, seed=0)),
    "image.png": lambda path: save(path, sf.trace(scene())),
    "images": images,
    "data": data_set,
    "my-images": data_set,
    "my-test-images": partial(data_set, split="test"),
    "my-grammar.yaml": lambda path: path.write_text("extends: clevr\nvocabulary: {colors: {pink: [240, 100, 150]}}"),
    "steps.txt": lambda path: path.write_text("remove leftmost object"),
    "street-steps.txt": lambda path: path.write_text("add car 300,200,380,260"),
    "street.jpg": lambda path: save(path, street(0, (0, 3, 8))[0]),
    "photo.jpg": lambda path: save(path, street(0, (0, 3, 8), (640, 480))[0]),
    "street_labels.png": lambda path: save(path, street(0, (0, 3, 8))[1]),
    "camvid": camvid,
    "cityscapes": cityscapes,
    "ADEChallengeData2016": ade20k,
}


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    """Copies the stand-in of a name into a folder, if there is one. Each is made once."""
    made = {}

    def provide(name, folder):
        if name in MAKERS and not (folder / name).exists():
            if name not in made:
                MAKERS[name](path := tmp_path_factory.mktemp("stand-in") / name)
                made[name] = path
            (shutil.copytree if made[name].is_dir() else shutil.copy)(made[name], folder / name)
        return folder / name

    return provide


@pytest.fixture
def values():
    """What the Python examples take as given."""
    image, (graph,) = sf.trace(scene()), sf.sample("towers", 1, seed=0, where="1 tower and 4 objects")
    given = {"sf": sf, "graph": graph, "image": image, "pixels": image, "rough_graph": scene()}
    return given | {"photo": street(0, (0, 3, 8))[0], "paths": [Path(__file__)], "summarise": Path.read_bytes}


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    """An empty working folder, removed afterwards as checkpoints are large. ImageNet networks get random weights."""
    import timm

    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, False, **options))
    monkeypatch.chdir(tmp_path)
    yield
    monkeypatch.undo()
    shutil.rmtree(tmp_path)
