"""Filling a data set's folder: the work of one chunk."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sceneforge.datasets.engines import Engine
from sceneforge.datasets.framing import Framing
from sceneforge.datasets.pairs import joined
from sceneforge.formats.layouts import ClevrLayout, PairLayout, Sample
from sceneforge.jobs.folder import require_state
from sceneforge.scene.graph import ParseGraph

Numbered = tuple[int, int, tuple[ParseGraph, ...]]  # A sample's position, its number, and its scene or pair of scenes.


@dataclass(frozen=True)
class SaveChunk:
    """What a worker does with a slice of the items: scenes, images, labels, files."""

    scenes: Callable[[Any], Sequence[Numbered]]
    engine: Engine
    framing: Framing
    layout: ClevrLayout | PairLayout

    def __call__(self, chunk: Any) -> list[bytes]:
        require_state(self.layout.root)
        numbered = self.scenes(chunk)
        samples = self._samples(numbered, 0)
        if len(numbered[0][2]) > 1:
            samples = map(joined, samples, self._samples(numbered, 1))
        return [self.layout.save(sample) for sample in samples]

    def _samples(self, numbered: Sequence[Numbered], half: int) -> Iterator[Sample]:
        images = self.engine([graphs[half] for *_, graphs in numbered])
        for (position, number, graphs), image in zip(numbered, images, strict=True):
            yield Sample(position, number, graphs[half], image, *self.framing.labels(graphs[half]))
