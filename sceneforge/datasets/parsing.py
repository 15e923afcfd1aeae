"""`parse`: image files to a scene file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, refuse_existing, write_parts
from sceneforge.formats import encode_scene, find_images, read_image
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.names import distinct_names
from sceneforge.formats.scene_reader import require_scene_name
from sceneforge.formats.scene_writer import file_info, scene_file_parts
from sceneforge.grammar import Grammar
from sceneforge.jobs import Compute, file_job, fingerprint
from sceneforge.parsing import Parse
from sceneforge.parsing.frames import Image, resized
from sceneforge.parsing.planning import ParsingPlan
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import ground_truth

_PARSED, _UNEXPLAINED, _UNREADABLE = b"+", b"?", b"!"  # The first byte of a record.
_WIDEST_PX = 1280  # A wider image is shrunk as it is read, which bounds a batch's memory.


@dataclass(frozen=True)
class ParsedImages:
    """What `parse` wrote. `unexplained` names images that no scene of `grammar` shows; `unreadable` has lines."""

    path: Path
    count: int
    grammar: str
    unexplained: tuple[str, ...]
    unreadable: tuple[str, ...]

    def __fspath__(self) -> str:
        return str(self.path)


def annotated(result: Parse) -> ParseGraph:
    """The graph with its fit and its confidences as extra keys, which a scene file keeps."""
    objects = tuple(
        replace(item, extras=frozendict({**item.extras, "confidence": round(confidence, 6)}))
        for item, confidence in zip(result.graph.objects, result.confidences, strict=True)
    )
    extras = frozendict({**result.graph.extras, "fit_db": round(result.fit_db, 2), "explained": result.explained})
    return replace(result.graph, objects=objects, extras=extras)


@dataclass(frozen=True)
class _Work:
    plan: ParsingPlan
    fast: bool
    shared: Mapping[str, Any]

    def __call__(self, chunk: Sequence[tuple[int, str, Path]]) -> list[bytes]:
        parser, threads = self.plan.parser, self.plan.threads
        records, read = {}, []
        for index, name, path in chunk:
            try:
                read.append((index, name, *_read(path)))
            except SceneforgeError as error:
                records[index] = _UNREADABLE + str(error).encode(errors="backslashreplace")
        found = parser.detect([image for _, _, image, _ in read], threads)
        for (index, name, image, size), detections in zip(read, found, strict=True):
            result = parser.explain(image, detections, fast=self.fast, threads=threads)
            graph = annotated(result)
            graph = replace(
                graph, camera=graph.camera.resized(size), image_filename=name, image_index=index, split="new"
            )
            mark = _UNEXPLAINED if result.explained is False else _PARSED
            records[index] = mark + encode_scene(graph, ground_truth(graph), shared=self.shared)
        return [records[index] for index, _, _ in chunk]


def _read(path: Path) -> tuple[Image, tuple[int, int]]:
    image = read_image(path)
    height, width = image.shape[:2]
    if width > _WIDEST_PX:
        image = resized(image, (_WIDEST_PX, max(round(height * _WIDEST_PX / width), 1)))
    return image, (width, height)


def parse(
    images: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    fast: bool = False,
    grammar: Grammar | Path | str | None = None,
    weights: Path | str | None = None,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> ParsedImages:
    """Write the scene of each image, in files or folders, to the scene file `output`. The same call resumes.

    A file that cannot be read is left out and reported in the result. For an image in memory, see `parse_image`.
    """
    refuse_existing(output := Path(output), overwrite)
    if output.suffix.lower() in IMAGE_SUFFIXES:
        raise SceneforgeError(f"{output}: parse writes a scene file, so give a name such as scenes.json")
    require_scene_name(output, "parse")
    paths = find_images(images)
    plan, names = (
        ParsingPlan.of(len(paths), grammar, weights, device, Compute(workers, scheduler)),
        distinct_names(paths),
    )
    parser = plan.local_parser
    made_with = {"grammar": parser.grammar.name, "parser": "fast" if fast else "render and compare"}
    info = file_info(parser.world.empty_scene(), made_with=made_with)
    settings = made_with | plan.settings | {"images": fingerprint(paths)}
    work = _Work(plan, fast, info["sceneforge"])
    items = [
        (index, name, path.absolute() if scheduler else path)
        for index, (name, path) in enumerate(zip(names, paths, strict=True))
    ]
    unexplained, unreadable = [], []

    def scenes(records: Iterable[bytes]) -> Iterator[bytes]:
        for name, record in zip(names, records, strict=True):
            if record.startswith(_UNREADABLE):
                unreadable.append(record[1:].decode())
                continue
            if record.startswith(_UNEXPLAINED):
                unexplained.append(name)
            yield record[1:]

    with file_job(output, settings, overwrite=overwrite) as job:
        job.run(work, items, plan.compute, batch=plan.batch, progress=progress)
        if all(record.startswith(_UNREADABLE) for record in job.records()):
            reason = next(job.records())[1:].decode()
            job.rewind(0)
            raise SceneforgeError(reason if len(paths) == 1 else f"none of {len(paths)} images can be read; {reason}")
        write_parts(output, scene_file_parts(info, scenes(job.records())))
    return ParsedImages(
        output, len(paths) - len(unreadable), parser.grammar.name, tuple(unexplained), tuple(unreadable)
    )
