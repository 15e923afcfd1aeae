"""What a parser takes as given about the scenes that it reads."""

import math

from msgspec import Struct

from sceneforge.scene.camera import Camera
from sceneforge.scene.defaults import default_camera, default_look, default_vocabulary
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.look import Look
from sceneforge.scene.vocabulary import Vocabulary


class World(Struct, frozen=True):
    """The vocabulary, the look, and the nominal camera about which each image's own is sought."""

    vocabulary: Vocabulary
    look: Look
    camera: Camera

    @classmethod
    def clevr(cls) -> "World":
        return cls(default_vocabulary(), default_look(), default_camera())

    def empty_scene(self) -> ParseGraph:
        return ParseGraph(
            objects=(), camera=self.camera, vocabulary=self.vocabulary, look=self.look, right_xy=self.camera.right_xy
        )


def yaw_folds(item: SceneObject, vocabulary: Vocabulary) -> int:
    """How many times the object looks the same in a whole turn; 0 if it always does."""
    if item.half_extents[0] != item.half_extents[1]:
        return 2
    return 4 if vocabulary.shapes[item.shape].solid == "box" else 0


def bearing_rad(camera: Camera, position: tuple[float, ...]) -> float:
    """The direction along the ground in which the camera sees a point. An object's looks follow its yaw less this."""
    return math.atan2(position[1] - camera.position[1], position[0] - camera.position[0])


def mean_half(half_extents: tuple[float, float, float]) -> float:
    return math.prod(half_extents) ** (1 / 3)
