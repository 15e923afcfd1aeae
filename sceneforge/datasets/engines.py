"""What turns parse graphs into images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath
from sceneforge.jobs import fingerprint
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import QUALITIES, trace

if TYPE_CHECKING:
    from sceneforge.refiner import Refiner

ENGINES = ("trace", "refiner")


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


@dataclass(frozen=True)
class RefinerEngine:
    """Each process loads the network on first use, so only its file's name travels."""

    weights: Path | None
    device: str | None

    @classmethod
    def of(cls, weights: StrPath | None, device: str | None) -> "RefinerEngine":
        return cls(None if weights is None else Path(weights).absolute(), device)

    @property
    def refiner(self) -> "Refiner":
        from sceneforge.refiner import load_refiner

        return load_refiner(self.weights, self.device)

    @property
    def digest(self) -> str:
        from sceneforge.nets.weight_files import weights_file

        return fingerprint([weights_file("refiner", self.weights).read_bytes()])

    @property
    def settings(self) -> dict[str, Any]:
        return {"engine": "refiner", "weights": self.digest}

    @property
    def batch(self) -> int | None:
        return self.refiner.batch

    def __call__(self, graphs: Sequence[ParseGraph]) -> Iterable[NDArray[np.uint8]]:
        return self.refiner(graphs, threads=1)


def load_engine(
    name: str = "trace",
    *,
    quality: str = "default",
    threads: int = 1,
    weights: StrPath | None = None,
    device: str | None = None,
) -> Engine:
    """The engine called `name`, which may use `threads` threads for one image."""
    if name not in ENGINES:
        raise unknown("engine", name, ENGINES)
    if quality not in QUALITIES:
        raise unknown("quality", quality, QUALITIES)
    if name == "trace":
        return TraceEngine(quality, threads)
    if quality != "default":
        raise SceneforgeError(f"--quality {quality} is for the tracer; the refiner has one quality")
    return RefinerEngine.of(weights, device)
