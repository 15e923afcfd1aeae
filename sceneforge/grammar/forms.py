"""Rules with their recursion worked out, and the checks that need the whole graph.

A form is a rule at some depth of recursion. Near the bound, it has lost the choices that would go deeper.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from frozendict import frozendict

from sceneforge.errors import SceneforgeError
from sceneforge.grammar.model import Rule, normalised
from sceneforge.grammar.rules import MAX_DEPTH
from sceneforge.scene.values import MAX_OBJECTS
from sceneforge.scene.vocabulary import Vocabulary

MAX_NODES = 100_000
MAX_LINKS = 100_000


@dataclass(frozen=True, eq=False)
class Form:
    name: str
    rule: Rule
    children: tuple["Form", ...]
    chances: Mapping[Any, float]  # Of an Or's children by name, or of a repeat's counts.
    nodes: int  # With every choice written out.
    longest: int  # The most nodes in one derivation.
    objects: int  # The most objects in one derivation.
    links: int  # A bound on the pairs that its relations join.

    @property
    def slots(self) -> tuple["Form", ...]:
        """The children, with a repeat's written out to its greatest count."""
        return self.children * max(self.chances) if self.rule.kind == "repeat" else self.children

    @cached_property
    def compact(self) -> bool:
        """Whether relations or a frame hold its objects together, or there is only one."""
        if self.rule.kind == "or" and not self.rule.radius:
            return all(child.compact for child in self.children)
        return self.objects <= 1 or bool(self.rule.relations or self.rule.radius)


def forms_of(
    rules: Mapping[str, Rule], start: str, vocabulary: Vocabulary, places: Mapping[str, str] = frozendict()
) -> Form:
    """The form of the start rule. Refuses a grammar that never ends, is too large, or stands something on a ball."""
    made: dict[tuple[str, frozendict[str, int]], Form | None] = {}

    def refuse(name: str, cause: str) -> SceneforgeError:
        return SceneforgeError(f"{places.get(name, 'grammar')}: rule {name!r} {cause}")

    def form(name: str, path: tuple[str, ...], uses: frozendict[str, int]) -> Form | None:
        rule = rules[name]
        if rule.depth is not None:
            if uses.get(name, 0) == rule.depth:
                return None
            uses = uses | {name: uses.get(name, 0) + 1}
        elif name in path and not any(rules[other].depth for other in path[len(path) - path[::-1].index(name) :]):
            raise refuse(name, "contains itself; bound it with 'depth:', the most times that it may be nested")
        if len(path) >= MAX_DEPTH:
            raise refuse(name, f"is nested more than {MAX_DEPTH} rules deep")
        if (name, uses) not in made:
            found = made[name, uses] = _form(name, rule, [form(child, (*path, name), uses) for child in rule.children])
            if len(made) > MAX_NODES // 5 or (found and found.nodes > MAX_NODES):
                raise refuse(name, f"has more than {MAX_NODES:,} nodes with every choice written out")
            if found and found.objects > MAX_OBJECTS:
                raise refuse(name, f"can make {found.objects:,} objects, and a scene holds at most {MAX_OBJECTS:,}")
            if found and found.links > MAX_LINKS:
                raise refuse(name, f"relates more than {MAX_LINKS:,} pairs of objects")
        return made[name, uses]

    if (root := form(start, (), frozendict())) is None:
        raise refuse(start, "never ends; its recursion needs an 'or' with a way out, or a count that can be 0")
    _check_supports(root, vocabulary, refuse)
    return root


def _form(name: str, rule: Rule, children: list[Form | None]) -> Form | None:
    kept = tuple(child for child in children if child)
    if rule.kind == "object":
        return Form(name, rule, (), {}, 1, 1, 1, 0)
    weights: dict[Any, float] = {}
    if rule.kind == "or":
        weights = {child.name: rule.weights[child.name] for child in kept}
    elif rule.kind == "repeat":
        weights = {int(count): weight for count, weight in rule.weights.items() if kept or count == "0"}
    if not weights and (rule.kind != "and" or len(kept) < len(children)):
        return None
    times, combine = max(weights) if rule.kind == "repeat" else 1, max if rule.kind == "or" else sum
    parts = kept * 2 if rule.kind == "repeat" else kept
    pairs = sum(
        parts[s.subject].objects * (1 if s.kind == "on" else parts[s.reference].objects)
        for s in rule.relations
        if parts
    )
    longest, objects, links = (
        times * combine([getattr(c, key) for c in kept]) for key in ("longest", "objects", "links")
    )
    nodes = 1 + times * sum(child.nodes for child in kept)
    return Form(name, rule, kept, normalised(weights), nodes, 1 + longest, objects, links + times * pairs)


def _check_supports(root: Form, vocabulary: Vocabulary, refuse: Any) -> None:
    """Refuse `a on b` where the top object of b can be an ellipsoid."""
    rounded = {word for word, shape in vocabulary.shapes.items() if shape.solid == "ellipsoid"}
    tops: dict[tuple[Form, frozenset[str]], frozenset[str]] = {}

    def top_shapes(form: Form, shapes: frozenset[str]) -> frozenset[str]:
        if choice := form.rule.attributes.get("shape"):
            complete = not choice.given or len(choice.rows) == len(vocabulary.words(choice.given))
            shapes = frozenset(word for row in choice.rows.values() for word in row)
            shapes = shapes if complete else frozenset(vocabulary.shapes)
        if form.rule.kind == "object":
            return shapes
        if (form, shapes) not in tops:
            parts = [top_shapes(child, shapes) for child in form.children] * (1 + (form.rule.kind == "repeat"))
            stacked = [stated for stated in form.rule.relations if stated.kind == "on" and parts]
            for stated in stacked:
                if round_tops := parts[stated.reference] & rounded:
                    names = form.rule.part_names
                    cause = f"{names[stated.reference]!r} can end in a {min(round_tops)}, which has no flat top"
                    raise refuse(form.name, f"has {stated.phrase(names)!r}, but {cause}")
            if form.rule.kind == "and" and stacked:
                parts = [parts[stated.subject] for stated in stacked]
            tops[form, shapes] = frozenset().union(*parts)
        return tops[form, shapes]

    top_shapes(root, frozenset(vocabulary.shapes))
