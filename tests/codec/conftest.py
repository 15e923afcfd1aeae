import pytest
from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.scene.defaults import compose
from sceneforge.tracer import trace


@pytest.fixture(scope="session")
def scene():
    objects = [
        ("large red metal cylinder", (-1.5, -2)),
        ("small gray rubber cube", (-2, 2.5), 0.5),
        ("small blue metal sphere", (2, 0.3)),
        ("large yellow rubber cube", (0.5, 2.2), 1.1),
    ]
    return replace(compose(objects), lights=frozendict(key=(6.1, -2.5, 4.9)))


@pytest.fixture(scope="session")
def image(scene):
    return trace(scene, threads=1)
