import math

import pytest
from frozendict import frozendict
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from sceneforge.evaluation.parser import compare_scenes
from sceneforge.metrics import average_precision
from sceneforge.scene.defaults import compose

CUBE, BALL, CAN = "large red rubber cube", "small cyan metal sphere", "small blue metal cylinder"
TRUTH = compose([(CUBE, (0, 0), 0.1), (BALL, (3, 0)), (CAN, (0, -2))])


def parsed(*entries):
    graph = compose([entry[1:] for entry in entries])
    pairs = zip(graph.objects, entries, strict=True)
    return replace(graph, objects=tuple(replace(item, extras=frozendict(confidence=e[0])) for item, e in pairs))


@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(1, 5))
def test_average_precision_is_the_mean_precision_at_each_positive(hits, missed):
    precisions = [sum(hits[: rank + 1]) / (rank + 1) for rank, hit in enumerate(hits) if hit]
    positives = sum(hits) + missed
    assert average_precision(range(len(hits), 0, -1), hits, positives) == pytest.approx(sum(precisions) / positives)


def test_each_figure_by_hand():
    found = parsed(
        (0.9, CUBE, (0.1, 0), 0.1 + math.pi / 2 + math.radians(3)),
        (0.8, CUBE, (-2.5, 0)),
        (0.7, BALL, (3, 0)),
        (0.6, "small blue rubber cylinder", (0, -2)),
    )
    report = compare_scenes([found], [TRUTH])
    assert report.average_precision["inf"] == report.average_precision["0.125"] == pytest.approx(100 * (1 + 2 / 3) / 3)
    assert report.average_precision["0.0625"] == pytest.approx(100 / 9)
    assert (report.read_back, report.exact_count, report.relations) == (pytest.approx(200 / 3), 0, 100)
    assert (report.position_mse, report.median_yaw_deg) == pytest.approx((0.01 / 9, 3))


def test_a_missed_object_costs_its_relations():
    report = compare_scenes([parsed((1, CUBE, (0, 0)), (1, BALL, (3, 0))), parsed()], [TRUTH, compose([])])
    assert (report.relations, report.exact_count) == (pytest.approx(100 / 3), 50)
