"""The projector: from 3D boxes to the paper's instance map, for a whole batch on any device."""

import math
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.refiner.boxes import LABEL_ATTRIBUTES, Boxes
from sceneforge.scene.camera import project
from sceneforge.scene.vocabulary import Vocabulary

EMBEDDING = 3
YAW_BINS = 6
MAP_CHANNELS = EMBEDDING + YAW_BINS

_CORNERS = tuple(product((-1.0, 1.0), repeat=3))
_NEAR = 1e-6


def rectangles(boxes: Boxes) -> tuple[Tensor, Tensor]:
    """Left, top, right and bottom (B, N, 4) round each projected box, and the depth of its centre (B, N).

    A box behind the camera has an empty rectangle, and one that crosses the camera's plane an endless one.
    """
    x, y, z = (boxes.half_extents[..., None, :] * boxes.centres.new_tensor(_CORNERS)).unbind(-1)
    cos, sin = boxes.yaws_rad.cos()[..., None], boxes.yaws_rad.sin()[..., None]
    corners = torch.stack([x * cos - y * sin, y * cos + x * sin, z], -1) + boxes.centres[..., None, :]
    column, row, depth = project(boxes.rows.permute(1, 2, 0)[..., None, None], *corners.unbind(-1))
    pixels, behind = torch.stack([column, row], -1), (depth < _NEAR)
    bounds = torch.cat([pixels.amin(-2), pixels.amax(-2)], -1)
    endless = bounds.new_tensor([-math.inf, -math.inf, math.inf, math.inf])
    bounds = torch.where(behind.any(-1, keepdim=True), endless, bounds)
    return torch.where((behind.all(-1) | ~boxes.present)[..., None], -endless, bounds), depth.mean(-1)


def spans(bounds: Tensor, columns: Tensor, rows: Tensor, margin: float = 0.0) -> tuple[Tensor, Tensor]:
    """Which `columns` (B, W, N) and which `rows` (B, H, N) lie within `margin` of each rectangle."""
    left, top, right, bottom = bounds[:, None].unbind(-1)
    columns, rows = columns[:, None], rows[:, None]
    return (columns >= left - margin) & (columns < right + margin), (rows >= top - margin) & (rows < bottom + margin)


def owners(boxes: Boxes, size: tuple[int, int]) -> Tensor:
    """(B, H, W): 1 + the index of the nearest box whose rectangle holds the pixel's centre, or 0."""
    bounds, depths = rectangles(boxes)
    order = depths.argsort(dim=1, descending=True, stable=True)
    columns, rows = (torch.arange(side, device=bounds.device) + 0.5 for side in size)
    across, down = spans(bounds.take_along_dim(order[..., None], 1), columns, rows)
    ranks = torch.arange(1, order.shape[1] + 1, dtype=torch.int16, device=bounds.device)
    across, down = (across * ranks).mT.contiguous(), (down * ranks).mT
    painted = ranks.new_zeros(len(order), size[1], size[0])
    for rank in range(order.shape[1]):  # Far to near.
        torch.maximum(painted, torch.minimum(across[:, rank, None, :], down[:, rank, :, None]), out=painted)
    return functional.pad(order + 1, (1, 0)).gather(1, painted.flatten(1).long()).view_as(painted)


class Projector(nn.Module):
    """Gives each box its nine channels: a learned embedding of its label, and its yaw in 15-degree bins."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.word_counts = [len(vocabulary.words(attribute)) for attribute in LABEL_ATTRIBUTES]
        # A label starts at its colour, scaled by its shape and shifted by its material, so that all start apart.
        colors = torch.tensor(list(vocabulary.colors.values())).div(255).sqrt() * 2 - 1
        shifts, scales = torch.linspace(-0.4, 0.4, self.word_counts[1]), torch.linspace(0.8, 1.6, self.word_counts[2])
        start = colors[:, None, None] * scales[:, None] + shifts[:, None, None]
        self.embedding = nn.Parameter(start.reshape(-1, EMBEDDING))

    def codes(self, boxes: Boxes) -> Tensor:
        """(B, N, 9)."""
        color, material, shape = boxes.words.unbind(-1)
        labels = (color * self.word_counts[1] + material) * self.word_counts[2] + shape
        bins = (boxes.yaws_rad * (YAW_BINS / (math.pi / 2))).floor().long() % YAW_BINS
        return torch.cat([functional.embedding(labels, self.embedding), functional.one_hot(bins, YAW_BINS)], -1)

    def forward(self, boxes: Boxes, size: tuple[int, int]) -> Tensor:
        """The instance map (B, 9, H, W); zero outside every rectangle."""
        codes = functional.pad(self.codes(boxes), (0, 0, 1, 0))
        painted = codes.gather(1, owners(boxes, size).flatten(1)[..., None].expand(-1, -1, MAP_CHANNELS))
        return painted.unflatten(1, size[::-1]).permute(0, 3, 1, 2)
