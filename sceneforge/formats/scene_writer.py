"""Parse graphs to CLEVR's scene file. Every derived key is computed here, from the graph, each time it is written."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, write_parts
from sceneforge.scene.camera import Camera, project, projection_rows
from sceneforge.scene.graph import Derivation, ParseGraph
from sceneforge.scene.relations import direction_vectors, relationships
from sceneforge.scene.truth import GroundTruth

FORMAT_VERSION = 1
SHARED_KEYS = ("vocabulary", "look")  # Stated once in `info.sceneforge`, and in a scene only where it differs.

_Labelled = Iterable[ParseGraph | tuple[ParseGraph, GroundTruth]]


def _builtin(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise NotImplementedError(f"{type(value).__name__} cannot be written as JSON")


encode_json = msgspec.json.Encoder(enc_hook=_builtin).encode


def scene_record(
    graph: ParseGraph, truth: GroundTruth | None = None, *, shared: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """One entry of `scenes`. It states its vocabulary and look unless `shared`, the file's `info.sceneforge`, does."""
    directions = {kind: (x, y, 0.0) for kind, (x, y) in direction_vectors(graph.right_xy).items()}
    record: dict[str, Any] = {
        key: value for key in ("image_index", "image_filename", "split") if (value := getattr(graph, key)) is not None
    }
    record["objects"] = _object_records(graph, truth)
    record["relationships"] = relationships(graph)
    record["directions"] = {**directions, "above": (0.0, 0.0, 1.0), "below": (0.0, 0.0, -1.0)}
    record["camera"] = _camera_record(graph.camera)
    if graph.lights:
        record["lights"] = graph.lights
    if graph.relations:
        record["relations"] = graph.relations
    if graph.derivation:
        record["derivation"] = _derivation_record(graph.derivation)
    for key in SHARED_KEYS:
        value = getattr(graph, key)
        if shared is None or not (value is shared[key] or value == shared[key]):
            record[key] = value
    return _with_extras(record, graph.extras)


def _with_extras(record: dict[str, Any], extras: Mapping[str, Any]) -> dict[str, Any]:
    for key, value in extras.items():
        record.setdefault(key, value)
    return record


def _object_records(graph: ParseGraph, truth: GroundTruth | None) -> list[dict[str, Any]]:
    rows = graph.camera.rows
    records: list[dict[str, Any]] = [
        {
            "id": item.id,
            "size": item.size,
            "color": item.color,
            "material": item.material,
            "shape": item.shape,
            "3d_coords": item.position,
            "rotation": item.yaw_rad,
            "half_extents": item.half_extents,
            "pixel_coords": _pixel_coords(rows, item.position),
        }
        for item in graph.objects
    ]
    if truth is not None:
        columns = (truth.boxes, truth.amodal_boxes, truth.areas, truth.visible_fractions)
        for record, *labels in zip(records, *(column.tolist() for column in columns), strict=True):
            record["bbox"], record["amodal_bbox"], record["area"], record["visible_fraction"] = labels
    for record, item in zip(records, graph.objects, strict=True):
        if item.extras:
            _with_extras(record, item.extras)
    return records


def _pixel_coords(rows: Any, position: tuple[float, float, float]) -> tuple[int, int, float]:
    try:
        column, row, depth = project(rows, *position)
        return round(column), round(row), depth
    except (ZeroDivisionError, OverflowError):  # The centre lies in the camera's own plane.
        return 0, 0, 0.0
    except ValueError:
        raise SceneforgeError(f"cannot write an object at {position}: its position or the camera is NaN") from None


def _camera_record(camera: Camera) -> dict[str, Any]:
    return {
        "position": camera.position,
        "target": camera.target,
        "size": camera.size,
        "focal": camera.focal,
        "intrinsics": camera.intrinsics.tolist(),
        "extrinsics": projection_rows(camera.position, camera.target, 1.0, 0.0, 0.0),
    }


def _derivation_record(node: Derivation) -> dict[str, Any]:
    record: dict[str, Any] = {"rule": node.rule}
    if node.role is not None:
        record["role"] = node.role
    if node.object_id is not None:
        record["object_id"] = node.object_id
    if node.children:
        record["children"] = [_derivation_record(child) for child in node.children]
    return record


def encode_scene(
    graph: ParseGraph, truth: GroundTruth | None = None, *, shared: Mapping[str, Any] | None = None
) -> bytes:
    """`scene_record` as one line of JSON. Without `shared` it is a complete scene file."""
    return encode_json(scene_record(graph, truth, shared=shared))


def file_info(
    first: ParseGraph | None, info: Mapping[str, Any] | None = None, made_with: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """A file's `info`: the given keys, the split, and a fresh `sceneforge` section with `made_with` in it."""
    section: dict[str, Any] = {"version": FORMAT_VERSION, **(made_with or {})}
    if first is not None:
        section |= {key: getattr(first, key) for key in SHARED_KEYS}
    split = (first and first.split) or (info or {}).get("split") or "new"
    return {**(info or {}), "split": split, "sceneforge": section}


def scene_file_parts(info: Mapping[str, Any], encoded: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes of a scene file, one scene a line. Each of `encoded` is one scene, or several joined by ",\\n"."""
    yield b'{"info":' + encode_json(info) + b',"scenes":'
    yield from json_array_parts(encoded)
    yield b"}\n"


def written_info(path: Path) -> dict[str, Any]:
    """The `info` of a file that `scene_file_parts` made, from its first line alone. Empty for anything else."""
    if path.is_file():
        with suppress(OSError, msgspec.DecodeError, UnicodeError), path.open("rb") as stream:
            info = msgspec.json.decode(stream.readline(2**22) + b"]}", type=dict[str, Any]).get("info")
            return info if isinstance(info, dict) and isinstance(info.get("sceneforge"), dict) else {}
    return {}


def json_array_parts(encoded: Iterable[bytes]) -> Iterator[bytes]:
    """The bytes of a JSON array whose items are encoded already."""
    separator = b"\n"
    yield b"["
    for item in encoded:
        yield separator
        yield item
        separator = b",\n"
    yield b"\n]"


def _parts(
    scenes: _Labelled,
    info: Mapping[str, Any] | None,
    made_with: Mapping[str, Any] | None,
) -> Iterator[bytes]:
    pairs = ((scene, None) if isinstance(scene, ParseGraph) else scene for scene in scenes)
    first = next(pairs, None)
    header = file_info(first[0] if first else None, info, made_with)
    encoded = (encode_scene(*pair, shared=header["sceneforge"]) for pair in chain([first] if first else [], pairs))
    return scene_file_parts(header, encoded)


def encode_scenes(
    scenes: _Labelled,
    *,
    info: Mapping[str, Any] | None = None,
    made_with: Mapping[str, Any] | None = None,
) -> bytes:
    """The bytes that `write_scenes` would write."""
    return b"".join(_parts(scenes, info, made_with))


def write_scenes(
    path: StrPath,
    scenes: ParseGraph | _Labelled,
    *,
    info: Mapping[str, Any] | None = None,
    made_with: Mapping[str, Any] | None = None,
) -> None:
    """Stream scenes, each with its ground truth or without, to a file that appears whole or not at all.

    `info` gives other keys of the file's `info`, such as a licence; `made_with` goes into `info.sceneforge`.
    An existing file is replaced.
    """
    write_parts(path, _parts([scenes] if isinstance(scenes, ParseGraph) else scenes, info, made_with))
