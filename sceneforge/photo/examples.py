"""Random training batches for the three networks, simulating edits on labelled photos."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError
from sceneforge.photo.image_generator import image_inputs
from sceneforge.photo.labels import OUTSIDE, Box, Mask, Pixels, Thing, find_things, ground_under
from sceneforge.photo.layout_generator import layout_inputs
from sceneforge.photo.photo_sets import PhotoSet
from sceneforge.photo.styles import StyleBank, StyleConfig, clarity, color_grid, mean_color, varied
from sceneforge.photo.windows import Framing, Window, surroundings

Example = dict[str, NDArray[Any]]
MIN_SIDE = 10
DELETION_SHARE = 0.25
_MAPS = ("pixels", "known", "labels", "outline", "box", "style", "target", "behind")


def stacked(examples: Sequence[Example]) -> Example:
    return {key: np.stack([example[key] for example in examples]) for key in examples[0]}


def _maybe_mirrored(example: Example, rng: Generator) -> Example:
    if rng.random() < 0.5:
        return example
    return {key: value[:, ::-1] if key in _MAPS else value for key, value in example.items()}


class Edits:
    """Draws boxes: an object's for an addition, and the same box moved onto background for a deletion."""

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
        self.cumulative = np.cumsum(weights / np.bincount(classes, weights)[classes] ** 0.3)

    def draw(self, rng: Generator, number: int | None = None) -> tuple[int, Window, Pixels, int | None, Mask]:
        """A photo's index, a window and its labels, then the object's class (None for a deletion) and outline.

        With a `number`, the edit adds that object.
        """
        drawn = int(np.searchsorted(self.cumulative, rng.random() * self.cumulative[-1]))
        index, thing = self.thing(drawn if number is None else number)
        labels, box = self.photos.annotation(index)[0], thing.box
        if number is None and rng.random() < DELETION_SHARE:
            window = Window.around(self._on_background(box, labels, rng), labels.shape, self.framing)
            return index, window, window.cut(labels), None, window.mask(window.box, False)
        window = Window.around(box, labels.shape, self.framing)
        return index, window, window.cut(labels), thing.label, window.mask(box, thing.mask)

    def thing(self, number: int) -> tuple[int, Thing]:
        """An object, after the index of its photo."""
        index, label, box, bits = self.things[number]
        mask = np.unpackbits(bits, count=box.height * box.width).reshape(box.height, box.width) > 0
        return index, Thing(label, box, mask)

    def _on_background(self, box: Box, labels: Pixels, rng: Generator) -> Box:
        """Slide the box sideways, as if its object were pasted where the background is known."""
        height, width = labels.shape
        dx = rng.integers(-box.x0, width - box.x1, 5, endpoint=True)
        dy = (rng.normal(0, 0.2, 5) * box.height).astype(int).clip(-box.y0, height - box.y1)
        candidates = [box.shifted(int(x), int(y)) for x, y in zip(dx, dy, strict=True)]
        return min(candidates, key=lambda moved: round(10 * self.is_movable[labels[moved.slices][::3, ::3]].mean()))


class LayoutBatches(Edits):
    def __call__(self, rng: Generator, size: int) -> Example:
        return stacked([_maybe_mirrored(self._example(rng), rng) for _ in range(size)])

    def _example(self, rng: Generator) -> Example:
        _, window, labels, label, outline = self.draw(rng)
        inputs, truth = layout_inputs(window, labels, label), window.shrink_labels(labels)
        return inputs | {
            "outline": window.shrink(outline),
            "behind": np.where(inputs["box"], truth, np.uint8(OUTSIDE)),
            "adds": np.array(label is not None),
        }


class ImageBatches(Edits):
    """With `styles`, half of the examples show the objects of the style bank, whose detail the generator learns."""

    def __init__(self, photos: PhotoSet, framing: Framing, styles: StyleConfig | None) -> None:
        super().__init__(photos, framing)
        self.styles = styles
        self.favourites = [] if styles is None else self._favourites(styles.count)

    def _favourites(self, count: int) -> list[int]:
        """Each class gets a part of the bank by its share of the clear objects."""
        labels, clarities = np.array([label for _, label, _, _ in self.things]), np.array(self.clarities) + 1e-3
        shares = np.bincount(labels, clarities) ** 0.6
        chosen: list[int] = []
        for label in np.flatnonzero(shares):
            quota, members = int(count * shares[label] / shares.sum()), np.flatnonzero(labels == label)
            best = members[np.argsort(-clarities[members], kind="stable")][: 8 * quota]
            objects = [
                (self.photos.photo(index)[thing.box.slices].copy(), thing) for index, thing in map(self.thing, best)
            ]
            chosen += best[varied(objects, quota)].tolist() if quota else []
        return chosen

    def stock(self, bank: StyleBank) -> None:
        for slot, (index, thing) in enumerate(map(self.thing, self.favourites)):
            bank.store(slot, self.photos.photo(index), thing)

    def __call__(self, rng: Generator, size: int) -> Example:
        banked = size // 2 if self.favourites else 0
        return stacked([_maybe_mirrored(self._example(rng, position < banked), rng) for position in range(size)])

    def _example(self, rng: Generator, banked: bool) -> Example:
        index, window, labels, label, outline = self.draw(rng, rng.choice(self.favourites) if banked else None)
        pixels = window.cut(self.photos.photo(index))
        cv2.convertScaleAbs(pixels, pixels, alpha=rng.uniform(0.8, 1.15))
        hole, style, inside = window.mask(window.box), None, window.local(window.box)
        if label is not None:
            if rng.random() < (0.8 if banked else 0.2 if self.styles else 0.5):
                hole = surroundings(window, outline)
            if banked or rng.random() < (0.1 if self.styles else 0.5):
                if rng.random() < 0.15:  # Real objects are mostly grey or red: teach the other hues.
                    pixels[outline] = pixels[outline][:, rng.permutation(3)]
                grid = self.styles.grid if self.styles and banked else None
                style = color_grid(pixels[inside], outline[inside], grid) if grid else mean_color(pixels, outline)
        return image_inputs(window, pixels, labels, hole, outline, style) | {"target": window.shrink(pixels)}


@dataclass(frozen=True)
class SegmenterBatches:
    """Square crops at random scale and exposure, half of them on a movable object."""

    photos: PhotoSet
    crop: int
    area: int

    def __call__(self, rng: Generator, size: int) -> Example:
        return stacked([_maybe_mirrored(self._example(rng), rng) for _ in range(size)])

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
