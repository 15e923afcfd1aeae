from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sceneforge.errors import SceneforgeError
from sceneforge.nets import shipped_weights
from sceneforge.photo.labels import Box, Thing, find_things
from sceneforge.photo.painter import KINDS, Painter
from sceneforge.photo.readers import read_photo_set
from sceneforge.photo.steps import Add, Move, Remove
from sceneforge.photo.styles import repainted
from sceneforge.photo.transfer import PhotoIndex, carry_box, dense_flow
from sceneforge.photo.windows import Window, margin

CAR, ROAD = 8, 3
FREE = Box(170, 270, 270, 345)


@pytest.fixture(scope="module")
def painter():
    return Painter.load(device="cpu")


@pytest.fixture(scope="module")
def held_out(test_data):
    return read_photo_set(test_data / "camvid", "held-out")


@pytest.fixture(scope="module")
def street(held_out):
    """A daylight photo with open road in `FREE`."""
    index = next(i for i in range(12, 30) if (held_out.annotation(i)[0][FREE.slices] == ROAD).all())
    return held_out.photo(index), held_out.annotation(index)[0]


@st.composite
def edits(draw):
    height, width = draw(st.integers(1, 120)), draw(st.integers(1, 120))

    def box():
        x, y = draw(st.integers(0, width - 1)), draw(st.integers(0, height - 1))
        return Box(x, y, draw(st.integers(x + 1, width)), draw(st.integers(y + 1, height)))

    steps = [Add("car", box()), Add("pedestrian", box(), (0, 0, 255)), Remove(box()), Move(box(), box())]
    return (height, width), draw(st.sampled_from(steps))


@settings(max_examples=30)
@given(edits())
def test_nothing_changes_beyond_the_margin(painter, edit):
    shape, step = edit
    photo, labels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8), np.full(shape, ROAD, np.uint8)
    labels[step.box.slices] = ROAD if isinstance(step, Add) else CAR
    photo.flags.writeable = labels.flags.writeable = False
    painted, far = painter.paint(photo, step, labels), np.ones(shape, bool)
    for box in (step.box, step.target) if isinstance(step, Move) else (step.box,):
        far[box.grown(*margin(box)).clipped(shape).slices] = False
    assert np.array_equal(painted.photo[far], photo[far]) and np.array_equal(painted.labels[far], labels[far])
    assert not np.array_equal(painted.photo, photo) or isinstance(step, Move)
    assert painter.classes.is_movable[painted.labels].any() != isinstance(step, Remove)


@pytest.mark.parametrize("box", [Box(30, 30, 47, 46), Box(0, 10, 150, 140)])
def test_the_generators_never_read_the_inside_of_a_hole(painter, box):
    photo = np.random.default_rng(0).integers(0, 256, (160, 200, 3), np.uint8)
    labels, other, other_labels = np.full((160, 200), ROAD, np.uint8), photo.copy(), np.full((160, 200), ROAD, np.uint8)
    other[box.slices], other_labels[box.slices] = 255, CAR
    window = Window.around(box, labels.shape, painter.image.config.body.framing)
    hole = window.mask(box)
    assert np.array_equal(*(painter.image.fill(window, picture, labels, hole, hole) for picture in (photo, other)))
    assert np.array_equal(*(painter.layout.outline(ids, box, CAR) for ids in (labels, other_labels)))


def test_a_grey_photo_stays_grey_unless_a_colour_is_asked_for(painter):
    photo, labels = np.arange(256, dtype=np.uint8).repeat(3 * 90).reshape(256, 90, 3), np.full((256, 90), ROAD)
    plain, red = (painter.paint(photo, f"add car 10,90,80,150{more}", labels).photo for more in ("", " color red"))
    assert not np.ptp(plain, axis=2).any() and np.ptp(red, axis=2).max() > 40
    assert np.flatnonzero((plain != photo).any((1, 2)))[[0, -1]] == pytest.approx([90, 150], abs=4)


def test_the_shipped_weights_are_small():
    assert sum(shipped_weights(kind).stat().st_size for kind in KINDS) <= 15_000_000


def test_the_segmenter_labels_a_bare_photo(painter, street):
    photo, labels = street
    assert (painter.segment(photo) == labels)[labels != 11].mean() > 0.8


def test_an_added_car_is_seen_and_then_removed(painter, street):
    box = Box(170, 190, 290, 285)  # A car's size at this distance.
    added = painter.paint(street[0], Add("car", box))
    removed = painter.paint(added.photo, Remove(box), added.labels)
    assert (painter.segment(added.photo)[box.slices] == CAR).mean() > 0.5
    assert (painter.segment(removed.photo)[box.slices] == CAR).mean() < 0.05


def test_an_object_takes_the_colour_asked_for_and_keeps_it_when_moved(painter, street):
    target = FREE.shifted(120, 0)
    for channel, name in enumerate(("red", "lime", "blue")):
        painted = painter.paint(street[0], [f"add car {FREE} color {name}", Move(FREE, target)], street[1])
        car = painted.photo[target.slices][painted.labels[target.slices] == CAR].astype(int)
        assert (car[:, channel] > 25 + np.delete(car, channel, 1).max(1)).mean() > 0.2  # Glass and tyres stay.
        assert not (painted.labels[FREE.slices] == CAR).any()


def test_neighbours_are_seldom_twins(painter, street):
    things = [Thing(CAR, FREE.shifted(dx, 0), np.ones((FREE.height, FREE.width), bool)) for dx in range(-150, 150, 15)]
    things = [replace(thing, mask=painter.layout.outline(street[1], thing.box, CAR)) for thing in things]
    assert len({painter.image.appearance(street[0], thing)[1].slot for thing in things}) >= 5


def test_a_mirrored_object_is_the_mirror_image(painter):
    photo, labels, box = (
        np.full((200, 200, 3), 90, np.uint8),
        np.full((200, 200), ROAD, np.uint8),
        Box(44, 44, 156, 156),
    )
    outline, style = painter.image.appearance(photo, Thing(CAR, box, np.ones((112, 112), bool)))
    window, pictures = Window.around(box, labels.shape, painter.image.config.body.framing), []
    for _ in range(2):
        labels[box.slices] = np.where(outline, CAR, ROAD)
        pictures.append(painter.image.fill(window, photo, labels, window.mask(box), window.mask(box, outline), style))
        outline, style = outline[:, ::-1], replace(style, colors=style.colors[:, ::-1], mirrored=not style.mirrored)
    assert np.abs(pictures[0][:, ::-1] - pictures[1].astype(int)).mean() < 1 < pictures[0].std()


def test_repainting_changes_the_body_and_leaves_glass_gloss_and_lamps():
    body, paint = np.array([90.0, 60, 40]), np.array([30.0, 60, 140])
    others = np.array([[50.0, 60, 75], [250, 250, 250], [10, 10, 10], [250, 90, 0]])
    assert repainted(np.array([body, body / 2 + 20]), body, paint) == pytest.approx(np.array([paint, paint / 2 + 20]))
    assert repainted(others, body, paint) == pytest.approx(others, abs=1)


def test_bad_arrays_and_empty_moves_are_refused(painter):
    photo = np.zeros((40, 40, 3), np.uint8)
    with pytest.raises(SceneforgeError, match="uint8"):
        painter.paint(photo / 255, "remove 1,1,9,9")
    with pytest.raises(SceneforgeError, match="has no car, pedestrian, bicyclist in box 1,1,9,9"):
        painter.paint(photo, "move 1,1,9,9 to 20,20,30,30", np.zeros((40, 40), int))


def test_boxes_follow_the_flow_between_photos(street):
    shifted = np.roll(street[0], (6, 20), (0, 1)).repeat(2, 0).repeat(2, 1)
    carried = carry_box(Box(200, 150, 260, 200), street[0].shape, dense_flow(street[0], shifted), shifted.shape)
    assert np.abs(np.subtract(carried, (440, 312, 560, 412))).max() <= 4


def test_an_emptied_photo_gets_its_own_object_back(painter, held_out):
    things = [(i, t) for i in range(30) for t in find_things(held_out.annotation(i)[0], held_out.classes, None, 40)]
    index, thing = next((i, t) for i, t in things if t.is_whole((360, 480)))
    emptied = painter.paint(held_out.photo(index), Remove(thing.box), held_out.annotation(index)[0])
    found = PhotoIndex(held_out).suggest(emptied.photo, emptied.labels, painter.classes)
    assert found.source == held_out.entries[index].path
    assert min(np.abs(np.subtract(step.box, thing.box)).max() for step in found.steps) <= 3
