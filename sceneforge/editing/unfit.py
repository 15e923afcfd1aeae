"""Inputs that a script does not fit. In a job's records, each has its reason in place of a scene."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sceneforge.errors import SceneforgeError
from sceneforge.files import write_parts
from sceneforge.formats.layouts import SCENE_FILE, ClevrLayout, Records
from sceneforge.formats.scene_writer import scene_file_parts
from sceneforge.jobs import Job

UNFIT = b"\n"  # Starts such a record.


@dataclass(frozen=True)
class GappedLayout(ClevrLayout):
    """A data set in which some inputs have no files."""

    left_out: frozenset[str] = frozenset()

    def intact(self, names: Iterable[str]) -> int:
        for count, name in enumerate(names := list(names)):
            if name not in self.left_out and not super().intact([name]):
                return count
        return len(names)

    def finish(self, count: int, records: Records) -> None:
        write_parts(self.root / SCENE_FILE, scene_file(self.info, records))


def _reasons(records: Records) -> tuple[str, ...]:
    return tuple(record[1:].decode() for record in records() if record[:1] == UNFIT)


def unfit_of(job: Job) -> tuple[str, ...]:
    """The reasons for the inputs that were left out. If that is all of them, the job fails and forgets them."""
    try:
        require_one_fit(job.records())
    except SceneforgeError:
        job.rewind(0)
        raise
    return _reasons(job.records)


def require_one_fit(records: Iterable[bytes]) -> None:
    unfit = []
    for record in records:
        if record[:1] != UNFIT:
            return
        unfit.append(record[1:].decode())
    raise SceneforgeError(unfit[0] if len(unfit) == 1 else f"the script fits none of the {len(unfit)}; {unfit[0]}")


def scene_file(info: Mapping[str, Any], records: Records) -> Iterator[bytes]:
    section = info["sceneforge"]
    info = {**info, "sceneforge": section | {"edit": section["edit"] | {"unfit": _reasons(records)}}}
    return scene_file_parts(info, (record for record in records() if record[:1] != UNFIT))
