"""One scene as glTF 2.0: meshes, PBR materials, the camera and the lamps."""

import base64
import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, refuse_existing, write_parts
from sceneforge.formats.meshes import Mesh, ground_mesh, solid_mesh
from sceneforge.formats.scene_reader import Scenes, as_scenes, pick_scene
from sceneforge.formats.scene_writer import encode_json
from sceneforge.scene.camera import camera_axes
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

_LIGHTS = "KHR_lights_punctual"
_FLOAT, _UNSIGNED_INT, _VERTICES, _INDICES = 5126, 5125, 34962, 34963
_Z_UP_TO_Y_UP = (-math.sqrt(0.5), 0.0, 0.0, math.sqrt(0.5))


class _Document:
    """A glTF file as it is put together. `add` returns the index by which others refer to an entry."""

    def __init__(self) -> None:
        self.tree: dict[str, Any] = {"asset": {"version": "2.0", "generator": "sceneforge"}}
        self.buffer = bytearray()

    def add(self, kind: str, entry: dict[str, Any]) -> int:
        self.tree.setdefault(kind, []).append(entry)
        return len(self.tree[kind]) - 1

    def _accessor(self, array: NDArray[Any], **entry: Any) -> int:
        is_index = array.ndim == 1
        view = {"buffer": 0, "byteOffset": len(self.buffer), "byteLength": array.nbytes}
        self.buffer += array.tobytes()
        entry["bufferView"] = self.add("bufferViews", view | {"target": _INDICES if is_index else _VERTICES})
        entry["componentType"], entry["type"] = (_UNSIGNED_INT, "SCALAR") if is_index else (_FLOAT, "VEC3")
        return self.add("accessors", entry | {"count": len(array)})

    def geometry(self, mesh: Mesh) -> dict[str, Any]:
        points, normals = mesh[0].astype("<f4"), mesh[1].astype("<f4")
        position = self._accessor(points, min=points.min(axis=0), max=points.max(axis=0))
        indices = self._accessor(mesh[2].astype("<u4").ravel())
        return {"attributes": {"POSITION": position, "NORMAL": self._accessor(normals)}, "indices": indices}

    def body(self, name: str, geometry: dict[str, Any], material: dict[str, Any], **node: Any) -> int:
        primitive = geometry | {"material": self.add("materials", material)}
        return self.add(
            "nodes", {"name": name, "mesh": self.add("meshes", {"name": name, "primitives": [primitive]}), **node}
        )


def _material(name: str, color: ArrayLike, metallic: float, alpha: float) -> dict[str, Any]:
    """glTF's roughness is the square root of GGX's alpha."""
    factors = {"baseColorFactor": np.append(color, 1.0), "metallicFactor": metallic, "roughnessFactor": alpha**0.5}
    return {"name": name, "pbrMetallicRoughness": factors}


def _object_material(item: SceneObject, vocabulary: Vocabulary) -> dict[str, Any]:
    """One lobe stands for ours: the metal's two mixed, or the coat's."""
    stuff = vocabulary.materials[item.material]
    metal = stuff.roughness * (1 - stuff.haze) + stuff.haze_roughness * stuff.haze
    alpha = stuff.metallic * metal + (1 - stuff.metallic) * (stuff.coat_roughness if stuff.coat_ior > 1 else 1.0)
    color = np.divide(vocabulary.colors[item.color], 255)
    return _material(f"{item.color} {item.material}", color, stuff.metallic, alpha)


def _facing(position: tuple[float, ...], target: tuple[float, ...]) -> list[float]:
    """The column-major matrix of a camera or lamp; in glTF both look along their own -Z, with Y up."""
    right, down, forward = np.array(camera_axes(position, target))
    return [*right, 0.0, *-down, 0.0, *-forward, 0.0, *position, 1.0]


def _lights(graph: ParseGraph) -> list[tuple[dict[str, Any], list[float]]]:
    """glTF has no area lights: each lamp becomes a wide spot of the same intensity along its axis."""
    origin, lights = (0.0, 0.0, 0.0), []
    for name, position in graph.lamp_positions().items():
        lamp, cone = graph.look.lamps[name], {"innerConeAngle": 0.0, "outerConeAngle": math.pi / 2}
        light = {"name": name, "type": "spot", "spot": cone, "color": lamp.color, "intensity": lamp.power / 4}
        lights.append((light, _facing(position, origin)))
    if sun := graph.look.sun:
        light = {"name": "sun", "type": "directional", "color": sun.color, "intensity": sun.strength}
        lights.append((light, _facing(sun.direction, origin)))
    return lights


def _document(graph: ParseGraph) -> _Document:
    document, camera, ground = _Document(), graph.camera, graph.look.ground
    floor = _material("ground", ground.albedo, 0.0, 1.0)
    nodes = [document.body("ground", document.geometry(ground_mesh(ground)), floor)]
    geometries: dict[object, dict[str, Any]] = {}
    for item in graph.objects:
        if (key := (item.shape, item.half_extents)) not in geometries:
            geometries[key] = document.geometry(solid_mesh(graph.vocabulary.shapes[item.shape], item.half_extents))
        pose = {
            "translation": item.position,
            "rotation": (0, 0, math.sin(item.yaw_rad / 2), math.cos(item.yaw_rad / 2)),
        }
        labels = {"id": item.id, **{attribute: getattr(item, attribute) for attribute in ATTRIBUTES}}
        material = _object_material(item, graph.vocabulary)
        nodes.append(document.body(f"{item.id} {item.label}", geometries[key], material, extras=labels, **pose))
    width, height = camera.size
    lens = {"aspectRatio": width / height, "yfov": 2 * math.atan(height / 2 / camera.focal_px), "znear": 0.01}
    eye = document.add("cameras", {"type": "perspective", "perspective": lens})
    nodes.append(
        document.add("nodes", {"name": "camera", "camera": eye, "matrix": _facing(camera.position, camera.target)})
    )
    if lights := _lights(graph):
        document.tree |= {"extensionsUsed": [_LIGHTS], "extensions": {_LIGHTS: {"lights": [a for a, _ in lights]}}}
    for number, (light, matrix) in enumerate(lights):
        nodes.append(
            document.add("nodes", {"name": light["name"], "matrix": matrix, "extensions": {_LIGHTS: {"light": number}}})
        )
    root = document.add("nodes", {"name": "world", "rotation": _Z_UP_TO_Y_UP, "children": nodes})
    document.tree["scene"] = document.add("scenes", {"nodes": [root]})
    document.add("buffers", {"byteLength": len(document.buffer)})
    return document


def encode_gltf(graph: ParseGraph, *, binary: bool = True) -> bytes:
    """The bytes of a `.glb` file, or of a `.gltf` file that holds its own buffer."""
    document = _document(graph)
    if not binary:
        uri = "data:application/octet-stream;base64," + base64.b64encode(document.buffer).decode()
        document.tree["buffers"][0]["uri"] = uri
        return encode_json(document.tree)
    text = encode_json(document.tree)
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text
    chunks += struct.pack("<I4s", len(document.buffer), b"BIN") + document.buffer
    return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks


def export_gltf(scenes: Scenes, output: StrPath, *, index: int = 0, overwrite: bool = False) -> None:
    """Write scene `index` to `output`, a `.glb` or `.gltf` file."""
    refuse_existing(output := Path(output), overwrite)
    if (suffix := output.suffix.lower()) not in (".glb", ".gltf"):
        raise SceneforgeError(f"{output}: the name must end in .glb or .gltf")
    write_parts(output, [encode_gltf(pick_scene(as_scenes(scenes).scenes, index), binary=suffix == ".glb")])
