"""The patch discriminator and its losses."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.nets.blocks import ConvBlock, Norm

GanLoss = Literal["lsgan", "bce", "hinge"]
Verdict = list[list[Tensor]]
"""For each scale, the output of every layer; the last one is the map of scores."""


class PatchDiscriminator(nn.Module):
    """Scores overlapping patches as real or generated, at `scales` resolutions that halve.

    Each has `layers` convolutions: all but the last two halve the size. pix2pix's has five.
    """

    def __init__(
        self, channels: int, width: int = 64, layers: int = 5, scales: int = 1, norm: Norm = "instance"
    ) -> None:
        super().__init__()
        widths = [width * min(2**depth, 8) for depth in range(layers - 1)]

        def stack() -> nn.Sequential:
            blocks = [ConvBlock(channels, width, 4, 2, norm="none", activation="leaky")]
            for depth in range(1, layers - 1):
                kernel, stride = (4, 2) if depth < layers - 2 else (3, 1)
                blocks.append(
                    ConvBlock(widths[depth - 1], widths[depth], kernel, stride, norm=norm, activation="leaky")
                )
            return nn.Sequential(*blocks, nn.Conv2d(widths[-1], 1, 3, padding=1))

        self.stacks = nn.ModuleList(stack() for _ in range(scales))

    def forward(self, *maps: Tensor) -> Verdict:
        """Judge an image together with its conditions, all (N, C, H, W), whose channels add up to `channels`."""
        image, verdict = torch.cat(maps, 1), []
        for scale, stack in enumerate(self.stacks):
            if scale:
                image = functional.avg_pool2d(image, 2)
            features = [image]
            for layer in stack.children():
                features.append(layer(features[-1]))
            verdict.append(features[1:])
        return verdict


def discriminator_loss(real: Verdict, fake: Verdict, kind: GanLoss = "lsgan") -> Tensor:
    """Low when real patches score high and generated ones low."""
    return (_penalty(real, True, kind) + _penalty(fake, False, kind)) / 2


def generator_loss(fake: Verdict, kind: GanLoss = "lsgan") -> Tensor:
    """Low when generated patches score as real."""
    if kind == "hinge":
        return -torch.stack([layers[-1].float().mean() for layers in fake]).mean()
    return _penalty(fake, True, kind)


def feature_matching_loss(real: Verdict, fake: Verdict) -> Tensor:
    """The L1 distance between the discriminator's inner features, averaged over layers and scales."""
    pairs = [pair for a, b in zip(real, fake, strict=True) for pair in zip(a[:-1], b[:-1], strict=True)]
    return torch.stack([(b - a.detach()).abs().mean().float() for a, b in pairs]).mean()


def _penalty(verdict: Verdict, is_real: bool, kind: GanLoss) -> Tensor:
    def of(scores: Tensor) -> Tensor:
        if kind == "lsgan":
            return (scores - float(is_real)).square()
        wrongness = -scores if is_real else scores
        return functional.softplus(wrongness) if kind == "bce" else functional.relu(1 + wrongness)

    return torch.stack([of(layers[-1].float()).mean() for layers in verdict]).mean()
