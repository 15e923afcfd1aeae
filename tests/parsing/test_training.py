import importlib.util
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.formats import write_image, write_scenes
from sceneforge.grammar import parse_grammar
from sceneforge.parsing import Parser, train_parser
from sceneforge.parsing.design import ParserConfig
from sceneforge.parsing.detections import Detection, locate
from sceneforge.parsing.examples import free_scene, targets_of
from sceneforge.parsing.network import ParserNet
from sceneforge.parsing.training import PRESETS
from sceneforge.parsing.world import World
from sceneforge.scene.footprints import supports
from sceneforge.scene.vocabulary import ATTRIBUTES

SHORT = ["schedule.steps=2", "schedule.batch_size=2"]
HAS_DETECTRON2 = importlib.util.find_spec("detectron2") is not None


@given(st.integers(0, 10_000))
def test_no_object_of_a_free_scene_floats(seed):
    graph = free_scene(World.clevr(), 3.0, np.random.default_rng(seed))
    assert set(supports(graph)) == {item.id for item in graph.objects if item.position[2] > item.half_extents[2]}


def test_exact_targets_locate_the_scene_exactly(scene):
    world, width = World.clevr(), scene.camera.size[0]
    targets = targets_of(scene, world)
    detections = [
        Detection(
            tuple(targets["boxes"][k] / width),
            1.0,
            {name: {getattr(item, name): 1.0} for name in ATTRIBUTES},
            tuple(targets["centres"][k] / width),
            targets["radii"][k] / width,
            targets["lifts"][k],
            {4: float(targets["turns"][k])},
        )
        for k, item in enumerate(scene.objects)
    ]
    graph = locate([*detections, replace(detections[0], score=0.9)], replace(scene, objects=()))
    for found, true in zip(graph.objects, scene.objects, strict=True):
        assert (found.label, found.position) == (true.label, pytest.approx(true.position, abs=1e-3))
        assert found.yaw_rad == pytest.approx(true.yaw_rad, abs=1e-3)


def test_weights_carry_their_grammar(tmp_path, image):
    grammar = parse_grammar("extends: clevr\nvocabulary: {colors: {pink: [255, 100, 150], teal: [0, 90, 90]}}")
    result = train_parser(grammar, tmp_path, overrides=SHORT, start="shipped")
    assert result.finished and result.losses["parser/color"][0] > 0.1
    assert all(result.losses[f"parser/{name}"][0] < 0.1 for name in ("size", "material", "shape"))
    parser = Parser(tmp_path)
    assert parser.grammar == grammar
    assert {item.color for item in parser.parse(image, fast=True).graph.objects} <= set(grammar.vocabulary.colors)


def test_a_data_set_needs_neither_boxes_nor_cameras(tmp_path, scene, image, cli):
    write_image(tmp_path / "data/images/a.png", image)
    write_scenes(file := tmp_path / "data/scenes.json", [replace(scene, image_filename="a.png")])
    content = json.loads(file.read_text())
    del content["scenes"][0]["camera"]
    file.write_text(json.dumps(content))
    settings = [part for each in [*SHORT, "free_share=0"] for part in ("--set", each)]
    status, out, _ = cli("train", "parser", tmp_path / "data", "-o", tmp_path / "run", *settings)
    assert status == 0 and "step 2" in out
    assert Parser(tmp_path / "run").world.camera.position == pytest.approx(scene.camera.position, abs=0.05)


def test_the_paper_preset_is_a_resnet_50_with_a_64_unit_locator():
    words = tuple(World.clevr().vocabulary.words(name) for name in ATTRIBUTES)
    network = ParserNet(ParserConfig(PRESETS["paper"].model, words)).eval()
    assert 23e6 < sum(weight.numel() for weight in network.detector.rcnn.backbone.encoder.parameters()) < 24e6
    assert network.head.locator[0].out_features == 64
    (reading,) = network.read([np.zeros((40, 70, 3), np.uint8)])
    assert reading.said.centres.shape == (len(reading.boxes), 2)


@pytest.mark.skipif(not HAS_DETECTRON2, reason="detectron2 is not installed")
def test_detectron2_trains_and_parses(tmp_path, scene, image):
    settings = ["schedule.steps=120", "schedule.batch_size=2", "schedule.warmup_steps=10", "rate=1e-3"]
    train_parser("clevr", tmp_path, preset="detectron2", overrides=settings, start="shipped")
    parser = Parser(tmp_path)
    assert type(parser.network.detector.rcnn).__module__.startswith("detectron2")
    found = {item.label for item in parser.parse(image, fast=True).graph.objects}
    assert len(found & {item.label for item in scene.objects}) >= 4


@pytest.mark.skipif(HAS_DETECTRON2, reason="detectron2 is installed")
def test_a_missing_detectron2_is_named(tmp_path):
    with pytest.raises(SceneforgeError, match="needs detectron2"):
        train_parser("clevr", tmp_path, preset="detectron2", overrides=SHORT)
