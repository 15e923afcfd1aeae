"""The camera's pass. Coverage and glints are sampled many times a pixel; shadows and the cache once a surface."""

import math

from sceneforge.scene.compiled import device
from sceneforge.scene.coverage import (
    ACROSS,
    DOWN,
    EYE,
    camera_ray,
    packet_pixels,
)
from sceneforge.scene.ground import ground_coordinates, ground_surface, hit_ground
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
from sceneforge.scene.solids import MISS, Floats, intersect, normal_at, triple, unit
from sceneforge.tracer.bounce import AFTER_MIRROR, incoming
from sceneforge.tracer.lighting import FINE, SUSPECTED, cone_against, illuminate, load_vec, store_vec
from sceneforge.tracer.maps import ground_address, read_map, solid_address, solid_map
from sceneforge.tracer.materials import SHARP, layers, lobe_alphas, lobe_tint, reflect, reflect_lights, tangents
from sceneforge.tracer.patterns import FILTER_SIGMA_PX
from sceneforge.tracer.stage import ALBEDO, LOBE_ALPHA, LOBE_MAPS, LOBE_WEIGHT, LOBES, METALLIC, Scratch, Stage

# The rows of `scratch.samples[s]`. The owner is an object's index, GROUND or SKY.
POINT, NORMAL, OWNER = 0, 3, 6
GROUND, SKY = -1, -2
FILTER_REACH_PX = 1.5
_AGREEMENT = 1.25


@device
def pixel_angle(stage: Stage) -> Lanes:
    """The angle that a pixel spans at the image's centre; it spans less elsewhere."""
    return sqrt(dot(triple(stage.camera, ACROSS), triple(stage.camera, ACROSS)))


@device
def _footprint(stage: Stage, p: Vec, normal: Vec, pixels: Lanes) -> tuple[Vec, Vec]:
    """The steps along a surface that move its image by `pixels`, across and down."""
    ray = p - triple(stage.camera, EYE)
    distance = sqrt(dot(ray, ray))
    slant = ray * (1 / minimum(dot(ray, normal), -0.2 * distance - 1e-12))
    across, down = triple(stage.camera, ACROSS) * (distance * pixels), triple(stage.camera, DOWN) * (distance * pixels)
    return across - slant * dot(across, normal), down - slant * dot(down, normal)


@device
def shade_ground(stage: Stage, scratch: Scratch, cache: Floats, point: Vec, share: Lanes, shadows: int) -> Vec:
    """The ground's radiance, in the pixels of which it has a `share`."""
    wanted = share > 0
    along, across = ground_coordinates(stage.sheet, point)
    p, normal = ground_surface(stage.sheet, where(wanted, along, 0), where(wanted, across, 0))
    x, y = ground_address(stage, p)
    if shadows == SUSPECTED:
        # A pixel that an object shares keeps its shadow rays together, or some would start inside the object.
        across_step, down_step = _footprint(stage, p, normal, where(share > 0.99, 1, 0))
        store_vec(scratch.footprint, 0, across_step)
        store_vec(scratch.footprint, 3, down_step)
    light = illuminate(stage, scratch, p, normal, wanted, GROUND, shadows)
    light += read_map(cache, 0, stage.ground_side, x, y, lanes(0), True)
    return light * triple(stage.ground_albedo, 0) * (1 / math.pi)


@device
def _slope_spread(stage: Stage, k: int, p: Vec, frame: tuple[Vec, Vec, Vec], pixels: float) -> Vec:
    """The covariance of the normal's slope under a Gaussian footprint of `pixels` on the image."""
    tangent, bitangent, normal = frame
    spread = vec(0, 0, 0)
    for step in _footprint(stage, p, normal, lanes(pixels)):
        turned = normal_at(stage.solids[k], p + step)
        x, y = dot(turned, tangent), dot(turned, bitangent)
        spread += vec(x * x, x * y, y * y)
    return spread


@device
def _shade_sample(
    stage: Stage, scratch: Scratch, cache: Floats, k: int, sample: int, wanted: Mask, pixels: float
) -> Vec:
    """The direct light and the sharp reflections of one camera ray on object `k`."""
    surface, p, normal = (
        stage.surfaces[k],
        load_vec(scratch.samples[sample], POINT),
        load_vec(scratch.samples[sample], NORMAL),
    )
    tangent, bitangent = tangents(stage.solids[k], p, normal)
    frame, view = (tangent, bitangent, normal), unit(triple(stage.camera, EYE) - p)
    light = reflect_lights(stage, scratch, surface, view, frame, _slope_spread(stage, k, p, frame, pixels))
    for lobe in range(LOBES):
        if surface[LOBE_WEIGHT + lobe] > 0 and surface[LOBE_ALPHA + lobe] <= SHARP:
            # The pixel's own sample points serve for the lobe too. Each pixel turns them, or reflections would ghost.
            along, across = lobe_alphas(surface, lobe)
            u, v = stage.pixel_points[sample, 0] / FILTER_SIGMA_PX, stage.pixel_points[sample, 1] / FILTER_SIGMA_PX
            cos, sin = load(stage.lane_turns, 0), load(stage.lane_turns, WIDTH)
            x, y = cos * u - sin * v, sin * u + cos * v
            direction = reflect(-view, unit(normal + tangent * (y * along) + bitangent * (x * across)))
            tint = lobe_tint(surface, lobe, layers(surface, maximum(dot(normal, view), 1e-3))[0])
            light += tint * incoming(stage, scratch, cache, p, direction, wanted, k, AFTER_MIRROR)
    return where(wanted, light, 0)


@device
def _shade_object(stage: Stage, scratch: Scratch, cache: Floats, k: int) -> Vec:
    """Object `k`'s part of the packet's pixels, summed over their samples."""
    solid, surface, samples = stage.solids[k], stage.surfaces[k], stage.pixel_samples
    hits, p, normal = lanes(0), vec(0, 0, 0), vec(0, 0, 0)
    for s in range(samples):
        rows = scratch.samples[s]
        mine, point = load(rows, OWNER * WIDTH) == k, load_vec(rows, POINT)
        if some(mine):
            outward = normal_at(solid, point)
            store_vec(rows, NORMAL, outward)
            hits, p, normal = hits + where(mine, 1, 0), p + where(mine, point, 0), normal + where(mine, outward, 0)
    wanted = hits > 0
    if not some(wanted):
        return vec(0, 0, 0)
    gentle = not some(dot(normal, normal) < 0.997 * samples * samples)
    p, normal = p * (1 / maximum(hits, 1)), unit(normal)
    illuminate(stage, scratch, p, normal, wanted, k, FINE)

    x, y, face = solid_address(solid, p)
    coat, sheen, diffuse = layers(surface, maximum(dot(normal, unit(triple(stage.camera, EYE) - p)), 1e-3))
    light, glints = vec(0, 0, 0), surface[METALLIC] > 0
    if surface[METALLIC] < 1:
        ambient = read_map(cache, solid_map(stage, k, stage.front), stage.map_side[k], x, y, face, True)
        light = ambient * triple(surface, ALBEDO) * ((diffuse + sheen) * (1 / math.pi))
    for lobe in range(LOBES):
        if surface[LOBE_WEIGHT + lobe] > 0:
            if surface[LOBE_ALPHA + lobe] <= SHARP:
                glints = True
            else:
                gloss = read_map(cache, solid_map(stage, k, LOBE_MAPS + lobe), stage.map_side[k], x, y, face, True)
                light += gloss * lobe_tint(surface, lobe, coat)
    light = where(wanted, light * hits, 0)

    if not glints:
        store_vec(scratch.samples[samples], POINT, p)
        store_vec(scratch.samples[samples], NORMAL, normal)
        return light + _shade_sample(stage, scratch, cache, k, samples, wanted, FILTER_SIGMA_PX) * hits
    # Where the surface bends gently, a quarter of the samples will do if they agree.
    few = max(samples // 16, 1) * 4 if gentle else samples
    total, low, high = vec(0, 0, 0), lanes(MISS), lanes(0)
    for s in range(samples):
        if s == few and not some(high > low * _AGREEMENT + 0.01):
            return light + total * (samples / few)
        mine = load(scratch.samples[s], OWNER * WIDTH) == k
        if some(mine):
            shot = _shade_sample(stage, scratch, cache, k, s, mine, 0.5 / math.sqrt(samples))
            total, brightness = total + shot, shot.x + shot.y + shot.z
            low, high = minimum(low, brightness), maximum(high, brightness)
    return light + total


@device
def shade_packet(
    stage: Stage, scratch: Scratch, cache: Floats, left: int, top: int, in_tile: int, shadows: int, horizon: bool
) -> Vec:
    """The radiance of one packet of pixels, which only the first `in_tile` objects of `scratch.in_tile` can cover."""
    column, row = packet_pixels(left, top)
    eye, ray, in_view = triple(stage.camera, EYE), camera_ray(stage.camera, column, row), 0
    t = hit_ground(stage.sheet, eye, ray)
    for i in range(in_tile):
        solid, spread = stage.solids[scratch.in_tile[i]], pixel_angle(stage) * FILTER_REACH_PX
        if some(cone_against(solid, eye, unit(ray), lanes(0), spread, lanes(MISS))[0]):
            scratch.in_view[in_view] = scratch.in_tile[i]
            in_view += 1
    samples, hits, light = 1, where(t < MISS, 1, 0), vec(0, 0, 0)
    p, sky = eye + ray * t, 1 - hits
    if in_view > 0 or horizon:
        samples, hits, sky, p = stage.pixel_samples, lanes(0), lanes(0), vec(0, 0, 0)
        for s in range(samples):
            ray = camera_ray(stage.camera, column + stage.pixel_points[s, 0], row + stage.pixel_points[s, 1])
            t = hit_ground(stage.sheet, eye, ray)
            owner = where(t < MISS, GROUND, SKY)
            for i in range(in_view):
                nearer = intersect(stage.solids[scratch.in_view[i]], eye, ray, t)
                t, owner = minimum(nearer, t), where(nearer < MISS, scratch.in_view[i], owner)
            point = eye + ray * where(t < MISS, t, 0)
            store_vec(scratch.samples[s], POINT, point)
            store(scratch.samples[s], OWNER * WIDTH, owner)
            hits, sky = hits + where(owner == GROUND, 1, 0), sky + where(owner == SKY, 1, 0)
            p += where(owner == GROUND, point, 0)
        p *= 1 / maximum(hits, 1)
        for i in range(in_view):
            light += _shade_object(stage, scratch, cache, scratch.in_view[i])
    if some(hits > 0):
        light += shade_ground(stage, scratch, cache, p, hits * (1 / samples), shadows) * hits
    return (light + triple(stage.sky, 0) * sky) * (1 / samples)
