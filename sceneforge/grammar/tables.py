"""A grammar as the arrays that compiled code reads, and a derivation back from the nodes that it chose."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from graphlib import TopologicalSorter
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np
from frozendict import frozendict

from sceneforge.grammar.forms import Form, forms_of
from sceneforge.grammar.model import Choice, Grammar, normalised
from sceneforge.grammar.records import LAW, LINK, NODE, NODE_KINDS, Table
from sceneforge.scene.footprints import outline_of
from sceneforge.scene.graph import Derivation, SceneObject
from sceneforge.scene.ground import sheet_of
from sceneforge.scene.relations import ON, RELATIONS
from sceneforge.scene.solids import KINDS
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

UNSHARED = (None,) * len(ATTRIBUTES)  # The words that an object's groups share, where none does.
words_of = attrgetter(*ATTRIBUTES)


def chances(choice: Choice | None, attribute: str, vocabulary: Vocabulary) -> list[dict[str, float]]:
    """Each word's probability: one row, or one for each word of the attribute that is given."""
    words = vocabulary.words(attribute)
    keys = vocabulary.words(choice.given) if choice and choice.given else ("",)
    rows = (normalised((choice and choice.rows.get(key)) or dict.fromkeys(words, 1.0)) for key in keys)
    return [{word: row.get(word, 0.0) for word in words} for row in rows]


class Tables:
    """The grammar with every choice written out: a fixed tree, of which each derivation uses a part."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar, self.root = grammar, forms_of(grammar.rules, grammar.start, grammar.vocabulary)
        self.words = [grammar.vocabulary.words(attribute) for attribute in ATTRIBUTES]
        self.places = [{word: k for k, word in enumerate(words)} for words in self.words]
        self.forms: list[Form] = []  # Of each node, as are the next two.
        self.roles: list[str | None] = []
        self.children: list[list[int]] = []
        self._rows: list[Any] = []
        self._stated: list[Any] = []
        self._numbers: list[float] = []
        self._starts: dict[Form, tuple[Any, ...]] = {}
        self._add(self.root, -1, 0, None, -1, (-1,) * len(ATTRIBUTES))
        self.nodes, self.stated = np.array(self._rows, NODE), np.array(self._stated, LINK)
        self.soft_stands = [(a, b) for _, _, kind, a, b, _, soft in self._stated if soft and kind == ON]
        self.law = self._law()
        self.tree = self.nodes, self.stated, np.array(self._numbers)  # As kernels take them.
        self.parents: list[int] = self.nodes["parent"].tolist()
        self.derivation = lru_cache(maxsize=4096)(self._derivation)
        self.follow = lru_cache(maxsize=256)(self._follow)
        self.log_chance = lru_cache(maxsize=65536)(self._log_chance)
        self.object_chance = lru_cache(maxsize=65536)(self._object_chance)
        self.sources: list[list[int]] = self.nodes["source"].tolist()
        self.shares = any(rule.attributes and rule.kind != "object" for rule in grammar.rules.values())
        self.related = bool(len(self.stated) or self.nodes["radius"].any())
        self.labels = {key for r in grammar.rules.values() if r.label for key in (r.label, f"{r.label}_id")}
        del self._rows, self._stated, self._numbers, self._starts

    def _cumulative(self, rows: Iterable[Iterable[float]]) -> int:
        start = len(self._numbers)
        for row in rows:
            sums = list(accumulate(row))
            self._numbers += [2.0 if total == sums[-1] else total for total in sums]
        return start

    def _distributions(self, form: Form) -> tuple[Any, ...]:
        rule, vocabulary = form.rule, self.grammar.vocabulary
        row = [form.chances.get(k, 0.0) for k in range(len(form.slots) + 1)] if rule.kind == "repeat" else None
        table = self._cumulative([row or form.chances.values()])
        choices = [rule.attributes.get(attribute) for attribute in ATTRIBUTES]
        tables = tuple(
            self._cumulative(row.values() for row in chances(choice, attribute, vocabulary))
            if choice or rule.kind == "object"
            else -1
            for attribute, choice in zip(ATTRIBUTES, choices, strict=True)
        )
        given = tuple(ATTRIBUTES.index(choice.given) if choice and choice.given else -1 for choice in choices)
        order = TopologicalSorter({k: [other] if other >= 0 else [] for k, other in enumerate(given)}).static_order()
        return table, tables, given, tuple(order)

    def _add(self, form: Form, parent: int, rank: int, role: str | None, frame: int, shared: tuple[int, ...]) -> int:
        index, rule = len(self.forms), form.rule
        self.forms.append(form)
        self.roles.append(role)
        self.children.append([])
        self._rows.append(None)
        frame = index if rule.radius else frame
        if rule.attributes:
            shared = tuple(
                index if name in rule.attributes else at for name, at in zip(ATTRIBUTES, shared, strict=True)
            )
        slots = self.children[index] = [
            self._add(child, index, k, rule.roles[k] if rule.roles else None, frame, shared)
            for k, child in enumerate(form.slots)
        ]
        first_link = len(self._stated)
        for stated in rule.relations:
            for parts in pairwise(slots) if rule.kind == "repeat" else [slots]:
                ends = parts[stated.subject], parts[stated.reference]
                self._stated.append((stated.distance, 1.0, RELATIONS.index(stated.kind), *ends, frame, stated.soft))
        if form not in self._starts:
            self._starts[form] = self._distributions(form)
        table, tables, given, order = self._starts[form]
        low, high = map(math.radians, rule.yaw)
        self._rows[index] = (
            *(rule.radius or 0.0, low, high - low, NODE_KINDS[rule.kind], len(self.forms), parent, rank),
            *(table, len(slots) + (rule.kind == "repeat"), frame, first_link, len(self._stated)),
            *(tables, given, tuple(index if at < 0 else at for at in shared), order),
        )
        return index

    def _law(self) -> Table:
        grammar, law = self.grammar, np.zeros(1, LAW)
        camera, need, vocabulary = grammar.camera, grammar.require, grammar.vocabulary
        halves = [half for size in vocabulary.sizes for half in vocabulary.half_extents(size)]
        shapes = [v for s in vocabulary.shapes.values() for v in (KINDS[s.solid], s.rounding, *outline_of(s))]
        values = {
            **dict(zip(("right_x", "right_y"), camera.right_xy, strict=True)),
            **dict(zip(("low_x", "high_x", "low_y", "high_y"), (*need.region[0], *need.region[1]), strict=True)),
            **{name: getattr(need, name) for name in ("gap", "margin", "overlap", "pixels", "rest")},
            **{name: getattr(grammar.energy, name) for name in grammar.energy.__struct_fields__},
            **{"position": camera.position, "target": camera.target, "jitter": grammar.camera_jitter},
            **{"focal_px": camera.focal_px, "width": camera.size[0], "height": camera.size[1]},
            **{"sizes": len(self._numbers), "shapes": len(self._numbers) + len(halves), "unit": np.mean(halves)},
            **{"lamps": len(grammar.lamp_jitter), "terms": len(grammar.terms), "words": list(map(len, self.words))},
        }
        for name, value in values.items():
            law[name] = value
        law["sheet"] = sheet_of(grammar.look.ground.backdrop)
        self._numbers += halves + shapes
        if grammar.density:
            law["rows"], law["columns"] = rows, columns = np.shape(grammar.density)
            law["log_density"][0, :rows, :columns] = np.log(grammar.density)
        for k, term in enumerate(grammar.terms):
            law["weights"][0, k], law["addresses"][0, k] = term.weight, term.address()
        return law

    def _derivation(self, path: Sequence[int]) -> tuple[Derivation, Mapping[str, Any]]:
        """The tree of the nodes in `path`, with its objects numbered in order, and the labels that its choices give."""
        below: dict[int, list[Derivation]] = {}
        labels: dict[str, Any] = {}
        count = len(self.leaves(path))
        for node in reversed(path):
            form, children = self.forms[node], tuple(reversed(below.get(node, ())))
            is_object = form.rule.kind == "object"
            count -= is_object
            if label := form.rule.label:
                labels |= {label: children[0].rule, f"{label}_id": list(form.rule.weights).index(children[0].rule)}
            tree = Derivation(form.name, children, count if is_object else None, self.roles[node])
            below.setdefault(self.parents[node], []).append(tree)
        return below[-1][0], frozendict(labels)

    def _follow(self, derivation: Derivation) -> tuple[tuple[int, ...] | None, list[int]]:
        """The nodes that a derivation uses, in preorder, or None if this grammar cannot make it; and its objects."""
        path, ids, pending = [], [], [(derivation, 0)]
        while pending:
            tree, node = pending.pop()
            form, slots, kind = self.forms[node], self.children[node], self.forms[node].rule.kind
            path.append(node)
            if form.name != tree.rule or (tree.object_id is None) == (kind == "object"):
                return None, []
            if tree.object_id is not None:
                ids.append(tree.object_id)
                continue
            if kind == "or":
                slots = [s for s in slots if tree.children and self.forms[s].name == tree.children[0].rule]
            elif kind == "repeat" and len(tree.children) in form.chances:
                slots = slots[: len(tree.children)]
            if len(slots) != len(tree.children) or (kind == "or" and not slots):
                return None, []
            pending += zip(reversed(tree.children), reversed(slots), strict=True)
        return tuple(path), ids

    def choices(self, path: Sequence[int]) -> Iterator[tuple[Form, Any]]:
        """Each Or on the path with the name of its child, and each repeat with its count."""
        counts = Counter(self.parents[node] for node in path)
        for k, node in enumerate(path):
            if (form := self.forms[node]).rule.kind in ("or", "repeat"):
                yield form, counts[node] if form.rule.kind == "repeat" else self.forms[path[k + 1]].name

    @cached_property
    def drawers(self) -> set[tuple[Form, ...]]:
        """For each kind of leaf, the four forms that draw its attributes."""
        return {tuple(self.forms[s] for s in self.sources[leaf]) for leaf in self.leaves(range(len(self.forms)))}

    def leaves(self, path: Sequence[int]) -> list[int]:
        return [node for node in path if self.forms[node].rule.kind == "object"]

    def _log_chance(self, form: Form, attribute: int, words: tuple[str, ...]) -> float:
        """The log-probability that the form draws one of an object's four words, given the others."""
        name, vocabulary = ATTRIBUTES[attribute], self.grammar.vocabulary
        choice = form.rule.attributes.get(name)
        given = ATTRIBUTES.index(choice.given) if choice and choice.given else None
        row = 0 if given is None else self.places[given].get(words[given], 0)
        chance = chances(choice, name, vocabulary)[row].get(words[attribute], 0.0)
        return math.log(chance) if chance else -math.inf

    def _object_chance(self, form: Form, words: tuple[str, ...], shared: tuple[str | None, ...]) -> float:
        """The log-probability of an object's words, given those that its groups share."""
        return sum(
            self.log_chance(form, k, words)
            if value is None or name in form.rule.attributes
            else (0.0 if value == words[k] else -math.inf)
            for k, (name, value) in enumerate(zip(ATTRIBUTES, shared, strict=True))
        )

    def draws(self, path: Sequence[int], objects: Sequence[SceneObject]) -> Iterator[tuple[int, int, tuple[str, ...]]]:
        """The node, attribute and object's words of each draw. The node is -1 where a shared word differs."""
        shared: dict[tuple[int, int], str] = {}
        for leaf, item in zip(self.leaves(path), objects, strict=True):
            words = words_of(item)
            for k, source in enumerate(self.sources[leaf]):
                if source == leaf or (source, k) not in shared:
                    shared[source, k] = words[k]
                    yield source, k, words
                elif shared[source, k] != words[k]:
                    yield -1, k, words


@lru_cache(maxsize=16)
def tables_of(grammar: Grammar) -> Tables:
    return Tables(grammar)
