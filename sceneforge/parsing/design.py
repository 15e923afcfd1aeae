"""What the parser's network is and says, whichever way it runs: in torch (`network`) or without it (`slim`)."""

from collections.abc import Sequence
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from sceneforge.nets.presets import Config
from sceneforge.parsing.frames import Image, working_size
from sceneforge.parsing.world import World
from sceneforge.scene.solids import Floats

KIND = "parser"

STRIDE = 8  # Of the map of features that the heads read.
PADDING_PX, PADDING_LEVEL = 32, 112  # An image is padded with grey, below and to the right, to a multiple of this.
ANCHOR_SIDES_PX = (28, 44, 70, 110)
MOST_ANCHORS, MOST_PROPOSALS, MOST_BOXES = 1000, 200, 100
LEAST_PROPOSAL_SCORE, LEAST_SCORE = 0.01, 0.03
SAME_BOX_IOU = 0.7  # Lenient, because boxes are amodal. Closer look-alikes are merged once their attributes are known.
POOLED_SIDE = 5
CROP_PX = 32
CROP_CONTEXT = 1.25  # A crop's side over its box's.

Array = TypeVar("Array")


class Architecture(Config, frozen=True):
    """`encoder` is `slim` or a timm model's name; `width` counts the channels of the map that the heads read."""

    detector: Literal["torchvision", "detectron2"] = "torchvision"
    encoder: str = "slim"
    width: int = 48
    head_width: int = 64


class ParserConfig(Config, frozen=True):
    """What a weight file stores. Without a `world` it is CLEVR's, as the installed release has it."""

    architecture: Architecture
    words: tuple[tuple[str, ...], ...]  # For each of `ATTRIBUTES`.
    world: World | None = None
    grammar: str | None = None  # The text of the grammar that it was trained for, unless that is `clevr`.

    @property
    def trained_world(self) -> World:
        return self.world or World.clevr()

    @property
    def focal_px(self) -> float:
        """Of the nominal camera, at the size at which the network sees its images."""
        camera = self.trained_world.camera
        return camera.resized(working_size(camera, camera.size)).focal_px


class Description(NamedTuple, Generic[Array]):
    """What the head says of n boxes. Geometry is relative to the camera, so it holds wherever that stands."""

    logits: Array  # (n, all words), in the order of `ATTRIBUTES`.
    centres: Array  # (n, 2): the pixel position of the object's centre.
    radii: Array  # (n,): its mean half-size in pixels, which gives its depth.
    lifts: Array  # (n,): the height of its underside.
    turns: Array  # (n, 4): cosine and sine of twice, and of four times, its yaw less the camera's bearing.


class Reading(NamedTuple):
    """All that the network says of one image."""

    boxes: Floats  # (n, 4), xyxy, best first.
    scores: Floats
    said: Description[Floats]


class Reader(Protocol):
    def read(self, images: Sequence[Image], threads: int | None) -> list[Reading]:
        """Takes (H, W, 3) uint8 images at their working size."""
