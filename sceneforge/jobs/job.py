"""A job: ordered parallel work whose results are journalled, so that the same command resumes it."""

import errno
import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sceneforge.errors import SceneforgeError
from sceneforge.files import STATE_FOLDER, StrPath, refuse_existing, write_parts
from sceneforge.jobs import journal
from sceneforge.jobs.ordered import ordered_map
from sceneforge.jobs.pools import Compute
from sceneforge.jobs.progress import notify, progress_bar

_STATE_VERSION = 1
_DESKTOP_FILES = (".DS_Store", "Thumbs.db", "desktop.ini", "lost+found")


def fingerprint(parts: Iterable[bytes | Path]) -> str:
    """A short hash of a job's inputs, for its settings. A file counts by its name, size and time of change."""
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            status = part.stat() if part.exists() else None
            part = repr((part.name, status and (status.st_size, status.st_mtime_ns))).encode()
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:16]


@dataclass(frozen=True)
class _Framed:
    work: Callable[[Any], Sequence[bytes]]

    def __call__(self, chunk: Sequence[Any]) -> bytes:
        records = self.work(chunk)
        if len(records) != len(chunk):
            raise RuntimeError(f"work gave {len(records)} records for {len(chunk)} items")
        return journal.frames(records)


class Job:
    """The locked state of one output. Get one from `file_job` or `folder_job`.

    `settings` are those in force, with the values that an earlier run drew. `done` items have their record.
    """

    def __init__(self, output: Path, state: Path) -> None:
        self.output, self.state = output, state
        self.settings: dict[str, Any] = {}
        self.done = 0
        self.was_finished = False  # Whether this run continues one that ended well.
        self.overwrite = False  # Whether the user lets it replace earlier results.
        self._journal, self._description = state / "journal", state / "job.json"

    def run(
        self,
        work: Callable[[Any], Sequence[bytes]],
        items: Sequence[Any],
        compute: Compute | None = None,
        *,
        batch: int | None = None,
        unit: str = "image",
        progress: bool = True,
        after_chunk: Callable[[int], None] | None = None,
    ) -> None:
        """Do the items that have no record yet. `work` maps a slice of `items` to one record for each.

        It may also write files of its own, through `atomic_path`. See `ordered_map` for `work` and `batch`.
        `after_chunk` is called here with the number of items done.
        """
        if self.done > len(items):
            raise SceneforgeError(
                f"{self.output}: holds {self.done} {unit}s already, more than {len(items)}; "
                "choose another output or pass --overwrite"
            )
        if batch and self.done < len(items):
            self.rewind(self.done - self.done % batch)
        if self.done < len(items):
            self._describe(finished=False)
        if self.done and progress:
            notify(f"{self.output}: {self.done} of {len(items)} {unit}s are done already")
        with (
            progress_bar(len(items), unit, done=self.done, show=progress) as advance,
            self._journal.open("ab") as stream,
            closing(ordered_map(_Framed(work), items, compute, batch=batch, start=self.done)) as results,
        ):
            for count, frames in results:
                stream.write(frames)
                stream.flush()
                self.done += count
                advance(count)
                if after_chunk:
                    after_chunk(self.done)

    def records(self) -> Iterator[bytes]:
        """The record of each item done, in order, streamed from the disk."""
        return journal.records(self._journal)

    def rewind(self, count: int) -> None:
        """Forget all records but the first `count`, so that `run` does those items again."""
        if count < self.done:
            self.done = journal.repair(self._journal, count)

    def _describe(self, finished: bool) -> None:
        description = {"version": _STATE_VERSION, "finished": finished, "settings": self.settings}
        write_parts(self._description, [json.dumps(description, sort_keys=True).encode()])

    def _earlier(self) -> dict[str, Any] | None:
        if not self._description.exists():
            return None
        try:
            earlier = json.loads(self._description.read_bytes())
            newer = earlier["version"] > _STATE_VERSION
        except (ValueError, KeyError, TypeError):
            raise SceneforgeError(f"{self._description}: is damaged; choose another output") from None
        if newer:
            raise SceneforgeError(f"{self.output}: was started by a newer sceneforge; update it")
        return earlier

    def _begin(
        self,
        settings: Mapping[str, Any],
        drawn: Mapping[str, Any],
        overwrite: bool,
        discard: Callable[["Job"], None] | None,
    ) -> None:
        asked = json.loads(json.dumps({**settings, "sceneforge": version("sceneforge")}, default=str))
        self.done, self.overwrite = journal.repair(self._journal), overwrite
        if earlier := self._earlier():
            self.settings = old = earlier["settings"]
            changed = [key for key in {**asked, **old} if key not in drawn and asked.get(key) != old.get(key)]
            if not changed and not (overwrite and earlier["finished"]):
                self.was_finished = earlier["finished"]
                return
            if self.done and not overwrite:
                key = changed[0]
                raise SceneforgeError(
                    f"{self.output}: was started with other settings ({key} was {old.get(key)!r}, is now "
                    f"{asked.get(key)!r}); choose another output or pass --overwrite"
                )
        self.rewind(0)
        if earlier and discard:
            discard(self)
        self.settings = {**asked, **drawn}
        self._describe(finished=False)


@contextmanager
def _locked(job: Job) -> Iterator[None]:
    """The operating system releases this lock however the process ends."""
    from filelock import FileLock, Timeout

    job.state.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(job.state / "lock").acquire(blocking=False)
    except Timeout:
        raise SceneforgeError(f"{job.output}: another run is writing it now") from None
    with lock:
        try:
            yield
        except KeyboardInterrupt:
            notify(f"{job.output}: stopped with {job.done} done; the same command resumes")
            raise
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            message = f"{job.output}: {error.strerror}; {job.done} done are kept, and the same command resumes"
            raise SceneforgeError(message) from None


@contextmanager
def file_job(
    output: StrPath, settings: Mapping[str, Any], *, drawn: Mapping[str, Any] | None = None, overwrite: bool = False
) -> Iterator[Job]:
    """A job whose result is one file, which the block writes from `job.records()`.

    The state lies in a hidden folder beside the file until the block ends well. `settings` hold, as JSON values, all
    that decides the result, a `fingerprint` of the inputs too. `drawn` are settings that the user left to chance,
    such as a fresh seed: a resumed job keeps the earlier values.
    """
    refuse_existing(output := Path(output), overwrite)
    job = Job(output, output.with_name(f".{output.name}{STATE_FOLDER}"))
    finished = locked = False
    try:
        with _locked(job):
            locked = True
            job._begin(settings, drawn or {}, overwrite, None)
            yield job
            finished = True
    finally:
        if finished or (locked and not job.done):
            shutil.rmtree(job.state, ignore_errors=True)


@contextmanager
def folder_job(
    output: StrPath,
    settings: Mapping[str, Any],
    *,
    drawn: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    discard: Callable[[Job], None] | None = None,
) -> Iterator[Job]:
    """A job that fills a folder. Its state stays in the folder, so that more items can be added later.

    A folder that holds other files is refused without `overwrite`. Before a job starts afresh over an earlier one,
    `discard` is called, with the earlier `job.settings`, to remove that job's files. See `file_job` for the rest.
    """
    job = Job(output := Path(output), output / STATE_FOLDER)
    if output.exists() and not output.is_dir():
        raise SceneforgeError(f"{output}: is a file; give a folder")
    if output.exists() and not overwrite and not job._description.exists():
        others = (entry.name for entry in output.iterdir() if entry.name not in (STATE_FOLDER, *_DESKTOP_FILES))
        if other := next(others, None):
            raise SceneforgeError(
                f"{output}: holds other files ({other}); choose an empty folder, or pass --overwrite to write there"
            )
    with _locked(job):
        job._begin(settings, drawn or {}, overwrite, discard)
        yield job
        job._describe(finished=True)
