"""`evaluate paint`: the manipulation paper's table, and whether edits do what they say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean

import numpy as np
from msgspec import Struct

from sceneforge.errors import SceneforgeError
from sceneforge.evaluation import paint_methods as methods
from sceneforge.evaluation.paint_methods import Case, Judge, Method
from sceneforge.files import StrPath
from sceneforge.formats import write_image
from sceneforge.jobs.progress import progress_bar
from sceneforge.metrics import ssim
from sceneforge.photo.labels import Mask, Pixels, Thing, find_things, ground_under
from sceneforge.photo.layout_generator import MASK_THRESHOLD
from sceneforge.photo.painter import Painter, Weights, load_image_generator
from sceneforge.photo.photo_sets import PhotoSet
from sceneforge.photo.readers import read_photo_set
from sceneforge.photo.steps import Add, Remove
from sceneforge.photo.windows import resized

MIN_SIDE = 16
FOUND_IOU = 0.5
GONE_BELOW = 0.1
REAL = "Real boxes"
_STREAMS = {
    "two": "TwoStream",
    "image": "SingleStream-Image",
    "layout": "SingleStream-Layout",
    "concat": "SingleStream-Concat",
}
_MEAN_MASK_SIZE = 64
_METHOD_COLUMNS = {"ssim": "SSIM", "perceptual": "Perceptual distance", "accuracy": "Segmentation accuracy"}
_CLASS_COLUMNS = {
    "mask_iou": "Mask IoU",
    "mean_mask_iou": "Mean mask's IoU",
    "real_found": "Real ones found",
    "added_found": "Added ones found",
    "removed_gone": "Removed ones gone",
}

Samples = dict[str, dict[str, list[float]]]


class Mean(Struct, frozen=True):
    value: float
    count: int


class PaintReport(Struct, frozen=True):
    """Means over boxes, by method and by class. docs/benchmarks.md#paint defines each figure."""

    boxes: int
    methods: dict[str, dict[str, Mean]]
    classes: dict[str, dict[str, Mean]]

    def __str__(self) -> str:
        by_method = _table("Method", _METHOD_COLUMNS, self.methods, "{0.value:.3f}")
        by_class = _table("Class", _CLASS_COLUMNS, self.classes, "{0.value:.3f} ({0.count})")
        return f"{self.boxes} boxes\n\n{by_method}\n\n{by_class}"


def evaluate_paint(
    data: StrPath,
    split: str = "val",
    *,
    subset: str | None = None,
    n: int | None = None,
    variants: Iterable[StrPath] = (),
    outputs: Iterable[StrPath] = (),
    holes: StrPath | None = None,
    judge: StrPath | Judge | None = None,
    weights: Weights = None,
    device: str | None = None,
    progress: bool = False,
) -> PaintReport:
    """Score the painter, the baselines, the image generators `variants` and the folders `outputs` on one split.

    `judge` replaces the painter's segmenter. `holes` is a new folder that receives each box's mask under its name.
    """
    if n is not None and n < 1:
        raise SceneforgeError(f"n must be at least 1, not {n}")
    if holes is not None and Path(holes).exists() and any(Path(holes).iterdir()):
        raise SceneforgeError(f"{holes}: holds other files; choose a new folder")
    photos, painter = read_photo_set(Path(data), split, subset), Painter.load(weights, device)
    classes = photos.classes
    if painter.classes != classes:
        raise SceneforgeError(f"{data}: has other classes than the generators; give --weights trained on it")
    if judge is None:
        judge = methods.segmenter_judge(painter.segmenter, classes)
    elif not callable(judge):
        judge = methods.load_judge(Path(judge), classes, device)
    chosen, distance = _methods(painter, variants, outputs, device), methods.PerceptualDistance(device)
    indices = np.unique(np.linspace(0, len(photos) - 1, min(n or len(photos), len(photos))).astype(int)).tolist()
    things = {index: _things(photos, index) for index in indices}
    if not any(things.values()):
        raise SceneforgeError(f"{data}: split {split!r} has no movable object of at least {MIN_SIDE} pixels a side")
    mean_masks = _mean_masks(read_photo_set(Path(data), "train", subset))
    by_method: Samples = defaultdict(lambda: defaultdict(list))
    by_class: Samples = defaultdict(lambda: defaultdict(list))
    with progress_bar(len(indices), "photo", show=progress) as advance:
        for index in indices:
            photo, labels = photos.photo(index), photos.annotation(index)[0]
            for thing in things[index]:
                case = _case(photos.entries[index].path.stem, photo, labels, thing, painter)
                if holes is not None:
                    hole = np.zeros_like(labels)
                    hole[thing.box.slices] = 255
                    write_image(Path(holes, f"{case.name}.png"), hole)
                patches = {REAL: photo[thing.box.slices]} | {name: method(case) for name, method in chosen.items()}
                _score_patches(case, patches, judge, distance, classes.is_labelled, by_method)
                scores = by_class[classes.names[thing.label]]
                scores["mask_iou"].append(_iou(case.predicted_mask, thing.mask))
                if (mean_mask := mean_masks.get(thing.label)) is not None:
                    usual = resized(mean_mask, thing.box.width, thing.box.height) >= MASK_THRESHOLD
                    scores["mean_mask_iou"].append(_iou(usual, thing.mask))
                _score_removal(photo, labels, thing, painter, judge, scores)
            for thing in _newcomers(photos, index, things):
                name = classes.names[thing.label]
                painted = painter.paint(photo, Add(name, thing.box), labels)
                seen, meant = judge(painted.photo, thing.box), painted.labels[thing.box.slices]
                by_class[name]["added_found"].append(_iou(seen == thing.label, meant == thing.label) >= FOUND_IOU)
            advance(1)
    return PaintReport(sum(map(len, things.values())), _means(by_method), _means(dict(sorted(by_class.items()))))


def _methods(
    painter: Painter, variants: Iterable[StrPath], outputs: Iterable[StrPath], device: str | None
) -> dict[str, Method]:
    chosen: dict[str, Method] = {"Flat fill": methods.flat_fill, "OpenCV inpainting": methods.opencv_inpainting}
    generators = {f" ({path})": load_image_generator(Path(path), device) for path in variants} | {"": painter.image}
    for suffix, generator in generators.items():
        if generator.config.classes != painter.classes:
            raise SceneforgeError(f"the image generator{suffix} knows other classes than the data set")
        streams = generator.config.streams
        for styled in (False, True) if generator.styles else (False,):
            for predicted in (False, True) if streams == "two" else (False,):
                name = f"{_STREAMS[streams]}{'-Pred' * predicted}{' with a stored style' * styled}{suffix}"
                chosen[name] = methods.generated(generator, predicted, styled)
    return chosen | {f"Pictures ({folder})": methods.stored(Path(folder)) for folder in outputs}


def _things(photos: PhotoSet, index: int) -> list[Thing]:
    labels, instances = photos.annotation(index)
    return list(find_things(labels, photos.classes, instances, MIN_SIDE))


def _case(stem: str, photo: Pixels, labels: Pixels, thing: Thing, painter: Painter) -> Case:
    """The predicted layout owes nothing to the box's true labels: both of the layout generator's streams fill it."""
    box, masked = thing.box, photo.copy()
    masked[box.slices] = 0
    background, outline = painter.layout.background(labels, box), painter.layout.outline(labels, box, thing.label)
    return Case("_".join([stem, *map(str, box)]), masked, labels, thing, background, outline)


def _score_patches(
    case: Case,
    patches: Mapping[str, Pixels],
    judge: Judge,
    distance: methods.PerceptualDistance,
    is_labelled: Mask,
    samples: Samples,
) -> None:
    box, picture = case.thing.box, case.photo.copy()
    truth = case.labels[box.slices]
    for (name, patch), far in zip(patches.items(), distance(patches[REAL], list(patches.values())), strict=True):
        picture[box.slices] = patch
        samples[name]["ssim"].append(ssim(patch, patches[REAL]))
        samples[name]["perceptual"].append(far)
        samples[name]["accuracy"].append((judge(picture, box) == truth)[is_labelled[truth]].mean())


def _score_removal(
    photo: Pixels, labels: Pixels, thing: Thing, painter: Painter, judge: Judge, scores: dict[str, list[float]]
) -> None:
    """Only an object that the judge finds can count as gone."""
    found = _iou(judge(photo, thing.box) == thing.label, thing.mask) >= FOUND_IOU
    scores["real_found"].append(found)
    if found:
        after = judge(painter.paint(photo, Remove(thing.box), labels).photo, thing.box)
        scores["removed_gone"].append((after[thing.mask] == thing.label).mean() < GONE_BELOW)


def _newcomers(photos: PhotoSet, index: int, things: Mapping[int, Sequence[Thing]]) -> Iterator[Thing]:
    """For each class, a box from another photo that is free of objects in this one and stands on the same ground."""
    labels, is_movable, taken = photos.annotation(index)[0], photos.classes.is_movable, set()
    for other in np.random.default_rng(index).permutation(list(things))[:100].tolist():
        for thing in things[other]:
            theirs = photos.annotation(other)[0]
            if thing.label in taken or theirs.shape != labels.shape or not thing.is_whole(labels.shape):
                continue
            stands = ground_under(labels, thing.box) == ground_under(theirs, thing.box)
            if stands and not is_movable[labels[thing.box.slices]].any():
                taken.add(thing.label)
                yield thing


def _mean_masks(photos: PhotoSet) -> dict[int, np.ndarray]:
    masks = defaultdict(list)
    for things in photos.map(lambda index: _things(photos, index)):
        for thing in things:
            masks[thing.label].append(resized(thing.mask.astype(np.float32), _MEAN_MASK_SIZE, _MEAN_MASK_SIZE))
    return {label: np.mean(stack, 0) for label, stack in masks.items()}


def _iou(a: Mask, b: Mask) -> float:
    return float((a & b).sum() / max((a | b).sum(), 1))


def _means(samples: Samples) -> dict[str, dict[str, Mean]]:
    return {
        row: {key: Mean(fmean(values), len(values)) for key, values in named.items()} for row, named in samples.items()
    }


def _table(title: str, columns: Mapping[str, str], rows: Mapping[str, Mapping[str, Mean]], cell: str) -> str:
    lines = [[title, *columns.values()]]
    lines += [[name, *(cell.format(row[key]) if key in row else "" for key in columns)] for name, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)
