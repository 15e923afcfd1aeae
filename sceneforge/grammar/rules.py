"""Reading the `rules` section of a grammar file."""

from collections.abc import Callable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any

from frozendict import frozendict
from msgspec import Meta

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.grammar.document import Node
from sceneforge.grammar.model import FULL_TURN, Choice, Rule, Stated, Weights
from sceneforge.scene.phrases import SYNONYMS, parse_role_relation
from sceneforge.scene.values import MAX_COORDINATE, MAX_OBJECTS, Amount, Coordinate, Length
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

MAX_DEPTH = 100

_GROUP_KEYS = ("share", "frame", "depth")
_KEYS = {
    "and": ("and", "relations", "prefer", *_GROUP_KEYS),
    "or": ("or", "label", *_GROUP_KEYS),
    "repeat": ("repeat", "count", "relations", "prefer", *_GROUP_KEYS),
    "object": ("object",),
}
_SCENE_KEYS = ("objects", "relationships", "relations", "directions", "camera", "lights", "derivation", "split")
_Count = Annotated[int, Meta(ge=0, le=MAX_OBJECTS)]


class RuleReader:
    """Fills `rules`, and `places` with the line of each. A rule written inside another is named PARENT.PART."""

    def __init__(self, section: Node, vocabulary: Vocabulary) -> None:
        self.named, self.vocabulary = section.fields(), vocabulary
        self.rules: dict[str, Rule] = {}
        self.places: dict[str, str] = {}
        for name, node in self.named.items():
            self._add(name, node)

    def _add(self, name: str, node: Node) -> None:
        self.rules[name], self.places[name] = Rule("object"), node.place  # Ahead of the rules written inside it.
        if node.value is None:
            raise node.error(f"rule {name!r} is empty; null removes a rule only under 'extends:'")
        keys = node.fields(dict.fromkeys(key for keys in _KEYS.values() for key in keys))
        if len(kinds := [kind for kind in _KEYS if kind in keys]) != 1:
            raise node.error(f"rule {name!r} needs exactly one of {', '.join(_KEYS)}")
        kind = kinds[0]
        for key in keys.keys() - _KEYS[kind]:
            raise keys[key].error(f"{key!r} does not go with {kind!r}, which takes {', '.join(_KEYS[kind])}")
        found = getattr(self, f"_{kind}")(name, keys[kind], keys)
        if "share" in keys:
            found["attributes"] = self._shared(keys["share"])
        if "frame" in keys and keys["frame"].value is not False:
            radius = None if keys["frame"].value is True else keys["frame"].fields(["radius"]).get("radius")
            found["radius"] = radius.convert(Length) if radius else MAX_COORDINATE
        if "depth" in keys:
            found["depth"] = keys["depth"].convert(Annotated[int, Meta(ge=1, le=MAX_DEPTH)])
        found["relations"] = self._relations(keys, Rule(kind, **found).part_names)  # type: ignore[arg-type]
        self.rules[name] = Rule(kind, **found)  # type: ignore[arg-type]

    def _child(self, parent: str, part: object, node: Node) -> str:
        if not isinstance(node.value, dict):
            return self._rule_name(node.word(), node)
        if (name := f"{parent}.{part}") in self.named:
            raise node.error(f"the rule written here would be called {name!r}, and that name is taken")
        self._add(name, node)
        return name

    def _rule_name(self, name: str, node: Node) -> str:
        if name not in self.named:
            raise node.error(unknown("rule", name, self.named))
        return name

    def _and(self, name: str, node: Node, _: Mapping[str, Node]) -> dict[str, Any]:
        named = isinstance(node.value, dict)
        parts = node.value.items() if named else enumerate(node.entries(), 1)
        children = tuple(self._child(name, part, child) for part, child in parts)
        return {"children": children, "roles": tuple(node.value) if named else ()}

    def _or(self, name: str, node: Node, keys: Mapping[str, Node]) -> dict[str, Any]:
        if isinstance(node.value, list):
            names = (child._replace(value=self._child(name, k, child)) for k, child in enumerate(node.value, 1))
            weights = _weights(node._replace(value=list(names)), lambda word, _: word)
        else:
            weights = _weights(node, self._rule_name)
        label = keys["label"].word() if "label" in keys else None
        if label and (label in _SCENE_KEYS or label.startswith("image")):
            raise keys["label"].error(f"scene files use the key {label!r} for something else")
        children = tuple(weights)
        if label and isinstance(node.value, dict):  # A class of weight 0 keeps its place, so the others keep their ids.
            weights = frozendict({child: weights.get(child, 0.0) for child in node.value})
        return {"children": children, "weights": weights, "label": label}

    def _repeat(self, name: str, node: Node, keys: Mapping[str, Node]) -> dict[str, Any]:
        usage = "count is a number, [least, most] or {number: weight, ...}"
        if "count" not in keys:
            raise node.error(f"a repeat needs a count; {usage}")
        count = keys["count"]

        def number(word: str, place: Node) -> str:
            if not (word.isdecimal() and len(word) < 9 and int(word) <= MAX_OBJECTS):
                raise place.error(f"{word!r} is not a whole number from 0 to {MAX_OBJECTS}; {usage}")
            return str(int(word))

        if isinstance(count.value, list):
            ends: list[int] = [end.convert(_Count) for end in count.value]
            if len(ends) not in (1, 2) or ends[0] > ends[-1]:
                raise count.error(usage)
            weights = {str(k): 1.0 for k in range(ends[0], ends[-1] + 1)}
        else:
            weights = dict(sorted(_weights(count, number).items(), key=lambda entry: int(entry[0])))
        return {"children": (self._child(name, "each", node),), "weights": weights}

    def _object(self, _: str, node: Node, __: Mapping[str, Node]) -> dict[str, Any]:
        fields = {} if node.value is None else node.fields((*ATTRIBUTES, "yaw"), "attribute")
        attributes = {name: self._choice(name, fields[name]) for name in ATTRIBUTES if name in fields}
        try:
            TopologicalSorter({name: [choice.given] for name, choice in attributes.items()}).prepare()
        except CycleError as cycle:
            raise node.error(f"attributes depend on each other: {' given '.join(cycle.args[1])}") from None
        yaw = tuple(end.convert(Coordinate) for end in fields["yaw"].entries()) if "yaw" in fields else FULL_TURN
        if len(yaw) not in (1, 2) or not 0 <= yaw[-1] - yaw[0] <= 360:
            raise fields["yaw"].error("yaw is an angle or [least, most], in degrees, at most 360 apart")
        return {"attributes": attributes, "yaw": (yaw[0], yaw[-1])}

    def _shared(self, node: Node) -> dict[str, Choice]:
        if isinstance(node.value, dict):
            rows = {name: self._words(name, row) for name, row in node.fields(ATTRIBUTES, "attribute").items()}
        else:
            rows = {name: self._uniform(name) for name in map(_attribute, node.entries())}
        return {name: Choice({"": rows[name]}) for name in ATTRIBUTES if name in rows}

    def _choice(self, attribute: str, node: Node) -> Choice:
        if not isinstance(node.value, dict) or "given" not in node.value:
            return Choice({"": self._words(attribute, node)})
        given = _attribute(node.value["given"])
        rows = {self._word(given, word, row): row for word, row in node.value.items() if word != "given"}
        return Choice({word: self._words(attribute, row) for word, row in rows.items()}, given)

    def _uniform(self, attribute: str) -> Weights:
        return frozendict.fromkeys(self.vocabulary.words(attribute), 1.0)

    def _words(self, attribute: str, node: Node) -> Weights:
        return _weights(node, lambda word, place: self._word(attribute, word, place))

    def _word(self, attribute: str, word: str, node: Node) -> str:
        words = self.vocabulary.words(attribute)
        if word not in words and SYNONYMS.get(word) not in words:
            raise node.error(unknown(attribute, word, words))
        return word if word in words else SYNONYMS[word]

    def _relations(self, keys: Mapping[str, Node], names: tuple[str, ...]) -> tuple[Stated, ...]:
        """The rule's relations, with those of kind `on` first and from the bottom up."""
        roles = {name: number for number, name in enumerate(names)}
        found: list[Stated] = []
        below: dict[int, list[int]] = {}
        for key in ("relations", "prefer"):
            for node in keys[key].entries() if key in keys and keys[key].value is not None else ():
                try:
                    stated = Stated(*parse_role_relation(node.convert(str), self.vocabulary, roles), key == "prefer")
                except SceneforgeError as error:
                    raise node.error(str(error).removeprefix(f"{node.place}: ")) from None
                for name in (names[stated.subject], names[stated.reference]):
                    if names.count(name) > 1:
                        raise node.error(
                            f"{name!r} occurs twice; name the parts, as in 'and: {{a: {name}, b: {name}}}'"
                        )
                if stated.subject == stated.reference:
                    raise node.error("a relation needs two different parts")
                if stated.kind == "on":
                    if stated.subject in below:
                        raise node.error(f"{names[stated.subject]!r} can stand on only one part")
                    below[stated.subject] = [stated.reference]
                    try:
                        order = list(TopologicalSorter(below).static_order())
                    except CycleError:
                        raise node.error("parts cannot stand on each other") from None
                found.append(stated)
        return tuple(sorted(found, key=lambda s: order.index(s.subject) if s.kind == "on" else len(names)))


def _attribute(node: Node) -> str:
    if node.word() not in ATTRIBUTES:
        raise node.error(unknown("attribute", node.word(), ATTRIBUTES))
    return node.word()


def _weights(node: Node, check: Callable[[str, Node], str]) -> Weights:
    """One name, a list of equally likely ones, or a mapping to weights. Names of weight 0 are dropped."""
    if isinstance(node.value, dict):
        entries = [(key, entry, entry.convert(Amount)) for key, entry in node.value.items()]
    else:
        entries = [(entry.word(), entry, 1.0) for entry in node.entries()]
    weights: dict[str, float] = {}
    for word, entry, weight in entries:
        if (word := check(word, entry)) in weights:
            raise entry.error(f"{word!r} is listed twice")
        weights[word] = weight
    if not any(weights.values()):
        raise node.error(f"{node.key} needs at least one choice with a weight above 0")
    return frozendict({word: weight for word, weight in weights.items() if weight})
