"""The ground: a profile swept sideways. Its own coordinates are (distance + height) along it, and across it."""

from sceneforge.scene.compiled import device
from sceneforge.scene.lanes import Lanes, Vec, lanes, minimum, some, vec, where
from sceneforge.scene.solids import MISS, unit
from sceneforge.tracer.stage import DISTANCE, HEIGHT, NORMAL_ALONG, NORMAL_UP, SLOPE, Stage


@device
def _turned(stage: Stage, v: Vec) -> Vec:
    cos, sin = stage.heading[0], stage.heading[1]
    return vec(v.x * cos + v.y * sin, v.y * cos - v.x * sin, v.z)


@device
def hit_ground(stage: Stage, origin: Vec, direction: Vec) -> Lanes:
    """The multiple of `direction` at which each ray meets the ground's upper side, or `MISS`.

    The space above the sheet is convex, so a ray leaves it through the first of the segments' planes that it crosses.
    """
    o, d, knots, last = _turned(stage, origin), _turned(stage, direction), stage.knots, stage.knot_count - 1
    if not some((d.z < 0) | ((knots[last, HEIGHT] - o.z) * d.x > (knots[last, DISTANCE] - o.x) * d.z)):
        return lanes(MISS)
    t = where(d.z < 0, -o.z / d.z, MISS)
    for k in range(1, last):
        if not some(o.x + d.x * t > knots[k, DISTANCE]):
            break
        closing = d.x * knots[k, SLOPE] - d.z
        gap = o.z - knots[k, HEIGHT] - (o.x - knots[k, DISTANCE]) * knots[k, SLOPE]
        t = where(closing > 0, minimum(gap / closing, t), t)
    p = o + d * t
    on_sheet = (
        (p.x > knots[0, DISTANCE]) & (p.x < knots[last, DISTANCE]) & (p.y > stage.span[0]) & (p.y < stage.span[1])
    )
    return where(on_sheet & (t > 0), t, MISS)


@device
def ground_coordinates(stage: Stage, point: Vec) -> tuple[Lanes, Lanes]:
    p = _turned(stage, point)
    return p.x + p.z, p.y


@device
def ground_surface(stage: Stage, along: Lanes, across: Lanes) -> tuple[Vec, Vec]:
    """The point just above the ground at its own coordinates, and the smooth normal there."""
    knots = stage.knots
    height, lean, up = lanes(0), lanes(0), lanes(1)
    for k in range(1, stage.knot_count - 1):
        a, b = knots[k], knots[k + 1]
        start = a[DISTANCE] + a[HEIGHT]
        if not some(along > start):
            break
        share = (along - start) * (1 / (b[DISTANCE] + b[HEIGHT] - start))
        height = where(share > 0, a[HEIGHT] + share * (b[HEIGHT] - a[HEIGHT]), height)
        lean = where(share > 0, a[NORMAL_ALONG] + minimum(share, 1) * (b[NORMAL_ALONG] - a[NORMAL_ALONG]), lean)
        up = where(share > 0, a[NORMAL_UP] + minimum(share, 1) * (b[NORMAL_UP] - a[NORMAL_UP]), up)
    cos, sin, distance = stage.heading[0], stage.heading[1], along - height
    normal = unit(vec(lean * cos, lean * sin, up))
    return vec(distance * cos - across * sin, distance * sin + across * cos, height) + normal * 1e-4, normal
