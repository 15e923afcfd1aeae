"""Drawing scenes from a grammar, with or without conditions."""

import operator
from collections import Counter
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from copy import copy

import numpy as np
from msgspec import json
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError, public, unknown
from sceneforge.files import StrPath
from sceneforge.grammar.audit import faults_of
from sceneforge.grammar.batch import NO_CLAUSES, Batch, batch_size, stream_states
from sceneforge.grammar.chain import meet_conditions
from sceneforge.grammar.clauses import Clauses
from sceneforge.grammar.conditional import TRIES, derive_where
from sceneforge.grammar.derive import derive, draw_views
from sceneforge.grammar.like import Templates
from sceneforge.grammar.loading import load_grammar
from sceneforge.grammar.model import Grammar
from sceneforge.grammar.records import PLACED, STUCK, Table
from sceneforge.grammar.rivals import challenge
from sceneforge.grammar.tables import tables_of
from sceneforge.scene.collector import collector_paused
from sceneforge.scene.cores import CORES
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.phrases import Condition, parse_conditions

# A sweep proposes one move for each object. Relations slow a chain's mixing; frames, heights and users' terms more so.
PLAIN_SWEEPS, RELATED_SWEEPS, SLOW_SWEEPS, LIKE_SWEEPS = 32, 48, 120, 320

METHODS = ("auto", "rejection", "chain")

_ATTEMPTS = 1000  # For one scene, each with a new derivation.
_PILOT = 64
# The most steps a scene that rejection may cost, where the chain is as good and where it is not; and a layout's steps.
_QUICK_WORK, _SLOW_WORK, _LAYOUT_WORK = 3000, 100_000, 400
_RIVALS = 40


class Sampler:
    """The scenes of a grammar, given that all phrases in `where` hold.

    Scene i depends on the grammar, the conditions, the seed, the split and i, and on nothing else. With `like`, it has
    the objects and relations of `like[i % len(like)]` in a new layout. `sweeps` overrides the length of its chain.
    `method` says how conditions on positions are met: by rejection, which is exact; inside the chain, which finds
    them however rare they are; or by rejection as long as that is affordable.
    """

    @public
    def __init__(
        self,
        grammar: StrPath | Grammar,
        *,
        seed: int,
        split: str = "train",
        where: str | Iterable[str] = (),
        like: Iterable[ParseGraph] = (),
        sweeps: int | None = None,
        method: str = "auto",
    ) -> None:
        if method not in METHODS:
            raise unknown("method", method, METHODS)
        if sweeps is not None and sweeps < 0:
            raise SceneforgeError("sweeps cannot be negative")
        self.grammar = grammar = load_grammar(grammar)
        self.seed, self.split = operator.index(seed), split
        self.where = (where,) if isinstance(where, str) else tuple(where)
        self._templates = Templates(grammar, graphs) if (graphs := tuple(like)) else None
        self._own_sweeps, self._method = sweeps, method
        self._condition(c for text in self.where for c in parse_conditions(text, grammar.vocabulary, grammar.rules))
        if (failed := self._plan()) is not None:
            raise self._explain(failed)

    @public
    @collector_paused()
    def scenes(self, start: int, stop: int, threads: int | None = None) -> list[ParseGraph]:
        """Scenes `start` up to `stop`, drawn on `threads` threads; by default, one for each core."""
        if not 0 <= start <= stop < 2**63:
            raise SceneforgeError(f"cannot draw scenes {start} to {stop}; numbers start at 0 and go up")
        threads = max(threads or CORES, 1)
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
        for _ in range(8 if self._templates else _ATTEMPTS * (1000 if self._by_rejection else 1)):
            if not len(todo := self._attempt(batch, todo, start)):
                if self._rivals:
                    challenge(batch, self._clauses, self._rivals, self.sweeps, self._tries[True])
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
        self._by_rejection, self._rivals = False, 0
        self._tries = dict.fromkeys((True, False), TRIES)  # Of a derivation that is blind to positions, or is not.
        if self._method == "chain":
            self._tries[not self._in_chain] = 0

    def _batch(self, key: object, start: int, stop: int) -> Batch:
        return Batch(tables_of(self.grammar), stream_states(key, start, stop), *self._room)

    def _scenes(self, span: tuple[int, int]) -> list[ParseGraph]:
        origins = [self._templates.origin(index) for index in range(*span)] if self._templates else ()
        return self.draw(*span).graphs(span[0], self.split, origins)

    def _attempt(self, batch: Batch, todo: Table, start: int = 0) -> Table:
        """Draw the scenes in `todo` once, and return those that failed."""
        clauses, status, blind = self._clauses, batch.scenes["status"], not self._in_chain
        status[todo] = PLACED
        draw_views(batch.law, batch.scenes, todo)
        if self._templates:
            self._templates.fill(batch, todo, start, clauses)
        elif self._conditions:
            derive_where(batch, todo, clauses, self._tries[blind], blind)
        else:
            derive(batch.law, batch.tables.tree, batch.arrays, batch.trace(), todo)
        batch.settle(batch.placed(todo), self.sweeps, self.chain_clauses)
        if self._by_rejection:
            meet_conditions(batch.law, batch.arrays, batch.scratch(clauses.rows), batch.placed(todo))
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
        if self._conditions and not self._templates:
            self._spare_tries(batch)
            if self._in_chain:
                self._plan_positions(batch)
        return None

    def _spare_tries(self, trials: Batch) -> None:
        """Leave out the independent draws of a derivation if they hardly ever succeed."""
        if (trials.scenes["work"] > TRIES).mean() > 0.9:
            self._tries[not self._in_chain] = 0

    def _plan_positions(self, found: Batch) -> None:
        """Prefer rejection. The chain weighs a derivation as if objects ignored each other, which order allows."""
        grammar, trials = self.grammar, self._batch((self._key, "rejection"), 0, len(found.scenes))
        plain = not (found.tables.related or grammar.terms) and self._clauses.ask_for_order(grammar.require.margin)
        budget, kept, work = _QUICK_WORK if plain else _SLOW_WORK, 0, 0
        self._by_rejection = True
        while self._method != "chain" and kept < 4 and work < 4 * budget:
            kept += len(trials.scenes) - len(self._attempt(trials, trials.everyone))
            work += (trials.scenes["work"] + _LAYOUT_WORK).sum()
            self._spare_tries(trials)
        self._by_rejection = self._method == "rejection" or (kept >= 4 and work <= budget * kept)
        if not (self._by_rejection or plain):
            sample = found.picked(found.placed(found.everyone)[:16])
            if challenge(sample, self._clauses, 8, self.sweeps, self._tries[True]):  # Or they would cost time in vain.
                self._rivals = _RIVALS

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
