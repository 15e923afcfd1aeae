"""Random training batches for the image generator."""

from collections.abc import Sequence
from math import ceil

import cv2
import numpy as np
from numpy.random import Generator

from sceneforge.errors import unknown
from sceneforge.photo.examples import Edits, maybe_mirrored
from sceneforge.photo.image_generator import finer, image_inputs
from sceneforge.photo.labels import Mask, Pixels, Thing
from sceneforge.photo.parts import Example, stacked
from sceneforge.photo.photo_sets import PhotoSet
from sceneforge.photo.style_bank import StyleConfig, varied
from sceneforge.photo.styles import NO_SLOT, Style, color_grid, mean_color, relighting, scene_light
from sceneforge.photo.windows import Framing, Window, surroundings


class ImageBatches(Edits):
    """A batch has a `plain` part, and with `styles` one of objects `with_grids`, whose detail the generator learns."""

    def __init__(
        self, photos: PhotoSet, framing: Framing, styles: StyleConfig | None, stored: Sequence[str] = ()
    ) -> None:
        super().__init__(photos, framing)
        self.styles = styles
        self.favourites = [] if styles is None else self._named(stored) or self._favourites(styles.count)

    def _named(self, names: Sequence[str]) -> list[int]:
        numbers = {
            f"{self.photos.entries[index].path.stem}_{box.x0}_{box.y0}": number
            for number, (index, _, box, _) in enumerate(self.things)
        }
        if missing := [name for name in names if name not in numbers]:
            raise unknown("object", missing[0], numbers)
        return [numbers[name] for name in names]

    def _favourites(self, count: int) -> list[int]:
        """Each class gets a part of the bank by its share of the clear objects."""
        labels, clarities = np.array([label for _, label, _, _ in self.things]), np.array(self.clarities) + 1e-3
        shares = np.bincount(labels, clarities) ** 0.6
        chosen: list[int] = []
        for label in np.flatnonzero(shares):
            quota, members = int(count * shares[label] / shares.sum()), np.flatnonzero(labels == label)
            best = members[np.argsort(-clarities[members], kind="stable")][: 8 * quota]
            best = best[clarities[best] >= min(0.01, clarities[members].max())]  # Cut-off objects only if all are.
            objects = [
                (self.photos.photo(index)[thing.box.slices].copy(), thing) for index, thing in map(self.thing, best)
            ]
            chosen += best[varied(objects, quota)].tolist() if quota else []
        return chosen

    def stored(self) -> list[tuple[Pixels, Thing]]:
        """The style bank's objects, each after its photo."""
        return [(self.photos.photo(index), thing) for index, thing in map(self.thing, self.favourites)]

    def __call__(self, rng: Generator, size: int) -> dict[str, Example]:
        batch = {"plain": stacked([maybe_mirrored(self._plain(rng), rng) for _ in range(size)])}
        if self.styles is not None:
            batch["with_grids"] = stacked([self._with_grid(rng, self.styles.grid) for _ in range(ceil(size / 5))])
        return batch

    def _plain(self, rng: Generator) -> Example:
        """The paper's example: a deletion, or an addition with or without its mean colour."""
        index, window, labels, label, outline = self.draw(rng)
        pixels = _relit(window.cut(self.photos.photo(index)), rng.uniform(0.75, 1.2), rng)
        hole, style = window.mask(window.box), None
        if label is not None:
            if rng.random() < (0.1 if self.styles else 0.5):
                hole = surroundings(window, outline)
            if rng.random() < (0.1 if self.styles else 0.5):
                if rng.random() < 0.15:  # Real objects are mostly grey or red: teach the other hues.
                    pixels[outline] = pixels[outline][:, rng.permutation(3)]
                style = Style(mean_color(pixels, outline))
        return image_inputs(window, pixels, labels, hole, outline, style) | {"target": window.shrink(pixels)}

    def _with_grid(self, rng: Generator, side: int) -> Example:
        """Mostly an object of the bank, set into another photo so that its surroundings do not give it away."""
        slot = int(rng.integers(len(self.favourites))) if self.favourites and rng.random() < 0.92 else NO_SLOT
        if slot != NO_SLOT:
            window, pixels, labels, outline = self._transplanted(self.favourites[slot], rng)
        else:
            index, window, labels, _, outline = self.draw(rng, self.number(rng))
            pixels = _relit(window.cut(self.photos.photo(index)), rng.uniform(0.75, 1.2), rng)
        hole = surroundings(window, outline) if rng.random() < 0.85 else window.mask(window.box)
        style = Style(color_grid(pixels[window.local(window.box)], outline[window.local(window.box)], side), slot)
        return image_inputs(window, pixels, labels, hole, outline, style) | {"target": finer(window).shrink(pixels)}

    def _transplanted(self, number: int, rng: Generator) -> tuple[Window, Pixels, Pixels, Mask]:
        home, thing = self.thing(number)
        index, source = int(rng.integers(len(self.photos))), self.photos.photo(home)
        if self.photos.annotation(index)[0].shape != source.shape[:2]:
            index = home
        photo, all_labels = self.photos.photo(index), self.photos.annotation(index)[0]
        window = Window.around(self.on_background(thing.box, all_labels, rng), all_labels.shape, self.framing)
        gain = min(relighting(scene_light(source, thing.box), scene_light(photo, window.box)), 1.3)
        pixels, labels, inside = window.cut(photo), window.cut(all_labels), window.local(window.box)
        pixels[inside][thing.mask] = _relit(source[thing.box.slices], gain * rng.uniform(0.85, 1.1), rng)[thing.mask]
        labels[inside][thing.mask] = thing.label
        return window, pixels, labels, window.mask(window.box, thing.mask)


def _relit(pixels: Pixels, gain: float, rng: Generator) -> Pixels:
    """At another exposure, and a slightly different white balance."""
    return np.asarray(cv2.transform(pixels, np.diag(gain * rng.normal(1, 0.02, 3))), np.uint8)
