"""A numbered stream of samples, shared out exactly among a DataLoader's workers and a training run's ranks."""

import os
from collections.abc import Iterator
from typing import Any

import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from sceneforge.errors import SceneforgeError

_ENDLESS_EPOCH = 10**9


class NumberedStream(IterableDataset[Any]):
    """Gives `self.draw(i)` for i = 0, 1, 2, ..., each i in exactly one worker of one rank.

    An epoch has `n` samples, rounded up so that all ranks get as many, or no end. Without `rank` and `world_size`,
    they are read from `torch.distributed`, or else from the variables RANK and WORLD_SIZE.
    """

    def __init__(self, n: int | None = None, rank: int | None = None, world_size: int | None = None) -> None:
        if n is not None and n < 1:
            raise SceneforgeError(f"n must be at least 1, or None for an endless stream, not {n}")
        if (rank is None) != (world_size is None) or not 0 <= (rank or 0) < (1 if world_size is None else world_size):
            raise SceneforgeError(
                f"give both rank and world_size, with 0 <= rank < world_size, not {rank}, {world_size}"
            )
        self.n = n
        self._given = None if rank is None or world_size is None else (rank, world_size)
        self._inherited: tuple[int, int] | None = None
        self._epoch = torch.zeros((), dtype=torch.int64).share_memory_()  # Persistent workers see it change.

    def draw(self, index: int) -> Any:
        """The sample with this number."""
        raise NotImplementedError

    def set_epoch(self, epoch: int) -> None:
        """Each epoch has samples of its own. Without this call, every pass gives those of epoch 0."""
        self._epoch.fill_(epoch)

    def _place(self) -> tuple[int, int]:
        if self._given:
            return self._given
        if distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        if self._inherited and get_worker_info():
            return self._inherited
        return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))

    def __getstate__(self) -> dict[str, Any]:
        """A spawned loader worker has no process group to ask."""
        return self.__dict__ | {"_inherited": self._place()}

    def __len__(self) -> int:
        """The number of samples that this rank gets in an epoch."""
        if self.n is None:
            raise TypeError("an endless stream has no length")
        return -(-self.n // self._place()[1])

    def __iter__(self) -> Iterator[Any]:
        (rank, ranks), worker = self._place(), get_worker_info()
        turn, workers = (worker.id, worker.num_workers) if worker else (0, 1)
        length = _ENDLESS_EPOCH if self.n is None else len(self) * ranks
        first = int(self._epoch) * length
        return map(self.draw, range(first + rank, first + length, ranks)[turn::workers])
