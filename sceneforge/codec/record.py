"""One scene, quantised, as a few dozen bytes. docs/compress.md specifies it; stored files depend on every constant.

Decoding uses only operations that IEEE 754 rounds exactly, so it gives the same bits on every machine.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from frozendict import frozendict

from sceneforge.codec.container import damaged
from sceneforge.codec.digits import DigitReader, DigitWriter, rounded
from sceneforge.codec.worlds import CLEVR_EYE, CLEVR_SIZE, World
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.values import Point
from sceneforge.scene.vocabulary import ATTRIBUTES

PRECISIONS = range(-24, 24)  # Each halves the squared error, and 0 suits a CLEVR image.

# Steps a unit at precision 0. Each is set so that rounding one number adds a quarter of a percent to the squared error
# of a real CLEVR image: with equal shares, no bit would buy more elsewhere.
_EYE_DENSITY, _LAMP_DENSITY, _PLACE_DENSITY = 40, 20, 240
_TURN_STEPS = 2760  # In a whole turn of an object whose longer half extent is 1.
# How far from its origin a number usually lies.
_EYE_REACH, _LAMP_REACH, _PLACE_REACH = 0.5625, 1.0625, 3.0625

_USUAL_COUNTS, _COUNTS = range(3, 11), 1001
_SIDES, _DOUBLINGS, _MOST_SORTED = 8192, 24, 64
_TOLERANCE = 1e-4  # Of a height or an unusual extent, as a share of the object's own.
_MAX_BYTES = 2**17


class _Grid(NamedTuple):
    """The values origin + k / density, for whole k from -half to half."""

    density: float
    half: int

    @classmethod
    def of(cls, density: float, reach: float, doublings: int = 0) -> "_Grid":
        return cls(density, math.ceil(density * reach) << doublings)

    @property
    def radix(self) -> int:
        return 2 * self.half + 1

    def digit(self, value: float, origin: float = 0.0) -> int:
        return round((value - origin) * self.density) + self.half

    def value(self, digit: int, origin: float = 0.0) -> float:
        return origin + (digit - self.half) / self.density


def _scale(precision: int) -> float:
    return math.ldexp(1.5 if precision % 2 else 1.0, precision // 2)


def _lamp_densities(world: World, scale: float) -> list[float]:
    """The brighter the lamp, the more its place shows."""
    powers = [lamp.power for lamp in world.look.lamps.values()]
    return [max(math.ceil(_LAMP_DENSITY * math.sqrt(power / (max(powers) or 1))), 4) * scale for power in powers]


def _yaw_grid(world: World, shape: str, half: Point, scale: float) -> tuple[float, int]:
    """The turn after which the object looks the same, and the steps in it."""
    if half[0] == half[1] and world.vocabulary.shapes[shape].solid != "box":
        return 0.0, 1
    folds = 4 if half[0] == half[1] else 2
    return math.tau / folds, max(math.ceil(_TURN_STEPS // folds * scale * max(half[:2])), 1)


def snapped_eye(position: Point, precision: int) -> Point:
    """Where a record puts a camera that stands at `position`."""
    grid = _Grid.of(_EYE_DENSITY * _scale(precision), _EYE_REACH)
    x, y, z = (grid.value(grid.digit(part, origin), origin) for part, origin in zip(position, CLEVR_EYE, strict=True))
    return x, y, z


def encode_record(graph: ParseGraph, world: World, precision: int) -> bytes:
    """The camera, the lamps and the objects, in their order. Objects that are sorted by x take fewer bits."""
    out, scale = DigitWriter(), _scale(precision)
    if out.rare(precision != 0):
        out.digit(PRECISIONS.index(precision), len(PRECISIONS))
    if out.rare(graph.camera.size != CLEVR_SIZE):
        for side in graph.camera.size:
            out.digit(side - 1, _SIDES)
    _write_point(out, graph.camera.position, CLEVR_EYE, _EYE_DENSITY * scale, _EYE_REACH)
    if not out.rare(not graph.lights):
        places = graph.lamp_positions()
        for (name, lamp), density in zip(world.look.lamps.items(), _lamp_densities(world, scale), strict=True):
            _write_point(out, places[name], lamp.position, density, _LAMP_REACH)
    count = len(graph.objects)
    if out.rare(count not in _USUAL_COUNTS):
        out.digit(count, _COUNTS)
    else:
        out.digit(_USUAL_COUNTS.index(count), len(_USUAL_COUNTS))
    offsets = [part for item in graph.objects for part in item.position[:2]]
    grid = _write_grid(out, offsets, _PLACE_DENSITY * scale, _PLACE_REACH)
    columns = [grid.digit(item.position[0]) for item in graph.objects]
    if out.rare(count > _MOST_SORTED or any(a > b for a, b in pairwise(columns))):
        for column in columns:
            out.digit(column, grid.radix)
    else:
        out.rising(columns, grid.radix)
    for item in graph.objects:
        out.digit(grid.digit(item.position[1]), grid.radix)
        _write_object(out, item, world, scale)
    return out.finish()


def decode_record(data: bytes | memoryview, world: World) -> ParseGraph:
    """The scene, whose objects' ids are their indices."""
    if len(data) > _MAX_BYTES:
        raise damaged(f"a scene takes {len(data)} bytes")
    digits = DigitReader(data)
    scale = _scale(PRECISIONS[digits.digit(len(PRECISIONS))] if digits.rare() else 0)
    size = (digits.digit(_SIDES) + 1, digits.digit(_SIDES) + 1) if digits.rare() else CLEVR_SIZE
    eye, lights = _read_point(digits, CLEVR_EYE, _EYE_DENSITY * scale, _EYE_REACH), {}
    if not digits.rare():
        for (name, lamp), density in zip(world.look.lamps.items(), _lamp_densities(world, scale), strict=True):
            lights[name] = _read_point(digits, lamp.position, density, _LAMP_REACH)
    count = digits.digit(_COUNTS) if digits.rare() else _USUAL_COUNTS[digits.digit(len(_USUAL_COUNTS))]
    grid = _read_grid(digits, _PLACE_DENSITY * scale, _PLACE_REACH)
    if digits.rare():
        columns = [digits.digit(grid.radix) for _ in range(count)]
    elif count <= _MOST_SORTED:
        columns = digits.rising(count, grid.radix)
    else:
        raise damaged(f"{count} objects are too many to be sorted")
    objects = tuple(
        _read_object(digits, index, grid.value(column), grid.value(digits.digit(grid.radix)), world, scale)
        for index, column in enumerate(columns)
    )
    digits.finish()
    return ParseGraph(
        objects=objects,
        camera=Camera(eye, world.target, size, world.focal),
        vocabulary=world.vocabulary,
        look=world.look,
        right_xy=world.right_xy,
        lights=frozendict(lights),
    )


def _write_grid(out: DigitWriter, offsets: Sequence[float], density: float, reach: float) -> _Grid:
    """The usual grid, with its reach doubled until it holds all the offsets."""
    farthest = round(max(map(abs, offsets), default=0) * density)
    doublings = (max(farthest - 1, 0) // _Grid.of(density, reach).half).bit_length()
    if out.rare(doublings > 0):
        out.digit(doublings - 1, _DOUBLINGS)
    return _Grid.of(density, reach, doublings)


def _read_grid(digits: DigitReader, density: float, reach: float) -> _Grid:
    return _Grid.of(density, reach, digits.digit(_DOUBLINGS) + 1 if digits.rare() else 0)


def _write_point(out: DigitWriter, point: Point, origin: Point, density: float, reach: float) -> None:
    offsets = [part - start for part, start in zip(point, origin, strict=True)]
    grid = _write_grid(out, offsets, density, reach)
    for offset in offsets:
        out.digit(grid.digit(offset), grid.radix)


def _read_point(digits: DigitReader, origin: Point, density: float, reach: float) -> Point:
    grid = _read_grid(digits, density, reach)
    x, y, z = (grid.value(digits.digit(grid.radix), start) for start in origin)
    return x, y, z


def _write_object(out: DigitWriter, item: SceneObject, world: World, scale: float) -> None:
    for attribute in ATTRIBUTES:
        words = world.vocabulary.words(attribute)
        out.digit(words.index(getattr(item, attribute)), len(words))
    half = world.vocabulary.half_extents(item.size)
    if out.rare(item.half_extents != half):
        x, y, z = (out.decimal(rounded(extent, _TOLERANCE * extent)) for extent in item.half_extents)
        half = x, y, z
    lift = rounded(item.position[2] - item.half_extents[2], _TOLERANCE * half[2])
    if out.rare(lift != 0):
        out.decimal(lift)
    period, steps = _yaw_grid(world, item.shape, half, scale)
    out.digit(round(item.yaw_rad % period / period * steps) % steps if period else 0, steps)


def _read_object(digits: DigitReader, index: int, x: float, y: float, world: World, scale: float) -> SceneObject:
    choices = [world.vocabulary.words(attribute) for attribute in ATTRIBUTES]
    if not all(choices):
        raise damaged("a scene has objects, and its vocabulary no words for them")
    size, color, material, shape = (words[digits.digit(len(words))] for words in choices)
    half = world.vocabulary.half_extents(size)
    if digits.rare():
        half = digits.decimal(), digits.decimal(), digits.decimal()
    z = half[2] + (digits.decimal() if digits.rare() else 0.0)
    period, steps = _yaw_grid(world, shape, half, scale)
    return SceneObject(index, size, color, material, shape, (x, y, z), half, digits.digit(steps) * period / steps)
