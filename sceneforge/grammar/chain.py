"""Compiled: the Metropolis-Hastings chain over layouts.

A move shifts, turns or lifts one object, or swaps two, and carries along whatever follows them; one more in each
sweep shifts them all. Each proposal is symmetric and keeps volume, so it is accepted with probability
exp(-change of energy) if no requirement breaks.
The same moves, annealed on the size of the faults, find the valid layout that the chain starts from.
"""

import math

from sceneforge.grammar.clauses import enlist, placed_bits, unmet
from sceneforge.grammar.derive import room
from sceneforge.grammar.energy import (
    aim,
    boxes_meet,
    camera_energy,
    energy,
    hidden_share,
    local_fault,
    own_faults,
    show,
)
from sceneforge.grammar.records import HIDDEN, PLACED, STUCK, Arrays, Record, Table, exponential, uniform
from sceneforge.scene.compiled import device, kernel

# The cumulative shares of the moves; the rest are swaps.
_JUMP, _SLIDE, _WALK, _TURN = 0.15, 0.55, 0.7, 0.8

# The search for a valid layout gives up after this many sweeps, or fewer where a sweep tests many pairs.
_PATIENCE, _PAIR_BUDGET = 2000, 20_000_000
_USUAL = 7  # A chain's length is given for this many objects. Fewer mix sooner, and more mix later.


@device
def _queue(items: Table, first: int, second: int) -> int:
    """Queue the two items (or one, given twice) and their followers, and remember where they are."""
    items[0].queue, items[first].moved, count = first, True, 1
    if second != first:
        items[1].queue, items[second].moved, count = second, True, 2
    for k in range(len(items) if items[first].leads or items[second].leads else 0):
        item = items[items[k].order]
        if item.parent >= 0 and items[item.parent].moved:
            items[count].queue, item.moved = items[k].order, True
            count += 1
    _remember(items, count)
    return count


@device
def _remember(items: Table, count: int) -> None:
    for k in range(count):
        item = items[items[k].queue]
        item.old_x, item.old_y, item.old_z, item.old_lift, item.old_sight = (
            item.x,
            item.y,
            item.z,
            item.lift,
            item.sight,
        )
        item.old_yaw, item.old_cos, item.old_sin = item.yaw, item.cos, item.sin


@device
def _shift_all(law: Record, scene: Record, items: Table) -> int:
    """Queue all items and move them by one step. Single moves are slow to shift a crowd's centre."""
    step = (law.high_x - law.low_x + law.high_y - law.low_y) / 2 / len(items) * (0.3 + uniform(scene))
    x, y = step * (2 * uniform(scene) - 1), step * (2 * uniform(scene) - 1)
    x, y = (x, 0.0) if uniform(scene) < 0.5 else (0.0, y)
    for i in range(len(items)):
        items[i].queue, items[i].moved = i, True
    _remember(items, len(items))
    for i in range(len(items)):
        items[i].x, items[i].y = items[i].x + x, items[i].y + y
    return len(items)


@device
def _release(items: Table, count: int, undo: bool) -> None:
    for k in range(count):
        item = items[items[k].queue]
        item.moved = False
        if undo:
            item.x, item.y, item.z, item.lift = item.old_x, item.old_y, item.old_z, item.old_lift
            item.yaw, item.cos, item.sin, item.sight = item.old_yaw, item.old_cos, item.old_sin, item.old_sight


@device
def _propose(law: Record, scene: Record, items: Table, i: int, j: int, count: int, move: float) -> None:
    """Move the queued items: swap i and j if they differ, and otherwise do to i what `move` selects."""
    item, u, v = items[i], 2 * uniform(scene) - 1, 2 * uniform(scene) - 1
    x, y, half_x, half_y = room(law, items, item)
    scale = 1 / (1 << int(6 * uniform(scene)))  # Steps of all sizes, so that nothing needs tuning.
    # Margins and relations bind along right and front, so a move along just one of them is accepted more often.
    cos, sin = (items[item.anchor].cos, items[item.anchor].sin) if item.anchor >= 0 else (law.right_x, law.right_y)
    cos, sin = (cos, sin) if v < 0 else (sin, -cos)
    if j != i:
        x, y = items[j].x - item.x, items[j].y - item.y
        x, y = (x, y) if u < -0.4 else ((x * cos + y * sin) * cos, (x * cos + y * sin) * sin)
        item.x, item.y, items[j].x, items[j].y = item.x + x, item.y + y, items[j].x - x, items[j].y - y
    elif move < _JUMP:
        item.x, item.y = x + half_x * u, y + half_y * v
    elif move < _SLIDE:
        step = u * max(half_x, half_y) * (1.5 if abs(v) < 0.5 else scale / 2)
        item.x, item.y = item.x + step * cos, item.y + step * sin
    elif _WALK <= move < _TURN and item.yaw_span > 0:
        zero = item.yaw_low + (items[item.anchor].yaw if item.anchor >= 0 else 0.0)
        item.yaw = zero + ((item.yaw - zero) % math.tau + item.yaw_span * scale * u) % item.yaw_span
        item.cos, item.sin = math.cos(item.yaw), math.sin(item.yaw)
    else:
        step = scale * max(half_x, half_y) / 2
        item.x, item.y = item.x + step * u, item.y + step * v
    if not law.rest and move >= _JUMP:
        item.lift = abs(item.lift + (2 * uniform(scene) - 1) * 4 * scale / law.ground)
        item.z += item.lift - item.old_lift
    for k in range(1 + (j != i), count):
        item = items[items[k].queue]
        parent = items[item.parent]
        x, y = item.x - parent.old_x, item.y - parent.old_y
        if item.anchor >= 0 and items[item.anchor].moved and items[item.anchor].yaw != items[item.anchor].old_yaw:
            turn = items[item.anchor].yaw - items[item.anchor].old_yaw
            x, y = x * math.cos(turn) - y * math.sin(turn), x * math.sin(turn) + y * math.cos(turn)
            item.yaw += turn
            item.cos, item.sin = math.cos(item.yaw), math.sin(item.yaw)
        item.x, item.y = parent.x + x, parent.y + y
        if item.support >= 0 and items[item.support].moved:
            item.z += items[item.support].z - items[item.support].old_z


@device
def _partner(scene: Record, items: Table, i: int, move: float) -> int:
    """The item that i swaps places with, or i itself."""
    j = int(uniform(scene) * len(items)) if move >= _TURN else i
    return j if items[j].parent == items[i].parent and items[j].anchor == items[i].anchor and not items[j].fixed else i


@device
def _hidden(law: Record, items: Table, solids: Table, view: Table, count: int, limit: float) -> float:
    """The visibility faults of the queued items and of those that they may hide; of all items if `count` is 0."""
    total = 0.0
    for i in range(len(items)):
        if count == 0 or items[i].moved or items[i].stale:
            show(solids[i], view, items[i])
            items[i].stale = items[i].moved
    for i in range(len(items)):
        affected = count == 0
        for k in range(count):
            affected |= items[k].queue == i or boxes_meet(items[i], items[items[k].queue])
        if affected and total <= limit:
            total += law.unit * hidden_share(law, items, solids, view, i)
    return total


@kernel
def run_chains(
    laws: Table,
    batch: Arrays,
    scratch: Arrays,
    todo: Table,
    sweeps: int,
    watch: bool,
) -> None:
    """Find a valid layout for each scene in `todo`, and then run its chain for `sweeps`.

    Visibility is costly, so unless the chain must `watch` it, it is tested once, at the end.
    """
    law, (scenes, _, all_items, all_links), (clauses, slots, solids, view) = laws[0], batch, scratch
    watched = placed_bits(clauses)
    for s in todo:
        scene = scenes[s]
        items, links = all_items[s][: scene.items], all_links[s][: scene.links]
        aim(law, scene, view)
        enlist(clauses, slots, items)
        for i in range(len(items)):
            items[i].stale = True

        scene.status = STUCK
        patience = min(_PATIENCE, _PAIR_BUDGET // (len(items) + 1) ** 2) // (4 if watch else 1) + 4
        for sweep in range(patience):
            shake, valid = sweep % 4 == 2 and sweep > 4, True  # Valid objects may have to make way, too.
            heat = law.unit * 0.15 * (1 - sweep % 100 / 100) ** 2
            for i in range(len(items)):
                before = math.inf  # The first round moves nothing, and only measures.
                for attempt in range(0 if items[i].fixed else 4):
                    move = uniform(scene) * _TURN
                    count, limit = _queue(items, i, i), before + heat * exponential(scene)
                    if attempt:
                        _propose(law, scene, items, i, i, count, move)
                    fault = local_fault(law, items, links, count, limit)
                    if len(clauses) and fault <= limit:
                        fault += unmet(law, clauses, slots, items, False)
                    if watch and fault <= limit:
                        fault += _hidden(law, items, solids, view, count, limit - fault)
                    _release(items, count, fault > limit)
                    before = before if fault > limit else fault
                    if before == 0 and not shake:
                        break
                    valid = False
            if valid and (len(items) or unmet(law, clauses, slots, items, False) == 0):
                scene.status = PLACED
                break
        if scene.status == STUCK:
            continue

        free = len(items) > 1
        for i in range(len(items)):
            free &= not items[i].fixed
            items[i].sight = camera_energy(law, view, items[i])
        current = energy(law, items, links)
        for _ in range(math.ceil(sweeps * min(max(len(items) / _USUAL, 0.75) ** 3, 3.0))):
            for i in range(len(items) + free):
                if i == len(items):
                    count, accept = _shift_all(law, scene, items), True
                    for k in range(count):
                        accept &= own_faults(law, items, items[k])[0] == 0
                elif items[i].fixed:
                    continue
                else:
                    move = uniform(scene)
                    j = _partner(scene, items, i, move)
                    count = _queue(items, i, j)
                    _propose(law, scene, items, i, j, count, move)
                    accept = local_fault(law, items, links, count, 0.0) == 0
                if accept:
                    kinds = 0
                    for k in range(count):
                        item = items[items[k].queue]
                        item.sight, kinds = camera_energy(law, view, item), kinds | item.bits
                    proposed = energy(law, items, links)
                    accept = proposed <= current or proposed - current < exponential(scene)
                    accept = accept and (kinds & watched == 0 or unmet(law, clauses, slots, items, False) == 0)
                    accept = accept and not (watch and _hidden(law, items, solids, view, count, 0.0) > 0)
                    current = proposed if accept else current
                _release(items, count, not accept)
        if not current < math.inf:
            scene.status = STUCK
        elif law.pixels and not watch and _hidden(law, items, solids, view, 0, 0.0) > 0:
            scene.status = HIDDEN


@kernel
def meet_conditions(laws: Table, batch: Arrays, scratch: Arrays, todo: Table) -> None:
    """Mark as stuck each scene in `todo` whose layout misses the conditions."""
    for s in todo:
        scene = batch[0][s]
        enlist(scratch[0], scratch[1], batch[2][s][: scene.items])
        if unmet(laws[0], scratch[0], scratch[1], batch[2][s][: scene.items], False) > 0:
            scene.status = STUCK
