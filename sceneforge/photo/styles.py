"""Style vectors: what an object looks like, beyond its outline.

The paper's style is the object's mean colour, shape (3,). Ours may also be the mean colours in a coarse grid over its
box, shape (G, G, 3), which says where the glass, lamps and tyres are and leaves the generator the detail.
"""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sceneforge.nets import Config
from sceneforge.photo.labels import Box, Mask, Pixels, Thing
from sceneforge.photo.windows import resized

Style = NDArray[Any]
_OUTLINE_SIZE = 56


class StyleConfig(Config, frozen=True):
    """The side of the grid, and how many styles of training objects the weights keep."""

    grid: int = 16
    count: int = 48


def mean_color(pixels: Pixels, outline: Mask) -> Style:
    return np.array(cv2.mean(pixels, outline.view(np.uint8))[:3], np.float32)


def color_grid(pixels: Pixels, outline: Mask, side: int) -> Style:
    """The mean of the object's pixels in each cell of its box; a cell without any takes its neighbours' colour."""
    sums = resized(np.dstack([pixels, np.ones_like(outline)]).astype(np.float32) * outline[..., None], side, side)
    sums += 0.02 * cv2.GaussianBlur(sums, (0, 0), 1) + 1e-4 * sums.mean((0, 1))
    return sums[..., :3] / np.maximum(sums[..., 3:], 1e-12)


def repainted(grid: Style, paint: Style, outline: Mask) -> Style:
    """The grid with its body, the commonest of its brighter colours, in `paint`. Glass, lamps and tyres keep theirs."""
    inside = resized(outline.astype(np.float32), *grid.shape[:2])
    cells, brightness = grid[inside >= inside.max() / 2] + 8, grid.max(2) + 8

    def likeness(colors: Style, to: Style) -> Style:
        hues = colors / colors.sum(-1, keepdims=True) - to / to.sum(-1, keepdims=True)
        darker = np.minimum(np.log(colors.max(-1) / to.max(-1)), 0)
        return np.exp(-((np.square(hues).sum(-1) / 0.14**2) ** 2) - (darker / 0.6) ** 4)

    bright = cells[cells.max(1) >= np.median(cells.max(1))]
    body = np.median(bright[likeness(bright, bright[likeness(bright[:, None], bright).sum(0).argmax()]) > 0.5], 0)
    share = likeness(grid + 8, body)[..., None]
    return grid + share * ((brightness[..., None] / body.max()).clip(0, 1.3) * paint - grid)


def lit(color: tuple[int, int, int], light: float) -> Style:
    """How paint of this colour looks in a scene with this `scene_light`."""
    return (0.65 * np.array(color) + 25) * (min(light, 120) + 15) / 135


def as_mean(paint: Style) -> Style:
    """The mean colour of an object in this paint, which its dark and grey parts dull."""
    return 0.6 * paint + 0.15 * paint.mean()


def scene_light(photo: Pixels, box: Box) -> float:
    """The median brightness beside and below a box, 0 to 255. The box itself is not read."""
    near = box.grown(box.width // 3 + 2, box.height // 4 + 2).clipped(photo.shape)
    strips = (
        photo[box.y0 : near.y1, near.x0 : box.x0],
        photo[box.y0 : near.y1, box.x1 : near.x1],
        photo[box.y1 : near.y1, box.x0 : box.x1],
    )
    values = np.concatenate([strip[:: 1 + box.height // 40, :: 1 + box.width // 40].ravel() for strip in strips])
    return float(np.median(values)) if values.size else 100.0


class StyleBank(nn.Module):
    """The styles of well-seen training objects, each with the class, outline, aspect and light to which it belongs."""

    grids: Tensor
    outlines: Tensor
    facts: Tensor

    def __init__(self, config: StyleConfig) -> None:
        super().__init__()
        self.register_buffer("grids", torch.zeros(config.count, config.grid**2 * 3, dtype=torch.uint8))
        self.register_buffer("outlines", torch.zeros(config.count, _OUTLINE_SIZE**2, dtype=torch.uint8))
        self.register_buffer("facts", torch.full((config.count, 3), -1.0))
        self.side = config.grid

    def store(self, slot: int, photo: Pixels, thing: Thing) -> None:
        grid = color_grid(photo[thing.box.slices], thing.mask, self.side)
        self.grids[slot] = torch.from_numpy(grid.round().clip(0, 255).ravel())
        self.outlines[slot] = torch.from_numpy(_thumbnail(thing.mask).ravel() * 255)
        self.facts[slot] = torch.tensor([thing.label, _aspect(thing.box), scene_light(photo, thing.box)])

    def choose(self, thing: Thing, light: float, paint: Style | None = None) -> tuple[Mask, Style | None]:
        """The outline and style, perhaps mirrored, of the object most like `thing` in this light and colour.

        A predicted outline is an average, without wheels or legs; the stored one has them, and fits its style.
        """
        facts = self.facts.cpu().numpy()
        if not len(rows := np.flatnonzero(facts[:, 0] == thing.label)):
            return thing.mask, None if paint is None else as_mean(paint)
        grids = self.grids.cpu().numpy()[rows].reshape(-1, self.side, self.side, 3)
        outlines = self.outlines.cpu().numpy()[rows].reshape(-1, _OUTLINE_SIZE, _OUTLINE_SIZE) / np.float32(255)
        gains = (light + 10) / (facts[rows, 2] + 10)
        costs = 0.15 * np.abs(facts[rows, 1] - _aspect(thing.box)) + 0.05 * np.abs(np.log(gains))
        gains = gains**0.8
        if paint is not None:
            costs += 0.15 * np.abs(np.log((np.quantile(grids.max(3), 0.7, (1, 2)) * gains + 5) / (paint.max() + 5)))
            # Only on a colourful object can the body be told from the glass.
            costs -= (
                0.6 * np.ptp(paint) / (paint.max() + 1) * np.median(np.ptp(grids, axis=3), (1, 2)).clip(0, 50) / 255
            )
        wanted = _thumbnail(thing.mask)
        misfits = [np.abs(outlines - version).mean((1, 2)) for version in (wanted, wanted[:, ::-1])]
        mirrored, best = divmod(int(np.argmin(costs + misfits)), len(rows))
        grid, coverage = (np.ascontiguousarray(part[best, :, :: -1 if mirrored else 1]) for part in (grids, outlines))
        coverage = resized(coverage, thing.box.width, thing.box.height, cv2.INTER_CUBIC)
        outline = coverage >= min(0.5, coverage.max())
        return outline, grid * gains[best] if paint is None else repainted(grid * gains[best], paint, outline)


def clarity(thing: Thing) -> float:
    """High for a large object with a compact outline: one that is neither hidden nor merged with others."""
    area = float(thing.mask.sum())
    hull = cv2.contourArea(cv2.convexHull(cv2.findNonZero(thing.mask.view(np.uint8))))
    return min(area**0.5, 65) * min(area / max(hull, 1), 1) ** 3


def varied(objects: Sequence[tuple[Pixels, Thing]], count: int) -> list[int]:
    """Which `count` of these objects (box pixels, thing) are clear, typical, well lit and unlike each other."""
    looks = np.stack(
        [resized(pixels, 12, 12) * resized(t.mask.astype(np.float32), 12, 12)[..., None] for pixels, t in objects]
    )
    merit = np.array([clarity(t) ** 2 * min(pixels[t.mask].std(), 45) for pixels, t in objects])
    outlines = np.stack([_thumbnail(t.mask) for _, t in objects])
    usual = (outlines.mean(0) + outlines.mean(0)[:, ::-1]) / 2
    merit *= np.exp(-25 * np.abs(outlines - usual).mean((1, 2)))  # Odd outlines are groups, or parts of objects.
    looks /= np.linalg.norm(looks.reshape(len(looks), -1), axis=1)[:, None, None, None] + 1
    novelty, chosen = np.full(len(objects), 0.6), []
    for _ in range(min(count, len(objects))):
        chosen.append(best := int((merit * novelty).argmax()))
        for version in (looks[best], looks[best, :, ::-1]):
            novelty = np.minimum(novelty, np.sqrt(np.square(looks - version).sum((1, 2, 3))))
    return chosen


def _thumbnail(mask: Mask) -> NDArray[Any]:
    return resized(mask.astype(np.float32), _OUTLINE_SIZE, _OUTLINE_SIZE)


def _aspect(box: Box) -> float:
    return float(np.log(box.width / box.height))
