"""The light that a reflected ray brings back, read from the light cache where it lands."""

import math

from sceneforge.scene.compiled import device
from sceneforge.scene.ground import hit_ground
from sceneforge.scene.lanes import Lanes, Mask, Vec, dot, greatest, lanes, some, vec, where
from sceneforge.scene.solids import CENTRE, MISS, RADIUS, Floats, intersect, normal_at, triple
from sceneforge.tracer.culling import list_nearby
from sceneforge.tracer.lighting import KNOWN, illuminate, store_vec
from sceneforge.tracer.maps import ground_address, read_map, solid_address, solid_map
from sceneforge.tracer.materials import blurred_highlights, reflect
from sceneforge.tracer.stage import ALBEDO, COAT, LOBE_ALPHA, LOBE_WEIGHT, METALLIC, SHADOW_MAPS, Scratch, Stage

# The least roughness that a ray finds, by the lobe that it left. It smooths caustics, as Cycles' glossy filter does.
AFTER_MIRROR, AFTER_GLOSS, AFTER_DIFFUSE = 0.15, 0.25, 0.48


@device
def _nearest(
    stage: Stage, scratch: Scratch, origin: Vec, direction: Vec, limit: Lanes, own: Lanes
) -> tuple[Lanes, Lanes]:
    """The distance to the first solid before `limit` other than `own`, and its index or -1."""
    owner = lanes(-1)
    for i in range(list_nearby(stage, scratch, origin, direction, lanes(0), lanes(0), limit)):
        k = scratch.nearby[i]
        solid = stage.solids[k]
        centre, radius = triple(solid, CENTRE) - origin, solid[RADIUS]
        along = dot(centre, direction)
        near = (dot(centre, centre) - along * along < radius * radius) & (along > -radius) & (along - radius < limit)
        if some(near & (own != k)):
            t = intersect(solid, origin, direction, where(near & (own != k), limit, 0))
            limit, owner = where(t < MISS, t, limit), where(t < MISS, k, owner)
    return limit, owner


@device
def _leaving(
    stage: Stage, scratch: Scratch, cache: Floats, k: int, p: Vec, view: Vec, blur: float, last: bool
) -> tuple[Vec, Vec, float]:
    """The light that leaves object `k` per unit albedo, its normal, and the share that a mirror ray must add."""
    solid, surface, side, smooth = stage.solids[k], stage.surfaces[k], stage.map_side[k], blur <= AFTER_MIRROR
    normal = normal_at(solid, p)
    x, y, face = solid_address(solid, p)
    for light in range(0, stage.light_count, 3):
        start = solid_map(stage, k, SHADOW_MAPS + light // 3)
        store_vec(scratch.visible, light, read_map(cache, start, side, x, y, face, smooth))
    direct = illuminate(stage, scratch, p, normal, x == x, k, KNOWN)
    ambient = read_map(cache, solid_map(stage, k, stage.front), side, x, y, face, smooth) * (1 / math.pi)
    total, mirrored, weight = (direct * (1 / math.pi) + ambient) * (1 - surface[METALLIC]), 0.0, 0.0
    for lobe in range(COAT):
        # A rough lobe sees a blend of its mirror direction and the whole hemisphere, and masks some of itself.
        roughness = surface[LOBE_ALPHA + lobe]
        kept, alpha = surface[LOBE_WEIGHT + lobe] / (1 + 1.6 * roughness * roughness), max(roughness, blur)
        broad = 1.0 if last else roughness if smooth else alpha
        total, mirrored = total + ambient * (kept * broad), mirrored + kept * (1 - broad)
        weight += surface[LOBE_WEIGHT + lobe]
        if weight > 0 and (lobe == 1 or alpha != max(surface[LOBE_ALPHA + 1], blur)):  # Equal lobes go as one.
            total += blurred_highlights(stage, scratch, view, normal, alpha) * weight
            weight = 0.0
    return total, normal, mirrored


@device
def incoming(
    stage: Stage, scratch: Scratch, cache: Floats, origin: Vec, direction: Vec, wanted: Mask, source: int, blur: float
) -> Vec:
    """The radiance that unit rays from object `source` (-1 is the ground) find, the lights themselves left out."""
    total, carried, own = vec(0, 0, 0), vec(1, 1, 1), lanes(source)
    hits = stage.mirror_bounces if blur <= AFTER_MIRROR else 2
    for hit in range(hits):
        limit = where(wanted, hit_ground(stage.sheet, origin, direction), -MISS)
        t, owner = _nearest(stage, scratch, origin, direction, limit, own)
        p, on_ground = origin + direction * t, wanted & (owner < 0) & (t < MISS)
        found = where(wanted & (t >= MISS), triple(stage.sky, 0), 0)
        if some(on_ground):
            x, y = ground_address(stage, p)
            ground = read_map(cache, stage.radiance_start, 2 * stage.ground_side, x, y, lanes(0), blur <= AFTER_MIRROR)
            found = where(on_ground, ground, found)
        passed, pending = vec(0, 0, 0), owner
        while some(pending >= 0):
            k = int(greatest(pending))
            light, normal, mirrored = _leaving(stage, scratch, cache, k, p, -direction, blur, hit == hits - 1)
            here, albedo = pending == k, triple(stage.surfaces[k], ALBEDO)
            found, passed = where(here, light * albedo, found), where(here, albedo * mirrored, passed)
            direction, pending = where(here, reflect(direction, normal), direction), where(here, -1, pending)
        total += carried * found
        carried *= passed
        origin, own, wanted = p, owner, carried.x + carried.y + carried.z > 0.01
        if not some(wanted):
            break
    return total
