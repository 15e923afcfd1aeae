"""`compress`: images, folders and scene files to one .sfg file."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from sceneforge.codec.archive import open_archive
from sceneforge.codec.container import SUFFIX
from sceneforge.codec.images import MIN_PSNR, compress_image, require_psnr
from sceneforge.codec.index import Member, collection_parts, require_inside
from sceneforge.codec.scenes import scene_member, single_file
from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, refuse_existing, write_parts
from sceneforge.formats.images import IMAGE_SUFFIXES, find_images, read_image
from sceneforge.formats.scene_reader import SCENE_SUFFIXES, read_scenes
from sceneforge.jobs import Compute, Job, file_job, fingerprint
from sceneforge.scene.graph import ParseGraph

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar


@dataclass(frozen=True)
class Compressed:
    """What `compress` wrote: `count` images or scenes in `size` bytes."""

    path: Path
    count: int
    size: int
    psnr_db: float | None  # The images' mean; None for scene files.
    fallbacks: tuple[str, ...] = ()  # A line for each image that is stored as an ordinary picture.
    unreadable: tuple[str, ...] = ()  # A line for each image that could not be read, and so is not in the file.
    left_out: tuple[Path, ...] = ()  # The folders' files of other kinds.

    def __fspath__(self) -> str:
        return str(self.path)


class _Outcome(msgspec.Struct, array_like=True):
    """The journal's record of one input."""

    member: Member | None
    psnr_db: float = 0.0
    remark: str | None = None


def _outcomes(job: Job) -> Iterator[_Outcome]:
    return map(msgspec.msgpack.Decoder(_Outcome).decode, job.records())


def _members(job: Job) -> Iterator[Member]:
    return (outcome.member for outcome in _outcomes(job) if outcome.member)


@dataclass(frozen=True)
class _ImageWork:
    min_psnr: float
    parsing: dict[str, Any]

    def __call__(self, chunk: Sequence[tuple[str, Path]]) -> list[bytes]:
        return [msgspec.msgpack.encode(self._outcome(name, path)) for name, path in chunk]

    def _outcome(self, name: str, path: Path) -> _Outcome:
        try:
            image = read_image(path)
        except SceneforgeError as error:
            return _Outcome(None, remark=str(error).encode(errors="backslashreplace").decode())
        stored = compress_image(image, min_psnr=self.min_psnr, **self.parsing)
        remark = stored.fallback and f"{name}: {stored.fallback}"
        return _Outcome(msgspec.structs.replace(stored.member, name=name), stored.psnr_db, remark)


@dataclass(frozen=True)
class _SceneWork:
    lossy: bool

    def __call__(self, chunk: Sequence[ParseGraph]) -> list[bytes]:
        return [msgspec.msgpack.encode(_Outcome(scene_member(graph, self.lossy))) for graph in chunk]


def compress(
    inputs: StrPath | Iterable[StrPath],
    output: StrPath,
    *,
    min_psnr: float = MIN_PSNR,
    lossy: bool = False,
    grammar: "Grammar | Path | str | None" = None,
    weights: Path | str | None = None,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Compressed:
    """Store images or scene files, named one by one or as folders, in the .sfg file `output`. The same call resumes.

    Each image is stored as by `compress_image`; one that cannot be read is left out and reported in the result. Scene
    files come back byte for byte, unless `lossy` lets their numbers be rounded.
    """
    require_psnr(min_psnr)
    sources = list(dict.fromkeys(map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)))
    compute, output = Compute(workers, scheduler), Path(output)
    _refuse_mistakes(sources, output, overwrite)
    present = {source: _files_below(source, output) for source in sources}
    of_scenes = [source for source in sources if _holds_scenes(present[source])]
    if of_scenes and len(of_scenes) < len(sources):
        raise SceneforgeError(f"{of_scenes[0]}: scene files and images go into .sfg files of their own")
    files = list({_whole(file): file for below in present.values() for file in below}.values())
    paths = [file for file in files if _is_scene_file(file)] if of_scenes else find_images(sources)
    taken = set(map(_whole, paths))
    left_out = tuple(file for file in files if _whole(file) not in taken)
    alone = not of_scenes and len(sources) == 1 and not sources[0].is_dir()
    names = _names(sources, paths, alone, SCENE_SUFFIXES if of_scenes else IMAGE_SUFFIXES)
    settings = {"inputs": fingerprint([*paths, *(name.encode() for name in names)])}
    if of_scenes:
        with file_job(output, settings | {"lossy": lossy}, overwrite=overwrite) as job:
            _store_scenes(job, sources, dict(zip(names, paths, strict=True)), lossy, compute, progress)
            return Compressed(output, job.done, output.stat().st_size, None, left_out=left_out)

    from sceneforge.parsing.planning import ParsingPlan

    plan = ParsingPlan.of(len(paths), grammar, weights, device, compute)
    items = [(name, path.absolute() if scheduler else path) for name, path in zip(names, paths, strict=True)]
    with file_job(output, settings | plan.settings | {"min_psnr": min_psnr}, overwrite=overwrite) as job:
        job.run(_ImageWork(min_psnr, plan.options), items, plan.compute, progress=progress)
        return _store_images(job, alone, left_out)


def _store_images(job: Job, alone: bool, left_out: tuple[Path, ...]) -> Compressed:
    decibels: list[float] = []
    fallbacks: list[str] = []
    unreadable: list[str] = []
    for outcome in _outcomes(job):
        decibels += [outcome.psnr_db] if outcome.member else []
        if outcome.remark:
            (fallbacks if outcome.member else unreadable).append(outcome.remark)
    if not decibels:
        job.rewind(0)
        raise SceneforgeError(f"none of {len(unreadable)} images can be read; " * (len(unreadable) > 1) + unreadable[0])
    bodies = (member.body for member in _members(job))
    write_parts(job.output, [single_file(next(_members(job)))] if alone else collection_parts(_members(job), bodies))
    size, mean = job.output.stat().st_size, sum(decibels) / len(decibels)
    return Compressed(job.output, len(decibels), size, mean, tuple(fallbacks), tuple(unreadable), left_out)


def _store_scenes(
    job: Job, sources: Sequence[Path], files: dict[str, Path], lossy: bool, compute: Compute, progress: bool
) -> None:
    read = [read_scenes(source) for source in sources]
    job.run(_SceneWork(lossy), [graph for each in read for graph in each], compute, unit="scene", progress=progress)
    texts = {} if lossy else {name: path.read_bytes() for name, path in files.items()}
    data = b"".join(collection_parts(_members(job), (member.body for member in _members(job)), read[0].info, texts))
    if open_archive(data, str(job.output)).files != texts:
        raise RuntimeError("the packed scene files do not come back the same")
    write_parts(job.output, [data])


def _refuse_mistakes(sources: Sequence[Path], output: Path, overwrite: bool) -> None:
    if not sources:
        raise SceneforgeError("there is nothing to compress; name an image, a scene file or a folder")
    for source in sources:
        if not source.exists():
            raise SceneforgeError(f"{source}: no such file or folder")
        if source.is_file() and source.suffix.lower() == SUFFIX:
            raise SceneforgeError(f"{source}: is compressed already; did you mean decompress?")
        if output.is_file() and output.samefile(source):
            raise SceneforgeError(f"{output}: is the input itself; give a name that ends in {SUFFIX}")
    if output.suffix.lower() in IMAGE_SUFFIXES + SCENE_SUFFIXES:
        raise SceneforgeError(f"{output}: compress writes an .sfg file, so give a name that ends in {SUFFIX}")
    refuse_existing(output, overwrite)


def _whole(path: Path) -> str:
    return os.path.normpath(path.absolute())


def _files_below(source: Path, output: Path) -> list[Path]:
    """The file itself, or all that a folder shows at any depth; a link to a folder counts as a file."""
    if not source.is_dir():
        return [source]
    found = []
    for folder, folders, names in os.walk(source):
        folders[:] = [name for name in folders if not name.startswith(".")]
        links = [name for name in folders if Path(folder, name).is_symlink()]
        found += [Path(folder, name) for name in names + links if not name.startswith(".")]
    return sorted(file for file in found if file.name != output.name or _whole(file) != _whole(output))


def _is_scene_file(path: Path) -> bool:
    return path.suffix.lower() in SCENE_SUFFIXES


def _holds_scenes(files: Sequence[Path]) -> bool:
    """A folder with images in it stands for its images."""
    return any(map(_is_scene_file, files)) and not any(file.suffix.lower() in IMAGE_SUFFIXES for file in files)


def _names(sources: Sequence[Path], paths: Sequence[Path], alone: bool, suffixes: tuple[str, ...]) -> list[str]:
    """Each file's path from the folder that was given, or from the one that holds all that was given."""
    if alone:  # Its name is not stored.
        return [str(paths[0]).encode(errors="backslashreplace").decode()]
    root = os.path.commonpath([_whole(source if source.is_dir() else source.parent) for source in sources])
    names = [Path(_whole(path)).relative_to(root).as_posix() for path in paths]
    try:
        require_inside(names, suffixes)
    except SceneforgeError as error:
        raise SceneforgeError(f"{root}: {error}; rename the file") from None
    return names
