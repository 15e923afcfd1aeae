"""Scene files, however they are packed, to parse graphs."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, overload

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import force_setattr

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.scene_decoder import SceneDecoder, convert, known_case
from sceneforge.formats.scene_writer import FORMAT_VERSION, encode_json
from sceneforge.scene.collector import collector_paused
from sceneforge.scene.defaults import default_camera, default_look, default_vocabulary
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.look import Look
from sceneforge.scene.values import MAX_IMAGE_SIDE
from sceneforge.scene.vocabulary import Vocabulary

SCENE_SUFFIXES = (".json", ".jsonl", ".ndjson")
COMPRESSED_SUFFIX = ".sfg"
_Scene = TypeVar("_Scene")
_TOP_KEYS = frozenset(("info", "scenes", "objects"))
_INFO_KEYS = frozenset(("split", "sceneforge"))


class SceneFile(Struct, frozen=True):
    """The `info` of a scene file as it stands there, and its scenes, which it also gives by index and in a loop."""

    info: dict[str, Any]
    scenes: Sequence[ParseGraph]

    def __len__(self) -> int:
        return len(self.scenes)

    def __iter__(self) -> Iterator[ParseGraph]:
        return iter(self.scenes)

    @overload
    def __getitem__(self, index: int) -> ParseGraph: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[ParseGraph]: ...
    def __getitem__(self, index: int | slice) -> ParseGraph | Sequence[ParseGraph]:
        return self.scenes[index]

    def __repr__(self) -> str:
        return f"<SceneFile of {len(self)} scenes>"


class _Section(Struct):
    version: int = FORMAT_VERSION
    vocabulary: Any = None
    look: Any = None


Scenes = StrPath | SceneFile | ParseGraph | Iterable[ParseGraph]


def read_scenes(path: StrPath, limit: int | None = None) -> SceneFile:
    """Read a combined file, one scene, a bare list, JSON Lines, a folder of such files, or a data set's folder.

    A scene without `camera` gets it, and the image size, solved from `pixel_coords`. `limit` stops after
    that many scenes.
    """
    return _decode(((str(file), _read(file)) for file in _scene_files(Path(path))), limit)


def decode_scenes(data: bytes | str, name: str = "the scene file") -> SceneFile:
    """`read_scenes` for the content of a file. `name` stands for it in messages."""
    return _decode([(name, data.encode() if isinstance(data, str) else data)])


def decode_scene(data: bytes | str, name: str = "the scene file") -> ParseGraph:
    """The one scene in `data`: the inverse of `encode_scene`."""
    scenes = decode_scenes(data, name).scenes
    if len(scenes) != 1:
        raise SceneforgeError(f"{name}: holds {len(scenes)} scenes where one is needed")
    return scenes[0]


def as_scenes(source: Scenes) -> SceneFile:
    """Whatever a Python function takes for SCENES: a path, a file already read, its JSON, or one or more graphs."""
    if isinstance(source, str | os.PathLike):
        return read_scenes(source)
    if isinstance(source, SceneFile):
        return source
    items: list[Any] = [source] if isinstance(source, ParseGraph | Mapping) else list(source)
    if items and all(isinstance(item, Mapping) for item in items):  # What `json.load` gives.
        return decode_scenes(encode_json(source if isinstance(source, Mapping) else items), "the scenes")
    if odd := [type(item).__name__ for item in items if not isinstance(item, ParseGraph)]:
        raise SceneforgeError(f"scenes are one path, parse graphs or a scene file's JSON, not a list of {odd[0]}")
    return SceneFile({}, items)


def pick_scene(scenes: Sequence[_Scene], index: int) -> _Scene:
    """The scene that a command's `--index` names."""
    if not 0 <= index < len(scenes):
        raise SceneforgeError(f"--index {index}: there are {len(scenes)} scenes, counted from 0")
    return scenes[index]


def require_scene_name(path: Path, command: str) -> None:
    """Refuse to write scenes under a name that promises a compressed file, or a scene on each line."""
    if path.suffix.lower() in SCENE_SUFFIXES[1:]:
        raise SceneforgeError(f"{path}: {command} writes one JSON document, not JSON Lines; give a .json name")
    if path.suffix.lower() == COMPRESSED_SUFFIX:
        raise SceneforgeError(f"{path}: {command} writes no .sfg file; give a .json name, and then run compress")


def _read(file: Path) -> bytes:
    if file.suffix.lower() == COMPRESSED_SUFFIX:
        raise SceneforgeError(f"{file}: is compressed; first run `sceneforge decompress` with -o scenes.json")
    if file.suffix.lower() in IMAGE_SUFFIXES:
        raise SceneforgeError(f"{file}: is an image, where scenes are needed; `sceneforge parse` finds its scene")
    try:
        return file.read_bytes()
    except OSError as error:
        raise SceneforgeError(f"{file}: {error.strerror}") from None


def _scene_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / "scenes.json").is_file():
        return [path / "scenes.json"]
    folder = path / "scenes" if (path / "scenes").is_dir() else path
    files = [file for file in folder.iterdir() if file.suffix.lower() in SCENE_SUFFIXES and file.name[0] != "."]
    if not files and (sets := sorted(str(file.parent) for file in path.glob("*/scenes.json"))):
        raise SceneforgeError(f"{path}: holds data sets in folders of their own; name one of {', '.join(sets[:8])}")
    if not files:
        raise SceneforgeError(f"{path}: holds no scene file ({', '.join(SCENE_SUFFIXES)})")
    return sorted(files, key=lambda file: re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name))


def _documents(data: bytes) -> list[Raw]:
    """The JSON values in `data`, one after another, checked but not yet built."""
    try:
        if (encoding := json.detect_encoding(data)) != "utf-8":
            data = data.decode(encoding).encode()
        documents = msgspec.json.Decoder(Raw).decode_lines(data)
    except msgspec.DecodeError as error:
        if not (place := re.search(r"(?:malformed: )(.*) \(byte (\d+)\)", str(error))):
            raise SceneforgeError("the JSON ends too early; the file is cut short or a bracket is open") from None
        at = int(place[2])
        line, column = data.count(b"\n", 0, at) + 1, at - data.rfind(b"\n", 0, at)
        near = data[max(at - 1, 0) : at + 12].decode(errors="replace").strip()
        cause = "NaN and Infinity are not allowed" if re.match(r".?(NaN|Inf)", near) else f"{place[1]} near {near!r}"
        raise SceneforgeError(f"line {line}, column {column}: not valid JSON: {cause}") from None
    if not documents:
        raise SceneforgeError("is empty")
    return documents


def _unpack(document: Raw) -> tuple[dict[str, Any] | None, list[Raw]]:
    """A document's `info`, if it has one, and its scenes."""
    top = msgspec.json.decode(document, type=list[Raw] | dict[str, Raw])
    if isinstance(top, list):
        return None, top
    top = known_case(top, _TOP_KEYS)
    if "objects" in top:
        return None, [document]
    if "scenes" not in top:
        raise SceneforgeError(f"is not a scene file: it has no `scenes` or `objects`, but {', '.join(top)[:80]!r}")
    info = convert(msgspec.json.decode(top.get("info", b"null")) or {}, dict[str, Any], "info")
    others = {key: msgspec.json.decode(value) for key, value in top.items() if key not in _TOP_KEYS}
    return others | known_case(info, _INFO_KEYS), msgspec.json.decode(top["scenes"], type=list[Raw])


def _decoder(info: dict[str, Any]) -> SceneDecoder:
    section = convert(info.get("sceneforge") or {}, _Section, "info.sceneforge")
    if section.version > FORMAT_VERSION:
        raise SceneforgeError(f"has format version {section.version}, newer than {FORMAT_VERSION}; update sceneforge")
    vocabulary, look = section.vocabulary, section.look
    return SceneDecoder(
        default_vocabulary() if vocabulary is None else convert(vocabulary, Vocabulary, "info.sceneforge.vocabulary"),
        default_look() if look is None else convert(look, Look, "info.sceneforge.look"),
    )


def _decode(files: Iterable[tuple[str, bytes]], limit: int | None = None) -> SceneFile:
    first_info: dict[str, Any] | None = None
    graphs: list[ParseGraph] = []
    unsolved: list[tuple[ParseGraph, str, int, list[tuple[float, ...]]]] = []
    plain = _decoder({})
    with collector_paused():
        for name, data in files:
            index, place = 0, ""
            try:
                for document in _documents(data):
                    place = ""
                    info, entries = _unpack(document)
                    decoder = _decoder(info) if info else plain
                    first_info = first_info or info
                    for entry in entries if limit is None else entries[: limit - len(graphs)]:
                        place = f"scene {index}: "
                        graph, sightings = decoder.decode(msgspec.json.decode(entry))
                        if sightings is not None:
                            unsolved.append((graph, name, index, sightings))
                        graphs.append(graph)
                        index += 1
            except UnicodeError:
                raise SceneforgeError(f"{name}: {place}is not UTF-8 text; save it as UTF-8") from None
            except (SceneforgeError, msgspec.DecodeError) as error:
                raise SceneforgeError(f"{name}: {place}{error}") from None
            except RecursionError:
                raise SceneforgeError(f"{name}: {place}is nested too deeply") from None
            if len(graphs) == limit:
                break
        if any(sightings for *_, sightings in unsolved):
            _give_cameras(unsolved)
    return SceneFile(first_info or {}, graphs)


def _give_cameras(unsolved: list[tuple[ParseGraph, str, int, list[tuple[float, ...]]]]) -> None:
    """Complete the graphs, which nobody else holds yet."""
    from sceneforge.formats.camera_solver import solve_cameras

    cameras = solve_cameras([sightings for *_, sightings in unsolved], default_camera())
    for (graph, name, index, _), camera in zip(unsolved, cameras, strict=True):
        if camera is None or max(camera.size) > MAX_IMAGE_SIDE:
            raise SceneforgeError(
                f"{name}: scene {index}: no camera with CLEVR's lens that looks at the origin gives these "
                "pixel_coords; add `camera`, or remove them to get CLEVR's camera"
            )
        force_setattr(graph, "camera", camera)
