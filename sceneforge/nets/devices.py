"""Where a network runs, and in which precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypeVar

import torch
from torch import nn

from sceneforge.errors import SceneforgeError, unknown

Precision = Literal["auto", "bf16", "fp32"]
Network = TypeVar("Network", bound=nn.Module)


def choose_device(name: str | torch.device | None = None) -> torch.device:
    """The device called `name` (cpu, cuda, cuda:1, mps), or the best one present."""
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name is None:
        return torch.device(next(kind for kind, count in counts.items() if count))
    kind, colon, index = str(name).lower().partition(":")
    if kind not in counts or (colon and not index.isdecimal()):
        raise unknown("device", str(name), counts)
    if int(index or 0) >= counts[kind]:
        raise SceneforgeError(f"device {str(name)!r} is not present on this machine")
    return torch.device(kind, int(index)) if colon else torch.device(kind)


def bf16_is_faster(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively; emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def autocast(device: torch.device, precision: Precision = "auto") -> torch.autocast:
    """A context in which convolutions and matrix products run in bfloat16, by default only where that is faster."""
    enabled = bf16_is_faster(device) if precision == "auto" else precision == "bf16"
    return torch.autocast(device.type if enabled else "cpu", torch.bfloat16, enabled=enabled)


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    """Use `count` threads: a caller with a thread on each core must not have torch start as many again in each."""
    before = torch.get_num_threads()
    if count is None or count == before:  # Setting it empties torch's cache of convolution kernels.
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def place(network: Network, device: torch.device) -> Network:
    """Move `network` to `device`, in the memory layout that convolves fastest there."""
    layout = torch.contiguous_format if device.type == "mps" else torch.channels_last
    return network.to(device, memory_format=layout)  # type: ignore[call-overload]
