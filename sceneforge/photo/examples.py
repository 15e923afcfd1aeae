"""Edits simulated on labelled photos, and random training batches for the layout generator and the segmenter."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.photo.labels import OUTSIDE, Box, Mask, Pixels, Thing, find_things, ground_under
from sceneforge.photo.layout_generator import layout_inputs
from sceneforge.photo.parts import Example, mirrored, stacked
from sceneforge.photo.photo_sets import PhotoSet
from sceneforge.photo.style_bank import clarity
from sceneforge.photo.windows import Framing, Window

MIN_SIDE = 10


def maybe_mirrored(example: Example, rng: Generator) -> Example:
    return example if rng.random() < 0.5 else mirrored(example)


class Edits:
    """Draws boxes: an object's for an addition, and the same box moved onto background for a deletion."""

    deletion_share = 0.25

    def __init__(self, photos: PhotoSet, framing: Framing) -> None:
        self.photos, self.framing, self.is_movable = photos, framing, photos.classes.is_movable
        self.things: list[tuple[int, int, Box, NDArray[np.uint8]]] = []
        self.clarities: list[float] = []
        weights, is_labelled = [], photos.classes.is_labelled
        for index, (labels, instances) in enumerate(photos.map(photos.annotation)):
            for thing in find_things(labels, photos.classes, instances, MIN_SIDE):
                box = thing.box
                self.things.append((index, thing.label, box, np.packbits(thing.mask)))
                # Users add whole, single objects, and large ones show the most detail.
                whole = thing.is_whole(labels.shape)
                ground = ground_under(labels, box)
                stands = is_labelled[ground] and not self.is_movable[ground]
                self.clarities.append(whole * stands * clarity(thing))
                weights.append(min(np.sqrt(thing.mask.sum()) / 40, 1) ** 1.5 * (1 if whole else 0.3))
        if not self.things:
            raise SceneforgeError(f"{photos.root}: holds no movable object of at least {MIN_SIDE} pixels a side")
        classes = np.array([label for _, label, _, _ in self.things])
        self.cumulative = np.cumsum(weights / np.bincount(classes, weights)[classes] ** 0.5)

    def draw(self, rng: Generator, number: int | None = None) -> tuple[int, Window, Pixels, int | None, Mask]:
        """A photo's index, a window and its labels, then the object's class (None for a deletion) and outline.

        With a `number`, the edit adds that object.
        """
        index, thing = self.thing(self.number(rng) if number is None else number)
        labels, box = self.photos.annotation(index)[0], thing.box
        if number is None and rng.random() < self.deletion_share:
            window = Window.around(self.on_background(box, labels, rng), labels.shape, self.framing)
            return index, window, window.cut(labels), None, window.mask(window.box, False)
        window = Window.around(box, labels.shape, self.framing)
        return index, window, window.cut(labels), thing.label, window.mask(box, thing.mask)

    def number(self, rng: Generator) -> int:
        return int(np.searchsorted(self.cumulative, rng.random() * self.cumulative[-1]))

    def thing(self, number: int) -> tuple[int, Thing]:
        """An object, after the index of its photo."""
        index, label, box, bits = self.things[number]
        mask = np.unpackbits(bits, count=box.height * box.width).reshape(box.height, box.width) > 0
        return index, Thing(label, box, mask)

    def on_background(self, box: Box, labels: Pixels, rng: Generator) -> Box:
        """Slide the box sideways, as if its object were pasted where the background is known."""
        height, width = labels.shape
        dx = rng.integers(-box.x0, width - box.x1, 5, endpoint=True)
        dy = (rng.normal(0, 0.2, 5) * box.height).astype(int).clip(-box.y0, height - box.y1)
        candidates = [box.shifted(int(x), int(y)) for x, y in zip(dx, dy, strict=True)]
        return min(candidates, key=lambda moved: round(10 * self.is_movable[labels[moved.slices][::3, ::3]].mean()))


class LayoutBatches(Edits):
    deletion_share = 0.6  # Masks overfit long before backgrounds are learnt.

    def __call__(self, rng: Generator, size: int) -> Example:
        return stacked([maybe_mirrored(self._example(rng), rng) for _ in range(size)])

    def _example(self, rng: Generator) -> Example:
        _, window, labels, label, outline = self.draw(rng)
        inputs, truth = layout_inputs(window, labels, label), window.shrink_labels(labels)
        # A few hundred photos are soon known by heart from exact places and sizes.
        for key, noise in (("place", 0.08), ("shape_code", 0.08)):
            inputs[key] = inputs[key] + rng.normal(0, noise, 2).astype(np.float32)
        return inputs | {
            "outline": window.shrink(outline),
            "behind": np.where(inputs["box"], truth, np.uint8(OUTSIDE)),
            "adds": np.array(label is not None),
        }


@dataclass(frozen=True)
class SegmenterBatches:
    """Square crops at random scale and exposure, half of them on a movable object."""

    photos: PhotoSet
    crop: int
    area: int

    def __call__(self, rng: Generator, size: int) -> Example:
        return stacked([maybe_mirrored(self._example(rng), rng) for _ in range(size)])

    def _example(self, rng: Generator) -> Example:
        index = int(rng.integers(len(self.photos)))
        photo, labels = self.photos.photo(index), self.photos.annotation(index)[0]
        side = min(round(self.crop * np.sqrt(labels.size / self.area) * np.exp(rng.uniform(-0.45, 0.3))), *labels.shape)
        centre = rng.integers(labels.shape)
        coarse = labels[::4, ::4]
        present = np.flatnonzero(self.photos.classes.is_movable & (np.bincount(coarse.ravel(), minlength=256) > 0))
        if len(present) and rng.random() < 0.5:
            centre = 4 * rng.choice(np.argwhere(coarse == rng.choice(present))) + rng.integers(
                -side // 3, side // 3 + 1, 2
            )
        y, x = (int(value) for value in (centre - side // 2).clip(0, np.array(labels.shape) - side))
        box = Box(x, y, x + side, y + side)
        window = Window(box, box, self.crop)
        tones = (
            (np.arange(256)[:, None] / 255) ** rng.uniform(0.75, 1.3) * rng.uniform(0.7, 1.25) * rng.normal(255, 8, 3)
        )
        pixels = cv2.LUT(window.shrink(photo[box.slices]), tones.clip(0, 255).astype(np.uint8)[:, None])
        return {"pixels": pixels, "labels": window.shrink_labels(labels[box.slices])}
