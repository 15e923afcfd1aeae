"""The parse graph: the one value that is sampled, rendered, parsed, edited and stored."""

from collections.abc import Iterator, Mapping
from typing import Any

from frozendict import frozendict
from msgspec import Struct

from sceneforge.scene.camera import Camera
from sceneforge.scene.look import Look
from sceneforge.scene.values import Point
from sceneforge.scene.vocabulary import Vocabulary


class SceneObject(Struct, frozen=True):
    """One solid. `position` is its centre, and `id` survives every edit."""

    id: int
    size: str
    color: str
    material: str
    shape: str
    position: Point
    half_extents: tuple[float, float, float]
    yaw_rad: float = 0.0
    extras: Mapping[str, Any] = frozendict()  # Other keys of the object in a scene file.

    @property
    def label(self) -> str:
        """The phrase that names all four attributes."""
        return f"{self.size} {self.color} {self.material} {self.shape}"


class Relation(Struct, frozen=True):
    """An edge between two object ids, read as "`subject` is `kind` (of) `reference`"."""

    kind: str
    subject: int
    reference: int


class Derivation(Struct, frozen=True):
    """A node of the derivation tree: the `rule` applied, and either its children or the object that it made."""

    rule: str
    children: tuple["Derivation", ...] = ()
    object_id: int | None = None
    role: str | None = None  # The name that the parent's And node gives this child.

    def object_ids(self) -> Iterator[int]:
        """The objects below this node."""
        if self.object_id is not None:
            yield self.object_id
        for child in self.children:
            yield from child.object_ids()


class ParseGraph(Struct, frozen=True, kw_only=True):
    """A whole scene, with all that is needed to render it. Change one with `msgspec.structs.replace`."""

    objects: tuple[SceneObject, ...]
    camera: Camera
    vocabulary: Vocabulary
    look: Look
    right_xy: tuple[float, float]  # What "right" means in relations; it follows the unjittered camera.
    lights: Mapping[str, Point] = frozendict()  # Lamp positions; a lamp left out stands at its nominal one.
    relations: tuple[Relation, ...] = ()  # Stated edges. Left, right, front and behind follow from the positions.
    derivation: Derivation | None = None
    image_filename: str | None = None
    image_index: int | None = None
    split: str | None = None
    extras: Mapping[str, Any] = frozendict()  # Other keys of the scene in a scene file.

    def lamp_positions(self) -> dict[str, Point]:
        """Where each of the look's lamps stands in this scene."""
        return {name: self.lights.get(name, lamp.position) for name, lamp in self.look.lamps.items()}
