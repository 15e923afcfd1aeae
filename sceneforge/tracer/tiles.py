"""The image in square tiles. One packet of probes finds what can matter in a tile; open floor is interpolated."""

from sceneforge.scene.compiled import device
from sceneforge.scene.coverage import EYE, PACKET_HEIGHT, PACKET_WIDTH, camera_ray, packet_pixels, screen_box
from sceneforge.scene.ground import ground_coordinates, ground_surface, hit_ground
from sceneforge.scene.lanes import Lanes, Vec, dot, lane, lanes, maximum, some, store_texels, vec
from sceneforge.scene.solids import MISS, Floats, triple, unit
from sceneforge.tracer.lighting import FINE, SUSPECTED, cone_against, list_suspects
from sceneforge.tracer.pixels import FILTER_REACH_PX, pixel_angle, shade_ground, shade_packet
from sceneforge.tracer.stage import Scratch, Stage

TILE = 16
_PROBE_STEP_PX = TILE / 3  # Four probes a side, so neighbouring tiles share their border.
_PROBE_REACH_PX = _PROBE_STEP_PX * 0.71
_ROUGHNESS = 0.004  # The largest third difference of the probes, relative to their value, that counts as smooth.


@device
def _is_smooth(probes: Lanes) -> bool:
    for i in range(4):
        for first, step in ((i, 4), (4 * i, 1)):
            a, b = lane(probes, first), lane(probes, first + step)
            c, d = lane(probes, first + 2 * step), lane(probes, first + 3 * step)
            if abs(a - 3 * b + 3 * c - d) > _ROUGHNESS * (b + c):
                return False
    return True


@device
def _cubic(a: Vec, b: Vec, c: Vec, d: Vec, t: Lanes) -> Vec:
    """The cubic through four values at t = 0, 1, 2 and 3."""
    return (d * (t - 2) * t * (t - 1) - a * ((t - 1) * (t - 2) * (t - 3))) * (1 / 6) + (b * (t - 2) - c * (t - 1)) * (
        t * (t - 3) * 0.5
    )


@device
def _probe(probes: Vec, i: int) -> Vec:
    return vec(lane(probes.x, i), lane(probes.y, i), lane(probes.z, i))


@device
def _across(probes: Vec, row: int, t: Lanes) -> Vec:
    i = 4 * row
    return _cubic(_probe(probes, i), _probe(probes, i + 1), _probe(probes, i + 2), _probe(probes, i + 3), t)


@device
def _interpolate(probes: Vec, film: Floats, start: int) -> None:
    columns = film.shape[1]
    for x in range(0, TILE, PACKET_WIDTH):
        t = packet_pixels(x, 0)[0] * (1 / _PROBE_STEP_PX)
        a, b, c, d = _across(probes, 0, t), _across(probes, 1, t), _across(probes, 2, t), _across(probes, 3, t)
        for y in range(0, TILE, PACKET_HEIGHT):
            value = _cubic(a, b, c, d, packet_pixels(x, y)[1] * (1 / _PROBE_STEP_PX))
            store_texels(film, 4 * (start + y * columns + x), columns, maximum(value, 0))


@device
def _shade_tile(stage: Stage, scratch: Scratch, cache: Floats, film: Floats, start: int, left: int, top: int) -> None:
    column, row = packet_pixels(0, 0)
    column, row = (column - 0.5) * _PROBE_STEP_PX + left, (row - 0.5) * _PROBE_STEP_PX + top
    eye, ray, in_tile = triple(stage.camera, EYE), unit(camera_ray(stage.camera, column, row)), 0
    spread = pixel_angle(stage) * (_PROBE_REACH_PX + FILTER_REACH_PX / 2)
    for k in range(stage.objects):
        x0, y0, x1, y1 = scratch.boxes[k]
        near = x0 - 2 < left + TILE and left < x1 + 2 and y0 - 2 < top + TILE and top < y1 + 2
        if near and some(cone_against(stage.solids[k], eye, ray, lanes(0), spread, lanes(MISS))[0]):
            scratch.in_tile[in_tile] = k
            in_tile += 1
    t, shadows = hit_ground(stage.sheet, eye, ray), FINE
    horizon = some(t < MISS) and some(t >= MISS)
    if not some(t >= MISS):
        along, across = ground_coordinates(stage.sheet, eye + ray * t)
        p, normal = ground_surface(stage.sheet, along, across)
        shadows = SUSPECTED
        if list_suspects(stage, scratch, p, t * spread / maximum(-dot(ray, normal), 1e-3)) + in_tile == 0:
            probes = shade_ground(stage, scratch, cache, p, lanes(1), SUSPECTED)
            if _is_smooth(probes.x + probes.y + probes.z):
                _interpolate(probes, film, start)
                return
    for y in range(0, TILE, PACKET_HEIGHT):
        for x in range(0, TILE, PACKET_WIDTH):
            light = shade_packet(stage, scratch, cache, left + x, top + y, in_tile, shadows, horizon)
            store_texels(film, 4 * (start + y * film.shape[1] + x), film.shape[1], light)


@device
def shade_tiles(
    stage: Stage, scratch: Scratch, cache: Floats, film: Floats, left: int, top: int, part: int, parts: int
) -> None:
    """Fill one of `parts` shares of `film`, which is (rows, columns, 4) in whole tiles from pixel (`left`, `top`)."""
    for k in range(stage.objects):
        box = scratch.boxes[k]
        box[0], box[1], box[2], box[3] = screen_box(stage.solids[k], stage.camera)
    rows, columns, _ = film.shape
    for y in range(0, rows, TILE):
        for x in range((part + y // TILE) % parts * TILE, columns, parts * TILE):
            _shade_tile(stage, scratch, cache, film, y * columns + x, left + x, top + y)
