"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sceneforge.errors import SceneforgeError

PARTIAL_PREFIX = ".partial-"

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, with the same suffix, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.urandom(6).hex()}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(partial)):
            error.filename = str(path)  # The user knows no temporary name, and a failed write has no name at all.
        raise


def write_parts(path: StrPath, parts: Iterable[bytes]) -> None:
    """Stream `parts` to a file that appears whole or not at all."""
    with atomic_path(Path(path)) as partial, partial.open("wb") as stream:
        stream.writelines(parts)


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if writing `path` would replace something unasked."""
    if path.is_dir():
        raise SceneforgeError(f"{path}: is a folder; give a file name")
    if path.exists() and not overwrite:
        raise SceneforgeError(f"{path}: already exists; choose another name or pass --overwrite")
