"""What the scenes of a file share, and version 1's own copy of CLEVR, which files leave out."""

import zlib
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct

from sceneforge.codec.container import damaged
from sceneforge.formats.scene_writer import encode_json
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.look import Look
from sceneforge.scene.values import Coordinate, Length, Point
from sceneforge.scene.vocabulary import Vocabulary

# Stored files depend on every byte of these. They do not follow the bundled grammar, and must never change.
CLEVR_EYE = (7.48113, -6.50764, 5.34367)
CLEVR_SIZE = (480, 320)
CLEVR_JSON = (
    b'{"vocabulary":{"sizes":{"small":0.35,"large":0.7},"colors":{"gray":[87,87,87],"red":[173,35,35],'
    b'"blue":[42,75,215],"green":[29,105,20],"brown":[129,74,25],"purple":[129,38,192],"cyan":[41,208,208],'
    b'"yellow":[255,238,51]},"materials":{"rubber":{"metallic":0.0,"roughness":0.01,"haze":0.0,"haze_roughness":0.2,'
    b'"anisotropy":0.0,"coat_ior":1.2,"coat_roughness":0.27,"sheen_ior":1.4},"metal":{"metallic":1.0,'
    b'"roughness":0.012,"haze":0.4,"haze_roughness":0.2,"anisotropy":0.25,"coat_ior":1.0,"coat_roughness":0.2,'
    b'"sheen_ior":1.0}},"shapes":{"cube":{"solid":"box","rounding":0.176},"sphere":{"solid":"ellipsoid",'
    b'"rounding":0.0},"cylinder":{"solid":"cylinder","rounding":0.05}}},'
    b'"look":{"lamps":{"key":{"position":[6.44671,-2.90517,4.2584],"power":100.0,"side":0.5,'
    b'"color":[1.0,0.932,0.817]},"fill":{"position":[-4.67112,-4.0136,3.01122],"power":30.0,"side":0.5,'
    b'"color":[0.762,0.818,1.0]},"back":{"position":[-1.1685,2.64602,5.81574],"power":50.0,"side":1.0,'
    b'"color":[1.0,1.0,1.0]}},"sun":{"direction":[0.4145,-0.1946,0.889],"strength":0.45,"angle_rad":0.2,'
    b'"color":[1.0,1.0,1.0]},"sky":[0.0,0.0,0.0],"ground":{"albedo":[0.8,0.8,0.8],"backdrop":{"heading_rad":2.698,'
    b'"span":[-29.9,26.6],"profile":[[-9.47,0.0],[1.0,0.0],[3.5,0.026],[5.8,0.063],[7.8,0.133],[9.5,0.248],'
    b"[11.0,0.439],[12.2,0.71],[13.2,1.094],[14.1,1.68],[14.9,2.58],[15.6,3.98],[16.2,6.09],[16.9,10.49],"
    b"[18.08,23.2]]}}},"
    b'"target":[0.0,0.0,0.0],"focal":1.09375,"right_xy":[0.6563113393107072,0.7544901761402767]}'
)

NO_CHANGES = b"{}"
MAX_WORLD_BYTES = 2**20
_RAW_DEFLATE = -15


class World(Struct, frozen=True, forbid_unknown_fields=True):
    vocabulary: Vocabulary
    look: Look
    target: Point
    focal: Length
    right_xy: tuple[Coordinate, Coordinate]


def world_of(graph: ParseGraph) -> World:
    return World(graph.vocabulary, graph.look, graph.camera.target, graph.camera.focal, graph.right_xy)


@cache
def _clevr_parts() -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(CLEVR_JSON, type=dict[str, msgspec.Raw])


def world_changes(world: World) -> bytes:
    """A JSON object of the parts that are not CLEVR's. They are compared as text, as the order of words matters."""
    parts = {key: msgspec.Raw(encode_json(getattr(world, key))) for key in World.__struct_fields__}
    return encode_json({key: part for key, part in parts.items() if part != _clevr_parts()[key]})


def changed_world(changes: bytes) -> World:
    """The inverse of `world_changes`."""
    return _clevr_world() if changes == NO_CHANGES else _decoded(changes)


@cache
def _clevr_world() -> World:
    return _decoded(NO_CHANGES)


def _decoded(changes: bytes) -> World:
    parts: dict[str, Any] = _clevr_parts() | msgspec.json.decode(changes, type=dict[str, msgspec.Raw])
    return msgspec.json.decode(encode_json(parts), type=World)


def deflated(changes: bytes) -> bytes:
    """Deflate, primed with CLEVR's world: one that differs little takes a few bytes."""
    deflater = zlib.compressobj(9, wbits=_RAW_DEFLATE, zdict=CLEVR_JSON)
    return deflater.compress(changes) + deflater.flush()


def inflated(body: memoryview) -> tuple[bytes, bytes]:
    """The changes at the start of `body`, and what follows them."""
    inflater = zlib.decompressobj(_RAW_DEFLATE, zdict=CLEVR_JSON)
    try:
        changes = inflater.decompress(body, MAX_WORLD_BYTES)
    except zlib.error as error:
        raise damaged(error) from None
    if not inflater.eof:
        raise damaged("its vocabulary and look have no end")
    return changes, inflater.unused_data
