"""Reading a file that users type, and writing any file so that it appears whole or not at all."""

# ruff: noqa: PTH103, PTH105, PTH108, PTH112, PTH118, PTH120, PTH122, PTH123
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sceneforge.errors import SceneforgeError

PARTIAL_PREFIX = ".partial-"
STATE_FOLDER = ".sceneforge"  # Where a job keeps what it needs to resume.

StrPath = str | os.PathLike[str]


def read_text(path: StrPath, most: int) -> str:
    """The text of a UTF-8 file, up to one character more than the `most` that the caller takes."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            return file.read(most + 1)
    except UnicodeError:
        raise SceneforgeError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise SceneforgeError(f"{path}: {error.strerror}") from None


@contextmanager
def _atomic_name(name: str) -> Iterator[str]:
    """Works on plain strings: pathlib interns each name, which some Python versions never free."""
    folder = os.path.dirname(name)
    if folder and not os.path.isdir(folder):
        os.makedirs(folder, exist_ok=True)
    partial = os.path.join(folder, f"{PARTIAL_PREFIX}{os.urandom(6).hex()}{os.path.splitext(name)[1]}")
    try:
        yield partial
        os.replace(partial, name)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(partial)
        if isinstance(error, OSError) and error.errno and error.filename in (None, partial):
            error.filename = name  # The user knows no temporary name, and a failed write has no name at all.
        raise


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary name beside `path`, with the same suffix, and rename it to `path` on success."""
    with _atomic_name(os.fspath(path)) as partial:
        yield Path(partial)


def write_parts(path: StrPath, parts: Iterable[bytes]) -> None:
    """Stream `parts` to a file that appears whole or not at all."""
    with _atomic_name(os.fspath(path)) as partial, open(partial, "wb") as stream:
        stream.writelines(parts)


def stem_of(name: str) -> str:
    """A file's name, folders included, without its suffix."""
    return name.rpartition(".")[0]


def refuse_existing(path: Path, overwrite: bool) -> None:
    """Stop before any work is done if writing `path` would replace something unasked."""
    if path.is_dir():
        raise SceneforgeError(f"{path}: is a folder; give a file name")
    if path.exists() and not path.is_file():
        raise SceneforgeError(f"{path}: is a device or a pipe; give a file name")
    if path.exists() and not overwrite:
        raise SceneforgeError(f"{path}: already exists; choose another name or pass --overwrite")
