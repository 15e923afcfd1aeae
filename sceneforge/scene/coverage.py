"""Which pixels a solid covers. A pixel belongs to the first solid that the ray through its centre meets."""

import math
from typing import Any

import numpy as np

from sceneforge.scene.camera import Camera, camera_axes, project, projection_rows
from sceneforge.scene.compiled import device, kernel
from sceneforge.scene.ground import hit_ground
from sceneforge.scene.lanes import ROW, WIDTH, Lanes, Vec, count, floor, lane_index, some, where
from sceneforge.scene.solids import CENTRE, COS, HALF, MISS, SIN, Floats, intersect, triple

# The columns of a view: the camera's position, a ray as CORNER + column * ACROSS + row * DOWN (its multiple is the
# depth), the image's width and height, and the projection matrix.
EYE, CORNER, ACROSS, DOWN, SIZE, MATRIX, VIEW_COLUMNS = 0, 3, 6, 9, 12, 14, 26

PACKET_WIDTH = ROW
PACKET_HEIGHT = WIDTH // PACKET_WIDTH


@kernel
def set_view(view: Floats, position: Any, target: Any, focal_px: float, width: int, height: int) -> None:
    """Fill a view from a camera's fields; `position` and `target` are tuples of floats."""
    right, down, forward = camera_axes(position, target)
    rows = projection_rows(position, target, focal_px, width, height)
    view[SIZE], view[SIZE + 1] = width, height
    for i in range(3):
        view[EYE + i], view[ACROSS + i], view[DOWN + i] = position[i], right[i] / focal_px, down[i] / focal_px
        view[CORNER + i] = forward[i] - (right[i] * width + down[i] * height) / (2 * focal_px)
        for j in range(4):
            view[MATRIX + 4 * i + j] = rows[i][j]


def view_of(camera: Camera) -> Floats:
    view = np.empty(VIEW_COLUMNS, np.float32)
    position, target = tuple(map(float, camera.position)), tuple(map(float, camera.target))
    set_view(view, position, target, float(camera.focal_px), *camera.size)
    return view


@device
def packet_pixels(left: int, top: int) -> tuple[Lanes, Lanes]:
    """The column and row of each lane's pixel centre, in the packet whose first pixel is (`left`, `top`)."""
    row = floor(lane_index() * (1 / PACKET_WIDTH))
    return lane_index() - row * PACKET_WIDTH + (left + 0.5), row + (top + 0.5)


@device
def camera_ray(view: Floats, column: Lanes, row: Lanes) -> Vec:
    return triple(view, CORNER) + triple(view, ACROSS) * column + triple(view, DOWN) * row


@device
def screen_box(solid: Floats, view: Floats) -> tuple[int, int, int, int]:
    """Left, top, right and bottom (exclusive) of a block of the image's pixels that holds the whole solid."""
    rows = (view[MATRIX : MATRIX + 4], view[MATRIX + 4 : MATRIX + 8], view[MATRIX + 8 :])
    width, height = view[SIZE], view[SIZE + 1]
    left, top, right, bottom, behind = math.inf, math.inf, -math.inf, -math.inf, 0
    for corner in range(8):
        x, y = solid[HALF] * (2 * (corner & 1) - 1), solid[HALF + 1] * ((corner & 2) - 1)
        z = solid[CENTRE + 2] + solid[HALF + 2] * ((corner & 4) // 2 - 1)
        x, y = solid[CENTRE] + x * solid[COS] - y * solid[SIN], solid[CENTRE + 1] + y * solid[COS] + x * solid[SIN]
        column, row, depth = project(rows, x, y, z)
        behind += depth < 1e-6
        left, top, right, bottom = min(left, column), min(top, row), max(right, column), max(bottom, row)
    if behind:
        return (0, 0, 0, 0) if behind == 8 else (0, 0, int(width), int(height))
    return (
        int(min(max(left, 0.0), width)),
        int(min(max(top, 0.0), height)),
        int(min(max(right + 1, 0.0), width)),
        int(min(max(bottom + 1, 0.0), height)),
    )


@device
def depth_above_ground(solid: Floats, view: Floats, sheet: Floats, ray: Vec) -> Lanes:
    """The depth at which camera rays meet the solid; `MISS` where they do not, or the ground hides it."""
    eye = triple(view, EYE)
    return intersect(solid, eye, ray, hit_ground(sheet, eye, ray))


@kernel
def visible_pixels(solids: Floats, view: Floats, sheet: Floats, index: int, enough: int) -> int:
    """How many pixels show solid `index`. Counting stops once there are `enough`."""
    left, top, right, bottom = screen_box(solids[index], view)
    eye, total = triple(view, EYE), 0
    for y in range(top, bottom, PACKET_HEIGHT):
        for x in range(left, right, PACKET_WIDTH):
            column, row = packet_pixels(x, y)
            ray = camera_ray(view, column, row)
            depth = depth_above_ground(solids[index], view, sheet, ray)
            seen = (depth < MISS) & (column < right) & (row < bottom)
            for other in range(len(solids)):
                if other != index and some(seen):
                    nearer = intersect(solids[other], eye, ray, where(seen, depth + 1, 0))
                    seen &= nearer > depth if other < index else nearer >= depth
            total += count(seen)
            if total >= enough:
                return total
    return total
