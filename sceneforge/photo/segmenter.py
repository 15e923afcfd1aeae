"""The segmenter: a label map for a bare photo."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.nets import Config, ConvBlock, autocast, backbone, fold_batch_norms, imagenet_normalized, load_weights
from sceneforge.photo.labels import Classes, Pixels
from sceneforge.photo.parts import as_images, best_labels
from sceneforge.photo.windows import resized


class SegmenterConfig(Config, frozen=True):
    """A timm `encoder` cut after `levels` resolutions, and a feature pyramid. Photos are scaled to `area` pixels."""

    classes: Classes
    encoder: str
    levels: int
    width: int
    area: int


class Segmenter(nn.Module):
    def __init__(self, config: SegmenterConfig, pretrained: bool = False) -> None:
        super().__init__()
        self.config, width = config, config.width
        self.encoder = backbone(config.encoder, pretrained, out_indices=tuple(range(1, config.levels + 1)))
        channels = self.encoder.feature_info.channels()  # type: ignore[union-attr, operator]
        self.laterals = nn.ModuleList(ConvBlock(count, width, 1) for count in channels)
        self.context = nn.ModuleList(ConvBlock(width, width, dilation=rate) for rate in (2, 4))
        self.merges = nn.ModuleList(ConvBlock(width, width) for _ in channels[1:])
        self.head = nn.Conv2d(width, len(config.classes.names), 1)

    def forward(self, pixels: Tensor) -> Tensor:
        """Logits at a quarter of the resolution of (N, H, W, 3) bytes."""
        levels = self.encoder(imagenet_normalized(as_images(pixels)))
        *finer, features = (lateral(level) for lateral, level in zip(self.laterals, levels, strict=True))
        for block in self.context:
            features = features + block(features)
        for merge, level in zip(self.merges, finer[::-1], strict=True):
            features = merge(level + functional.interpolate(features, level.shape[-2:]))
        return self.head(features).float()

    @torch.inference_mode()
    def segment(self, photo: Pixels, whole_area: int | None = None) -> Pixels:
        """The (H, W) label map of an (H, W, 3) photo, or of a part of a photo that has `whole_area` pixels."""
        (height, width), device = photo.shape[:2], self.head.weight.device
        scale = (self.config.area / (whole_area or height * width)) ** 0.5
        small = resized(photo, *(max(8 * round(side * scale / 8), 32) for side in (width, height)))
        with autocast(device):
            logits = self(torch.from_numpy(small)[None].to(device))
        logits[:, ~torch.from_numpy(self.config.classes.is_labelled[: logits.shape[1]])] = -1e4
        return best_labels(logits, width, height)


def load_segmenter(weights: Path | str | None = None, device: str | None = None) -> Segmenter:
    """The shipped segmenter, or the one in a file or a folder."""
    return fold_batch_norms(load_weights("segmenter", SegmenterConfig, Segmenter, weights, device))
