import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sceneforge.scene.defaults import compose
from sceneforge.scene.footprints import Body, gap, overhang, penetration, separation, supports
from sceneforge.scene.relations import DIRECTIONS, DISTANCES, relationships, shortfall


@st.composite
def bodies(draw):
    x, y, yaw = (draw(st.floats(-3, 3)) for _ in range(3))
    hx, hy = draw(st.floats(0.1, 1)), draw(st.floats(0.1, 1))
    return Body(x, y, 0.5, hx, hy, 0.5, math.cos(yaw), math.sin(yaw), draw(st.floats(0, 1)) * min(hx, hy), 1.0)


def reach(body, x, y):
    """The support function of the outline."""
    along, across = x * body.cos + y * body.sin, y * body.cos - x * body.sin
    core = abs(along) * (body.hx - body.corner) + abs(across) * (body.hy - body.corner)
    return body.x * x + body.y * y + core + body.corner


@given(bodies(), bodies())
def test_separation_is_the_widest_gap_along_any_direction(a, b):
    angles = np.linspace(0, math.tau, 20_000)
    x, y = np.cos(angles), np.sin(angles)
    widest = (-reach(a, x, y) - reach(b, -x, -y)).max()
    assert separation(a, b, a.corner, b.corner) == pytest.approx(widest, abs=2e-3)


def test_the_gap_is_clevrs_while_corners_collide():
    turned = math.cos(math.pi / 4), math.sin(math.pi / 4)
    a, b = (Body(x, 0, 0.7, 0.7, 0.7, 0.7, *turned, 0.0, 1.0) for x in (0, 1.7))
    assert gap(a, b) == pytest.approx(0.3)
    assert penetration(a, b) > 0.1
    assert penetration(a, b._replace(z=2.1)) == 0


def test_overhang_is_measured_from_the_flat_top():
    base = Body(0, 0, 0.5, 1, 1, 0.5, 1, 0, 1, 0.9)
    assert overhang(base._replace(x=0.6, y=0.8), base) == pytest.approx(0.1)


def test_supports_need_contact():
    cube = "small red metal cube"
    graph = compose(
        [("large red metal cube", (0, 0)), (cube, (0.2, 0, 1.75)), (cube, (0, 0, 2.45)), (cube, (2, 0, 1.75))]
    )
    assert supports(graph) == {1: 0, 2: 1}


@given(bodies(), bodies())
def test_the_table_and_the_energy_agree_on_directions(a, b):
    graph = compose([("small red metal cube", a[:2]), ("small red metal cube", b[:2])])
    for kind, name in enumerate(DIRECTIONS):
        holds = shortfall(kind, DISTANCES[name], a, b, *graph.right_xy) < 0
        assert holds == (relationships(graph)[name][1] == [0])
