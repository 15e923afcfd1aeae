"""One entry of a scene file, in any dialect that we know, to a checked parse graph."""

import math
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec
from frozendict import frozendict
from msgspec import Meta, Struct, field

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.scene.camera import Camera
from sceneforge.scene.defaults import default_camera
from sceneforge.scene.graph import Derivation, ParseGraph, Relation, SceneObject
from sceneforge.scene.look import Look
from sceneforge.scene.phrases import SYNONYMS
from sceneforge.scene.relations import direction_vectors
from sceneforge.scene.values import MAX_OBJECTS, Length, Point, Side
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

MAX_OBJECT_ID = 65534  # A 16-bit mask holds id + 1.
MAX_IMAGE_INDEX = 10**12

Finite = Annotated[float, Meta(ge=-1e300, le=1e300)]


class _Object(Struct, gc=False):
    size: str
    color: str
    material: str
    shape: str
    centre: Point | None = field(name="3d_coords", default=None)
    rotation: Finite | None = None
    half_extents: tuple[Length, Length, Length] | None = None
    id: int | str | None = None
    pixel_coords: Any = None


class _Camera(Struct, gc=False, forbid_unknown_fields=True):
    position: Point
    target: Point | None = None
    size: tuple[Side, Side] | None = None
    focal: Length | None = None
    intrinsics: Any = None
    extrinsics: Any = None


class _Scene(Struct, gc=False):
    objects: Annotated[list[dict[str, Any]], Meta(max_length=MAX_OBJECTS)]
    image_index: Annotated[int, Meta(ge=0, le=MAX_IMAGE_INDEX)] | None = None
    image_filename: str | None = None
    split: str | None = None
    directions: dict[str, Point] | None = None
    camera: dict[str, Any] | None = None
    lights: dict[str, Point] | None = None
    relations: tuple[Relation, ...] | None = None
    derivation: Derivation | None = None
    vocabulary: dict[str, Any] | None = None
    look: dict[str, Any] | None = None


# What depends on the pixels goes stale with any change, so it is dropped here and computed again by the writer.
# Other tools call their masks `mask` and `segmentation`.
_DERIVED = ("bbox", "amodal_bbox", "area", "visible_fraction", "mask", "segmentation")
_OBJECT_KEYS = frozenset((*_Object.__struct_encode_fields__, *_DERIVED))
_SCENE_KEYS = frozenset((*_Scene.__struct_fields__, "relationships"))
_CAMERA_KEYS = frozenset(_Camera.__struct_fields__)
_NOTHING: Mapping[str, Any] = frozendict()
_Row3 = tuple[Finite, Finite, Finite]
_Row4 = tuple[Finite, Finite, Finite, Finite]


def convert(value: object, kind: Any, place: str = "") -> Any:
    """`msgspec.convert`, with its complaint as one of our errors."""
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError as error:
        cause, _, where = str(error).partition(" - at `$")
        cause = cause.replace("Object missing required field", "lacks").replace("Object contains", "has an")
        if "`float` >=" in cause or "`float` <=" in cause:
            cause += " that is not NaN"
        where = (place + where.rstrip("`")).lstrip(".")
        raise SceneforgeError(f"{where}: " * bool(where) + cause[0].lower() + cause[1:]) from None


def known_case(record: dict[str, Any], known: frozenset[str]) -> dict[str, Any]:
    """The record with our keys in lower case, however they were typed."""
    fixed = {plain if (plain := key.strip().lower()) in known else key: value for key, value in record.items()}
    if len(fixed) < len(record):
        raise SceneforgeError(f"two of the keys {', '.join(record)} differ only in letter case")
    return fixed


def _split(record: dict[str, Any], known: frozenset[str]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The record with its keys' case mended, and the part of it that is not ours."""
    if known.issuperset(record):
        return record, {}
    record = known_case(record, known)
    return record, {key: value for key, value in record.items() if key not in known}


def _word(kind: str, typed: str, words: Iterable[str]) -> str:
    if typed in words:
        return typed
    plain = typed.strip().casefold()
    for meant in (plain, SYNONYMS.get(plain)):
        for word in words:
            if word.casefold() == meant:
                return word
    raise unknown(kind, typed, words)


class SceneDecoder:
    """Decodes the scenes that share a vocabulary and a look."""

    def __init__(self, vocabulary: Vocabulary, look: Look) -> None:
        self.vocabulary, self.look = vocabulary, look
        self._labels: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._halves = {size: vocabulary.half_extents(size) for size in vocabulary.sizes}
        self._others: dict[bytes, SceneDecoder] = {}

    def decode(self, record: object) -> tuple[ParseGraph, list[tuple[float, ...]] | None]:
        """The graph, and for a scene that states no camera, the objects' positions with their `pixel_coords`."""
        if not isinstance(record, dict):
            raise SceneforgeError(f"expected a scene with `objects`, got {msgspec.json.encode(record)[:40].decode()}")
        record, extras = _split(record, _SCENE_KEYS)
        scene = convert(record, _Scene)
        decoder = self if scene.vocabulary is None and scene.look is None else self._other(scene)
        camera = _camera(scene.camera) if scene.camera is not None else default_camera()
        right_xy = _right_xy(scene.directions) or camera.right_xy
        objects, sightings = [], []
        for index, entry in enumerate(scene.objects):
            try:
                item, pixel = decoder._object(entry, right_xy)
                if scene.camera is None and pixel is not None:
                    sightings.append(item.position + _pixel_coords(pixel))
            except SceneforgeError as error:
                raise SceneforgeError(f"object {index}: {error}") from None
            objects.append(item)
        lamps = decoder.look.lamps
        lights = {_word("lamp", name, lamps): place for name, place in (scene.lights or {}).items()}
        if not all(map(any, lights.values())):
            raise SceneforgeError("lights: a lamp faces the origin, so it cannot stand there")
        graph = ParseGraph(
            objects=_numbered(objects),
            camera=camera,
            vocabulary=decoder.vocabulary,
            look=decoder.look,
            right_xy=right_xy,
            lights=frozendict(lights) if lights else _NOTHING,
            relations=scene.relations or (),
            derivation=scene.derivation,
            image_filename=scene.image_filename,
            image_index=scene.image_index,
            split=scene.split,
            extras=frozendict(extras) if extras else _NOTHING,
        )
        return _without_dangling_ids(graph), sightings if scene.camera is None else None

    def _other(self, scene: _Scene) -> "SceneDecoder":
        key = msgspec.json.encode((scene.vocabulary, scene.look))
        if key not in self._others:
            self._others[key] = SceneDecoder(
                self.vocabulary if scene.vocabulary is None else convert(scene.vocabulary, Vocabulary, "vocabulary"),
                self.look if scene.look is None else convert(scene.look, Look, "look"),
            )
        return self._others[key]

    def _label(self, typed: tuple[str, ...]) -> tuple[str, ...]:
        pairs = list(zip(ATTRIBUTES, typed, strict=True))[::-1]  # The shape first: it tells a foreign data set best.
        words = [_word(attribute, word, self.vocabulary.words(attribute)) for attribute, word in pairs]
        return self._labels.setdefault(typed, tuple(words[::-1]))

    def _object(self, record: dict[str, Any], right_xy: tuple[float, float]) -> tuple[SceneObject, Any]:
        """The object, whose id is -1 if it states none, and its `pixel_coords` as they stand."""
        record, extras = _split(record, _OBJECT_KEYS)
        entry = convert(record, _Object)
        typed = (entry.size, entry.color, entry.material, entry.shape)
        try:
            size, color, material, shape = self._labels.get(typed) or self._label(typed)
        except SceneforgeError:
            if "parts" in extras:
                raise SceneforgeError(f"{entry.shape!r} is a Super-CLEVR vehicle; only solids can be drawn") from None
            raise
        centre = entry.centre or _from_right_and_front(extras, right_xy)
        half = self._halves[size]
        if entry.half_extents is not None and entry.half_extents != half:
            if entry.half_extents in self._halves.values():
                raise SceneforgeError(f"is {size}, but has the half_extents of another size; change or remove them")
            half = entry.half_extents
        number = entry.id
        if isinstance(number, str):
            if not number.isdecimal():
                extras["source_id"] = number
            number = int(number[:20]) if number.isdecimal() else None
        if number is not None and not 0 <= number <= MAX_OBJECT_ID:
            raise SceneforgeError(f"id {number} is outside the limits of 0 to {MAX_OBJECT_ID}")
        item = SceneObject(
            -1 if number is None else number,
            size,
            color,
            material,
            shape,
            centre,
            half,
            entry.rotation or 0.0,
            frozendict(extras) if extras else _NOTHING,
        )
        return item, entry.pixel_coords


def _pixel_coords(value: object) -> tuple[float, ...]:
    return convert(value, _Row3, "pixel_coords")


def _from_right_and_front(extras: dict[str, Any], right_xy: tuple[float, float]) -> Point:
    """NS-VQA's `position` is measured along right, front and up."""
    key = next((key for key in extras if key.lower() == "position"), None)
    if key is None:
        raise SceneforgeError("lacks `3d_coords`")
    across, ahead, z = convert(extras.pop(key), Point, "position")
    front = direction_vectors(right_xy)["front"]
    return across * right_xy[0] + ahead * front[0], across * right_xy[1] + ahead * front[1], z


def _right_xy(directions: dict[str, Point] | None) -> tuple[float, float] | None:
    if not directions or not (right := known_case(directions, frozenset(["right"])).get("right")):
        return None
    if abs(math.hypot(right[0], right[1]) - 1) > 0.02:
        raise SceneforgeError("directions.right: must be a unit vector along the ground")
    return right[0], right[1]


def _camera(record: dict[str, Any]) -> Camera:
    """What is left out comes from the OpenCV matrices if they are there, and else from CLEVR's camera."""
    entry, nominal = convert(_split(record, _CAMERA_KEYS)[0], _Camera, "camera"), default_camera()
    target, size, focal = entry.target, entry.size, entry.focal
    if target is None and entry.extrinsics is not None:
        forward = convert(entry.extrinsics, tuple[_Row4, _Row4, _Row4], "camera.extrinsics")[2]
        reach = math.hypot(*entry.position) or 1.0
        target = convert([entry.position[i] + reach * forward[i] for i in range(3)], Point, "camera.extrinsics")
    if (size is None or focal is None) and entry.intrinsics is not None:
        matrix = convert(entry.intrinsics, tuple[_Row3, _Row3, _Row3], "camera.intrinsics")
        sides = [round(2 * row[2] + 1) for row in matrix[:2]]
        size = size or convert(sides, tuple[Side, Side], "camera.intrinsics")
        focal = focal or convert(matrix[0][0] / size[0], Length, "camera.intrinsics")
    camera = Camera(entry.position, target or nominal.target, size or nominal.size, focal or nominal.focal)
    camera.require_usable()
    return camera


def _numbered(objects: list[SceneObject]) -> tuple[SceneObject, ...]:
    """Give each object without an id its index or, where that is taken, the next id above all others."""
    stated = [item.id for item in objects if item.id >= 0]
    taken = set(stated)
    if len(taken) < len(stated):
        raise SceneforgeError(f"two objects have the id {max(stated, key=stated.count)}; change or remove one")
    if len(taken) < len(objects):
        for index, item in enumerate(objects):
            if item.id < 0:
                taken.add(number := max(taken) + 1 if index in taken else index)
                msgspec.structs.force_setattr(item, "id", number)
    return tuple(objects)


def _without_dangling_ids(graph: ParseGraph) -> ParseGraph:
    """Someone who deletes an object from a file leaves its edges and its leaf behind."""
    if not graph.relations and graph.derivation is None:
        return graph
    ids = {item.id for item in graph.objects}
    relations = tuple(edge for edge in graph.relations if edge.subject in ids and edge.reference in ids)
    derivation = graph.derivation
    if derivation is not None and not ids.issuperset(derivation.object_ids()):
        derivation = pruned(derivation, ids)
    return msgspec.structs.replace(graph, relations=relations, derivation=derivation)


def pruned(node: Derivation, ids: set[int]) -> Derivation | None:
    """The tree without the leaves of objects that are not in `ids`."""
    if node.object_id is not None and node.object_id not in ids:
        return None
    children = (pruned(child, ids) for child in node.children)
    return msgspec.structs.replace(node, children=tuple(child for child in children if child))
