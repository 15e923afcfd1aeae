"""Adding, removing and moving objects in a photo held in memory."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from sceneforge.errors import SceneforgeError
from sceneforge.nets import fold_batch_norms, load_weights, shipped_weights
from sceneforge.nets.weight_files import files_by_kind
from sceneforge.photo.image_generator import ImageConfig, ImageGenerator
from sceneforge.photo.labels import OUTSIDE, Box, Mask, Pixels, Thing, checked_labels
from sceneforge.photo.layout_generator import LayoutConfig, LayoutGenerator
from sceneforge.photo.segmenter import Segmenter, load_segmenter
from sceneforge.photo.steps import Add, Move, Step, check_step, parse_steps
from sceneforge.photo.styles import Style, color_grid, mean_color
from sceneforge.photo.texture import borrow_texture
from sceneforge.photo.windows import Window, margin, resized, surroundings

_SHADOW = 0.7
KINDS = ("layout", "image", "segmenter")
Weights = Path | str | Iterable[Path | str] | None
"""Weight files, or folders that hold `KIND.safetensors` directly or one level down."""


@dataclass(frozen=True)
class Painted:
    """An edited photo, (H, W, 3), and its label map, (H, W)."""

    photo: Pixels
    labels: Pixels


class Painter:
    """The two generators, and a segmenter that loads when a photo first comes without labels."""

    def __init__(
        self, layout: LayoutGenerator, image: ImageGenerator, segmenter: Segmenter | Path | None = None
    ) -> None:
        if layout.config.classes != image.config.classes:
            raise SceneforgeError("the layout and image generators know different classes; give --weights for both")
        self.layout, self.image, self.classes, self._segmenter = layout, image, layout.config.classes, segmenter

    @classmethod
    def load(cls, weights: Weights = None, device: str | None = None) -> "Painter":
        """Each network comes from `weights` if it is there, and is the shipped one otherwise."""
        files = find_weights(weights)
        layout = load_weights("layout", LayoutConfig, LayoutGenerator, files["layout"], device)
        return cls(fold_batch_norms(layout), load_image_generator(files["image"], device), files["segmenter"])

    @cached_property
    def segmenter(self) -> Segmenter:
        source = self._segmenter
        found = source if isinstance(source, Segmenter) else load_segmenter(source, str(self.layout.veto.device))
        if found.config.classes.names != self.classes.names:
            raise SceneforgeError(
                "the segmenter knows other classes than the generators; give --labels or its --weights"
            )
        return found

    def segment(self, photo: Pixels) -> Pixels:
        """The photo's label map: ids into `classes.names`."""
        return self.segmenter.segment(_checked_photo(photo))

    def paint(
        self, photo: Pixels, steps: str | Step | Iterable[str | Step], labels: NDArray[Any] | None = None
    ) -> Painted:
        """Apply the steps in order to a copy. Nothing changes beyond `windows.margin` of a step's boxes."""
        photo, parsed = _checked_photo(photo), parse_steps(steps)
        for step in parsed:
            check_step(step, photo.shape, self.classes)
        ids = self.segment(photo) if labels is None else checked_labels(labels, self.classes, "labels", photo.shape)
        canvas = Painted(photo.copy(), ids)
        for step in parsed:
            if isinstance(step, Add):
                label = self.classes.movable_id(step.name)
                outline = self.layout.outline(canvas.labels, step.box, label)
                outline, style = self.image.appearance(canvas.photo, Thing(label, step.box, outline), step.color)
                self._add(canvas, step.box, label, outline, style)
            elif isinstance(step, Move):
                self._move(canvas, step)
            else:
                self._remove(canvas, step.box)
        return canvas

    def _add(self, canvas: Painted, box: Box, label: int, outline: Mask, style: Style | None) -> None:
        """Only the object, its rim and its shadow are painted: the rest of the box stays the photo's own."""
        canvas.labels[box.slices][outline] = label
        window = Window.around(box, canvas.labels.shape, self.image.config.body.framing)
        core = window.mask(box, outline)
        hole = surroundings(window, core)
        _cast_shadow(canvas.photo, box, outline)
        painted = self.image.fill(window, canvas.photo, canvas.labels, hole, core, style)
        _blend(canvas.photo, window, painted, _fading(core, hole))

    def _remove(self, canvas: Painted, box: Box) -> None:
        reach = box.grown(*margin(box)).clipped(canvas.labels.shape)
        window = Window.around(reach, canvas.labels.shape, self.image.config.body.framing)
        core, hole = window.mask(box), window.mask(reach)
        replaced = core[window.local(reach)] | self.classes.is_movable[canvas.labels[reach.slices]]
        np.copyto(canvas.labels[reach.slices], self.layout.background(canvas.labels, reach), where=replaced)
        painted = self.image.fill(window, canvas.photo, canvas.labels, hole, np.zeros_like(hole))
        alpha = _fading(core, hole)
        _blend(canvas.photo, window, painted, alpha)
        painted[window.local(reach)] = borrow_texture(canvas.photo, canvas.labels, reach, self.classes.is_movable)
        _blend(canvas.photo, window, painted, alpha)

    def _move(self, canvas: Painted, step: Move) -> None:
        """The object keeps its own pixels; the generator paints its new rim and shadow."""
        box, target = step.box, step.target
        counts = np.bincount(canvas.labels[box.slices].ravel(), minlength=OUTSIDE + 1) * self.classes.is_movable
        if counts.max() < 0.05 * box.width * box.height:
            wanted = ", ".join(self.classes.movable)
            raise SceneforgeError(f"{step.origin}{str(step)!r}: the label map has no {wanted} in box {box}")
        label = int(counts.argmax())
        own, pixels = ndimage.binary_fill_holes(canvas.labels[box.slices] == label), canvas.photo[box.slices].copy()
        coverage = resized(own.astype(np.float32), target.width, target.height)
        styles = self.image.config.styles
        style = mean_color(pixels, own) if styles is None else color_grid(pixels, own, styles.grid)
        self._remove(canvas, box)
        self._add(canvas, target, label, coverage >= min(0.5, coverage.max()), style)
        # The outline's last pixel holds some of the old background, so the copy fades just inside it.
        soft = cv2.GaussianBlur(coverage, (0, 0), max(0.7, min(target.width, target.height) / 100))
        sprite = resized(pixels, target.width, target.height, cv2.INTER_CUBIC)
        _blend(canvas.photo, Window(target, target, 0), sprite, (2 * soft - 1).clip(0, 1))


def load_image_generator(weights: Path | str | None = None, device: str | None = None) -> ImageGenerator:
    return fold_batch_norms(load_weights("image", ImageConfig, ImageGenerator, weights, device))


def find_weights(weights: Weights) -> dict[str, Path]:
    """The file of each of the three networks."""
    given = files_by_kind([weights] if isinstance(weights, str | Path) else weights or (), KINDS)
    return {kind: given.get(kind, shipped_weights(kind)) for kind in KINDS}


def _checked_photo(photo: Pixels) -> Pixels:
    photo = np.asarray(photo)
    if photo.dtype != np.uint8 or photo.ndim != 3 or photo.shape[2] != 3 or not photo.size:
        raise SceneforgeError(f"a photo is an (H, W, 3) array of uint8, not {photo.dtype} {photo.shape}")
    return np.ascontiguousarray(photo)


def _cast_shadow(photo: Pixels, box: Box, outline: Mask) -> None:
    """Darken the ground under an object's lowest parts, fading out within the margin."""
    (dx, dy), feet = margin(box), outline.copy()
    feet[: box.height - box.height // 4 - 1] = False
    if not feet.any():
        return
    window = Window(box, box.grown(dx, dy), 0)
    ground = np.zeros((window.extent.height, window.extent.width), np.float32)
    hull = cv2.convexHull(cv2.findNonZero(window.mask(box, feet).view(np.uint8)))
    cv2.fillConvexPoly(ground, hull + np.array([0, dy // 4], np.int32), _SHADOW)
    soft = cv2.blur(cv2.blur(ground, (dx | 1, dy // 2 | 1)), (dx | 1, dy // 2 | 1))
    _blend(photo, window, np.zeros((*ground.shape, 3), np.uint8), soft)


def _fading(core: Mask, hole: Mask) -> NDArray[Any]:
    """1 on `core`, falling smoothly to 0 at the edge of `hole`."""
    beyond, within = (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 3).clip(0, 1e6) for mask in (~core, hole))
    share = within / (within + beyond)
    return share * share * (3 - 2 * share)


def _blend(photo: Pixels, window: Window, painted: Pixels, alpha: NDArray[Any]) -> None:
    """Mix the window's `painted` pixels into the photo; where `alpha` is 0 it keeps its exact values."""
    reach = window.extent.clipped(photo.shape)
    weights = np.ascontiguousarray(alpha[window.local(reach)], np.float32)
    mixed = cv2.blendLinear(painted[window.local(reach)], photo[reach.slices], weights, 1 - weights)
    cv2.copyTo(mixed, (weights > 0).view(np.uint8), photo[reach.slices])
