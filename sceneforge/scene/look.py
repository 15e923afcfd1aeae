"""Everything in a picture that is not an object: lamps, sun, sky and ground."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated

from frozendict import frozendict
from msgspec import Meta

from sceneforge.errors import SceneforgeError
from sceneforge.scene.values import Amount, Coordinate, Length, Point, Tint, Value

MAX_LAMPS = 16
MAX_KNOTS = 64


class Lamp(Value, frozen=True):
    """A square lamp that faces the origin. `position` is nominal: a scene's `lights` may move it."""

    position: Point
    power: Amount  # Blender 2.7's watts: the intensity along the lamp's axis is power / 4.
    side: Length = 0.5
    color: Tint = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        if not any(self.position):
            raise SceneforgeError("a lamp faces the origin, so it cannot stand there")


class Sun(Value, frozen=True):
    """A distant disc, `angle_rad` across. `strength` is the irradiance of a surface that faces it."""

    direction: Point  # Towards the sun.
    strength: Amount
    angle_rad: Annotated[float, Meta(ge=0, le=1.5)] = 0.2
    color: Tint = (1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        if not any(self.direction):
            raise SceneforgeError("the sun's direction cannot be [0, 0, 0]")


class Backdrop(Value, frozen=True):
    """A finite sheet that curves up: (distance, height) points along `heading_rad`, swept across `span`."""

    heading_rad: Coordinate
    span: tuple[Coordinate, Coordinate]
    profile: Annotated[tuple[tuple[Coordinate, Coordinate], ...], Meta(min_length=2, max_length=MAX_KNOTS)]

    def __post_init__(self) -> None:
        steps = [(b[0] - a[0], b[1] - a[1]) for a, b in pairwise(self.profile)]
        if self.span[0] >= self.span[1]:
            raise SceneforgeError("the backdrop's span must go from the lower bound to the higher")
        if self.profile[0][1] != 0 or steps[0][1] != 0 or any(run <= 0 for run, _ in steps):
            raise SceneforgeError("the backdrop's profile must start level at height 0 and move away at each point")
        if any(a[0] * b[1] < a[1] * b[0] for a, b in pairwise(steps)):
            raise SceneforgeError("the backdrop's profile must get steeper at each point")


class Ground(Value, frozen=True):
    """The diffuse floor at height 0; an endless plane unless it has a backdrop."""

    albedo: Tint = (0.8, 0.8, 0.8)
    backdrop: Backdrop | None = None


class Look(Value, frozen=True):
    """The lighting and surroundings that the scenes of one file share. `sky` is a uniform radiance."""

    lamps: Annotated[Mapping[str, Lamp], Meta(max_length=MAX_LAMPS)] = frozendict()
    sun: Sun | None = None
    sky: tuple[Amount, Amount, Amount] = (0.0, 0.0, 0.0)
    ground: Ground = Ground()
