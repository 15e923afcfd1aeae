"""The parser's network: a detector, and a head that names and locates what is in each box."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss
from torchvision.ops import roi_align

from sceneforge import nets
from sceneforge.parsing.frames import working_size
from sceneforge.parsing.rcnn import STRIDE, Detector, Sizes, TorchvisionDetector, full_precision
from sceneforge.parsing.world import World
from sceneforge.scene.vocabulary import ATTRIBUTES

KIND = "parser"
_CROP_PX = 32
_CONTEXT = 1.25  # A crop's side over its box's.
_PADDING = 32


class Architecture(nets.Config, frozen=True):
    """`encoder` is `slim` or a timm model's name; `width` counts the channels of the map that the heads read."""

    detector: Literal["torchvision", "detectron2"] = "torchvision"
    encoder: str = "slim"
    width: int = 48
    head_width: int = 64


class ParserConfig(nets.Config, frozen=True):
    """What a weight file stores. Without a `world` it is CLEVR's, as the installed release has it."""

    architecture: Architecture
    words: tuple[tuple[str, ...], ...]  # For each of `ATTRIBUTES`.
    world: World | None = None
    grammar: str | None = None  # The text of the grammar that it was trained for, unless that is `clevr`.


class Description(NamedTuple):
    """What the head says of n boxes. Geometry is relative to the camera, so it holds wherever that stands."""

    logits: list[Tensor]  # For each of `ATTRIBUTES`, (n, words).
    centres: Tensor  # (n, 2): the pixel position of the object's centre.
    radii: Tensor  # (n,): its mean half-size in pixels, which gives its depth.
    lifts: Tensor  # (n,): the height of its underside.
    turns: Tensor  # (n, 2, 2): cosine and sine of twice, and of four times, its yaw less the camera's bearing.


class _Head(nn.Module):
    """Reads each box from the detector's features and from its own pixels, where yaw and glints are still sharp."""

    def __init__(self, channels: int, width: int, words: list[int], focal_px: float) -> None:
        super().__init__()
        self.words, self.focal_px = words, focal_px
        self.pixels = nn.Sequential(nets.ConvBlock(3, width // 2, 5, 2), nets.ConvBlock(width // 2, width, 3, 2))
        self.context = nn.Conv2d(channels, width, 1)
        self.body = nn.Sequential(
            nets.ConvBlock(width, width),
            nets.ConvBlock(width, 2 * width, 3, 2),
            nets.ConvBlock(2 * width, 2 * width),
            nn.Flatten(),
            nn.Linear(2 * width * (_CROP_PX // 8) ** 2, 4 * width, bias=False),
            nn.LayerNorm(4 * width),
            nn.ReLU(inplace=True),
        )
        self.attributes = nn.Linear(4 * width, sum(words[1:]))
        self.locator = nn.Sequential(nn.Linear(4 * width + 4, 64), nn.SiLU(), nn.Linear(64, words[0] + 8))

    def forward(self, images: Tensor, features: Tensor, sizes: Sizes, boxes: list[Tensor]) -> Description:
        owners = torch.cat([each.new_full((len(each), 1), index) for index, each in enumerate(boxes)])
        low, high = torch.cat(boxes).split(2, dim=1)
        middle, extent = (low + high) / 2, (high - low).clamp(min=2)
        side = extent.amax(1, keepdim=True)
        regions = torch.cat([owners, middle - side * (_CONTEXT / 2), middle + side * (_CONTEXT / 2)], 1)
        with full_precision(images):
            crops = roi_align(images, regions, _CROP_PX, 1.0, 2, aligned=True)
            pooled = roi_align(features, regions, _CROP_PX // 4, 1 / STRIDE, 1, aligned=True)
        code = self.body(self.pixels(3 * crops) + self.context(pooled)).float()
        with full_precision(images):
            principal = middle.new_tensor(sizes).flip(1)[owners[:, 0].long()] / 2
            place = torch.cat([10 * (middle - principal) / self.focal_px, 4 * (10 * extent / self.focal_px).log()], 1)
            size, shift, growth, lift, turns = self.locator(torch.cat([code, 2 * place], 1)).split(
                [self.words[0], 2, 1, 1, 4], 1
            )
            logits = [size, *self.attributes(code).split(self.words[1:], 1)]
            radii = 0.4 * side * (0.2 * growth).exp()
            return Description(logits, middle + 0.1 * side * shift, radii[:, 0], lift[:, 0], turns.unflatten(1, (2, 2)))


class ParserNet(nn.Module):
    """Takes lists of (H, W, 3) uint8 images at their working size."""

    def __init__(self, config: ParserConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config, self.world, shape = config, config.world or World.clevr(), config.architecture
        self.detector: Detector
        if shape.detector == "detectron2":
            from sceneforge.parsing.detectron import Detectron2Detector

            self.detector = Detectron2Detector(shape.encoder, shape.width, pretrained)
        else:
            self.detector = TorchvisionDetector(shape.encoder, shape.width, pretrained)
        camera = self.world.camera
        focal_px = camera.resized(working_size(camera, camera.size)).focal_px
        self.head = _Head(self.detector.channels, shape.head_width, list(map(len, config.words)), focal_px)

    def forward(self, images: list[Tensor]) -> tuple[list[Tensor], list[Tensor], Description]:
        """Each image's boxes and scores, and the description of all boxes in that order."""
        batch, sizes = _batched(images)
        features, boxes, scores = self.detector.detect(batch, sizes)
        return boxes, scores, self.head(batch, features, sizes, boxes)

    def losses(self, images: list[Tensor], targets: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        """The detector's losses, and the head's on the true boxes, shaken as much as the detector's are off."""
        batch, sizes = _batched(images)
        features, losses = self.detector.losses(batch, sizes, [each["boxes"] for each in targets])
        true = {name: torch.cat([each[name] for each in targets]) for name in targets[0]}
        if len(true["boxes"]) < 2:  # Too few for batch normalisation.
            return losses
        said = self.head(batch, features, sizes, [_shaken(each["boxes"]) for each in targets])
        for name, logits, words in zip(ATTRIBUTES, said.logits, true["words"].T, strict=True):
            losses[name] = 0.5 * cross_entropy(logits, words)
        angles = true["turns"][:, None] * true["turns"].new_tensor([2, 4])
        turn_errors = (said.turns - torch.stack([angles.cos(), angles.sin()], 2)).norm(dim=2)
        asked = torch.stack([true["folds"] == 2, true["folds"] > 0], 1)
        return losses | {
            "centre": 6 * _l1((said.centres - true["centres"]) / true["radii"][:, None], 0.01),
            "radius": 5 * _l1((said.radii / true["radii"]).log(), 0.005),
            "lift": 0.5 * _l1(said.lifts - true["lifts"], 0.2),
            "yaw": 0.7 * (turn_errors * asked).sum() / asked.sum().clamp(min=1),
        }


def _l1(errors: Tensor, beta: float) -> Tensor:
    return smooth_l1_loss(errors, torch.zeros_like(errors), beta=beta)


def _shaken(boxes: Tensor) -> Tensor:
    extent = (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)
    return boxes + extent * torch.randn_like(boxes) * (0.015 + 0.06 * torch.rand_like(boxes[:, :1]) ** 2)


def _batched(images: list[Tensor]) -> tuple[Tensor, Sizes]:
    """One channels-last tensor in -1..1, padded with grey below and to the right."""
    sizes = [(image.shape[0], image.shape[1]) for image in images]
    height, width = (max(sides) + -max(sides) % _PADDING for sides in zip(*sizes, strict=True))
    batch = images[0].new_full((len(images), height, width, 3), 112)
    for padded, image in zip(batch, images, strict=True):
        padded[: image.shape[0], : image.shape[1]] = image
    return batch.float().mul_(1 / 127.5).sub_(1).permute(0, 3, 1, 2), sizes
