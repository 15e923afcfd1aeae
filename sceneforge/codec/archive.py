"""Reading an .sfg file of any kind. It needs no torch unless the refiner draws."""

import math
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.codec.container import Kind, damaged, unsealed
from sceneforge.codec.index import LENGTH_BYTES, Entry, Index, Notes, annotated, exact_graph, require_inside
from sceneforge.codec.packing import unpack
from sceneforge.codec.pictures import decode_picture
from sceneforge.codec.record import decode_record
from sceneforge.codec.worlds import NO_CHANGES, changed_world, inflated
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.scene_reader import SCENE_SUFFIXES
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.values import MAX_COORDINATE, MAX_IMAGE_SIDE
from sceneforge.tracer import QUALITIES, trace

Image = NDArray[np.uint8]

ENGINES = ("trace", "refiner")

_world = lru_cache(maxsize=16)(changed_world)
_decode_notes = msgspec.json.Decoder(Notes).decode


@contextmanager
def _reading(name: str) -> Iterator[None]:
    """Puts the file's name before each complaint."""
    try:
        try:
            yield
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise damaged(error) from None
    except SceneforgeError as error:
        raise SceneforgeError(f"{name}: {error}") from None


class Item(msgspec.Struct, frozen=True):
    """One image or scene, with all that is needed to decode it. `place` stands for it in messages."""

    place: str
    name: str | None
    world: bytes | None  # None for an ordinary picture.
    body: bytes
    notes: bytes

    def graph(self) -> ParseGraph:
        with _reading(self.place):
            if self.world is None:
                raise SceneforgeError("is stored as an ordinary picture, so it has no scene")
            world, notes = _world(self.world), _decode_notes(self.notes)
            graph = exact_graph(notes.geometry, world) if notes.geometry else decode_record(self.body, world)
            _require_sound(graph)
            return annotated(graph, self.name, notes)

    def image(
        self,
        size: tuple[int, int] | None = None,
        engine: str = "trace",
        quality: str = "default",
        weights: StrPath | None = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> Image:
        require_drawable(size, engine, quality, weights)
        if self.world is None:
            with _reading(self.place):
                return decode_picture(self.body, size)
        graph = sized(self.graph(), size)
        if engine == "refiner":
            from sceneforge.refiner import refine

            return refine(graph, weights=weights, device=device)
        return trace(graph, quality, threads=threads)


def require_drawable(size: tuple[int, int] | None, engine: str, quality: str, weights: StrPath | None) -> None:
    if engine not in ENGINES:
        raise unknown("engine", engine, ENGINES)
    if quality not in QUALITIES:
        raise unknown("quality", quality, QUALITIES)
    if engine == "refiner" and quality != "default":
        raise SceneforgeError(f"--quality {quality} is for the tracer; the refiner has one quality")
    if weights is not None and engine != "refiner":
        raise SceneforgeError("--weights are the refiner's; add --engine refiner")
    if size and not (len(size) == 2 and all(isinstance(side, int) and 1 <= side <= MAX_IMAGE_SIDE for side in size)):
        raise SceneforgeError(f"the size {size!r} must be a width and a height from 1 to {MAX_IMAGE_SIDE}")


def sized(graph: ParseGraph, size: tuple[int, int] | None) -> ParseGraph:
    return replace(graph, camera=graph.camera.resized(size)) if size else graph


def _require_sound(graph: ParseGraph) -> None:
    """Hold a decoded scene to the limits of a scene file."""
    camera, halves = graph.camera, [half for item in graph.objects for half in item.half_extents]
    points = [camera.position, *graph.lights.values(), *(item.position for item in graph.objects), halves]
    if max(abs(part) for point in points for part in point) > MAX_COORDINATE or min(halves, default=1) <= 0:
        raise damaged("a position or a size is out of bounds")
    if math.dist(camera.position, camera.target) < 1e-6:
        raise damaged("the camera stands at its own target")
    if not all(name in graph.look.lamps and any(place) for name, place in graph.lights.items()):
        raise damaged("a lamp is unknown or stands at the origin")


class Archive:
    """The images or scenes of one .sfg file, each decoded when it is asked for. Get one from `open_archive`."""

    def __init__(self, data: memoryview, name: str) -> None:
        self.name = name
        self.files: dict[str, bytes] = {}  # The scene files that were stored exactly, by name.
        with _reading(name):
            kind, self._bodies = unsealed(data)
            self._index = self._read_collection() if kind == Kind.COLLECTION else self._read_single(kind)
        self._starts = list(accumulate((entry.length for entry in self._index.entries), initial=0))

    def _read_single(self, kind: Kind) -> Index:
        changes = NO_CHANGES
        if kind == Kind.SCENE_IN_WORLD:
            changes, rest = inflated(self._bodies)
            self._bodies = memoryview(rest)
        entry = Entry(None, None if kind == Kind.PICTURE else 0, len(self._bodies), msgspec.Raw(b"{}"))
        return Index([msgspec.Raw(changes)], [entry])

    def _read_collection(self) -> Index:
        start = LENGTH_BYTES + int.from_bytes(self._bodies[:LENGTH_BYTES], "little")
        head, _, texts = unpack(self._bodies[LENGTH_BYTES:start]).partition(b"\n")
        index = msgspec.json.decode(head, type=Index)
        names, lengths = zip(*index.files, strict=True) if index.files else ((), ())
        if start + sum(entry.length for entry in index.entries) != len(self._bodies) or sum(lengths) != len(texts):
            raise damaged("its index does not match its contents")
        if any(entry.world is not None and entry.world >= len(index.worlds) for entry in index.entries):
            raise damaged("an entry has no vocabulary and look")
        require_inside(names, SCENE_SUFFIXES)
        if index.info is None:
            require_inside((entry.name or "" for entry in index.entries), IMAGE_SUFFIXES)
        for name, length, end in zip(names, lengths, accumulate(lengths), strict=True):
            self.files[name] = texts[end - length : end]
        self._bodies = self._bodies[start:]
        return index

    def __len__(self) -> int:
        return len(self._index.entries)

    @property
    def names(self) -> list[str | None]:
        """Each image's name within the folder, or each scene's `image_filename`. A single image has none."""
        return [entry.name for entry in self._index.entries]

    @property
    def info(self) -> dict[str, Any] | None:
        """The `info` of the scene file that was compressed; None if images were."""
        return self._index.info

    def has_graph(self, index: int = 0) -> bool:
        """False for an image that is stored as an ordinary picture."""
        return self._entry(index).world is not None

    def graph(self, index: int = 0) -> ParseGraph:
        return self.item(index).graph()

    def image(self, index: int = 0, **options: Any) -> Image:
        """See `decompress_image` for the options."""
        return self.item(index).image(**options)

    def item(self, index: int) -> Item:
        entry, start = self._entry(index), self._starts[index]
        world = None if entry.world is None else bytes(self._index.worlds[entry.world])
        place = self.name if len(self) == 1 else f"{self.name}: {entry.name or f'scene {index}'}"
        return Item(place, entry.name, world, bytes(self._bodies[start : start + entry.length]), bytes(entry.notes))

    def _entry(self, index: int) -> Entry:
        if not 0 <= index < len(self):
            raise SceneforgeError(f"{self.name}: has no index {index}; it holds {len(self)}, counted from 0")
        return self._index.entries[index]


def open_archive(source: bytes | StrPath, name: str | None = None) -> Archive:
    """Check an .sfg file, given by its content or its path, and read its index. `name` stands for it in messages."""
    if isinstance(source, bytes | bytearray | memoryview):
        return Archive(memoryview(source), name or "the .sfg file")
    try:
        with Path(source).open("rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            data = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) if size else b""
    except OSError as error:
        raise SceneforgeError(f"{source}: {error.strerror}") from None
    return Archive(memoryview(data), name or os.fspath(source))


def _only_item(data: bytes | StrPath) -> Item:
    if len(archive := open_archive(data)) != 1:
        raise SceneforgeError(f"{archive.name}: holds {len(archive)} images or scenes where one is needed")
    return archive.item(0)


def decompress_graph(data: bytes | StrPath) -> ParseGraph:
    """The parse graph in an .sfg file of one scene."""
    return _only_item(data).graph()


def decompress_image(
    data: bytes | StrPath,
    *,
    size: tuple[int, int] | None = None,
    engine: str = "trace",
    quality: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Image:
    """The (H, W, 3) uint8 image in an .sfg file of one image or scene.

    A scene is drawn at `size`, by the tracer at `quality` or by the refiner with `weights` on `device`. An ordinary
    picture is resampled to `size`.
    """
    return _only_item(data).image(size, engine, quality, weights, device, threads)
