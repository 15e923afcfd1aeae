import math
import subprocess
import sys

import cv2
import numpy as np
import pytest
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.formats import find_images, read_image, read_labelled_images
from sceneforge.grammar import Sampler, load_grammar, parse_grammar
from sceneforge.nets import shipped_weights
from sceneforge.parsing import Parser, parse_image
from sceneforge.scene.graph import Relation
from sceneforge.tracer import trace

IDS = list(enumerate(["red", "cyan", "green", "blue", "yellow"]))  # From left to right, and up the stack.


def worst_error(graph, truth):
    assert sorted(item.label for item in graph.objects) == sorted(item.label for item in truth.objects)
    return max(
        min(math.dist(item.position, true.position) for item in graph.objects if item.label == true.label)
        for true in truth.objects
    )


def test_a_stacked_and_half_hidden_scene_comes_back(scene, image):
    result = parse_image(image, threads=1)
    assert worst_error(result.graph, scene) < 0.03 and result.explained and min(result.confidences) > 0.8
    ids = {item.color: item.id for item in result.graph.objects}
    assert result.graph.relations == (Relation("on", ids["cyan"], ids["red"]),)
    assert [(item.id, item.color) for item in result.graph.objects] == IDS


@pytest.mark.parametrize("size", [(480, 320), (320, 240), (961, 640)])
def test_fast_reads_any_size(scene, size):
    result = parse_image(trace(replace(scene, camera=scene.camera.resized(size))), fast=True)
    assert worst_error(result.graph, scene) < 0.4 and result.explained is None and result.graph.camera.size == size
    assert [(item.id, item.color) for item in result.graph.objects] == IDS


def test_a_cropped_image_is_never_called_explained(image):
    assert not parse_image(image[32:-32, 96:], fast=True).explained


def test_the_shipped_parser_needs_no_torch():
    code = "import sys, sceneforge as sf; sf.compress_image(sf.trace(sf.compose([]))); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_nothing_is_found_in_an_empty_scene(scene):
    result = parse_image(trace(replace(scene, objects=())), threads=1)
    assert result.graph.objects == () and result.explained


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("size", [(480, 320), (1, 1), (700, 2), (3, 900)])
def test_blotches_are_not_explained(size, fast):
    blotches = cv2.resize(np.random.default_rng(1).integers(0, 256, (8, 12, 3), np.uint8), size)
    result = parse_image(blotches, fast=fast, threads=1)
    assert result.explained is False and max(result.confidences, default=0) <= 0.25


def test_another_grammar_gives_its_sizes_and_its_derivation():
    towers = load_grammar("towers")
    truth = Sampler(towers, seed=1).scenes(0, 1)[0]
    graph = parse_image(trace(truth), grammar=towers, threads=1).graph
    assert worst_error(graph, truth) < 0.06 and len(graph.relations) == len(truth.relations) > 0
    assert sorted(graph.derivation.object_ids()) == list(range(len(truth.objects)))


def test_a_word_that_the_weights_lack_is_refused():
    grammar = parse_grammar("extends: clevr\nvocabulary: {colors: {pink: [255, 100, 150]}}")
    with pytest.raises(SceneforgeError, match=r"color 'pink'.*train parser"):
        Parser(grammar=grammar)


def test_the_shipped_weights_are_slim():
    assert shipped_weights("parser").stat().st_size < 15e6


def test_real_images_are_parsed_and_street_photos_are_not(test_data):
    for example in read_labelled_images(test_data / "clevr" / "fit")[:2]:
        result = parse_image(read_image(example.path), threads=1)
        assert worst_error(result.graph, example.graph) < 0.0625 and result.explained and result.graph.derivation
    assert not parse_image(read_image(find_images(test_data / "camvid" / "train")[0]), threads=1).explained
