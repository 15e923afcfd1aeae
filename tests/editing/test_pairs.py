import json

import numpy as np
import pytest
from PIL import Image
from torch.utils.data import DataLoader

from sceneforge import (
    SceneforgeError,
    SceneStream,
    compose,
    generate,
    read_image,
    read_scenes,
    render,
    sample,
    show,
    trace,
    write_scenes,
)
from sceneforge.editing.counterfactuals import RandomEdits
from sceneforge.editing.history import edit_graph

SMALL = {"seed": 0, "size": "96x64", "quality": "draft"}


def pairs(n, folder, kinds="all", **options):
    return generate("clevr", n, folder, pairs=RandomEdits(kinds), progress=False, **SMALL | options).path


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and ".sceneforge" not in file.parts)
    return {file.relative_to(folder): file.read_bytes() for file in files}


def test_both_halves_are_data_sets_that_differ_by_the_step(tmp_path):
    root = pairs(24, tmp_path / "out", maps="depth")
    plain = sample("clevr", 24, seed=0, size="96x64", progress=False)
    for before, after, scene in zip(read_scenes(root), read_scenes(root / "after"), plain, strict=True):
        name, about = before.image_filename, before.extras
        assert before.objects == scene.objects and about == after.extras
        redone = edit_graph(before, about["edit_step"])
        assert (redone.objects, redone.camera, redone.lights) == (after.objects, after.camera, after.lights)
        images = [read_image(half / "images" / name) for half in (root, root / "after")]
        apart = np.abs(images[0].astype(int) - images[1]).max(axis=2)
        assert (apart >= 3).any() == (about["edit_kind"] != "none")
        for half, graph, image in zip((root, root / "after"), (before, after), images, strict=True):
            mask, edited, changed = (np.array(Image.open(half / m / name)) for m in ("masks", "edited", "changed"))
            assert np.array_equal(image, trace(graph, "draft"))
            assert np.array_equal(edited == 255, np.isin(mask.astype(int) - 1, about["edit_ids"]))
            assert np.array_equal(changed > 0, apart > 0) and np.array_equal(changed == 255, apart >= 3)
            assert np.load(half / "depth" / name.replace(".png", ".npy")).shape == (64, 96)
    assert show(root, n=1).shape[1] > 3 * 96


def test_a_set_of_pairs_resumes_extends_and_is_replaced_whole(tmp_path):
    root = pairs(3, tmp_path / "out")
    (root / "after" / "changed" / "CLEVR_train_000001.png").unlink()
    assert contents(pairs(6, root)) == contents(pairs(6, tmp_path / "whole"))
    with pytest.raises(SceneforgeError, match="other settings"):
        pairs(6, root, "color")
    generate("clevr", 2, root, overwrite=True, progress=False, **SMALL)
    assert contents(root) == contents(generate("clevr", 2, tmp_path / "plain", progress=False, **SMALL).path)


def test_a_scene_that_no_edit_fits_gives_way_to_another(tmp_path):
    root = pairs(16, tmp_path / "out", "remove", where="3 to 4 objects")
    assert {len(graph.objects) for graph in read_scenes(root / "after")} == {3}
    with pytest.raises(SceneforgeError, match="choose other kinds"):
        pairs(1, tmp_path / "none", "remove", where="3 objects")
    assert not (tmp_path / "none").exists()


def test_pairs_of_a_scene_file_need_its_grammar_and_report_the_unfit(tmp_path, cli):
    spots = [(-2, 1), (0, 0), (2, -0.5), (0.5, 2.5)]
    write_scenes(
        file := tmp_path / "in.json", [compose([("large red metal sphere", s) for s in spots[:n]]) for n in (3, 4)]
    )
    assert "--grammar clevr" in cli("edit", file, "--pairs", "remove", "-o", tmp_path / "out")[2]
    status, _, err = cli("edit", file, "--pairs", "remove", "--grammar", "clevr", "-o", tmp_path / "out")
    assert status == 0 and "SCENE_new_000000.png: no edit" in err
    (after,) = made = read_scenes(tmp_path / "out" / "after")
    assert len(after.objects) == 3
    seed = made.info["sceneforge"]["pairs"]["seed"]
    again = render(file, tmp_path / "again", pairs=RandomEdits("remove"), grammar="clevr", seed=seed, progress=False)
    assert contents(again.path) == contents(tmp_path / "out") and len(again.unfit) == 1


def test_the_stream_gives_the_pairs_of_generate(tmp_path):
    root = pairs(4, tmp_path / "out")
    (batch,) = DataLoader(SceneStream("clevr", 4, pairs=RandomEdits(), **SMALL), batch_size=4)
    for k, graph in enumerate(read_scenes(root)):
        assert (batch["kind"][k], batch["step"][k]) == (graph.extras["edit_kind"], graph.extras["edit_step"])
        for half, folder in (("before", root), ("after", root / "after")):
            image, edited = (np.array(Image.open(folder / m / graph.image_filename)) for m in ("images", "edited"))
            assert np.array_equal(batch[half]["image"][k].permute(1, 2, 0), image)
            assert np.array_equal(batch[half]["edited"][k], edited == 255)
        assert np.array_equal(batch["changed"][k], np.array(Image.open(root / "changed" / graph.image_filename)) == 255)


def test_each_format_keeps_the_halves_together(tmp_path, load_dataset):
    webdataset, coco = map(pytest.importorskip, ("webdataset", "pycocotools.coco"))
    roots = {name: pairs(2, tmp_path / name, "remove", format=name) for name in ("coco", "webdataset", "imagefolder")}
    after = read_image(roots["coco"] / "after" / "images" / "CLEVR_train_000000.png")
    counts = [len(coco.COCO(roots["coco"] / half / "annotations.json").anns) for half in ("", "after")]
    assert counts[0] == counts[1] + 2
    first, _ = webdataset.WebDataset(str(roots["webdataset"] / "shard-000000.tar"), shardshuffle=False).decode("rgb8")
    assert np.array_equal(first["after.png"], after) and first["changed.npy.gz"].max() == 255
    assert len(first["json"]["objects"]) == len(first["after.json"]["objects"]) + 1
    row = load_dataset("imagefolder", data_dir=str(tmp_path / "imagefolder"))["train"][0]
    assert np.array_equal(row["after"], after) and row["edit_step"] == first["json"]["edit_step"]
    assert json.dumps(row["after_objects"]["id"]) == json.dumps([item["id"] for item in first["after.json"]["objects"]])
