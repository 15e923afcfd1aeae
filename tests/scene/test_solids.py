"""Intersection against brute force, and the SIMD code that it compiles to."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from numba import njit

from sceneforge.scene.defaults import compose
from sceneforge.scene.lanes import WIDTH, lanes, load, store, vec
from sceneforge.scene.solids import MISS, RADIUS, intersect, solids_of


@njit(error_model="numpy")
def distances(solid, origins, directions):
    result = np.empty(WIDTH, np.float32)
    origin = vec(load(origins, 0), load(origins, WIDTH), load(origins, 2 * WIDTH))
    direction = vec(load(directions, 0), load(directions, WIDTH), load(directions, 2 * WIDTH))
    store(result, 0, intersect(solid, origin, direction, lanes(MISS)))
    return result


def is_inside(item, shape, points, grow):
    x, y, z = np.moveaxis(points - item.position, -1, 0)
    cos, sin = np.cos(item.yaw_rad), np.sin(item.yaw_rad)
    p = abs(np.stack([x * cos + y * sin, y * cos - x * sin, z], axis=-1)) / item.half_extents / grow
    if shape.solid == "ellipsoid":
        return (p**2).sum(-1) < 1
    if shape.solid == "cylinder":
        p = np.stack([np.hypot(p[..., 0], p[..., 1]), p[..., 2]], axis=-1)
    edge = 1.42 * shape.rounding
    return (np.maximum(p - 1 + edge, 0) ** 3).sum(-1) < edge**3


@pytest.mark.parametrize("name", ["cube", "sphere", "cylinder"])
@given(seed=st.integers(0, 2**32))
def test_a_ray_enters_where_marching_along_it_does(name, seed):
    rng = np.random.default_rng(seed)
    graph = compose([(f"large red metal {name}", tuple(rng.normal(size=3)), rng.uniform(0, 7))])
    item, shape = replace(graph.objects[0], half_extents=tuple(rng.uniform(0.3, 1.5, 3))), graph.vocabulary.shapes[name]
    solid = solids_of(replace(graph, objects=(item,)))[0]
    origins = item.position + rng.normal(0, 2, (WIDTH, 3))
    directions = item.position + rng.normal(0, 0.7, (WIDTH, 3)) - origins
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    found = distances(solid, *(np.ascontiguousarray(rays.T, np.float32) for rays in (origins, directions)))
    steps = np.arange(0, 12, 0.004)
    points = origins[:, None] + steps[:, None] * directions[:, None]
    earliest, latest = (np.where(is_inside(item, shape, points, g), steps, 2 * MISS).min(1) for g in (1.01, 0.99))
    assert (np.minimum(earliest, 100) - 0.005 <= found).all() and (found <= latest + 0.005).all()
    assert (np.linalg.norm(points - item.position, axis=-1)[is_inside(item, shape, points, 1)] <= solid[RADIUS]).all()


def test_the_intersection_compiles_to_vector_instructions():
    rays = np.ones((3, WIDTH), np.float32)
    distances(solids_of(compose([("large red metal cube", (0, 0))]))[0], rays, rays)
    code = distances.inspect_llvm(distances.signatures[0])
    assert code.count(f"llvm.fmuladd.v{WIDTH}f32") > 30 and f"llvm.sqrt.v{WIDTH}f32" in code
    assert " contract " not in code, "an optimiser that may fuse makes the bits depend on the order of compilation"
