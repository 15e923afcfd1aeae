"""The options that every way of making images shares: size, crop, and the maps beside the image."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.datasets.engines import RefinerEngine
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.truth import GroundTruth
from sceneforge.scene.values import MAX_IMAGE_SIDE
from sceneforge.tracer import ground_truth

MAPS = ("depth", "normals", "amodal", "instance-map")
MAX_AMODAL_PIXELS = 2**30

Size = str | int | tuple[int, int]
Words = str | Iterable[str]


def parse_size(option: str, size: Size | None) -> tuple[int, int] | None:
    """Width and height from "640x480", a pair, or one number for a square."""
    if size is None:
        return None
    text = str(size) if isinstance(size, str | int) else "x".join(map(str, size))
    if not (match := re.fullmatch(r"\s*(\d{1,12})(?:\s*[xX\u00d7*,]\s*(\d{1,12}))?\s*", text)):
        raise SceneforgeError(f"{option} {text}: give width and height, such as 640x480")
    width, height = int(match[1]), int(match[2] or match[1])
    if not (1 <= width <= MAX_IMAGE_SIDE and 1 <= height <= MAX_IMAGE_SIDE):
        raise SceneforgeError(f"{option} {text}: each side must be from 1 to {MAX_IMAGE_SIDE} pixels")
    return width, height


def parse_words(kind: str, words: Words, known: tuple[str, ...]) -> tuple[str, ...]:
    """The `known` words that are named, in the order of `known`. Commas and spaces separate words."""
    named = re.findall(r"[^\s,]+", (words if isinstance(words, str) else ",".join(words)).lower())
    for word in named:
        if word not in known:
            raise unknown(kind, word, known)
    return tuple(word for word in known if word in named)


@dataclass(frozen=True)
class Framing:
    """Resize the view, then keep its central `crop` pixels; `maps` are wanted beside image and mask."""

    size: tuple[int, int] | None = None
    crop: tuple[int, int] | None = None
    maps: tuple[str, ...] = ()
    projector: RefinerEngine | None = None  # Whose label embedding fills the instance map, if that is wanted.

    @classmethod
    def parse(
        cls, size: Size | None = None, crop: Size | None = None, maps: Words = (), weights: StrPath | None = None
    ) -> "Framing":
        named = parse_words("map", maps, MAPS)
        projector = RefinerEngine.of(weights, "cpu") if "instance-map" in named else None
        return cls(parse_size("--size", size), parse_size("--crop", crop), named, projector)

    def apply(self, graph: ParseGraph) -> ParseGraph:
        camera = graph.camera.resized(self.size) if self.size else graph.camera
        if self.crop and self.crop != camera.size:
            if self.crop[0] > camera.size[0] or self.crop[1] > camera.size[1]:
                sizes = ["x".join(map(str, size)) for size in (self.crop, camera.size)]
                raise SceneforgeError("--crop {} does not fit in the image of {}; --size comes first".format(*sizes))
            camera = camera.cropped(self.crop)
        if "amodal" in self.maps and len(graph.objects) * camera.size[0] * camera.size[1] > MAX_AMODAL_PIXELS:
            raise SceneforgeError(f"amodal masks are limited to {MAX_AMODAL_PIXELS:,} pixels a scene; lower --size")
        return graph if camera is graph.camera else replace(graph, camera=camera)

    def labels(self, graph: ParseGraph) -> tuple[GroundTruth, dict[str, NDArray[Any]]]:
        """The ground truth of a graph that is framed already, and each of `maps` by its name."""
        truth = ground_truth(
            graph, depth="depth" in self.maps, normals="normals" in self.maps, amodal="amodal" in self.maps
        )
        arrays: dict[str, Any] = {"depth": truth.depth, "normals": truth.normals, "amodal": truth.amodal_masks}
        if self.projector:
            arrays["instance-map"] = self.projector.refiner.instance_map(graph, np.float16)
        return truth, {name: array for name, array in arrays.items() if array is not None}
