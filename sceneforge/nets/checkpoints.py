"""A run's folder: its settings, and the state from which it resumes."""

from collections.abc import Mapping
from pathlib import Path

import msgspec
import torch
from torch import nn
from torch.optim import Optimizer

from sceneforge.errors import SceneforgeError
from sceneforge.files import PARTIAL_PREFIX, atomic_path
from sceneforge.nets.presets import flattened
from sceneforge.nets.weight_files import read_tensors
from sceneforge.nets.weights import write_tensors

CHECKPOINT = "checkpoint.safetensors"
SETTINGS = "config.json"
MAY_CHANGE = {"steps", "minutes", "workers", "precision", "log_every", "checkpoint_every"}


def check_folder(folder: Path, settings: Mapping[str, object]) -> None:
    """Refuse a folder that holds anything but a run with these settings."""
    if not (folder / SETTINGS).exists():
        if folder.exists() and any(not entry.name.startswith(PARTIAL_PREFIX) for entry in folder.iterdir()):
            raise SceneforgeError(f"{folder}: holds other files; choose a new folder for this run")
        return
    try:
        old = flattened(msgspec.json.decode((folder / SETTINGS).read_bytes(), type=dict))
    except msgspec.DecodeError as error:
        raise SceneforgeError(f"{folder / SETTINGS}: is not the settings of a run ({error})") from None
    new = flattened(msgspec.json.decode(msgspec.json.encode(settings)))
    for key in new | old:
        section, _, leaf = key.rpartition(".")
        if old.get(key) != new.get(key) and not (section.endswith("schedule") and leaf in MAY_CHANGE):
            raise SceneforgeError(
                f"{folder}: holds a run with {key} = {old.get(key)!r}, not {new.get(key)!r}; choose a new folder"
            )


def write_settings(folder: Path, settings: Mapping[str, object]) -> None:
    with atomic_path(folder / SETTINGS) as partial:
        partial.write_bytes(msgspec.json.format(msgspec.json.encode(settings)))


def save_checkpoint(folder: Path, step: int, networks: nn.Module, optimizers: Mapping[str, Optimizer]) -> None:
    tensors = dict(networks.state_dict())
    for name, optimizer in optimizers.items():
        for index, state in optimizer.state_dict()["state"].items():
            kept = {key: torch.as_tensor(value) for key, value in state.items() if value is not None}
            tensors |= {f"{name}/{index}/{key}": value for key, value in kept.items()}
    write_tensors(folder / CHECKPOINT, tensors, "checkpoint", step)


def restore_checkpoint(folder: Path, networks: nn.Module, optimizers: Mapping[str, Optimizer]) -> int:
    """Load the folder's checkpoint, if it has one; gives the number of steps already done."""
    if not (folder / CHECKPOINT).exists():
        return 0
    tensors, step = read_tensors(folder / CHECKPOINT, "checkpoint", int)
    networks.load_state_dict({key: tensor for key, tensor in tensors.items() if "/" not in key})
    for name, optimizer in optimizers.items():
        parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        saved = optimizer.state_dict()
        for path, tensor in tensors.items():
            if path.startswith(f"{name}/"):
                index, key = path.split("/")[-2:]
                parameter = parameters[int(index)]
                # Fused optimisers walk memory in order, so a moment must be laid out like its parameter.
                value = torch.empty_like(parameter).copy_(tensor) if tensor.ndim > 1 else tensor.clone()
                saved["state"].setdefault(int(index), {})[key] = value
        optimizer.load_state_dict(saved)
    return step
