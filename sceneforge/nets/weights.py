"""Weight files: half-precision safetensors that carry their kind, configuration and format version."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec
import safetensors.torch
import torch
from torch import Tensor, nn

from sceneforge.errors import SceneforgeError
from sceneforge.files import atomic_path
from sceneforge.nets.devices import Network, choose_device, place
from sceneforge.nets.weight_files import FORMAT_VERSION, Settings, read_tensors, weights_file


def write_tensors(path: Path, tensors: Mapping[str, Tensor], kind: str, config: object) -> None:
    """Write `tensors` as they are, atomically, under our header."""
    header = msgspec.json.encode({"version": FORMAT_VERSION, "kind": kind, "config": config}).decode()
    plain = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()
    }
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(plain, {"sceneforge": header}))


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
