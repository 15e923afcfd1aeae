"""Objects as rows of numbers, and the one ray-shape intersection."""

import math

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.compiled import device, inlined, kernel
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.lanes import Lanes, Mask, Vec, copysign, dot, lanes, maximum, minimum, some, sqrt, vec, where

Floats = NDArray[np.float32]

BOX, CYLINDER, ELLIPSOID = range(3)
KINDS = {"box": BOX, "cylinder": CYLINDER, "ellipsoid": ELLIPSOID}

# The columns of a solid's row. CENTRE, HALF and INVERSE_HALF take three each; RADIUS bounds the solid.
CENTRE, HALF, INVERSE_HALF, COS, SIN, KIND, ROUNDING, RADIUS, COLUMNS = 0, 3, 6, 9, 10, 11, 12, 13, 14

MISS = 1e30
_SHARPEST = 5e-3  # Normals come from the rounding, so a sharp edge keeps a trace of it.
_SPAN = (1 - 2 ** (-1 / 2)) / (1 - 2 ** (-1 / 3))  # A superellipse this much wider cuts as deep as a circle.
_TOLERANCE = 2e-4


@device
def set_solid(
    row: Floats, kind: int, rounding: float, x: float, y: float, z: float, hx: float, hy: float, hz: float, yaw: float
) -> None:
    """Fill one row of a solids table."""
    row[CENTRE], row[CENTRE + 1], row[CENTRE + 2] = x, y, z
    row[HALF], row[HALF + 1], row[HALF + 2] = hx, hy, hz
    row[INVERSE_HALF], row[INVERSE_HALF + 1], row[INVERSE_HALF + 2] = 1 / hx, 1 / hy, 1 / hz
    row[COS], row[SIN], row[KIND] = math.cos(yaw), math.sin(yaw), kind
    edge = 1.0 if kind == ELLIPSOID else min(max(rounding * _SPAN, _SHARPEST), 1.0)
    across = hx * hx + hy * hy if kind == BOX else max(hx, hy) ** 2
    row[ROUNDING] = edge
    row[RADIUS] = math.sqrt(across + hz * hz) * (1 - edge) + max(hx, hy, hz) * edge * (1 if kind == ELLIPSOID else 1.21)


@kernel
def _fill(table: Floats, values: NDArray[np.float64]) -> None:
    for i in range(len(table)):
        v = values[i]
        set_solid(table[i], int(v[0]), v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8])


def solids_of(graph: ParseGraph) -> Floats:
    """The table with one row for each of the graph's objects."""
    values = np.empty((len(graph.objects), 9))
    for row, item in zip(values, graph.objects, strict=True):
        graph.vocabulary.require("shape", item.shape)
        shape = graph.vocabulary.shapes[item.shape]
        row[:] = KINDS[shape.solid], shape.rounding, *item.position, *item.half_extents, item.yaw_rad
    table = np.empty((len(values), COLUMNS), np.float32)
    _fill(table, values)
    return table


@device
def triple(row: Floats, column: int) -> Vec:
    """Three consecutive numbers, the same in every lane."""
    return vec(row[column], row[column + 1], row[column + 2])


@device
def unit(v: Vec) -> Vec:
    return v * (1 / sqrt(dot(v, v) + 1e-30))


@device
def to_local(solid: Floats, v: Vec) -> Vec:
    """Turn a world vector into the solid's own axes."""
    return vec(v.x * solid[COS] + v.y * solid[SIN], v.y * solid[COS] - v.x * solid[SIN], v.z)


@device
def to_world(solid: Floats, v: Vec) -> Vec:
    return vec(v.x * solid[COS] - v.y * solid[SIN], v.y * solid[COS] + v.x * solid[SIN], v.z)


@device
def from_core(kind: float, rounding: float, p: Vec) -> tuple[Vec, Vec]:
    """The offset to `p` from the unit solid's core, in units of `rounding`, and the outward direction at `p`.

    Their dot product is 1 on the surface and less inside. An edge's profile is the superellipse x^3 + y^3 = 1, which
    leaves the flat faces with no jump in curvature, as a subdivided mesh does.
    """
    if kind == ELLIPSOID:
        return p, p
    core, scale = 1 - lanes(rounding), 1 / lanes(rounding)
    size = maximum(abs(p) - core, 0) * scale
    offset = copysign(size, p)
    if kind == CYLINDER:
        radius = sqrt(p.x * p.x + p.y * p.y + 1e-20)
        radial = maximum(radius - core, 0) * scale
        share = radial / radius
        size, offset = vec(radial, radial, size.z), vec(p.x * share, p.y * share, offset.z)
    return offset, offset * size


@device
def normal_at(solid: Floats, point: Vec) -> Vec:
    """The outward unit normal at a world point on the solid."""
    scale = triple(solid, INVERSE_HALF)
    _, outward = from_core(solid[KIND], solid[ROUNDING], to_local(solid, point - triple(solid, CENTRE)) * scale)
    return unit(to_world(solid, outward * scale))


@inlined
def intersect(solid: Floats, origin: Vec, direction: Vec, limit: Lanes) -> Lanes:
    """The multiple of `direction` at which each ray enters the solid: 0 from inside, `MISS` if not before `limit`."""
    scale = triple(solid, INVERSE_HALF)
    o = to_local(solid, origin - triple(solid, CENTRE)) * scale
    return intersect_unit(solid[KIND], solid[ROUNDING], o, to_local(solid, direction) * scale, limit)


@device
def _roots(o: Vec, d: Vec) -> tuple[Lanes, Lanes, Mask]:
    """Where rays enter and leave the unit sphere, in the form that stays exact far from it."""
    inverse = 1 / (dot(d, d) + 1e-20)
    middle = -dot(o, d) * inverse
    closest = o + d * middle
    inside = 1 - dot(closest, closest)
    half = sqrt(maximum(inside, 0) * inverse)
    return middle - half, middle + half, inside > 0


@inlined
def intersect_unit(kind: float, rounding: float, o: Vec, d: Vec, limit: Lanes) -> Lanes:
    """`intersect` for the solid that fills [-1, 1]^3.

    The ray first enters the sharp-edged solid. The level function of `from_core` is convex along a ray, so from there
    Newton's method approaches the rounded surface from outside, and a slope that turns upward proves a miss.
    """
    if kind == ELLIPSOID:
        near, far, hit = _roots(o, d)
        return where(hit & (far > 0) & (near < limit), maximum(near, 0), MISS)
    inverse = 1 / copysign(maximum(abs(d), 1e-12), d)
    middle, half = -o * inverse, abs(inverse)
    enter, leave = middle - half, middle + half
    if kind == BOX:
        near, far = maximum(enter.x, enter.y), minimum(leave.x, leave.y)
    else:
        near, far, hit = _roots(vec(o.x, o.y, 0), vec(d.x, d.y, 0))
        far = where(hit, far, -1)
    t, far = maximum(maximum(near, enter.z), 0), minimum(minimum(far, leave.z), limit)
    hit = t < far
    moving = hit
    for _ in range(16):
        if not some(moving):
            break
        offset, outward = from_core(kind, rounding, o + d * t)
        excess = dot(offset, outward) - 1
        moving &= excess * rounding > 3 * _TOLERANCE
        t = where(moving, t + excess * rounding / maximum(-3 * dot(outward, d), 1e-20), t)
        hit &= t < far
        moving &= hit
    return where(hit, t, MISS)
