"""Giving generated background the photo's own grain, at the photo's resolution."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sceneforge.photo.labels import Box, Mask, Pixels, label_colors

_TILE, _STEP = 8, 4
_CELLS = 40
_LABEL_WEIGHT = 0.5
_ROW_COST = 4.0


def borrow_texture(photo: Pixels, labels: Pixels, hole: Box, is_movable: Mask) -> Pixels:
    """The pixels of `hole`, already painted smoothly, with the fine detail of the nearby tiles that look most alike.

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
    barred = is_movable[classes]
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
    costs = np.square(wanted).sum(1)[:, None] + np.square(offered).sum(1) - 2 * wanted @ offered.T
    costs = costs / wanted.shape[1] + _ROW_COST * np.abs(targets[:, :1] - sources[:, 0])
    # Without a little chance, neighbours would all take the same tile and show stripes.
    matches = sources[(costs * (1 + np.random.default_rng(0).random(costs.shape, np.float32))).argmin(1)]

    side = _TILE * cell
    smooth = cv2.resize(cv2.GaussianBlur(coarse, (0, 0), 1.2), (columns * cell, rows * cell))
    ramp = np.sin(np.pi * (np.arange(side, dtype=np.float32) + 0.5) / side) ** 4 + 1e-6
    taper = np.outer(ramp, ramp)[..., None].repeat(3, 2)
    detail, weight = np.zeros((2, *region.shape), np.float32)
    for (y, x), (from_y, from_x) in zip(targets * cell, matches * cell, strict=True):
        target, source = np.s_[y : y + side, x : x + side], np.s_[from_y : from_y + side, from_x : from_x + side]
        detail[target] += taper * cv2.subtract(whole_cells[source], smooth[source], dtype=cv2.CV_32F)
        weight[target] += taper
    grain = detail[inside.slices] / (weight[inside.slices] + 1e-20)
    return (own + grain + 0.5).clip(0, 255).astype(np.uint8)
