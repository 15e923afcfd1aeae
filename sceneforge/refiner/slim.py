"""The shipped refiner: the same eight levels and pruned skips, spent where the picture gains.

Its first block reads every rectangle over a cell, not only the nearest, and learns how much of the cell each one
claims. Its last block turns a cell into 4x4 pixels, so nothing is convolved at full resolution.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.refiner import channels
from sceneforge.refiner.boxes import Boxes
from sceneforge.refiner.channels import CELL, Channels, derive_channels, light_count
from sceneforge.refiner.config import RefinerConfig
from sceneforge.refiner.projector import MAP_CHANNELS
from sceneforge.refiner.unet import Generator, UNet
from sceneforge.scene.camera import Camera

PIXELS = CELL * CELL
STRIDE = 8 * CELL  # Of the innermost level.
MAX_CANVAS_SIDE = 2048

_FEATURES = 4  # For each pixel of a rectangle, beside its opacity.
_BEAM_FEATURES = 4
_GREY, _CONTRAST = 0.45, 0.125  # Outputs are centred, because bfloat16 is finest near zero.
_EDGE_GAIN = 3.0


def _zeroed(layer: nn.Linear | nn.Conv2d | nn.ConvTranspose2d) -> nn.Module:
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Residual(nn.Module):
    def __init__(self, width: int, hidden: int, kernel: int) -> None:
        super().__init__()
        self.first, self.second = nn.Conv2d(width, hidden, kernel, padding="same"), _zeroed(nn.Conv2d(hidden, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.second(self.first(features).relu_()).add_(features)


class _Gated(nn.Module):
    """A residual layer that multiplies features, as geometry and shading do."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.gate, self.value = nn.Linear(width, hidden), nn.Linear(width, hidden)
        self.out = _zeroed(nn.Linear(hidden, width))

    def forward(self, features: Tensor) -> Tensor:
        return self.out(self.gate(features).relu_() * self.value(features)).add_(features)


def _rowwise(layers: nn.Module, *parts: Tensor) -> Tensor:
    """Apply `layers` to the joined rows, padded to one of few lengths: each new length costs a kernel's compilation."""
    count = len(parts[0])
    padding = -count % max(256, 2 ** (count.bit_length() - 4))
    return layers(functional.pad(torch.cat(parts, 1), (0, 0, 0, padding)))[:count]


class _Reader(nn.Module):
    """The first block: from the rectangles over a cell and the light rays that reach it to the cell's features."""

    def __init__(self, config: RefinerConfig, word_counts: list[int]) -> None:
        super().__init__()
        width, lights = config.network.width, light_count(config.look)
        self.word_counts = word_counts
        per_box = MAP_CHANNELS + sum(word_counts) + channels.POSE_CHANNELS + lights * channels.CHANNELS_PER_LIGHT
        self.rectangle = nn.Sequential(
            nn.Linear(per_box + channels.PLACE_CHANNELS, 2 * width),
            *(_Gated(2 * width, 3 * width // 2) for _ in range(3)),
            nn.Linear(2 * width, (1 + _FEATURES) * PIXELS),
        )
        self.beam = nn.Sequential(
            nn.Linear(channels.BEAM_CHANNELS + word_counts[-1] + lights, 32),
            nn.ReLU(inplace=True),
            nn.Linear(32, 32),
            nn.ReLU(inplace=True),
            nn.Linear(32, _BEAM_FEATURES),
        )
        self.outputs = (1 + _FEATURES) * PIXELS + lights * (1 + _BEAM_FEATURES) + channels.GROUND_CHANNELS

    def forward(self, boxes: Boxes, codes: Tensor, read: Channels, dtype: torch.dtype) -> Tensor:
        """(B * C, outputs). It starts with the pixels' summed opacity and then their features."""
        words = [
            functional.one_hot(index, count).flatten(0, 1).to(dtype) * 2
            for index, count in zip(boxes.words.unbind(-1), self.word_counts, strict=True)
        ]
        per_box = torch.cat([*words, read.boxes.to(dtype)], 1).index_select(0, read.owners)
        codes = codes.flatten(0, 1).index_select(0, read.owners).to(dtype)
        drawn = _rowwise(self.rectangle, codes, per_box, read.places.to(dtype)).unflatten(1, (-1, PIXELS))
        opacity, features = drawn.split([1, _FEATURES], 1)
        opacity, features = (_EDGE_GAIN * opacity).sigmoid(), functional.pad(features, (0, 0, 1, 0), value=1)
        stack = features[:0]
        for alpha, layer in reversed(list(zip(opacity.split(read.layers), features.split(read.layers), strict=True))):
            behind = functional.pad(stack, (0, 0, 0, 0, 0, len(layer) - len(stack)))
            stack = torch.addcmul(behind, alpha, layer - behind)
        cells, lights = read.falloff.shape
        objects = stack.new_zeros(cells, (1 + _FEATURES) * PIXELS).index_copy_(0, read.cells, stack.flatten(1))

        light = torch.eye(lights, dtype=dtype, device=stack.device).index_select(0, read.beam_slots % lights)
        dimming = _rowwise(self.beam, words[-1].index_select(0, read.beam_owners), light, read.beams.to(dtype))
        dimming = (3 * dimming.float() - 2).clamp(-12, 3).exp() * read.beam_weights
        slots = read.beam_slots[:, None].expand_as(dimming)
        dimming = dimming.new_zeros(cells * lights, _BEAM_FEATURES).scatter_add_(0, slots, dimming)
        shade = (1 - (-dimming.view(cells, -1)).exp()) * read.falloff.repeat_interleave(_BEAM_FEATURES, 1)
        return torch.cat([objects, (2 * shade).to(dtype), (3 * read.falloff - 2).to(dtype), read.ground.to(dtype)], 1)


class SlimGenerator(Generator):
    """The three outer levels work on cells; the others at a half, a quarter and an eighth of that."""

    def __init__(self, config: RefinerConfig) -> None:
        super().__init__(config)
        self.reader = _Reader(config, self.projector.word_counts)
        width = config.network.width
        half, wide = width // 2, 3 * width // 2
        downs = [
            nn.Conv2d(self.reader.outputs, width, 1),
            _Residual(width, width, 1),
            _Residual(width, width, 1),
            nn.Conv2d(width, width, 2, 2),
            _Residual(width, width, 3),
            nn.Conv2d(width, wide, 2, 2),
            _Residual(wide, width, 3),
            nn.Sequential(nn.Conv2d(wide, wide, 2, 2), _Residual(wide, width, 3)),
        ]
        ups = [
            _zeroed(nn.Conv2d(width, 7 * PIXELS, 1)),
            _Residual(width, width, 1),
            _Residual(width, half, 3),
            _zeroed(nn.ConvTranspose2d(width, width, 2, 2)),
            _Residual(width, width, 3),
            _zeroed(nn.ConvTranspose2d(wide, width, 2, 2)),
            _Residual(wide, width, 3),
            _zeroed(nn.ConvTranspose2d(wide, wide, 2, 2)),
        ]
        self.unet = UNet(downs, ups, config.network.pruned_skips, torch.add)

    def canvas(self, camera: Camera) -> tuple[int, int]:
        """The view at the pixel scale of training, so that objects are as large as the network knows them."""
        scale = min(self.config.focal_px / camera.focal_px, MAX_CANVAS_SIDE / max(camera.size))
        width, height = (max(1, round(side * scale)) for side in camera.size)
        return width, height

    def forward(self, boxes: Boxes, size: tuple[int, int]) -> Tensor:
        return self._draw(boxes, size)[0]

    def guided(self, boxes: Boxes, images: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
        """The images, and a loss that starts the first and last blocks on the objects' outlines and colours."""
        size = images.shape[-1], images.shape[-2]
        made, read, edges = self._draw(boxes, size)
        first = _pixels(read[..., : 4 * PIXELS].float(), size)
        outline = functional.binary_cross_entropy_with_logits(_pixels(edges.float(), size), masks)
        sketch = (first[:, 1:] - masks * (images - _GREY) / (2 * _CONTRAST)).abs().mean()
        return made, outline + (first[:, :1] - masks).square().mean() + sketch

    def _draw(self, boxes: Boxes, size: tuple[int, int]) -> tuple[Tensor, Tensor, Tensor]:
        """The images; and for each cell the first block's output and the last one's logits of object against ground."""
        width, height = (STRIDE * math.ceil(side / STRIDE) for side in size)
        kind = boxes.rows.device.type
        dtype = torch.bfloat16 if kind != "mps" and torch.is_autocast_enabled(kind) else torch.float32
        read = self.reader(
            boxes, self.projector.codes(boxes), derive_channels(boxes, self.config.look, (width, height)), dtype
        )
        read = read.view(-1, height // CELL, width // CELL, read.shape[-1])
        cells = self.unet(read.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).unflatten(-1, (7, PIXELS))
        edges, ground, objects = cells.split([1, 3, 3], -2)
        edges = _EDGE_GAIN * edges
        colours = torch.addcmul(ground, edges.sigmoid(), 2 * objects - ground).flatten(-2)
        return _pixels(colours, size).float() * _CONTRAST + _GREY, read, edges.flatten(-2)


def _pixels(cells: Tensor, size: tuple[int, int]) -> Tensor:
    """From (B, rows, columns, channels * 16) to (B, channels, H, W)."""
    planes = cells.unflatten(-1, (-1, CELL, CELL)).permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)
    return planes[..., : size[1], : size[0]]
