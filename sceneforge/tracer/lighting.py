"""Direct light: what arrives at a point from each lamp, and how much of the lamp the solids hide."""

import math

from sceneforge.scene.compiled import device, inlined
from sceneforge.scene.lanes import (
    WIDTH,
    Lanes,
    Mask,
    Vec,
    dot,
    lanes,
    load,
    maximum,
    minimum,
    some,
    sqrt,
    store,
    vec,
    where,
)
from sceneforge.scene.solids import (
    CENTRE,
    INVERSE_HALF,
    KIND,
    MISS,
    RADIUS,
    ROUNDING,
    Floats,
    intersect,
    intersect_unit,
    to_local,
    triple,
)
from sceneforge.tracer.culling import list_nearby
from sceneforge.tracer.stage import AREA, AXIS, CACHE_SHADOW_SAMPLES, INTENSITY, POSITION, REACH, Scratch, Stage

# Where `illuminate` takes shadows from: many rays; many rays spread over `scratch.footprint`, against the listed
# suspects only; a few rays; or `scratch.visible` as the caller has filled it.
FINE, SUSPECTED, COARSE, KNOWN = range(4)
# The rows of `scratch.incident[level, light]`: the direction takes three.
TOWARDS, STRENGTH, SOLID_ANGLE = 0, 3, 4


@device
def load_vec(rows: Floats, row: int) -> Vec:
    return vec(load(rows, row * WIDTH), load(rows, (row + 1) * WIDTH), load(rows, (row + 2) * WIDTH))


@device
def store_vec(rows: Floats, row: int, v: Vec) -> None:
    store(rows, row * WIDTH, v.x)
    store(rows, (row + 1) * WIDTH, v.y)
    store(rows, (row + 2) * WIDTH, v.z)


@inlined
def cone_against(solid: Floats, origin: Vec, axis: Vec, width: Lanes, spread: Lanes, limit: Lanes) -> tuple[Mask, Mask]:
    """Whether some ray of a narrow cone may hit the solid before `limit`, and whether all of them surely do.

    The cone's radius is `width` plus `spread` times the distance. Its axis is tried against the bounding sphere, and
    then against the solid grown and shrunk by that radius.
    """
    offset, radius = origin - triple(solid, CENTRE), solid[RADIUS]
    along = -dot(offset, axis)
    width += (along + radius) * spread
    maybe = (dot(offset, offset) - along * along < (radius + width) * (radius + width)) & (along + radius + width > 0)
    maybe &= limit > 0
    if not some(maybe):
        return maybe, maybe
    kind, rounding, scale = solid[KIND], solid[ROUNDING], triple(solid, INVERSE_HALF)
    margin = maximum(width, 0) * maximum(maximum(scale.x, scale.y), scale.z)
    o, d = to_local(solid, offset) * scale, to_local(solid, axis) * scale
    grown, shrunk = 1 / (1 + margin), 1 / maximum(1 - margin, 1e-3)
    maybe = intersect_unit(kind, rounding, o * grown, d * grown, where(maybe, limit, 0)) < MISS
    deep = maybe & (margin < 1)
    if not some(deep):
        return maybe, deep
    return maybe, intersect_unit(kind, rounding, o * shrunk, d * shrunk, where(deep, limit, 0)) < MISS


@device
def list_suspects(stage: Stage, scratch: Scratch, p: Vec, width: Lanes) -> int:
    """List, for `SUSPECTED` shadows, the solids that may shade any point within `width` of `p`. Returns how many."""
    total = 0
    for light in range(stage.light_count):
        offset, found = triple(stage.lights[light], POSITION) - p, 0
        distance = sqrt(dot(offset, offset))
        towards, spread = offset / distance, stage.lights[light, REACH] / distance
        for i in range(list_nearby(stage, scratch, p, towards, width, spread, distance)):
            k = scratch.nearby[i]
            if some(cone_against(stage.solids[k], p, towards, width, spread, distance)[0]):
                scratch.suspects[light, found] = k
                found += 1
        scratch.suspect_count[light] = found
        total += found
    return total


@device
def _visibility(
    stage: Stage, scratch: Scratch, light: int, p: Vec, towards: Vec, limit: Lanes, own: int, mode: int
) -> Lanes:
    """The share of the light that `p` sees, where `limit`, its distance, is not 0. Only a penumbra costs rays."""
    spread, blockers = stage.lights[light, REACH] / maximum(limit, 1e-3), 0
    across, down = vec(0, 0, 0), vec(0, 0, 0)
    if mode == SUSPECTED:
        across, down = load_vec(scratch.footprint, 0), load_vec(scratch.footprint, 3)
    width = sqrt(dot(down, down)) * 0.6
    listed = mode == SUSPECTED
    count = scratch.suspect_count[light] if listed else list_nearby(stage, scratch, p, towards, width, spread, limit)
    for i in range(count):
        k = scratch.suspects[light, i] if listed else scratch.nearby[i]
        if k != own:
            maybe, surely = cone_against(stage.solids[k], p, towards, width, spread, limit)
            if some(maybe):
                limit = where(surely, 0, limit)
                if some(maybe & ~surely):
                    scratch.blockers[blockers] = k
                    blockers += 1
    lit = where(limit > 0, 1, 0)
    if blockers == 0:
        return lit
    first, samples = (0, CACHE_SHADOW_SAMPLES) if mode == COARSE else (CACHE_SHADOW_SAMPLES, stage.shadow_samples)
    total = lanes(0)
    for sample in range(first, first + samples):
        x, y = stage.pixel_points[(sample - first) % stage.pixel_samples]
        origin = p + across * x + down * y
        ray, clear = triple(stage.light_points[light, sample], 0) - origin, lit
        for i in range(blockers):
            clear = where(intersect(stage.solids[scratch.blockers[i]], origin, ray, clear) < MISS, 0, clear)
        total += clear
    return total * (1 / samples)


@device
def soft_cosine(cosine: Lanes, solid_angle: Lanes) -> Lanes:
    """The mean clamped cosine over a lamp, which sets gradually behind a surface's horizon."""
    half = sqrt(solid_angle) * 0.5 + 1e-6
    risen = minimum(maximum(cosine + half, 0), 2 * half)
    return maximum(cosine, risen * risen / (4 * half) - where(risen < 2 * half, 0, 1))


@device
def illuminate(stage: Stage, scratch: Scratch, p: Vec, normal: Vec, wanted: Mask, own: int, mode: int) -> Vec:
    """The direct irradiance at `p` on solid `own` (-1 is the ground), in the `wanted` lanes.

    Each light's direction, strength and size are left in `scratch.incident[mode == KNOWN]` for the glossy lobes,
    and its visibility in `scratch.visible`.
    """
    irradiance = vec(0, 0, 0)
    for index in range(stage.light_count):
        light, incident = stage.lights[index], scratch.incident[int(mode == KNOWN), index]
        offset = triple(light, POSITION) - p
        squared = dot(offset, offset) + 1e-12
        distance = sqrt(squared)
        towards = offset * (1 / distance)
        strength = maximum(dot(towards, triple(light, AXIS)), 0) / (squared + lanes(light[AREA]) * (1 / math.pi))
        solid_angle, cosine = strength * light[AREA], dot(normal, towards)
        if mode == SUSPECTED and scratch.suspect_count[index] == 0:
            store(scratch.visible, index * WIDTH, 1)
        elif mode != KNOWN:
            # A pixel's normals vary, so its shadow is wanted a little past the mean normal's horizon.
            limit = where(wanted & (strength > 0) & (cosine > -0.5), distance, 0)
            store(scratch.visible, index * WIDTH, _visibility(stage, scratch, index, p, towards, limit, own, mode))
        strength *= load(scratch.visible, index * WIDTH)
        store_vec(incident, TOWARDS, towards)
        store(incident, STRENGTH * WIDTH, strength)
        store(incident, SOLID_ANGLE * WIDTH, solid_angle)
        if some(cosine * abs(cosine) < solid_angle * 0.25):
            cosine = soft_cosine(cosine, solid_angle)
        irradiance += triple(light, INTENSITY) * (strength * cosine)
    return irradiance
