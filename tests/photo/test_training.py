import numpy as np
import pytest
import timm
import torch
from PIL import Image

from sceneforge.errors import SceneforgeError
from sceneforge.photo.examples import LayoutBatches
from sceneforge.photo.image_examples import ImageBatches
from sceneforge.photo.image_generator import ImageConfig, ImageGenerator, _gated
from sceneforge.photo.labels import OUTSIDE
from sceneforge.photo.layout_generator import LayoutConfig, LayoutGenerator
from sceneforge.photo.painter import Painter
from sceneforge.photo.readers import CITYSCAPES, read_photo_set
from sceneforge.photo.recipes import IMAGE_PRESETS, LAYOUT_PRESETS
from sceneforge.photo.training import train_photo_network
from sceneforge.photo.windows import Framing

SHORT = ["schedule.batch_size=4", "schedule.warmup_steps=0", "schedule.precision=fp32"]
TINY = [*SHORT, "body.widths=[8,8]", "body.blocks=1", "body.framing.size=24", "adversary.width=4", "adversary.layers=3"]
TINY_IMAGE = [*TINY, "perceptual_weights=[]", "unjudged_rim=0"]


@pytest.fixture(scope="module")
def streets(tmp_path_factory):
    """Sky over road with one red car, in CamVid's layout."""
    root = tmp_path_factory.mktemp("streets")
    for folder in ("train", "trainannot"):
        (root / folder).mkdir()
    for index in range(4):
        labels = np.repeat(np.array([0, 3], np.uint8), 24)[:, None].repeat(96, 1)
        labels[16:32, 8 + 9 * index : 28 + 9 * index] = 8
        labels[16:21, 8 + 9 * index : 14 + 9 * index] = 0
        colors = np.zeros((12, 3), np.uint8)
        colors[[0, 3, 8]] = (150, 200, 255), (90, 90, 90), (220, 20, 20)
        Image.fromarray(colors[labels]).save(root / f"train/{index}.png")
        Image.fromarray(labels).save(root / f"trainannot/{index}.png")
    return root


def test_the_three_networks_learn_and_paint_together(streets, tmp_path):
    settings = {
        "layout": ([*TINY, "adversary.start=110", "rate=0.02", "schedule.steps=120"], "generator/object"),
        "image": ([*TINY_IMAGE, "adversary.start=50", "rate=0.01"], "generator/plain_pixels"),
        "segmenter": (
            [*SHORT, "pretrained=false", "levels=1", "width=8", "crop=32", "area=4608", "rate=0.02"],
            "segmenter/cross_entropy",
        ),
    }
    for kind, (overrides, term) in settings.items():
        result = train_photo_network(
            kind, streets, tmp_path / kind, overrides=["schedule.steps=60", *overrides], device="cpu"
        )
        assert np.mean(result.losses[term][-15:]) < 0.8 * np.mean(result.losses[term][:5]), kind
    painter = Painter.load(tmp_path, "cpu")
    painted = painter.paint(read_photo_set(streets).photo(0), ["remove 6,14,30,34", "add car 60,16,80,32"])
    assert [painted.labels[y, x] for y, x in ((18, 20), (30, 20), (27, 70))] == [0, 3, 8]
    assert painted.photo[27, 70, 0] > 2 * int(painted.photo[27, 70, 2]) and painted.photo[18, 20, 2] > 200


@pytest.mark.parametrize("streams", ["image", "layout", "concat"])
def test_each_single_stream_variant_reads_only_its_own_input(streets, tmp_path, streams):
    overrides = [
        *TINY_IMAGE,
        f"streams={streams}",
        "schedule.steps=2",
        "adversary.start=1",
        "body.framing.aligned=false",
    ]
    model = train_photo_network("image", streets, tmp_path, preset="ablation", overrides=overrides, device="cpu").model
    batch = {
        "pixels": torch.full((1, 24, 24, 3), 90, dtype=torch.uint8),
        "known": (torch.arange(24) < 12).expand(1, 24, 24),
        "labels": torch.zeros(1, 24, 24, dtype=torch.uint8),
        "outline": torch.zeros(1, 24, 24),
        "style": torch.zeros(1, 24, 24, 3),
        "has_style": torch.zeros(1),
        "has_grid": torch.zeros(1),
        "shape_code": torch.zeros(1, 2),
    }
    reads = {
        key: not torch.equal(model(batch)[..., 12:], model(batch | {key: batch[key] + 3})[..., 12:])
        for key in ("pixels", "labels")
    }
    assert reads == {"pixels": streams != "layout", "labels": streams != "image"}


def test_every_loss_of_the_slim_recipe_trains_and_a_stopped_run_goes_on_exactly(streets, tmp_path, monkeypatch):
    create = timm.create_model  # Random weights will do, and spare a download of 528 MB.
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create(name, False, **options))
    overrides = [*TINY, "perceptual_start=1", "adversary.start=2", "styles.count=2", 'stored=["1_17_16"]']

    def run(folder, *more):
        return train_photo_network(
            "image", streets, tmp_path / folder, overrides=[*overrides, "schedule.steps=3", *more], device="cpu"
        )

    whole = run("whole")
    assert run("parts", "schedule.minutes=0").step == 1
    assert run("parts").weights.read_bytes() == whole.weights.read_bytes()
    assert {"class_critic/real", "generator/classes", "generator/with_grids_perceptual"} < set(whole.losses)
    assert whole.model.styles.facts[:, 0].tolist() == [8, -1]
    with pytest.raises(SceneforgeError, match="unknown object '1_17_17'"):
        run("other", 'stored=["1_17_17"]')


def test_fine_tuning_forgets_the_details_of_replaced_objects_only(streets):
    recipe, photos = IMAGE_PRESETS["slim"], read_photo_set(streets)
    first, second = ImageBatches(photos, recipe.body.framing, recipe.styles, ["0_8_16", "1_17_16"]).stored()
    model = ImageGenerator(ImageConfig(photos.classes, recipe.body, styles=recipe.styles))
    model.stock([first, second])
    learnt = model.details.codes[0].clone()
    model.stock([(second[0] // 2, second[1]), first])
    assert not model.details.codes[0].any() and learnt.any() and torch.equal(model.details.codes[1], learnt)


def test_the_gate_takes_the_layout_inside_the_hole_and_the_image_outside():
    hole = torch.tensor([[0.0, 0, 1, 1]]).expand(1, 1, 4, 4)
    (fused,) = _gated([torch.full((1, 1, 2, 2), 5.0)], [torch.full((1, 1, 2, 2), 7.0)], hole)
    assert fused.flatten().tolist() == [5, 7, 5, 7]


def test_deletions_teach_the_background_behind_a_hidden_box(streets):
    batch = LayoutBatches(read_photo_set(streets), Framing(32, 2.0))(np.random.default_rng(0), 64)
    inside = (batch["box"] > 0) & ~batch["adds"][:, None, None]
    assert (
        inside.any()
        and (batch["labels"][inside] == OUTSIDE).all()
        and np.isin(batch["behind"][inside], (0, 3)).mean() > 0.9
    )


def test_the_paper_presets_have_the_papers_sizes():
    with torch.device("meta"):
        layout = LayoutGenerator(LayoutConfig(CITYSCAPES, LAYOUT_PRESETS["paper"].body))
        image = ImageGenerator(ImageConfig(CITYSCAPES, IMAGE_PRESETS["paper"].body, guided=False))
    assert [round(sum(p.numel() for p in net.parameters()) / 1e6) for net in (layout, image)] == [14, 189]


def test_starting_from_other_sizes_is_refused(streets, tmp_path):
    with pytest.raises(SceneforgeError, match="other classes or sizes"):
        train_photo_network("layout", streets, tmp_path, overrides=TINY, start="shipped")
