"""Random edits that are visible, and whose results the grammar could have produced."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations, islice
from random import Random
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from sceneforge import grammar as grammars
from sceneforge.editing.history import History
from sceneforge.editing.laws import GrammarSource, recorded_grammar
from sceneforge.editing.operations import changed_ids
from sceneforge.errors import SceneforgeError, public, unknown
from sceneforge.grammar import Grammar
from sceneforge.grammar.model import FULL_TURN
from sceneforge.scene.footprints import supports
from sceneforge.scene.graph import Derivation, ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES
from sceneforge.tracer import Quality, ground_truth, trace

KINDS = ("add", "remove", *ATTRIBUTES, "move", "rotate", "swap", "camera", "lamp", "none")

_ALIASES = {"all": KINDS, "change": ATTRIBUTES, "colour": ("color",), "light": ("lamp",)}
_TRIES = 48  # For each kind.
_TURNS = (20.0, 70.0)  # In degrees: a cube looks the same after 90.
# An edit is visible if so many pixels of a small render change by so many levels.
_PREVIEW_PX, _LEAST_PIXELS, _LEAST_LEVELS = 120, 8, 10
_PREVIEW = Quality(4, 4, 8, 8, 4, 8, 1)


class Counterfactual(NamedTuple):
    """A scene after one edit. `step` repeats it, and is empty for the kind `none`; `ids` are the objects it changes."""

    kind: str
    step: str
    ids: tuple[int, ...]
    graph: ParseGraph


@dataclass(frozen=True, init=False)
class RandomEdits:
    """Draws one edit for each scene. Pass it as `pairs` to `generate`, `render` or `SceneStream`.

    Each of `kinds` is equally likely, among those that fit the scene. `change` stands for the four attributes.
    """

    kinds: tuple[str, ...]

    @public
    def __init__(self, kinds: str | Iterable[str] = "all") -> None:
        named = re.findall(r"[^\s,]+", (kinds if isinstance(kinds, str) else ",".join(kinds)).lower())
        chosen = {kind for word in named for kind in _ALIASES.get(word, (word,))}
        if not chosen or chosen - set(KINDS):
            raise unknown("kind of edit", min(chosen - set(KINDS), default=""), (*KINDS, "change", "all"))
        object.__setattr__(self, "kinds", tuple(kind for kind in KINDS if kind in chosen))

    @property
    def settings(self) -> dict[str, Any]:
        return {"kinds": list(self.kinds)}

    def grammar_for(self, info: Mapping[str, Any], given: GrammarSource | None) -> Grammar:
        """The grammar of a scene file with this `info`. A guess could let in what the set was built to lack."""
        if (grammar := recorded_grammar(info) if given is None else grammars.load_grammar(given)) is None:
            raise SceneforgeError("pairs need the grammar that edited scenes must fit; name it, as in --grammar clevr")
        return grammar

    def draw(
        self,
        graph: ParseGraph,
        grammar: Grammar,
        key: object,
        framed: Callable[[ParseGraph], ParseGraph] = lambda graph: graph,
    ) -> Counterfactual | None:
        """An edit that depends on the scene and on the text of `key` alone, or None if no kind fits.

        `framed` gives a scene the camera of the final image, in which the edit must be visible.
        """
        chance = Random(repr((key, self.kinds)))
        start, view = History.of(graph, grammar), _View(graph, framed)
        if not grammars.can_produce(grammar, start.graph):  # Neither half may hold what the grammar rules out.
            return None
        for kind in chance.sample(self.kinds, len(self.kinds)):
            if kind == "none":
                return Counterfactual(kind, "", (), graph)
            for step in islice(_proposals(kind, start.graph, grammar, chance), _TRIES):
                try:
                    done = History(start.graph, (), start.laws, chance.getrandbits(63), start.next_id).apply(step)
                except SceneforgeError:
                    continue
                ids = changed_ids(graph, done.graph)
                if kind == "move" and not _moved_far(graph, done.graph):
                    continue
                if _producible(grammar, done.graph, kind) and view.shows(done.graph, ids):
                    after = done.graph if graph.derivation else replace(done.graph, derivation=None)
                    return Counterfactual(kind, "; ".join(done.steps), ids, after)
        return None


def _moved_far(before: ParseGraph, after: ParseGraph) -> bool:
    """Whether an object has gone at least its own width. A nudge changes pixels, but nobody would call it a move."""
    pairs = zip(before.objects, after.objects, strict=True)
    return any(math.dist(a.position, b.position) >= 2 * min(a.half_extents[:2]) for a, b in pairs)


def _producible(grammar: Grammar, graph: ParseGraph, kind: str) -> bool:
    if not grammars.can_produce(grammar, graph) or grammars.violations(grammar, graph):
        return False
    bounds_yaw = kind in ("add", "rotate", "swap") and any(rule.yaw != FULL_TURN for rule in grammar.rules.values())
    return not (bounds_yaw and next(grammars.score_scenes(grammar, [graph])).violations)


class _View:
    """Judges by small renders whether an edit can be seen."""

    def __init__(self, before: ParseGraph, framed: Callable[[ParseGraph], ParseGraph]) -> None:
        self._framed, self._before = framed, before
        self._seen: tuple[Any, Any] | None = None

    def shows(self, after: ParseGraph, ids: tuple[int, ...]) -> bool:
        """An edit of objects must show on the objects themselves, not just in a shadow."""
        self._seen = self._seen or self._look(self._before)
        (old, old_mask), (new, new_mask) = self._seen, self._look(after)
        changed = np.abs(new.astype(np.int16) - old).max(axis=2) >= _LEAST_LEVELS
        if ids:
            changed &= np.isin(np.stack([old_mask, new_mask]), np.add(ids, 1)).any(axis=0)
        return int(np.count_nonzero(changed)) >= _LEAST_PIXELS * min(old.shape[1] / _PREVIEW_PX, 1) ** 2

    def _look(self, graph: ParseGraph) -> tuple[Any, Any]:
        camera = self._framed(graph).camera
        scale = min(_PREVIEW_PX / camera.size[0], 1)
        small = replace(
            graph, camera=camera.resized((round(camera.size[0] * scale), math.ceil(camera.size[1] * scale)))
        )
        return trace(small, _PREVIEW, threads=1), ground_truth(small).mask


def _proposals(kind: str, graph: ParseGraph, grammar: Grammar, chance: Random) -> Iterable[str]:
    """Steps of one kind, in the order in which to try them."""
    if kind in ("camera", "lamp"):
        return _jitters(kind, grammar, chance)
    ids = [item.id for item in graph.objects]
    if kind == "add":
        places = ["", *(f" on #{number}" for number in ids if supports(graph))]
        return (f"add object{chance.choice(('', chance.choice(places)))}" for _ in range(_TRIES // 4))
    if kind in ATTRIBUTES:
        words = graph.vocabulary.words(kind)
        steps = [f"change #{item.id} to {w}" for item in graph.objects for w in words if w != getattr(item, kind)]
    elif kind == "swap":
        steps = [f"swap #{a} and #{b}" for a, b in combinations(chance.sample(ids, min(len(ids), 20)), 2)]
    elif kind == "remove":
        groups = dict.fromkeys([*((number,) for number in ids), *_groups(graph.derivation)])
        steps = [f"remove {', '.join(f'#{n}' for n in group)}" for group in groups if len(group) < len(ids)]
    elif kind == "move":
        steps = [f"move #{number} anywhere" for number in ids] * 2
    else:
        carriers = set(supports(graph).values())
        plain = {name for name, shape in graph.vocabulary.shapes.items() if shape.solid != "box"}
        steps = [
            f"rotate #{item.id} by {chance.choice((-1, 1)) * chance.uniform(*_TURNS):.1f}"
            for item in graph.objects
            if item.shape not in plain or item.half_extents[0] != item.half_extents[1] or item.id in carriers
            for _ in range(2)
        ]
    chance.shuffle(steps)
    return steps


def _groups(node: Derivation | None) -> Iterator[tuple[int, ...]]:
    for child in node.children if node else ():
        if ids := tuple(child.object_ids()):
            yield ids
        yield from _groups(child)


def _jitters(kind: str, grammar: Grammar, chance: Random) -> Iterator[str]:
    """The camera, or one lamp, drawn again as the grammar draws it."""
    lamps = [
        (f"move {name} lamp", grammar.look.lamps[name].position, (j,) * 3) for name, j in grammar.lamp_jitter.items()
    ]
    camera = [("jitter camera", grammar.camera.position, grammar.camera_jitter)] * any(grammar.camera_jitter)
    while choices := lamps if kind == "lamp" else camera:
        start, centre, spread = chance.choice(choices)
        place = (
            round(at + 0.999 * chance.uniform(-j, j), 4) if j else at for at, j in zip(centre, spread, strict=True)
        )
        yield f"{start} to {','.join(map(str, place))}"
