"""The ground: a profile swept sideways. Its own coordinates are (distance + height) along it, and across it."""

import math
from functools import lru_cache

import numpy as np

from sceneforge.scene.compiled import device
from sceneforge.scene.lanes import Lanes, Vec, lanes, minimum, some, vec, where
from sceneforge.scene.look import MAX_KNOTS, Backdrop
from sceneforge.scene.solids import MISS, Floats, unit

# A sheet has a row for each knot of the profile, where SLOPE is that of the segment that starts there, and a header.
DISTANCE, HEIGHT, SLOPE, NORMAL_ALONG, NORMAL_UP = range(5)
HEADER, SHEET_SHAPE = MAX_KNOTS, (MAX_KNOTS + 1, 5)
HEADING_COS, HEADING_SIN, SPAN_LOW, SPAN_HIGH, LAST_KNOT = range(5)


@lru_cache(maxsize=16)
def sheet_of(backdrop: Backdrop | None) -> Floats:
    """The table that compiled code takes for the ground's shape; without a backdrop, an endless plane's."""
    backdrop = backdrop or Backdrop(0.0, (-MISS, MISS), ((-MISS, 0.0), (MISS, 0.0)))
    points = np.array(backdrop.profile, float)
    run, rise = np.diff(points, axis=0).T
    # The tangent of the parabola through a knot and its neighbours weighs each side by the other's length.
    closeness, angles = np.pad(1 / np.hypot(run, rise), 1), np.pad(np.arctan2(rise, run), 1)
    weighted = closeness * angles
    tangent = (weighted[:-1] + weighted[1:]) / (closeness[:-1] + closeness[1:])
    tangent[:2] = 0
    sheet = np.zeros(SHEET_SHAPE, np.float32)
    sheet[: len(points)] = np.column_stack([points, np.append(rise / run, 0), -np.sin(tangent), np.cos(tangent)])
    sheet[HEADER] = math.cos(backdrop.heading_rad), math.sin(backdrop.heading_rad), *backdrop.span, len(points) - 1
    return sheet


@device
def _turned(sheet: Floats, v: Vec) -> Vec:
    cos, sin = sheet[HEADER, HEADING_COS], sheet[HEADER, HEADING_SIN]
    return vec(v.x * cos + v.y * sin, v.y * cos - v.x * sin, v.z)


@device
def hit_ground(sheet: Floats, origin: Vec, direction: Vec) -> Lanes:
    """The multiple of `direction` at which each ray meets the ground's upper side, or `MISS`.

    The space above the sheet is convex, so a ray leaves it through the first of the segments' planes that it crosses.
    """
    o, d, last = _turned(sheet, origin), _turned(sheet, direction), int(sheet[HEADER, LAST_KNOT])
    if not some((d.z < 0) | ((sheet[last, HEIGHT] - o.z) * d.x > (sheet[last, DISTANCE] - o.x) * d.z)):
        return lanes(MISS)
    t = where(d.z < 0, -o.z / d.z, MISS)
    for k in range(1, last):
        if not some(o.x + d.x * t > sheet[k, DISTANCE]):
            break
        closing = d.x * sheet[k, SLOPE] - d.z
        gap = o.z - sheet[k, HEIGHT] - (o.x - sheet[k, DISTANCE]) * sheet[k, SLOPE]
        t = where(closing > 0, minimum(gap / closing, t), t)
    p = o + d * t
    on_sheet = (p.x > sheet[0, DISTANCE]) & (p.x < sheet[last, DISTANCE])
    on_sheet &= (p.y > sheet[HEADER, SPAN_LOW]) & (p.y < sheet[HEADER, SPAN_HIGH])
    return where(on_sheet & (t > 0), t, MISS)


@device
def ground_coordinates(sheet: Floats, point: Vec) -> tuple[Lanes, Lanes]:
    p = _turned(sheet, point)
    return p.x + p.z, p.y


@device
def ground_surface(sheet: Floats, along: Lanes, across: Lanes) -> tuple[Vec, Vec]:
    """The point just above the ground at its own coordinates, and the smooth normal there."""
    height, lean, up = lanes(0), lanes(0), lanes(1)
    for k in range(1, int(sheet[HEADER, LAST_KNOT])):
        a, b = sheet[k], sheet[k + 1]
        start = a[DISTANCE] + a[HEIGHT]
        if not some(along > start):
            break
        share = (along - start) * (1 / (b[DISTANCE] + b[HEIGHT] - start))
        height = where(share > 0, a[HEIGHT] + share * (b[HEIGHT] - a[HEIGHT]), height)
        lean = where(share > 0, a[NORMAL_ALONG] + minimum(share, 1) * (b[NORMAL_ALONG] - a[NORMAL_ALONG]), lean)
        up = where(share > 0, a[NORMAL_UP] + minimum(share, 1) * (b[NORMAL_UP] - a[NORMAL_UP]), up)
    cos, sin, distance = sheet[HEADER, HEADING_COS], sheet[HEADER, HEADING_SIN], along - height
    normal = unit(vec(lean * cos, lean * sin, up))
    return vec(distance * cos - across * sin, distance * sin + across * cos, height) + normal * 1e-4, normal
