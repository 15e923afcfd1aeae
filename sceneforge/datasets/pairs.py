"""Counterfactual pairs: a scene, the same after one edit, and what differs. `editing` makes the edits."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from frozendict import frozendict
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.datasets.framing import Framing
from sceneforge.datasets.sources import SampledScenes
from sceneforge.errors import SceneforgeError
from sceneforge.formats.layouts import Sample
from sceneforge.jobs import Compute, ordered_map, progress_bar
from sceneforge.scene.graph import ParseGraph

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar

CHANGED_LEVELS = 3  # Smaller differences are mostly indirect light, which an edit changes far and wide.

_SPARES, _SPARE_STRIDE = 64, 2**40  # Scenes to fall back on where no edit fits, far beyond those of any data set.
_UNFIT = "no edit of these kinds is visible and gives a scene that the grammar could produce"

Pair = tuple[ParseGraph, ParseGraph]


class Edit(Protocol):
    @property
    def kind(self) -> str: ...
    @property
    def step(self) -> str: ...
    @property
    def ids(self) -> tuple[int, ...]: ...
    @property
    def graph(self) -> ParseGraph: ...


class Edits(Protocol):
    """What `pairs` takes: `RandomEdits`, or any picklable value with these members of it."""

    @property
    def settings(self) -> dict[str, Any]: ...
    def grammar_for(self, info: Mapping[str, Any], given: "Grammar | Path | str | None") -> "Grammar": ...
    def draw(
        self, graph: ParseGraph, grammar: "Grammar", key: object, framed: Callable[[ParseGraph], ParseGraph]
    ) -> Edit | None: ...


def pair_settings(edits: Edits | None) -> dict[str, Any]:
    """What a resumed job must match."""
    if isinstance(edits, str | list | tuple):
        raise SceneforgeError(f"pairs takes a value such as RandomEdits({edits!r})")
    return {"pairs": edits.settings} if edits else {}


@dataclass(frozen=True)
class Pairing:
    """Gives scenes their edited halves. Both halves come framed, and tell the edit in their extras."""

    edits: Edits
    grammar: "Grammar"
    seed: int
    framing: Framing

    def of(self, graph: ParseGraph) -> Pair | None:
        key = self.seed, graph.split, graph.image_index, [o.position for o in graph.objects]
        if (edit := self.edits.draw(graph, self.grammar, key, self.framing.apply)) is None:
            return None
        about = {"edit_kind": edit.kind, "edit_step": edit.step, "edit_ids": edit.ids}
        halves = (replace(half, extras=frozendict({**half.extras, **about})) for half in (graph, edit.graph))
        before, after = map(self.framing.apply, halves)
        return before, after

    @property
    def origin(self) -> dict[str, Any]:
        """What the data set's `info` records."""
        return {**self.edits.settings, "seed": self.seed, "grammar": self.grammar.name}

    def fitting(self, graphs: Sequence[ParseGraph], compute: Compute, progress: bool) -> tuple[list[Pair], list[str]]:
        """The pairs of the scenes that an edit fits, and a line for each other scene."""
        found: list[Pair | None] = []
        with progress_bar(len(graphs), "edit", show=progress) as advance:
            for count, pairs in ordered_map(self._of_each, graphs, compute):
                found += pairs
                advance(count)
        unfit = [f"{graph.image_filename}: {_UNFIT}" for graph, pair in zip(graphs, found, strict=True) if not pair]
        return [pair for pair in found if pair], unfit

    def require_one(self, graphs: Sequence[ParseGraph]) -> None:
        if not any(map(self.of, graphs)):
            raise self._hopeless(len(graphs))

    def _of_each(self, graphs: Sequence[ParseGraph]) -> list[Pair | None]:
        return [self.of(graph) for graph in graphs]

    def sampled(self, source: SampledScenes, indices: range) -> list[Pair]:
        """The pairs of these scenes. One that no edit fits gives way to another of the same grammar."""
        return [
            self.of(graph) or self._spare(source, graph, i) for i, graph in zip(indices, source(indices), strict=True)
        ]

    def _spare(self, source: SampledScenes, graph: ParseGraph, index: int) -> Pair:
        for number in range(index + _SPARE_STRIDE, index + _SPARES * _SPARE_STRIDE, _SPARE_STRIDE):
            (spare,) = source(range(number, number + 1))
            if pair := self.of(replace(spare, image_filename=graph.image_filename, image_index=index)):
                return pair
        raise self._hopeless(_SPARES)

    def _hopeless(self, count: int) -> SceneforgeError:
        return SceneforgeError(
            f"{self.grammar.name}: in {count} scene{'s' * (count > 1)}, {_UNFIT}; choose other kinds"
        )


def pair_maps(
    graph: ParseGraph, mask: NDArray[Any], image: NDArray[np.uint8], other: NDArray[np.uint8]
) -> dict[str, NDArray[np.uint8]]:
    """One half's `edited`, 255 on the edited objects, and `changed`: 255, or 1 below `CHANGED_LEVELS`, or 0."""
    edited = np.zeros(mask.shape, np.bool_)
    for number in graph.extras["edit_ids"]:
        edited |= mask == number + 1
    apart = np.maximum(image, other) - np.minimum(image, other)
    most = np.maximum(np.maximum(apart[..., 0], apart[..., 1]), apart[..., 2])
    changed = np.where(most >= CHANGED_LEVELS, np.uint8(255), most > 0)
    return {"edited": edited * np.uint8(255), "changed": changed}


def joined(before: Sample, after: Sample) -> Sample:
    """One sample that holds both halves, each with its `pair_maps`."""
    first, second = (
        dataclasses.replace(own, maps={**own.maps, **pair_maps(own.graph, own.truth.mask, own.image, other.image)})
        for own, other in ((before, after), (after, before))
    )
    return dataclasses.replace(first, after=second)
