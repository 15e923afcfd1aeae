"""Compiled: each energy term, and how far each hard requirement is from holding. A fault is 0 where it holds."""

import math

from sceneforge.grammar.records import Record, Table, call_term
from sceneforge.scene.camera import project
from sceneforge.scene.compiled import device, inlined
from sceneforge.scene.coverage import MATRIX, screen_box, set_view, visible_pixels
from sceneforge.scene.footprints import gap, penetration
from sceneforge.scene.relations import ON, shortfall
from sceneforge.scene.solids import set_solid

OUTSIDE = 20.0  # The camera energy of a centre that lies a whole image outside the view.


@device
def aim(law: Record, scene: Record, view: Table) -> None:
    """Fill the view of the scene's camera."""
    eye, target = scene.eye, law.target
    set_view(view, (eye[0], eye[1], eye[2]), (target[0], target[1], target[2]), law.focal_px, law.width, law.height)


@inlined
def camera_energy(law: Record, view: Table, item: Record) -> float:
    """Minus the log of the location density where the item's centre appears. It keeps rising outside the image."""
    rows = (view[MATRIX : MATRIX + 4], view[MATRIX + 4 : MATRIX + 8], view[MATRIX + 8 :])
    column, row, depth = project(rows, item.x, item.y, item.z)
    if depth <= 0:
        return OUTSIDE
    u, v = column / law.width, row / law.height
    inside_u, inside_v = min(max(u, 0.0), 1.0), min(max(v, 0.0), 1.0)
    energy = OUTSIDE * min(abs(u - inside_u) + abs(v - inside_v), 1.0)
    if law.rows:
        u, v = inside_u * (law.columns - 1), inside_v * (law.rows - 1)
        j, i, grid = min(int(u), law.columns - 2), min(int(v), law.rows - 2), law.log_density
        upper = grid[i, j] + (u - j) * (grid[i, j + 1] - grid[i, j])
        lower = grid[i + 1, j] + (u - j) * (grid[i + 1, j + 1] - grid[i + 1, j])
        energy -= upper + (v - i) * (lower - upper)
    return energy


@device
def link_fault(law: Record, items: Table, link: Record) -> float:
    """A hard relation's fault, which is also a soft one's energy."""
    x, y = (items[link.frame].cos, items[link.frame].sin) if link.frame >= 0 else (law.right_x, law.right_y)
    a, b = items[link.subject], items[link.reference]
    fault = max(link.sign * shortfall(link.kind, link.distance, a, b, x, y), 0.0)
    return fault + law.unit if link.kind == ON and a.support != link.reference else fault


@inlined
def energy(law: Record, items: Table, links: Table) -> float:
    """The weighted sum of all terms, from each item's stored camera energy."""
    total = 0.0
    for i in range(len(items)):
        total += law.camera * items[i].sight + law.ground * abs(items[i].lift)
    for k in range(len(links)):
        if links[k].soft:
            total += law.relation * link_fault(law, items, links[k])
    for k in range(law.terms):
        total += law.weights[k] * call_term(law.addresses[k], items)
    return total


@inlined
def own_faults(law: Record, items: Table, item: Record) -> tuple[float, float]:
    """How far the item lies outside the region, and outside its group's frame."""
    region, frame = 0.0, 0.0
    if item.support < 0:
        region = max(max(law.low_x - item.x, item.x - law.high_x), 0.0)
        region += max(max(law.low_y - item.y, item.y - law.high_y), 0.0)
    if item.anchor >= 0:
        x, y = item.x - items[item.anchor].x, item.y - items[item.anchor].y
        frame = max(math.sqrt(x * x + y * y) - item.frame_radius, 0.0)
    return region, frame


@inlined
def pair_faults(law: Record, a: Record, b: Record) -> tuple[float, float, float]:
    """The faults of margin, gap and collision."""
    x, y, reach = a.x - b.x, a.y - b.y, a.radius + b.radius + law.gap
    margin, beside = 0.0, a.support == b.support
    if beside:
        offset = min(abs(x * law.right_x + y * law.right_y), abs(x * law.right_y - y * law.right_x))
        margin = max(law.margin - offset, 0.0)
    if x * x + y * y >= reach * reach:
        return margin, 0.0, 0.0
    closeness = max(law.gap - gap(a, b), 0.0) if beside and law.gap > 0 else 0.0
    return margin, closeness, max(penetration(a, b) - law.overlap, 0.0)


@inlined
def local_fault(law: Record, items: Table, links: Table, count: int, limit: float) -> float:
    """The sum of the faults of the first `count` queued items, visibility aside. It stops once past `limit`."""
    total = 0.0
    for k in range(count):
        i = items[k].queue
        region, frame = own_faults(law, items, items[i])
        total += region + frame
        for j in range(len(items)):
            if total > limit:
                return total
            if j != i and not items[j].absent:
                margin, closeness, collision = pair_faults(law, items[i], items[j])
                total += margin + closeness + collision
    for k in range(len(links)):
        a, b = items[links[k].subject], items[links[k].reference]
        if (a.moved or b.moved) and not (links[k].soft or a.absent or b.absent or total > limit):
            total += link_fault(law, items, links[k])
    return total


@device
def show(solid: Table, view: Table, item: Record) -> None:
    """Fill a row of solids from the item, and note the item's box in the image."""
    set_solid(solid, item.solid, item.rounding, item.x, item.y, item.z, item.hx, item.hy, item.hz, item.yaw)
    item.box[0], item.box[1], item.box[2], item.box[3] = screen_box(solid, view)


@device
def boxes_meet(a: Record, b: Record) -> bool:
    return a.box[0] < b.box[2] and b.box[0] < a.box[2] and a.box[1] < b.box[3] and b.box[1] < a.box[3]


@device
def hidden_share(law: Record, items: Table, solids: Table, view: Table, i: int) -> float:
    """The share of its required pixels that item i lacks. `show` has filled the first half of `solids`."""
    spare, count, index = solids[len(items) :], 0, 0
    for j in range(len(items)):
        if j == i or boxes_meet(items[i], items[j]):
            index = count if j == i else index
            for column in range(solids.shape[1]):
                spare[count, column] = solids[j, column]
            count += 1
    return max(1 - visible_pixels(spare[:count], view, law.sheet, index, law.pixels) / law.pixels, 0.0)
