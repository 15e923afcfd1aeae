"""The encoder and decoder from which both generators are built."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sceneforge.errors import SceneforgeError
from sceneforge.nets import Config, ConvBlock, ResidualBlock, autocast
from sceneforge.nets.blocks import Norm
from sceneforge.photo.labels import Pixels
from sceneforge.photo.windows import Framing

Example = dict[str, NDArray[Any]]


class Body(Config, frozen=True):
    """`widths` has one entry per resolution, each half the one before; the first is the window's over `stride`.

    Unless it is to `interpolate`, a decoder uses transposed convolutions, in which a perceptual loss breeds tiles.
    """

    framing: Framing
    widths: tuple[int, ...]
    blocks: int
    decoder_blocks: int = 1
    stride: int = 2
    norm: Norm = "batch"
    interpolate: bool = False

    def __post_init__(self) -> None:
        if self.stride not in (1, 2) or not self.widths or min(self.widths) < 1 or self.framing.context < 1.2:
            raise SceneforgeError("a generator needs a stride of 1 or 2, positive widths and a context of 1.2 or more")
        if self.framing.size < 1 or self.framing.size % (unit := self.stride * 2 ** (len(self.widths) - 1)):
            raise SceneforgeError(f"with these widths the window's size must be a multiple of {unit}")

    def trunk(self) -> nn.Sequential:
        return nn.Sequential(*(ResidualBlock(self.widths[-1], norm=self.norm) for _ in range(self.blocks)))


class Encoder(nn.Module):
    """Gives the features at each resolution, finest first."""

    def __init__(self, channels: int, body: Body) -> None:
        super().__init__()
        stem = ConvBlock(channels, body.widths[0], 7 if body.stride == 1 else 4, body.stride, norm=body.norm)
        self.levels = nn.ModuleList([stem, *(ConvBlock(a, b, 3, 2, norm=body.norm) for a, b in pairwise(body.widths))])

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        features = [joined(maps)]
        for level in self.levels:
            features.append(level(features[-1]))
        return features[1:]


class Decoder(nn.Module):
    """Brings the coarsest features back to the window's size, adding the `skips` on the way."""

    def __init__(self, channels: int, body: Body) -> None:
        super().__init__()
        steps, kernel = list(pairwise(body.widths[::-1])), 2 + body.stride
        self.ups = nn.ModuleList(
            nn.Sequential(ConvBlock(a, b, norm=body.norm), nn.Upsample(scale_factor=2, mode="bilinear"))
            if body.interpolate
            else ConvBlock(a, b, kernel, 2, norm=body.norm, transposed=True)
            for a, b in steps
        )
        self.blocks = nn.ModuleList(
            nn.Sequential(*(ResidualBlock(width, norm=body.norm) for _ in range(body.decoder_blocks)))
            for _, width in steps
        )
        self.head = nn.Conv2d(body.widths[0], channels * body.stride**2, 3, padding=1)
        nn.init.zeros_(self.head.weight)
        self.head.bias = nn.Parameter(torch.zeros(self.head.out_channels))
        self.shuffle = nn.PixelShuffle(body.stride)

    def forward(self, features: Tensor, skips: Sequence[Tensor]) -> Tensor:
        for up, block, skip in zip(self.ups, self.blocks, skips[::-1], strict=True):
            features = block(up(features) + skip)
        return self.shuffle(self.head(features)).float()


def stacked(examples: Sequence[Example]) -> Example:
    return {key: np.stack([example[key] for example in examples]) for key in examples[0]}


def mirrored(example: Example) -> Example:
    """The example with left and right swapped."""
    flipped = {key: value[:, ::-1] if value.ndim > 1 else value for key, value in example.items()}
    return flipped | ({"place": example["place"] * np.array([-1, 1], np.float32)} if "place" in example else {})


def infer(network: nn.Module, *examples: Example) -> Any:
    """Run a generator on a batch of examples."""
    device = next(network.parameters()).device
    with torch.inference_mode(), autocast(device):
        return network({key: torch.from_numpy(value).to(device) for key, value in stacked(examples).items()})


def best_labels(logits: Tensor, width: int, height: int) -> Pixels:
    """The winning class of (1, C, h, w) logits at each pixel of a map. Beyond 8x it is repeated, to save memory."""
    size = min(height, 8 * logits.shape[2]), min(width, 8 * logits.shape[3])
    smooth = nn.functional.interpolate(logits.contiguous(memory_format=torch.channels_last), size, mode="bilinear")
    winners = smooth.permute(0, 2, 3, 1)[0].cpu().numpy().argmax(2).astype(np.uint8)
    return np.asarray(cv2.resize(winners, (width, height), interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)


def joined(maps: Sequence[Tensor]) -> Tensor:
    """(N, C, H, W) maps side by side in channels-last memory."""
    return torch.cat([part.permute(0, 2, 3, 1) for part in maps], 3).permute(0, 3, 1, 2)


def one_hot(labels: Tensor, count: int) -> Tensor:
    """(N, H, W) labels as (N, count, H, W); a label beyond `count` is all zeros."""
    return nn.functional.embedding(labels.int(), torch.eye(256, count, device=labels.device)).permute(0, 3, 1, 2)


def place_maps(facts: Tensor, size: int) -> Tensor:
    """Each pixel's position in the window, and (N, C) `facts` about the box: (N, 2 + C, size, size)."""
    ramp = torch.linspace(-1, 1, size, device=facts.device)
    grid = torch.stack(torch.meshgrid(ramp, ramp, indexing="ij")).expand(len(facts), -1, -1, -1)
    return torch.cat([grid, facts[:, :, None, None].expand(-1, -1, size, size)], 1)


def as_images(pixels: Tensor) -> Tensor:
    """(N, H, W, 3) bytes as (N, 3, H, W) in -1..1."""
    return pixels.permute(0, 3, 1, 2) / 127.5 - 1
