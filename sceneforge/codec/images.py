"""Compressing an image: parse it, store the scene, decode that, and keep it only if it shows the same."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from sceneforge.codec.archive import sized
from sceneforge.codec.check import shortfall, too_far
from sceneforge.codec.index import Member
from sceneforge.codec.pictures import decode_picture, ever_better_pictures
from sceneforge.codec.quantiser import precision_for, quantise
from sceneforge.codec.scenes import decoded, single_file
from sceneforge.codec.worlds import world_changes, world_of
from sceneforge.errors import SceneforgeError
from sceneforge.metrics import psnr
from sceneforge.parsing.frames import Image, checked
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.values import MAX_IMAGE_SIDE
from sceneforge.tracer import trace

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar

MIN_PSNR = 33.0

_LAST_RESORT = 8  # So much finer that rounding no longer shows.
_HOPELESS_DB = 5.0
_ROUNDING_SHOWS_DB = 40.0  # Below this, finer steps win back less than a decibel.


class CompressedImage(Struct, frozen=True):
    """An image as it is stored, and what the encoder found when it decoded it again."""

    member: Member
    psnr_db: float
    graph: ParseGraph | None = None  # What the file decodes to; None if it holds an ordinary picture.
    fallback: str | None = None  # For an ordinary picture: its format, and why no scene would do.

    @property
    def data(self) -> bytes:
        """The bytes of the .sfg file."""
        return single_file(self.member)


def require_psnr(min_psnr: float) -> None:
    if not 0 <= min_psnr <= math.inf:
        raise SceneforgeError(f"--min-psnr must be 0 or more, not {min_psnr}")


def compress_image(
    image: Image,
    *,
    min_psnr: float = MIN_PSNR,
    graph: ParseGraph | None = None,
    grammar: "Grammar | Path | str | None" = None,
    weights: Path | str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> CompressedImage:
    """Store an (H, W, 3) uint8 image as its scene or, if that falls short anywhere, as an AVIF or WebP.

    Either way it comes back with at least `min_psnr`. A `graph` that is at hand spares the parse, and torch; it is
    checked all the same. `grammar`, `weights` and `device` are the parser's.
    """
    require_psnr(min_psnr)
    if max((image := checked(image)).shape) > MAX_IMAGE_SIDE:
        raise SceneforgeError(f"the image is larger than the limit of {MAX_IMAGE_SIDE} pixels a side")
    if graph is None:
        from sceneforge.parsing import parse_image

        parse = parse_image(image, grammar=grammar, weights=weights, device=device, threads=threads)
        if parse.fit_db < min_psnr - _HOPELESS_DB:  # Spares a large photograph a render at its own size.
            return _as_picture(image, min_psnr, too_far(parse.fit_db, min_psnr))
        graph = parse.graph
    for finer in (0, _LAST_RESORT):
        try:
            stored, render = as_scene(image, graph, finer, threads)
        except (OverflowError, SceneforgeError):
            return _as_picture(image, min_psnr, "the nearest scene is out of bounds")
        assert stored.graph
        if (reason := shortfall(image, render, stored.graph, min_psnr)) is None:
            return stored
        if not min(min_psnr - 1, _ROUNDING_SHOWS_DB) <= stored.psnr_db < min_psnr:
            break
    return _as_picture(image, min_psnr, str(reason))


def as_scene(
    image: Image, graph: ParseGraph, finer: int = 0, threads: int | None = None
) -> tuple[CompressedImage, Image]:
    """The image stored as `graph`, unchecked, and the image that this decodes to."""
    graph = sized(graph, (image.shape[1], image.shape[0]))
    record = quantise(graph, precision_for(graph.camera, finer), sort=True)
    graph = decoded(member := Member(None, world_changes(world_of(graph)), record))
    render = trace(graph, threads=threads)
    return CompressedImage(member, psnr(image, render), graph), render


def _as_picture(image: Image, min_psnr: float, reason: str) -> CompressedImage:
    for kind, data in ever_better_pictures(image):  # noqa: B007
        if (db := psnr(image, decode_picture(data))) >= min_psnr:
            break
    return CompressedImage(Member(None, None, data), db, fallback=f"stored as {kind}, because {reason}")
