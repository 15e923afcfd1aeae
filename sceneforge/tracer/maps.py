"""The layout of the light cache: which texel stands for which point of the ground or of a solid.

The cache is one array. The ground has a map of indirect irradiance, and two twice as fine of its direct irradiance and
its whole radiance; all are densest round the camera's target. A solid has stacks of six square faces.
"""

from sceneforge.scene.compiled import device, inlined
from sceneforge.scene.ground import ground_coordinates, ground_surface
from sceneforge.scene.lanes import Lanes, Vec, copysign, floor, gather_texels, lanes, maximum, minimum, vec, where
from sceneforge.scene.solids import (
    CENTRE,
    HALF,
    INVERSE_HALF,
    KIND,
    ROUNDING,
    Floats,
    from_core,
    intersect_unit,
    to_local,
    to_world,
    triple,
    unit,
)
from sceneforge.tracer.stage import Stage

# Out to each of these distances, in camera distances, a ground map spends this share of its side.
_NEAR, _MIDDLE, _FAR = 0.46, 0.85, 3.6
_NEAR_SHARE, _MIDDLE_SHARE = 0.75, 0.86
_NEAR_RATE, _MIDDLE_RATE = _NEAR_SHARE / _NEAR, (_MIDDLE_SHARE - _NEAR_SHARE) / (_MIDDLE - _NEAR)
_FAR_RATE = (1 - _MIDDLE_SHARE) / (_FAR - _MIDDLE)
# Faces are projected onto the solid inflated by this much, so that a rounded edge gets texels of its own.
_INFLATION = 0.35


@device
def _to_ground_map(x: Lanes) -> Lanes:
    size = abs(x)
    share = minimum(size * _NEAR_RATE, _NEAR_SHARE + (size - _NEAR) * _MIDDLE_RATE)
    return copysign(minimum(share, _MIDDLE_SHARE + (size - _MIDDLE) * _FAR_RATE), x)


@device
def _from_ground_map(x: Lanes) -> Lanes:
    share = abs(x)
    size = maximum(share * (1 / _NEAR_RATE), _NEAR + (share - _NEAR_SHARE) * (1 / _MIDDLE_RATE))
    return copysign(maximum(size, _MIDDLE + (share - _MIDDLE_SHARE) * (1 / _FAR_RATE)), x)


@device
def ground_address(stage: Stage, point: Vec) -> tuple[Lanes, Lanes]:
    """Where a point of the ground lies in its maps, each coordinate from -1 to 1."""
    along, across = ground_coordinates(stage.sheet, point)
    scale = 1 / lanes(stage.focus[2])
    return _to_ground_map((across - stage.focus[1]) * scale), _to_ground_map((along - stage.focus[0]) * scale)


@device
def ground_texel(stage: Stage, x: Lanes, y: Lanes) -> tuple[Vec, Vec]:
    """The point and normal at an address of the ground's maps."""
    scale = stage.focus[2]
    return ground_surface(
        stage.sheet, _from_ground_map(y) * scale + stage.focus[0], _from_ground_map(x) * scale + stage.focus[1]
    )


@device
def solid_address(solid: Floats, point: Vec) -> tuple[Lanes, Lanes, Lanes]:
    """Where a point of a solid lies in its maps: two coordinates from -1 to 1, and the face."""
    p = to_local(solid, point - triple(solid, CENTRE)) * triple(solid, INVERSE_HALF)
    p += from_core(solid[KIND], solid[ROUNDING], p)[0] * _INFLATION
    size = abs(p)
    on_z = size.z >= maximum(size.x, size.y)
    on_y = ~on_z & (size.y >= size.x)
    q = where(on_z, p, where(on_y, vec(p.z, p.x, p.y), vec(p.y, p.z, p.x)))
    scale = 1 / abs(q.z)
    return q.x * scale, q.y * scale, where(on_z, 4, where(on_y, 2, 0)) + where(q.z < 0, 1, 0)


@device
def solid_texel(solid: Floats, x: Lanes, y: Lanes, face: int) -> tuple[Vec, Vec]:
    """The point and normal at an address of a solid's maps."""
    z = 1 - 2 * (face & 1)
    outer = vec(z, x, y) if face < 2 else vec(y, z, x) if face < 4 else vec(x, y, z)
    rounding = (solid[ROUNDING] + _INFLATION) / (1 + _INFLATION)
    outer *= 2 - intersect_unit(solid[KIND], rounding, outer * 2, -outer, lanes(2))
    offset, normal = from_core(solid[KIND], rounding, outer)
    p = (outer * (1 + _INFLATION) - offset * _INFLATION) * triple(solid, HALF)
    return to_world(solid, p) + triple(solid, CENTRE), unit(to_world(solid, normal * triple(solid, INVERSE_HALF)))


@device
def solid_map(stage: Stage, k: int, index: int) -> int:
    """Where map `index` of object `k` starts in the cache."""
    return stage.map_start[k] + 4 * 6 * stage.map_side[k] * stage.map_side[k] * index


@inlined
def read_map(cache: Floats, start: int, side: int, x: Lanes, y: Lanes, face: Lanes, smooth: bool) -> Vec:
    """A map's value: interpolated if `smooth`, else the nearest texel's. Any address is safe, NaN too."""
    last = lanes(side - 1)
    column = minimum(maximum((x + 1) * 0.5, 0), 0.9999) * last
    row = minimum(maximum((y + 1) * 0.5, 0), 0.9999) * last
    if not smooth:
        return gather_texels(cache, start, (face * side + floor(row + 0.5)) * side + floor(column + 0.5))
    left, top = floor(column), floor(row)
    offset = (face * side + top) * side + left
    a, b = gather_texels(cache, start, offset), gather_texels(cache, start + 4, offset)
    c, d = gather_texels(cache, start + 4 * side, offset), gather_texels(cache, start + 4 * side + 4, offset)
    upper, lower = a + (b - a) * (column - left), c + (d - c) * (column - left)
    return upper + (lower - upper) * (row - top)
