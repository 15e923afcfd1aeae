"""Estimating Z, the integral of exp(-energy) over the valid layouts of one derivation.

Objects are placed one by one. Each is tried at random places until a few are valid, and kept at one of them in
proportion to its weight there.
The product of the mean weights is an unbiased estimate of Z (Rosenbluth and Rosenbluth, 1955).
"""

import math

import numpy as np

from sceneforge.grammar.batch import Batch
from sceneforge.grammar.derive import drop, room
from sceneforge.grammar.energy import aim, camera_energy, hidden_share, link_fault, local_fault, show
from sceneforge.grammar.records import DRAWS, PLACE_X, Arrays, Record, Table, call_term, uniform
from sceneforge.scene.compiled import device, kernel

_RUNS, _ENOUGH = 24, 12  # Runs go on until their effective number is enough, or their tries reach the budget.
_PLACES, _MOST_TRIES, _BUDGET = 6, 3000, 1_000_000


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
    scene.work += tries
    drop(law, items, item, draws[1])
    item.moved = False
    _, _, half_x, half_y = room(law, items, item)
    return math.log(total / tries * 4 * half_x * half_y / (1.0 if law.rest else law.ground)) if total else -math.inf


@kernel
def _estimate(laws: Table, batch: Arrays, scratch: Arrays, draws: Table, logs: Table) -> None:
    law, solids, view = laws[0], scratch[2], scratch[3]
    for s in range(len(logs)):
        scene = batch[0][s]
        items, links = batch[2][s][: scene.items], batch[3][s][: scene.links]
        aim(law, scene, view)
        top, total, squares, runs = -math.inf, 0.0, 0.0, 0
        while runs < _RUNS or (scene.work < _BUDGET and total * total <= _ENOUGH * squares):
            runs, weight, scene.work = runs + 1, 0.0, scene.work + 100
            for i in range(len(items)):
                items[i].absent = True
            for k in range(len(items)):
                if weight > -math.inf:
                    weight += _place(law, scene, items, links, view, items[k].order, draws)
            for i in range(len(items) if law.pixels and weight > -math.inf else 0):
                show(solids[i], view, items[i])
            for i in range(len(items) if law.pixels else 0):
                if weight > -math.inf and hidden_share(law, items, solids, view, i) > 0:
                    weight = -math.inf
            for k in range(law.terms if weight > -math.inf else 0):
                weight -= law.weights[k] * call_term(law.addresses[k], items)
            if weight > top:
                total, squares, top = total * math.exp(top - weight), squares * math.exp(2 * (top - weight)), weight
            if weight > -math.inf:
                total, squares = total + math.exp(weight - top), squares + math.exp(2 * (weight - top))
        logs[s] = top + math.log(total / runs) if total else math.nan


def log_normalisers(batch: Batch) -> Table:
    """An estimate of log Z for each scene, or NaN where no run found a valid layout. The layouts are overwritten.

    Z is over positions, and over heights if objects need not rest. It is a mean over yaws.
    """
    logs = np.empty(len(batch.scenes))
    _estimate(batch.law, batch.arrays, batch.scratch(), np.zeros((2, DRAWS)), logs)
    return logs
