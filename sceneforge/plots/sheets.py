"""Contact sheets, and ground truth drawn over an image."""

import colorsys
import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.tracer import ground_truth, to_srgb

OVERLAYS = ("masks", "outlines", "boxes", "amodal", "ids", "labels")

Pixels = NDArray[np.uint8]

_GAP, _CAPTION_HEIGHT, _TEXT_SIZE = 6, 18, 11


def _id_color(object_id: int) -> tuple[int, ...]:
    """Hues a golden angle apart, so that neighbouring ids differ clearly."""
    return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(object_id * 0.618 % 1, 0.55, 1.0))


def _text(item: SceneObject, overlays: Collection[str]) -> str:
    parts = [f"#{item.id}"] if "ids" in overlays else []
    if "labels" in overlays:
        confidence = item.extras.get("confidence")
        parts += [item.label, f"{confidence:.2f}"] if isinstance(confidence, float) else [item.label]
    return " ".join(parts)


def swatch(color: Sequence[int]) -> list[float]:
    """The levels at which a colour of the vocabulary appears in good light."""
    return to_srgb(np.array(color, np.float32) * np.float32(0.75 / 255)).tolist()


def fitted(size: Sequence[int], side: int) -> tuple[int, int]:
    """A width and height scaled so that the longer is `side`."""
    return max(round(size[0] * side / max(size)), 1), max(round(size[1] * side / max(size)), 1)


def resized(image: Pixels, size: tuple[int, int]) -> Pixels:
    """Smoothed when it shrinks; enlarged pixels stay square."""
    method = Image.Resampling.LANCZOS if size[0] < 2 * image.shape[1] else Image.Resampling.NEAREST
    return np.array(Image.fromarray(image).resize(size, method))


def draw_overlays(image: Pixels, graph: ParseGraph, overlays: Collection[str]) -> Pixels:
    """A copy of `image` with some of `OVERLAYS`. The graph's camera must have the image's size."""
    truth, pixels = ground_truth(graph), image.copy()
    if "masks" in overlays or "outlines" in overlays:
        padded = np.pad(truth.mask, 1, "edge")
        neighbours = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
        edges = np.any([other != truth.mask for other in neighbours], axis=0)
        weights = np.where(edges, 1.0, 0.7 * ("masks" in overlays))[..., None]
        for item in graph.objects:
            inside = truth.mask == item.id + 1
            pixels[inside] = pixels[inside] * (1 - weights[inside]) + weights[inside] * _id_color(item.id)
    picture = Image.fromarray(pixels)
    pen, font = ImageDraw.Draw(picture, "RGBA"), ImageFont.load_default(_TEXT_SIZE)
    for kind, boxes, opacity in (("amodal", truth.amodal_boxes, 130), ("boxes", truth.boxes, 255)):
        for item, (x, y, width, height) in zip(graph.objects, boxes.tolist(), strict=True):
            if kind in overlays and width:
                pen.rectangle((x, y, x + width - 1, y + height - 1), outline=(*_id_color(item.id), opacity))
    taken: list[tuple[float, ...]] = []
    for item, (x, y, width, _) in zip(graph.objects, truth.boxes.tolist(), strict=True):
        if (text := _text(item, overlays)) and width:
            taken.append(box := _free_place(x, y, font.getlength(text) + 4, picture.width, taken))
            pen.rectangle(box, fill=(0, 0, 0, 170))
            pen.text((box[0] + 2, box[1]), text, _id_color(item.id), font)
    return np.array(picture)


def _free_place(x: int, y: int, width: float, limit: int, taken: list[tuple[float, ...]]) -> tuple[float, ...]:
    """A label's box just above (x, y), or the nearest one that covers no other label."""
    left, height = max(0.0, min(x, limit - width)), _TEXT_SIZE + 3
    tries = [
        (left, top, left + width, top + height - 1) for top in (y - height + s * height for s in (0, -1, 1, -2, 2))
    ]
    tries = [box for box in tries if box[1] >= 0]
    free = (a for a in tries if not any(a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3] for b in taken))
    return next(free, tries[0])


def contact_sheet(images: Sequence[Pixels], captions: Sequence[str] = (), columns: int | None = None) -> Pixels:
    """The images in a grid on white, each with its caption below it."""
    columns = min(columns or math.ceil(math.sqrt(len(images))), len(images))
    width, height = (max(image.shape[axis] for image in images) for axis in (1, 0))
    step_x, step_y = width + _GAP, height + (_CAPTION_HEIGHT if captions else 0) + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, math.ceil(len(images) / columns) * step_y + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(_TEXT_SIZE + 1)
    for number, image in enumerate(images):
        left, top = _GAP + number % columns * step_x, _GAP + number // columns * step_y
        sheet.paste(Image.fromarray(image), (left, top))
        if captions:
            caption = " ".join(captions[number][-200:].split())
            while font.getlength(caption) > width:  # The end of a file name tells the most.
                caption = caption[1:]
            pen.text((left, top + image.shape[0] + 3), caption, (70, 70, 70), font)
    return np.array(sheet)
