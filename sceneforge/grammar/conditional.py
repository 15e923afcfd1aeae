"""Compiled: drawing a derivation that meets conditions.

Independent draws come first. If the conditions are too rare for that, a Metropolis-Hastings chain redraws one of the
derivation's uniform numbers at a time. It may pass through states that miss the conditions, at a penalty. Its visits
to the states that meet them form a chain of their own, whose stationary law is the conditional one whatever the
penalty, and the derivation is taken after a fixed number of those visits.
"""

import math

from sceneforge.grammar.clauses import enlist, placed_bits, unmet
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
from sceneforge.scene.compiled import device, kernel

_STRUCTURE = 0.12  # The share of moves that change a choice of the grammar rather than one object.


@device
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
def _rebuild(law: Record, scene: Record, tree: Arrays, bits: Arrays, trace: Table, own: Arrays) -> None:
    """Make the whole scene from the trace's draws."""
    (nodes, stated, numbers), (path, items, links) = tree, own
    unfold(scene, nodes, numbers, trace, path, trace[0].kept)
    arrange(law, scene, nodes, stated, trace, path, items, links)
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
def _refresh(law: Record, tree: Arrays, bits: Arrays, trace: Table, items: Table, item: Record, placed: bool) -> None:
    """Follow a change in the draws of one object: of its place if `placed`, or else of its attributes."""
    if placed:
        drop(law, items, item, trace[item.node].draws)
    else:
        _dress(law, tree, bits, trace, item)
    if item.leads or item.parent >= 0:
        _drop_all(law, trace, items)


@kernel
def derive_where(
    laws: Table,
    tree: Arrays,
    batch: Arrays,
    trace: Table,
    todo: Table,
    conditions: Arrays,
    bits: Arrays,
    effort: tuple[int, int, int],
    blind: bool,
) -> None:
    """Draw a derivation for each scene in `todo`, judged without its positions if `blind`.

    `effort` is the number of independent draws, of the chain's visits, and of its steps that may miss.
    """
    law, (scenes, paths, all_items, links), (clauses, slots), (tries, visits, patience) = (
        laws[0],
        batch,
        conditions,
        effort,
    )
    watched, outdated = placed_bits(clauses), True
    for s in todo:
        scene, path, items = scenes[s], paths[s], all_items[s]
        own, current, scene.work = (path, items, links[s]), math.inf, 0
        while scene.work < max(tries, 1) and current > 0:
            trace[0].kept += 1
            for d in range(DRAWS):
                trace[0].draws[d] = uniform(scene)
            _rebuild(law, scene, tree, bits, trace, own)
            enlist(clauses, slots, items[: scene.items])
            current = unmet(law, clauses, slots, items[: scene.items], blind)
            scene.work += 1
        _keep(scene, trace, path)
        left, missed = visits if current > 0 or tries == 0 else 0, 0
        while left > 0 and missed < patience:
            limit = current + exponential(scene) / (3 + missed % 4000 / 200)
            whole, chance = uniform(scene) < _STRUCTURE or scene.items == 0, _group_chance(scene)
            item, move, first, second = items[int(uniform(scene) * scene.items)], uniform(scene), 0, 0
            placed = not blind and move < 0.25
            if whole:
                v, d, first, second = _group_move(scene, tree, trace, path)
                e = d
            else:  # Two draws at once, as a phrase often needs both a colour and a shape.
                v, d, e = item.node, int(uniform(scene) * 4), int(uniform(scene) * 4)
                d, e = (PLACE_X, PLACE_Y) if placed else (1, 3) if move > 0.6 else (d, e)
            draws = trace[v].draws
            old_d, old_e, old_bits = draws[d], draws[e], item.bits
            draws[d], draws[e] = uniform(scene), uniform(scene)
            for undoing in range(2):
                if whole:
                    _exchange(tree[0], trace, first, second)
                    _rebuild(law, scene, tree, bits, trace, own)
                else:
                    _refresh(law, tree, bits, trace, items[: scene.items], item, placed)
                if undoing:
                    break
                proposed, changed = current, whole or item.bits != old_bits
                if changed or (not blind and (item.bits & watched != 0 or item.leads)):
                    if changed or outdated:
                        enlist(clauses, slots, items[: scene.items])
                    proposed, outdated = unmet(law, clauses, slots, items[: scene.items], blind), False
                if proposed <= limit and (not whole or uniform(scene) * chance < _group_chance(scene)):
                    current = proposed
                    if whole:
                        _keep(scene, trace, path)
                    break
                draws[d], draws[e], outdated = old_d, old_e, outdated or changed
            left, missed = left - (current == 0), missed + (current > 0)
            scene.work += 1
        if scene.work > tries:
            _rebuild(law, scene, tree, bits, trace, own)
        scene.status = PLACED if current == 0 and left == 0 else UNDERIVED
