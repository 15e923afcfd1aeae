"""Where a data set's files lie in each format. Workers call `save`; the job's own process calls the rest."""

import dataclasses
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from isal import igzip
from numpy.typing import NDArray

from sceneforge.files import STATE_FOLDER, stem_of, write_parts
from sceneforge.formats.coco import Categories, coco_annotations, coco_file_parts, coco_image
from sceneforge.formats.images import PAIR_MAPS, encode_image, encode_png
from sceneforge.formats.scene_writer import encode_json, encode_scene, scene_file_parts
from sceneforge.formats.shards import pack_shard, sample_ends, tar_members
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.truth import GroundTruth
from sceneforge.scene.vocabulary import ATTRIBUTES

SCENE_FILE = "scenes.json"
AFTER = "after"  # The folder, or the start of the keys, of a pair's second half.

Records = Callable[[], Iterator[bytes]]


@dataclass(frozen=True)
class Sample:
    """One labelled image. `position` is its place in the set, and `number` fixes its COCO ids."""

    position: int
    number: int
    graph: ParseGraph
    image: NDArray[np.uint8]
    truth: GroundTruth
    maps: Mapping[str, NDArray[Any]]
    after: "Sample | None" = None  # The second half of a pair.


def _npy(array: NDArray[Any]) -> bytes:
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def _npz(**arrays: Any) -> bytes:
    stream = io.BytesIO()
    np.savez_compressed(stream, **arrays)
    return stream.getvalue()


_MAP_FILES: dict[str, tuple[str, Callable[[NDArray[Any]], bytes]]] = {
    "depth": (".npy", _npy),
    "normals": (".npy", _npy),
    "amodal": (".npz", lambda array: _npz(masks=array)),
    "instance-map": (".npz", lambda array: _npz(channels=array)),
    **dict.fromkeys(PAIR_MAPS, (".png", encode_png)),
}


def _lines(records: Records, which: int) -> Iterator[bytes]:
    return (line for record in records() if (line := record.split(b"\n")[which]))


@dataclass(frozen=True)
class ClevrLayout:
    """`images/`, `masks/`, a folder for each map, and the scene file. The other layouts build on it."""

    root: Path
    info: Mapping[str, Any]
    maps: tuple[str, ...]
    categories: Categories
    shard_size: int

    index_files: ClassVar[tuple[str, ...]] = (SCENE_FILE,)

    @property
    def folders(self) -> tuple[str, ...]:
        """Those below `root` that hold the samples' files."""
        return ("images", "masks", *self.maps)

    def shards(self, count: int) -> int | None:
        """How many shards hold the first `count` samples, if the layout has any."""
        return None

    def paths(self, name: str) -> list[str]:
        """The files of the sample whose image is called `name`, below `root`: image, mask, then the maps."""
        stem = stem_of(name)
        return [f"images/{name}", f"masks/{stem}.png", *(f"{m}/{stem}{_MAP_FILES[m][0]}" for m in self.maps)]

    def save(self, sample: Sample) -> bytes:
        """Write the sample's files, and return its lines for the index files."""
        self._write(sample)
        scene = encode_scene(sample.graph, sample.truth, shared=self.info["sceneforge"])
        return b"\n".join([scene, *self._index_lines(sample)])

    def _write(self, sample: Sample) -> None:
        paths = self.paths(name := str(sample.graph.image_filename))
        contents = [encode_image(sample.image, name[name.rindex(".") :]), encode_png(sample.truth.mask)]
        contents += [_MAP_FILES[m][1](sample.maps[m]) for m in self.maps]
        for path, content in zip(paths, contents, strict=True):
            write_parts(f"{self.root}/{path}", [content])

    def _index_lines(self, sample: Sample) -> list[bytes]:
        return []

    def intact(self, names: Iterable[str]) -> int:
        """How many of the first samples still have all their files."""
        count = 0
        for name in names:
            if not all(_has_content(f"{self.root}/{path}") for path in self.paths(name)):
                break
            count += 1
        return count

    def advance(self, before: int, done: int) -> None:
        """Samples from `before` up to `done` have just been saved."""

    def finish(self, count: int, records: Records) -> None:
        """Write the index files."""
        write_parts(self.root / SCENE_FILE, scene_file_parts(self.info, _lines(records, 0)))


def _has_content(path: str) -> bool:
    try:
        return os.stat(path).st_size > 0  # noqa: PTH116
    except FileNotFoundError:
        return False


class CocoLayout(ClevrLayout):
    index_files = (SCENE_FILE, "annotations.json")

    def _index_lines(self, sample: Sample) -> list[bytes]:
        annotations = coco_annotations(sample.graph, sample.truth, sample.number, self.categories)
        return [encode_json(coco_image(sample.graph, sample.number)), encode_json(annotations)[1:-1]]

    def finish(self, count: int, records: Records) -> None:
        info = {"description": "Made with sceneforge", **{k: v for k, v in self.info.items() if k != "sceneforge"}}
        parts = coco_file_parts(info, self.categories, _lines(records, 1), _lines(records, 2))
        write_parts(self.root / "annotations.json", parts)
        super().finish(count, records)


class ImageFolderLayout(ClevrLayout):
    """Hugging Face reads a column that ends in `file_name` as an image."""

    index_files = (SCENE_FILE, "metadata.jsonl")

    def _objects(self, graph: ParseGraph, truth: GroundTruth) -> dict[str, Any]:
        return {
            "id": [item.id for item in graph.objects],
            "category": [self.categories.name_of(item) for item in graph.objects],
            **{attribute: [getattr(item, attribute) for item in graph.objects] for attribute in ATTRIBUTES},
            "position": [tuple(map(float, item.position)) for item in graph.objects],
            "yaw_rad": [float(item.yaw_rad) for item in graph.objects],
            "bbox": truth.boxes,
            "amodal_bbox": truth.amodal_boxes,
            "area": truth.areas,
            "visible_fraction": truth.visible_fractions,
        }

    def _index_lines(self, sample: Sample) -> list[bytes]:
        graph, objects = sample.graph, self._objects(sample.graph, sample.truth)
        image, mask, *maps = self.paths(str(graph.image_filename))
        plain = {key: value for key, value in graph.extras.items() if isinstance(value, str | int | float)}
        row: dict[str, Any] = {
            key: value for key, value in plain.items() if not key.endswith("file_name") and key != "image"
        }
        row |= {"file_name": image, "mask_file_name": mask, "image_index": sample.number, "objects": objects}
        columns = [f"{name}_file_name" if name in PAIR_MAPS else f"{name}_path" for name in self.maps]
        files = dict(zip(columns, maps, strict=True))
        if after := sample.after:
            own = {"file_name": image, "mask_file_name": mask, **files}
            files |= {f"{AFTER}_{column}": f"{AFTER}/{path}" for column, path in own.items()}
            row[f"{AFTER}_objects"] = self._objects(after.graph, after.truth)
        return [encode_json(row | files)]

    def finish(self, count: int, records: Records) -> None:
        write_parts(self.root / "metadata.jsonl", (line + b"\n" for line in _lines(records, 1)))
        super().finish(count, records)


class WebDatasetLayout(ClevrLayout):
    """Each sample waits in a file of its own until its shard is full.

    Labels are arrays, never images, as WebDataset's image decoders would rescale them or turn them into colour.
    """

    def shard(self, number: int) -> Path:
        return self.root / f"shard-{number:06d}.tar"

    def shards(self, count: int) -> int | None:
        return -(-count // self.shard_size)

    def _part(self, position: int) -> str:
        return f"{self.root}/{STATE_FOLDER}/parts/{position}"

    def _write(self, sample: Sample) -> None:
        files: dict[str, bytes] = {}
        for lead, half in [("", sample), *([(f"{AFTER}.", sample.after)] if sample.after else [])]:
            files |= {f"{lead}png": encode_png(half.image), f"{lead}json": encode_scene(half.graph, half.truth)}
            for name, array in {"mask": half.truth.mask, **half.maps}.items():
                files[f"{lead}{name}.npy.gz"] = igzip.compress(_npy(array), 1, mtime=0)
        key = stem_of(str(sample.graph.image_filename)).replace(".", "_")
        write_parts(self._part(sample.position), [tar_members(key, files)])

    def intact(self, names: Iterable[str]) -> int:
        count = packed = 0
        for position, _ in enumerate(names):
            number, place = divmod(position, self.shard_size)
            if place == 0:
                packed = len(sample_ends(self.shard(number)))
            if place >= packed and not _has_content(self._part(position)):
                break
            count += 1
            if place + 1 == self.shard_size > packed:  # A crash came between the last sample and the packing.
                self._pack(number, count)
        return count

    def _pack(self, number: int, stop: int) -> None:
        pack_shard(self.shard(number), [self._part(position) for position in range(number * self.shard_size, stop)])

    def advance(self, before: int, done: int) -> None:
        for number in range(before // self.shard_size, done // self.shard_size):
            self._pack(number, (number + 1) * self.shard_size)

    def finish(self, count: int, records: Records) -> None:
        if count % self.shard_size:
            self._pack(count // self.shard_size, count)
        super().finish(count, records)


@dataclass(frozen=True)
class PairLayout:
    """Pairs in folders: the first halves in `before`'s, and the second halves as a data set in its subfolder."""

    before: ClevrLayout
    after: ClevrLayout

    @property
    def root(self) -> Path:
        return self.before.root

    @property
    def index_files(self) -> tuple[str, ...]:
        return (*self.before.index_files, *(f"{AFTER}/{name}" for name in self.after.index_files))

    @property
    def folders(self) -> tuple[str, ...]:
        return (*self.before.folders, *(f"{AFTER}/{name}" for name in self.after.folders))

    def shards(self, count: int) -> int | None:
        return None

    def save(self, sample: Sample) -> bytes:
        assert sample.after is not None
        return self.before.save(sample) + b"\0" + self.after.save(sample.after)

    def intact(self, names: Iterable[str]) -> int:
        return sum(1 for _ in takewhile(lambda name: self.before.intact([name]) and self.after.intact([name]), names))

    def advance(self, before: int, done: int) -> None:
        """Nothing waits to be packed."""

    def finish(self, count: int, records: Records) -> None:
        self.after.finish(count, lambda: (record.partition(b"\0")[2] for record in records()))
        self.before.finish(count, lambda: (record.partition(b"\0")[0] for record in records()))


def for_pairs(layout: ClevrLayout) -> "ClevrLayout | PairLayout":
    """The layout of the same format for samples that have a second half."""
    before = dataclasses.replace(layout, maps=(*layout.maps, *PAIR_MAPS))
    if isinstance(layout, WebDatasetLayout):
        return before
    kind = ClevrLayout if isinstance(layout, ImageFolderLayout) else type(layout)  # One table lists both halves.
    return PairLayout(before, kind(layout.root / AFTER, layout.info, before.maps, layout.categories, layout.shard_size))


LAYOUTS: dict[str, type[ClevrLayout]] = {
    "clevr": ClevrLayout,
    "coco": CocoLayout,
    "webdataset": WebDatasetLayout,
    "imagefolder": ImageFolderLayout,
}
