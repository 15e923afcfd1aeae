from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from msgspec.structs import replace

from sceneforge import nets
from sceneforge.errors import SceneforgeError
from sceneforge.metrics import psnr
from sceneforge.refiner import Refiner, inference, load_refiner, refine
from sceneforge.refiner.config import PRESETS, Network, RefinerConfig
from sceneforge.refiner.inference import build_generator
from sceneforge.scene.defaults import compose, default_vocabulary
from sceneforge.tracer import ground_truth, trace

SCENE = compose(
    [
        ("large red metal cube", (0, -2), 0.4),
        ("large blue rubber sphere", (1, 1.5)),
        ("small yellow metal cylinder", (2.4, -0.5)),
    ]
)


def with_object(index=0, graph=SCENE, **changes):
    objects = list(graph.objects)
    objects[index] = replace(objects[index], **changes)
    return replace(graph, objects=tuple(objects))


def test_the_shipped_weights_are_small_and_draw_what_the_tracer_draws():
    assert nets.shipped_weights("refiner").stat().st_size < 10e6
    assert psnr(refine(SCENE), trace(SCENE)) > 35


@pytest.mark.parametrize(
    "change", [{"shape": "cylinder"}, {"shape": "sphere"}, {"material": "rubber"}, {"color": "brown"}, {"yaw_rad": 1.2}]
)
def test_every_attribute_shows_in_the_image(change):
    other = with_object(**change)
    region = (ground_truth(SCENE).mask == 1) | (ground_truth(other).mask == 1)
    made, true = [refine(SCENE), refine(other)], [trace(SCENE), trace(other)]
    for own in (0, 1):
        assert psnr(made[own], true[own], region) > psnr(made[own], true[1 - own], region) + 2


def test_shadows_follow_the_lamps():
    moved = replace(SCENE, lights={"key": (5.6, -3.8, 3.5), "back": (-0.3, 3.5, 5.0)})
    assert psnr(refine(moved), trace(moved)) > psnr(refine(SCENE), trace(moved)) + 3


def test_a_crop_is_drawn_at_the_same_scale():
    crop = refine(replace(SCENE, camera=SCENE.camera.cropped((160, 128))))
    assert psnr(crop, refine(SCENE)[96:224, 160:320]) > 40


@pytest.mark.parametrize("size", [(1, 1), (33, 17), (320, 240), (200, 260), (720, 480)])
def test_any_size_and_aspect(size):
    graph = replace(SCENE, camera=SCENE.camera.resized(size))
    image = refine(graph)
    assert image.shape == (*size[::-1], 3) and image.dtype == np.uint8
    assert psnr(image, trace(graph)) > (30 if min(size) > 100 else 20)


@pytest.mark.parametrize(
    "graph",
    [
        compose([]),
        with_object(position=SCENE.camera.position),
        with_object(position=(15.0, -13.0, 10.0)),
        with_object(half_extents=(1e-4, 50.0, 1e-4)),
        replace(SCENE, lights={"key": SCENE.objects[0].position}),
        replace(SCENE, camera=replace(SCENE.camera, position=(0.0, 0.0, 12.0))),
        replace(SCENE, camera=replace(SCENE.camera, target=(0.0, 0.0, 9.0))),
        compose([("small red metal cube", (0, 0.01 * step)) for step in range(40)]),
    ],
)
def test_odd_scenes_give_finite_pixels(graph, monkeypatch):
    finite, levels = [], inference._levels
    monkeypatch.setattr(inference, "_levels", lambda values: finite.append(values.isfinite().all()) or levels(values))
    refine(graph)
    assert finite == [True]


def test_batches_and_threads_change_nothing(monkeypatch):
    small = replace(SCENE, camera=SCENE.camera.cropped((200, 100)))
    graphs = [SCENE, compose([]), small, replace(SCENE, objects=SCENE.objects[1:])]
    refiner = Refiner(nets.load_weights("refiner", RefinerConfig, build_generator, device="cpu"), "fp32")
    alone = refiner(graphs)
    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(a, b[0]) for a, b in zip(alone, pool.map(refiner, zip(graphs)), strict=True))
    monkeypatch.setitem(inference._IMAGES_A_BATCH, "cpu", 64)  # As on a GPU.
    for a, b in zip(alone, refiner(graphs), strict=True):
        assert np.abs(a.astype(int) - b).max() <= 1


def test_a_scene_outside_the_vocabulary_is_refused_by_name():
    vocabulary = default_vocabulary()
    wider = replace(vocabulary, colors={**vocabulary.colors, "pink": (255, 150, 190), "blue": (0, 0, 90)})
    with pytest.raises(SceneforgeError, match=r"a\.png: object #0: .* color 'pink'"):
        refine(replace(with_object(color="pink"), vocabulary=wider, image_filename="a.png"))
    with pytest.raises(SceneforgeError, match="object #1: the color 'blue' is defined otherwise"):
        refine(replace(SCENE, vocabulary=wider))
    reordered = replace(vocabulary, colors=dict(reversed(vocabulary.colors.items())))
    assert np.array_equal(refine(replace(SCENE, vocabulary=reordered)), refine(SCENE))


@pytest.mark.parametrize("design", ["paper", "slim"])
@pytest.mark.parametrize(("pruned", "skips"), [(2, [2, 3, 4, 5, 6]), (0, [0, 1, 2, 3, 4, 5, 6])])
def test_eight_levels_with_the_outermost_skips_pruned(design, pruned, skips):
    generator = build_generator(replace(load_refiner().config, network=Network(design, 4, pruned))).eval()
    assert (len(generator.unet.downs), len(generator.unet.ups), list(generator.unet.skips)) == (8, 8, skips)
    assert Refiner(generator)([SCENE])[0].shape == (320, 480, 3)


def test_the_paper_preset_has_the_size_of_pix2pix():
    config = replace(load_refiner().config, network=PRESETS["paper"].network)
    with torch.device("meta"):
        generator = build_generator(config)
    assert round(sum(parameter.numel() for parameter in generator.parameters()) / 1e6) == 54
    assert generator.canvas(SCENE.camera) == (256, 256)
