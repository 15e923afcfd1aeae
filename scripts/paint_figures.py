"""Draw a figure of the manipulation paper, with boxes from a data set's own objects. See docs/reproduce.md."""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from sceneforge import Painter, write_image
from sceneforge.photo.labels import Box, Pixels, find_things, label_colors
from sceneforge.photo.readers import read_photo_set
from sceneforge.plots.sheets import contact_sheet

MIN_SHARE = 0.08  # Of the photo's height: the least side of an object that is worth showing.
CELL_WIDTH = 320
COLORS = ("red", "gold", "green", "blue", "white")

Row = dict[str, Pixels]


class Subject(NamedTuple):
    """A photo with its whole objects as (class, box), the largest first."""

    photo: Pixels
    labels: Pixels
    objects: list[tuple[str, Box]]

    def repainted(self, painter: Painter, target: Box | None = None, style: str = "") -> tuple[Pixels, Pixels]:
        """The photo and label map with a new object in place of the largest, or at `target`."""
        name, box = self.objects[0]
        painted = painter.paint(self.photo, [f"remove {box}", f"add {name} {target or box} {style}"], self.labels)
        return painted.photo, painted.labels

    def close_up(self, row: Row) -> Row:
        box = self.objects[0][1]
        side = max(box.width, box.height) * 5 // 3
        view = box.grown((side - box.width) // 2, (side - box.height) // 2).clipped(self.labels.shape)
        return {caption: picture[view.slices] for caption, picture in row.items()}


def variants(subject: Subject, painter: Painter, others: dict[str, Painter]) -> Row:
    painted = {name: subject.repainted(each)[0] for name, each in (others | {"TwoStream-Pred": painter}).items()}
    return subject.close_up({"original": subject.photo, "true layout": label_colors(subject.labels), **painted})


def places(subject: Subject, painter: Painter) -> Row:
    box = subject.objects[0][1]
    lefts = np.linspace(0, subject.photo.shape[1] - box.width, 7)[1:-1].astype(int).tolist()
    return {f"x = {left}": subject.repainted(painter, box.shifted(left - box.x0, 0))[0] for left in lefts}


def contexts(subject: Subject, painter: Painter) -> Row:
    photo, labels = subject.repainted(painter)
    layouts = {"true layout": label_colors(subject.labels), "predicted layout": label_colors(labels)}
    return subject.close_up({"original": subject.photo, **layouts, f"new {subject.objects[0][0]}": photo})


def colors(subject: Subject, painter: Painter) -> Row:
    painted = {color: subject.repainted(painter, style=f"color {color}")[0] for color in COLORS}
    return subject.close_up({"original": subject.photo, **painted})


def edits(subject: Subject, painter: Painter) -> Row:
    """The largest objects go, and new ones of their classes come at the mirrored places."""
    width, chosen = subject.photo.shape[1], subject.objects[:3]
    steps = [f"remove {box}" for _, box in chosen]
    steps += [f"add {name} {box.shifted(width - box.x1 - box.x0, 0)}" for name, box in reversed(chosen)]
    painted = painter.paint(subject.photo, steps, subject.labels)
    layouts = {"its layout": label_colors(subject.labels), "new layout": label_colors(painted.labels)}
    return {"original": subject.photo, **layouts, "manipulated": painted.photo}


FIGURES = {figure.__name__: figure for figure in (variants, places, contexts, colors, edits)}


def subjects(data: Path, split: str, subset: str | None, seed: int) -> Iterator[Subject]:
    photos = read_photo_set(data, split, subset)
    for index in np.random.default_rng(seed).permutation(len(photos)).tolist():
        labels, instances = photos.annotation(index)
        things = find_things(labels, photos.classes, instances, round(MIN_SHARE * len(labels)))
        whole = sorted((thing for thing in things if thing.is_whole(labels.shape)), key=lambda thing: -thing.mask.sum())
        if whole:
            yield Subject(photos.photo(index), labels, [(photos.classes.names[t.label], t.box) for t in whole])


def cell(picture: Pixels) -> Pixels:
    height = round(CELL_WIDTH * picture.shape[0] / picture.shape[1])
    return np.array(Image.fromarray(picture).resize((CELL_WIDTH, height), Image.Resampling.LANCZOS))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figure", choices=FIGURES)
    parser.add_argument("data", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument(
        "--weights", type=Path, action="append", default=[], help="folders of runs; default: the shipped networks"
    )
    parser.add_argument("--variant", type=Path, action="append", default=[], help="another image generator to show")
    parser.add_argument("--split", default="val")
    parser.add_argument("--subset")
    parser.add_argument("--rows", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    painter, draw = Painter.load(options.weights), FIGURES[options.figure]
    if options.figure == "variants":
        layout = [file for path in options.weights for file in path.rglob("layout.safetensors")]
        draw = partial(variants, others={str(path): Painter.load([*layout, path]) for path in options.variant})
    chosen = islice(subjects(options.data, options.split, options.subset, options.seed), options.rows)
    rows = [draw(subject, painter) for subject in chosen]
    if not rows:
        parser.error(f"{options.data} has no whole object that is large enough")
    pictures, captions = [cell(p) for row in rows for p in row.values()], [name for row in rows for name in row]
    write_image(options.output, contact_sheet(pictures, captions, len(rows[0])))


if __name__ == "__main__":
    main()
