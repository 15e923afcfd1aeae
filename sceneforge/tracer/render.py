"""Rendering a parse graph: fill the light cache step by step, then shade the pixels."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.scene.compiled import kernel
from sceneforge.scene.cores import CORES
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.lanes import WIDTH
from sceneforge.scene.solids import Floats
from sceneforge.tracer import cache as steps
from sceneforge.tracer.cache import SOLID_SHADOWS, fill_ground, fill_solids
from sceneforge.tracer.film import cut_out, encode_srgb
from sceneforge.tracer.quality import Quality, resolve_quality
from sceneforge.tracer.stage import SCRATCH, Scratch, Stage, build_stage, new_record
from sceneforge.tracer.tiles import TILE, shade_tiles

Window = tuple[int, int, int, int]

_PIXELS = -1
_MAX_THREADS = 16  # One image has too little work for more.


def trace(
    graph: ParseGraph, quality: str | Quality = "default", *, window: Window | None = None, threads: int | None = None
) -> NDArray[np.uint8]:
    """Render the scene as an (H, W, 3) sRGB image, the same for any number of `threads` (default: all cores).

    `window` is (left, top, width, height) in pixels, and gives exactly that part of the whole image.
    """
    film, (left, top, width, height) = _expose(graph, quality, window, threads)
    image = np.empty((height, width, 3), np.uint8)
    encode_srgb(film.ravel())
    cut_out(film, left, top, image, np.float32(0.5))
    return image


def radiance(
    graph: ParseGraph, quality: str | Quality = "default", *, window: Window | None = None, threads: int | None = None
) -> Floats:
    """Like `trace`, but linear, unclipped and unrounded."""
    film, (left, top, width, height) = _expose(graph, quality, window, threads)
    image = np.empty((height, width, 3), np.float32)
    cut_out(film, left, top, image, np.float32(0))
    return image


def to_srgb(linear: Floats) -> Floats:
    """Radiance as unrounded sRGB levels from 0 to 255: smooth in the scene's parameters, and so fit for fitting."""
    padded = np.zeros(linear.size + -linear.size % WIDTH, np.float32)
    levels = padded[: linear.size].reshape(linear.shape)
    levels[...] = linear
    encode_srgb(padded)
    return levels


@kernel
def _run_step(
    stage: Stage,
    scratch: Scratch,
    cache: Floats,
    film: Floats,
    left: int,
    top: int,
    step: int,
    rays: int,
    part: int,
    parts: int,
) -> None:
    if step == _PIXELS:
        shade_tiles(stage, scratch, cache, film, left, top, part, parts)
    elif step < SOLID_SHADOWS:
        fill_ground(stage, scratch, cache, step, rays, part, parts)
    else:
        fill_solids(stage, scratch, cache, step, rays, part, parts)


def _schedule(stage: Stage, quality: Quality) -> Iterator[tuple[int, int]]:
    """Each step with its rays. Light goes from the solids to the ground and back, with few rays in early rounds."""
    yield from ((steps.GROUND_DIRECT, 0), (steps.GROUND_RADIANCE, 0), (steps.SOLID_SHADOWS, 0))
    objects, stage["objects"] = stage["objects"], 0  # First the backdrop and the sky alone, which are smooth.
    yield steps.GROUND_INDIRECT, 12
    stage["objects"] = objects
    yield steps.GROUND_RADIANCE, 0
    rounds = quality.bounces
    for number in range(1, rounds + 1):
        yield steps.SOLID_INDIRECT, max(quality.object_rays // (1 if number == rounds else 4), 8)
        stage["front"] = 1 - stage["front"]
        if number < max(rounds, 2):
            yield steps.GROUND_INDIRECT, max(quality.ground_rays // (1 if number >= rounds - 1 else 8), 8)
            yield steps.GROUND_RADIANCE, 0
    yield from ((steps.SOLID_GLOSS, quality.object_rays), (_PIXELS, 0))


def _expose(
    graph: ParseGraph, quality: str | Quality, window: Window | None, threads: int | None
) -> tuple[Floats, Window]:
    """The linear film of the whole tiles round `window`, and where the window lies in it."""
    quality = resolve_quality(quality, graph.camera.focal_px)
    stage = build_stage(graph, quality)
    left, top, width, height = map(int, window or (0, 0, *graph.camera.size))
    if (
        min(left, top) < 0
        or min(width, height) < 1
        or left + width > graph.camera.size[0]
        or top + height > graph.camera.size[1]
    ):
        raise SceneforgeError(f"the window {(left, top, width, height)} is not inside the image of {graph.camera.size}")
    x, y = left % TILE, top % TILE
    film = np.empty((y + height + -(y + height) % TILE, x + width + -(x + width) % TILE, 4), np.float32)
    cache = np.zeros(4 * stage["texel_count"], np.float32)
    parts = min(max(threads or CORES, 1), _MAX_THREADS)
    scratches = [new_record(SCRATCH) for _ in range(parts)]
    with ThreadPoolExecutor(parts) as pool:
        for step, rays in _schedule(stage, quality):
            shares = [(stage, scratches[i], cache, film, left - x, top - y, step, rays, i, parts) for i in range(parts)]
            others = [pool.submit(_run_step, *share) for share in shares[1:]]
            _run_step(*shares[0])
            for other in others:
                other.result()
    return film, (x, y, width, height)
