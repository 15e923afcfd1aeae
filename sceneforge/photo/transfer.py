"""Data-driven editing: the boxes of the most similar labelled photo, carried over by dense correspondence."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from skimage.feature import hog

from sceneforge.errors import SceneforgeError
from sceneforge.photo.labels import Box, Classes, Pixels, find_things, ground_under
from sceneforge.photo.photo_sets import PhotoSet
from sceneforge.photo.steps import Add
from sceneforge.photo.windows import resized

FLOW_SIZE = 256, 192
MIN_SIDE = 12
MOST_OVERLAP = 0.2


@dataclass(frozen=True)
class Suggestion:
    """Steps that add the objects of the photo `source`, far ones first."""

    source: Path
    steps: list[Add]


class PhotoIndex:
    """Labelled photos, searchable by low-level similarity."""

    def __init__(self, photos: PhotoSet) -> None:
        self.photos = photos
        self._descriptors = np.stack(list(photos.map(lambda index: _descriptor(photos.photo(index)))))

    def suggest(self, photo: Pixels, labels: Pixels, classes: Classes, most: int = 3) -> Suggestion:
        """Up to `most` objects, the largest first, of the nearest photo that has any which fit into this one."""
        if not set(self.photos.classes.movable) & set(classes.movable):
            raise SceneforgeError(f"{self.photos.root}: has none of the classes {', '.join(classes.movable)}")
        order = np.square(self._descriptors - _descriptor(photo)).sum(1).argsort()
        for index in map(int, order[:50]):
            if steps := self._carried(index, photo, labels, classes)[:most]:
                return Suggestion(self.photos.entries[index].path, sorted(steps, key=lambda step: step.box.y1))
        raise SceneforgeError(f"{self.photos.root}: none of its nearest photos has an object that fits into this one")

    def _carried(self, index: int, photo: Pixels, labels: Pixels, classes: Classes) -> list[Add]:
        (theirs, instances), names = self.photos.annotation(index), self.photos.classes.names
        flow, taken, steps = dense_flow(self.photos.photo(index), photo), classes.is_movable[labels], []
        things = find_things(theirs, self.photos.classes, instances, MIN_SIDE)
        for thing in sorted(things, key=lambda thing: -int(thing.mask.sum())):
            if names[thing.label] not in classes.movable or not thing.is_whole(theirs.shape):
                continue
            box = carry_box(thing.box, theirs.shape, flow, labels.shape)
            if box != box.clipped(labels.shape) or min(box.width, box.height) < MIN_SIDE:
                continue
            # An object must not cover another, and must stand on the ground it stood on, if both sets name it alike.
            ground = names[ground_under(theirs, thing.box)]
            stands = ground not in classes.names or ground == classes.names[ground_under(labels, box)]
            if stands and taken[box.slices].mean() <= MOST_OVERLAP:
                taken[box.slices] = True
                steps.append(Add(names[thing.label], box))
        return steps


def dense_flow(source: Pixels, target: Pixels) -> NDArray[Any]:
    """Where each part of `source` lies in `target`, as (dx, dy) in fractions of the photo, by DIS optical flow."""
    a, b = (
        cv2.equalizeHist(cv2.cvtColor(resized(photo, *FLOW_SIZE), cv2.COLOR_RGB2GRAY)) for photo in (source, target)
    )
    method = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return method.calc(a, b, np.empty(0, np.float32)) / np.array(FLOW_SIZE)


def carry_box(box: Box, shape: tuple[int, ...], flow: NDArray[Any], target_shape: tuple[int, ...]) -> Box:
    """Shift a box by the median flow of its neighbourhood, since the object itself has no counterpart."""
    size, target_size = np.array(shape[1::-1]), np.array(target_shape[1::-1])
    near = np.reshape(box.grown(box.width // 2, box.height // 2).clipped(shape), (2, 2)) / size * FLOW_SIZE
    (x0, y0), (x1, y1) = np.floor(near[0]).astype(int), np.ceil(near[1]).astype(int)
    shift = np.median(flow[y0:y1, x0:x1], axis=(0, 1))
    x, y = (np.array([(box.x0 + box.x1) / 2, box.y1]) / size + shift) * target_size
    width, height = np.array([box.width, box.height]) * target_size[1] / size[1]
    return Box(round(x - width / 2), round(y - height), round(x + width / 2), round(y))


def _descriptor(photo: Pixels) -> NDArray[Any]:
    """Coarse gradient directions, like GIST, and a thumbnail's colours."""
    small = resized(photo, 64, 48)
    edges = hog(cv2.cvtColor(small, cv2.COLOR_RGB2GRAY), orientations=8, cells_per_block=(1, 1))
    return np.concatenate([edges, resized(small, 8, 6).ravel() / 128]).astype(np.float32)
