"""CamVid, Cityscapes and sceneforge's own data sets, read as they unpack."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.formats import find_images, read_labelled_images
from sceneforge.photo import ade20k
from sceneforge.photo.labels import Classes, read_ids
from sceneforge.photo.photo_sets import Annotation, Entry, PhotoSet, read_plain, split_folder

CAMVID = Classes(
    tuple("sky building pole road pavement tree sign fence car pedestrian bicyclist unlabelled".split()),  # noqa: SIM905
    movable=("car", "pedestrian", "bicyclist"),
    unlabelled="unlabelled",
)
_CITYSCAPES_NAMES = tuple(
    "unlabeled,ego vehicle,rectification border,out of roi,static,dynamic,ground,road,sidewalk,parking,rail track,"  # noqa: SIM905
    "building,wall,fence,guard rail,bridge,tunnel,pole,polegroup,traffic light,traffic sign,vegetation,terrain,sky,"
    "person,rider,car,truck,bus,caravan,trailer,train,motorcycle,bicycle".split(",")
)
CITYSCAPES = Classes(_CITYSCAPES_NAMES, movable=_CITYSCAPES_NAMES[24:], unlabelled="unlabeled")
_HELD_OUT_RUN, _HELD_OUT_ONE_IN = 6, 12

Reader = Callable[[Path, str], PhotoSet]


def read_photo_set(folder: Path | str, split: str = "train", subset: str | None = None) -> PhotoSet:
    """The labelled photos of one split of the data set in `folder`, whose kind is told by its layout.

    `fit` and `held-out` divide `train`, in runs of neighbouring frames. `subset` is an ADE20K scene, such as `bedroom`.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise SceneforgeError(f"{folder}: no such folder")
    root, reader = _recognise(folder, subset)
    photos = reader(root, "train" if split in ("fit", "held-out") else split)
    if split in ("fit", "held-out"):
        held = np.arange(len(photos)) // _HELD_OUT_RUN % _HELD_OUT_ONE_IN == _HELD_OUT_ONE_IN // 2 - 1
        photos = replace(photos, entries=list(compress(photos.entries, held == (split == "held-out"))))
    if not len(photos):
        raise SceneforgeError(f"{root}: has no photos in split {split!r}")
    return photos


def _recognise(folder: Path, subset: str | None) -> tuple[Path, Reader]:
    """An archive unpacks into a folder of its own, so the data set may lie one level down."""
    plain: dict[str, Reader] = {"*annot": _read_camvid, "leftImg8bit": _read_cityscapes, "masks": _read_generated}
    ade = {"objectInfo150.txt": ade20k.read_challenge, "images/ADE": ade20k.read_full}
    readers = plain | {sign: partial(reader, subset=subset) for sign, reader in ade.items()}
    for roots in ([folder], sorted(path for path in folder.iterdir() if path.is_dir())):
        found = [(root, sign) for root in roots for sign in readers if any(root.glob(sign))]
        if found and all(sign == "masks" for _, sign in found):
            found = [(folder, "masks")]
        if len(found) > 1:
            raise SceneforgeError(f"{folder}: holds several data sets; name one, such as {found[0][0]}")
        for root, sign in found:
            if subset is not None and sign in plain:
                raise SceneforgeError(f"{root}: only ADE20K has subsets")
            return root, readers[sign]
    raise SceneforgeError(f"{folder}: is not CamVid, Cityscapes, ADE20K or a generated data set with masks")


def _read_camvid(root: Path, split: str) -> PhotoSet:
    splits = sorted(path.name.removesuffix("annot") for path in root.glob("*annot"))
    if split not in splits:
        raise SceneforgeError(f"{root}: {unknown('split', split, splits)}")
    paths = find_images(root / split)
    return PhotoSet(
        root, CAMVID, [Entry(p, partial(read_plain, root / f"{split}annot" / f"{p.stem}.png")) for p in paths]
    )


def _read_cityscapes(root: Path, split: str) -> PhotoSet:
    """The two archives may share a folder, or each have its own."""
    images = split_folder(root / "leftImg8bit", split)
    annotations = next(iter([*root.glob("gtFine"), *root.parent.glob("gtFine*/gtFine")]), None)
    if annotations is None:
        raise SceneforgeError(f"{root}: has no gtFine folder beside leftImg8bit")
    entries = [
        Entry(path, partial(_read_gt_fine, annotations / path.relative_to(images.parent)))
        for path in sorted(images.glob("*/[!.]*_leftImg8bit.png"))
    ]
    return PhotoSet(root, CITYSCAPES, entries)


def _read_gt_fine(path: Path) -> Annotation:
    labels, instances = (
        read_ids(path.with_name(path.name.replace("_leftImg8bit", f"_gtFine_{kind}Ids")))
        for kind in ("label", "instance")
    )
    return labels, np.where(instances >= 1000, instances % 1000 + 1, 0).astype(np.uint16)


def _read_generated(root: Path, split: str) -> PhotoSet:
    """The classes are the background and the vocabulary's shapes."""
    pairs = read_labelled_images(root, split)
    shapes = tuple(pairs[0].graph.vocabulary.shapes)
    entries = []
    for pair in pairs:
        labels = {item.id + 1: shapes.index(item.shape) + 1 for item in pair.graph.objects}
        entries.append(
            Entry(pair.path, partial(_read_mask, pair.path.parents[1] / "masks" / f"{pair.path.stem}.png", labels))
        )
    return PhotoSet(root, Classes(("background", *shapes), shapes), entries)


def _read_mask(path: Path, labels: dict[int, int]) -> Annotation:
    instances, table = read_ids(path), np.zeros(1 << 16, np.uint8)
    table[list(labels)] = list(labels.values())
    return table[instances], instances
