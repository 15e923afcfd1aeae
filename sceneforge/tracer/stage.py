"""A parse graph laid out as one record of numbers, so that compiled code reaches all of it through one pointer."""

import math
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from sceneforge.errors import SceneforgeError
from sceneforge.scene.camera import camera_axes
from sceneforge.scene.coverage import VIEW_COLUMNS, view_of
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.ground import HEADER, HEADING_COS, HEADING_SIN, SHEET_SHAPE, sheet_of
from sceneforge.scene.lanes import ROW, WIDTH
from sceneforge.scene.look import MAX_LAMPS
from sceneforge.scene.solids import COLUMNS, HALF, solids_of
from sceneforge.scene.values import MAX_IMAGE_SIDE, MAX_OBJECTS, Point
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

STAGE = np.dtype(
    [
        *((name, "i8") for name in ("objects", "light_count", "pixel_samples", "shadow_samples")),
        *((name, "i8") for name in ("mirror_bounces", "ground_side", "direct_start", "radiance_start", "texel_count")),
        ("front", "i8"),  # Which of an object's two maps of indirect light to read.
        ("camera", "f4", VIEW_COLUMNS),
        ("sky", "f4", 3),
        ("ground_albedo", "f4", 3),
        ("focus", "f4", 3),  # Where the ground's maps are densest, in its own coordinates, and their length scale.
        ("sheet", "f4", SHEET_SHAPE),
        ("lights", "f4", (MAX_LIGHTS, LIGHT_COLUMNS)),
        ("light_points", "f4", (MAX_LIGHTS, CACHE_SHADOW_SAMPLES + MAX_SAMPLES, 3)),
        ("pixel_points", "f4", (MAX_SAMPLES, 2)),
        ("lane_turns", "f4", (2, WIDTH)),
        ("solids", "f4", (MAX_OBJECTS, COLUMNS)),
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
    _set_lights(stage, graph, quality.shadow_samples)
    _set_maps(stage, quality)
    return stage


def _refuse_impossible(graph: ParseGraph) -> None:
    """Files are checked as they are read; this is for a graph that was built in Python."""
    camera = graph.camera
    if len(graph.objects) > MAX_OBJECTS:
        raise SceneforgeError(f"a scene has {len(graph.objects)} objects; the limit is {MAX_OBJECTS}")
    if not all(1 <= side <= MAX_IMAGE_SIDE for side in camera.size):
        raise SceneforgeError(f"the image size {camera.size} must be from 1 to {MAX_IMAGE_SIDE} a side")
    if not (math.isfinite(sum((*camera.position, *camera.target, camera.focal))) and camera.focal > 0):
        raise SceneforgeError("the camera has a number that is not finite, or a focal length that is not above 0")
    if math.dist(camera.position, camera.target) < 1e-9:
        raise SceneforgeError("the camera stands at its own target, so it has no direction")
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
    cos, sin = stage["sheet"][HEADER, [HEADING_COS, HEADING_SIN]]
    x, y, _ = graph.camera.target
    stage["focus"] = x * cos + y * sin, y * cos - x * sin, math.dist(graph.camera.position, graph.camera.target)


def _set_lights(stage: Stage, graph: ParseGraph, samples: int) -> None:
    lights: list[tuple[Point, float, Any, float, Any]] = []
    for name, position in graph.lamp_positions().items():
        lamp = graph.look.lamps[name]
        if not 0 < math.hypot(*position) < math.inf:
            raise SceneforgeError(f"the lamp {name!r} faces the origin, so it cannot stand at {list(position)}")
        lights.append((position, lamp.power / 4, lamp.color, lamp.side, square_points))
    if sun := graph.look.sun:
        x, y, z = (SUN_DISTANCE * part / math.hypot(*sun.direction) for part in sun.direction)
        side = SUN_DISTANCE * math.tan(sun.angle_rad / 2) * math.sqrt(math.pi)
        lights.append(((x, y, z), sun.strength * (SUN_DISTANCE**2 + side**2 / math.pi), sun.color, side, disc_points))
    lights = [light for light in lights if light[0][2] > 0 and light[1] > 0]  # The ground hides the others.
    stage["light_count"], stage["shadow_samples"] = len(lights), samples
    for row, points, (position, intensity, color, side, pattern) in zip(
        stage["lights"], stage["light_points"], lights, strict=False
    ):
        right, down, forward = camera_axes(position, (0, 0, 0))
        offsets = np.concatenate([pattern(CACHE_SHADOW_SAMPLES), pattern(samples)]) * side
        points[: len(offsets)] = offsets @ (right, down) + position
        reach = side * (0.71 if pattern is square_points else 0.6)
        row[:] = *position, *(-part for part in forward), *(intensity * part for part in color), side**2, reach


def _set_maps(stage: Stage, quality: Quality) -> None:
    """Lay out the light cache. No size depends on where an object stands, so moving one changes it smoothly."""
    stage["ground_side"] = side = ROW * max(round(quality.ground_texels / ROW), 2)
    stage["direct_start"], stage["radiance_start"] = 4 * side**2, 4 * 5 * side**2
    count = stage["objects"]
    largest = stage["solids"][:count, HALF : HALF + 3].max(axis=1) * 16 / stage["focus"][2]
    sides = ROW * np.clip(np.rint(quality.object_texels * np.sqrt(largest) / ROW), 1, 16).astype(int)
    sizes = 4 * 6 * sides**2 * (SHADOW_MAPS + math.ceil(stage["light_count"] / 3))
    stage["map_side"][:count], stage["map_start"][:count] = sides, 4 * 9 * side**2 + np.cumsum(sizes) - sizes
    stage["texel_count"] = 9 * side**2 + sizes.sum() // 4
