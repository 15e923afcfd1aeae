"""`decompress`: an .sfg file to an image, a scene file or a folder."""

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sceneforge.codec.archive import Archive, Item, open_archive, require_drawable, sized
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import PARTIAL_PREFIX, StrPath, refuse_existing, write_parts
from sceneforge.formats.images import IMAGE_SUFFIXES, write_image
from sceneforge.formats.scene_reader import SCENE_SUFFIXES, require_scene_name
from sceneforge.formats.scene_writer import SHARED_KEYS, write_scenes
from sceneforge.jobs import Compute, Job, fingerprint, folder_job
from sceneforge.tracer import ground_truth

_LISTED = 5


@dataclass(frozen=True)
class Decompressed:
    """What `decompress` wrote: `count` of `unit`. `without_scene` names the pictures that a scene file lacks."""

    path: Path
    count: int
    unit: str
    without_scene: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)


def decompress(
    source: StrPath,
    output: StrPath,
    *,
    name: str | None = None,
    index: int | None = None,
    size: tuple[int, int] | None = None,
    engine: str = "trace",
    quality: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Decompressed:
    """Write what the .sfg file `source` holds. The suffix of `output` asks for an image, a scene file or a folder.

    `name` or `index` picks one image or scene of an archive. See `decompress_image` for the ways to draw.
    """
    require_drawable(size, engine, quality, weights)
    source, output, archive = Path(source), Path(output), open_archive(source)
    chosen, suffix = _chosen(archive, name, index), output.suffix.lower()
    drawing = {"size": size, "engine": engine, "quality": quality, "weights": weights, "device": device}
    verbatim = bool(archive.files) and name is None and index is None and size is None
    to_scenes = suffix in SCENE_SUFFIXES or (suffix not in IMAGE_SUFFIXES and archive.info is not None)
    if to_scenes and (engine, quality) != ("trace", "default"):
        raise SceneforgeError(f"{output}: gets scenes, so nothing is drawn; name an image, or draw them with `render`")
    if suffix in IMAGE_SUFFIXES + SCENE_SUFFIXES:
        if output.is_file() and output.samefile(source):
            raise SceneforgeError(f"{output}: is the input itself; choose another name")
        refuse_existing(output, overwrite)
        if suffix in SCENE_SUFFIXES:
            if verbatim and [_is_json(name) for name in archive.files] == [_is_json(output.name)]:
                write_parts(output, archive.files.values())
                return Decompressed(output, len(archive), "scene")
            require_scene_name(output, "decompress")
            return _write_scene_file(archive, chosen, output, size, source.stem)
        if len(chosen) != 1:
            raise SceneforgeError(f"{source}: holds {len(chosen)}; pick one with --name or --index, or give a folder")
        write_image(output, archive.image(chosen[0], **drawing, threads=Compute(workers).cores))
        return Decompressed(output, 1, "image")
    if archive.info is None and archive.names == [None]:
        raise SceneforgeError(f"{output}: {source} holds one image, so give a name such as image.png or scene.json")
    settings = {"source": fingerprint([source]), "first": chosen[:1], "count": len(chosen), **drawing}
    if archive.info is None:
        with _filling(output, (archive.item(i).name or "" for i in chosen), settings, overwrite) as job:
            work, compute = _Draw(output, drawing), Compute(workers, processes=engine == "trace")
            job.run(work, _Items(archive, chosen), compute, progress=progress)
        return Decompressed(output, len(chosen), "image")
    with _filling(output, archive.files if verbatim else ["scenes.json"], settings, overwrite):
        if not verbatim:
            return _write_scene_file(archive, chosen, output / "scenes.json", size, source.stem)
        for file, text in archive.files.items():
            write_parts(output / file, [text])
    return Decompressed(output, len(archive.files), "scene file")


def _is_json(name: str) -> bool:
    """As opposed to JSON Lines."""
    return name.lower().endswith(".json")


def _chosen(archive: Archive, name: str | None, index: int | None) -> range:
    if name is not None and index is not None:
        raise SceneforgeError("give --name or --index, not both")
    if name is not None:
        names = [each or "" for each in archive.names]
        if not any(names):
            raise SceneforgeError(f"{archive.name}: holds no names; leave out --name")
        found = [i for i, each in enumerate(names) if each == name]
        found = found or [i for i, each in enumerate(names) if each.endswith(f"/{name}")]
        if not found:
            hint = str(unknown("name", name, names)).partition("; choose")[0]
            raise SceneforgeError(f"{archive.name}: {hint}" + "; see --list" * (not hint.endswith("?")))
        if len(found) > 1:
            listed = ", ".join(f"{i} ({names[i]})" for i in found[:_LISTED])
            raise SceneforgeError(f"{archive.name}: {len(found)} are called {name!r}; use --index with one of {listed}")
        index = found[0]
    if index is None:
        return range(len(archive))
    archive.item(index)  # Refuses an index that is not there.
    return range(index, index + 1)


def _write_scene_file(
    archive: Archive, chosen: range, output: Path, size: tuple[int, int] | None, stem: str
) -> Decompressed:
    """Scenes with their boxes. Those of images get the keys that `parse` gives them."""
    kept, names = [index for index in chosen if archive.has_graph(index)], archive.names
    if chosen and not kept:
        raise SceneforgeError(f"{archive.name}: holds no scene there, only ordinary pictures; ask for images")
    graphs = (sized(archive.graph(index), size) for index in kept)
    if archive.info is None:
        plain = stem.encode(errors="backslashreplace").decode()
        graphs = (
            replace(graph, image_filename=graph.image_filename or f"{plain}.png", image_index=index, split="new")
            for index, graph in zip(kept, graphs, strict=True)
        )
    section = (archive.info or {}).get("sceneforge")
    made_with = section if isinstance(section, dict) else {}
    made_with = {key: value for key, value in made_with.items() if key not in ("version", *SHARED_KEYS)}
    write_scenes(output, ((graph, ground_truth(graph)) for graph in graphs), info=archive.info, made_with=made_with)
    pictures = tuple(str(names[index]) for index in chosen if not archive.has_graph(index))
    return Decompressed(output, len(kept), "scene", pictures)


@contextmanager
def _filling(output: Path, names: Iterable[str], settings: dict[str, Any], overwrite: bool) -> Iterator[Job]:
    """A job that leaves nothing in the folder but the files `names`."""
    folders = [output / parent for parent in {name.rpartition("/")[0] for name in names}]
    for folder in folders:
        if not folder.resolve().is_relative_to(output.resolve()):
            raise SceneforgeError(f"{folder}: is a link that points outside the output folder")
    with folder_job(output, settings, overwrite=overwrite) as job:
        for folder in folders:
            for leftover in folder.glob(f"{PARTIAL_PREFIX}*"):  # Of a run that was killed.
                leftover.unlink()
        yield job
    shutil.rmtree(job.state)


class _Items(Sequence[Any]):
    """Copies entries out of the file only as chunks are cut, so memory stays flat."""

    def __init__(self, archive: Archive, indices: range) -> None:
        self._archive, self._indices = archive, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, chunk: Any) -> list[Item]:
        return [self._archive.item(index) for index in self._indices[chunk]]


@dataclass(frozen=True)
class _Draw:
    folder: Path
    drawing: dict[str, Any]

    def __call__(self, chunk: Sequence[Item]) -> list[bytes]:
        for item in chunk:
            write_image(self.folder / str(item.name), item.image(**self.drawing, threads=1))
        return [b""] * len(chunk)
