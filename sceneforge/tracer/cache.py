"""Filling the light cache. Indirect light varies slowly, so it is gathered at texels and interpolated between them."""

import math

from sceneforge.scene.compiled import device
from sceneforge.scene.coverage import EYE, PACKET_HEIGHT, PACKET_WIDTH, packet_pixels
from sceneforge.scene.ground import HEADER, HEADING_COS, HEADING_SIN
from sceneforge.scene.lanes import Lanes, Vec, dot, lanes, maximum, some, sqrt, store_texels, vec, where
from sceneforge.scene.solids import (
    BOX,
    CENTRE,
    HALF,
    INVERSE_HALF,
    KIND,
    ROUNDING,
    Floats,
    from_core,
    to_local,
    to_world,
    triple,
    unit,
)
from sceneforge.tracer.bounce import AFTER_DIFFUSE, AFTER_GLOSS, incoming
from sceneforge.tracer.culling import list_nearby
from sceneforge.tracer.lighting import COARSE, illuminate, load_vec
from sceneforge.tracer.maps import ground_texel, read_map, solid_map, solid_texel
from sceneforge.tracer.materials import SHARP, cross, lobe_alphas, reflect, tangents, unmasked, visible_facet
from sceneforge.tracer.patterns import GOLDEN_ANGLE
from sceneforge.tracer.stage import (
    COAT,
    LOBE_ALPHA,
    LOBE_MAPS,
    LOBE_WEIGHT,
    LOBES,
    METALLIC,
    SHADOW_MAPS,
    Scratch,
    Stage,
)

# The steps that fill the cache. Each reads only what earlier ones wrote, so threads may share a step in any way.
GROUND_DIRECT, GROUND_INDIRECT, GROUND_RADIANCE, SOLID_SHADOWS, SOLID_INDIRECT, SOLID_GLOSS = range(6)

_TURN_COS, _TURN_SIN = math.cos(GOLDEN_ANGLE), math.sin(GOLDEN_ANGLE)


@device
def _addresses(left: int, top: int, side: int) -> tuple[Lanes, Lanes]:
    column, row = packet_pixels(left, top)
    return (column - 0.5) * (2 / (side - 1)) - 1, (row - 0.5) * (2 / (side - 1)) - 1


@device
def _irradiance(stage: Stage, scratch: Scratch, cache: Floats, p: Vec, normal: Vec, source: int, rays: int) -> Vec:
    """Indirect irradiance, from rays on a spiral. The ground sends more of them low, where its light comes from."""
    tangent = unit(cross(vec(normal.x * 1e-3 + 0.6e-4, 0.8e-4, 1), normal) + vec(0, 1e-9, 0))
    if source < 0:
        tangent = vec(-stage.sheet[HEADER, HEADING_SIN], stage.sheet[HEADER, HEADING_COS], 0)
    bitangent, total, weights, cos, sin = cross(normal, tangent), vec(0, 0, 0), 0.0, 1.0, 0.0
    for ray in range(rays):
        u = (ray + 0.5) / rays
        up, weight = (u, u) if source < 0 else (math.sqrt(u), 1.0)
        level = math.sqrt(1 - up * up)
        direction = tangent * (level * cos) + bitangent * (level * sin) + normal * up
        total += incoming(stage, scratch, cache, p, direction, p.x == p.x, source, AFTER_DIFFUSE) * weight
        weights += weight
        cos, sin = cos * _TURN_COS - sin * _TURN_SIN, sin * _TURN_COS + cos * _TURN_SIN
    return total * (math.pi / weights)


@device
def _gloss(stage: Stage, scratch: Scratch, cache: Floats, k: int, lobe: int, p: Vec, normal: Vec, rays: int) -> Vec:
    """What one broad white lobe reflects of its surroundings towards the camera."""
    tangent, bitangent = tangents(stage.solids[k], p, normal)
    view = unit(triple(stage.camera, EYE) - p)
    view = unit(vec(dot(view, tangent), dot(view, bitangent), maximum(dot(view, normal), 0.02)))
    along, across = lobe_alphas(stage.surfaces[k], lobe)
    total, cos, sin = vec(0, 0, 0), 1.0, 0.0
    for ray in range(rays):
        out = reflect(-view, visible_facet(view, along, across, (ray + 0.5) / rays, cos, sin))
        direction = tangent * out.x + bitangent * out.y + normal * out.z
        light = incoming(stage, scratch, cache, p, direction, out.z > 0, k, AFTER_GLOSS)
        total += light * unmasked(out.z, stage.surfaces[k, LOBE_ALPHA + lobe])
        cos, sin = cos * _TURN_COS - sin * _TURN_SIN, sin * _TURN_COS + cos * _TURN_SIN
    return total * (1 / rays)


@device
def _uncovered(stage: Stage, scratch: Scratch, p: Vec) -> Vec:
    """Move ground points out from under the solids that stand on them, lest their darkness spread past the rim."""
    for i in range(list_nearby(stage, scratch, p, vec(0, 0, 1), lanes(0), lanes(0), lanes(1))):
        solid = stage.solids[scratch.nearby[i]]
        local = to_local(solid, p + vec(0, 0, 0.01) - triple(solid, CENTRE)) * triple(solid, INVERSE_HALF)
        offset, outward = from_core(solid[KIND], solid[ROUNDING], local)
        covered = dot(offset, outward) < 1
        if some(covered):
            flat = vec(local.x + 1e-4, local.y, 0)
            size = maximum(abs(flat.x), abs(flat.y)) if solid[KIND] == BOX else sqrt(dot(flat, flat))
            shift = flat * maximum((1 - solid[ROUNDING] / 2) / size - 1, 0) * triple(solid, HALF)
            p = where(covered, p + to_world(solid, shift), p)
    return p


@device
def fill_ground(stage: Stage, scratch: Scratch, cache: Floats, step: int, rays: int, part: int, parts: int) -> None:
    """Do one of `parts` shares of a ground step."""
    side = stage.ground_side if step == GROUND_INDIRECT else 2 * stage.ground_side
    for top in range(part * PACKET_HEIGHT, side, parts * PACKET_HEIGHT):
        for left in range(0, side, PACKET_WIDTH):
            x, y = _addresses(left, top, side)
            if step == GROUND_RADIANCE:
                light = read_map(cache, 0, stage.ground_side, x, y, lanes(0), True)
                light += read_map(cache, stage.direct_start, side, x, y, lanes(0), False)
                start, value = stage.radiance_start, light * triple(stage.ground_albedo, 0) * (1 / math.pi)
            else:
                p, normal = ground_texel(stage, x, y)
                p = _uncovered(stage, scratch, p)
                if step == GROUND_DIRECT:
                    start, value = stage.direct_start, illuminate(stage, scratch, p, normal, x == x, -1, COARSE)
                else:
                    start, value = 0, _irradiance(stage, scratch, cache, p, normal, -1, rays)
            store_texels(cache, start + 4 * (top * side + left), side, value)


@device
def _fill_patch(
    stage: Stage, scratch: Scratch, cache: Floats, step: int, rays: int, k: int, face: int, left: int, top: int
) -> None:
    side, surface = stage.map_side[k], stage.surfaces[k]
    x, y = _addresses(left, top, side)
    p, normal = solid_texel(stage.solids[k], x, y, face)
    p = vec(p.x, p.y, maximum(p.z, 0.03 * stage.solids[k, HALF + 2])) + normal * 1e-4
    offset = 4 * ((face * side + top) * side + left)
    seen = some(dot(unit(triple(stage.camera, EYE) - p), normal) > -0.25)
    if step == SOLID_SHADOWS:
        illuminate(stage, scratch, p, normal, x == x, k, COARSE)
        for light in range(0, stage.light_count, 3):
            visible = load_vec(scratch.visible, light)
            store_texels(cache, solid_map(stage, k, SHADOW_MAPS + light // 3) + offset, side, visible)
    elif step == SOLID_INDIRECT:
        # Only other surfaces see the diffuse light of a metal, or of a far side.
        share = rays if seen and surface[METALLIC] < 1 else max(rays // 4, 4)
        light = _irradiance(stage, scratch, cache, p, normal, k, share)
        store_texels(cache, solid_map(stage, k, 1 - stage.front) + offset, side, light)
    elif seen:
        for lobe in range(LOBES):
            if surface[LOBE_WEIGHT + lobe] > 0 and surface[LOBE_ALPHA + lobe] > SHARP:
                light = _gloss(stage, scratch, cache, k, lobe, p, normal, max(rays // 6, 4) if lobe == COAT else rays)
                store_texels(cache, solid_map(stage, k, LOBE_MAPS + lobe) + offset, side, light)


@device
def fill_solids(stage: Stage, scratch: Scratch, cache: Floats, step: int, rays: int, part: int, parts: int) -> None:
    """Do one of `parts` shares of a solid step."""
    turn = 0
    for k in range(stage.objects):
        for face in range(6):
            for top in range(0, stage.map_side[k], PACKET_HEIGHT):
                for left in range(0, stage.map_side[k], PACKET_WIDTH):
                    turn += 1
                    if turn % parts == part:
                        _fill_patch(stage, scratch, cache, step, rays, k, face, left, top)
