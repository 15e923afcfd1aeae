"""The energy terms and the broken requirements of given layouts."""

from typing import NamedTuple

import numpy as np

from sceneforge.grammar.batch import Batch
from sceneforge.grammar.energy import aim, camera_energy, hidden_share, link_fault, own_faults, pair_faults, show
from sceneforge.grammar.model import ENERGY_TERMS
from sceneforge.grammar.records import Arrays, Table, call_term
from sceneforge.scene.compiled import device, kernel
from sceneforge.scene.footprints import TOUCH
from sceneforge.scene.relations import RELATIONS
from sceneforge.scene.values import MAX_COORDINATE

_REQUIREMENTS = ("region", "frame", "rest", "pixels", "margin", "gap", "collision", *RELATIONS)
_REGION, _REST, _MARGIN, _RELATION = 0, 2, 4, 7
_SLACK = 1e-5  # Scene files round their coordinates.
_MOST_FAULTS = 4096


class Violation(NamedTuple):
    """A hard requirement that a scene breaks, the ids of the objects involved, and by how much.

    `kind` is region, frame, rest, pixels, margin, gap, collision or a relation; a score adds yaw, attributes and
    derivation. `requirement` says it in words.
    """

    kind: str
    ids: tuple[int, ...]
    amount: float
    requirement: str

    def __str__(self) -> str:
        return self.requirement + (f" ({', '.join(f'#{number}' for number in self.ids)})" if self.ids else "")


@device
def _note(found: Table, count: int, kind: int, first: int, second: int, amount: float) -> int:
    if amount <= _SLACK or count == len(found):
        return count
    found[count, 0], found[count, 1], found[count, 2], found[count, 3] = kind, first, second, amount
    return count + 1


@kernel
def _list_faults(laws: Table, batch: Arrays, scratch: Arrays, s: int, found: Table) -> int:
    law, scene, solids, view, count = laws[0], batch[0][s], scratch[2], scratch[3], 0
    items, links = batch[2][s][: scene.items], batch[3][s][: scene.links]
    aim(law, scene, view)
    for i in range(len(items)):
        show(solids[i], view, items[i])
    for i in range(len(items)):
        item = items[i]
        rest = (abs(item.lift) if law.rest else -item.lift) - TOUCH
        hidden = hidden_share(law, items, solids, view, i) if law.pixels else 0.0
        region, frame = own_faults(law, items, item)
        for kind, amount in enumerate((region, frame, rest, hidden)):
            count = _note(found, count, _REGION + kind, item.id, -1, amount)
        for j in range(i):
            for kind, amount in enumerate(pair_faults(law, items[j], item)):
                count = _note(found, count, _MARGIN + kind, items[j].id, item.id, amount)
    for k in range(len(links)):
        link = links[k]
        fault = 0.0 if link.soft else link_fault(law, items, link)
        count = _note(found, count, _RELATION + link.kind, items[link.subject].id, items[link.reference].id, fault)
    return count


@kernel
def _sum_terms(laws: Table, batch: Arrays, view: Table, sums: Table) -> None:
    law = laws[0]
    for s in range(len(sums)):
        scene = batch[0][s]
        items, links = batch[2][s][: scene.items], batch[3][s][: scene.links]
        aim(law, scene, view)
        for k in range(len(links)):
            sums[s, 0] += link_fault(law, items, links[k]) if links[k].soft else 0.0
        for i in range(len(items)):
            sums[s, 1] += camera_energy(law, view, items[i])
            sums[s, 2] += abs(items[i].lift)
        for k in range(law.terms):
            sums[s, 3 + k] = call_term(law.addresses[k], items)


def terms_of(batch: Batch) -> Table:
    """Each scene's unweighted energies: those of `ENERGY_TERMS`, and then the user's."""
    sums = np.zeros((len(batch.scenes), len(ENERGY_TERMS) + len(batch.tables.grammar.terms)))
    _sum_terms(batch.law, batch.arrays, batch.scratch()[3], sums)
    return sums


def faults_of(batch: Batch, s: int) -> list[Violation]:
    """What scene s breaks."""
    rows, need, faults = np.empty((_MOST_FAULTS, 4)), batch.tables.grammar.require, []
    for kind, first, second, amount in rows[: _list_faults(batch.law, batch.arrays, batch.scratch(), s, rows)].tolist():
        name, ids = _REQUIREMENTS[int(kind)], (int(first), int(second))[: 1 + (second >= 0)]
        text = {"collision": "no collision", "frame": "the frame's radius", "rest": "rest: true"}.get(name)
        setting = np.array(getattr(need, name)).tolist() if hasattr(need, name) else None
        faults.append(Violation(name, ids, amount, text or (f"{name}: {setting}" if setting else f"relation {name}")))
    return faults


@kernel
def _extremes(laws: Table, batch: Arrays, scratch: Arrays, worst: Table) -> None:
    law, solids, view = laws[0], scratch[2], scratch[3]
    for s in range(len(worst)):
        items = batch[2][s][: batch[0][s].items]
        aim(law, batch[0][s], view)
        for i in range(len(items)):
            show(solids[i], view, items[i])
        for i in range(len(items)):
            worst[s, 3] = max(worst[s, 3], hidden_share(law, items, solids, view, i) if law.pixels else 0.0)
            for j in range(i):
                for kind, amount in enumerate(pair_faults(law, items[j], items[i])):
                    worst[s, kind] = max(worst[s, kind], amount)


def extremes_of(batch: Batch, most_pixels: int) -> dict[str, Table]:
    """Each scene's least margin, gap and visible pixels (counted up to `most_pixels`), and its greatest overlap."""
    law, worst, far = batch.own_law(), np.zeros((len(batch.scenes), 4)), 4 * MAX_COORDINATE
    law["margin"], law["gap"], law["overlap"], law["pixels"] = far, far, 0, most_pixels
    _extremes(law, batch.arrays, batch.scratch(), worst)
    margin, gap, overlap, hidden = worst.T
    return {"margin": far - margin, "gap": far - gap, "overlap": overlap, "pixels": most_pixels * (1 - hidden)}
