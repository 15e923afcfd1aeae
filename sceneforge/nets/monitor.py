"""What a run shows of itself: a progress bar, TensorBoard curves and sample grids."""

import math
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from torch import Tensor
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import make_grid, save_image

from sceneforge.files import atomic_path
from sceneforge.nets.training import Schedule


class Monitor:
    """Collects the losses. Only the `active` one of a run's processes writes anything."""

    def __init__(self, folder: Path, title: str, step: int, schedule: Schedule, active: bool) -> None:
        self.history: dict[str, list[float]] = defaultdict(list)
        self._folder, self._title, self._schedule = folder, title, schedule
        self._writer = SummaryWriter(str(folder / "tensorboard"), purge_step=step + 1) if active else None
        console = Console(stderr=True)
        self._bar = Progress(
            *Progress.get_default_columns(),
            MofNCompleteColumn(),
            console=console,
            disable=not (active and console.is_terminal),
        )
        self._task = self._bar.add_task(title, total=schedule.steps, completed=step)

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
        if self._writer:
            self._writer.close()

    def record(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self.history[name].append(value)
        self._bar.update(self._task, completed=step)
        if self._writer and (step % self._schedule.log_every == 0 or step == self._schedule.steps):
            means = {name: fmean(self.history[name][-self._schedule.log_every :]) for name in values}
            for name, mean in means.items():
                self._writer.add_scalar(name, mean, step)
            terms = ", ".join(f"{name} {mean:.4g}" for name, mean in means.items())
            self._bar.console.out(f"{self._title} {step}/{self._schedule.steps}: {terms}", highlight=False)

    def show(self, step: int, pictures: Tensor | None) -> None:
        if self._writer and pictures is not None:
            grid = make_grid(pictures.float().clamp(0, 1).cpu(), math.ceil(math.sqrt(len(pictures))))
            self._writer.add_image("samples", grid, step)
            with atomic_path(self._folder / "samples.png") as partial:
                save_image(grid, partial)
