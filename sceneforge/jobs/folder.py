"""A job that fills a folder with each sample's files, and with index files that are made from its records."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, Protocol

from sceneforge.errors import SceneforgeError
from sceneforge.files import PARTIAL_PREFIX, STATE_FOLDER, stem_of, write_parts
from sceneforge.jobs.job import Job
from sceneforge.jobs.pools import Compute

_SEAL = "seal.json"
_CLAIM = "claim.json"  # The stems of a run's files, or how many numbered ones. No other file is ever removed.
_PLACES = "places.json"  # Where those files lie.


class Layout(Protocol):
    """Where a folder's files lie. `formats.layouts` explains each member."""

    @property
    def root(self) -> Path: ...
    @property
    def index_files(self) -> tuple[str, ...]: ...
    @property
    def folders(self) -> tuple[str, ...]: ...
    def shards(self, count: int) -> int | None: ...
    def intact(self, names: Iterable[str]) -> int: ...
    def advance(self, before: int, done: int) -> None: ...
    def finish(self, count: int, records: Callable[[], Iterator[bytes]]) -> None: ...


def require_state(root: Path) -> None:
    """A worker calls this before it writes."""
    if not (root / STATE_FOLDER).is_dir():
        raise SceneforgeError(f"{root}: is gone, or is not on a file system that all workers share")


def fill(
    job: Job,
    work: Callable[[Any], Sequence[bytes]],
    layout: Layout,
    items: Sequence[Any],
    names: Iterable[str],
    compute: Compute,
    *,
    batch: int | None = None,
    progress: bool = True,
) -> None:
    """Bring the folder to hold exactly `items`, whatever state an earlier run of this job left it in.

    `items` is a range for `generate`, whose names follow a pattern, and otherwise a list.
    """
    if job.overwrite:
        job.rewind(len(items))
    before = job.done
    if job.was_finished:
        _refuse_edited(job, layout)
    if job.done <= len(items):
        claim = len(items) if isinstance(items, range) else [stem_of(name) for name in names]
        _sweep(layout.root, layout.folders, _claimed(job, len(items)), layout.shards(job.done))
        write_parts(job.state / _CLAIM, [json.dumps(claim).encode()])
        write_parts(job.state / _PLACES, [json.dumps([layout.index_files, layout.folders, layout.shards(0)]).encode()])
        job.rewind(before := layout.intact(islice(names, job.done)))

    def after_chunk(done: int) -> None:
        nonlocal before
        layout.advance(before, done)
        before = done

    job.run(work, items, compute, batch=batch, progress=progress, after_chunk=after_chunk)
    layout.finish(len(items), job.records)
    write_parts(job.state / _SEAL, [json.dumps(_digests(layout)).encode()])
    shutil.rmtree(job.state / "parts", ignore_errors=True)
    if compute.scheduler:  # A worker that was killed may have left half a file.
        _sweep(layout.root, layout.folders, lambda stem: False, None)


def _digests(layout: Layout) -> dict[str, str]:
    digests = {}
    for name in layout.index_files:
        with suppress(FileNotFoundError), (layout.root / name).open("rb") as stream:
            digests[name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digests


def _refuse_edited(job: Job, layout: Layout) -> None:
    """The index files are written again from the journal, which would undo a user's changes to them."""
    sealed = json.loads((job.state / _SEAL).read_bytes())
    for name, digest in _digests(layout).items():
        if digest != sealed.get(name):
            raise SceneforgeError(f"{job.output / name}: was changed since it was written; move it away to go on")


def discard(job: Job, spare: Path | None = None) -> None:
    """Remove the files of the job's earlier run, but for `spare`, the new run's input."""
    if not (job.state / _PLACES).exists():
        return
    index_files, folders, first_shard = json.loads((job.state / _PLACES).read_bytes())
    for name in index_files:
        if (index := job.output / name).exists() and not (spare and index.samefile(spare)):
            index.unlink()
    _sweep(job.output, folders, _claimed(job, 0), first_shard)
    shutil.rmtree(job.state / "parts", ignore_errors=True)
    (job.state / _PLACES).unlink()
    (job.state / _CLAIM).unlink()


def _claimed(job: Job, first: int) -> Callable[[str], bool]:
    """Tells the stems that the earlier run set out to write, from its sample `first` on."""
    file = job.state / _CLAIM
    claim = json.loads(file.read_bytes()) if file.exists() else []
    if isinstance(claim, list):
        return set(claim[first:]).__contains__
    pattern = re.compile(re.escape(f"{job.settings['prefix']}_{job.settings['split']}_") + r"(\d{6,})")
    return lambda stem: bool((match := pattern.fullmatch(stem)) and first <= int(match[1]) < claim)


def _sweep(root: Path, folders: Sequence[str], is_stale: Callable[[str], bool], first_stale_shard: int | None) -> None:
    """Remove half-written files, the samples that `is_stale` tells by their stem, and shards from a number on."""
    parents = [parent for parent in {(root / name).parent for name in folders} - {root} if parent.is_dir()]
    for file in [file for folder in (root, root / STATE_FOLDER, *parents) for file in folder.iterdir()]:
        shard = first_stale_shard is not None and re.fullmatch(r"shard-(\d{6,})\.tar", file.name)
        if file.name.startswith(PARTIAL_PREFIX) or (shard and int(shard[1]) >= (first_stale_shard or 0)):
            file.unlink(missing_ok=True)
    for name in folders:
        if (root / name).is_dir():
            _sweep_folder(root / name, "", is_stale)
    for parent in parents:
        with suppress(OSError):  # It still holds files.
            parent.rmdir()


def _sweep_folder(folder: Path, lead: str, is_stale: Callable[[str], bool]) -> None:
    removed = False
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                _sweep_folder(Path(entry), f"{lead}{entry.name}/", is_stale)
            elif entry.name.startswith(PARTIAL_PREFIX) or is_stale(stem_of(lead + entry.name)):
                Path(entry).unlink(missing_ok=True)
                removed = True
    if removed:
        with suppress(OSError):  # It still holds files.
            folder.rmdir()
