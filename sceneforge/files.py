"""Writing a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sceneforge.errors import SceneforgeError

PARTIAL_PREFIX = ".partial-"

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, with the same suffix, and rename it to `path` on success."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL_PREFIX}{secrets.token_hex(6)}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if writing `path` would replace something unasked."""
    if path.is_dir():
        raise SceneforgeError(f"{path}: is a folder; give a file name")
    if path.exists() and not overwrite:
        raise SceneforgeError(f"{path}: already exists; choose another name or pass --overwrite")
