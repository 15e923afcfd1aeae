"""Rate against distortion: .sfg files beside JPEG, WebP and AVIF."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec import Struct

from sceneforge.codec.images import MIN_PSNR, as_scene, compress_image, require_psnr
from sceneforge.codec.pictures import encode_avif, encode_picture
from sceneforge.evaluation.reports import aligned, first
from sceneforge.files import StrPath
from sceneforge.formats import find_images, read_image
from sceneforge.jobs import Compute, ordered_map, progress_bar
from sceneforge.metrics import psnr
from sceneforge.parsing.frames import Image
from sceneforge.scene.graph import ParseGraph

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar

OURS = "sceneforge"

_PRECISIONS = (-6, -4, -2, 0, 2, 4)  # Above the usual one.
_BEST_DB = 99.0  # An image that comes back exactly counts as this, so that means stay finite.


def _encode_jpeg(image: Image, quality: int) -> bytes:
    """Full-resolution colour pays only at the higher qualities."""
    return encode_picture(image, "JPEG", quality=quality, optimize=True, subsampling=0 if quality > 60 else 2)


_PEERS: dict[str, tuple[Callable[[Image, int], bytes], tuple[int, ...]]] = {
    "AVIF": (partial(encode_avif, advanced={"tune": "psnr"}), (15, 35, 50, 65, 80, 92)),
    "WebP": (lambda image, quality: encode_picture(image, "WEBP", quality=quality, method=6), (5, 40, 75, 90, 96, 100)),
    "JPEG": (_encode_jpeg, (15, 30, 50, 75, 90, 96)),
}


class RatePoint(NamedTuple):
    size: float  # Bytes.
    psnr_db: float


class CodecReport(Struct, frozen=True):
    """Means over the images, each a file of its own, with fallbacks counted in."""

    images: int
    fallbacks: int
    size: float
    psnr_db: float
    worst_psnr_db: float
    times_smaller: dict[str, float]  # Than each peer at our PSNR; NaN where its curve does not span that.
    curves: dict[str, list[RatePoint]]

    def __str__(self) -> str:
        rows = {
            "Images, stored as ordinary pictures": f"{self.images}, {self.fallbacks}",
            "Mean size": f"{self.size:.1f} bytes",
            "Mean PSNR, worst": f"{self.psnr_db:.2f} dB, {self.worst_psnr_db:.2f} dB",
        }
        for name, times in self.times_smaller.items():
            span = f"{self.curves[name][0].psnr_db:.1f} to {self.curves[name][-1].psnr_db:.1f} dB"
            reached = f"{times * self.size:,.0f} bytes, {times:.1f} times ours"
            rows[f"{name} at equal PSNR"] = f"not reached; it spans {span}" if math.isnan(times) else reached
        return aligned(rows)


class Measurement(NamedTuple):
    """Of one image."""

    stored: RatePoint
    graph: ParseGraph | None  # What its file decodes to.
    curves: dict[str, list[RatePoint]]


def measure_image(image: Image, parsed: ParseGraph, min_psnr: float = MIN_PSNR) -> Measurement:
    """Our other precisions are not checked again: an image that is stored as a picture stays one."""

    def point(data: bytes, db: float) -> RatePoint:
        return RatePoint(len(data), min(db, _BEST_DB))

    stored = compress_image(image, graph=parsed, min_psnr=min_psnr, threads=1)
    ours = [as_scene(image, parsed, finer, 1)[0] if finer and stored.graph else stored for finer in _PRECISIONS]
    curves = {OURS: [point(each.data, each.psnr_db) for each in ours]}
    for name, (encode, qualities) in _PEERS.items():
        curves[name] = [point(data, psnr(image, read_image(data))) for data in map(partial(encode, image), qualities)]
    return Measurement(point(stored.data, stored.psnr_db), stored.graph, curves)


def summarise(measured: Sequence[Measurement]) -> CodecReport:
    """Means over the images. A peer's size at our PSNR is interpolated in its logarithm."""
    curves = {
        name: [RatePoint(*row) for row in np.mean([each.curves[name] for each in measured], axis=0).tolist()]
        for name in measured[0].curves
    }
    size, db = np.mean([each.stored for each in measured], axis=0).tolist()
    times = {}
    for name in _PEERS:
        sizes, decibels = np.transpose(sorted(curves[name], key=lambda point: point.psnr_db))
        times[name] = math.exp(np.interp(db, decibels, np.log(sizes), math.nan, math.nan)) / size
    fallbacks, worst = sum(each.graph is None for each in measured), min(each.stored.psnr_db for each in measured)
    return CodecReport(len(measured), fallbacks, size, db, worst, times, curves)


def _measure_files(paths: Sequence[Path], min_psnr: float, **parser: Any) -> list[Measurement]:
    from sceneforge.parsing import parse_image

    images = map(read_image, paths)
    return [measure_image(image, parse_image(image, **parser, threads=1).graph, min_psnr) for image in images]


def evaluate_codec(
    images: StrPath | Iterable[StrPath],
    *,
    n: int | None = None,
    min_psnr: float = MIN_PSNR,
    grammar: "Grammar | Path | str | None" = None,
    weights: Path | str | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> CodecReport:
    """Compress the first `n` images, or all, with each codec at several rates. See `plot_rate_distortion`."""
    require_psnr(min_psnr)
    paths, measured = first(find_images(images), n), []
    work = partial(_measure_files, min_psnr=min_psnr, grammar=grammar, weights=weights, device=device)
    with (
        progress_bar(len(paths), "image", show=progress) as advance,
        closing(ordered_map(work, paths, Compute(workers, processes=False))) as results,
    ):
        for count, result in results:
            measured += result
            advance(count)
    return summarise(measured)
