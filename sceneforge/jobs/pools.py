"""Where chunks of work run: threads, processes or a Dask cluster, behind one interface."""

import json
import logging
import os
import pickle
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

from loky import ProcessPoolExecutor

from sceneforge.errors import SceneforgeError
from sceneforge.jobs.progress import notify
from sceneforge.scene.cores import CORES

MAX_WORKERS = 1024

Work = Callable[[Any], Any]


@dataclass(frozen=True)
class Compute:
    """`workers` cores of this machine (default: all that the process may use), or the Dask cluster at `scheduler`.

    Local work runs in threads, and moves to processes if the GIL holds it back, unless `processes` is false.
    """

    workers: int | None = None
    scheduler: str | None = None
    processes: bool = True

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= MAX_WORKERS:
            raise SceneforgeError(f"--workers must be from 1 to {MAX_WORKERS}, not {self.workers}")
        if self.workers is not None and self.scheduler is not None:
            raise SceneforgeError("--workers counts local cores; with --scheduler the cluster's workers are used")

    @property
    def cores(self) -> int:
        return self.workers or CORES

    def threads_each(self, count: int) -> int:
        """The threads that each of `count` items may use, so that a few items still fill the cores."""
        return 1 if self.scheduler else max(self.cores // count, 1)


class Pool(Protocol):
    """Runs one function on chunks. A result is the function's value and the seconds that it took."""

    chunk_seconds: float  # How long a chunk should take for its scheduling to cost next to nothing.

    def slots(self) -> int: ...
    def submit(self, chunk: Any) -> Any: ...
    def result(self, future: Any) -> tuple[Any, float]: ...
    def close(self) -> None: ...


def _timed(work: Work, chunk: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(chunk), time.perf_counter() - start


class ThreadPool:
    """No start-up, and one copy of the compiled code and of any network."""

    chunk_seconds = 0.1

    def __init__(self, work: Work, workers: int) -> None:
        self._work, self._workers, self._executor = work, workers, ThreadPoolExecutor(workers)

    def slots(self) -> int:
        return self._workers

    def submit(self, chunk: Any) -> Any:
        return self._executor.submit(_timed, self._work, chunk)

    def result(self, future: Any) -> tuple[Any, float]:
        return future.result()

    def close(self) -> None:
        self._executor.shutdown(cancel_futures=True)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Work:
    """A worker builds the function once. The bytes come from the process that started the job, never from a file."""
    return pickle.loads(packed)


def _pack(work: Work) -> bytes:
    import cloudpickle

    return cloudpickle.dumps(work)


def _run_packed(packed: bytes, chunk: Any) -> tuple[Any, float]:
    return _timed(_unpacked(packed), chunk)


_packed_work = b""  # In a worker process: the function of its pool.


def _start_worker(packed: bytes, parent: int) -> None:
    global _packed_work
    _packed_work = packed
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()


def _end_with(parent: int) -> None:
    """A parent that is killed outright cannot stop its workers, so they watch it."""
    while os.getppid() == parent:
        time.sleep(0.1)
    os._exit(1)


def _run_in_worker(chunk: Any) -> tuple[Any, float]:
    return _run_packed(_packed_work, chunk)


class ProcessPool:
    """loky's processes: unlike the standard library's, they are safe beside threads and need no `__main__` guard."""

    chunk_seconds = 0.25

    def __init__(self, work: Work, workers: int) -> None:
        one_thread = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        self._workers = workers
        self._executor = ProcessPoolExecutor(
            workers, initializer=_start_worker, initargs=(_pack(work), os.getpid()), env=one_thread
        )

    def slots(self) -> int:
        return self._workers

    def submit(self, chunk: Any) -> Any:
        return self._surviving(self._executor.submit, _run_in_worker, chunk)

    def result(self, future: Any) -> tuple[Any, float]:
        return self._surviving(future.result)

    @staticmethod
    def _surviving(call: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return call(*arguments)
        except BrokenExecutor as error:
            raise SceneforgeError("a worker process died, perhaps out of memory; try fewer --workers") from error

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)


class DaskPool:
    """A cluster whose workers may come and go. The scheduler runs a lost chunk again on another worker."""

    def __init__(self, work: Work, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise SceneforgeError("--scheduler needs Dask: pip install 'sceneforge[cluster]'") from None
        try:
            if address.endswith(".json"):  # What `dask scheduler --scheduler-file` writes.
                address = json.loads(Path(address).read_bytes())["address"]
            self._client = Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError, KeyError) as error:
            raise SceneforgeError(f"--scheduler {address}: no Dask scheduler answers there ({error})") from None
        self._address, self._slots, self._counted = address, 0, -float("inf")
        self._packed = self._client.submit(bytes, _pack(work), pure=False)  # A task, so that it outlives any worker.
        self.chunk_seconds = 1.0
        if not self._client.nthreads():
            notify(f"waiting for a worker to join {address}")

    def slots(self) -> int:
        if time.monotonic() - self._counted > 2:
            self._slots, self._counted = sum(self._client.nthreads().values()), time.monotonic()
            self.chunk_seconds = max(1.0, self._slots / 100)  # At most 100 tasks a second reach the scheduler.
        return max(self._slots, 1)

    def submit(self, chunk: Any) -> Any:
        return self._client.submit(_run_sealed, self._packed, pickle.dumps(chunk), pure=False)

    def result(self, future: Any) -> tuple[Any, float]:
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            raise SceneforgeError(f"{self._address}: one chunk killed several workers; give them more memory") from None
        except ImportError as error:
            raise SceneforgeError(f"{self._address}: {error}; install the same packages on every worker") from None
        except CancelledError:
            raise SceneforgeError(f"{self._address}: the scheduler is gone or cancelled the work") from None

    def close(self) -> None:
        log = logging.getLogger("distributed.client")  # It logs a traceback if the scheduler is gone.
        was_disabled, log.disabled = log.disabled, True
        try:
            self._client.close()
        finally:
            log.disabled = was_disabled


def _run_sealed(packed: bytes, chunk: bytes) -> tuple[Any, float]:
    """The chunk travels as bytes, which spares the scheduler a search of it for other tasks."""
    return _run_packed(packed, pickle.loads(chunk))
