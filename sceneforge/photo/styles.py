"""Style vectors: what an object looks like, beyond its outline."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.photo.labels import Box, Mask, Pixels
from sceneforge.photo.windows import resized

Colors = NDArray[Any]
"""RGB from 0 to 255 along the last axis."""
NO_SLOT = -1
_SKY = np.array([-0.2, -0.02, 0.22], np.float32)


@dataclass(frozen=True)
class Style:
    """The paper's `colors` are the object's mean colour, (3,). Ours may also be a grid of them over its box, (G, G, 3).

    An object of the style bank has a `slot` there, may be `mirrored`, and may `repaint` its body from one colour to
    another.
    """

    colors: Colors
    slot: int = NO_SLOT
    mirrored: bool = False
    repaint: tuple[Colors, Colors] | None = None

    @property
    def has_grid(self) -> bool:
        return self.colors.ndim == 3


def mean_color(pixels: Pixels, outline: Mask) -> Colors:
    return np.array(cv2.mean(pixels, outline.view(np.uint8))[:3], np.float32)


def color_grid(pixels: Pixels, outline: Mask, side: int) -> Colors:
    """The mean of the object's pixels in each cell of its box; a cell without any takes its neighbours' colour."""
    sums = resized(np.dstack([pixels, np.ones_like(outline)]).astype(np.float32) * outline[..., None], side, side)
    sums += 0.02 * cv2.GaussianBlur(sums, (0, 0), 1) + 1e-4 * sums.mean((0, 1))
    return sums[..., :3] / np.maximum(sums[..., 3:], 1e-12)


def chroma(colors: Colors) -> Colors:
    """What is left of colours without their grey, which may be as blue as the sky makes glass and gloss."""
    grey = colors.mean(-1, keepdims=True)
    blueness = ((colors - grey) @ _SKY / (_SKY @ _SKY))[..., None].clip(0, grey.clip(0))
    return colors - grey - blueness * _SKY


def is_colorful(colors: Colors) -> NDArray[np.bool_]:
    """Whether paint of this colour can be told from glass and tyres."""
    return np.ptp(chroma(colors), axis=-1) >= 0.16 * (colors.max(-1) + 25)


def body_color(cells: Colors) -> Colors:
    """The paint of an object with these (N, 3) colours: the median of the most colourful, or else of the brightest."""
    colorful, bright = (
        np.median(cells[rank >= np.quantile(rank, 0.65)], 0) for rank in (np.ptp(chroma(cells), axis=1), cells.sum(1))
    )
    return colorful if is_colorful(colorful) else bright


def repainted(pixels: Colors, body: Colors, paint: Colors) -> Colors:
    """A pixel is some of the `body` colour plus grey gloss. Only the first changes, so glass and highlights stay."""
    own, wanted = chroma(pixels), chroma(body)
    amount = own @ wanted / (wanted @ wanted)
    amount = np.interp(amount, (0, 1.3, 2.2, 3), (0, 1.3, 1.3, 0))  # What is far more vivid than the body is a lamp.
    cosine = own @ wanted / (np.linalg.norm(own, axis=-1) * np.linalg.norm(wanted) + 1e-6)
    return pixels + (amount * (4 * cosine - 2.4).clip(0, 1))[..., None] * (paint - body)


def lit(color: tuple[int, int, int] | None, light: float) -> Colors | None:
    """How paint of this colour looks in a scene with this `scene_light`."""
    if color is None:
        return None
    return (0.48 * np.array(color) + 0.25 * min(color) + 30) * (min(light, 120) + 15) / 135


def plain_style(paint: Colors | None) -> Style | None:
    """The mean colour of an object in this paint, which its dark and grey parts dull."""
    return None if paint is None else Style(0.6 * paint + 0.15 * paint.mean())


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


def relighting(old: Any, new: float) -> Any:
    """The gain for an object that passes from one `scene_light` into another."""
    return ((new + 10) / (old + 10)) ** 0.8
