"""Finding and reading weight files, which needs no torch."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import safetensors

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath

FORMAT_VERSION = 1
Settings = TypeVar("Settings")


class _Header(msgspec.Struct):
    version: int
    kind: str = ""
    config: msgspec.Raw = msgspec.Raw(b"null")


def shipped_weights(kind: str) -> Path:
    """The file inside the package that holds the network called `kind`."""
    return Path(__file__).parents[1] / "weights" / f"{kind}.safetensors"


def weights_file(kind: str, weights: StrPath | None) -> Path:
    """The file that `--weights` means: itself, a run's export, or the shipped one."""
    path = shipped_weights(kind) if weights is None else Path(weights)
    path = path / f"{kind}.safetensors" if path.is_dir() else path
    if not path.is_file():
        raise SceneforgeError(f"{path}: no such weights file")
    return path


def files_by_kind(paths: Iterable[StrPath], kinds: Sequence[str]) -> dict[str, Path]:
    """The networks in weight files, and in folders that hold `KIND.safetensors` directly or one level down."""
    found: dict[str, Path] = {}
    for path in map(Path, paths):
        files = [file for kind in kinds for depth in ("", "*/") for file in path.glob(f"{depth}{kind}.safetensors")]
        if path.is_dir() and not files:
            raise SceneforgeError(f"{path}: holds no weights ({', '.join(kinds)})")
        for file in files or [path]:
            if (kind := weights_kind(file)) not in kinds:
                raise SceneforgeError(f"{file}: holds {kind!r} weights, not those of {', '.join(kinds)}")
            if found.setdefault(kind, file.absolute()) != file.absolute():
                raise SceneforgeError(f"{found[kind]} and {file} both hold {kind} weights; name one of them")
    return found


def weights_kind(path: Path) -> str:
    """Which network a file holds."""
    with _opened(path) as (_, header):
        return header.kind


def read_tensors(
    path: Path, kind: str, config_type: type[Settings], framework: str = "pt"
) -> tuple[dict[str, Any], Settings]:
    """Read what `write_tensors` wrote, refusing another kind or a newer version."""
    with _opened(path, framework) as (file, header):
        if header.kind != kind:
            raise SceneforgeError(f"{path}: holds {header.kind!r} weights, not {kind!r} weights")
        config = msgspec.json.decode(header.config, type=config_type)
        return {name: file.get_tensor(name) for name in file.keys()}, config  # noqa: SIM118


@contextmanager
def _opened(path: Path, framework: str = "numpy") -> Iterator[tuple[Any, _Header]]:
    if not path.is_file():
        raise SceneforgeError(f"{path}: no such weights file")
    try:
        with safetensors.safe_open(path, framework) as file:
            header = msgspec.json.decode((file.metadata() or {}).get("sceneforge", "{}"), type=_Header)
            if header.version > FORMAT_VERSION:
                raise SceneforgeError(f"{path}: has format version {header.version}; upgrade sceneforge to read it")
            yield file, header
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise SceneforgeError(f"{path}: is not a sceneforge weights file ({error})") from None
