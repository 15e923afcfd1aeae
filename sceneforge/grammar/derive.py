"""Compiled: drawing a derivation, its objects' attributes, and a first layout in which they ignore each other."""

import math

from sceneforge.grammar.records import (
    CHOICE,
    DRAWS,
    FREE,
    IN_FRAME,
    LIFT,
    OBJECT,
    OR,
    PLACE_X,
    PLACE_Y,
    REPEAT,
    STAND,
    TURN,
    Arrays,
    Record,
    Table,
    uniform,
)
from sceneforge.scene.compiled import device, inlined, kernel
from sceneforge.scene.relations import NEAR, ON


@inlined
def _pick(numbers: Table, start: int, count: int, draw: float) -> int:
    """The index that a uniform draw selects from the `count` cumulative probabilities at `start`."""
    index = 0
    for k in range(start, start + count - 1):
        index += numbers[k] <= draw
    return index


@device
def unfold(scene: Record, nodes: Table, numbers: Table, trace: Table, path: Table, kept: int) -> None:
    """List the nodes that the draws choose. A node whose trace is not marked `kept` gets new draws."""
    scene.nodes, scene.items, v = 0, 0, 0
    while v < len(nodes):
        node, state = nodes[v], trace[v]
        kind, choice = nodes[max(node.parent, 0)].kind, trace[max(node.parent, 0)].choice
        if v > 0 and kind == OR and node.rank != choice:
            v = node.end
        elif v > 0 and kind == REPEAT and node.rank >= choice:
            v = nodes[node.parent].end
        else:
            if state.kept != kept:
                for k in range(DRAWS):
                    state.draws[k] = uniform(scene)
            if node.kind == OR or node.kind == REPEAT:
                state.choice = _pick(numbers, node.table, node.choices, state.draws[CHOICE])
            path[scene.nodes] = v
            scene.nodes, scene.items, v = scene.nodes + 1, scene.items + (node.kind == OBJECT), v + 1


@device
def _highest(items: Table, first: int, stop: int) -> int:
    """The last of the items with the most others below them."""
    top, most = -1, 0
    for i in range(first, stop):
        level, below = 0, items[i].support
        while below >= 0:
            level, below = level + 1, items[below].support
        if level >= most:
            top, most = i, level
    return top


@device
def _relate(scene: Record, stated: Record, a: Record, b: Record, items: Table, links: Table) -> None:
    """Turn a relation between the nodes traced by `a` and `b` into links between the objects that represent them."""
    top = _highest(items, b.first, b.stop) if stated.kind == ON else -1
    for i in range(a.first, a.stop):
        item = items[i]
        for j in range(b.first, b.stop):
            if stated.kind == ON:
                joined = j == top and item.support < 0
            else:
                joined = not (a.first <= item.support < a.stop or a.first <= item.anchor < a.stop)
                joined &= not (b.first <= items[j].support < b.stop or b.first <= items[j].anchor < b.stop)
            if joined:
                link = links[scene.links]
                link.kind, link.distance, link.sign, link.frame = stated.kind, stated.distance, 1.0, stated.frame
                link.subject, link.reference, link.soft = i, j, stated.soft and stated.kind != ON
                scene.links += 1
                if stated.kind == ON:
                    item.support, item.parent, item.tie, item.reach = j, j, ON, stated.distance


@kernel
def sort_items(items: Table) -> None:
    """Fill `order` with parents ahead of their followers, and `leads`."""
    for i in range(len(items)):
        items[i].leads, items[i].moved = False, False
    done = 0
    while done < len(items):
        for i in range(len(items)):
            parent = items[i].parent
            if not items[i].moved and (parent < 0 or items[parent].moved):
                items[i].moved, items[done].order = True, i
                done += 1
                if parent >= 0:
                    items[parent].leads = True
    for i in range(len(items)):
        items[i].moved = False


@device
def _tie(items: Table, links: Table) -> None:
    """Let objects follow their anchor, or what they must stay near, so that one move shifts a whole group."""
    for i in range(len(items)):
        item = items[i]
        if item.anchor >= 0 and item.support == items[item.anchor].support:
            item.parent, item.tie, item.reach = item.anchor, IN_FRAME, item.frame_radius
    for k in range(len(links)):
        link = links[k]
        item, other = items[link.subject], items[link.reference]
        together = item.support == other.support and (item.anchor == other.anchor or item.anchor == link.reference)
        if link.kind == NEAR and not link.soft and together and item.tie < 0:
            above = link.reference
            while above >= 0 and above != link.subject:
                above = items[above].parent
            if above < 0:
                item.parent, item.tie, item.reach = link.reference, NEAR, link.distance


@device
def arrange(
    law: Record, scene: Record, nodes: Table, stated: Table, trace: Table, path: Table, items: Table, links: Table
) -> None:
    """Make the items and links of the nodes in `path`: what stands on what, and who is in whose frame."""
    scene.items, scene.links = 0, 0
    visit = trace[0].visit + 1
    for k in range(scene.nodes):
        node, state = nodes[path[k]], trace[path[k]]
        state.first, state.visit = scene.items, visit
        if node.kind == OBJECT:
            item = items[scene.items]
            item.id, item.node, item.yaw_low, item.yaw_span = scene.items, path[k], node.yaw_low, node.yaw_span
            item.support, item.anchor, item.parent, item.tie = -1, -1, -1, FREE
            scene.items += 1
        state.stop = scene.items
    for k in range(scene.nodes - 1, -1, -1):  # Inner groups first.
        node, state = nodes[path[k]], trace[path[k]]
        for r in range(node.first_link, node.stop_link):
            a, b = trace[stated[r].subject], trace[stated[r].reference]
            # A soft `on` that fails leaves its subject off the support, for one unit of relation energy.
            fails = stated[r].soft and stated[r].kind == ON and a.draws[STAND] * (1 + math.exp(-law.relation)) >= 1
            if a.visit == visit and b.visit == visit and not fails:
                _relate(scene, stated[r], a, b, items, links)
        state.anchor = -1
        if node.radius > 0:
            for i in range(state.stop - 1, state.first - 1, -1):
                if items[i].support < 0 and items[i].anchor < 0:
                    state.anchor = i
            for i in range(state.first, state.stop):
                if items[i].anchor < 0 and i != state.anchor:
                    items[i].anchor, items[i].frame_radius = state.anchor, node.radius
        if k > 0:
            trace[node.parent].stop = max(trace[node.parent].stop, state.stop)
    for k in range(scene.links):
        if links[k].frame >= 0:
            links[k].frame = trace[links[k].frame].anchor
    _tie(items[: scene.items], links[: scene.links])
    sort_items(items[: scene.items])


@inlined
def dress(law: Record, nodes: Table, numbers: Table, trace: Table, item: Record) -> None:
    """Set the item's attributes from its node's draws, or from those of the group that shares one."""
    node = nodes[item.node]
    for k in range(4):
        attribute = node.order[k]
        source, given = node.source[attribute], node.given[attribute]
        row = item.words[given] * law.words[attribute] if given >= 0 else 0
        start, draw = nodes[source].tables[attribute] + row, trace[source].draws[attribute]
        item.words[attribute] = _pick(numbers, start, law.words[attribute], draw)
    size, shape = law.sizes + 3 * item.words[0], law.shapes + 4 * item.words[3]
    item.hx, item.hy, item.hz = numbers[size], numbers[size + 1], numbers[size + 2]
    item.solid, item.rounding, item.flat = int(numbers[shape]), numbers[shape + 1], numbers[shape + 3]
    item.corner = numbers[shape + 2] * min(item.hx, item.hy)
    item.radius = math.sqrt((item.hx - item.corner) ** 2 + (item.hy - item.corner) ** 2) + item.corner


@inlined
def room(law: Record, items: Table, item: Record) -> tuple[float, float, float, float]:
    """The centre and half sides of a rectangle that holds every valid place of the item, given its parent's."""
    half_x, half_y = (law.high_x - law.low_x) / 2, (law.high_y - law.low_y) / 2
    if item.parent >= 0:
        parent, half = items[item.parent], item.reach
        if item.tie == ON:
            return parent.x, parent.y, min(half, parent.radius), min(half, parent.radius)
        if item.tie == NEAR:
            half += max(item.hx, item.hy) + max(parent.hx, parent.hy)
        if item.support >= 0:
            half = min(half, 2 * items[item.support].radius)
        if item.support >= 0 or half * half < half_x * half_y:
            return parent.x, parent.y, half, half
    return law.low_x + half_x, law.low_y + half_y, half_x, half_y


@inlined
def drop(law: Record, items: Table, item: Record, draws: Table) -> None:
    """Put the item where its draws say in its room, and on its support."""
    x, y, half_x, half_y = room(law, items, item)
    item.x, item.y = x + half_x * (2 * draws[PLACE_X] - 1), y + half_y * (2 * draws[PLACE_Y] - 1)
    item.yaw = item.yaw_low + item.yaw_span * draws[TURN] + (items[item.anchor].yaw if item.anchor >= 0 else 0.0)
    item.cos, item.sin = math.cos(item.yaw), math.sin(item.yaw)
    item.lift = 0.0 if law.rest else -math.log(1 - draws[LIFT]) / law.ground
    item.z = item.lift + item.hz + (items[item.support].z + items[item.support].hz if item.support >= 0 else 0.0)


@kernel
def draw_views(laws: Table, scenes: Table, todo: Table) -> None:
    """Draw each scene's camera, and its lamps' offsets in [-1, 1]."""
    law = laws[0]
    for s in todo:
        scene = scenes[s]
        for k in range(3):
            scene.eye[k] = law.position[k] + law.jitter[k] * (2 * uniform(scene) - 1)
        for k in range(3 * law.lamps):
            scene.lamps[k] = 2 * uniform(scene) - 1


@kernel
def derive(laws: Table, tree: Arrays, batch: Arrays, trace: Table, todo: Table) -> None:
    """Draw a derivation from the grammar for each scene in `todo`."""
    law, (nodes, stated, numbers), (scenes, paths, all_items, links) = laws[0], tree, batch
    for s in todo:
        scene, items = scenes[s], all_items[s]
        unfold(scene, nodes, numbers, trace, paths[s], -1)
        arrange(law, scene, nodes, stated, trace, paths[s], items, links[s])
        for k in range(scene.items):
            item = items[items[k].order]
            dress(law, nodes, numbers, trace, item)
            drop(law, items, item, trace[item.node].draws)


@kernel
def arrange_one(laws: Table, tree: Arrays, batch: Arrays, trace: Table) -> None:
    """`arrange` the first scene of a batch, whose path is given."""
    arrange(laws[0], batch[0][0], tree[0], tree[1], trace, batch[1][0], batch[2][0], batch[3][0])
