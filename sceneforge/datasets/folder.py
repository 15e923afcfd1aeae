"""Filling a data set's folder: the work of one chunk, and the steps before and after all chunks."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from sceneforge.datasets.engines import Engine
from sceneforge.datasets.framing import MAPS, Framing
from sceneforge.datasets.layouts import LAYOUTS, ClevrLayout, Sample, stem_of
from sceneforge.errors import SceneforgeError
from sceneforge.files import PARTIAL_PREFIX, write_parts
from sceneforge.jobs import Compute, Job
from sceneforge.jobs.job import STATE_FOLDER
from sceneforge.scene.graph import ParseGraph

Numbered = tuple[int, int, ParseGraph]  # A sample's position, its number, and its scene.

_SEAL = "seal.json"
_CLAIM = "claim.json"  # The stems of a run's files, or how many numbered ones. No other file is ever removed.


@dataclass(frozen=True)
class SaveChunk:
    """What a worker does with a slice of the items: scenes, images, labels, files."""

    scenes: Callable[[Any], Sequence[Numbered]]
    engine: Engine
    framing: Framing
    layout: ClevrLayout

    def __call__(self, chunk: Any) -> list[bytes]:
        if not (self.layout.root / STATE_FOLDER).is_dir():
            raise SceneforgeError(f"{self.layout.root}: is gone, or is not on a file system that all workers share")
        numbered = self.scenes(chunk)
        images = self.engine([graph for *_, graph in numbered])
        return [
            self.layout.save(Sample(position, number, graph, image, *self.framing.labels(graph)))
            for (position, number, graph), image in zip(numbered, images, strict=True)
        ]


def fill(
    job: Job, work: SaveChunk, items: Sequence[Any], names: Iterable[str], compute: Compute, progress: bool
) -> None:
    """Bring the folder to hold exactly `items`, whatever state an earlier run of this job left it in.

    `items` is a range for `generate`, whose names follow a pattern, and a list for `render`.
    """
    layout, before = work.layout, job.done
    if job.was_finished:
        _refuse_edited(job, layout)
    if job.done <= len(items):
        shards = -(-job.done // layout.shard_size) if job.settings["format"] == "webdataset" else None
        claim = len(items) if isinstance(items, range) else [stem_of(name) for name in names]
        _sweep(layout.root, _claimed(job, len(items)), shards)
        write_parts(job.state / _CLAIM, [json.dumps(claim).encode()])
        job.rewind(before := layout.intact(islice(names, job.done)))

    def after_chunk(done: int) -> None:
        nonlocal before
        layout.advance(before, done)
        before = done

    job.run(work, items, compute, batch=work.engine.batch, progress=progress, after_chunk=after_chunk)
    layout.finish(len(items), job.records)
    write_parts(job.state / _SEAL, [json.dumps(_digests(layout)).encode()])
    shutil.rmtree(job.state / "parts", ignore_errors=True)
    if compute.scheduler:  # A worker that was killed may have left half a file.
        _sweep(layout.root, lambda stem: False, None)


def _digests(layout: ClevrLayout) -> dict[str, str]:
    digests = {}
    for name in layout.index_files:
        with suppress(FileNotFoundError), (layout.root / name).open("rb") as stream:
            digests[name] = hashlib.file_digest(stream, "sha256").hexdigest()
    return digests


def _refuse_edited(job: Job, layout: ClevrLayout) -> None:
    """The index files are written again from the journal, which would undo a user's changes to them."""
    sealed = json.loads((job.state / _SEAL).read_bytes())
    for name, digest in _digests(layout).items():
        if digest != sealed.get(name):
            raise SceneforgeError(f"{job.output / name}: was changed since it was written; move it away to go on")


def discard(job: Job, spare: Path | None = None) -> None:
    """Remove the files of the job's earlier run, but for `spare`, the new run's input."""
    if not (job.state / _CLAIM).exists():
        return
    for name in LAYOUTS[job.settings["format"]].index_files:
        if (index := job.output / name).exists() and not (spare and index.samefile(spare)):
            index.unlink()
    _sweep(job.output, _claimed(job, 0), 0 if job.settings["format"] == "webdataset" else None)
    shutil.rmtree(job.state / "parts", ignore_errors=True)
    (job.state / _CLAIM).unlink()


def _claimed(job: Job, first: int) -> Callable[[str], bool]:
    """Tells the stems that the earlier run set out to write, from its sample `first` on."""
    file = job.state / _CLAIM
    claim = json.loads(file.read_bytes()) if file.exists() else []
    if isinstance(claim, list):
        return set(claim[first:]).__contains__
    pattern = re.compile(re.escape(f"{job.settings['prefix']}_{job.settings['split']}_") + r"(\d{6,})")
    return lambda stem: bool((match := pattern.fullmatch(stem)) and first <= int(match[1]) < claim)


def _sweep(root: Path, is_stale: Callable[[str], bool], first_stale_shard: int | None) -> None:
    """Remove half-written files, the samples that `is_stale` tells by their stem, and shards from a number on."""
    for file in [*root.iterdir(), *(root / STATE_FOLDER).iterdir()]:
        shard = first_stale_shard is not None and re.fullmatch(r"shard-(\d{6,})\.tar", file.name)
        if file.name.startswith(PARTIAL_PREFIX) or (shard and int(shard[1]) >= (first_stale_shard or 0)):
            file.unlink(missing_ok=True)
    for name in ("images", "masks", *MAPS):
        if (root / name).is_dir():
            _sweep_folder(root / name, "", is_stale)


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
