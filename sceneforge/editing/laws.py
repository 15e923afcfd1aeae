"""The grammar's part in editing: which one applies, what it requires, and where it lets objects go."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sceneforge import grammar as grammars
from sceneforge.editing.stacks import LOOSE_RULE
from sceneforge.errors import SceneforgeError
from sceneforge.grammar import Grammar, Violation
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.selection import group_names
from sceneforge.scene.vocabulary import Vocabulary

GrammarSource = Grammar | Path | str


@dataclass(frozen=True)
class Laws:
    """Free placement always meets the grammar's requirements; other steps do if `strict`.

    `derives` tells whether the scene's derivation is this grammar's, and so can be inferred again after an edit.
    """

    grammar: Grammar
    strict: bool
    derives: bool

    @classmethod
    def of(cls, graph: ParseGraph, grammar: GrammarSource | None = None, strict: bool | None = None) -> "Laws":
        """Without a grammar, take a bundled one that has the scene's words and rules. `strict` defaults to given."""
        if grammar is not None:
            return cls(grammars.load_grammar(grammar), strict is not False, True)
        found, derives = _likely(graph.vocabulary, tuple(name for name in group_names(graph) if name != LOOSE_RULE))
        reach = max((abs(value) for item in graph.objects for value in item.position[:2]), default=0.0)
        return cls(found or _plain(graph.vocabulary, max(math.ceil(reach), 3)), bool(strict), derives)

    def derived(self, graph: ParseGraph) -> ParseGraph:
        """The graph with the grammar's derivation and labels. If it has none, the graph's own groups stay."""
        if not self.derives:
            return graph
        inferred = grammars.rederive(self.grammar, graph)
        return inferred if inferred.derivation else replace(graph, extras=inferred.extras)

    def broken(self, before: ParseGraph, after: ParseGraph) -> list[Violation]:
        """The requirements that `after` breaks and `before` does not, or less."""
        if not (found := grammars.violations(self.grammar, after)):
            return found
        old = {(v.kind, frozenset(v.ids)): v.amount for v in grammars.violations(self.grammar, before)}
        return [v for v in found if v.amount > old.get((v.kind, frozenset(v.ids)), 0.0) + 1e-9]

    def group(self, rule: str, words: str, number: int) -> ParseGraph:
        """One of the groups that a rule makes, alone in a scene. Its first object has these words."""
        if rule not in self.grammar.rules:
            raise SceneforgeError(f"only the scene's grammar knows how to make a {rule}; name it with --grammar")
        return _sampler(self.grammar, rule, words).scenes(number, number + 1)[0]

    def placed(
        self, graph: ParseGraph, ids: Sequence[int], seed: int, relation: tuple[str, int, float] | None, turn: bool
    ) -> ParseGraph:
        """The graph with the objects, as one body, at a place drawn from the energy."""
        grammar = self.grammar
        if relation and relation[0] == "aligned" and not self.strict:
            grammar = _without(grammar, "margin")  # A margin is there to keep objects out of line.
        own = self.derives and graph.derivation and not relation and LOOSE_RULE not in group_names(graph)
        if not (own and grammars.can_produce(grammar, graph)):
            graph = replace(graph, derivation=None)  # The groups' own relations would contradict the step.
        draw = partial(grammars.resample, graph=graph, ids=ids, seed=seed, relation=relation, rigid=True, turn=turn)
        try:
            return draw(grammar)
        except SceneforgeError:
            others = replace(graph, objects=tuple(o for o in graph.objects if o.id not in ids), derivation=None)
            if all(fault.kind != "pixels" for fault in grammars.violations(grammar, others)):
                raise
        return draw(_without(grammar, "pixels"))  # No place could show an object that is hidden already.


def recorded_grammar(info: Mapping[str, Any]) -> Grammar | None:
    """The grammar that a scene file says it was made with, if that is a bundled one."""
    section = info.get("sceneforge") or {}
    if (name := section.get("grammar")) not in grammars.bundled_grammars():
        return None
    grammar = grammars.load_grammar(name)
    return grammar if section.get("grammar_digest") == grammar.digest else None


@lru_cache(maxsize=64)
def _likely(vocabulary: Vocabulary, rules: tuple[str, ...]) -> tuple[Grammar | None, bool]:
    """The first bundled grammar with this vocabulary and, if possible, these rules; and whether it has them."""
    first = None
    for name in grammars.bundled_grammars():
        if (grammar := grammars.load_grammar(name)).vocabulary == vocabulary:
            first = first or grammar
            if all(rule in grammar.rules for rule in rules):
                return grammar, bool(rules)
    return first, False


@lru_cache(maxsize=16)
def _plain(vocabulary: Vocabulary, reach: int) -> Grammar:
    """For scenes of an unknown grammar: any objects, visible, and within `reach` of the origin."""
    rules = "rules: {scene: {repeat: item, count: 1}, item: {object: }}"
    plain = grammars.parse_grammar(f"{rules}\nrequire: {{region: {[[-reach, reach]] * 2}, pixels: 20}}", "plain")
    return dataclasses.replace(plain, vocabulary=vocabulary)


@lru_cache(maxsize=16)
def _sampler(grammar: Grammar, rule: str, words: str) -> "grammars.Sampler":
    return grammars.Sampler(dataclasses.replace(grammar, start=rule), seed=0, where=f"{words} object #0")


@lru_cache(maxsize=16)
def _without(grammar: Grammar, requirement: str) -> Grammar:
    return dataclasses.replace(grammar, require=replace(grammar.require, **{requirement: 0}))
