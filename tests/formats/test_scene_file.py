import copy
import json
import math

import numpy as np
import pytest
from frozendict import frozendict
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.formats import (
    as_scenes,
    decode_scene,
    decode_scenes,
    encode_scene,
    encode_scenes,
    read_scenes,
    write_scenes,
)
from sceneforge.scene.defaults import compose, default_camera, default_look
from sceneforge.scene.graph import Derivation, Relation
from sceneforge.tracer import ground_truth, trace

OBJECTS = [
    ("large red metal cube", (0.3, 1.7), 0.4),
    ("small blue rubber sphere", (-2.1, 0.2)),
    ("large gray rubber cylinder", (1.9, -1.3)),
    ("small cyan metal cube", (2.5, 2.2), 301.5),
    ("small green metal sphere", (-1.2, -2.6)),
]


def scene(size=(480, 320), shift=(0.2, -0.4, 0.3), objects=OBJECTS):
    position = tuple(a + b for a, b in zip(default_camera().position, shift, strict=True))
    graph = compose(objects)
    return replace(graph, camera=replace(graph.camera, position=position, size=size))


def as_clevr(graph):
    """The record as CLEVR's generator writes it: no camera, ids or extents."""
    record = json.loads(encode_scene(graph))
    objects = [{k: v for k, v in item.items() if k not in ("id", "half_extents")} for item in record["objects"]]
    return {"objects": objects, "directions": record["directions"], "relationships": record["relationships"]}


def load(value):
    return decode_scenes(json.dumps(value)).scenes


def rich_scene():
    graph = scene((64, 40))
    first = replace(graph.objects[0], id=300, half_extents=(0.5, 0.6, 0.7), extras=frozendict(mass=2.5))
    leaves = (Derivation("a", object_id=300, role="base"), Derivation("b", object_id=1))
    return replace(
        graph,
        objects=(first, *graph.objects[1:]),
        lights=frozendict(key=(6.1, -2.0, 1 / 3 + 4)),
        relations=(Relation("near", 300, 1),),
        derivation=Derivation("scene", leaves),
        image_filename="é 1.png",
        image_index=0,
        split="val",
        extras=frozendict(label=[1, {"a": None}]),
    )


def test_save_load_and_render_again_gives_the_same_image(tmp_path):
    graph = rich_scene()
    write_scenes(
        tmp_path / "s.json", iter([(graph, ground_truth(graph))]), info={"license": "x"}, made_with={"seed": 0}
    )
    file = read_scenes(tmp_path / "s.json")
    assert list(file) == [graph]
    assert (file.info["split"], file.info["license"], file.info["sceneforge"]["seed"]) == ("val", "x", 0)
    assert np.array_equal(trace(file[0]), trace(graph))


coordinates = st.floats(-1e3, 1e3)


@given(st.lists(st.tuples(coordinates, coordinates, coordinates, st.floats(-400, 400)), max_size=4))
def test_any_positions_survive_exactly(places):
    graph = compose([("small red metal cube", place[:3], place[3]) for place in places])
    assert decode_scene(encode_scene(graph)) == graph


def test_scenes_with_different_looks_share_a_file():
    graphs = [scene(), replace(scene(), look=replace(default_look(), sky=(0.1, 0.2, 0.3))), compose([])]
    data = encode_scenes(graphs)
    assert list(decode_scenes(data)) == graphs
    assert ["look" in record for record in json.loads(data)["scenes"]] == [False, True, False]
    assert len(decode_scenes(encode_scenes([]))) == 0


def test_a_rewritten_file_keeps_no_stale_key():
    graph = scene((48, 32))
    record = json.loads(encode_scene(graph, ground_truth(graph)))
    record["objects"][0] |= {"3d_coords": [-3, -3, 0.7], "mask": "old"}
    again = json.loads(encode_scene(load(record)[0]))
    assert not {"bbox", "amodal_bbox", "area", "visible_fraction", "mask"} & set(again["objects"][0])
    assert again["objects"][0]["pixel_coords"][:2] == graph.camera.project([-3, -3, 0.7])[:2].round().tolist()
    assert again["relationships"]["left"][0] == [] != record["relationships"]["left"][0]
    assert set(again["relationships"]) == {"left", "right", "front", "behind"}


@pytest.mark.parametrize("size", [(480, 320), (320, 240), (128, 128), (1920, 1080), (333, 217)])
def test_camera_and_size_are_solved(size):
    shifts = np.random.default_rng(0).uniform(-0.5, 0.5, (12, 3)).tolist()
    graphs = [scene(size, shift, OBJECTS[: 5 - i % 3]) for i, shift in enumerate(shifts)]
    for solved, graph in zip(load([as_clevr(graph) for graph in graphs]), graphs, strict=True):
        assert solved.camera.size == size
        assert math.dist(solved.camera.position, graph.camera.position) < 2e-3


def test_sizes_may_differ_within_a_file_and_small_scenes_follow_it():
    graphs = [scene((320, 240)), scene((640, 480)), scene((640, 480), objects=OBJECTS[3:4])]
    assert [g.camera.size for g in load([as_clevr(g) for g in graphs])] == [(320, 240), (640, 480), (640, 480)]
    assert load(as_clevr(scene((320, 240), objects=OBJECTS[3:4])))[0].camera.size == (320, 240)


def test_an_object_moved_by_hand_does_not_move_the_camera():
    record = as_clevr(scene())
    record["objects"][1]["3d_coords"] = [0, 0, 0.35]
    assert math.dist(load(record)[0].camera.position, scene().camera.position) < 2e-3


def test_a_camera_may_be_partial():
    graph = replace(scene(), camera=replace(scene((200, 100)).camera, target=(1.0, 0.5, 0.0), focal=2.0))
    record = json.loads(encode_scene(graph))
    for key in ("target", "size", "focal"):
        del record["camera"][key]
    assert np.allclose(load(record)[0].camera.rows, graph.camera.rows)
    record["camera"] = {"position": [5, 0, 5]}
    assert load(record)[0].camera == replace(default_camera(), position=(5, 0, 5))


def shouted(value):
    if isinstance(value, dict):
        return {key.upper(): shouted(item) for key, item in value.items()}
    return [shouted(item) for item in value] if isinstance(value, list) else getattr(value, "title", lambda: value)()


RECORDS = [as_clevr(scene()), as_clevr(scene(shift=(0, 0, 0)))]
COMBINED = json.dumps({"info": {"split": "new"}, "scenes": RECORDS}, indent=2)


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(RECORDS).encode(),
        "\r\n".join(map(json.dumps, RECORDS)).encode() + b"\r\n\r\n",
        COMBINED.encode("utf-8-sig"),
        COMBINED.replace("\n", "\r\n").encode("utf-16"),
        json.dumps(shouted(json.loads(COMBINED))).encode(),
        COMBINED.replace("gray", "grey").replace("sphere", "ball").replace("rubber", " matte").encode(),
    ],
    ids=["list", "lines", "bom", "utf-16", "case", "synonyms"],
)
def test_ordinary_input_equals_clean_input(data):
    assert decode_scenes(data).scenes == decode_scenes(COMBINED).scenes


def test_a_folder_of_scenes_is_read_in_natural_order(tmp_path):
    for name, record in zip(("s_2.json", "s_10.JSON"), RECORDS, strict=True):
        (tmp_path / name).write_text(json.dumps(record))
    (tmp_path / "._s_2.json").write_bytes(b"\0")
    assert read_scenes(tmp_path).scenes == decode_scenes(COMBINED).scenes
    assert len(read_scenes(tmp_path, limit=1)) == 1


def test_objects_added_or_deleted_by_hand():
    record = json.loads(encode_scene(rich_scene()))
    del record["objects"][0]
    record["objects"].append(RECORDS[0]["objects"][0])
    (graph,) = load(record)
    assert [item.id for item in graph.objects] == [1, 2, 3, 4, 5]
    assert graph.relations == () and list(graph.derivation.object_ids()) == [1]


def changed(path, value):
    record = json.loads(encode_scene(scene()))
    place = record
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return json.dumps([RECORDS[0], record])


def scrambled():
    record = copy.deepcopy(RECORDS[0])
    for i, item in enumerate(record["objects"]):
        item["pixel_coords"] = [i * 97 % 31, 300 - i * i, 5 + i]
    return json.dumps(record)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (COMBINED[:500], "cut short"),
        ('{"scenes": [\n{"objects": [],}]}', "line 2, column 16: not valid JSON: trailing comma"),
        ('{"questions": []}', "not a scene file"),
        ("[" * 100_000, "nested too deeply"),
        ('{"info": {"sceneforge": {"version": 2}}, "scenes": []}', "version 2, newer than 1"),
        (
            changed(["objects", 2, "color"], "purpel"),
            "scene 1: object 2: unknown color 'purpel'; did you mean 'purple'",
        ),
        (changed(["objects", 0, "3d_coords"], [0, math.nan, 0]), "NaN and Infinity are not allowed"),
        (changed(["objects", 0, "3d_coords"], [0, "nan", 0]), r"object 0: 3d_coords\[1\]"),
        (changed(["objects", 0, "3d_coords"], [0, 1]), "3d_coords: expected `array` of length 3"),
        (changed(["objects", 0, "size"], "small"), "half_extents of another size"),
        (changed(["objects", 0, "id"], 1), "two objects have the id 1"),
        (changed(["objects", 0, "id"], 65535), "limits of 0 to 65534"),
        (changed(["objects"], RECORDS[0]["objects"] * 201), "length <= 1000"),
        (changed(["camera", "size"], [8193, 10]), "camera.size.*8192"),
        (changed(["camera", "position"], [0, 0, 0]), "stands at its own target"),
        (changed(["camera", "fov"], 30), "unknown field `fov`"),
        (changed(["lights"], {"kye": [1, 1, 1]}), "did you mean 'key'"),
        (scrambled(), "scene 0: no camera"),
    ],
    ids=lambda value: value[:24],
)
def test_a_mistake_is_one_line_with_file_place_and_cause(text, message):
    with pytest.raises(SceneforgeError, match=f"^my.json: .*{message}") as error:
        decode_scenes(text, "my.json")
    assert "\n" not in str(error.value)


def test_projection_gives_the_pixel_coords_of_real_clevr(test_data):
    path = test_data / "clevr/layouts.json"
    for graph, real in zip(read_scenes(path), json.loads(path.read_text())["scenes"], strict=True):
        error = graph.camera.project([o.position for o in graph.objects]) - [o["pixel_coords"] for o in real["objects"]]
        assert graph.camera.size == (480, 320) and (np.abs(error) < [0.51, 0.51, 1e-3]).all()
        assert json.loads(encode_scene(graph))["relationships"] == real["relationships"]


def test_dialects(test_data):
    folder = test_data / "clevr/dialects"
    for name in ("generator_combined.json", "generator_per_image.json"):
        assert {graph.camera.size for graph in read_scenes(folder / name)} == {(320, 240)}
    graph = read_scenes(folder / "nsvqa_parsed.json")[0]
    right, front, _ = json.loads((folder / "nsvqa_parsed.json").read_text())["scenes"][0]["objects"][0]["position"]
    x, y, _ = graph.objects[0].position
    assert (0.65631 * x + 0.75449 * y, 0.75449 * x - 0.65631 * y) == pytest.approx((right, front), abs=1e-3)
    with pytest.raises(SceneforgeError, match="'truck' is a Super-CLEVR vehicle"):
        read_scenes(folder / "superclevr_per_image.json")


def test_a_folder_of_splits_asks_for_one(tmp_path):
    for split in ("train", "val"):
        write_scenes(tmp_path / split / "scenes.json", [])
    with pytest.raises(SceneforgeError, match=r"name one of .*train, .*val$"):
        read_scenes(tmp_path)


def test_functions_take_what_json_load_gives():
    graph = compose([("large red metal cube", (0, 0))])
    loaded = json.loads(encode_scenes([graph]))
    assert [as_scenes(form).scenes for form in (loaded, loaded["scenes"], loaded["scenes"][0])] == [[graph]] * 3
    with pytest.raises(SceneforgeError, match="not a list of str"):
        as_scenes(["a.json"])
