"""A grammar as an immutable value, and its way back to YAML."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, Any, Literal

import msgspec
import yaml
from frozendict import frozendict
from msgspec import Meta

from sceneforge.errors import SceneforgeError, public
from sceneforge.grammar.terms import MAX_TERMS, Term
from sceneforge.scene.camera import Camera
from sceneforge.scene.look import Look
from sceneforge.scene.relations import DISTANCES
from sceneforge.scene.values import MAX_COORDINATE, Coordinate, Point, Value
from sceneforge.scene.vocabulary import Vocabulary

FORMAT_VERSION = 1
MAX_GRID = 32
ENERGY_TERMS = ("relation", "camera", "ground")
FULL_TURN = (0.0, 360.0)

Distance = Annotated[float, Meta(ge=0, le=MAX_COORDINATE)]
Weight = Annotated[float, Meta(ge=0, le=1e6)]
Weights = Mapping[str, float]  # Relative: they need not sum to one.


def normalised(weights: Mapping[Any, float]) -> dict[Any, float]:
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items()}


class Choice(Value, frozen=True):
    """An attribute's distribution: one row under the key "", or a row for each word of the attribute `given`."""

    rows: Mapping[str, Weights]
    given: str | None = None


class Stated(Value, frozen=True):
    """A relation between two parts of an And rule, by number. In a repeat, 0 is `previous` and 1 is `each`."""

    subject: int
    kind: str
    reference: int
    distance: float
    soft: bool = False

    def phrase(self, roles: tuple[str, ...]) -> str:
        word = {"left": "left of", "right": "right of", "front": "in front of", "far": "far from"}.get(self.kind)
        text = f"{roles[self.subject]} {word or self.kind.replace('aligned', 'aligned with')} {roles[self.reference]}"
        if self.distance == DISTANCES[self.kind]:
            return text
        return f"{text} {'within' if self.kind in ('near', 'on', 'aligned') else 'by'} {self.distance}"


class Rule(Value, frozen=True):
    """One node of the And-Or graph."""

    kind: Literal["and", "or", "repeat", "object"]
    children: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()  # The names that an And gives its children; empty if they are a plain list.
    weights: Weights = frozendict()  # Of an Or's children, or of a repeat's counts.
    attributes: Mapping[str, Choice] = frozendict()  # An object's own, or those that a group shares.
    relations: tuple[Stated, ...] = ()
    radius: float | None = None  # Of the group's frame, if it has one.
    yaw: tuple[float, float] = FULL_TURN  # Degrees, in the enclosing frame.
    depth: int | None = None  # How often the rule may occur on a path from the root.
    label: str | None = None  # The scene key under which an Or's choice is recorded.

    @property
    def part_names(self) -> tuple[str, ...]:
        """What relations call the children."""
        return ("previous", "each") if self.kind == "repeat" else self.roles or self.children


class Energy(Value, frozen=True):
    """The weights of the paper's three terms."""

    relation: Weight = 20.0
    camera: Weight = 1.0
    ground: Annotated[float, Meta(gt=0, le=1e6)] = 50.0


class Requirements(Value, frozen=True):
    """What every layout satisfies. `region` holds the ranges of x and y for the centres of objects on the ground."""

    region: tuple[tuple[Coordinate, Coordinate], tuple[Coordinate, Coordinate]] = ((-3.0, 3.0), (-3.0, 3.0))
    gap: Distance = 0.0
    margin: Distance = 0.0
    overlap: Distance = 0.0
    pixels: Annotated[int, Meta(ge=0, le=10**8)] = 1
    rest: bool = True

    def __post_init__(self) -> None:
        if any(low >= high for low, high in self.region):
            raise SceneforgeError("region is [[least x, greatest x], [least y, greatest y]]")


@dataclass(frozen=True, eq=False, repr=False)
class Grammar:
    """A stochastic And-Or graph with its energy. Two grammars are equal if they mean the same."""

    name: str
    start: str
    rules: Mapping[str, Rule]
    vocabulary: Vocabulary
    look: Look
    camera: Camera
    camera_jitter: Point
    lamp_jitter: Mapping[str, float]
    density: tuple[tuple[float, ...], ...]  # Relative, on a grid over the image; empty if it is flat.
    energy: Energy
    require: Requirements
    terms: tuple[Term, ...] = ()

    @public
    def with_term(self, name: str, function: Callable[[Any], float], weight: float = 1.0) -> "Grammar":
        """Add `weight * function(objects)` to the energy. Numba compiles the function; see `terms.Term`."""
        if name in self.weights:
            raise SceneforgeError(f"the grammar already has an energy term {name!r}")
        if len(self.terms) == MAX_TERMS:
            raise SceneforgeError(f"a grammar takes at most {MAX_TERMS} energy terms of your own")
        return replace(self, terms=(*self.terms, Term.of(name, function, weight)))

    @property
    def weights(self) -> dict[str, float]:
        """Each energy term's weight: those of `ENERGY_TERMS`, and then the user's."""
        return msgspec.structs.asdict(self.energy) | {term.name: term.weight for term in self.terms}

    @property
    def origin(self) -> dict[str, str]:
        """What a scene file records of it."""
        return {"grammar": self.name, "grammar_digest": self.digest}

    @cached_property
    def digest(self) -> str:
        """A hash of all that decides the scenes. The name, comments and layout of the file do not count."""
        terms = [(term.name, term.weight, term.digest) for term in self.terms]
        return hashlib.sha256(json.dumps([self._plain(_canonical), terms]).encode()).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grammar) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"Grammar({self.name!r}, {len(self.rules)} rules, {self.digest[:12]})"

    def to_yaml(self) -> str:
        """Text that needs no other file and loads as an equal grammar, but for energy terms added from Python."""
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        options: dict[str, Any] = {"sort_keys": False, "default_flow_style": None, "allow_unicode": True, "width": 120}
        plain = {"version": FORMAT_VERSION, "name": self.name, **self._plain(_short)}
        notes = (f"# Added from Python, and not in this file: {term.name!r} x {term.weight}\n" for term in self.terms)
        return "".join(notes) + yaml.dump(plain, Dumper=dumper, **options)

    def _plain(self, weights: Callable[[Weights], Any]) -> dict[str, Any]:
        camera = msgspec.structs.asdict(self.camera) | {"jitter": self.camera_jitter}
        sections = {
            "energy": self.energy,
            "require": self.require,
            "camera": camera | ({"density": self.density} if self.density else {}),
            "lights": {"jitter": self.lamp_jitter},
            "vocabulary": self.vocabulary,
            "look": self.look,
        }
        rules = {name: _plain_rule(rule, weights) for name, rule in self.rules.items()}
        return {"start": self.start, "rules": rules, **json.loads(msgspec.json.encode(sections, enc_hook=dict))}


def _canonical(weights: Weights) -> Any:
    return [(key, f"{share:.9e}") for key, share in normalised(weights).items()]


def _short(weights: Weights) -> Any:
    if len(set(weights.values())) > 1:
        return dict(weights)
    return list(weights) if len(weights) > 1 else next(iter(weights))


def _plain_rule(rule: Rule, weights: Callable[[Weights], Any]) -> dict[str, Any]:
    attributes = {
        name: {"given": choice.given} | {word: weights(row) for word, row in choice.rows.items()}
        if choice.given
        else weights(choice.rows[""])
        for name, choice in rule.attributes.items()
    }
    plain: dict[str, Any]
    if rule.kind == "object":
        return {"object": attributes | ({"yaw": list(rule.yaw)} if rule.yaw != FULL_TURN else {})}
    if rule.kind == "and":
        plain = {"and": dict(zip(rule.roles, rule.children, strict=True)) if rule.roles else list(rule.children)}
    elif rule.kind == "or":
        plain = {"or": weights(rule.weights)}
    else:
        counts = [int(count) for count in rule.weights]
        even = len(set(rule.weights.values())) == 1 and counts[-1] - counts[0] + 1 == len(counts)
        table = dict(zip(counts, rule.weights.values(), strict=True)) if weights is _short else weights(rule.weights)
        plain = {"repeat": rule.children[0], "count": [counts[0], counts[-1]] if even else table}
    optional = {
        "relations": [stated.phrase(rule.part_names) for stated in rule.relations if not stated.soft],
        "prefer": [stated.phrase(rule.part_names) for stated in rule.relations if stated.soft],
        "share": attributes,
        "frame": rule.radius and {"radius": rule.radius},
        "depth": rule.depth,
        "label": rule.label,
    }
    return plain | {key: value for key, value in optional.items() if value}
