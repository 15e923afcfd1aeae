"""A collection's index. These types are the format's own, so that the scene's types may change and old files stay."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from typing import Annotated, Any

from frozendict import frozendict
from msgspec import Meta, Raw, Struct
from msgspec.structs import replace

from sceneforge.codec.container import Kind, damaged, sealed
from sceneforge.codec.packing import pack
from sceneforge.codec.worlds import World
from sceneforge.errors import SceneforgeError
from sceneforge.formats.scene_decoder import MAX_IMAGE_INDEX, MAX_OBJECT_ID, Finite
from sceneforge.formats.scene_writer import encode_json
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import Derivation, ParseGraph, Relation, SceneObject
from sceneforge.scene.values import MAX_OBJECTS, Length, Point, Side
from sceneforge.scene.vocabulary import ATTRIBUTES

LENGTH_BYTES = 8

Count = Annotated[int, Meta(ge=0)]


class Node(Struct, array_like=True):
    rule: str
    role: str | None
    object_id: int | None
    children: list["Node"]


class Solid(Struct, array_like=True, gc=False):
    size: str
    color: str
    material: str
    shape: str
    position: Point
    yaw_rad: Finite
    half_extents: tuple[Length, Length, Length] | None  # None for those of its size.


class Geometry(Struct, array_like=True):
    """What a record holds, exactly."""

    eye: Point
    size: tuple[Side, Side]
    lights: dict[str, Point]
    objects: Annotated[list[Solid], Meta(max_length=MAX_OBJECTS)]


class Notes(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """The rest of a parse graph."""

    geometry: Geometry | None = None
    ids: list[Annotated[int, Meta(ge=0, le=MAX_OBJECT_ID)]] | None = None  # None for the objects' indices.
    relations: list[tuple[str, int, int]] | None = None
    derivation: Node | None = None
    image_index: Annotated[int, Meta(ge=0, le=MAX_IMAGE_INDEX)] | None = None
    split: str | None = None
    extras: dict[str, Any] | None = None
    object_extras: list[dict[str, Any]] | None = None


class Entry(Struct, array_like=True, gc=False):
    name: str | None
    world: Count | None  # None for a picture.
    length: Count  # Of its record or picture.
    notes: Raw


class Index(Struct, omit_defaults=True, forbid_unknown_fields=True):
    worlds: list[Raw]
    entries: list[Entry]
    info: dict[str, Any] | None = None  # Of the scene file. None if the entries came from images.
    files: list[tuple[str, Count]] | None = None  # The name and length of each scene file that is kept as it was.


class Member(Struct, frozen=True):
    """An entry on its way into a collection."""

    name: str | None
    world: bytes | None  # Its `world_changes`.
    body: bytes = b""
    notes: bytes = b"{}"


def collection_parts(
    members: Iterable[Member],
    bodies: Iterable[bytes],
    info: dict[str, Any] | None = None,
    files: Mapping[str, bytes] = frozendict(),
) -> Iterator[bytes]:
    """The parts of a whole file. `bodies` gives the members' bodies again, so that they need not fit in memory."""
    worlds: dict[bytes, int] = {}
    entries = []
    for member in members:
        world = None if member.world is None else worlds.setdefault(member.world, len(worlds))
        entries.append(Entry(member.name, world, len(member.body), Raw(member.notes)))
    index = Index(list(map(Raw, worlds)), entries, info, [(name, len(text)) for name, text in files.items()] or None)
    block = pack([encode_json(index), b"\n", *files.values()])
    return sealed(Kind.COLLECTION, chain([len(block).to_bytes(LENGTH_BYTES, "little"), block], bodies))


def require_inside(names: Iterable[str], suffixes: tuple[str, ...]) -> None:
    """Refuse names that could not each become a file of their own inside the output folder, on any system."""
    seen: dict[str, str] = {}
    for name in names:
        parts = name.split("/")
        if re.search(r"^[A-Za-z]:|[\\\0-\x1f]", name) or any(not part.strip(". ") for part in parts):
            raise SceneforgeError(f"the name {name!r} could point outside the output folder")
        if re.search("[\ud800-\udfff]", name):
            raise SceneforgeError(f"the name {name!r} is not UTF-8")
        if not name.lower().endswith(suffixes):
            raise SceneforgeError(f"the name {name!r} does not end in one of {', '.join(suffixes)}")
        if (key := name.casefold()) in seen:
            raise SceneforgeError(f"the names {seen[key]!r} and {name!r} are one file on some systems")
        seen[key] = name


def notes_of(graph: ParseGraph, *, exact: bool) -> Notes:
    ids, extras = [item.id for item in graph.objects], [dict(item.extras) for item in graph.objects]
    return Notes(
        geometry_of(graph) if exact else None,
        None if ids == list(range(len(ids))) else ids,
        [(edge.kind, edge.subject, edge.reference) for edge in graph.relations] or None,
        _node(graph.derivation) if graph.derivation else None,
        graph.image_index,
        graph.split,
        dict(graph.extras) or None,
        extras if any(extras) else None,
    )


def geometry_of(graph: ParseGraph) -> Geometry:
    usual = graph.vocabulary.half_extents
    solids = [
        Solid(
            *(item.size, item.color, item.material, item.shape, item.position, item.yaw_rad),
            None if item.half_extents == usual(item.size) else item.half_extents,
        )
        for item in graph.objects
    ]
    return Geometry(graph.camera.position, graph.camera.size, dict(graph.lights), solids)


def exact_graph(geometry: Geometry, world: World) -> ParseGraph:
    vocabulary, objects = world.vocabulary, []
    for index, solid in enumerate(geometry.objects):
        words = solid.size, solid.color, solid.material, solid.shape
        for attribute, word in zip(ATTRIBUTES, words, strict=True):
            vocabulary.require(attribute, word)
        half = solid.half_extents or vocabulary.half_extents(solid.size)
        objects.append(SceneObject(index, *words, solid.position, half, solid.yaw_rad))
    return ParseGraph(
        objects=tuple(objects),
        camera=Camera(geometry.eye, world.target, geometry.size, world.focal),
        vocabulary=vocabulary,
        look=world.look,
        right_xy=world.right_xy,
        lights=frozendict(geometry.lights),
    )


def annotated(graph: ParseGraph, name: str | None, notes: Notes) -> ParseGraph:
    """The inverse of `notes_of`, for a graph that has its geometry already."""
    objects, count = graph.objects, len(graph.objects)
    if notes.ids or notes.object_extras:
        ids, extras = notes.ids or range(count), notes.object_extras or [{}] * count
        if not len(ids) == len(set(ids)) == len(extras) == count:
            raise damaged("a scene's ids do not match its objects")
        objects = tuple(replace(a, id=b, extras=frozendict(c)) for a, b, c in zip(objects, ids, extras, strict=True))
    return replace(
        graph,
        objects=objects,
        relations=tuple(Relation(*edge) for edge in notes.relations or ()),
        derivation=_derivation(notes.derivation) if notes.derivation else None,
        image_filename=name,
        image_index=notes.image_index,
        split=notes.split,
        extras=frozendict(notes.extras or {}),
    )


def _node(step: Derivation) -> Node:
    return Node(step.rule, step.role, step.object_id, [_node(child) for child in step.children])


def _derivation(node: Node) -> Derivation:
    return Derivation(node.rule, tuple(map(_derivation, node.children)), node.object_id, node.role)
