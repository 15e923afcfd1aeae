import math

import numpy as np
import pytest
from frozendict import frozendict
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.codec import compress_graph, decompress_graph
from sceneforge.codec.digits import DigitReader, DigitWriter
from sceneforge.codec.packing import pack, unpack
from sceneforge.codec.record import PRECISIONS, decode_record, encode_record
from sceneforge.codec.scenes import decoded, scene_member
from sceneforge.codec.worlds import world_of
from sceneforge.errors import SceneforgeError
from sceneforge.grammar import Sampler, load_grammar
from sceneforge.metrics import psnr
from sceneforge.scene.defaults import compose, default_camera, default_look, default_vocabulary
from sceneforge.scene.footprints import supports
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.relations import relationships
from sceneforge.scene.vocabulary import ATTRIBUTES
from sceneforge.tracer import trace

numbers = st.floats(-3, 3) | st.floats(-5000, 5000)
heights = st.floats(1, 50)
points = st.tuples(numbers, numbers, heights)


@st.composite
def graphs(draw):
    vocabulary = default_vocabulary()
    if draw(st.booleans()):
        colors = st.dictionaries(st.text(max_size=5), st.tuples(*[st.integers(0, 255)] * 3), min_size=1, max_size=9)
        vocabulary = replace(vocabulary, colors=frozendict(draw(colors)), sizes=frozendict(flat=(1.0, 0.5, 0.1)))
    objects = []
    for identity in draw(st.lists(st.integers(0, 500), unique=True, max_size=12)):
        words = [draw(st.sampled_from(vocabulary.words(attribute))) for attribute in ATTRIBUTES]
        half = draw(st.just(vocabulary.half_extents(words[0])) | st.tuples(*[st.floats(0.01, 9)] * 3))
        position = draw(numbers), draw(numbers), draw(st.just(half[2]) | numbers)
        extras = frozendict(draw(st.dictionaries(st.text(max_size=3), st.integers(), max_size=1)))
        objects.append(SceneObject(identity, *words, position, half, draw(st.floats(-400, 400)), extras))
    sides = st.integers(1, 8192)
    camera = draw(st.just(default_camera()) | st.builds(replace, st.just(default_camera()), position=points))
    return ParseGraph(
        objects=tuple(objects),
        camera=camera.resized(draw(st.just(camera.size) | st.tuples(sides, sides))),
        vocabulary=vocabulary,
        look=default_look(),
        right_xy=default_camera().right_xy,
        lights=frozendict(draw(st.dictionaries(st.sampled_from(list(default_look().lamps)), points))),
        image_filename=draw(st.none() | st.text(max_size=5)),
    )


def sampled(name, count):
    return Sampler(load_grammar(name), seed=1).scenes(0, count)


@given(graphs())
def test_a_graph_comes_back_exactly(graph):
    assert decompress_graph(compress_graph(graph)) == graph


@given(graphs(), st.sampled_from(PRECISIONS))
def test_a_record_is_within_half_a_step_and_a_second_trip_changes_nothing(graph, precision):
    world = world_of(graph)
    back = decode_record(encode_record(graph, world, precision), world)
    half_step = 0.5001 / (240 * (1.5 if precision % 2 else 1) * 2 ** (precision // 2))
    assert back.camera.size == graph.camera.size
    assert np.allclose(back.camera.position, graph.camera.position, 0, 6 * half_step)
    assert np.allclose(*([*each.lamp_positions().values()] for each in (back, graph)), 0, 22 * half_step)
    for old, new in zip(graph.objects, back.objects, strict=True):
        assert new.label == old.label and np.allclose(new.half_extents, old.half_extents, 1.01e-4, 0)
        assert np.allclose(new.position[:2], old.position[:2], 0, half_step)
        assert abs(new.position[2] - old.position[2]) <= 2.1e-4 * old.half_extents[2]
    assert decode_record(encode_record(back, world, precision), world) == back


@given(graphs())
def test_a_lossy_scene_keeps_its_objects_and_relations(graph):
    back = decoded(scene_member(graph, lossy=True))
    kept = [[(item.id, item.label, item.extras) for item in each.objects] for each in (graph, back)]
    assert kept[0] == kept[1] and relationships(back) == relationships(graph) and supports(back) == supports(graph)


@pytest.mark.parametrize(("name", "most_bytes"), [("clevr", 48), ("towers", 90), ("table-setting", 600)])
def test_sampled_scenes_are_small_and_look_the_same(name, most_bytes):
    scenes = sampled(name, 20)
    assert all(decompress_graph(compress_graph(graph)) == graph for graph in scenes)
    files = [compress_graph(graph, lossy=True) for graph in scenes]
    assert np.mean([len(data) for data in files]) < most_bytes
    assert psnr(trace(decompress_graph(files[0])), trace(scenes[0])) > 47


@pytest.mark.parametrize("beyond", [1e-3, -1e-3, 1e-12, -1e-12])
def test_rounding_never_flips_a_relation_at_its_margin(beyond):
    x, y = np.multiply(default_camera().right_xy, 0.2 + beyond) + np.multiply((-2, 2), default_camera().right_xy[::-1])
    graph = compose([("small red metal cube", (0, 0)), ("small blue metal cube", (x, y))])
    assert relationships(decompress_graph(compress_graph(graph, lossy=True)))["right"][0] == [1] * (beyond > 0)


def test_objects_stay_put_under_a_camera_that_looks_straight_down():
    graph = compose([("small red metal cube", (2, 1))], camera=replace(default_camera(), position=(0.0, 0.0, 12.0)))
    assert math.dist(decompress_graph(compress_graph(graph, lossy=True)).objects[0].position, (2, 1, 0.35)) < 0.03


def test_the_order_of_a_vocabulary_is_kept(scene):
    turned = replace(scene.vocabulary, colors=frozendict(reversed(scene.vocabulary.colors.items())))
    back = decompress_graph(compress_graph(replace(scene, vocabulary=turned), lossy=True))
    assert back.vocabulary.words("color") == turned.words("color")
    assert [item.label for item in back.objects] == [item.label for item in scene.objects]


@pytest.mark.parametrize("change", [{"color": "pink"}, {"size": "huge"}, {"position": (math.nan, 0, 0)}])
def test_a_graph_that_could_not_be_read_back_is_refused(scene, change):
    with pytest.raises(SceneforgeError, match=r"pink|huge|cannot be stored"):
        compress_graph(replace(scene, objects=(replace(scene.objects[0], **change),)))


@given(st.lists(st.tuples(st.integers(0, 999), st.booleans()), max_size=20))
def test_digits_come_back_and_waste_less_than_two_bytes(values):
    writer, rising = DigitWriter(), sorted(value for value, _ in values)
    writer.rising(rising, 1000)
    for value, flag in values:
        writer.digit(value, 1000)
        writer.rare(flag)
    reader = DigitReader(data := writer.finish())
    assert reader.rising(len(values), 1000) == rising
    assert [(reader.digit(1000), reader.rare()) for _ in values] == values
    reader.finish()
    bits = sum(math.log2(1000) + (5 if flag else 0.05) for _, flag in values)
    assert 8 * len(data) < bits + math.log2(math.comb(999 + len(values), len(values))) + 16


decimals = st.floats(0, 1e6) | st.floats(0, 1e6, width=32) | st.just(1 / 3)
pieces = st.binary(max_size=4) | st.sampled_from([b"\xfc", b"\xfd1;", b"\xfe", b"\xff", b"0", b"e5", b",", b"."])


@given(st.lists(st.lists(pieces | decimals.map(lambda value: repr(value).encode())).map(b"".join), max_size=3))
def test_any_bytes_are_packed_without_loss(texts):
    assert unpack(memoryview(pack(texts * 2))) == b"".join(texts * 2)


def test_text_that_packs_too_well_for_the_reader_is_padded():
    assert unpack(memoryview(pack([b"ab" * 600_000]))) == b"ab" * 600_000


def test_an_unusual_extent_does_not_creep_from_trip_to_trip():
    graph = sampled("clevr", 1)[0]
    graph = replace(graph, objects=(replace(graph.objects[0], half_extents=(1.0, 0.49998, 0.41015625)),))
    world = world_of(graph)
    back = decode_record(encode_record(graph, world, 0), world)
    assert back.objects[0].half_extents == (1.0, 0.49998, 0.41016)
    assert decode_record(encode_record(back, world, 0), world) == back
