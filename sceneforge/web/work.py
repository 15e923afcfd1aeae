"""A file and the steps made on it: how a request names them, and how a command line repeats them."""

import shlex
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath
from typing import Annotated

from msgspec import Meta, Struct

Steps = Annotated[tuple[str, ...], Meta(max_length=10_000)]


class Work(Struct, frozen=True, kw_only=True):
    """`file` is an upload's key. `name` is only ever shown, and no file of that name is opened."""

    file: str
    name: Annotated[str, Meta(min_length=1, max_length=255)]
    steps: Steps = ()

    @property
    def label(self) -> str:
        """The name, fit for one line of a script."""
        return "".join(each if each.isprintable() and each != "/" else "_" for each in self.name)

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.label).suffix.lower()

    def renamed(self, ending: str) -> str:
        """The name of a download, which is never that of the file that it was made from."""
        return f"{PurePosixPath(self.label).stem.lstrip('-. ') or 'scene'}-{ending}"

    def command(self, verb: str, source: str, options: Sequence[str]) -> str:
        files = ["--script", self.renamed("edits.txt"), "-o", self.renamed("edited.png")]
        return shlex.join(["sceneforge", verb, "./" * source.startswith("-") + source, *options, *files])


def script_file(command: str, steps: Iterable[object]) -> bytes:
    """A script that says how to run it."""
    return "".join(f"{line}\n" for line in (f"# {command}", *steps)).encode()
