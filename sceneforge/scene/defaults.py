"""What a scene falls back on where its file is silent: the vocabulary, look and camera of the `clevr` grammar."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import yaml

from sceneforge.errors import SceneforgeError
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.look import Look
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary


@cache
def _clevr() -> dict[str, Any]:
    return yaml.safe_load(files("sceneforge.grammar_specs").joinpath("clevr.yaml").read_bytes())


@cache
def default_vocabulary() -> Vocabulary:
    return msgspec.convert(_clevr()["vocabulary"], Vocabulary)


@cache
def default_look() -> Look:
    return msgspec.convert(_clevr()["look"], Look)


@cache
def default_camera() -> Camera:
    return msgspec.convert(_clevr()["camera"], Camera)


def _parts_of(entry: Any) -> tuple[str, tuple[float, ...], float]:
    with suppress(TypeError, ValueError):
        label, position, yaw_rad = (entry[0], entry[1], 0.0) if len(entry) == 2 else entry
        if isinstance(label, str) and len(position) in (2, 3):
            return label, tuple(map(float, position)), float(yaw_rad)
    raise SceneforgeError(f"{entry!r}: give an object as (label, (x, y)), with z or a yaw if you like")


def compose(
    objects: Iterable[tuple[str, tuple[float, ...]] | tuple[str, tuple[float, ...], float]],
    *,
    camera: Camera | None = None,
    vocabulary: Vocabulary | None = None,
    look: Look | None = None,
) -> ParseGraph:
    """Build a scene by hand from (label, position[, yaw_rad]) entries, such as ("large red metal cube", (0, 1)).

    An (x, y) position stands the object on the ground; (x, y, z) gives its centre.
    """
    camera, vocabulary = camera or default_camera(), vocabulary or default_vocabulary()
    placed = []
    for index, entry in enumerate(objects):
        label, position, yaw_rad = _parts_of(entry)
        words = label.lower().split()
        if len(words) != len(ATTRIBUTES):
            raise SceneforgeError(f"{label!r}: give {', '.join(ATTRIBUTES)}, in that order")
        for attribute, word in zip(ATTRIBUTES, words, strict=True):
            vocabulary.require(attribute, word)
        size, color, material, shape = words
        half = vocabulary.half_extents(size)
        x, y, z = (*position, half[2])[:3]
        placed.append(SceneObject(index, size, color, material, shape, (x, y, z), half, yaw_rad))
    return ParseGraph(
        objects=tuple(placed),
        camera=camera,
        vocabulary=vocabulary,
        look=look or default_look(),
        right_xy=camera.right_xy,
    )
