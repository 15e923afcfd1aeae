"""Estimating Z, the integral of exp(-energy) over the valid layouts of one derivation.

Sequential Monte Carlo: a population of layouts grows one object at a time. The object is tried at random places until
a few are valid, and kept at one of them in proportion to its weight there. The layouts are then resampled by their
mean weights, and the product of the population's means is an unbiased estimate of Z.
"""

import math

import numpy as np

from sceneforge.grammar.batch import Batch
from sceneforge.grammar.derive import drop, room
from sceneforge.grammar.energy import aim, camera_energy, hidden_share, link_fault, local_fault, show
from sceneforge.grammar.records import DRAWS, PLACE_X, Arrays, Record, Table, call_term, uniform
from sceneforge.scene.compiled import device, kernel

_POPULATIONS = (48, 1000)  # The second is for scenes in which the first dies out.
_PLACES, _MOST_TRIES, _POSE = 4, 3000, 7


@device
def _place(law: Record, scene: Record, items: Table, links: Table, view: Table, i: int, draws: Table) -> float:
    """Add item i to those already placed. Returns the log of its mean weight over its room, times the room's area."""
    item, tries, valid, total = items[i], 0, 0, 0.0
    item.absent, item.moved, items[0].queue = False, True, i
    while tries < _MOST_TRIES:
        for d in range(PLACE_X, DRAWS):
            draws[0, d] = uniform(scene)
        drop(law, items, item, draws[0])
        if local_fault(law, items, links, 1, 0.0) == 0:
            if valid == _PLACES:
                break  # The try that ends the search is left out, which keeps the mean unbiased.
            energy = law.camera * camera_energy(law, view, item)
            for k in range(len(links)):
                a, b = items[links[k].subject], items[links[k].reference]
                if links[k].soft and (a.moved or b.moved) and not (a.absent or b.absent):
                    energy += law.relation * link_fault(law, items, links[k])
            total, valid = total + math.exp(-energy), valid + 1
            if uniform(scene) * total <= math.exp(-energy):
                for d in range(DRAWS):
                    draws[1, d] = draws[0, d]
        tries += 1
    drop(law, items, item, draws[1])
    item.moved = False
    _, _, half_x, half_y = room(law, items, item)
    return math.log(total / tries * 4 * half_x * half_y / (1.0 if law.rest else law.ground)) if total else -math.inf


@device
def _load(items: Table, poses: Table, count: int) -> None:
    """Give the first `count` items of the order their stored poses."""
    for k in range(count):
        item, pose = items[items[k].order], poses[k]
        item.x, item.y, item.z, item.lift = pose[0], pose[1], pose[2], pose[3]
        item.yaw, item.cos, item.sin = pose[4], pose[5], pose[6]


@device
def _finish(law: Record, items: Table, solids: Table, view: Table) -> float:
    """The log weight of what only a whole layout has: visibility and users' terms."""
    for i in range(len(items) if law.pixels else 0):
        show(solids[i], view, items[i])
    for i in range(len(items) if law.pixels else 0):
        if hidden_share(law, items, solids, view, i) > 0:
            return -math.inf
    weight = 0.0
    for k in range(law.terms):
        weight -= law.weights[k] * call_term(law.addresses[k], items)
    return weight


@device
def _resample(scene: Record, weights: Table, source: Table, target: Table, count: int) -> float:
    """Copy layouts of `count` objects systematically by their log weights. Returns the log of the mean weight."""
    top, total = -math.inf, 0.0
    for weight in weights:
        top = max(top, weight)
    for weight in weights:
        total += math.exp(weight - top)
    offset, chosen, passed = uniform(scene), 0, math.exp(weights[0] - top)
    for p in range(len(weights)):
        while passed <= (p + offset) / len(weights) * total and chosen + 1 < len(weights):
            chosen += 1
            passed += math.exp(weights[chosen] - top)
        for k in range(count):
            for column in range(_POSE):
                target[p, k, column] = source[chosen, k, column]
    return top + math.log(total / len(weights))  # NaN if none is left.


@kernel
def _estimate(laws: Table, batch: Arrays, scratch: Arrays, population: Arrays, logs: Table) -> None:
    law, solids, view, (poses, weights, draws) = laws[0], scratch[2], scratch[3], population
    for s in range(len(logs)):
        if not math.isnan(logs[s]):
            continue
        scene, logs[s] = batch[0][s], 0.0
        items, links = batch[2][s][: scene.items], batch[3][s][: scene.links]
        aim(law, scene, view)
        for i in range(len(items)):
            items[i].absent = True
        for k in range(len(items) + 1):
            if math.isnan(logs[s]):
                break
            for p in range(len(weights)):
                _load(items, poses[k % 2, p], k)
                if k == len(items):
                    weights[p] = _finish(law, items, solids, view)
                else:
                    weights[p] = _place(law, scene, items, links, view, items[k].order, draws)
                    item, pose = items[items[k].order], poses[k % 2, p, k]
                    pose[0], pose[1], pose[2], pose[3] = item.x, item.y, item.z, item.lift
                    pose[4], pose[5], pose[6] = item.yaw, item.cos, item.sin
            logs[s] += _resample(scene, weights, poses[k % 2], poses[1 - k % 2], min(k + 1, len(items)))


def log_normalisers(batch: Batch) -> Table:
    """An estimate of log Z for each scene, or NaN where no valid layout was found. The layouts are overwritten.

    Z is over positions, and over heights if objects need not rest. It is a mean over yaws.
    """
    logs, objects = np.full(len(batch.scenes), np.nan), batch.items.shape[1]
    for size in _POPULATIONS[: 1 + (objects <= 30)]:
        if np.isnan(logs).any():
            population = np.empty((2, size, objects, _POSE)), np.empty(size), np.zeros((2, DRAWS))
            _estimate(batch.law, batch.arrays, batch.scratch(), population, logs)
    return logs
