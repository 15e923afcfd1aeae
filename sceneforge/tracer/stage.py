"""A parse graph laid out as one record of numbers, so that compiled code reaches all of it through one pointer."""

import math
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.scene.camera import camera_axes
from sceneforge.scene.compiled import kernel
from sceneforge.scene.coverage import VIEW_COLUMNS, view_of
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.ground import HEADER, HEADING_COS, HEADING_SIN, SHEET_SHAPE, sheet_of
from sceneforge.scene.lanes import ROW, WIDTH
from sceneforge.scene.look import MAX_LAMPS
from sceneforge.scene.solids import BOX, CENTRE, COLUMNS, COS, HALF, KIND, SIN, solids_of
from sceneforge.scene.values import MAX_OBJECTS
from sceneforge.scene.vocabulary import Material
from sceneforge.tracer.patterns import LANE_TURNS, disc_points, pixel_points, square_points
from sceneforge.tracer.quality import MAX_SAMPLES, Quality

Stage: TypeAlias = Any
Scratch: TypeAlias = Any

MAX_LIGHTS = MAX_LAMPS + 2  # The sun, and padding to a multiple of three.
CACHE_SHADOW_SAMPLES = 8
SUN_DISTANCE = 1e5

# The columns of a light. REACH bounds its surface about POSITION, and AXIS points back from the lit scene.
POSITION, AXIS, INTENSITY, AREA, REACH, LIGHT_COLUMNS = 0, 3, 6, 9, 10, 11
# The columns of a surface. Its three glossy lobes are the metal, the metal's haze, and the coat.
ALBEDO, METALLIC, STRETCH, COAT_IOR, SHEEN_IOR, LOBE_WEIGHT, LOBE_ALPHA, SURFACE_COLUMNS = 0, 3, 4, 5, 6, 7, 10, 13
LOBES, COAT = 3, 2
# An object has a stack of maps: two for indirect light (one is read while the other is written), one for each lobe,
# and one for the visibility of every three lights.
LOBE_MAPS, SHADOW_MAPS = 2, 2 + LOBES
# The rows of the bounds: each solid's rectangle on the ground.
LOW_X, LOW_Y, HIGH_X, HIGH_Y = range(4)

_SQUARE, _DISC = range(2)
_REACHES = (0.71, 0.6)  # Of each of the two from its centre, in sides.

STAGE = np.dtype(
    [
        *((name, "i8") for name in ("objects", "light_count", "pixel_samples", "shadow_samples")),
        *((name, "i8") for name in ("mirror_bounces", "ground_side", "direct_start", "radiance_start", "texel_count")),
        ("front", "i8"),  # Which of an object's two maps of indirect light to read.
        ("camera", "f4", VIEW_COLUMNS),
        ("top", "f4"),  # The height of the highest solid.
        ("sky", "f4", 3),
        ("ground_albedo", "f4", 3),
        ("focus", "f4", 3),  # Where the ground's maps are densest, in its own coordinates, and their length scale.
        ("sheet", "f4", SHEET_SHAPE),
        ("lights", "f4", (MAX_LIGHTS, LIGHT_COLUMNS)),
        ("light_points", "f4", (MAX_LIGHTS, CACHE_SHADOW_SAMPLES + MAX_SAMPLES, 3)),
        ("pixel_points", "f4", (MAX_SAMPLES, 2)),
        ("lane_turns", "f4", (2, WIDTH)),
        ("solids", "f4", (MAX_OBJECTS, COLUMNS)),
        ("bounds", "f4", (4, MAX_OBJECTS + WIDTH)),
        ("surfaces", "f4", (MAX_OBJECTS, SURFACE_COLUMNS)),
        ("map_start", "i8", MAX_OBJECTS),
        ("map_side", "i8", MAX_OBJECTS),
    ],
    align=True,
)

# One thread's working memory.
SCRATCH = np.dtype(
    [
        ("visible", "f4", (MAX_LIGHTS, WIDTH)),
        ("incident", "f4", (2, MAX_LIGHTS, 5, WIDTH)),  # At a camera hit, then at a later one: see `lighting`.
        ("samples", "f4", (MAX_SAMPLES + 1, 7, WIDTH)),  # What each camera ray hit: see `pixels`.
        ("footprint", "f4", (6, WIDTH)),  # A pixel's width and height on the ground, as two vectors.
        ("nearby", "i8", MAX_OBJECTS),
        ("blockers", "i8", MAX_OBJECTS),
        ("suspects", "i8", (MAX_LIGHTS, MAX_OBJECTS)),
        ("suspect_count", "i8", MAX_LIGHTS),
        ("in_tile", "i8", MAX_OBJECTS),
        ("in_view", "i8", MAX_OBJECTS),
        ("boxes", "i8", (MAX_OBJECTS, 4)),
    ],
    align=True,
)


def new_record(dtype: np.dtype[Any]) -> Any:
    """An uninitialised record that starts on a cache line."""
    memory = np.empty(dtype.itemsize + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + dtype.itemsize].view(dtype)[0]


def build_stage(graph: ParseGraph, quality: Quality) -> Stage:
    count = len(graph.objects)
    _refuse_impossible(graph)
    stage = new_record(STAGE)
    stage["objects"], stage["front"], stage["mirror_bounces"] = count, 0, quality.bounces + 1
    stage["pixel_samples"] = quality.pixel_samples
    stage["pixel_points"][: quality.pixel_samples] = pixel_points(quality.pixel_samples)
    stage["camera"], stage["sky"] = view_of(graph.camera), graph.look.sky
    stage["lane_turns"] = LANE_TURNS
    stage["solids"][:count] = solids_of(graph)
    vocabulary = graph.vocabulary
    for row, item in zip(stage["surfaces"], graph.objects, strict=False):
        vocabulary.require("color", item.color)
        vocabulary.require("material", item.material)
        row[:] = _surface(vocabulary.colors[item.color], vocabulary.materials[item.material])
    _set_ground(stage, graph)
    _set_lights(stage, _lights(graph), _light_patterns(quality.shadow_samples))
    _set_bounds(stage)
    _set_maps(stage, quality.ground_texels, quality.object_texels)
    return stage


def _refuse_impossible(graph: ParseGraph) -> None:
    """Files are checked as they are read; this is for a graph that was built in Python."""
    graph.camera.require_usable()
    if len(graph.objects) > MAX_OBJECTS:
        raise SceneforgeError(f"a scene has {len(graph.objects)} objects; the limit is {MAX_OBJECTS}")
    for item in graph.objects:
        if not (math.isfinite(sum((*item.position, *item.half_extents, item.yaw_rad))) and min(item.half_extents) > 0):
            raise SceneforgeError(f"object #{item.id} has a number that is not finite, or a size that is not above 0")


@lru_cache(maxsize=1024)
def _surface(color: tuple[int, int, int], material: Material) -> np.ndarray:
    m = material
    weights = m.metallic * (1 - m.haze), m.metallic * m.haze, 0.8 * (m.coat_ior > 1)
    alphas = [max(alpha, 1e-3) for alpha in (m.roughness, m.haze_roughness, m.coat_roughness)]
    stretch = 1 - m.anisotropy if m.anisotropy > 0 else 1 / (1 + m.anisotropy)
    return np.array([*(c / 255 for c in color), m.metallic, stretch, m.coat_ior, m.sheen_ior, *weights, *alphas], "f4")


def _set_ground(stage: Stage, graph: ParseGraph) -> None:
    stage["sheet"], stage["ground_albedo"] = sheet_of(graph.look.ground.backdrop), graph.look.ground.albedo
    cos, sin = stage["sheet"][HEADER, HEADING_COS], stage["sheet"][HEADER, HEADING_SIN]
    x, y, _ = graph.camera.target
    stage["focus"] = x * cos + y * sin, y * cos - x * sin, math.dist(graph.camera.position, graph.camera.target)


def _lights(graph: ParseGraph) -> NDArray[np.float64]:
    """A row for each light that shines: its position, colour, intensity, side and outline."""
    lights = []
    for name, position in graph.lamp_positions().items():
        lamp = graph.look.lamps[name]
        if not 0 < math.hypot(*position) < math.inf:
            raise SceneforgeError(f"the lamp {name!r} faces the origin, so it cannot stand at {list(position)}")
        lights.append((*position, *lamp.color, lamp.power / 4, lamp.side, _SQUARE))
    if sun := graph.look.sun:
        x, y, z = (SUN_DISTANCE * part / math.hypot(*sun.direction) for part in sun.direction)
        side = SUN_DISTANCE * math.tan(sun.angle_rad / 2) * math.sqrt(math.pi)
        lights.append((x, y, z, *sun.color, sun.strength * (SUN_DISTANCE**2 + side**2 / math.pi), side, _DISC))
    shining = [light for light in lights if light[2] > 0 and light[6] > 0]  # The ground hides the others.
    return np.array(shining, np.float64).reshape(-1, 9)


@cache
def _light_patterns(samples: int) -> NDArray[np.float64]:
    """For each outline, the points for the light cache's shadows and then those for the pixels'."""
    return np.array([[*points(CACHE_SHADOW_SAMPLES), *points(samples)] for points in (square_points, disc_points)])


@kernel
def _set_lights(stage: Stage, lights: NDArray[np.float64], patterns: NDArray[np.float64]) -> None:
    stage.light_count, stage.shadow_samples = len(lights), patterns.shape[1] - CACHE_SHADOW_SAMPLES
    for index in range(len(lights)):
        light, row = lights[index], stage.lights[index]
        intensity, side, outline = light[6], light[7], int(light[8])
        right, down, forward = camera_axes((light[0], light[1], light[2]), (0.0, 0.0, 0.0))
        row[AREA], row[REACH] = side * side, side * _REACHES[outline]
        for i in range(3):
            row[POSITION + i], row[AXIS + i], row[INTENSITY + i] = light[i], -forward[i], intensity * light[3 + i]
            for k in range(patterns.shape[1]):
                offset = patterns[outline, k, 0] * right[i] + patterns[outline, k, 1] * down[i]
                stage.light_points[index, k, i] = light[i] + side * offset


@kernel
def _set_bounds(stage: Stage) -> None:
    stage.top = 0
    for k in range(stage.objects):
        solid = stage.solids[k]
        for axis in range(2):
            a, b = abs(solid[HALF + axis] * solid[COS]), abs(solid[HALF + 1 - axis] * solid[SIN])
            half = a + b if solid[KIND] == BOX else math.sqrt(a * a + b * b)
            stage.bounds[LOW_X + axis, k] = solid[CENTRE + axis] - 1.01 * half
            stage.bounds[HIGH_X + axis, k] = solid[CENTRE + axis] + 1.01 * half
        stage.top = max(stage.top, solid[CENTRE + 2] + 1.01 * solid[HALF + 2])


@kernel
def _set_maps(stage: Stage, ground_texels: int, object_texels: int) -> None:
    """Lay out the light cache. No size depends on where an object stands, so moving one changes it smoothly."""
    stage.ground_side = side = ROW * max(round(ground_texels / ROW), 2)
    stage.direct_start, stage.radiance_start, stage.texel_count = 4 * side * side, 4 * 5 * side * side, 9 * side * side
    for k in range(stage.objects):
        solid = stage.solids[k]
        largest = max(solid[HALF], solid[HALF + 1], solid[HALF + 2]) * 16 / stage.focus[2]
        stage.map_side[k] = side = ROW * max(round(min(object_texels * math.sqrt(largest) / ROW, 16)), 1)
        stage.map_start[k] = 4 * stage.texel_count
        stage.texel_count += 6 * side * side * (SHADOW_MAPS + (stage.light_count + 2) // 3)
