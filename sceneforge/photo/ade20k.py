"""ADE20K's two releases: the 150-class challenge, and the full one with instances."""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.formats import find_images
from sceneforge.photo.labels import Classes, read_ids
from sceneforge.photo.photo_sets import Annotation, Entry, PhotoSet, read_plain, split_folder

BEDROOM_MOVABLE = tuple(
    "armchair,basket,bed,bench,blanket,book,bottle,box,cabinet,chair,chandelier,chest of drawers,clock,coffee table,"  # noqa: SIM905
    "cushion,desk,fan,flower,lamp,mirror,ottoman,painting,pillow,plant,plaything,pot,sofa,table,television,vase,"
    "wardrobe".split(",")
)
"""The paper moves 31 bedroom classes and does not name them; these 31 are our choice."""
_MOVABLE = (*BEDROOM_MOVABLE, "person", "car", "bus", "truck", "van", "bicycle", "minibike", "boat", "animal")
_SUBSET_CLASSES, _FULL_CLASSES = 49, 150


class _Object(msgspec.Struct):
    name: str
    name_ndx: int
    parts: dict[str, object]


class _Description(msgspec.Struct):
    scene: list[str] | str
    object: list[_Object] | _Object = []


class _File(msgspec.Struct):
    annotation: _Description


def read_challenge(root: Path, split: str, subset: str | None) -> PhotoSet:
    images = split_folder(root / "images", split)
    paths = find_images(images)
    if subset is not None:
        lines = (root / "sceneCategories.txt").read_text("utf-8-sig").splitlines()
        scenes = {words[0]: words[-1] for words in map(str.split, lines) if words}
        _require_scene(root, subset, scenes.values())
        paths = [path for path in paths if scenes.get(path.stem) == subset]
    rows = [line.split(None, 4) for line in (root / "objectInfo150.txt").read_text("utf-8-sig").splitlines()]
    classes = _classes(row[-1] for row in rows if row and row[0].isdecimal())
    annotations = root / "annotations" / images.name
    return PhotoSet(root, classes, [Entry(p, partial(read_plain, annotations / f"{p.stem}.png")) for p in paths])


def read_full(root: Path, split: str, subset: str | None) -> PhotoSet:
    """Of its thousands of classes, those in the most training photos are kept: 49 in a subset, else 150."""
    images = root / "images" / "ADE"
    training = _described(split_folder(images, "train"), subset)
    counts: Counter[tuple[int, str]] = Counter()
    for objects in training.values():
        counts.update(objects)
    kept = sorted(sorted(counts, key=lambda key: (-counts[key], key))[: _SUBSET_CLASSES if subset else _FULL_CLASSES])
    table = np.zeros(26 * 256, np.uint8)
    table[[index for index, _ in kept]] = range(1, len(kept) + 1)
    paths = training if split == "train" else _described(split_folder(images, split), subset)
    entries = [
        Entry(path, partial(_read_segmentation, path.with_name(f"{path.stem}_seg.png"), table)) for path in paths
    ]
    return PhotoSet(root, _classes(name for _, name in kept), entries)


def _described(folder: Path, subset: str | None) -> dict[Path, set[tuple[int, str]]]:
    """Each photo of the subset, with the index and name of every class of its whole objects."""
    photos, scenes = {}, set()
    for file in sorted(folder.rglob("[!.]*.json")):
        try:  # Some of the release's files are not UTF-8; the names that we keep are ASCII.
            found = msgspec.json.decode(file.read_text("latin-1"), type=_File).annotation
        except msgspec.DecodeError as error:
            raise SceneforgeError(f"{file}: is not an ADE20K annotation ({error})") from None
        scenes.add(scene := found.scene if isinstance(found.scene, str) else "".join(found.scene[-1:]))
        if subset in (None, scene):
            objects = found.object if isinstance(found.object, list) else [found.object]
            photos[file.with_suffix(".jpg")] = {(o.name_ndx, o.name) for o in objects if not o.parts.get("part_level")}
    if subset is not None:
        _require_scene(folder, subset, scenes)
    return photos


def _read_segmentation(path: Path, table: np.ndarray) -> Annotation:
    colors = read_ids(path).astype(np.uint16)
    if colors.ndim != 3:
        raise SceneforgeError(f"{path}: is not an RGB segmentation")
    return table[colors[..., 0] // 10 * 256 + colors[..., 1]], colors[..., 2] + 1


def _require_scene(place: Path, subset: str, scenes: Iterable[str]) -> None:
    if subset not in (known := sorted(set(scenes))):
        raise SceneforgeError(f"{place}: {unknown('scene', subset, known)}")


def _classes(synonym_lists: Iterable[str]) -> Classes:
    """A class takes the first of its synonyms; where an earlier class has taken that, it gets its id appended."""
    names = ["other"]
    for synonyms in synonym_lists:
        name = synonyms.replace(";", ",").split(",")[0].strip().removesuffix(" receiver")
        names.append(f"{name}{len(names)}" if name in names else name)
    return Classes(tuple(names), tuple(name for name in names if name in _MOVABLE), unlabelled="other")
