"""What long work says on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(
    total: int | None, unit: str, *, done: int = 0, show: bool = True
) -> Iterator[Callable[[int], object]]:
    """Yield `advance(count)`. The bar appears after a second; in a log file it is redrawn only every ten."""
    if not show:
        yield lambda count: None
        return
    from tqdm import tqdm

    live = sys.stderr.isatty() or "ipykernel" in sys.modules
    interval = 0.1 if live else 10.0
    with tqdm(total=total, initial=done, unit=unit, delay=1, mininterval=interval, smoothing=0.05, miniters=1) as bar:
        yield bar.update


def notify(message: str) -> None:
    """One line for the person who waits."""
    print(message, file=sys.stderr, flush=True)
