"""Direct light: what arrives at a point from each lamp, and how much of the lamp the solids hide."""

import math

from sceneforge.scene.compiled import device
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
from sceneforge.tracer.stage import AREA, AXIS, CACHE_SHADOW_SAMPLES, INTENSITY, POSITION, REACH, Scratch, Stage

# Where `illuminate` takes shadows from: many rays, a few, or `scratch.visible` as the caller has filled it.
FINE, COARSE, KNOWN = range(3)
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


@device
def cone_against(solid: Floats, origin: Vec, axis: Vec, spread: Lanes, limit: Lanes) -> tuple[Mask, Mask]:
    """Whether some ray of a narrow cone may hit the solid before `limit`, and whether all of them surely do.

    The cone's axis is tried against the solid grown, then shrunk, by the cone's radius there.
    """
    offset, scale = origin - triple(solid, CENTRE), triple(solid, INVERSE_HALF)
    margin = maximum(solid[RADIUS] - dot(offset, axis), 0) * spread * maximum(maximum(scale.x, scale.y), scale.z)
    o, d = to_local(solid, offset) * scale, to_local(solid, axis) * scale
    grown, shrunk = 1 / (1 + margin), 1 / maximum(1 - margin, 1e-3)
    maybe = intersect_unit(solid[KIND], solid[ROUNDING], o * grown, d * grown, limit) < MISS
    if not some(maybe):
        return maybe, maybe
    return maybe, intersect_unit(
        solid[KIND], solid[ROUNDING], o * shrunk, d * shrunk, where(margin < 1, limit, 0)
    ) < MISS


@device
def _visibility(
    stage: Stage, scratch: Scratch, light: int, p: Vec, towards: Vec, limit: Lanes, own: int, mode: int
) -> Lanes:
    """The share of the light that `p` sees, where `limit`, its distance, is not 0. Only a penumbra costs rays."""
    spread, blockers = stage.lights[light, REACH] / maximum(limit, 1e-3), 0
    for k in range(stage.objects):
        solid = stage.solids[k]
        centre, radius = triple(solid, CENTRE) - p, solid[RADIUS]
        along = dot(centre, towards)
        bound = radius + (along + radius) * spread
        near = (dot(centre, centre) - along * along < bound * bound) & (along > -radius) & (limit > 0)
        if some(near) and k != own:
            maybe, surely = cone_against(solid, p, towards, spread, where(near, limit, 0))
            limit = where(surely, 0, limit)
            if some(maybe & ~surely):
                scratch.blockers[blockers] = k
                blockers += 1
    lit = where(limit > 0, 1, 0)
    if blockers == 0:
        return lit
    first, samples = (CACHE_SHADOW_SAMPLES, stage.shadow_samples) if mode == FINE else (0, CACHE_SHADOW_SAMPLES)
    total = lanes(0)
    for sample in range(first, first + samples):
        ray, clear = triple(stage.light_points[light, sample], 0) - p, lit
        for i in range(blockers):
            clear = where(intersect(stage.solids[scratch.blockers[i]], p, ray, clear) < MISS, 0, clear)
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
        if mode != KNOWN:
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
