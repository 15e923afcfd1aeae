"""Compressing scenes that are known already: exactly, or as records."""

import math

from sceneforge.codec.archive import Item
from sceneforge.codec.container import Kind, sealed
from sceneforge.codec.index import Member, collection_parts, notes_of
from sceneforge.codec.quantiser import pixels_a_unit, precision_for, quantise
from sceneforge.codec.worlds import MAX_WORLD_BYTES, NO_CHANGES, deflated, world_changes, world_of
from sceneforge.errors import SceneforgeError
from sceneforge.formats.scene_writer import encode_json
from sceneforge.scene.footprints import supports
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import relationships

_FINER = (0, 1, 2, 4, 8, 12)  # The precisions to try, above the usual one.


def single_file(member: Member) -> bytes:
    """The smallest file for one picture or record. It keeps no name and no notes."""
    if member.world is None:
        return b"".join(sealed(Kind.PICTURE, [member.body]))
    if member.world == NO_CHANGES:
        return b"".join(sealed(Kind.SCENE, [member.body]))
    if len(member.world) >= MAX_WORLD_BYTES:
        raise SceneforgeError(f"the vocabulary and look take more than the limit of {MAX_WORLD_BYTES:,} bytes")
    return b"".join(sealed(Kind.SCENE_IN_WORLD, [deflated(member.world), member.body]))


def decoded(member: Member) -> ParseGraph:
    """What a reader will get."""
    return Item("the scene", member.name, member.world, member.body, member.notes).graph()


def scene_member(graph: ParseGraph, lossy: bool) -> Member:
    """A record only if it is the same scene; at a relation's very margin that takes finer steps."""
    changes = world_changes(world_of(graph))
    if lossy:
        notes = encode_json(notes_of(graph, exact=False))
        for finer in _FINER:
            try:
                record = quantise(graph, precision_for(graph.camera, finer))
                if _is_same(graph, decoded(member := Member(graph.image_filename, changes, record, notes))):
                    return member
            except (OverflowError, SceneforgeError):  # The scene lies at the limits of what can be stored.
                break
    return Member(graph.image_filename, changes, notes=encode_json(notes_of(graph, exact=True)))


def _is_same(graph: ParseGraph, rounded: ParseGraph) -> bool:
    """No object has moved by more than a pixel is wide, and every relation and support is as it was."""
    moves = (math.dist(a.position, b.position) for a, b in zip(graph.objects, rounded.objects, strict=True))
    return (
        max(moves, default=0) * pixels_a_unit(graph.camera) <= 1
        and relationships(graph) == relationships(rounded)
        and supports(graph) == supports(rounded)
    )


def compress_graph(graph: ParseGraph, *, lossy: bool = False) -> bytes:
    """The bytes of an .sfg file from which `decompress_graph` gives this graph back, in about 700 bytes.

    With `lossy` it takes about 43: the numbers are rounded too finely to show, and only what decides the image is
    kept, so the objects' ids become their indices.
    """
    try:
        exact = scene_member(graph, lossy=False)
        decoded(exact)
    except KeyError as error:
        raise SceneforgeError(f"the scene has the size {error}, which its vocabulary has not") from None
    except SceneforgeError as error:
        raise SceneforgeError(str(error).replace("is damaged", "cannot be stored")) from None
    if lossy and (member := scene_member(graph, lossy)).body:
        return single_file(member)
    return b"".join(collection_parts([exact], [], info={}))
