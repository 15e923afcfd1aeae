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
from sceneforge.photo.compositing import blend, cast_shadow, fading, matte
from sceneforge.photo.image_generator import ImageConfig, ImageGenerator
from sceneforge.photo.labels import OUTSIDE, Box, Pixels, Thing, checked_labels
from sceneforge.photo.layout_generator import LayoutConfig, LayoutGenerator
from sceneforge.photo.segmenter import Segmenter, load_segmenter
from sceneforge.photo.steps import Add, Move, Step, check_step, parse_steps
from sceneforge.photo.texture import borrow_texture
from sceneforge.photo.windows import Window, margin, resized, surroundings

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
                self._add(canvas, step)
            elif isinstance(step, Move):
                self._move(canvas, step)
            else:
                self._remove(canvas, step.box)
        if _is_grey(photo) and not any(isinstance(step, Add) and step.color for step in parsed):
            canvas.photo[:] = cv2.cvtColor(canvas.photo, cv2.COLOR_RGB2GRAY)[..., None]
        return canvas

    def _add(self, canvas: Painted, step: Add) -> None:
        """Only the object and its shadow are painted: the rest of the box stays the photo's own."""
        box, label = step.box, self.classes.movable_id(step.name)
        predicted = Thing(label, box, self.layout.outline(canvas.labels, box, label))
        outline, style = self.image.appearance(canvas.photo, predicted, step.color)
        _stand(canvas, Thing(label, box, outline))
        window = Window.around(box, canvas.labels.shape, self.image.config.body.framing)
        core = window.mask(box, outline)
        painted = self.image.fill(window, canvas.photo, canvas.labels, surroundings(window, core), core, style)
        blend(canvas.photo, box, painted, matte(outline, 0.6))

    def _remove(self, canvas: Painted, box: Box) -> None:
        reach = box.grown(*margin(box)).clipped(canvas.labels.shape)
        window = Window.around(reach, canvas.labels.shape, self.image.config.body.framing)
        replaced = window.mask(box)[window.local(reach)] | self.classes.is_movable[canvas.labels[reach.slices]]
        np.copyto(canvas.labels[reach.slices], self.layout.background(canvas.labels, reach), where=replaced)
        hole, before = window.mask(reach), canvas.photo[reach.slices].copy()
        canvas.photo[reach.slices] = self.image.fill(window, canvas.photo, canvas.labels, hole, np.zeros_like(hole))
        canvas.photo[reach.slices] = borrow_texture(canvas.photo, canvas.labels, reach, self.classes.is_background)
        blend(canvas.photo, reach, before, 1 - fading(box, reach))

    def _move(self, canvas: Painted, step: Move) -> None:
        """The object keeps its own pixels."""
        box, target = step.box, step.target
        counts = np.bincount(canvas.labels[box.slices].ravel(), minlength=OUTSIDE + 1) * self.classes.is_movable
        if counts.max() < 0.05 * box.width * box.height:
            wanted = ", ".join(self.classes.movable)
            raise SceneforgeError(f"{step.origin}{str(step)!r}: the label map has no {wanted} in box {box}")
        label = int(counts.argmax())
        own, pixels = ndimage.binary_fill_holes(canvas.labels[box.slices] == label), canvas.photo[box.slices].copy()
        coverage = resized(own.astype(np.float32), target.width, target.height)
        self._remove(canvas, box)
        outline = coverage >= min(0.5, coverage.max())
        _stand(canvas, Thing(label, target, outline))
        blend(canvas.photo, target, resized(pixels, target.width, target.height, cv2.INTER_CUBIC), matte(outline, 0.8))


def _stand(canvas: Painted, thing: Thing) -> None:
    """Give a new object its labels and its shadow."""
    canvas.labels[thing.box.slices][thing.mask] = thing.label
    cast_shadow(canvas.photo, thing.box, thing.mask)


def _is_grey(photo: Pixels) -> bool:
    """A sparse sample settles it for nearly every colour photo."""
    return all((part[..., 1:] == part[..., :1]).all() for part in (photo[::32, ::32], photo))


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
