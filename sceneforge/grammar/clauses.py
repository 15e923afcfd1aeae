"""Conditions as rows of numbers, and the compiled measure of how far a scene is from meeting them."""

import math
from collections.abc import Sequence

import numpy as np

from sceneforge.errors import SceneforgeError
from sceneforge.grammar.records import CLAUSE, Record, Table
from sceneforge.grammar.tables import Tables
from sceneforge.scene.compiled import device
from sceneforge.scene.phrases import Condition, Kind, Selector
from sceneforge.scene.relations import ON, RELATIONS, along, shortfall

MAX_KINDS = 63


class Clauses:
    """Each kind of object that the conditions name gets a bit, which an item has if its words and group allow it."""

    def __init__(self, tables: Tables, conditions: Sequence[Condition]) -> None:
        self._kinds: dict[Kind, int] = {}
        self._rows: list[Record] = []
        for condition in conditions:
            test = self._add(condition.test) if condition.test else -1
            row = self._rows[self._add(condition.subject)]
            row["test"], row["least"], row["most"], row["negated"] = (
                test,
                condition.least,
                condition.most,
                condition.negated,
            )
            row["spatial"] |= test >= 0 and self._rows[test]["spatial"]
        self.rows = np.array(self._rows, CLAUSE)
        self.spatial = bool(self.rows["spatial"].any())
        self.word_bits = np.zeros((len(tables.words), max(map(len, tables.words))), np.int64)
        self.node_bits = np.zeros(len(tables.forms), np.int64)  # For the first object below each node.
        self.plain_bits = sum(bit for kind, bit in self._kinds.items() if kind.group is None)
        for kind, bit in self._kinds.items():
            for row, words, allowed in zip(self.word_bits, tables.words, kind.words, strict=True):
                row[: len(words)] |= [bit * (allowed is None or word in allowed) for word in words]
            if kind.group:
                self.node_bits |= [bit * (form.name == kind.group) for form in tables.forms]

    def _add(self, selector: Selector) -> int:
        row = np.zeros((), CLAUSE)
        for name in ("id", "reference", "extreme", "test", "least"):
            row[name] = -1
        for kind in selector.kinds:
            if kind not in self._kinds and len(self._kinds) == MAX_KINDS:
                raise SceneforgeError(f"conditions may name at most {MAX_KINDS} kinds of object; join some with 'or'")
            row["bits"] |= self._kinds.setdefault(kind, 1 << len(self._kinds))
        if selector.id is not None:
            row["id"] = selector.id
        if selector.extreme:
            row["extreme"], row["spatial"] = RELATIONS.index(selector.extreme), True
        if placement := selector.placement:
            row["kind"], row["distance"], row["spatial"] = RELATIONS.index(placement.kind), placement.distance, True
            row["reference"] = self._add(placement.reference)
        self._rows.append(row)
        return len(self._rows) - 1


@device
def enlist(clauses: Table, slots: Table, items: Table) -> None:
    """Fill each clause's slots with the items whose attributes it accepts."""
    for c in range(len(clauses)):
        clause, size = clauses[c], 0
        for i in range(len(items)):
            slots[c, size].index = i
            size += (items[i].bits & clause.bits != 0) & ((clause.id < 0) | (clause.id == items[i].id))
        clause.size, clause.missing = size, size == 0
        if clause.reference >= 0:
            clause.missing += clauses[clause.reference].missing


@device
def placed_bits(clauses: Table) -> int:
    """The kinds of object whose positions matter to some condition."""
    bits = 0
    for c in range(len(clauses)):
        bits |= clauses[c].bits if clauses[c].spatial or clauses[c].least < 0 else 0
    return bits


@device
def _costs(law: Record, clauses: Table, slots: Table, items: Table, c: int, blind: bool) -> None:
    """Give each slot of clause c the distance by which its item misses the phrase."""
    clause, furthest = clauses[c], -math.inf
    for k in range(clause.size):
        slot = slots[c, k]
        a = items[slot.index]
        slot.cost = 0.0 if clause.reference < 0 else math.inf
        for m in range(clauses[clause.reference].size if clause.reference >= 0 else 0):
            other = slots[clause.reference, m]
            if other.index != slot.index and other.cost < slot.cost and (clause.kind != ON or a.support == other.index):
                step = 0.0
                if not blind:
                    step = shortfall(clause.kind, clause.distance, a, items[other.index], law.right_x, law.right_y)
                    if clause.band and a.support == items[other.index].support:
                        step = max(step, -step - clause.band)
                slot.cost = min(slot.cost, max(step, 0.0) + other.cost)
        if clause.extreme >= 0 and slot.cost == 0:
            furthest = max(furthest, along(clause.extreme, a.x, a.y, law.right_x, law.right_y))
    for k in range(clause.size if clause.extreme >= 0 and not blind else 0):
        a = items[slots[c, k].index]
        behind = furthest - along(clause.extreme, a.x, a.y, law.right_x, law.right_y)
        slots[c, k].cost += behind if behind > 1e-12 else 0.0


@device
def unmet(law: Record, clauses: Table, slots: Table, items: Table, blind: bool) -> float:
    """0 if all conditions hold, and otherwise about the number of changes that they need.

    If `blind`, positions are ignored, and 0 means that the derivation does not rule the conditions out.
    """
    total = 0.0
    for c in range(len(clauses)):
        clause = clauses[c]
        if not clause.spatial and clause.test < 0 and clause.least >= 0:  # A plain count.
            total += max(clause.size - clause.most, clause.least - clause.size + clause.missing * (clause.least > 0), 0)
            continue
        _costs(law, clauses, slots, items, c, blind)
        if clause.least < 0:
            continue
        held, nearest, unsure = 0, math.inf, blind and clause.spatial
        for k in range(clause.size):
            cost = slots[c, k].cost
            if clause.test >= 0:
                test = math.inf
                for m in range(clauses[clause.test].size):
                    if slots[clause.test, m].index == slots[c, k].index:
                        test = slots[clause.test, m].cost
                cost += test if not clause.negated else (0.0 if test > 0 or unsure else math.inf)
            held += cost == 0
            nearest = min(nearest, cost) if cost > 0 else nearest
        if held < clause.least:
            total += clause.least - held + (clause.missing if nearest == math.inf else -0.5 / (1 + nearest))
        elif held > clause.most and not unsure:
            total += held - clause.most
    return total
