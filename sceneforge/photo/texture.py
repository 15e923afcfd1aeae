"""Giving generated background the photo's own grain, at the photo's resolution."""

from typing import Any

import cv2
import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sceneforge.photo.labels import Box, Mask, Pixels, label_colors

_TILE, _STEP = 8, 4
_CELLS = 60
_LABEL_WEIGHT = 1.0
_ROW_COST = 4.0


def borrow_texture(photo: Pixels, labels: Pixels, hole: Box, is_background: Mask) -> Pixels:
    """The pixels of `hole`, already painted, with their fine detail replaced by that of the likest tiles nearby.

    Tiles are matched on a coarse grid of cells, by colour and class, and preferably from the same height.
    """
    cell = max(1, round(max(hole.width, hole.height) / _CELLS))
    near = hole.grown(max(hole.width, hole.height), hole.height // 3 + _TILE * cell).clipped(photo.shape)
    columns, rows = near.width // cell, near.height // cell
    own = photo[hole.slices]
    if min(columns, rows) < _TILE:
        return own
    region, inside = photo[near.slices], hole.shifted(-near.x0, -near.y0)
    whole_cells = region[: rows * cell, : columns * cell]
    coarse = cv2.resize(whole_cells, (columns, rows), interpolation=cv2.INTER_AREA)
    classes = labels[near.slices][cell // 2 :: cell, cell // 2 :: cell][:rows, :columns]
    cells = Box(inside.x0 // cell, inside.y0 // cell, -(-inside.x1 // cell), -(-inside.y1 // cell))
    barred = ~is_background[classes]
    barred[cells.slices] = True
    blocked = cv2.dilate(barred.view(np.uint8), np.ones((_TILE + 2, _TILE + 2), np.uint8), anchor=(1, 1))
    sources = 2 * np.argwhere(blocked[: rows - _TILE + 1 : 2, : columns - _TILE + 1 : 2] == 0)
    if not len(sources):
        return own
    ys, xs = (
        np.unique(np.arange(low - _STEP, high, _STEP).clip(0, limit - _TILE))
        for low, high, limit in ((cells.y0, cells.y1, rows), (cells.x0, cells.x1, columns))
    )
    targets = np.stack(np.meshgrid(ys, xs, indexing="ij"), 2).reshape(-1, 2)
    looks = np.dstack([cv2.GaussianBlur(coarse, (0, 0), 1), _LABEL_WEIGHT * label_colors(classes)]).astype(np.float32)
    tiles = sliding_window_view(looks, (_TILE, _TILE), (0, 1))[..., ::2, ::2]
    wanted, offered = (tiles[tuple(places.T)].reshape(len(places), -1) for places in (targets, sources))
    # On torch's threads: NumPy's would keep spinning, and slow the networks that run next.
    costs = torch.cdist(torch.from_numpy(wanted), torch.from_numpy(offered)).square().numpy()
    costs = costs / wanted.shape[1] + _ROW_COST * np.abs(targets[:, :1] - sources[:, 0])
    # Without a little chance, neighbours would all take the same tile and show stripes.
    matches = sources[(costs * (1 + np.random.default_rng(0).random(costs.shape, np.float32))).argmin(1)]

    smooth = cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1.2), (columns * cell, rows * cell))
    grain = _quilted(whole_cells, smooth, ys * cell, xs * cell, matches * cell, _TILE * cell)
    # The cells may stop short of the photo's right and lower edges.
    grain = grain[inside.shifted(-xs[0] * cell, -ys[0] * cell).slices]
    if not grain.size:
        return own
    covered = np.s_[: grain.shape[0], : grain.shape[1]]
    textured = own.copy()
    textured[covered] = cv2.add(smooth[inside.slices], grain, dtype=cv2.CV_8U)
    return textured


def _quilted(
    sharp: Pixels, smooth: NDArray[Any], ys: NDArray[Any], xs: NDArray[Any], sources: NDArray[Any], side: int
) -> NDArray[Any]:
    """The detail of the tiles at `sources`, with soft edges, on the grid `ys` by `xs`, from its first corner."""
    ramp = np.sin(np.pi * (np.arange(side, dtype=np.float32) + 0.5) / side) ** 4 + 1e-6

    def tapers(starts: NDArray[Any]) -> NDArray[Any]:
        places = starts[:, None] + np.arange(side)
        return (ramp / np.bincount(places.ravel(), np.tile(ramp, len(starts)))[places]).astype(np.float32)

    ys, xs = ys - ys[0], xs - xs[0]
    detail, across = (
        np.zeros((ys[-1] + side, xs[-1] + side, 3), np.float32),
        tapers(xs).repeat(3, 1).reshape(-1, side, 3),
    )
    for y, down, row_sources in zip(ys, tapers(ys), sources.reshape(len(ys), -1, 2), strict=True):
        strip = np.zeros_like(detail[:side])
        for x, taper, (from_y, from_x) in zip(xs, across, row_sources, strict=True):
            source = np.s_[from_y : from_y + side, from_x : from_x + side]
            strip[:, x : x + side] += taper * cv2.subtract(sharp[source], smooth[source], dtype=cv2.CV_32F)
        detail[y : y + side] += strip * down[:, None, None]
    return detail
