import math

import pytest
from frozendict import frozendict
from msgspec.structs import replace

from sceneforge import SceneforgeError, compose
from sceneforge.editing.history import History, edit_graph
from sceneforge.editing.operations import changed_ids
from sceneforge.editing.script import read_script
from sceneforge.grammar import Sampler, can_produce, load_grammar, violations
from sceneforge.scene.footprints import supports
from sceneforge.scene.graph import Relation
from sceneforge.scene.relations import relationships
from sceneforge.scene.selection import select, select_groups

SCENE = compose(
    [
        ("large red metal cube", (0, 0)),
        ("small blue rubber sphere", (2.5, 0.5)),
        ("small green metal cylinder", (-2, 0.5)),
        ("small yellow rubber sphere", (1, -2.5)),
    ]
)
STACK = compose(
    [
        ("large red metal cube", (0, 0)),
        ("small blue rubber cylinder", (0.2, 0, 1.75)),
        ("small green metal cube", (0.3, 0, 2.45)),
        ("large gray rubber cylinder", (2.5, 2)),
    ]
)


def place(graph, number):
    return pytest.approx(select(graph, f"#{number}")[0].position)


def test_each_step_does_what_it_says():
    graph = edit_graph(
        SCENE,
        """
        change large red cube to blue metal sphere
        move #1 to 2,2
        rotate green cylinder by 90
        swap yellow ball and cylinder
        remove large sphere
        add tiny shiny grey block at 0.5,-0.5 rotated by 30
        """,
    )
    assert [(item.id, item.label, item.position, round(math.degrees(item.yaw_rad))) for item in graph.objects] == [
        (1, "small blue rubber sphere", (2, 2, 0.35), 0),
        (2, "small green metal cylinder", (1, -2.5, 0.35), 90),
        (3, "small yellow rubber sphere", (-2, 0.5, 0.35), 0),
        (4, "small gray metal cube", (0.5, -0.5, 0.35), 30),
    ]


def test_headings_follow_the_image_and_coordinates_the_world():
    before = SCENE.camera.project(SCENE.objects[1].position)
    right, front = (edit_graph(SCENE, f"move #1 {way} by 0.5").objects[1].position for way in ("right", "front"))
    assert SCENE.camera.project(right)[0] > before[0] + 15
    assert SCENE.camera.project(right)[2] == pytest.approx(before[2])
    assert SCENE.camera.project(front)[1] > before[1] + 5
    assert place(edit_graph(SCENE, "move #1 by 0.5,-1"), 1) == (3, -0.5, 0.35)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("  MOVE The Blue Ball   to (2, -2.0). ", "move #1 to 2,-2"),
        ("move #1 to [2 \u22122]", "move #1 to 2,-2"),
        ("move\t#1\u00a0to the right by 5e-1", "move #1 right by 0.5"),
        ("move #1 back by 1", "move #1 behind by 1"),
        ("move sphere right of the cube to 2,-2", "move #1 to 2,-2"),
        ("turn the cube 30\u00b0 clockwise", "rotate #0 by -30"),
        ("rotate cube left of blue sphere by 30 degrees", "rotate #0 by 30"),
        ("rotate cube by 30deg", "rotate #0 by 30"),
        ("delete #1, #2 and #3  # only the cube stays", "remove all small things"),
        ("change the cube into a small ball; swap #0 with #1;", "change #0 to small sphere\nswap #0 and #1"),
        ("change everything to rubber", "change all metal objects to matte"),
        ("move the key light to 1,2,3", "move lamp key to 1,2,3"),
    ],
)
def test_steps_as_people_type_them(typed, clean):
    assert edit_graph(SCENE, typed) == edit_graph(SCENE, clean) != SCENE


def test_a_script_as_windows_saves_it(tmp_path):
    (file := tmp_path / "my \u00e9dits.txt").write_bytes(b"\xef\xbb\xbf#1 first\r\n\r\nremove #1 #gone\r\n  remove #9")
    assert [line.text for line in read_script(file)] == ["remove #1", "remove #9"]
    with pytest.raises(SceneforgeError, match=r"dits.txt, line 4: 'remove #9'"):
        edit_graph(SCENE, read_script(file))
    file.write_text("remove #1", "utf-16")
    with pytest.raises(SceneforgeError, match="save it as UTF-8"):
        read_script(file)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ("remove sphere", "matches 2: #1 small blue rubber sphere, #3 small yellow rubber sphere"),
        ("remove purple cube", "matches no object; the scene has #0 large red metal cube, #1"),
        ("remove all purple things", "matches no object"),
        ("remove rde cube", "unknown word 'rde'; did you mean 'red'"),
        ("remvoe cube", "did you mean 'remove'"),
        ("move #1 to 0.5,0.5", "#1 small blue rubber sphere would collide with #0 large red metal cube"),
        ("move #1 to 1,5 2,5", "expected"),
        ("move #1 right by 0,5", "write decimals with a point"),
        ("move #1 to nan,0", "expected a number"),
        ("move #1 on #3", "no flat top"),
        ("move #1 to 1,1 left of #0", "coordinates or relations"),
        ("move #1 left of #0 by 30", "no place for #1"),
        ("add cube #2", "the id is taken"),
        ("rotate #0", "give the angle"),
        ("swap #0 and cube", "both phrases include #0"),
        ("move camera down by 9", "above the ground"),
        ("move rim lamp up by 1", "choose from key, fill, back"),
    ],
)
def test_a_mistake_names_its_line_and_cause(step, message):
    with pytest.raises(SceneforgeError, match=f"^line 3: .*{message}"):
        edit_graph(SCENE, f"# a comment\nrotate #0 by 0\n{step}")


@pytest.mark.parametrize("relation", ["left of", "right of", "behind", "in front of", "near", "on", "aligned with"])
def test_free_placement_meets_the_relation_and_moves_nothing_else(relation):
    places = set()
    for seed in range(5):
        for step in (f"move #1 {relation} #0", f"add small cyan cube {relation} #0"):
            graph = edit_graph(SCENE, step, seed=seed)
            number = 1 if step.startswith("move") else 4
            clearly = " by 1.04" * (relation in ("left of", "right of", "behind", "in front of"))
            assert select(graph, f"#{number} {relation} #0{clearly}")
            assert [item for item in graph.objects if item.id != number] == [o for o in SCENE.objects if o.id != number]
            broken = {fault.kind for fault in violations(load_grammar("clevr"), graph) if number in fault.ids}
            assert broken == ({"margin"} if relation == "aligned with" else set())
            assert graph == edit_graph(SCENE, step, seed=seed)
            places.add(select(graph, f"#{number}")[0].position)
    assert len(places) == 10


def test_several_relations_hold_together():
    graph = edit_graph(SCENE, "add small cube behind all spheres and near #0")
    assert all(select(graph, f"#4 {phrase}") for phrase in ("behind #1", "behind #3", "near #0"))


def test_a_history_writes_out_what_it_drew():
    history = History.of(SCENE, seed=7).run(["remove #3", "add sphere", "move all small things left of #0"])
    assert [item.id for item in history.graph.objects] == [0, 1, 2, 4]
    assert edit_graph(SCENE, history.script, seed=8) == history.graph


def test_only_a_named_grammar_binds_exact_steps():
    step = "move #1 to 1.2,0"
    assert edit_graph(SCENE, step).objects == edit_graph(SCENE, step, "clevr", strict=False).objects
    with pytest.raises(SceneforgeError, match=r"gap: 0.25 \(#0, #1\)"):
        edit_graph(SCENE, step, "clevr")


def test_what_stood_on_a_removed_object_comes_down():
    graph = edit_graph(STACK, "remove #1")
    assert place(graph, 2) == (0.3, 0, 1.75)
    assert graph.relations == (Relation("on", 2, 0),)
    graph = edit_graph(STACK, "remove #0")
    assert (place(graph, 1), place(graph, 2)) == ((0.2, 0, 0.35), (0.3, 0, 1.05))


def test_a_resized_object_stays_on_its_support_and_keeps_its_load():
    graph = edit_graph(STACK, "change #1 to large")
    assert (place(graph, 1), place(graph, 2)) == ((0.2, 0, 2.1), (0.4, 0, 3.15))
    assert supports(edit_graph(STACK, "change #0 to small")) == {1: 0, 2: 1}
    with pytest.raises(SceneforgeError, match="no flat top"):
        edit_graph(STACK, "change #1 to sphere")


def test_loads_ride_along_and_fall():
    assert place(edit_graph(STACK, "move #0 to -1,-1"), 2) == (-0.7, -1, 2.45)
    assert place(edit_graph(STACK, "rotate all objects by 90"), 2) == (0, 0.3, 2.45)
    assert place(edit_graph(STACK, "move #1 to -2,0"), 2) == (-1.9, 0, 1.05)
    assert supports(edit_graph(STACK, "move #1 to 2.5,2")) == {1: 3, 2: 1}
    assert supports(edit_graph(STACK, "swap #1 and #2")) == {2: 0, 1: 2}
    assert supports(edit_graph(STACK, "swap #2 and #3")) == {1: 0, 3: 1}
    assert 3 not in supports(graph := edit_graph(STACK, "move #3 left of #2 by 1")) and select(graph, "#3 left of #2")


def test_a_group_is_edited_as_one():
    grammar = load_grammar("towers")
    (scene,) = Sampler(grammar, seed=0, where=["2 towers"]).scenes(0, 1)
    (tower,) = select_groups(scene, "leftmost tower")
    moved = edit_graph(scene, "move leftmost tower anywhere")
    shifts = [math.dist(a.position, b.position) for a, b in zip(scene.objects, moved.objects, strict=True)]
    assert shifts == pytest.approx([shifts[tower[0]] * (item.id in tower) for item in scene.objects])
    assert shifts[tower[0]] > 0 and moved.derivation == scene.derivation
    fewer = edit_graph(scene, "remove leftmost tower")
    assert len(select(fewer, "tower")) == 1 and can_produce(grammar, fewer)
    toppled = edit_graph(scene, f"move #{tower[1]} on the ground")
    assert (tower[0],) in select_groups(toppled, "tower")
    assert sorted(toppled.derivation.object_ids()) == [item.id for item in toppled.objects]
    assert Relation("on", tower[1], tower[0]) in set(scene.relations) - set(toppled.relations)


def test_a_class_label_goes_with_the_objects_that_define_it():
    (scene,) = Sampler(load_grammar("clevr-hans"), seed=0).scenes(0, 1)
    assert "class" in edit_graph(scene, "rotate #0 by 5").extras
    assert "class" not in edit_graph(scene, "remove #0, #1").extras


def test_directions_turn_with_the_camera_unless_it_only_jitters():
    before, after = relationships(SCENE), relationships(edit_graph(SCENE, "rotate camera by 180"))
    assert (after["left"], after["front"]) == (before["right"], before["behind"])
    assert edit_graph(SCENE, "jitter camera left by 0.4").right_xy == SCENE.right_xy
    lined = edit_graph(SCENE, "move #1 aligned with #0")
    lined = replace(lined, relations=(Relation("aligned", 1, 0),))
    assert edit_graph(lined, "rotate camera by 90").relations and not edit_graph(lined, "rotate camera by 30").relations
    aimed = edit_graph(SCENE, "aim camera at 1,1,0; move camera to 0,-9,4")
    assert aimed.right_xy == pytest.approx(aimed.camera.right_xy)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (["move #0 to 240,160"], "not pixels"),
        (["add sphere at 30,300"], "not pixels"),
        (["#0 to blue", "remove #0"], "step 1: '#0 to blue': unknown step"),
    ],
)
def test_a_mistake_that_would_pass_unseen_is_named(steps, cause):
    graph = compose([("large red rubber cube", (0, 0))])
    with pytest.raises(SceneforgeError, match=cause):
        edit_graph(graph, steps)
    assert edit_graph(graph, ["# out of the frame", "move #0 to 9,9"]).objects[0].position[:2] == (9, 9)


def test_an_edit_drops_what_the_parse_said():
    plain = compose([("large red metal cube", (0, 0)), ("small blue metal sphere", (2, 1))])
    objects = tuple(replace(item, extras=frozendict(confidence=0.9, note="mine")) for item in plain.objects)
    parsed = replace(plain, objects=objects, extras=frozendict(fit_db=44.0, explained=True, edit_ids=[1], note="mine"))
    for step, changed in (("change cube to green", (0,)), ("move camera left by 1", ())):
        edited = edit_graph(parsed, step)
        assert [dict(each.extras) for each in (edited, *edited.objects)] == [{"note": "mine"}] * 3
        assert changed_ids(parsed, edited) == changed
    failed = replace(parsed, extras=frozendict(fit_db=12.0, explained=False))
    assert edit_graph(failed, "remove cube").extras == {"explained": False}
