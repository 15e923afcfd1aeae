"""The likely derivations of located objects, by dynamic programming over sets of objects.

A set is a bit mask. Each rule is parsed once for the objects that are available to it and those that it must cover,
and relations prune a partial parse as soon as both of their ends are known.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

from sceneforge.grammar.forms import Form
from sceneforge.grammar.model import Stated
from sceneforge.grammar.tables import UNSHARED, Tables, words_of
from sceneforge.scene.footprints import TOUCH, Body, body_of
from sceneforge.scene.graph import Derivation, ParseGraph
from sceneforge.scene.relations import ALIGNED, BEHIND, NEAR, ON, RELATIONS, shortfall
from sceneforge.scene.vocabulary import ATTRIBUTES

FLOOR = -14.0  # A relation or a height that is less likely than this is broken.
_BEAMS = (200, 4000)
_RIVALS = 3  # Parses kept of the same objects.
_SMALL = 12  # A related group of up to this many objects is parsed once, among all objects.

Link = tuple[Stated, int, int]


class Parse(NamedTuple):
    """A derivation of the objects in `used`. `score` includes `volume`, a rough stand-in for minus log Z."""

    score: float
    volume: float
    used: int
    feet: int  # The objects that stand on none of the others.
    ends: tuple[int, ...]  # Those that represent it in a relation.
    top: tuple[int, int]  # The level and index of the object that others would stand on.
    waiting: tuple[Link, ...]  # Relations that need the directions of an enclosing frame.
    tree: Any  # A form, and an object's index or the children's trees.


class _Context(NamedTuple):
    grounded: bool  # Whether the feet are sure to end on the ground.
    framed: bool
    shared: tuple[str | None, ...]


class _Partial(NamedTuple):
    score: float
    volume: float
    used: int
    feet: int
    waiting: tuple[Link, ...]
    parts: tuple[Parse, ...]
    stands: tuple[tuple[int, int], ...]  # Which part is on which.


def log_below(excess: float, sigma: float) -> float:
    """The log-probability that a quantity measured as `excess`, with Gaussian noise, is below 0."""
    chance = 0.5 * math.erfc(excess / (sigma * math.sqrt(2)))
    return math.log(chance) if chance else -math.inf


def _members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class Chart:
    """Parses one graph's objects, whose coordinates have the standard deviations `sigmas`.

    If `lenient`, a broken relation or height costs `FLOOR` instead of ruling the parse out.
    """

    def __init__(self, tables: Tables, graph: ParseGraph, sigmas: Sequence[float], lenient: bool = False) -> None:
        self.tables, self.grammar, self.graph, self.lenient = tables, tables.grammar, graph, lenient
        self.sigmas = [max(sigma, TOUCH / 4) for sigma in sigmas]
        self.words = list(map(words_of, graph.objects))
        self.everything = (1 << len(self.words)) - 1
        (low_x, high_x), (low_y, high_y) = self.grammar.require.region
        self.area = (high_x - low_x) * (high_y - low_y)
        self.on_ground = [
            self._rests(i, item.position[2] - item.half_extents[2]) for i, item in enumerate(graph.objects)
        ]
        self._takes: dict[Form, int] = {}
        self._known: dict[Any, list[Parse]] = {}
        self._beam, self._cut = 0, False

    @cached_property
    def bodies(self) -> list[Body]:
        return [body_of(item, self.graph.vocabulary) for item in self.graph.objects]

    def best(self) -> list[Parse]:
        """Parses of all objects, the best first."""
        context, found = _Context(True, False, UNSHARED), []
        for self._beam in _BEAMS:
            self._known, self._cut = {}, False
            found = [
                parse._replace(score=parse.score + sum(self.on_ground[i] for i in _members(parse.feet)))
                for parse in self._parses(self.tables.root, self.everything, self.everything, context)
            ]
            if (found := [parse for parse in found if parse.score > -math.inf]) or not self._cut:
                break
        return sorted(found, key=lambda parse: -parse.score)

    def derivation(self, tree: Any, role: str | None = None) -> Derivation:
        form, below = tree
        if form.rule.kind == "object":
            return Derivation(form.name, (), self.graph.objects[below].id, role)
        roles = form.rule.roles or [None] * len(below)
        return Derivation(form.name, tuple(map(self.derivation, below, roles)), None, role)

    def _floored(self, value: float) -> float:
        return value if value > FLOOR else FLOOR if self.lenient else -math.inf

    def _rests(self, i: int, height: float, below: float = 0.0) -> float:
        if height > 0 and not self.grammar.require.rest:
            return max(-self.grammar.energy.ground * height, FLOOR)
        return self._floored(-0.5 * height**2 / (self.sigmas[i] ** 2 + below**2))

    def _takeable(self, form: Form) -> int:
        """The objects whose attributes some leaf of the form allows."""
        if form not in self._takes:
            mask = 0
            for child in form.children:
                mask |= self._takeable(child)
            for i, words in enumerate(self.words if form.rule.kind == "object" else ()):
                mask |= (self.tables.object_chance(form, words, UNSHARED) > -math.inf) << i
            self._takes[form] = mask
        return self._takes[form]

    def _parses(self, form: Form, free: int, must: int, context: _Context) -> list[Parse]:
        """Parses that use all of `must`, and nothing outside `free`."""
        if must.bit_count() > form.objects:
            return []
        if form.compact and form.objects <= _SMALL and (free, must) != (self.everything, 0):
            everywhere = self._parses(form, self.everything, 0, context)
            return [parse for parse in everywhere if parse.used & must == must and not parse.used & ~free]
        if (key := (form, free, must, context)) not in self._known:
            if form.rule.kind == "object":
                self._known[key] = list(self._objects(form, context))
            else:
                self._known[key] = self._pruned(self._groups(form, free, must, context), lambda p: p[2:7])
        return self._known[key]

    def _objects(self, form: Form, context: _Context) -> Iterator[Parse]:
        for i, words in enumerate(self.words):
            chance = self.tables.object_chance(form, words, context.shared)
            if chance > -math.inf and not (context.grounded and self.on_ground[i] == -math.inf):
                yield Parse(chance, 0.0, 1 << i, 1 << i, (i,), (0, i), (), (form, i))

    def _groups(self, form: Form, free: int, must: int, context: _Context) -> Iterator[Parse]:
        rule, options = form.rule, []
        for k, name in enumerate(ATTRIBUTES):
            if name in rule.attributes:
                seen = {self.words[i][k]: self.tables.log_chance(form, k, self.words[i]) for i in _members(free)}
                options.append([entry for entry in seen.items() if entry[1] > -math.inf] or [("", 0.0)])
            else:
                options.append([(context.shared[k], 0.0)])
        for option in product(*options):
            shared, chances = zip(*option, strict=True)
            inner = _Context(context.grounded, context.framed or bool(rule.radius), shared)
            for parse in (self._either if rule.kind == "or" else self._sequence)(form, free, must, inner):
                parse = parse._replace(score=parse.score + sum(chances)) if rule.attributes else parse
                parse = self._framed(parse, rule.radius) if rule.radius and parse.ends else parse
                if parse.score > -math.inf:
                    yield parse

    def _either(self, form: Form, free: int, must: int, context: _Context) -> Iterator[Parse]:
        for child in form.children:
            chance = math.log(form.chances[child.name])
            for parse in self._parses(child, free, must, context):
                yield Parse(parse.score + chance, *parse[1:-1], (form, (parse.tree,)))

    def _sequence(self, form: Form, free: int, must: int, context: _Context) -> Iterator[Parse]:
        """Parse the children of an And or a repeat in turn."""
        rule, slots = form.rule, form.slots
        repeat = rule.kind == "repeat"
        alike = repeat and not rule.relations and not context.framed  # Any order of the children would do.
        later = [0] * (len(slots) + 1)
        for k in reversed(range(0 if repeat else len(slots))):
            later[k] = later[k + 1] | self._takeable(slots[k])
        raised, aloft = {s.subject for s in rule.relations if s.kind == "on"}, context._replace(grounded=False)
        states, room = [_Partial(0.0, 0.0, 0, 0, (), (), ())], form.objects
        for k in range(len(slots) + 1):
            if k in form.chances if repeat else k == len(slots):
                chance = math.log(form.chances[k]) + alike * math.lgamma(k + 1) if repeat else 0.0
                yield from (self._joined(form, state, chance) for state in states if not must & ~state.used)
            if k == len(slots) or not states:
                return
            room -= slots[k].objects
            inner = aloft if (k if not repeat else 1 if k else 0) in raised or (repeat and 0 in raised) else context
            due = [
                (s, k - 1 + s.subject, k - 1 + s.reference) if repeat else (s, s.subject, s.reference)
                for s in rule.relations
                if (k > 0 if repeat else max(s.subject, s.reference) == k)
            ]
            grown = []
            for state in states:
                left = must & ~state.used
                # Alike children come in one order only: each takes the first object that is left to cover.
                own = (left & -left if alike else 0) if repeat else left & ~later[k + 1]
                for part in self._parses(slots[k], free & ~state.used, own, inner):
                    if (left & ~part.used).bit_count() <= room and (new := self._add(state, part, due, context)):
                        grown.append(new)
            open_ends = {
                end for s in rule.relations if max(s.subject, s.reference) > k for end in (s.subject, s.reference)
            }
            needed = ([] if alike else [0, k]) if repeat else [end for end in open_ends if end <= k]
            states = self._pruned(
                grown, lambda s, needed=needed: (s.used, s.feet, s.waiting, *(s.parts[e][4:6] for e in needed))
            )

    def _add(self, state: _Partial, part: Parse, due: list[Link], context: _Context) -> _Partial | None:
        score, volume, parts = state.score + part.score, state.volume + part.volume, (*state.parts, part)
        feet, waiting, stands = state.feet | part.feet, state.waiting + part.waiting, state.stands
        for stated, a, b in due:
            kind = RELATIONS.index(stated.kind)
            if kind == ON and parts[a].used and parts[b].used:
                terms = [self._stands(stated, i, parts[b].top[1]) for i in _members(parts[a].feet)]
                fit, gain = map(math.fsum, zip(*terms, strict=True))
                if stated.soft and fit <= FLOOR:
                    score -= self.grammar.energy.relation
                else:
                    score, volume = score + fit + gain, volume + gain
                    feet, stands = feet & ~parts[a].feet, (*stands, (a, b))
            elif kind != ON:
                for i, j in product(parts[a].ends, parts[b].ends):
                    gain = 0.0 if stated.soft else self._gain(kind, stated.distance, i, j)
                    score, volume = score + gain, volume + gain
                    if context.framed and (kind <= BEHIND or kind == ALIGNED):
                        waiting += ((stated, i, j),)
                    else:
                        score += self._holds(stated, i, j, self.graph.right_xy)
        used = state.used | part.used
        return _Partial(score, volume, used, feet, waiting, parts, stands) if score > -math.inf else None

    def _joined(self, form: Form, state: _Partial, chance: float) -> Parse:
        below, top = dict(state.stands), (-1, -1)
        for k, part in enumerate(state.parts):
            level, under = part.top[0], k
            while under in below:
                under = below[under]
                level += state.parts[under].top[0] + 1
            if part.used and level >= top[0]:
                top = level, part.top[1]
        ends = tuple(i for k, part in enumerate(state.parts) if k not in below for i in part.ends)
        tree = form, tuple(part.tree for part in state.parts)
        return Parse(state.score + chance, state.volume, state.used, state.feet, ends, top, state.waiting, tree)

    def _framed(self, parse: Parse, radius: float) -> Parse:
        first, score = parse.ends[0], parse.score
        anchor = self.bodies[first]
        score += sum(self._holds(*link, (anchor.cos, anchor.sin)) for link in parse.waiting)
        for i in parse.ends[1:]:
            excess = math.dist(self.bodies[i][:2], anchor[:2]) - radius
            score += self._floored(log_below(excess, math.hypot(self.sigmas[i], self.sigmas[first])))
        gain = (len(parse.ends) - 1) * max(math.log(self.area / (math.pi * radius**2)), 0.0)
        return parse._replace(score=score + gain, volume=parse.volume + gain, ends=(first,), waiting=())

    def _holds(self, stated: Stated, i: int, j: int, right: tuple[float, float]) -> float:
        excess = shortfall(RELATIONS.index(stated.kind), stated.distance, self.bodies[i], self.bodies[j], *right)
        if stated.soft and stated.kind != "on":
            return -self.grammar.energy.relation * max(excess, 0.0)
        return self._floored(log_below(excess, math.hypot(self.sigmas[i], self.sigmas[j])))

    def _stands(self, stated: Stated, i: int, j: int) -> tuple[float, float]:
        a, b = self.bodies[i], self.bodies[j]
        fit = self._rests(i, a.z - a.hz - b.z - b.hz, self.sigmas[j])
        if fit > -math.inf:
            fit += self._holds(stated, i, j, self.graph.right_xy)
        return fit, self._gain(ON, stated.distance, i, j) if fit > FLOOR else 0.0

    def _gain(self, kind: int, distance: float, i: int, j: int) -> float:
        """About how much a hard relation narrows the places of its subject, as a log ratio."""
        a, b = self.bodies[i], self.bodies[j]
        if kind == ON:
            room = math.pi * min(distance**2, b.hx * b.hy)
        elif kind == NEAR:
            room = math.pi * distance * (distance + a.hx + a.hy + b.hx + b.hy)
        else:
            room = 4 * distance * math.sqrt(self.area) if kind == ALIGNED else self.area / 2
        return max(math.log(self.area / room), 0.0)

    def _pruned(self, candidates: Iterable[Any], key: Any) -> list[Any]:
        """The best few of each key, and of those the best that fit the beam. Equal scores are reorderings."""
        if len(candidates := list(candidates)) < 2:
            return candidates
        scores: dict[Any, list[float]] = {}
        kept = []
        for candidate in sorted(candidates, key=lambda candidate: -round(candidate.score, 9)):
            rivals = scores.setdefault(key(candidate), [])
            if not rivals or (len(rivals) < _RIVALS and rivals[0] + FLOOR < candidate.score < rivals[-1] - 1e-9):
                rivals.append(candidate.score)
                kept.append(candidate)
        if len(kept) > self._beam:  # Compare parses of different sizes by their score an object.
            self._cut = True
            kept = sorted(kept, key=lambda candidate: -candidate.score / max(candidate.used.bit_count(), 1))
        return kept[: self._beam]
