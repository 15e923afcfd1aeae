"""The image generator: paints a hole from the pixels round it and the layout inside it (section 3.2)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.nets import Config
from sceneforge.photo.labels import OUTSIDE, Classes, Mask, Pixels, Thing
from sceneforge.photo.parts import Body, Decoder, Encoder, Example, as_images, infer, mirrored, one_hot, place_maps
from sceneforge.photo.style_bank import Details, StyleBank, StyleConfig
from sceneforge.photo.styles import NO_SLOT, Colors, Style, lit, plain_style, repainted, scene_light
from sceneforge.photo.windows import Window

Streams = Literal["two", "image", "layout", "concat"]


class ImageConfig(Config, frozen=True):
    """`streams` chooses the paper's TwoStream or one of its three SingleStream variants.

    A `guided` generator corrects a first guess (`spread_colors`) and sees every photo at the same exposure.
    """

    classes: Classes
    body: Body
    streams: Streams = "two"
    guided: bool = True
    styles: StyleConfig | None = None


def image_inputs(
    window: Window, pixels: Pixels, labels: Pixels, hole: Mask, outline: Mask, style: Style | None
) -> Example:
    """One example, from arrays of the window. `style` is that of the object in `outline`. The hole is never read.

    With a grid there is detail to paint, so the window is finer. The box's shape is then withheld: it would tell the
    training objects apart, which only the grid may do.
    """
    hidden, has_grid = hole | (labels == OUTSIDE), style is not None and style.has_grid
    window = finer(window) if has_grid else window
    return {
        "pixels": window.shrink(cv2.copyTo(pixels, (~hidden).view(np.uint8))),
        "known": window.shrink(hidden) == 0,
        "labels": window.shrink_labels(labels),
        "outline": window.shrink(outline),
        "style": _style_map(window, np.zeros(3) if style is None else style.colors),
        "has_style": np.array(style is not None),
        "has_grid": np.array(has_grid),
        "slot": np.array(NO_SLOT if style is None else style.slot),
        "shape_code": window.shape_code * (not has_grid),
    }


def finer(window: Window) -> Window:
    """The window in which an object with a grid is painted."""
    return replace(window, size=2 * window.size)


def _style_map(window: Window, colors: Colors) -> NDArray[Any]:
    """The style spread over the box, at the generator's size."""
    grid = colors.clip(0, 255).round().astype(np.uint8).reshape(-1, len(colors) if colors.ndim == 3 else 1, 3)
    box, extent = window.box, window.extent
    scale = np.array([box.width / extent.width, box.height / extent.height]) * window.size / len(grid)
    corner = np.array([(box.x0 - extent.x0) / extent.width, (box.y0 - extent.y0) / extent.height]) * window.size
    transform = np.column_stack([np.diag(scale), corner + scale / 2 - 0.5])
    return cv2.warpAffine(grid, transform, (window.size, window.size), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)


class ImageGenerator(nn.Module):
    def __init__(self, config: ImageConfig) -> None:
        super().__init__()
        self.config = config
        image, layout = 4, len(config.classes.names) + 10 + 3 * config.guided
        channels = {
            "two": [image, layout],
            "image": [image + 4],
            "layout": [layout],
            "concat": [image + layout],
        }
        self.encoders = nn.ModuleList(Encoder(count, config.body) for count in channels[config.streams])
        self.trunk = config.body.trunk()
        self.decoder = Decoder(3, config.body)
        self.styles = StyleBank(config.styles) if config.styles else None
        self.details = Details(config.styles, config.body) if config.styles else None

    def forward(self, batch: dict[str, Tensor]) -> Tensor:
        """The window, (N, 3, S, S) in about -1..1, from a batch of `image_inputs`. Known pixels pass through."""
        known, outline = batch["known"][:, None].float(), batch["outline"][:, None] / 255
        colors = (as_images(batch["pixels"]) + 1) / 2 * known
        layout = one_hot(batch["labels"], len(self.config.classes.names))
        place = place_maps(batch["shape_code"], colors.shape[-1])
        light, guess = exposure(colors, known), []
        if self.config.guided:
            guess = [2 * spread_colors(colors, known, layout) / light - 1]
        else:
            light = torch.ones_like(light)
        given, has_grid = (batch[key][:, None, None, None].float() for key in ("has_style", "has_grid"))
        style = ((as_images(batch["style"]) + 1) / light - 1) * given * outline
        image_maps = [(2 * colors / light - 1) * known, known]
        layout_maps = [layout, outline, 2 * style, given * outline, has_grid * outline, place, *guess]
        if self.config.streams == "two":
            features = _gated(self.encoders[0](image_maps), self.encoders[1](layout_maps), 1 - known)
        else:
            maps = {"image": [*image_maps, place], "layout": layout_maps, "concat": image_maps + layout_maps}
            features = self.encoders[0](maps[self.config.streams])
        if self.details is not None and colors.shape[-1] > self.config.body.framing.size:
            features[1] = features[1] + self.details(batch["slot"])
        painted = self.decoder(self.trunk(features[-1]), features[:-1])
        if guess:
            painted = painted + guess[0] * (1 - outline) + style - 0.4 * (1 - given) * outline
        return 2 * torch.lerp((painted + 1) / 2 * light, colors, known) - 1

    @torch.no_grad()
    def stock(self, objects: Sequence[tuple[Pixels, Thing]]) -> None:
        """Fill the style bank, if there is one. An object that was in it keeps its details, in any slot."""
        if self.styles is None or self.details is None:
            return
        before = self.styles.grids.clone()
        self.styles.facts.fill_(-1)
        for slot, (photo, thing) in enumerate(objects):
            self.styles.store(slot, photo, thing)
        if before.any():
            kept, slots = (self.styles.grids[:, None] == before).all(2).max(1)
            self.details.codes.copy_(self.details.codes[slots] * kept[:, None])

    def appearance(
        self, photo: Pixels, thing: Thing, color: tuple[int, int, int] | None = None
    ) -> tuple[Mask, Style | None]:
        """The outline and style for a new object, painted `color` if that is given."""
        light = scene_light(photo, thing.box)
        if self.styles is None:
            return thing.mask, plain_style(lit(color, light))
        return self.styles.choose(thing, light, color)

    def fill(
        self, window: Window, photo: Pixels, labels: Pixels, hole: Mask, outline: Mask, style: Style | None = None
    ) -> Pixels:
        """The window's box at the photo's resolution, with the hole painted. The masks are the window's."""
        inputs = image_inputs(window, window.cut(photo), window.cut(labels), hole, outline, style)
        # A stored object is learnt the way round in which it was seen.
        output = infer(self, mirrored(inputs)).flip(3) if style and style.mirrored else infer(self, inputs)
        colors = ((output[0].permute(1, 2, 0) + 1) * 127.5).cpu().numpy()
        if style and style.repaint:
            colors += inputs["outline"][..., None] / 255 * (repainted(colors, *style.repaint) - colors)
        return window.grow(colors.round().clip(0, 255).astype(np.uint8))[window.local(window.box)]


def _gated(image: list[Tensor], layout: list[Tensor], hole: Tensor) -> list[Tensor]:
    """Equation 4, at every resolution: the layout's features inside the hole and the image's outside it."""
    gates = (functional.avg_pool2d(hole, hole.shape[-1] // level.shape[-1]).to(level.dtype) for level in image)
    return [outside + gate * (inside - outside) for outside, inside, gate in zip(image, layout, gates, strict=True)]


def exposure(colors: Tensor, known: Tensor) -> Tensor:
    """How bright the known pixels are, (N, 1, 1, 1): about 1 in daylight."""
    mean = (colors.sum((1, 2, 3), keepdim=True) + 0.4) / (3 * known.sum((1, 2, 3), keepdim=True) + 1)
    return (mean + 0.12) / 0.52


@torch.no_grad()
def spread_colors(colors: Tensor, known: Tensor, layout: Tensor) -> Tensor:
    """Give each pixel the colour of the nearest known pixels of its own class, or failing that, of any class."""
    with torch.autocast(colors.device.type, enabled=False):
        cell = 4 if colors.shape[-1] > 128 else 2
        samples = functional.avg_pool2d(torch.cat([colors, known], 1), cell).contiguous()
        shares = functional.avg_pool2d(layout, cell).contiguous()
        size = samples.shape[-1]
        steps = torch.arange(size, device=colors.device) * (40 / size)
        distance = (steps[:, None] - steps).abs()
        # Scenes are layered, so colours carry further sideways than up or down.
        down, across = (1 + distance) ** -4, (1 + distance) ** -3
        own = down @ (samples[:, None] * shares[:, :, None] ** 4) @ across
        mixed = (own * shares[:, :, None]).sum(1) + 1e-4 * (down @ samples @ across)
        return functional.interpolate(mixed[:, :3] / (mixed[:, 3:] + 1e-30), colors.shape[-2:], mode="bilinear")
