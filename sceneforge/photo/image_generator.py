"""The image generator: paints a hole from the pixels round it and the layout inside it (section 3.2)."""

from typing import Any, Literal

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from sceneforge.nets import Config
from sceneforge.photo.labels import OUTSIDE, Classes, Mask, Pixels, Thing
from sceneforge.photo.parts import PLACE_CHANNELS, Body, Decoder, Encoder, as_images, infer, one_hot, place_maps
from sceneforge.photo.styles import Style, StyleBank, StyleConfig, as_mean, lit, scene_light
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
) -> dict[str, NDArray[Any]]:
    """One example, from arrays of the window. `style` is that of the object in `outline`. The hole is never read."""
    hidden = hole | (labels == OUTSIDE)
    return {
        "pixels": window.shrink(cv2.copyTo(pixels, (~hidden).view(np.uint8))),
        "known": window.shrink(hidden) == 0,
        "labels": window.shrink_labels(labels),
        "outline": window.shrink(outline),
        "style": _style_map(window, np.zeros(3) if style is None else style),
        "has_style": np.array(style is not None),
        "has_grid": np.array(style is not None and style.ndim == 3),
        "shape_code": window.shape_code,
    }


def _style_map(window: Window, style: Style) -> NDArray[Any]:
    """The style spread over the box, at the generator's size."""
    grid = style.clip(0, 255).round().astype(np.uint8).reshape(-1, len(style) if style.ndim == 3 else 1, 3)
    box, extent = window.box, window.extent
    scale = np.array([box.width / extent.width, box.height / extent.height]) * window.size / len(grid)
    corner = np.array([(box.x0 - extent.x0) / extent.width, (box.y0 - extent.y0) / extent.height]) * window.size
    transform = np.column_stack([np.diag(scale), corner + scale / 2 - 0.5])
    return cv2.warpAffine(grid, transform, (window.size, window.size), None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)


class ImageGenerator(nn.Module):
    def __init__(self, config: ImageConfig) -> None:
        super().__init__()
        self.config = config
        image, layout = 4, len(config.classes.names) + 6 + PLACE_CHANNELS + 3 * config.guided
        channels = {
            "two": [image, layout],
            "image": [image + PLACE_CHANNELS],
            "layout": [layout],
            "concat": [image + layout],
        }
        self.encoders = nn.ModuleList(Encoder(count, config.body) for count in channels[config.streams])
        self.trunk = config.body.trunk()
        self.decoder = Decoder(3, config.body)
        self.styles = StyleBank(config.styles) if config.styles else None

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
        painted = self.decoder(self.trunk(features[-1]), features[:-1])
        if guess:
            painted = painted + guess[0] * (1 - outline) + style - 0.4 * (1 - given) * outline
        return 2 * torch.lerp((painted + 1) / 2 * light, colors, known) - 1

    def appearance(
        self, photo: Pixels, thing: Thing, color: tuple[int, int, int] | None = None
    ) -> tuple[Mask, Style | None]:
        """The outline and style for a new object, painted `color` if that is given."""
        light = scene_light(photo, thing.box)
        paint = None if color is None else lit(color, light)
        if self.styles is None:
            return thing.mask, None if paint is None else as_mean(paint)
        return self.styles.choose(thing, light, paint)

    def fill(
        self, window: Window, photo: Pixels, labels: Pixels, hole: Mask, outline: Mask, style: Style | None = None
    ) -> Pixels:
        """The photo's window at its own resolution, with the hole painted. The masks are the window's."""
        output = infer(self, image_inputs(window, window.cut(photo), window.cut(labels), hole, outline, style))
        return window.grow(((output[0].permute(1, 2, 0) + 1) * 127.5).round().clamp(0, 255).byte().cpu().numpy())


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
        samples = functional.avg_pool2d(torch.cat([colors, known], 1), 2).contiguous()
        shares = functional.avg_pool2d(layout, 2).contiguous()
        size = samples.shape[-1]
        steps = torch.arange(size, device=colors.device) * (40 / size)
        distance = (steps[:, None] - steps).abs()
        # Scenes are layered, so colours carry further sideways than up or down.
        down, across = (1 + distance) ** -4, (1 + distance) ** -3
        own = down @ (samples[:, None] * shares[:, :, None] ** 4) @ across
        mixed = (own * shares[:, :, None]).sum(1) + 1e-4 * (down @ samples @ across)
        return functional.interpolate(mixed[:, :3] / (mixed[:, 3:] + 1e-30), scale_factor=2, mode="bilinear")
