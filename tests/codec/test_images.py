import math

import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.codec import compress_image, decompress_graph, decompress_image, pictures
from sceneforge.codec.archive import sized
from sceneforge.errors import SceneforgeError
from sceneforge.formats import find_images, read_image
from sceneforge.grammar import Sampler, load_grammar
from sceneforge.metrics import psnr
from sceneforge.scene.defaults import compose
from sceneforge.tracer import trace

NOISE = np.random.default_rng(0).integers(0, 256, (24, 36, 3), np.uint8)


def test_the_encoder_reports_what_the_decoder_gets(scene, image):
    stored = compress_image(image, graph=scene)
    assert len(stored.data) < 40 and stored.fallback is None and decompress_graph(stored.data) == stored.graph
    assert psnr(decompress_image(stored.data), image) == stored.psnr_db > 48
    assert sorted(item.label for item in stored.graph.objects) == sorted(item.label for item in scene.objects)


@pytest.mark.parametrize("size", [(480, 320), (120, 80)])
@pytest.mark.parametrize("index", [1, 2])
@pytest.mark.parametrize("change", ["dropped", "color", "material", "shape"])
def test_one_wrong_small_object_is_noticed_where_psnr_is_not(scene, size, index, change):
    image = trace(scene := sized(scene, size))
    item, objects = scene.objects[index], list(scene.objects)
    words = {"color": "purple", "material": {"metal": "rubber", "rubber": "metal"}[item.material], "shape": "cylinder"}
    objects[index : index + 1] = [replace(item, **{change: words[change]})] if change in words else []
    wrong = replace(scene, objects=tuple(objects))
    stored = compress_image(image, graph=wrong, min_psnr=28)
    assert psnr(trace(wrong), image) > 30 and stored.graph is None and "AVIF" in stored.fallback
    assert psnr(decompress_image(stored.data), image) == stored.psnr_db > 35


@pytest.mark.parametrize("place", [(0.5, -2.5), (30, -30)])
def test_an_added_object_is_noticed_even_out_of_sight(scene, image, place):
    extra = replace(compose([("small gray rubber sphere", place)]).objects[0], id=9)
    assert compress_image(image, graph=replace(scene, objects=(*scene.objects, extra))).graph is None


def test_a_thin_mark_on_the_image_is_not_lost(scene, image):
    marked = image.copy()
    marked[290:292, 400:410] = (255, 0, 0)
    assert "column 40" in compress_image(marked, graph=scene).fallback


@pytest.mark.parametrize("size", [(320, 240), (1100, 500)])
def test_other_sizes_come_back_at_their_own(scene, size):
    stored = compress_image(trace(sized(scene, size)), graph=scene)
    assert stored.graph.camera.size == size and stored.psnr_db > 48


def test_a_thumbnail_is_stored_as_its_scene_unless_an_object_could_hide_in_it(scene):
    stored = compress_image(trace(sized(scene, (96, 64))), threads=1)
    assert len(stored.data) < 40 and len(stored.graph.objects) == len(scene.objects)
    assert "too small" in compress_image(trace(sized(scene, (64, 64))), graph=scene).fallback


def test_a_custom_vocabulary_is_stored_and_its_thinnest_object_is_missed_if_absent():
    (graph,) = Sampler(load_grammar("table-setting"), seed=0).scenes(0, 1)
    stored = compress_image(image := trace(graph), graph=graph)
    assert decompress_graph(stored.data).vocabulary == graph.vocabulary and stored.psnr_db > 48
    fork = next(item for item in graph.objects if item.size == "slim")
    without = replace(graph, objects=tuple(item for item in graph.objects if item is not fork))
    assert "does not explain" in compress_image(image, graph=without).fallback


@pytest.mark.parametrize("min_psnr", [0, 33, 45, math.inf])
@pytest.mark.parametrize("avif", [True, False])
def test_any_picture_comes_back_with_the_psnr_asked_for(scene, min_psnr, avif, monkeypatch):
    monkeypatch.setattr(pictures.features, "check", lambda feature: avif)
    stored = compress_image(NOISE, graph=scene, min_psnr=min_psnr)
    assert stored.graph is None and psnr(decompress_image(stored.data), NOISE) >= min_psnr
    with pytest.raises(SceneforgeError, match="no scene"):
        decompress_graph(stored.data)


def test_a_high_psnr_is_met_with_finer_steps_before_a_picture(scene, image):
    usual = compress_image(image, graph=scene)
    fine = compress_image(image, graph=scene, min_psnr=usual.psnr_db + 3)
    assert fine.graph and len(usual.data) < len(fine.data) < 60


@pytest.mark.parametrize("shape", [(1, 1), (2, 700), (700, 2)])
def test_slivers_are_parsed_and_stored(shape):
    sliver = np.full((*shape, 3), (200, 30, 30), np.uint8)
    assert psnr(decompress_image(compress_image(sliver, threads=1).data), sliver) >= 33


def test_a_picture_at_another_size_keeps_its_field_of_view(scene):
    data = compress_image(NOISE, graph=scene, min_psnr=math.inf).data
    assert np.array_equal(decompress_image(data, size=(36, 12)), NOISE[6:18])
    assert np.array_equal(decompress_image(data, size=(36, 48))[12:36], NOISE)


@pytest.mark.parametrize("options", [{"size": (0, 5)}, {"engine": "cycles"}, {"quality": "x"}, {"weights": "w"}])
def test_wrong_options_are_refused_for_pictures_too(scene, options):
    with pytest.raises(SceneforgeError, match=next(iter(options))):
        decompress_image(compress_image(NOISE, graph=scene).data, **options)


def test_a_real_image_is_a_scene_and_a_photograph_is_not(test_data):
    real, photo = (read_image(find_images(test_data / folder)[0]) for folder in ("clevr/fit", "camvid/train"))
    stored = compress_image(real, threads=1)
    assert len(stored.data) < 48 and stored.psnr_db > 42
    assert compress_image(photo, min_psnr=5, threads=1).graph is None
