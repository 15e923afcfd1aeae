import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sceneforge.errors import SceneforgeError
from sceneforge.photo.labels import Box
from sceneforge.photo.readers import CAMVID
from sceneforge.photo.steps import Add, Move, Remove, check_step, parse_step, parse_steps

BOX = Box(10, 20, 30, 40)
boxes = st.builds(Box, *[st.integers(-5, 5000)] * 4)
colors = st.none() | st.tuples(*[st.integers(0, 255)] * 3)
names = st.sampled_from(["car", "chest of drawers", "armchair", "screen131"])


@given(st.builds(Add, names, boxes, colors) | st.builds(Remove, boxes) | st.builds(Move, boxes, boxes))
def test_a_step_reads_back_from_its_text(step):
    assert parse_step(str(step)) == step


@pytest.mark.parametrize(
    "text",
    [
        "add car 10,20,30,40 color 255,0,0",
        "  ADD\tCar 10, 20, 30, 40  colour Red",
        "add a car at (10, 20, 30, 40) color #ff0000  # parked",
        "add car [10.2, 19.8, 30.0, 40] color rgb(255, 0, 0)",
        "add car 10 20 30 40 color ff0000",
        "add\N{NO-BREAK SPACE}car 10,20,30,40, color 255 0 0",
    ],
)
def test_spellings_of_one_step(text):
    assert parse_steps(text) == [Add("car", BOX, (255, 0, 0))]


@pytest.mark.parametrize("box", [(10, 20, 30, 40), [10.2, 19.8, 30, 40], np.array(BOX, np.float32)])
def test_a_box_in_python_is_any_four_numbers(box):
    steps = [Add("car", box, "Red"), Add("car", box, np.array([255, 0, 0])), Remove(box), Move(box, box)]
    assert list(map(str, steps)) == [*[f"add car {BOX} color 255,0,0"] * 2, f"remove {BOX}", f"move {BOX} to {BOX}"]
    with pytest.raises(SceneforgeError, match="four numbers"):
        Remove(box[:3])


def test_a_script_keeps_its_order_and_names_the_line_of_a_mistake():
    script = "# tidy up\r\nremove 10,20,30,40\r\n\r\nmove 10,20,30,40 to 10,20,30,41 # down\r\n"
    assert parse_steps(script) == [Remove(BOX), Move(BOX, Box(10, 20, 30, 41))]
    assert parse_steps("remove 10,20,30,40; move 10,20,30,40 to 10,20,30,41; # so; on") == parse_steps(script)
    with pytest.raises(SceneforgeError, match=r"edit\.txt, line 5: .*did you mean 'remove'"):
        parse_steps(script + "remov 1,2,3,4", "edit.txt")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("add car 1,2,3", "expected add CLASS"),
        ("add 1,2,3,4", "expected add CLASS"),
        ("remove 1,2,3,4,5", "expected remove"),
        ("remove 0.1,0.2,0.5,0.9", "in pixels"),
        ("add car 1,2,3,4 color rouge", "no colour"),
        ("add car 1,2,3,4 color 300,0,0", "0 to 255"),
        ("add car 30,20,10,40", "reversed"),
        ("remove 10,20,10,40", "empty"),
        ("remove -1,0,5,5", "outside the photo, which is 80x60"),
        ("move 1,2,3,4 to 70,50,81,60", "70,50,81,60 reaches outside"),
        ("add cars 1,2,3,4", "did you mean 'car'"),
        ("add sky 1,2,3,4", "choose from car, pedestrian, bicyclist"),
    ],
)
def test_mistakes_are_named(text, cause):
    with pytest.raises(SceneforgeError, match=cause):
        check_step(parse_step(text), (60, 80, 3), CAMVID)
