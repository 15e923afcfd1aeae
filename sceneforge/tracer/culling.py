"""Which solids a packet of rays can reach. The lanes stand for solids here, so a crowd is passed over 16 at a time."""

from sceneforge.scene.compiled import device, inlined
from sceneforge.scene.lanes import (
    WIDTH,
    Lanes,
    Vec,
    first,
    greatest,
    lane_index,
    least,
    load,
    maximum,
    minimum,
    some,
    where,
)
from sceneforge.scene.solids import MISS
from sceneforge.tracer.stage import HIGH_X, HIGH_Y, LOW_X, LOW_Y, Scratch, Stage

_FEW = 10  # Up to so many solids, trying each is quicker.


@device
def _span(start: Lanes, step: Lanes, margin: Lanes, limit: Lanes) -> tuple[float, float]:
    """The least and the greatest coordinate of the rays whose `limit` is above 0."""
    low, high = start + minimum(step, 0) - margin, start + maximum(step, 0) + margin
    return least(where(limit > 0, minimum(low, MISS), MISS)), greatest(where(limit > 0, maximum(high, -MISS), -MISS))


@inlined
def list_nearby(
    stage: Stage, scratch: Scratch, origin: Vec, axis: Vec, width: Lanes, spread: Lanes, limit: Lanes
) -> int:
    """List in `scratch.nearby`, in order, the solids that cones may meet before `limit`. Returns how many.

    A cone's radius is `width` plus `spread` times the distance. It is followed until it rises above the highest solid.
    """
    if stage.objects <= _FEW:
        for k in range(stage.objects):
            scratch.nearby[k] = k
        return stage.objects
    rise = axis.z - spread
    reach = where(rise > 0, minimum(maximum(stage.top + width - origin.z, 0) / rise, limit), limit)
    margin, found = width + reach * spread, 0
    low_x, high_x = _span(origin.x, axis.x * reach, margin, limit)
    low_y, high_y = _span(origin.y, axis.y * reach, margin, limit)
    for start in range(0, stage.objects, WIDTH):
        near = (load(stage.bounds[LOW_X], start) < high_x) & (load(stage.bounds[HIGH_X], start) > low_x)
        near &= (load(stage.bounds[LOW_Y], start) < high_y) & (load(stage.bounds[HIGH_Y], start) > low_y)
        near &= lane_index() < stage.objects - start
        while some(near):
            scratch.nearby[found] = start + first(near)
            near &= lane_index() > first(near)
            found += 1
    return found
