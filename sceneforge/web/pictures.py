"""Pixels, outlines and colours in the forms that the page shows."""

from base64 import b64encode
from collections.abc import Iterable

import cv2
import numpy as np
from msgspec.structs import replace
from scipy.ndimage import gaussian_filter1d

from sceneforge.errors import SceneforgeError
from sceneforge.formats import encode_image, read_image
from sceneforge.plots.sheets import Pixels, fitted, resized
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import ground_truth

_LONGEST_SHOWN = 2048


def uploaded_image(data: bytes, name: str) -> Pixels:
    try:
        return read_image(data)
    except SceneforgeError as error:
        raise SceneforgeError(f"{name}: {str(error).removeprefix('the image: ')}") from None


def data_url(pixels: Pixels, kind: str = "png") -> str:
    """The picture as `png` or `jpeg`, no larger than a screen needs."""
    if max(pixels.shape) > _LONGEST_SHOWN:
        pixels = resized(pixels, fitted((pixels.shape[1], pixels.shape[0]), _LONGEST_SHOWN))
    return f"data:image/{kind};base64,{b64encode(encode_image(pixels, f'.{kind}')).decode()}"


def framed(graph: ParseGraph, side: int) -> ParseGraph:
    """The same view with `side` pixels along its longer side."""
    return replace(graph, camera=graph.camera.resized(fitted(graph.camera.size, side)))


def outlines(graph: ParseGraph, ids: Iterable[int], side: int) -> dict[int, str]:
    """An SVG path round each object's visible pixels, in the scene's own pixels, as seen at `side`."""
    truth, wanted, paths = ground_truth(framed(graph, side)), set(ids), {}
    scale = graph.camera.size[0] / truth.mask.shape[1]
    for item, (x, y, width, height) in zip(graph.objects, truth.boxes.tolist(), strict=True):
        if item.id in wanted and width:
            own = (truth.mask[y : y + height, x : x + width] == item.id + 1).view(np.uint8)
            rings = cv2.findContours(own, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE, offset=(x, y))[0]
            smooth = (gaussian_filter1d(ring, 2, axis=0, output=np.float32, mode="wrap") for ring in rings)
            corners = ((cv2.approxPolyDP(ring, 0.2, closed=True)[:, 0] + 0.5) * scale for ring in smooth)
            paths[item.id] = "".join(f"M{' '.join(f'{u:.1f},{v:.1f}' for u, v in ring.tolist())}Z" for ring in corners)
    return paths


def css_color(levels: Iterable[float]) -> str:
    return "#" + "".join(f"{round(level):02x}" for level in levels)
