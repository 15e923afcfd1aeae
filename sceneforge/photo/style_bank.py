"""The clear training objects whose looks a generator learns, and the choice among them."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.nets import Config
from sceneforge.nets.training import Positive
from sceneforge.photo.labels import Mask, Pixels, Thing
from sceneforge.photo.parts import Body
from sceneforge.photo.styles import (
    NO_SLOT,
    Colors,
    Style,
    body_color,
    color_grid,
    is_colorful,
    lit,
    plain_style,
    relighting,
    scene_light,
)
from sceneforge.photo.windows import resized

_OUTLINE_SIZE = 80


class StyleConfig(Config, frozen=True):
    """How many objects the weights keep, the side of their colour grids, and the channels of their detail codes."""

    grid: Positive = 24
    count: Positive = 76
    channels: Positive = 6


class Details(nn.Module):
    """A learnt map of features over each stored object's box, which joins the generator's second resolution."""

    def __init__(self, styles: StyleConfig, body: Body) -> None:
        super().__init__()
        cells = body.framing.size // body.stride
        self.rim = int(cells * (1 - 1 / body.framing.context) / 2 + 0.1)
        side = cells - 2 * self.rim
        self.codes = nn.Parameter(0.05 * torch.randn(styles.count, styles.channels * side**2))
        self.shape = -1, styles.channels, side, side
        self.project = nn.Conv2d(styles.channels, body.widths[1], 3, padding=1, bias=False)

    def forward(self, slots: Tensor) -> Tensor:
        codes = (self.codes[slots] * (slots != NO_SLOT)[:, None]).view(self.shape)
        return self.project(functional.pad(codes, [self.rim] * 4).contiguous(memory_format=torch.channels_last))


class StyleBank(nn.Module):
    """Each stored object's colour grid and outline. Its `facts` are its class, aspect, light and height in pixels."""

    grids: Tensor
    outlines: Tensor
    facts: Tensor

    def __init__(self, config: StyleConfig) -> None:
        super().__init__()
        self.register_buffer("grids", torch.zeros(config.count, config.grid**2 * 3, dtype=torch.uint8))
        self.register_buffer("outlines", torch.zeros(config.count, _OUTLINE_SIZE**2, dtype=torch.uint8))
        self.register_buffer("facts", torch.full((config.count, 4), -1.0))
        self.side = config.grid

    def store(self, slot: int, photo: Pixels, thing: Thing) -> None:
        box, grid = thing.box, color_grid(photo[thing.box.slices], thing.mask, self.side)
        self.grids[slot] = torch.from_numpy(grid.round().clip(0, 255).ravel())
        self.outlines[slot] = torch.from_numpy(_thumbnail(thing.mask).ravel() * 255)
        self.facts[slot] = torch.tensor([thing.label, box.aspect, scene_light(photo, box), box.height])

    def choose(
        self, thing: Thing, light: float, color: tuple[int, int, int] | None = None
    ) -> tuple[Mask, Style | None]:
        """The outline and style, perhaps mirrored, of the object most like `thing` in this light and colour.

        A predicted outline is an average, without wheels or legs; the stored one has them, and fits its style.
        """
        box, facts, paint = thing.box, self.facts.cpu().numpy(), lit(color, light)
        if not len(slots := np.flatnonzero(facts[:, 0] == thing.label)):
            return thing.mask, plain_style(paint)
        _, aspects, lights, heights = facts[slots].T
        gains = relighting(lights, light)
        grids = self.grids.cpu().numpy()[slots].reshape(-1, self.side, self.side, 3).astype(np.float32)
        outlines = self.outlines.cpu().numpy()[slots].reshape(-1, _OUTLINE_SIZE, _OUTLINE_SIZE)
        costs = 0.2 * np.abs(aspects - box.aspect) + 0.12 * np.abs(np.log(gains))
        costs += 0.04 * np.log(box.height / heights).clip(0)  # Enlarged objects are soft.
        costs += 0.06 * np.random.default_rng(box).random(len(slots))  # Neighbours should not be twins.
        if color is not None and paint is not None:
            bodies = np.array([_body(grid, outline) for grid, outline in zip(grids, outlines, strict=True)])
            colorful, vivid = is_colorful(bodies), np.ptp(color) > 40
            if vivid and not colorful.any():
                return thing.mask, plain_style(paint)
            bodies *= gains[:, None]
            costs += np.where(colorful == vivid, 0, np.inf if vivid else 0.2)
            costs += (0.15 if vivid else 0.4) * np.abs(np.log((bodies + 15) / (paint + 15))).mean(1)
        wanted = (255 * _thumbnail(thing.mask)).astype(np.uint8)
        misfits = [[cv2.norm(o, version, cv2.NORM_L1) for o in outlines] for version in (wanted, cv2.flip(wanted, 1))]
        mirrored, best = divmod(int(np.argmin(costs + np.array(misfits) / (255 * wanted.size))), len(slots))
        grid, coverage = (np.ascontiguousarray(part[best, :, :: -1 if mirrored else 1]) for part in (grids, outlines))
        coverage = resized(cv2.GaussianBlur(coverage, (0, 0), 0.8), box.width, box.height, cv2.INTER_CUBIC)
        repaint = (bodies[best], paint) if paint is not None and colorful[best] else None
        return coverage >= min(128, coverage.max()), Style(
            grid * gains[best], int(slots[best]), bool(mirrored), repaint
        )


def clarity(thing: Thing) -> float:
    """High for a large object with a compact outline: one that is neither hidden nor merged with others."""
    area = float(thing.mask.sum())
    hull = cv2.contourArea(cv2.convexHull(cv2.findNonZero(thing.mask.view(np.uint8))))
    return min(area**0.5, 80) * min(area / max(hull, 1), 1) ** 3


def varied(objects: Sequence[tuple[Pixels, Thing]], count: int) -> list[int]:
    """Which `count` of these objects (box pixels, thing) are clear, typical, well lit and unlike each other."""
    looks = np.log(np.stack([color_grid(pixels, thing.mask, 6) for pixels, thing in objects]) + 10)
    hues = looks - looks.mean(3, keepdims=True)
    looks += 3 * hues - 0.5 * looks.mean((1, 2, 3), keepdims=True)
    merit = np.array(
        [clarity(t) ** 2.5 * min(pixels[t.mask].std() / (np.median(pixels) + 20), 0.4) for pixels, t in objects]
    )
    outlines = np.stack([_thumbnail(t.mask) for _, t in objects])
    usual = (outlines.mean(0) + outlines.mean(0)[:, ::-1]) / 2
    merit *= np.exp(-21 * np.abs(outlines - usual).mean((1, 2)))  # Odd outlines are groups, or parts of objects.
    novelty, chosen = np.full(len(objects), 0.15), []
    for _ in range(min(count, len(objects))):
        chosen.append(best := int((merit * novelty).argmax()))
        for version in (looks[best], looks[best, :, ::-1]):
            novelty = np.minimum(novelty, np.square(looks - version).mean((1, 2, 3)))
    return chosen


def _thumbnail(mask: Mask) -> NDArray[Any]:
    return resized(mask.astype(np.float32), _OUTLINE_SIZE, _OUTLINE_SIZE)


def _body(grid: Colors, outline: Pixels) -> Colors:
    coverage = resized(outline, len(grid), len(grid))
    return body_color(grid[coverage >= coverage.max() / 2])
