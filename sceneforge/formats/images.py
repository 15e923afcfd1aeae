"""Images as arrays: read from any common file, and written fast."""

import io
import os
import struct
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath, write_parts
from sceneforge.scene.values import MAX_IMAGE_SIDE

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".avif", ".bmp", ".tif", ".tiff", ".gif", ".ppm", ".pgm")
PAIR_MAPS = ("edited", "changed")  # The masks that a pair has besides those of its objects.
_PILLOW_FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "TIFF", "GIF", "PPM")
_PNG_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}  # By the number of channels.
_PNG_UP_FILTER = 2


def read_image(source: StrPath | bytes) -> NDArray[np.uint8]:
    """The picture as a viewer shows it, (H, W, 3): turned by its EXIF tag, and on white where it is transparent."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    name = "the image" if isinstance(source, bytes) else os.fspath(source)
    too_large = SceneforgeError(f"{name}: is larger than the limit of {MAX_IMAGE_SIDE} pixels a side")
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(io.BytesIO(source) if isinstance(source, bytes) else source, formats=_PILLOW_FORMATS)
        with opened:
            if max(opened.size) > MAX_IMAGE_SIDE:
                raise too_large
            if opened.mode == "F":
                raise SceneforgeError(f"{name}: holds floating-point pixels; save it with 8 or 16 bits")
            image = ImageOps.exif_transpose(opened)
    except SceneforgeError:
        raise
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise SceneforgeError(f"{name}: is not an image in one of {', '.join(_PILLOW_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError, RuntimeError) as error:
        raise SceneforgeError(f"{name}: {getattr(error, 'strerror', None) or error}") from None
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey.
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data and (image := image.convert("RGBA")).getchannel("A").getextrema()[0] != 255:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    return np.array(image.convert("RGB"))


def read_color_profile(path: StrPath) -> bytes | None:
    """The ICC profile that goes with the pixels of `read_image`, if the file has one."""
    from PIL import Image

    with Image.open(path, formats=_PILLOW_FORMATS) as opened:
        return opened.info.get("icc_profile") if opened.mode in ("RGB", "RGBA", "P") else None


def encode_png(pixels: NDArray[Any]) -> bytes:
    """A PNG of uint8 or uint16 pixels, (H, W), (H, W, 3) or (H, W, 4). ISA-L deflates it, without the GIL."""
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.ndim not in (2, 3) or channels not in _PNG_COLOUR_TYPES or pixels.dtype not in (np.uint8, np.uint16):
        raise SceneforgeError(f"an image is uint8 or uint16, (H, W) or (H, W, 3), not {pixels.dtype} {pixels.shape}")
    height, width = pixels.shape[:2]
    rows = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">")).reshape(height, -1).view(np.uint8)
    filtered = np.empty((height, rows.shape[1] + 1), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _PNG_UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, _PNG_COLOUR_TYPES[channels], 0, 0, 0)
    parts = [b"\x89PNG\r\n\x1a\n"]
    for kind, body in ((b"IHDR", header), (b"IDAT", isal_zlib.compress(filtered.data, 1)), (b"IEND", b"")):
        parts += [len(body).to_bytes(4), kind, body, isal_zlib.crc32(body, isal_zlib.crc32(kind)).to_bytes(4)]
    return b"".join(parts)


def require_image_name(path: Path) -> None:
    """Refuse a name whose suffix is no image format, before the work of making the image."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        raise SceneforgeError(f"{path}: {unknown('image type', path.suffix, IMAGE_SUFFIXES)}")


def encode_image(pixels: NDArray[Any], suffix: str, profile: bytes | None = None) -> bytes:
    """The bytes of an image file. WebP is lossless; JPEG and AVIF have quality 95 and full-resolution colour."""
    if (suffix := suffix.lower()) == ".png" and not profile:
        return encode_png(pixels)
    from PIL import Image

    kind, stream = Image.registered_extensions()[suffix], io.BytesIO()
    if kind == "JPEG" and pixels.shape[2:] == (4,):
        raise SceneforgeError(f"a {suffix} file holds no transparency; write a .png")
    options: dict[str, Any] = {"quality": 95, "subsampling": "4:4:4"} if kind in ("JPEG", "AVIF") else {}
    Image.fromarray(pixels).save(stream, kind, lossless=True, icc_profile=profile, **options)
    return stream.getvalue()


def write_image(path: StrPath, pixels: NDArray[Any], *, profile: bytes | None = None) -> None:
    """Write `pixels`, with an ICC `profile`, in the format of the path's suffix. An existing file is replaced."""
    require_image_name(path := Path(path))
    pixels, is_png = np.asarray(pixels), path.suffix.lower() == ".png"
    if pixels.dtype != np.uint8 and not (pixels.dtype == np.uint16 and is_png):
        raise SceneforgeError(f"{path}: an image is an array of uint8, or of uint16 in a PNG, not {pixels.dtype}")
    write_parts(path, [encode_image(pixels, path.suffix, profile)])


def find_images(paths: StrPath | Iterable[StrPath]) -> list[Path]:
    """The files named, and the images at any depth in the folders named, sorted within each folder, each once.

    Hidden files are left out, and so are a data set's folders of masks, which lie beside an `images` folder.
    """
    found: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise SceneforgeError(f"{path}: no such file or folder")
        images = _images_below(path) if path.is_dir() else [path]
        if not images:
            raise SceneforgeError(f"{path}: holds no image ({', '.join(IMAGE_SUFFIXES)})")
        for image in images:
            found.setdefault(os.path.normpath(image.absolute()), image)
    return list(found.values())


def _images_below(root: Path) -> list[Path]:
    images = []
    for folder, folders, names in os.walk(root):
        labels = ("masks", *(PAIR_MAPS if "masks" in folders else ())) if "images" in folders else ()
        folders[:] = [name for name in folders if not name.startswith(".") and name not in labels]
        images += [Path(folder, n) for n in names if n.lower().endswith(IMAGE_SUFFIXES) and not n.startswith(".")]
    return sorted(images)
