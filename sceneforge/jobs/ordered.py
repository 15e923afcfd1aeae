"""The one loop that cuts items into chunks, keeps a pool busy, and gives the results in order."""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from sceneforge.jobs.pools import Compute, DaskPool, Pool, ProcessPool, ThreadPool

Result = TypeVar("Result")

_CHUNKS_A_SLOT = 3  # In flight. With the size of a chunk, this bounds the memory of a run of any length.
_LARGEST_CHUNK = 2048
_PROCESSES_PAY_AFTER_S = 8.0
_WATCH_S = 1.0


class _GilWatch:
    """Tells when threads leave cores idle and enough work remains to pay for starting processes."""

    def __init__(self, cores: int) -> None:
        self._cores = cores
        self._since: tuple[float, float, int] | None = None

    def wants_processes(self, remaining: int) -> bool:
        now = (time.perf_counter(), time.process_time(), remaining)
        since = self._since = self._since or now  # Starts at the first result, so compiling is not counted.
        wall, cpu, done = now[0] - since[0], now[1] - since[1], since[2] - remaining
        if wall < _WATCH_S or not done:
            return False
        self._since = now
        return cpu < 0.85 * self._cores * wall and remaining * wall / done > _PROCESSES_PAY_AFTER_S


def ordered_map(
    work: Callable[[Any], Result],
    items: Sequence[Any],
    compute: Compute | None = None,
    *,
    batch: int | None = None,
    start: int = 0,
) -> Generator[tuple[int, Result], None, None]:
    """Yield (length, `work(chunk)`) for consecutive slices of `items[start:]`, in order, in flat memory.

    `work` must be picklable, safe to call from several threads, and safe to repeat. Chunks are sized by how long
    they take, unless `batch` fixes their size and their edges, as a network needs to give repeatable results.
    Close the generator to stop early.
    """
    if start >= len(items):
        return
    compute = compute or Compute()
    pool: Pool = DaskPool(work, compute.scheduler) if compute.scheduler else ThreadPool(work, compute.cores)
    may_move = compute.processes and not compute.scheduler and compute.cores > 1
    watch, pools = _GilWatch(compute.cores) if may_move else None, [pool]
    pending: deque[tuple[Pool, Any, int]] = deque()
    size, done, warm = 1, start, not compute.scheduler  # One cluster worker compiles; the others read its cache.
    try:
        while done < len(items):
            slots = pool.slots()
            while start < len(items) and len(pending) < (_CHUNKS_A_SLOT * slots if warm else 1):
                share = -(-(len(items) - start) // (2 * slots))  # Chunks shrink at the end, so all finish together.
                stop = min(start + (batch - start % batch if batch else min(size, share)), len(items))
                pending.append((pool, pool.submit(items[start:stop]), stop - start))
                start = stop
            owner, future, count = pending.popleft()
            result, seconds = owner.result(future)
            fitting = int(count * pool.chunk_seconds / max(seconds, 1e-6))
            size, done, warm = max(1, min(fitting, 8 * count, _LARGEST_CHUNK)), done + count, True
            yield count, result
            if watch and watch.wants_processes(len(items) - done):
                pools.append(pool := ProcessPool(work, compute.cores))
                watch = None
    finally:
        for pool in pools:
            pool.close()
