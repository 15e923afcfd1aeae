"""Each format is read by the library that people read it with."""

import json
import pickle

import numpy as np
import pytest
import torch
from msgspec.structs import replace
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch.utils.data import DataLoader

from sceneforge.datasets import SceneStream, generate, render, sample
from sceneforge.errors import SceneforgeError
from sceneforge.formats import decode_scene, read_image, read_labelled_images
from sceneforge.scene.defaults import compose
from sceneforge.tracer import ground_truth, trace

SMALL = {"size": "60x40", "quality": "draft"}


def test_pycocotools(tmp_path):
    graphs = [replace(compose([]), image_index=3), *sample("clevr", 3, seed=0)[1:]]
    render(graphs, tmp_path, format="coco", categories="shape,color", **SMALL)
    coco = COCO(tmp_path / "annotations.json")
    assert list(coco.imgs) == [4, 2, 3] and coco.getAnnIds(4) == [] and min(coco.cats) == 1 and len(coco.cats) == 24
    for pair in read_labelled_images(tmp_path)[1:]:
        truth = ground_truth(pair.graph)
        annotations = coco.imgToAnns[pair.graph.image_index + 1]
        assert len(annotations) == np.count_nonzero(truth.areas) > 0
        for entry in annotations:
            item, mask = pair.graph.objects[entry["object_id"]], coco.annToMask(entry)
            assert np.array_equal(mask, truth.mask == item.id + 1) and entry["area"] == mask.sum()
            assert coco.cats[entry["category_id"]]["name"] == f"{item.color} {item.shape}"
            assert entry["id"] == pair.graph.image_index * 1000 + item.id + 1
    for kind in ("bbox", "segm"):
        evaluation = COCOeval(coco, coco.loadRes([{**entry, "score": 1} for entry in coco.anns.values()]), kind)
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
        assert evaluation.stats[0] == pytest.approx(1)


def test_webdataset(tmp_path):
    import webdataset

    generate("clevr", 5, tmp_path, seed=0, format="webdataset", shard_size=2, maps="depth", **SMALL)
    samples = list(webdataset.WebDataset(f"{tmp_path}/shard-{{000000..000002}}.tar", shardshuffle=False).decode("rgb8"))
    assert [entry["__key__"] for entry in samples] == [f"CLEVR_train_00000{i}" for i in range(5)]
    for entry in samples:
        graph = decode_scene(json.dumps(entry["json"]))
        truth = ground_truth(graph, depth=True)
        assert np.array_equal(entry["png"], trace(graph, "draft"))
        assert np.array_equal(entry["mask.npy.gz"], truth.mask) and np.array_equal(entry["depth.npy.gz"], truth.depth)


def test_hugging_face_imagefolder_with_splits(tmp_path, load_dataset):
    for split, n in (("train", 3), ("val", 2)):
        generate("clevr", n, tmp_path / "set", seed=0, split=split, format="imagefolder", **SMALL)
    loaded = load_dataset("imagefolder", data_dir=str(tmp_path / "set"))
    assert loaded.num_rows == {"train": 3, "validation": 2}
    for row, pair in zip(loaded["validation"], read_labelled_images(tmp_path / "set", "val"), strict=True):
        truth = ground_truth(pair.graph)
        assert np.array_equal(row["image"], read_image(pair.path)) and np.array_equal(row["mask"], truth.mask)
        assert row["objects"]["bbox"] == truth.boxes.tolist()
    with pytest.raises(SceneforgeError, match="mixes the splits a, b"):
        render([replace(compose([]), split=split) for split in "ab"], tmp_path / "mixed", format="imagefolder")


def test_a_stream_gives_the_images_of_generate(tmp_path):
    generate("clevr", 2, tmp_path, seed=0, **SMALL)
    (batch,) = DataLoader(SceneStream("clevr", 2, seed=0, maps="normals,amodal", **SMALL), batch_size=2)
    assert batch["normals"].shape == (2, 3, 40, 60) and batch["amodal"].shape == (2, 10, 40, 60)
    for row, pair in enumerate(read_labelled_images(tmp_path)):
        assert np.array_equal(batch["image"][row].permute(1, 2, 0), read_image(pair.path))
        assert decode_scene(batch["scene"][row]) == pair.graph
        colors, present = pair.graph.vocabulary.words("color"), batch["present"][row]
        assert [colors[i] for i in batch["color"][row][present]] == [item.color for item in pair.graph.objects]
        assert (batch["color"][row][~present] == -1).all()


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_ranks_workers_and_epochs_share_no_sample(monkeypatch):
    seen = []
    monkeypatch.setenv("WORLD_SIZE", "2")
    for rank in (0, 1):
        monkeypatch.setenv("RANK", str(rank))
        stream = SceneStream("clevr", 5, seed=0, size=8, quality="draft")
        loader = DataLoader(stream, batch_size=2, num_workers=2, persistent_workers=True)
        for epoch in (0, 1):
            stream.set_epoch(epoch)
            seen.append(sorted(torch.cat([batch["index"] for batch in loader]).tolist()))
    assert seen == [[0, 2, 4], [6, 8, 10], [1, 3, 5], [7, 9, 11]] and len(stream) == 3


def test_an_endless_stream_has_a_fresh_seed_and_pickles():
    first, second = (SceneStream("clevr", size=8, quality="draft") for _ in range(2))
    assert next(iter(first))["scene"] == next(iter(pickle.loads(pickle.dumps(first))))["scene"]
    assert first.graph(0) != second.graph(0)
