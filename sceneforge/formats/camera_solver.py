"""CLEVR stores neither camera nor image size: recover both from `pixel_coords`, for all scenes of a file at once.

The unknowns of a scene are (x, y, z, width, height). Depths are exact and pixels are rounded, so three objects fix
the position almost exactly but the size only to about a pixel; scenes of one size therefore pool their estimates.
"""

from collections.abc import Sequence
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.camera import Camera, project, projection_rows
from sceneforge.scene.compiled import kernel

Array = NDArray[np.float64]
Sighting = tuple[float, ...]  # An object's x, y and z, then its column, row and depth.

GENERATOR_SIZE = (320, 240)  # The official generator's default.
_MOST_OBJECTS = 10
_BATCH = 4096
_NOISE = np.array([0.3, 0.3, 1e-4])  # Of a column, a row and a depth.
_TOLERANCE = np.array([1.6, 1.6, 0.02])
_PRIOR_SPREAD = np.array([1.0, 1.0, 1.0, 1e4, 1e4])
_POSITION, _POSITION_AND_SIZE = 3, 5
_MOST_SIZES = 16


@kernel
def _project_all(unknowns: Array, sightings: Array, target: tuple[float, ...], focal: float, out: Array) -> None:
    for i in range(len(unknowns)):
        width, height = unknowns[i, 3], unknowns[i, 4]
        position = (unknowns[i, 0], unknowns[i, 1], unknowns[i, 2])
        rows = projection_rows(position, target, focal * max(width, height), width, height)  # Blender's sensor fit.
        for j in range(sightings.shape[1]):
            x, y, z = sightings[i, j, 0], sightings[i, j, 1], sightings[i, j, 2]
            out[i, j, 0], out[i, j, 1], out[i, j, 2] = project(rows, x, y, z)


def _errors(unknowns: Array, sightings: Array, nominal: Camera) -> Array:
    """Projected minus recorded (scenes, objects, 3); zero in the rows that pad a scene, which hold NaN."""
    out = np.empty((*sightings.shape[:2], 3))
    _project_all(unknowns, sightings, nominal.target, nominal.focal, out)
    out -= sightings[..., 3:]
    out[np.isnan(sightings[..., 0])] = 0
    return out


def _fit(sightings: Array, size: tuple[int, int], free: int, nominal: Camera) -> Array:
    """Gauss-Newton on the first `free` unknowns. A weak pull to the nominal camera settles what is left open."""
    start = np.array([*nominal.position, *size], np.float64)
    unknowns = np.tile(start, (len(sightings), 1))
    prior = _PRIOR_SPREAD[:free] ** -2.0
    for first in range(0, len(sightings), _BATCH):
        moving = np.arange(first, min(first + _BATCH, len(sightings)))
        for iteration in range(30):
            now, seen = unknowns[moving], sightings[moving]
            nudged = np.stack([_errors(now + 1e-6 * axis, seen, nominal) for axis in np.eye(5)[:free]], axis=1)
            error = _errors(now, seen, nominal)
            noise = _NOISE if iteration > 1 else _NOISE * [1, 1, 100]  # Trust the depths once the camera is near.
            slope = ((nudged - error[:, None]) / (1e-6 * noise)).reshape(len(now), free, -1)
            normal = slope @ slope.transpose(0, 2, 1)
            normal = normal * (1 + 1e-12 * np.eye(free)) + np.diag(prior)
            pull = slope @ (error / noise).reshape(len(now), -1, 1) + ((now - start)[:, :free] * prior)[..., None]
            step = np.nan_to_num(np.linalg.solve(normal, pull)[..., 0])
            step /= np.maximum(1, np.abs(step[:, :3]).max(axis=1, keepdims=True) / 3)
            unknowns[moving, :free] -= step
            if iteration > 1 and not len(moving := moving[np.abs(step).max(axis=1) > 1e-3]):
                break
    return unknowns


def _agrees(unknowns: Array, sightings: Array, nominal: Camera) -> NDArray[np.bool_]:
    return np.asarray((np.abs(_errors(unknowns, sightings, nominal)) <= _TOLERANCE).all(axis=-1))


def _cost(unknowns: Array, sightings: Array, nominal: Camera) -> Array:
    """Each scene's misfit plus its camera's distance from the nominal one; infinite where an object disagrees."""
    misfit = np.square(_errors(unknowns, sightings, nominal) / _NOISE).sum(axis=(1, 2))
    cost = misfit + np.square(unknowns[:, :3] - nominal.position).sum(axis=1)
    return np.where(_agrees(unknowns, sightings, nominal).all(axis=1), cost, np.inf)


def _commonest_size(sightings: Array, nominal: Camera) -> tuple[int, int] | None:
    """The whole-pixel size of the first scenes that some camera explains."""
    unknowns = _fit(sightings, nominal.size, _POSITION_AND_SIZE, nominal)
    explained = _agrees(unknowns, sightings, nominal).all(axis=1) & (unknowns[:, 3:] >= 1).all(axis=1)
    if not explained.any():
        return None
    sizes = unknowns[explained, 3:]
    alike = (np.abs(sizes - sizes[0]) < 4).all(axis=1)
    width, height = np.median(sizes[alike], axis=0).round().astype(int).tolist()
    sample = sightings[explained][alike][:32]

    def misfit(size: tuple[int, int]) -> float:
        """Rounding errs by half a pixel at most. Among the sizes that keep to that, people choose round ones."""
        error = np.abs(_errors(_fit(sample, size, _POSITION, nominal), sample, nominal)[..., :2])
        roundness = sum(side % step == 0 for side in size for step in (2, 4, 8, 10))
        return float(np.square((error - 0.52).clip(0)).sum() * 100 + np.square(error).mean() - 0.1 * roundness)

    return min(product(range(max(width - 1, 1), width + 2), range(max(height - 1, 1), height + 2)), key=misfit)


def _without_outliers(sightings: Array, sizes: Sequence[tuple[int, int]], nominal: Camera) -> Array | None:
    """The camera that most objects of one scene agree on: someone who moves an object leaves its old pixel_coords."""
    sightings = sightings[~np.isnan(sightings[:, 0])]
    if len(sightings) < 3:
        return None
    pairs = sightings[np.array(list(combinations(range(len(sightings)), 2)))]
    tries = np.concatenate([_fit(pairs, size, _POSITION, nominal) for size in sizes])
    votes = _agrees(tries, np.tile(sightings, (len(tries), 1, 1)), nominal)
    best = votes.sum(axis=1).argmax()
    if 2 * votes[best].sum() <= len(sightings):
        return None
    width, height = tries[best, 3:]
    return _fit(sightings[votes[best]][None], (width, height), _POSITION, nominal)[0]


def solve_cameras(scenes: Sequence[Sequence[Sighting]], nominal: Camera) -> list[Camera | None]:
    """For each scene the camera, with `nominal`'s target and lens, that explains its sightings; None if none does.

    After the first scene without a camera the rest are not searched for outliers, as the caller stops there.
    """
    counts = np.array([min(len(scene), _MOST_OBJECTS) for scene in scenes])
    sightings = np.full((len(scenes), max(counts.max(), 1), 6), np.nan)
    flat = [sighting for scene in scenes for sighting in scene[:_MOST_OBJECTS]]
    sightings[np.arange(sightings.shape[1]) < counts[:, None]] = np.array(flat).reshape(-1, 6)
    solved = np.full((len(scenes), 5), np.nan)

    def settle(which: NDArray[np.intp], sizes: Sequence[tuple[int, int]]) -> None:
        seen, best = sightings[which], np.full(len(which), np.inf)
        for size in sizes:
            unknowns = _fit(seen, size, _POSITION, nominal)
            cost = _cost(unknowns, seen, nominal)
            solved[which[cost < best]] = unknowns[cost < best]
            best = np.minimum(best, cost)

    def unsolved(objects: int) -> NDArray[np.intp]:
        return np.flatnonzero(np.isnan(solved[:, 0]) & (counts >= objects))

    sizes: list[tuple[int, int]] = []
    while len(left := unsolved(3)) and len(sizes) < _MOST_SIZES:
        size = _commonest_size(sightings[left[:256]], nominal)
        if size is None or size in sizes:
            break
        sizes.append(size)
        settle(left, [size])
    usual = [nominal.size, GENERATOR_SIZE]
    settle(unsolved(0), sizes or usual)
    settle(unsolved(0), usual)
    for index in unsolved(0):
        if (found := _without_outliers(sightings[index], sizes + usual, nominal)) is None:
            break
        solved[index] = found
    return [
        None if np.isnan(x) else Camera((x, y, z), nominal.target, (int(w), int(h)), nominal.focal * max(1, h / w))
        for x, y, z, w, h in solved.tolist()
    ]
