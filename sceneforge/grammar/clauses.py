"""Conditions as rows of numbers, and the compiled measure of how far a scene is from meeting them."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from sceneforge.errors import SceneforgeError
from sceneforge.grammar.energy import pair_faults
from sceneforge.grammar.records import CLAUSE, Record, Table
from sceneforge.grammar.tables import Tables
from sceneforge.scene.compiled import device, inlined
from sceneforge.scene.phrases import Condition, Kind, Selector
from sceneforge.scene.relations import BEHIND, DIRECTION_MARGIN, ON, RELATIONS, along, shortfall
from sceneforge.scene.values import MAX_OBJECTS

MAX_KINDS = 63
ALL_KINDS = -1


class Clauses:
    """Each kind of object that the conditions name gets a bit, which an item has if its words and group allow it."""

    def __init__(self, tables: Tables, conditions: Sequence[Condition]) -> None:
        self._kinds: dict[Kind, int] = {}
        self._rows: list[Record] = []
        for condition in conditions:
            first, test = len(self._rows), self._add(condition.test) if condition.test else -1
            row = self._rows[self._add(condition.subject)]
            row["least"], row["most"] = condition.least, condition.most
            row["test"], row["negated"] = test, condition.negated
            row["spatial"] |= test >= 0 and self._rows[test]["spatial"]
            for row, other in product(self._rows[first:], repeat=2):
                row["concerns"] |= other["bits"]
        self.rows = np.array(self._rows, CLAUSE)
        self.spatial = bool(self.rows["spatial"].any())
        totals = [c for c in conditions if c.subject == Selector() and not c.test] or [Condition(Selector(), 0)]
        self.bounds = max(c.least for c in totals), min(c.most for c in totals)  # On the number of objects.
        self.word_bits = np.zeros((len(tables.words), max(map(len, tables.words))), np.int64)
        self.node_bits = np.zeros(len(tables.forms), np.int64)  # For the first object below each node.
        self.plain_bits = sum(bit for kind, bit in self._kinds.items() if kind.group is None)
        for kind, bit in self._kinds.items():
            for row, words, allowed in zip(self.word_bits, tables.words, kind.words, strict=True):
                row[: len(words)] |= [bit * (allowed is None or word in allowed) for word in words]
            if kind.group:
                self.node_bits |= [bit * (form.name == kind.group) for form in tables.forms]

    def ask_for_order(self, margin: float) -> bool:
        """Whether all conditions on positions only ask that some objects lie left of, or behind, others."""
        rows = self.rows
        placed, whole = rows[rows["reference"] >= 0], rows[rows["spatial"] & (rows["least"] >= 0)]
        return bool(
            (rows["extreme"] < 0).all()
            and ((placed["kind"] <= BEHIND) & (placed["distance"] <= max(margin, DIRECTION_MARGIN))).all()
            and ((whole["least"] == 1) & (whole["most"] == MAX_OBJECTS) & ~whole["negated"]).all()
        )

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
def placed_bits(clauses: Table) -> int:
    """The kinds of object whose positions matter to some condition."""
    bits = 0
    for c in range(len(clauses)):
        bits |= clauses[c].concerns if clauses[c].spatial else 0
    return bits


@inlined
def _enlist(clauses: Table, slots: Table, items: Table, c: int) -> None:
    """Fill the slots of clause c with the items whose attributes it accepts."""
    clause, size = clauses[c], 0
    bits, number = clause.bits, clause.id
    for i in range(len(items)):
        slots[c, size].index = i
        size += (items[i].bits & bits != 0) & ((number < 0) | (number == items[i].id))
    clause.size, clause.missing = size, size == 0
    if clause.reference >= 0:
        clause.missing += clauses[clause.reference].missing


@inlined
def _both(a: float, b: float) -> float:
    """The cost of two demands together."""
    return a + b if a > 0 and b > 0 else max(a, b)


@inlined
def _costs(law: Record, clauses: Table, slots: Table, items: Table, c: int, blind: bool) -> None:
    """Give each slot of clause c the distance by which its item misses the phrase, or minus that by which it holds."""
    clause, furthest = clauses[c], -math.inf
    for k in range(clause.size):
        slot = slots[c, k]
        a = items[slot.index]
        slot.cost = -math.inf if clause.reference < 0 else math.inf
        for m in range(clauses[clause.reference].size if clause.reference >= 0 else 0):
            other = slots[clause.reference, m]
            if other.index != slot.index and other.cost < slot.cost and (clause.kind != ON or a.support == other.index):
                step = -math.inf
                if not blind:
                    step = shortfall(clause.kind, clause.distance, a, items[other.index], law.right_x, law.right_y)
                    if clause.spaced and step <= 0:
                        margin, closeness, _ = pair_faults(law, a, items[other.index])
                        step = margin + closeness if margin + closeness > 0 else step
                slot.cost = min(slot.cost, _both(step, other.cost))
        if clause.extreme >= 0 and slot.cost <= 0:
            furthest = max(furthest, along(clause.extreme, a.x, a.y, law.right_x, law.right_y))
    for k in range(clause.size if clause.extreme >= 0 and not blind else 0):
        slot = slots[c, k]
        behind = furthest - along(clause.extreme, items[slot.index].x, items[slot.index].y, law.right_x, law.right_y)
        slot.cost = _both(slot.cost, behind) if behind > 1e-12 else slot.cost


@inlined
def _miss(law: Record, clauses: Table, slots: Table, items: Table, c: int, blind: bool) -> float:
    """The cost of clause c, if it is a whole condition. It slopes towards the layouts that meet it."""
    clause = clauses[c]
    if not clause.spatial and clause.test < 0 and clause.least >= 0:  # A plain count.
        return max(clause.size - clause.most, clause.least - clause.size + clause.missing * (clause.least > 0), 0)
    _costs(law, clauses, slots, items, c, blind)
    if clause.least < 0:
        return 0.0
    held, depths, nearest, unsure = 0, 0.0, math.inf, blind and clause.spatial
    for k in range(clause.size):
        cost = slots[c, k].cost
        if clause.test >= 0:
            test = math.inf
            for m in range(clauses[clause.test].size):
                if slots[clause.test, m].index == slots[c, k].index:
                    test = slots[clause.test, m].cost
            cost = _both(cost, test if not clause.negated else -math.inf if unsure else -test)
        if cost <= 0:
            held, depths = held + 1, depths + (1.0 if cost == -math.inf else -cost)
        else:
            nearest = min(nearest, cost)
    if held < clause.least:
        return clause.least - held + (clause.missing if nearest == math.inf else min(nearest, 6.0) / 3 - 0.6)
    return 0.0 if unsure or held <= clause.most else (held - clause.most) * (1 + depths / held) / 2


@device
def unmet(law: Record, clauses: Table, slots: Table, items: Table, changed: int, blind: bool) -> float:
    """0 if all conditions hold, and otherwise about the number of changes that they need.

    Only those that concern the `changed` kinds are judged again; the others cost what they did at the last `adopt`.
    If `blind`, positions are ignored, and 0 means that the derivation does not rule the conditions out.
    """
    total = 0.0
    for c in range(len(clauses)):
        clause = clauses[c]
        clause.trial = clause.miss
        if clause.concerns & changed:
            _enlist(clauses, slots, items, c)
            clause.trial = _miss(law, clauses, slots, items, c, blind)
        total += clause.trial
    return total


@inlined
def adopt(clauses: Table) -> None:
    """The scene that `unmet` judged last is the chain's state now."""
    for c in range(len(clauses)):
        clauses[c].miss = clauses[c].trial
