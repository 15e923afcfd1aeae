"""Drawing scenes from a grammar, with or without conditions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
from msgspec import json
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath
from sceneforge.grammar.audit import faults_of
from sceneforge.grammar.batch import NO_CLAUSES, Batch, batch_size, stream_states
from sceneforge.grammar.chain import meet_conditions
from sceneforge.grammar.clauses import Clauses
from sceneforge.grammar.conditional import derive_where
from sceneforge.grammar.derive import derive, draw_views
from sceneforge.grammar.like import Templates
from sceneforge.grammar.loading import load_grammar
from sceneforge.grammar.model import Grammar
from sceneforge.grammar.records import PLACED, STUCK, Table
from sceneforge.grammar.tables import tables_of
from sceneforge.scene.collector import collector_paused
from sceneforge.scene.compiled import CORES
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.phrases import Condition, parse_conditions
from sceneforge.scene.relations import BEHIND, NEAR

# A sweep proposes one move for each object. Relations slow a chain's mixing; frames, heights and users' terms more so.
PLAIN_SWEEPS, RELATED_SWEEPS, SLOW_SWEEPS, LIKE_SWEEPS = 32, 48, 120, 320

METHODS = ("auto", "rejection", "chain")

_ATTEMPTS = 1000  # For one scene, each with a new derivation.
_PILOT = 64
_TRIES, _VISITS_AN_OBJECT, _PATIENCE = 400, 120, 40_000  # See `derive_where`.
_REJECTION_WORK = 4000  # The most steps a scene that plain rejection may cost; a layout counts as 150.


class Sampler:
    """The scenes of a grammar, given that all phrases in `where` hold.

    Scene i depends on the grammar, the conditions, the seed, the split and i, and on nothing else. With `like`, it has
    the objects and relations of `like[i % len(like)]` in a new layout. `sweeps` overrides the length of its chain.
    `method` says how conditions on positions are met: by rejection, which is exact; inside the chain, which is fast
    however rare they are; or by rejection as long as that is cheap.
    """

    def __init__(
        self,
        grammar: StrPath | Grammar,
        *,
        seed: int,
        split: str = "train",
        where: Sequence[str] = (),
        like: Sequence[ParseGraph] = (),
        sweeps: int | None = None,
        method: str = "auto",
    ) -> None:
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        if sweeps is not None and sweeps < 0:
            raise SceneforgeError("sweeps cannot be negative")
        self.grammar = grammar = load_grammar(grammar)
        self.seed, self.split = int(seed), split
        self.where = (where,) if isinstance(where, str) else tuple(where)
        self._templates = Templates(grammar, like) if len(like) else None
        self._own_sweeps, self._method = sweeps, method
        self._condition(c for text in self.where for c in parse_conditions(text, grammar.vocabulary, grammar.rules))
        if (failed := self._plan()) is not None:
            raise self._explain(failed)

    @collector_paused()
    def scenes(self, start: int, stop: int, threads: int | None = None) -> list[ParseGraph]:
        """Scenes `start` up to `stop`, drawn on `threads` threads; by default, one for each core."""
        if not 0 <= start <= stop < 2**63:
            raise SceneforgeError(f"cannot draw scenes {start} to {stop}; numbers start at 0 and go up")
        threads = threads or CORES
        size = min(batch_size(*self._room), max(16, -(-(stop - start) // (2 * threads))))
        spans = [(first, min(first + size, stop)) for first in range(start, stop, size)]
        if threads == 1 or len(spans) < 2:
            return [scene for span in spans for scene in self._scenes(span)]
        with ThreadPoolExecutor(threads) as pool:
            return [scene for part in pool.map(self._scenes, spans) for scene in part]

    def draw(self, start: int, stop: int) -> Batch:
        """The same scenes as arrays."""
        batch = self._batch((self._key, self.seed, self.split), start, stop)
        todo = batch.everyone
        for _ in range(8 if self._templates else _ATTEMPTS * (1000 if self._method == "rejection" else 1)):
            if not len(todo := self._attempt(batch, todo, start)):
                return batch
        raise SceneforgeError(f"{self.grammar.name}: scene {start + todo[0]}: {self._cause(batch, todo, start)}")

    @property
    def sweeps(self) -> int:
        """The length of a chain for seven objects. It goes with the cube of their number, up to three times this."""
        if self._own_sweeps is not None:
            return self._own_sweeps
        tables = tables_of(self.grammar)
        if self._templates:
            return LIKE_SWEEPS
        if tables.nodes["radius"].any() or self.grammar.terms or not self.grammar.require.rest:
            return SLOW_SWEEPS
        return RELATED_SWEEPS if tables.related or self._in_chain else PLAIN_SWEEPS

    @property
    def chain_clauses(self) -> Table:
        """The conditions that the layout's chain keeps."""
        return self._clauses.rows if self._in_chain else NO_CLAUSES

    @property
    def _in_chain(self) -> bool:
        """Whether the layout's chain keeps the conditions, instead of leaving them to rejection."""
        return bool(self._conditions) and (self._clauses.spatial or bool(self._templates)) and not self._by_rejection

    @property
    def _room(self) -> tuple[int, int, int]:
        root = tables_of(self.grammar).root
        return self._templates.room if self._templates else (root.objects, root.links, root.longest)

    def _condition(self, conditions: Iterable[Condition]) -> None:
        meanings = {_meaning(condition): condition for condition in conditions}
        self._given = tuple(meanings.values())
        self._conditions = tuple(meanings[key] for key in sorted(meanings))
        self._clauses = Clauses(tables_of(self.grammar), self._conditions)
        self._key = self.grammar.digest, sorted(meanings), self._templates and self._templates.digest
        self._by_rejection, self._tries = False, 0 if self._method == "chain" else _TRIES

    def _batch(self, key: object, start: int, stop: int) -> Batch:
        return Batch(tables_of(self.grammar), stream_states(key, start, stop), *self._room)

    def _scenes(self, span: tuple[int, int]) -> list[ParseGraph]:
        origins = [self._templates.origin(index) for index in range(*span)] if self._templates else ()
        return self.draw(*span).graphs(span[0], self.split, origins)

    def _attempt(self, batch: Batch, todo: Table, start: int = 0) -> Table:
        """Draw the scenes in `todo` once, and return those that failed."""
        tables, clauses, status = batch.tables, self._clauses, batch.scenes["status"]
        tree = tables.nodes, tables.stated, tables.numbers
        status[todo] = PLACED
        draw_views(batch.law, batch.scenes, todo)
        if self._templates:
            self._templates.fill(batch, todo, start, clauses)
        elif self._conditions:
            rows, slots = batch.scratch(clauses.rows)[:2]
            # Margin and gap keep objects apart, which the free positions of a derivation have to imitate.
            rows["distance"][(rows["kind"] <= BEHIND) & (rows["distance"] <= self.grammar.require.margin)] = 0
            rows["band"] = np.where(rows["kind"] == NEAR, np.maximum(rows["distance"] - self.grammar.require.gap, 0), 0)
            bits = clauses.word_bits, clauses.node_bits, clauses.plain_bits
            effort = self._tries, _VISITS_AN_OBJECT * min(max(tables.root.objects, 5), 100), _PATIENCE
            derive_where(
                batch.law, tree, batch.arrays, batch.trace(), todo, (rows, slots), bits, effort, not self._in_chain
            )
        else:
            derive(batch.law, tree, batch.arrays, batch.trace(), todo)
        batch.settle(todo[status[todo] == PLACED], self.sweeps, self.chain_clauses)
        if self._by_rejection:
            meet_conditions(batch.law, batch.arrays, batch.scratch(clauses.rows), todo[status[todo] == PLACED])
        return todo[status[todo] != PLACED]

    def _plan(self) -> tuple[Batch, Table] | None:
        """Choose the method from trial scenes, which no seed changes. Returns them if too many fail."""
        count = max(4, min(_PILOT, 2000 // max(self._room[0], 1)))
        batch = self._batch(self._key, 0, count)
        first, rest = np.split(batch.everyone, [max(2, count // (4 if self._conditions else 8))])
        if len(failed := self._attempt(batch, first)) < len(first):
            failed = np.concatenate([failed, self._attempt(batch, rest)])
        else:
            return batch, failed
        # Conditions may rule derivations out. Without any, redrawing many would bend the grammar's probabilities.
        if len(failed) > count * (0.9 if self._conditions else 0.04):
            return batch, failed
        if self._conditions and not self._templates and self._method != "chain":
            if self._in_chain:
                self._by_rejection = True
                kept = count - len(self._attempt(batch, batch.everyone))
                work = (batch.scenes["work"] + 150).sum()
                self._by_rejection = self._method == "rejection" or (kept >= 3 and work <= _REJECTION_WORK * kept)
                if not self._by_rejection:
                    self._attempt(batch, first)
            if (batch.scenes["work"][first] > _TRIES).all():
                self._tries = 0
        return None

    def _explain(self, failed: tuple[Batch, Table]) -> SceneforgeError:
        """Drop each condition without which the others still fail, and name those that are left."""
        culprits, trial = list(self._given), copy(self)
        for dropped in self._given:
            trial._condition(condition for condition in culprits if condition != dropped)
            if (still := trial._probe()) is not None:
                culprits, failed = list(trial._given), still
        cause = self._cause(*failed)
        if not culprits:
            return SceneforgeError(f"{self.grammar.name}: {cause}")
        phrases = " together with ".join(repr(condition.text) for condition in culprits)
        source = " among layouts like the given ones" if self._templates else ""
        return SceneforgeError(
            f"{self.grammar.name}: no scene found with {phrases}{source}" + (f": {cause}" if cause else "")
        )

    def _probe(self) -> tuple[Batch, Table] | None:
        """A few trial scenes, if all of them fail."""
        batch = self._batch(self._key, 0, 4)
        for s in batch.everyone:
            if not len(self._attempt(batch, batch.everyone[s : s + 1])):
                return None
        return batch, batch.everyone

    def _cause(self, batch: Batch, failed: Table, start: int = 0) -> str:
        """The requirement that the failed scenes break most."""
        stuck = failed[batch.scenes["status"][failed] == STUCK][:8]
        faults: Counter[str] = Counter()
        for s in stuck:
            found = faults_of(batch, s)
            faults.update(f.requirement for f in [f for f in found if not f.requirement.startswith("pixels")] or found)
        if not faults:
            return "an energy term is not finite" if len(stuck) and self.grammar.terms and not self._conditions else ""
        names = " and ".join(repr(name) for name, count in faults.most_common(3) if count * 4 >= max(faults.values()))
        what = f"of {batch.scenes['items'][stuck].min()} objects"
        if self._templates:
            what = f"like scene {(start + stuck[0]) % len(self._templates.graphs)} of the given ones"
        return f"no layout {what} was found that meets {names}"


def _meaning(condition: Condition) -> str:
    """A text that equal conditions share, in any process."""
    return json.encode(replace(condition, text=""), order="deterministic").decode()
