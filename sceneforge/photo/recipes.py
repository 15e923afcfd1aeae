"""The settings of each network's training, and their presets."""

from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.nets import Config, Schedule
from sceneforge.nets.blocks import Norm
from sceneforge.photo.image_generator import Streams
from sceneforge.photo.parts import Body
from sceneforge.photo.style_bank import StyleConfig
from sceneforge.photo.windows import Framing

Rate = Annotated[float, Meta(gt=0)]


class Adversary(Config, frozen=True):
    """The discriminator, which joins at step `start`, and the weights of its two terms in the generator's loss."""

    width: int = 64
    layers: int = 5
    scales: int = 2
    norm: Norm = "instance"
    rate: Rate = 2e-4
    start: int = 0
    weight: float = 1.0
    feature_weight: float = 10.0


class LayoutRecipe(Config, frozen=True):
    body: Body
    schedule: Schedule
    adversary: Adversary
    rate: Rate = 2e-4
    betas: tuple[float, float] = (0.5, 0.999)
    muon: bool = False
    object_weight: float = 10.0
    context_weight: float = 10.0


class ImageRecipe(Config, frozen=True):
    """The losses skip the outer `unjudged_rim` of the window's side, which no hole reaches.

    The perceptual loss joins at `perceptual_start`, and with it the class critic if it has a `class_weight`.
    `stored` names the style bank's objects as PHOTO_X0_Y0; without it, they are chosen by their clarity.
    """

    body: Body
    schedule: Schedule
    adversary: Adversary
    streams: Streams = "two"
    guided: bool = False
    styles: StyleConfig | None = None
    stored: tuple[str, ...] = ()
    rate: Rate = 2e-4
    betas: tuple[float, float] = (0.5, 0.999)
    muon: bool = False
    pixel_weight: float = 0.0
    perceptual_weights: tuple[float, ...] = (10 / 32, 10 / 16, 10 / 8, 10 / 4, 10)
    perceptual_start: int = 0
    class_weight: float = 0.0
    unjudged_rim: Annotated[float, Meta(ge=0, le=0.25)] = 0.0

    def __post_init__(self) -> None:
        if self.guided and self.streams in ("image", "layout"):
            raise SceneforgeError("the first guess uses both image and layout; set guided=false before streams")
        if self.class_weight and len(self.perceptual_weights) in (1, 2, 3):
            raise SceneforgeError("the class critic reads four stages of VGG; set class_weight=0 before fewer")
        if self.styles and len(self.body.widths) < 2:
            raise SceneforgeError("styles need at least two widths; set styles=null first")
        if len(self.stored) > (self.styles.count if self.styles else 0):
            raise SceneforgeError("stored names more objects than styles.count")


class SegmenterRecipe(Config, frozen=True):
    """`frozen` holds the prefixes of the encoder's parameters that keep their ImageNet values."""

    encoder: str
    levels: int
    width: int
    area: int
    crop: int
    schedule: Schedule
    pretrained: bool = True
    frozen: tuple[str, ...] = ()
    rate: Rate = 3e-3
    encoder_rate: Rate = 3e-4


# 200 epochs of Cityscapes' 2,975 photos; the learning rate falls over the second hundred.
_PAPER_SCHEDULE = Schedule(steps=75_000, batch_size=8, decay_fraction=0.5, workers=4)
_PAPER_FRAMING = Framing(256, 2.5, aligned=False)

LAYOUT_PRESETS = {
    "slim": LayoutRecipe(
        Body(Framing(64, 1.6), (24, 40, 64, 96), blocks=2, decoder_blocks=0),
        Schedule(steps=3000, batch_size=20, warmup_steps=30, decay_fraction=0.8, ema_decay=0.995),
        Adversary(width=16, layers=4, scales=1, norm="none", start=2850, weight=0.1, feature_weight=0),
        rate=2e-3,
        betas=(0.9, 0.99),
        context_weight=2.0,
    ),
    "paper": LayoutRecipe(
        Body(_PAPER_FRAMING, (64, 128, 256, 512), blocks=2, decoder_blocks=0, stride=1, norm="instance"),
        _PAPER_SCHEDULE,
        Adversary(feature_weight=0),
    ),
}

_SLIM_IMAGE = ImageRecipe(
    Body(Framing(80, 10 / 7), (32, 64, 128, 192), blocks=2, norm="none", interpolate=True),
    Schedule(steps=12_000, batch_size=9, warmup_steps=60, decay_fraction=0.6, ema_decay=0.997),
    Adversary(width=32, layers=4, scales=2, norm="none", rate=6e-4, start=10_000, weight=0.3, feature_weight=2),
    guided=True,
    styles=StyleConfig(),
    rate=1.5e-3,
    betas=(0.9, 0.99),
    pixel_weight=12.0,
    perceptual_weights=(0.4, 0.6, 0.8, 0.4),
    perceptual_start=3000,
    class_weight=0.1,
    muon=True,
    unjudged_rim=0.1,
)
IMAGE_PRESETS = {
    "slim": _SLIM_IMAGE,
    "ablation": replace(
        _SLIM_IMAGE,
        body=Body(Framing(48, 1.5), (24, 48, 96), blocks=2, interpolate=True),
        schedule=Schedule(steps=1500, batch_size=8, warmup_steps=20, decay_fraction=0.6, ema_decay=0.98),
        adversary=replace(_SLIM_IMAGE.adversary, width=16, scales=1, start=1200),
        guided=False,
        styles=None,
        rate=3e-3,
        muon=False,
        perceptual_weights=(0.5, 1.0),
        perceptual_start=1000,
        class_weight=0,
        unjudged_rim=1 / 12,
    ),
    "paper": ImageRecipe(
        Body(_PAPER_FRAMING, (64, 128, 256, 512, 1024), blocks=9, decoder_blocks=0, stride=1, norm="instance"),
        _PAPER_SCHEDULE,
        Adversary(),
    ),
}

SEGMENTER_PRESETS = {
    "slim": SegmenterRecipe(
        "resnet18.tv_in1k",
        levels=3,
        width=48,
        area=480 * 360,
        crop=192,
        schedule=Schedule(steps=7000, batch_size=8, warmup_steps=20, decay_fraction=0.8, ema_decay=0.995),
        frozen=("conv1", "bn1", "layer1"),
    ),
    "paper": SegmenterRecipe(
        "resnet101.tv_in1k",
        levels=4,
        width=256,
        area=2048 * 1024,
        crop=768,
        schedule=Schedule(steps=90_000, batch_size=8, warmup_steps=500, decay_fraction=1, workers=4),
        rate=5e-4,
        encoder_rate=5e-5,
    ),
}
