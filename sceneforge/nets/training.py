"""The one training loop."""

import copy
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils.data import DataLoader, Dataset

from sceneforge.errors import SceneforgeError
from sceneforge.nets.checkpoints import check_folder, restore_checkpoint, save_checkpoint, write_settings
from sceneforge.nets.devices import Precision, autocast, choose_device, place
from sceneforge.nets.presets import Config
from sceneforge.nets.weights import save_weights

if TYPE_CHECKING:
    from sceneforge.nets.processes import Processes

Losses = dict[str, dict[str, Tensor]]
"""For each optimiser's name, the named scalar terms whose sum it lowers."""
Batches = Callable[[np.random.Generator, int], Any]
"""Draws a batch of the given size, with no other source of chance: tensors in any nest of lists, tuples and dicts."""
Positive = Annotated[int, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Schedule(Config, frozen=True):
    """How long and how a run goes. docs/training.md describes each field."""

    steps: Positive = 1000
    batch_size: Positive = 8
    warmup_steps: Count = 0
    decay_fraction: Fraction = 0.5
    ema_decay: Fraction = 0.999
    clip_norm: Annotated[float, msgspec.Meta(gt=0)] | None = None
    seed: Count = 0
    precision: Precision = "auto"
    minutes: Annotated[float, msgspec.Meta(ge=0)] | None = None
    workers: Count = 0
    log_every: Positive = 50
    checkpoint_every: Positive = 500

    def rate_factor(self, step: int) -> float:
        """The multiplier of every learning rate: a linear rise, a plateau, and a linear fall to zero."""
        return min(
            1, (step + 1) / (self.warmup_steps + 1), (self.steps - step) / max(self.decay_fraction * self.steps, 1)
        )


class Task(nn.Module, ABC):
    """What to train. `model` is averaged and exported as `kind` with `config`; other submodules only help."""

    def __init__(self, kind: str, model: nn.Module, config: object) -> None:
        super().__init__()
        self.kind, self.model, self.config = kind, model, config

    @abstractmethod
    def optimizers(self) -> dict[str, Optimizer]:
        """Each optimiser by name, at its peak learning rate. Called once, after the task has moved to its device."""

    @abstractmethod
    def losses(self, batch: Any, step: int) -> Losses:
        """One forward pass. Terms reach only their own optimiser's parameters, so nothing needs detaching.

        An optimiser that is left out rests for this step.
        """

    def pictures(self, model: Any, batch: Any) -> Tensor | None:
        """(N, 3, H, W) samples in 0..1 from the averaged `model`, for TensorBoard."""
        return None


@dataclass(frozen=True)
class TrainingResult:
    """The averaged model and its file; `losses` has each term (`optimiser/term`) at each step of this call."""

    model: nn.Module
    weights: Path
    step: int
    finished: bool
    losses: dict[str, list[float]]

    def __str__(self) -> str:
        return f"{self.weights}: step {self.step}{'' if self.finished else '; the same command resumes'}"


def train(
    task: Task,
    batches: Batches,
    schedule: Schedule,
    folder: Path | str,
    *,
    settings: object = None,
    device: str | None = None,
) -> TrainingResult:
    """Train `task`, or resume the run in `folder`, and export `folder/KIND.safetensors` at every checkpoint.

    `settings` (the recipe, the data's name) is recorded with the run, which resumes only if they are the same.
    """
    from sceneforge.nets.monitor import Monitor
    from sceneforge.nets.processes import Processes

    folder, processes = Path(folder), Processes(choose_device(device))
    record = {"kind": task.kind, "model": task.config, "schedule": schedule, "settings": settings}
    check_folder(folder, record)
    processes.share(place(task, processes.device).train())
    average = copy.deepcopy(task.model).eval().requires_grad_(False)
    networks, optimizers = nn.ModuleDict({"task": task, "average": average}), task.optimizers()
    peaks = {name: [group["lr"] for group in optimizer.param_groups] for name, optimizer in optimizers.items()}
    step = restore_checkpoint(folder, networks, optimizers)
    processes.wait()
    if processes.is_main:
        write_settings(folder, record)
    weights = folder / f"{task.kind}.safetensors"
    deadline = time.monotonic() + 60 * (math.inf if schedule.minutes is None else schedule.minutes)
    loader = DataLoader(
        _Stream(batches, schedule, processes.rank),
        batch_size=None,
        sampler=range(step, schedule.steps),
        num_workers=schedule.workers,
        pin_memory=processes.device.type == "cuda",
    )
    with Monitor(folder, task.kind, step, schedule, processes.is_main) as monitor:
        for loaded in loader:
            batch = processes.to_device(loaded)
            torch.manual_seed(int(np.random.default_rng([schedule.seed, step, processes.rank, 1]).integers(2**63)))
            with autocast(processes.device, schedule.precision):
                losses = task.losses(batch, step)
            values, late = _agreed(losses, time.monotonic() >= deadline, processes)
            _stop_unless_finite(values, folder, step)
            for name, optimizer in optimizers.items():
                for group, peak in zip(optimizer.param_groups, peaks[name], strict=True):
                    group["lr"] = peak * schedule.rate_factor(step)
            _descend(losses, optimizers, schedule.clip_norm, processes)
            step += 1
            _follow(average, task.model, min(schedule.ema_decay, (step - 1) / (step + 9)))
            monitor.record(step, values)
            if processes.is_main and (late or step == schedule.steps or step % schedule.checkpoint_every == 0):
                sizes = {name: float(weight.detach().abs().sum()) for name, weight in task.named_parameters()}
                _stop_unless_finite(sizes, folder, step - 1)
                save_weights(weights, average, task.kind, task.config)
                save_checkpoint(folder, step, networks, optimizers)
                with torch.no_grad():
                    monitor.show(step, task.pictures(average, batch))
            if late:
                break
    processes.wait()
    return TrainingResult(average, weights, step, step >= schedule.steps, monitor.history)


@dataclass
class _Stream(Dataset[Any]):
    """The batch of a step depends on the seed, the step and the process alone, so resuming repeats nothing."""

    batches: Batches
    schedule: Schedule
    rank: int

    def __getitem__(self, step: int) -> Any:
        return self.batches(np.random.default_rng([self.schedule.seed, step, self.rank, 0]), self.schedule.batch_size)


def _agreed(losses: Losses, late: bool, processes: "Processes") -> tuple[dict[str, float], bool]:
    """The terms' means over all processes, and whether any is out of time: all then take the same decisions."""
    terms = {f"{name}/{key}": term.detach().float() for name, named in losses.items() for key, term in named.items()}
    flag = torch.tensor(float(late), device=processes.device)
    *values, any_late = processes.mean(torch.stack([*terms.values(), flag])).tolist()
    return dict(zip(terms, values, strict=True)), any_late > 0


def _stop_unless_finite(values: Mapping[str, float], folder: Path, step: int) -> None:
    for name, value in values.items():
        if not math.isfinite(value):
            raise SceneforgeError(
                f"{folder}: {name} is {value} at step {step + 1}; the last checkpoint is untouched; "
                "check the data, or lower the learning rate"
            )


def _descend(
    losses: Losses, optimizers: Mapping[str, Optimizer], clip_norm: float | None, processes: "Processes"
) -> None:
    """Take every gradient at the same point, then step every optimiser."""
    for position, (name, terms) in enumerate(losses.items(), 1):
        parameters = [p for group in optimizers[name].param_groups for p in group["params"] if p.requires_grad]
        total = torch.stack([term.float() for term in terms.values()]).sum()
        total.backward(inputs=parameters, retain_graph=position < len(losses))
        processes.average_gradients(parameters)
        if clip_norm is not None:
            nn.utils.clip_grad_norm_(parameters, clip_norm, foreach=processes.device.type != "mps")
    for name in losses:
        optimizers[name].step()
        optimizers[name].zero_grad()


@torch.no_grad()
def _follow(average: nn.Module, model: nn.Module, decay: float) -> None:
    """Move the exponential moving average of the weights and running statistics one step."""
    pairs = zip([*average.parameters(), *average.buffers()], [*model.parameters(), *model.buffers()], strict=True)
    for mean, value in pairs:
        if mean.is_floating_point():
            mean.lerp_(value, 1 - decay)
        else:
            mean.copy_(value)
