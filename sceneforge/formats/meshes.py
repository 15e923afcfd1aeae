"""Triangle meshes of the analytic solids and of the ground."""

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.look import Ground
from sceneforge.scene.vocabulary import Shape

Array = NDArray[np.float64]
Mesh = tuple[Array, Array, NDArray[np.intp]]  # Vertices, their unit normals, and anticlockwise triangles.

_STEPS = 12  # In a quarter of a turn.
_SHARPEST = 1e-3
_ENDLESS = 100.0


def _grid_triangles(rows: int, columns: int) -> NDArray[np.intp]:
    index = np.arange(rows * columns).reshape(rows, columns)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, 1:], index[1:, :-1]
    return np.stack([a, b, c, a, c, d], axis=-1).reshape(-1, 3)


def solid_mesh(shape: Shape, half_extents: tuple[float, float, float]) -> Mesh:
    """A closed mesh round the origin. Every solid is a core (a box, a cylinder or a point) grown by a ball."""
    radius = 1.0 if shape.solid == "ellipsoid" else max(shape.rounding, _SHARPEST)
    quarter = np.linspace(0, np.pi / 2, _STEPS + 1)
    azimuth = np.concatenate([quarter + turn * np.pi / 2 for turn in range(4)] + [quarter[:1]])
    corner = np.append(np.repeat(np.arange(4), _STEPS + 1), 0) * np.pi / 2 + np.pi / 4
    outline = np.stack([np.cos(azimuth), np.sin(azimuth)], axis=-1)
    core = np.sign(np.stack([np.cos(corner), np.sin(corner)], axis=-1)) if shape.solid == "box" else outline
    # Rings from the bottom's centre to the top's.
    elevation = np.concatenate([[-np.pi / 2], quarter - np.pi / 2, quarter, [np.pi / 2]])[:, None, None]
    level = np.repeat([-1.0, 1.0], _STEPS + 2)[:, None, None]
    reach = np.pad(np.ones(2 * _STEPS + 2), 1)[:, None, None]
    column = np.ones((len(azimuth), 1))
    normals = np.concatenate([np.cos(elevation) * outline, np.sin(elevation) * column], axis=-1).reshape(-1, 3)
    cores = np.concatenate([reach * core, level * column], axis=-1).reshape(-1, 3)
    points = (cores * (1 - radius) + normals * radius).round(9) + 0.0
    points, first, merged = np.unique(points, axis=0, return_index=True, return_inverse=True)
    triangles = merged.ravel()[_grid_triangles(len(elevation), len(azimuth))]
    triangles = triangles[(triangles != np.roll(triangles, 1, axis=1)).all(axis=1)]
    normals = normals[first] / half_extents
    return points * half_extents, normals / np.linalg.norm(normals, axis=1, keepdims=True), triangles


def ground_mesh(ground: Ground) -> Mesh:
    """The backdrop's sheet, or a large square for an endless floor."""
    backdrop = ground.backdrop
    profile = np.array(backdrop.profile if backdrop else [(-_ENDLESS, 0), (_ENDLESS, 0)], np.float64)
    heading, span = (backdrop.heading_rad, backdrop.span) if backdrop else (0.0, (-_ENDLESS, _ENDLESS))
    ahead, up = np.array([np.cos(heading), np.sin(heading), 0]), np.array([0.0, 0.0, 1.0])
    across = np.cross(up, ahead)
    points = np.concatenate([profile @ [ahead, up] + side * across for side in span])
    normals = np.tile(np.cross(np.gradient(profile, axis=0) @ [ahead, up], across), (2, 1))
    return points, normals / np.linalg.norm(normals, axis=1, keepdims=True), _grid_triangles(2, len(profile))
