"""The fallback: an image that no parse graph explains, as an ordinary AVIF or WebP."""

import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, features

from sceneforge.codec.container import damaged
from sceneforge.errors import SceneforgeError
from sceneforge.formats.images import read_image

_SIGNATURE = re.compile(rb"....ftypavif|RIFF....WEBP", re.DOTALL)
_AVIF_QUALITIES, _WEBP_QUALITIES = (50, 65, 80, 92), (80, 92)


def encode_picture(image: NDArray[np.uint8], kind: str, **options: Any) -> bytes:
    """The image as Pillow writes it in the format `kind`."""
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, kind, **options)
    return stream.getvalue()


def encode_avif(image: NDArray[np.uint8], quality: int, **options: Any) -> bytes:
    """With full-resolution colour, and on one thread, as the bytes would depend on the number."""
    return encode_picture(image, "AVIF", quality=quality, subsampling="4:4:4", max_threads=1, **options)


def ever_better_pictures(image: NDArray[np.uint8]) -> Iterator[tuple[str, bytes]]:
    """A format's name and a file, in order of quality. The last is lossless."""
    if features.check("avif"):
        yield from (("AVIF", encode_avif(image, quality)) for quality in _AVIF_QUALITIES)
    else:
        yield from (("WebP", encode_picture(image, "WEBP", quality=quality)) for quality in _WEBP_QUALITIES)
    yield "WebP", encode_picture(image, "WEBP", lossless=True)


def decode_picture(data: bytes, size: tuple[int, int] | None = None) -> NDArray[np.uint8]:
    """At another `size` it keeps its horizontal field of view, as a scene does: rows are cut, or black ones added."""
    if not _SIGNATURE.match(data):
        raise damaged("its picture is neither AVIF nor WebP")
    try:
        image = read_image(data)
    except SceneforgeError as error:
        raise damaged(error) from None
    if size is None or size == image.shape[1::-1]:
        return image
    fitted = ImageOps.fit if size[0] * image.shape[0] >= size[1] * image.shape[1] else ImageOps.pad
    return np.array(fitted(Image.fromarray(image), size, Image.Resampling.LANCZOS))
