"""Weight files: half-precision safetensors that carry their kind, configuration and format version."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, atomic_path
from sceneforge.nets.devices import Network, choose_device, place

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


def write_tensors(path: Path, tensors: Mapping[str, Tensor], kind: str, config: object) -> None:
    """Write `tensors` as they are, atomically, under our header."""
    header = msgspec.json.encode({"version": FORMAT_VERSION, "kind": kind, "config": config}).decode()
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(plain, {"sceneforge": header}))


def weights_kind(path: Path) -> str:
    """Which network a file holds."""
    with _opened(path) as (_, header):
        return header.kind


def read_tensors(path: Path, kind: str, config_type: type[Settings]) -> tuple[dict[str, Tensor], Settings]:
    """Read what `write_tensors` wrote, refusing another kind or a newer version."""
    with _opened(path) as (file, header):
        if header.kind != kind:
            raise SceneforgeError(f"{path}: holds {header.kind!r} weights, not {kind!r} weights")
        config = msgspec.json.decode(header.config, type=config_type)
        return {name: file.get_tensor(name) for name in file.keys()}, config  # noqa: SIM118


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, _Header]]:
    if not path.is_file():
        raise SceneforgeError(f"{path}: no such weights file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = msgspec.json.decode((file.metadata() or {}).get("sceneforge", "{}"), type=_Header)
            if header.version > FORMAT_VERSION:
                raise SceneforgeError(f"{path}: has format version {header.version}; upgrade sceneforge to read it")
            yield file, header
    except (safetensors.SafetensorError, msgspec.DecodeError) as error:
        raise SceneforgeError(f"{path}: is not a sceneforge weights file ({error})") from None


def save_weights(path: Path, network: nn.Module, kind: str, config: object) -> None:
    """Store `network` in half precision, with the `config` (anything that msgspec encodes) that rebuilds it."""
    write_tensors(path, {name: _halved(tensor) for name, tensor in network.state_dict().items()}, kind, config)


def load_weights(
    kind: str,
    config_type: type[Settings],
    build: Callable[[Settings], Network],
    path: Path | str | None = None,
    device: str | torch.device | None = None,
) -> Network:
    """The network `build(config)` with the weights of a file, a folder's `KIND.safetensors`, or the shipped file.

    It comes in float32, on the device, in evaluation mode and without gradients.
    """
    file = weights_file(kind, path)
    tensors, config = read_tensors(file, kind, config_type)
    with torch.random.fork_rng(devices=[]):
        network = build(config)
    try:
        network.load_state_dict(tensors)
    except RuntimeError:
        raise SceneforgeError(f"{file}: its tensors do not fit the network that its configuration describes") from None
    return place(network.eval().requires_grad_(False), choose_device(device))


def _halved(tensor: Tensor) -> Tensor:
    """Vectors stay in float32: they are a sliver of the file, and running variances leave float16's range."""
    if not tensor.is_floating_point() or tensor.ndim < 2:
        return tensor
    half = tensor.half()
    return half if half.isfinite().all() else tensor
