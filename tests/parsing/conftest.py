import pytest
from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.scene.defaults import compose, default_camera
from sceneforge.tracer import trace


@pytest.fixture(scope="session")
def scene():
    """A stack and a half-hidden object, under a camera and lamps that are not the nominal ones."""
    objects = [
        ("large red rubber cube", (0.5, -1.8), 0.4),
        ("small cyan metal sphere", (0.5, -1.8, 1.75)),
        ("large blue metal cylinder", (1.2, 1.6)),
        ("small yellow rubber cylinder", (0.9, 3.2)),
        ("small green metal cube", (2.8, -0.9), 1.1),
    ]
    lights = frozendict(key=(6.9, -2.3, 3.8), fill=(-4.1, -4.6, 3.4), back=(-1.7, 2.2, 6.3))
    graph = compose(objects, camera=replace(default_camera(), position=(7.8, -6.2, 5.1)))
    return replace(graph, lights=lights, right_xy=default_camera().right_xy)


@pytest.fixture(scope="session")
def image(scene):
    return trace(scene, threads=1)
