"""Drawing a derivation that meets conditions, with its objects placed as if they ignored each other.

Independent draws come first. If the conditions are too rare for that, a Metropolis-Hastings chain redraws one of the
derivation's uniform numbers at a time. It may pass through states that miss the conditions, at a penalty. Its visits
to the states that meet them form a chain of their own, whose stationary law is the conditional one whatever the
penalty, and the derivation is taken after a fixed number of those visits.
"""

import math

from sceneforge.grammar.batch import Batch
from sceneforge.grammar.clauses import ALL_KINDS, Clauses, adopt, placed_bits, unmet
from sceneforge.grammar.derive import arrange, dress, drop, unfold
from sceneforge.grammar.records import (
    CHOICE,
    DRAWS,
    OBJECT,
    PLACE_X,
    PLACE_Y,
    PLACED,
    REPEAT,
    STAND,
    TURN,
    UNDERIVED,
    Arrays,
    Record,
    Table,
    exponential,
    uniform,
)
from sceneforge.scene.compiled import device, inlined, kernel
from sceneforge.scene.relations import BEHIND, NEAR

TRIES = 400  # Independent draws, before the chain takes over.

_VISITS_AN_OBJECT, _PATIENCE = 120, 40_000  # The chain's steps that meet the conditions, and those that may miss.
_STRUCTURE = 0.12  # The share of moves that change a choice of the grammar rather than one object.


@inlined
def _dress(law: Record, tree: Arrays, bits: Arrays, trace: Table, item: Record) -> None:
    dress(law, tree[0], tree[2], trace, item)
    item.bits = item.heads
    for attribute in range(4):
        item.bits &= bits[0][attribute, item.words[attribute]]


@device
def _drop_all(law: Record, trace: Table, items: Table) -> None:
    for k in range(len(items)):
        item = items[items[k].order]
        drop(law, items, item, trace[item.node].draws)


@device
def _unfold(scene: Record, tree: Arrays, trace: Table, path: Table) -> None:
    unfold(scene, tree[0], tree[2], trace, path, trace[0].kept)


@device
def _build(law: Record, scene: Record, tree: Arrays, bits: Arrays, trace: Table, own: Arrays) -> None:
    """Make the items and links of the nodes that `_unfold` has listed."""
    path, items, links = own
    arrange(law, scene, tree[0], tree[1], trace, path, items, links)
    for i in range(scene.items):
        items[i].heads = bits[2]
    for k in range(scene.nodes):
        if trace[path[k]].first < trace[path[k]].stop:
            items[trace[path[k]].first].heads |= bits[1][path[k]]
    for i in range(scene.items):
        _dress(law, tree, bits, trace, items[i])
    _drop_all(law, trace, items[: scene.items])


@device
def _keep(scene: Record, trace: Table, path: Table) -> None:
    """Mark the draws of the nodes in use as the chain's state. All others are drawn anew when they are needed."""
    mark = trace[0].kept + 1
    for k in range(scene.nodes):
        trace[path[k]].kept = mark


@device
def _exchange(nodes: Table, trace: Table, first: int, second: int) -> None:
    """Exchange the draws of two children of a repeat."""
    for k in range(nodes[first].end - first if first != second else 0):
        a, b = trace[first + k], trace[second + k]
        a.kept, b.kept = b.kept, a.kept
        for d in range(DRAWS):
            a.draws[d], b.draws[d] = b.draws[d], a.draws[d]


@device
def _group_chance(scene: Record) -> float:
    """The chance that a step changes one particular group."""
    return (_STRUCTURE if scene.items else 1.0) / max(scene.nodes - scene.items, 1)


@device
def _group_move(scene: Record, tree: Arrays, trace: Table, path: Table) -> tuple[int, int, int, int]:
    """A node and which of its draws to redraw, and two children of a repeat to exchange."""
    nodes, v, rank = tree[0], 0, int(uniform(scene) * (scene.nodes - scene.items))
    for k in range(scene.nodes):
        if nodes[path[k]].kind != OBJECT:
            v, rank = path[k] if rank == 0 else v, rank - 1
    node, move, which, count = nodes[v], uniform(scene), uniform(scene), trace[v].choice
    if move < 0.25 and node.kind == REPEAT:
        stride = nodes[v + 1].end - v - 1 if count > 1 else 0
        return v, TURN, v + 1 + stride * int(which * count), v + 1 + stride * (count - 1)  # A group's TURN is idle.
    if 0.25 <= move < 0.35 and node.stop_link > node.first_link:
        return tree[1][node.first_link + int(which * (node.stop_link - node.first_link))].subject, STAND, v, v
    shared = int(which * 4)
    return v, shared if move > 0.5 and node.tables[shared] >= 0 else CHOICE, v, v


@device
def _regroup(
    law: Record, scene: Record, tree: Arrays, bits: Arrays, trace: Table, own: Arrays, judge: Arrays, limit: float
) -> float:
    """Propose to change one group. Gives the conditions' new cost, or -1 if the change is refused and undone."""
    (path, items, _), (clauses, slots, spare, blind, (fewest, most)) = own, judge
    chance, count = _group_chance(scene), scene.items
    v, d, first, second = _group_move(scene, tree, trace, path)
    old, trace[v].draws[d] = trace[v].draws[d], uniform(scene)
    _exchange(tree[0], trace, first, second)
    _unfold(scene, tree, trace, path)
    if max(fewest - scene.items, scene.items - most) <= limit and uniform(scene) * chance < _group_chance(scene):
        for i in range(count):
            spare[i] = items[i]
        _build(law, scene, tree, bits, trace, own)
        proposed = unmet(law, clauses, slots, items[: scene.items], ALL_KINDS, blind)
        if proposed <= limit:
            _keep(scene, trace, path)
            adopt(clauses)
            return proposed
        for i in range(count):
            items[i] = spare[i]
    trace[v].draws[d] = old
    _exchange(tree[0], trace, first, second)
    _unfold(scene, tree, trace, path)
    return -1.0


@inlined
def _refresh(law: Record, tree: Arrays, bits: Arrays, trace: Table, items: Table, item: Record, placed: bool) -> None:
    """Follow a change in the draws of one object: of its place if `placed`, or else of its attributes."""
    if placed:
        drop(law, items, item, trace[item.node].draws)
    else:
        _dress(law, tree, bits, trace, item)
    if item.leads or item.parent >= 0:
        _drop_all(law, trace, items)


@kernel
def _derive_all(
    laws: Table, tree: Arrays, batch: Arrays, trace: Table, todo: Table, judge: Arrays, bits: Arrays, effort: Arrays
) -> None:
    law, (scenes, paths, all_items, links), (clauses, slots, spare, blind, _) = laws[0], batch, judge
    watched, (tries, visits) = 0 if blind else placed_bits(clauses), effort
    for s in todo:
        scene, path, items = scenes[s], paths[s], all_items[s]
        own, current, scene.work = (path, items, links[s]), math.inf, 0
        while scene.work < max(tries, 1) and current > 0:
            trace[0].kept += 1
            for d in range(DRAWS):
                trace[0].draws[d] = uniform(scene)
            _unfold(scene, tree, trace, path)
            _build(law, scene, tree, bits, trace, own)
            current = unmet(law, clauses, slots, items[: scene.items], ALL_KINDS, blind)
            scene.work += 1
        _keep(scene, trace, path)
        adopt(clauses)
        left, missed = visits if current > 0 or tries == 0 else 0, 0
        while left > 0 and missed < _PATIENCE:
            heat = 1 / (3 + missed % 4000 / 200)
            if uniform(scene) < _STRUCTURE or scene.items == 0:
                proposed = _regroup(law, scene, tree, bits, trace, own, judge, current + heat * exponential(scene))
                current = proposed if proposed >= 0 else current
            else:  # Two draws at once, as a phrase often needs both a colour and a shape.
                i, move, pair = int(uniform(scene) * scene.items), uniform(scene), int(uniform(scene) * 16)
                item, placed = items[i], not blind and move < 0.25
                d, e = (PLACE_X, PLACE_Y) if placed else (1, 3) if move > 0.6 else (pair >> 2, pair & 3)
                draws, alone = trace[item.node].draws, not item.leads and item.parent < 0
                old_d, old_e, spare[0] = draws[d], draws[e], item
                draws[d], draws[e] = uniform(scene), uniform(scene)
                _refresh(law, tree, bits, trace, items[: scene.items], item, placed)
                same = not placed and item.words[0] == spare[0].words[0] and item.words[3] == spare[0].words[3]
                moved = 0 if same else ALL_KINDS if item.leads else item.bits
                changed = (item.bits ^ spare[0].bits) | (moved & watched)
                if changed:
                    proposed = unmet(law, clauses, slots, items[: scene.items], changed, blind)
                    if proposed <= current or proposed - current < heat * exponential(scene):
                        current = proposed
                        adopt(clauses)
                    else:
                        draws[d], draws[e], items[i] = old_d, old_e, spare[0]
                        if not alone:
                            _drop_all(law, trace, items[: scene.items])
            left, missed = left - (current == 0), missed + (current > 0)
            scene.work += 1
        if scene.work > tries:
            _build(law, scene, tree, bits, trace, own)
        scene.status = PLACED if current == 0 and left == 0 else UNDERIVED


def derive_where(batch: Batch, todo: Table, clauses: Clauses, tries: int, blind: bool) -> None:
    """Draw a derivation for each scene in `todo`, judged without its positions if `blind`."""
    tables, (rows, slots, *_) = batch.tables, batch.scratch(clauses.rows)
    # Margin and gap keep objects apart, which the free positions have to imitate.
    rows["distance"][(rows["kind"] <= BEHIND) & (rows["distance"] <= tables.grammar.require.margin)] = 0
    rows["spaced"] = rows["kind"] == NEAR
    judge = rows, slots, batch.items[0].copy(), blind, clauses.bounds
    bits = clauses.word_bits, clauses.node_bits, clauses.plain_bits
    effort = tries, _VISITS_AN_OBJECT * min(max(tables.root.objects, 5), 100)
    _derive_all(batch.law, tables.tree, batch.arrays, batch.trace(), todo, judge, bits, effort)
