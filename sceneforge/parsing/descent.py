"""Robust Gauss-Newton on a scene's continuous parameters.

Derivatives are finite differences of small, rough renders. The residual may come from a better render, and it alone
decides where the descent ends. Objects are local, so one render gives a derivative for all of them at once, and a
Jacobian costs at most 19 renders however many objects there are.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from sceneforge.parsing.moves import AZIMUTH, LAMPS, Step, moved, no_step, objects_start, orbit_of
from sceneforge.parsing.sums import mean_square, products
from sceneforge.parsing.views import SKETCH, STUDY, View, crop
from sceneforge.parsing.world import yaw_folds
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.solids import Floats

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterable[Any]]

# Parameters are counted in probes, the lengths of their finite differences. A camera's move changes the image so little
# that its probes must be long, and to both sides, to rise above the light cache's own graininess.
_CAMERA_PROBES = (0.2, 0.03, 0.025)
_LAMP_PROBE, _PIXEL_PROBE, _YAW_PROBE = 0.016, 0.4, 0.1  # A lamp's is in camera distances.
_LONGEST_CAMERA_STEP, _LONGEST_LAMP_STEP, _LONGEST_OBJECT_STEP = 2.0, 4.0, 4.0
_CAMERA_SPREAD, _LAMP_SPREAD, _LAMP_RANGE = 0.03, 0.06, 0.3
_PRIOR_WEIGHT = 3.0  # A render's errors are far from independent, so the priors must count for more.
_DAMPING = 1.0
_GLINT_ERROR = 0.12  # Of the squared change under a lamp's probe. A glint's change is large, and far from linear.
_BOOST, _MOST_BOOST = 1.7, 4.0
_SMOOTH_REACH = 1 / 40  # In image widths.


class Linearisation:
    """How the image in `view` changes round `graph`, with each parameter from `first` on; `LAMPS` means those alone."""

    def __init__(self, view: View, graph: ParseGraph, nominal: Camera, each: Mapper, first: int) -> None:
        quality = STUDY if first == AZIMUTH else SKETCH  # The azimuth shows in the faintest cues.
        self.view, self.nominal, self.start = view, nominal, objects_start(graph)
        self.distance = math.dist(nominal.position, nominal.target)
        self.probes = np.concatenate(
            [
                _CAMERA_PROBES,
                np.full(self.start - LAMPS, _LAMP_PROBE * self.distance),
                np.tile([_PIXEL_PROBE / view.size[0], _PIXEL_PROBE / view.size[0], _YAW_PROBE], len(graph.objects)),
            ]
        )
        self.shared, slots = np.arange(first, self.start), np.arange(len(self.probes))
        steps = [self.probes * (slots == slot) for slot in self.shared]
        self.regions: list[NDArray[np.intp]] = []
        if graph.objects and first < LAMPS:
            free = np.append(np.zeros(self.start, bool), _free_parts(graph))
            steps += [self.probes * (free & (slots % 3 == part)) for part in range(3)]
            self.regions = _regions(view, graph)
        two_sided = LAMPS - first
        scenes = [graph, *(moved(graph, step) for step in steps), *(moved(graph, -step) for step in steps[:two_sided])]
        renders = np.stack(list(each(lambda scene: view.render(scene, quality), scenes)))
        self.render, slopes, backward = renders[0], renders[1 : 1 + len(steps)], renders[1 + len(steps) :]
        slopes[:two_sided] = (slopes[:two_sided] - backward) / 2
        slopes[two_sided:] -= self.render
        self.slopes = slopes.reshape(len(steps), view.size[0] * view.size[1], 3)
        lamps = slopes[two_sided : len(self.shared)]
        self.variance = view.variance(0.05) + _GLINT_ERROR * sum(map(mean_square, lamps))
        self.last = self.boost = np.zeros(len(self.probes))
        self.blocks = [self.slopes.take(region, axis=1).reshape(len(steps), -1) for region in self.regions]

    def step(self, graph: ParseGraph, residual: Floats, tolerance: float, discount: float) -> tuple[ParseGraph, float]:
        """The next scene, and the largest change in probes.

        Errors beyond `tolerance` times the usual count for little. The smooth part of the residual, where a renderer
        is off by a level over thousands of pixels, loses the share `discount` of its weight.
        """
        roots = (self.variance + mean_square(residual) / tolerance**2) ** -0.5
        roots, count = cv2.merge([roots] * 3), len(self.shared)
        errors, slopes = residual.reshape(-1, 3), self.slopes[:count]
        weighted = _weighted(slopes.reshape(count, *roots.shape), roots, discount).reshape(slopes.shape)
        weights = np.square(roots).reshape(-1, 3)
        normal, pull = np.zeros((len(self.probes),) * 2), np.zeros(len(self.probes))
        normal[np.ix_(self.shared, self.shared)] = products(weighted, slopes)
        pull[self.shared] = products(weighted, errors[None])[:, 0]
        for index, (region, block) in enumerate(zip(self.regions, self.blocks, strict=True)):
            own, mine = self.start + 3 * index + np.arange(3), block[count:] * weights[region].ravel()
            normal[np.ix_(own, np.append(self.shared, own))] = products(mine, block)
            normal[np.ix_(self.shared, own)] = products(weighted.take(region, axis=1), block[count:])
            pull[own] = products(mine, errors[None, region])[:, 0]
        offsets, spreads = self._from_nominal(graph)
        stiffness = np.full(len(pull), _DAMPING)
        stiffness[self.shared] = _PRIOR_WEIGHT * (self.probes[: self.start] / spreads)[self.shared] ** 2
        pull[self.shared] -= (stiffness * offsets / self.probes)[self.shared]
        change: Any = np.linalg.solve(normal + np.diag(stiffness), pull)
        # Noise in the derivatives shortens every step, so a parameter that keeps its direction speeds up.
        self.boost = np.where(change * self.last > 0, np.minimum(self.boost * _BOOST, _MOST_BOOST), 1)
        self.last, change = change, change * self.boost
        change[:LAMPS] = change[:LAMPS].clip(-_LONGEST_CAMERA_STEP, _LONGEST_CAMERA_STEP)
        change[LAMPS : self.start] = _limited(change[LAMPS : self.start], _LONGEST_LAMP_STEP)
        change[self.start :] = _limited(change[self.start :], _LONGEST_OBJECT_STEP)
        step, lamps, reach = change * self.probes, slice(LAMPS, self.start), _LAMP_RANGE * self.distance
        step[lamps] = (offsets[lamps] + step[lamps]).clip(-reach, reach) - offsets[lamps]
        change[:LAMPS] *= (20, 4, 4)  # On a par with the others' short probes.
        return moved(graph, step), float(abs(change).max())

    def _from_nominal(self, graph: ParseGraph) -> tuple[Step, Step]:
        """How far the camera and the lamps are from their nominal places, and how far they usually are."""
        offsets = no_step(graph)
        offsets[:LAMPS] = orbit_of(graph.camera) - orbit_of(self.nominal)
        offsets[AZIMUTH] = math.remainder(offsets[AZIMUTH], math.tau)
        lamps = graph.lamp_positions()
        offsets[LAMPS : self.start] = np.ravel([np.subtract(lamps[n], graph.look.lamps[n].position) for n in lamps])
        return offsets, np.where(np.arange(self.start) < LAMPS, _CAMERA_SPREAD, _LAMP_SPREAD * self.distance)


def _weighted(layers: Floats, roots: Floats, discount: float) -> Floats:
    """Images times the pixels' weights, the squares of `roots`, less the share `discount` of their smooth part."""
    weighted, side = layers * roots, 2 * round(roots.shape[1] * _SMOOTH_REACH) + 1
    for layer in weighted:
        layer -= discount * cv2.blur(layer, (side, side))
        layer *= roots
    return weighted


def _limited(changes: Step, longest: float) -> Step:
    """Each triple of changes, shortened if need be without turning it."""
    triples = changes.reshape(-1, 3)
    return (triples / np.maximum(abs(triples).max(axis=1, keepdims=True) / longest, 1)).ravel()


def _free_parts(graph: ParseGraph) -> list[bool]:
    return [free for item in graph.objects for free in (True, True, yaw_folds(item, graph.vocabulary) > 0)]


def _regions(view: View, graph: ParseGraph) -> list[NDArray[np.intp]]:
    """The pixels that each object answers for: its own and a rim. An edge between two belongs to the nearer."""
    order = np.argsort(-graph.camera.project([item.position for item in graph.objects])[:, 2])
    ranks = np.append(0, np.argsort(order) + 1).astype(np.uint16)
    owners = cv2.dilate(ranks[view.labels(graph).mask], np.ones((3, 3), np.uint8))
    owners = np.where(owners, owners, cv2.dilate(owners, np.ones((5, 5), np.uint8))).ravel()
    return [np.flatnonzero(owners == rank) for rank in ranks[1:]]


def polish(view: View, graph: ParseGraph, index: int, rounds: int) -> ParseGraph:
    """Fit one object's place and yaw in a window round it, all else staying as it is."""
    if not (window := view.window(graph, [graph.objects[index]], 1.9)):
        return graph
    slots = objects_start(graph) + 3 * index + np.arange(3 if yaw_folds(graph.objects[index], graph.vocabulary) else 2)
    probes = np.zeros((len(slots), len(no_step(graph))))
    probes[range(len(slots)), slots] = (0.7 / view.size[0], 0.7 / view.size[0], _YAW_PROBE)[: len(slots)]
    variance = view.variance(0.25)[crop(window)]
    for _ in range(rounds):
        render = view.render(graph, SKETCH, window)
        slopes = np.stack([(view.render(moved(graph, probe), SKETCH, window) - render).ravel() for probe in probes])
        residual = view.target[crop(window)] - render
        weighted = slopes / (variance + mean_square(residual) / 9).repeat(3)
        change = np.linalg.solve(
            products(weighted, slopes) + np.eye(len(slots)), products(weighted, residual[None])[:, 0]
        )
        graph = moved(graph, (1.3 * change).clip(-3, 3) @ probes)
        if abs(change).max() < 0.15:
            break
        probes *= -1  # Differences from alternate sides, whose biases cancel.
    return graph
