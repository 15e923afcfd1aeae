"""Scenes as arrays: running their chains, and turning them into parse graphs."""

import hashlib
import math
from collections.abc import Sequence
from copy import copy
from itertools import pairwise, repeat

import numpy as np
from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.grammar.chain import run_chains
from sceneforge.grammar.records import CLAUSE, HIDDEN, ITEM, KEEP, LAW, LINK, PLACED, SCENE, SLOT, TRACE, Arrays, Table
from sceneforge.grammar.tables import Tables
from sceneforge.scene.camera import Camera
from sceneforge.scene.coverage import VIEW_COLUMNS
from sceneforge.scene.footprints import Body
from sceneforge.scene.graph import ParseGraph, Relation, SceneObject
from sceneforge.scene.relations import BEHIND, RELATIONS, shortfall
from sceneforge.scene.solids import COLUMNS

NO_CLAUSES = np.zeros(0, CLAUSE)

_BLIND_RUNS = 16  # Of a chain that ignores visibility, before one that watches it takes over.
_BATCH_BYTES = 8_000_000


def stream_states(key: object, start: int, stop: int) -> Table:
    """The first random state of scenes `start` to `stop`: a function of the key's text and of each index alone."""
    number = int.from_bytes(hashlib.sha256(repr(key).encode()).digest()[:16])
    return np.random.Philox(key=number, counter=start).random_raw(4 * (stop - start))[::4]


def batch_size(objects: int, links: int, nodes: int) -> int:
    """How many scenes of these sizes to work on at once."""
    return max(1, min(512, _BATCH_BYTES // (objects * ITEM.itemsize + links * LINK.itemsize + 8 * nodes + 1)))


class Batch:
    """Scenes of one grammar, each with room for so many objects, links and nodes."""

    def __init__(self, tables: Tables, states: Table, objects: int, links: int, nodes: int = 0) -> None:
        count, objects = len(states), max(objects, 1)
        self.tables, self.law = tables, tables.law
        self.scenes, self.paths = np.zeros(count, SCENE), np.zeros((count, nodes), np.int64)
        self.items, self.links = np.zeros((count, objects), ITEM), np.zeros((count, links), LINK)
        self.scenes["random"] = states
        self.everyone = np.arange(count)

    @property
    def arrays(self) -> Arrays:
        return self.scenes, self.paths, self.items, self.links

    def placed(self, todo: Table) -> Table:
        """Those of these scenes that have not failed."""
        return todo[self.scenes["status"][todo] == PLACED]

    def picked(self, rows: Table) -> "Batch":
        """A batch with copies of these scenes."""
        batch = copy(self)
        batch.scenes, batch.paths, batch.items, batch.links = (array[rows] for array in self.arrays)
        batch.everyone = np.arange(len(rows))
        return batch

    def own_law(self) -> Table:
        """Give this batch a copy of its law, and return it to be changed."""
        self.law = self.law.view(np.uint8).copy().view(LAW)
        return self.law

    def trace(self) -> Table:
        return np.zeros(len(self.tables.nodes), TRACE)

    def scratch(self, clauses: Table = NO_CLAUSES) -> Arrays:
        """Working space for one kernel call: clauses, their slots, solids and a view."""
        objects = self.items.shape[1]
        solids, view = np.empty((2 * objects, COLUMNS), np.float32), np.empty(VIEW_COLUMNS, np.float32)
        return clauses.copy(), np.zeros((len(clauses), objects + 1), SLOT), solids, view

    def settle(self, todo: Table, sweeps: int, clauses: Table = NO_CLAUSES) -> None:
        """Draw layouts for the scenes in `todo`, and set their status to placed or stuck."""
        scratch = self.scratch(clauses)
        for run in range(_BLIND_RUNS + 1):
            if len(todo):
                self.scenes["runs"][todo] = run + 1
                run_chains(self.law, self.arrays, scratch, todo, sweeps, run == _BLIND_RUNS, KEEP)
                todo = todo[self.scenes["status"][todo] == HIDDEN]

    def objects(self) -> list[tuple[SceneObject, ...]]:
        """Each scene's objects."""
        counts, vocabulary = self.scenes["items"], self.tables.grammar.vocabulary
        used = np.arange(self.items.shape[1]) < counts[:, None]
        x, y, z, yaw, ids, words = (self.items[name][used] for name in ("x", "y", "z", "yaw", "id", "words"))
        names = [np.array(known, object)[words[:, k]].tolist() for k, known in enumerate(self.tables.words)]
        halves = {size: vocabulary.half_extents(size) for size in vocabulary.sizes}
        positions, yaws = zip(x.tolist(), y.tolist(), z.tolist(), strict=True), (yaw % math.tau).tolist()
        made = tuple(map(SceneObject, ids.tolist(), *names, positions, map(halves.__getitem__, names[0]), yaws))
        return [made[start:stop] for start, stop in pairwise([0, *counts.cumsum().tolist()])]

    def relations(self, s: int) -> tuple[Relation, ...]:
        """The scene's links that hold, but for the four directions, which follow from the positions."""
        items, right = self.items[s], self.tables.grammar.camera.right_xy
        ids, found = items["id"].tolist(), {}
        for distance, sign, kind, a, b, frame, soft in self.links[s, : self.scenes["links"][s]].tolist():
            if kind <= BEHIND or sign < 0:
                continue
            if soft:
                rows = items.view(np.float64).reshape(len(items), -1)[[a, b, frame], : len(Body._fields)].tolist()
                first, second, anchor = map(Body._make, rows)
                if shortfall(kind, distance, first, second, *(right if frame < 0 else (anchor.cos, anchor.sin))) >= 0:
                    continue
            found[kind, a, b] = Relation(RELATIONS[kind], ids[a], ids[b])
        return tuple(found.values())

    def graphs(self, start: int, split: str, origins: Sequence[ParseGraph] = ()) -> list[ParseGraph]:
        """The scenes, numbered from `start`. Their derivations are those of `origins`, if there are any."""
        grammar, scenes = self.tables.grammar, self.scenes
        camera, lamps, right = grammar.camera, grammar.lamp_jitter, grammar.camera.right_xy
        nominal = np.reshape([grammar.look.lamps[name].position for name in lamps], (-1, 3))
        offsets = scenes["lamps"][:, : nominal.size].reshape(len(scenes), len(lamps), 3)
        places = (nominal + offsets * np.reshape(list(lamps.values()), (-1, 1))).tolist()
        paths = (tuple(path[:count]) for path, count in zip(self.paths.tolist(), scenes["nodes"].tolist(), strict=True))
        trees = [(origin.derivation, origin.extras) for origin in origins] or map(self.tables.derivation, paths)
        relations = map(self.relations, range(len(scenes))) if scenes["links"].any() else repeat(())
        everyone = self.objects()
        for k, origin in enumerate(origins):  # Their order and half extents may be their own.
            moved = {item.id: item for item in everyone[k]}
            everyone[k] = tuple(replace(moved[item.id], half_extents=item.half_extents) for item in origin.objects)
        return [
            ParseGraph(
                objects=objects,
                camera=Camera(tuple(eye), camera.target, camera.size, camera.focal),
                vocabulary=grammar.vocabulary,
                look=grammar.look,
                right_xy=right,
                lights=frozendict(zip(lamps, map(tuple, lights), strict=True)),
                relations=edges,
                derivation=derivation,
                image_index=index,
                split=split,
                extras=labels,
            )
            for index, (objects, eye, lights, edges, (derivation, labels)) in enumerate(
                zip(everyone, scenes["eye"].tolist(), places, relations, trees, strict=False), start
            )
        ]
