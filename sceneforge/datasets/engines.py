"""What turns parse graphs into images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import unknown
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import QUALITIES, trace

ENGINES = ("trace",)


class Engine(Protocol):
    """Graphs in, uint8 (H, W, 3) images out, each at its camera's size. Picklable, and safe in several threads."""

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides the pixels, as JSON values. It is recorded, and a resumed run must match it."""

    @property
    def batch(self) -> int | None:
        """The number of graphs that it must get at a time, if that matters. Such an engine stays in one process."""

    def __call__(self, graphs: Sequence[ParseGraph]) -> Iterable[NDArray[np.uint8]]: ...


@dataclass(frozen=True)
class TraceEngine:
    quality: str
    threads: int
    batch = None

    @property
    def settings(self) -> dict[str, Any]:
        return {"engine": "trace", "quality": self.quality}

    def __call__(self, graphs: Sequence[ParseGraph]) -> Iterable[NDArray[np.uint8]]:
        return (trace(graph, self.quality, threads=self.threads) for graph in graphs)


def load_engine(name: str = "trace", *, quality: str = "default", threads: int = 1) -> Engine:
    """The engine called `name`, which may use `threads` threads for one image."""
    if name not in ENGINES:
        raise unknown("engine", name, ENGINES)
    if quality not in QUALITIES:
        raise unknown("quality", quality, QUALITIES)
    return TraceEngine(quality, threads)
