"""Exact labels, from the ray through each pixel's centre."""

import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.scene.compiled import kernel
from sceneforge.scene.coverage import (
    EYE,
    PACKET_HEIGHT,
    PACKET_WIDTH,
    SIZE,
    camera_ray,
    depth_above_ground,
    packet_pixels,
    screen_box,
)
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.ground import ground_coordinates, ground_surface, hit_ground
from sceneforge.scene.lanes import WIDTH, count, greatest, lane, least, load, some, store, store_texels, where
from sceneforge.scene.solids import MISS, Floats, normal_at, triple
from sceneforge.scene.truth import GroundTruth
from sceneforge.tracer.quality import QUALITIES
from sceneforge.tracer.stage import Stage, build_stage

_MAX_ID = 65534


def ground_truth(graph: ParseGraph, *, depth: bool = False, normals: bool = False, amodal: bool = False) -> GroundTruth:
    """Masks, boxes and visible fractions; on request also depth, normals and each object's amodal mask."""
    (width, height), objects = graph.camera.size, len(graph.objects)
    ids = [item.id for item in graph.objects]
    if len(set(ids)) < objects or not all(0 <= i <= _MAX_ID for i in ids):
        raise SceneforgeError(f"a mask needs distinct object ids from 0 to {_MAX_ID}, not {ids}")
    stage = build_stage(graph, QUALITIES["draft"])
    rows, columns = -(-height // PACKET_HEIGHT), -(-width // PACKET_WIDTH)
    hits = np.empty((rows, columns, 2, WIDTH), np.float32)
    mask = np.zeros((height, width), np.uint16)
    alone = np.zeros((objects if amodal else 0, height, width), np.bool_)
    extents = np.zeros((2, objects, 5), np.int32)
    _label(stage, np.array(ids, np.int64), hits, mask, alone, extents)
    geometry = None
    if depth or normals:
        geometry = np.empty((2, rows * PACKET_HEIGHT, columns * PACKET_WIDTH, 4), np.float32)
        _measure(stage, hits, geometry[0], geometry[1])
    visible, whole = extents
    return GroundTruth(
        mask=mask if max(ids, default=0) >= 255 else mask.astype(np.uint8),
        boxes=visible[:, :4],
        amodal_boxes=whole[:, :4],
        areas=visible[:, 4],
        visible_fractions=visible[:, 4] / np.maximum(whole[:, 4], 1),
        depth=geometry[0, :height, :width, 0].copy() if depth and geometry is not None else None,
        normals=geometry[1, :height, :width, :3].copy() if normals and geometry is not None else None,
        amodal_masks=alone if amodal else None,
    )


@kernel
def _label(
    stage: Stage,
    ids: NDArray[np.int64],
    hits: Floats,
    mask: NDArray[np.uint16],
    alone: NDArray[np.bool_],
    extents: NDArray[np.int32],
) -> None:
    """Leave each packet's depths and object indices in `hits`; `extents` gets visible, then whole, boxes and areas."""
    for y in range(hits.shape[0]):
        for x in range(hits.shape[1]):
            store(hits[y, x], 0, MISS)
            store(hits[y, x], WIDTH, -1)
    for whole in (1, 0):
        for k in range(stage.objects):
            left, top, right, bottom = screen_box(stage.solids[k], stage.camera)
            x0, y0, x1, y1, area = right, bottom, 0, 0, 0
            for y in range(top - top % PACKET_HEIGHT, bottom, PACKET_HEIGHT):
                for x in range(left - left % PACKET_WIDTH, right, PACKET_WIDTH):
                    column, row = packet_pixels(x, y)
                    packet = hits[y // PACKET_HEIGHT, x // PACKET_WIDTH]
                    covered = load(packet, WIDTH) == k
                    if whole:
                        ray = camera_ray(stage.camera, column, row)
                        t = depth_above_ground(stage.solids[k], stage.camera, stage.sheet, ray)
                        covered = (t < MISS) & (column < stage.camera[SIZE]) & (row < stage.camera[SIZE + 1])
                        nearer = covered & (t < load(packet, 0))
                        store(packet, 0, where(nearer, t, load(packet, 0)))
                        store(packet, WIDTH, where(nearer, k, load(packet, WIDTH)))
                    if not some(covered):
                        continue
                    area += count(covered)
                    x0, y0 = (
                        min(x0, int(least(where(covered, column, x0)))),
                        min(y0, int(least(where(covered, row, y0)))),
                    )
                    x1, y1 = (
                        max(x1, int(greatest(where(covered, column, 0)))),
                        max(y1, int(greatest(where(covered, row, 0)))),
                    )
                    if not whole or len(alone):
                        flags = where(covered, 1, 0)
                        for i in range(WIDTH):
                            if lane(flags, i) and whole:
                                alone[k, y + i // PACKET_WIDTH, x + i % PACKET_WIDTH] = True
                            elif lane(flags, i):
                                mask[y + i // PACKET_WIDTH, x + i % PACKET_WIDTH] = ids[k] + 1
            if area:
                out = extents[whole, k]
                out[0], out[1], out[2], out[3], out[4] = x0, y0, x1 + 1 - x0, y1 + 1 - y0, area


@kernel
def _measure(stage: Stage, hits: Floats, depths: Floats, normals: Floats) -> None:
    eye, columns = triple(stage.camera, EYE), depths.shape[1]
    for y in range(0, depths.shape[0], PACKET_HEIGHT):
        for x in range(0, columns, PACKET_WIDTH):
            column, row = packet_pixels(x, y)
            ray, packet = camera_ray(stage.camera, column, row), hits[y // PACKET_HEIGHT, x // PACKET_WIDTH]
            pending = load(packet, WIDTH)
            t = where(pending < 0, hit_ground(stage.sheet, eye, ray), load(packet, 0))
            p = eye + ray * where(t < MISS, t, 0)
            along, across = ground_coordinates(stage.sheet, p)
            normal = where(t < MISS, ground_surface(stage.sheet, along, across)[1], 0)
            while some(pending >= 0):
                k = int(greatest(pending))
                normal = where(pending == k, normal_at(stage.solids[k], p), normal)
                pending = where(pending == k, -1, pending)
            store_texels(depths, 4 * (y * columns + x), columns, where(t < MISS, t, np.inf))
            store_texels(normals, 4 * (y * columns + x), columns, normal)
