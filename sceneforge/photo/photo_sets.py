"""A set of labelled photos, read on demand."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.formats import read_image
from sceneforge.jobs.progress import progress_bar
from sceneforge.photo.labels import Classes, Pixels, checked_labels, read_ids

Annotation = tuple[Pixels, NDArray[Any] | None]
"""A label map, and an instance map where the data set has one."""
Result = TypeVar("Result")
CACHE_BYTES = 1 << 30


def read_plain(path: Path) -> Annotation:
    return read_ids(path), None


def split_folder(parent: Path, split: str) -> Path:
    """The folder of a split; `train` also names `training`, and `val` names `validation`."""
    folders = {path.name: path for path in sorted(parent.iterdir()) if path.is_dir()}
    for name in (split, {"train": "training", "val": "validation"}.get(split)):
        if name in folders:
            return folders[name]
    raise SceneforgeError(f"{parent}: {unknown('split', split, folders)}")


@dataclass(frozen=True)
class Entry:
    """A photo's file, and how to read its annotation."""

    path: Path
    read: Callable[[], Annotation]


@dataclass(frozen=True)
class PhotoSet:
    """Decoded photos and labels stay in memory, up to `CACHE_BYTES` for each process."""

    root: Path
    classes: Classes
    entries: Sequence[Entry]
    _photos: dict[int, Pixels] = field(default_factory=dict, repr=False)
    _annotations: dict[int, Annotation] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.entries)

    def photo(self, index: int) -> Pixels:
        if (photo := self._photos.get(index)) is None:
            photo, labels = read_image(path := self.entries[index].path), self.annotation(index)[0]
            checked_labels(labels, self.classes, f"the label map of {path}", photo.shape)
            if len(self._photos) * photo.nbytes < CACHE_BYTES / 2:
                self._photos[index] = photo
        return photo

    def annotation(self, index: int) -> Annotation:
        if (annotation := self._annotations.get(index)) is None:
            ids, instances = self.entries[index].read()
            annotation = checked_labels(ids, self.classes, f"the label map of {self.entries[index].path}"), instances
            if len(self._annotations) * ids.size * 3 < CACHE_BYTES / 2:
                self._annotations[index] = annotation
        return annotation

    def map(self, function: Callable[[int], Result]) -> Iterator[Result]:
        """`function` of each index in order, on several threads, because decoding releases the GIL."""
        with ThreadPoolExecutor() as pool, progress_bar(len(self), "photo") as advance:
            for start in range(0, len(self), 64):
                for result in pool.map(function, range(start, min(start + 64, len(self)))):
                    advance(1)
                    yield result
