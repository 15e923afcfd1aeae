"""The parser's network in torch: a detector, and a head that names and locates what is in each box."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, smooth_l1_loss
from torchvision.ops import roi_align

from sceneforge import nets
from sceneforge.nets.devices import torch_threads
from sceneforge.parsing import design
from sceneforge.parsing.design import CROP_CONTEXT, CROP_PX, STRIDE, Description, ParserConfig, Reading
from sceneforge.parsing.frames import Image
from sceneforge.parsing.rcnn import Detector, Sizes, TorchvisionDetector, full_precision
from sceneforge.scene.vocabulary import ATTRIBUTES

MEASURES = 8  # The locator's outputs after the sizes' logits.


class Head(nn.Module):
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
            nn.Linear(2 * width * (CROP_PX // 8) ** 2, 4 * width, bias=False),
            nn.LayerNorm(4 * width),
            nn.ReLU(inplace=True),
        )
        self.attributes = nn.Linear(4 * width, sum(words[1:]))
        self.locator = nn.Sequential(nn.Linear(4 * width + 4, 64), nn.SiLU(), nn.Linear(64, words[0] + MEASURES))

    def forward(self, images: Tensor, features: Tensor, sizes: Sizes, boxes: list[Tensor]) -> Description[Tensor]:
        owners = torch.cat([each.new_full((len(each), 1), index) for index, each in enumerate(boxes)])
        low, high = torch.cat(boxes).split(2, dim=1)
        middle, extent = (low + high) / 2, (high - low).clamp(min=2)
        side = extent.amax(1, keepdim=True)
        regions = torch.cat([owners, middle - side * (CROP_CONTEXT / 2), middle + side * (CROP_CONTEXT / 2)], 1)
        with full_precision(images):
            crops = roi_align(images, regions, CROP_PX, 1.0, 2, aligned=True)
            pooled = roi_align(features, regions, CROP_PX // 4, 1 / STRIDE, 1, aligned=True)
        code = self.body(self.pixels(3 * crops) + self.context(pooled)).float()
        with full_precision(images):
            principal = middle.new_tensor(sizes).flip(1)[owners[:, 0].long()] / 2
            place = torch.cat([10 * (middle - principal) / self.focal_px, 4 * (10 * extent / self.focal_px).log()], 1)
            size, shift, growth, lift, turns = self.locator(torch.cat([code, 2 * place], 1)).split(
                [self.words[0], 2, 1, 1, 4], 1
            )
            logits = torch.cat([size, self.attributes(code)], 1)
            radii = 0.4 * side * (0.2 * growth).exp()
            return Description(logits, middle + 0.1 * side * shift, radii[:, 0], lift[:, 0], turns)


class ParserNet(nn.Module):
    """Takes lists of (H, W, 3) uint8 images at their working size."""

    def __init__(self, config: ParserConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config, shape = config, config.architecture
        self.detector: Detector
        if shape.detector == "detectron2":
            from sceneforge.parsing.detectron import Detectron2Detector

            self.detector = Detectron2Detector(shape.encoder, shape.width, pretrained)
        else:
            self.detector = TorchvisionDetector(shape.encoder, shape.width, pretrained)
        self.head = Head(self.detector.channels, shape.head_width, list(map(len, config.words)), config.focal_px)

    @torch.inference_mode()
    def read(self, images: Sequence[Image], threads: int | None = None) -> list[Reading]:
        with torch_threads(threads):
            batch, sizes = _batched([torch.tensor(image, device=self.head.context.weight.device) for image in images])
            features, boxes, scores = self.detector.detect(batch, sizes)
            said = [column.cpu().split(list(map(len, boxes))) for column in self.head(batch, features, sizes, boxes)]
        arrays = ([part.cpu().numpy() for part in parts] for parts in zip(boxes, scores, *said, strict=True))
        return [Reading(box, score, Description(*rest)) for box, score, *rest in arrays]

    def losses(self, images: list[Tensor], targets: list[dict[str, Tensor]]) -> dict[str, Tensor]:
        """The detector's losses, and the head's on the true boxes, shaken as much as the detector's are off."""
        batch, sizes = _batched(images)
        features, losses = self.detector.losses(batch, sizes, [each["boxes"] for each in targets])
        true = {name: torch.cat([each[name] for each in targets]) for name in targets[0]}
        if len(true["boxes"]) < 2:  # Too few for batch normalisation.
            return losses
        said = self.head(batch, features, sizes, [_shaken(each["boxes"]) for each in targets])
        for name, logits, words in zip(ATTRIBUTES, said.logits.split(self.head.words, 1), true["words"].T, strict=True):
            losses[name] = 0.5 * cross_entropy(logits, words)
        angles = true["turns"][:, None] * true["turns"].new_tensor([2, 4])
        turn_errors = (said.turns.unflatten(1, (2, 2)) - torch.stack([angles.cos(), angles.sin()], 2)).norm(dim=2)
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
    height, width = (max(sides) + -max(sides) % design.PADDING_PX for sides in zip(*sizes, strict=True))
    batch = images[0].new_full((len(images), height, width, 3), design.PADDING_LEVEL)
    for padded, image in zip(batch, images, strict=True):
        padded[: image.shape[0], : image.shape[1]] = image
    return batch.float().mul_(1 / 127.5).sub_(1).permute(0, 3, 1, 2), sizes
