"""Compiled: the Metropolis-Hastings chain over layouts.

A move shifts, turns or lifts one object, or swaps two, and carries along whatever follows them; one more in each
sweep shifts them all. Each proposal is symmetric and keeps volume, so it is accepted with probability
exp(-change of energy) if no requirement breaks.
The same moves, annealed on the size of the faults, find the valid layout that the chain starts from.

A chain keeps the conditions, or it raises or lowers a penalty on missing them. The work done against a rising penalty
gives an unbiased estimate of their probability for the derivation (annealed importance sampling).
"""

import math

from sceneforge.grammar.clauses import ALL_KINDS, adopt, placed_bits, unmet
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
from sceneforge.grammar.records import HIDDEN, IMPOSE, KEEP, PLACED, STUCK, Arrays, Record, Table, exponential, uniform
from sceneforge.scene.compiled import device, inlined, kernel

# The cumulative shares of the moves; the rest are swaps.
_JUMP, _SLIDE, _WALK, _TURN = 0.15, 0.55, 0.7, 0.8

# The search for a valid layout gives up after this many sweeps for each loose object, up to so many objects, or sooner
# where a sweep tests many pairs.
_PATIENCE, _MANY, _PAIR_BUDGET = 400, 5, 20_000_000
_USUAL = 7  # A chain's length is given for this many objects. Fewer mix sooner, and more mix later.
_PENALTY = 14.0  # The highest, for each change that the conditions need.


@inlined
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


@inlined
def _remember(items: Table, count: int) -> None:
    for k in range(count):
        item = items[items[k].queue]
        item.old_x, item.old_y, item.old_z, item.old_lift = item.x, item.y, item.z, item.lift
        item.old_yaw, item.old_cos, item.old_sin, item.old_sight = item.yaw, item.cos, item.sin, item.sight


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


@inlined
def _release(items: Table, count: int, undo: bool) -> None:
    for k in range(count):
        item = items[items[k].queue]
        item.moved = False
        if undo:
            item.x, item.y, item.z, item.lift = item.old_x, item.old_y, item.old_z, item.old_lift
            item.yaw, item.cos, item.sin, item.sight = item.old_yaw, item.old_cos, item.old_sin, item.old_sight


@inlined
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


@inlined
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


@inlined
def _queued_bits(items: Table, count: int) -> int:
    bits = 0
    for k in range(count):
        bits |= items[items[k].queue].bits
    return bits


@device
def _loose(items: Table) -> int:
    """How many items may be moved."""
    count = 0
    for i in range(len(items)):
        count += not items[i].fixed
    return count


@device
def _search(law: Record, scene: Record, items: Table, links: Table, scratch: Arrays, watch: bool) -> bool:
    """Anneal until the layout meets the requirements and the conditions. False if it never does."""
    clauses, slots, solids, view = scratch
    watched, missing = placed_bits(clauses), unmet(law, clauses, slots, items, ALL_KINDS, False)
    adopt(clauses)
    patience = min(_PATIENCE * min(_loose(items), _MANY), _PAIR_BUDGET // (len(items) + 1) ** 2)
    for sweep in range(patience // (4 if watch else 1) + 4):
        shake, valid = sweep % 4 == 2 and sweep > 4, True  # Valid objects may have to make way, too.
        heat = law.unit * 0.15 * (1 - sweep % 100 / 100) ** 2
        for i in range(len(items)):
            before = math.inf  # The first round moves nothing, and only measures.
            for attempt in range(0 if items[i].fixed else 4):
                move = uniform(scene) * _TURN
                count, limit = _queue(items, i, i), before + heat * exponential(scene)
                if attempt:
                    _propose(law, scene, items, i, i, count, move)
                fault, changed = local_fault(law, items, links, count, limit), _queued_bits(items, count) & watched
                judged = attempt > 0 and changed != 0 and fault <= limit
                missed = unmet(law, clauses, slots, items, changed, False) if judged else missing
                fault += missed if changed else 0.0
                if watch and fault <= limit:
                    fault += _hidden(law, items, solids, view, count, limit - fault)
                _release(items, count, fault > limit)
                if fault <= limit:
                    before, missing = fault, missed
                    if judged:
                        adopt(clauses)
                if before == 0 and not shake:
                    break
                valid = False
        if valid:
            return missing == 0
    return False


@device
def _mix(
    law: Record, scene: Record, items: Table, links: Table, scratch: Arrays, sweeps: int, watch: bool, mode: int
) -> bool:
    """Run the chain from a valid layout, and tell whether it succeeds.

    To `IMPOSE` the conditions, it must meet them and win the Metropolis test against the surprise `to_beat`.
    """
    clauses, slots, solids, view = scratch
    watched, missing = placed_bits(clauses), unmet(law, clauses, slots, items, ALL_KINDS, False)
    adopt(clauses)
    for i in range(len(items)):
        items[i].sight = camera_energy(law, view, items[i])
    current, sweeps = energy(law, items, links), math.ceil(sweeps * min(max(len(items) / _USUAL, 0.75) ** 3, 3.0))
    penalty, surprise = 0.0 if mode == IMPOSE else _PENALTY, -math.log(max(scene.runs, 1))
    limit = scene.to_beat + exponential(scene) if mode == IMPOSE else math.inf
    steps = len(items) + (1 < len(items) == _loose(items))  # The last shifts them all.
    for sweep in range(sweeps):
        for i in range(steps):
            if mode != KEEP:
                share, last = (sweep * steps + i + 1) / (sweeps * steps), penalty
                share = share if mode == IMPOSE else 1 - share
                penalty = _PENALTY * share * math.sqrt(share)
                surprise += abs(penalty - last) * missing
                if surprise > limit:
                    return False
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
                for k in range(count):
                    items[items[k].queue].sight = camera_energy(law, view, items[items[k].queue])
                proposed, missed, changed = energy(law, items, links), missing, _queued_bits(items, count) & watched
                accept = proposed <= current or proposed - current < exponential(scene)
                if accept and changed:
                    missed = unmet(law, clauses, slots, items, changed, False)
                    accept = missed <= missing or (mode != KEEP and (missed - missing) * penalty < exponential(scene))
                accept = accept and not (watch and _hidden(law, items, solids, view, count, 0.0) > 0)
                if accept:
                    current, missing = proposed, missed
                    if changed and mode != KEEP:
                        adopt(clauses)
            _release(items, count, not accept)
    if mode == IMPOSE and (missing > 0 or surprise > limit):
        return False
    scene.surprise = surprise
    return current < math.inf


@kernel
def run_chains(laws: Table, batch: Arrays, scratch: Arrays, todo: Table, sweeps: int, watch: bool, mode: int) -> None:
    """Run the chain of each scene in `todo` for `sweeps`. To `KEEP` the conditions, it first finds a valid layout.

    Visibility is costly, so unless the chain must `watch` it, it is tested once, at the end.
    """
    law, (scenes, _, all_items, all_links), (solids, view) = laws[0], batch, scratch[2:]
    for s in todo:
        scene = scenes[s]
        items, links = all_items[s][: scene.items], all_links[s][: scene.links]
        aim(law, scene, view)
        for i in range(len(items)):
            items[i].stale = True
        scene.status, valid = STUCK, mode != KEEP or _search(law, scene, items, links, scratch, watch)
        if valid and _mix(law, scene, items, links, scratch, sweeps, watch, mode):
            hidden = law.pixels > 0 and not watch and _hidden(law, items, solids, view, 0, 0.0) > 0
            scene.status = HIDDEN if hidden else PLACED


@kernel
def meet_conditions(laws: Table, batch: Arrays, scratch: Arrays, todo: Table) -> None:
    """Mark as stuck each scene in `todo` whose layout misses the conditions."""
    for s in todo:
        scene = batch[0][s]
        if unmet(laws[0], scratch[0], scratch[1], batch[2][s][: scene.items], ALL_KINDS, False) > 0:
            scene.status = STUCK
