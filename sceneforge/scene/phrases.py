"""The one parser for the phrases of grammar relations, `--where` and edits. `selection` gives them their meaning."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from msgspec import Struct

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.scene.relations import DISTANCES
from sceneforge.scene.values import MAX_COORDINATE, MAX_OBJECTS
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

MAX_WORDS = 200

SYNONYMS = {
    "ball": "sphere",
    "block": "cube",
    "shiny": "metal",
    "metallic": "metal",
    "matte": "rubber",
    "tiny": "small",
    "big": "large",
    "grey": "gray",
}
_RELATIONS = {
    "left": ("left of", "to the left of", "on the left of"),
    "right": ("right of", "to the right of", "on the right of"),
    "front": ("in front of", "front of"),
    "behind": ("behind",),
    "near": ("near to", "near", "next to", "close to"),
    "far": ("far from",),
    "on": ("on top of", "on"),
    "aligned": ("aligned with", "in line with"),
}
_EXTREMES = {
    "leftmost": "left",
    "rightmost": "right",
    "frontmost": "front",
    "nearest": "front",
    "backmost": "behind",
    "rearmost": "behind",
    "farthest": "behind",
}
_NOUNS = ("object", "objects", "thing", "things")
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_KEYWORDS = ("at", "least", "most", "no", "every", "all", "is", "are", "not", "or", "and", "of", "to", "by", "within")
_TOKEN = re.compile(r",|[^\s,]+")

Words = frozenset[str] | None  # None is any word.


class Kind(Struct, frozen=True):
    """The words allowed for each of `ATTRIBUTES`, and the rule that the object's group comes from, if one is named."""

    words: tuple[Words, ...] = (None,) * len(ATTRIBUTES)
    group: str | None = None


class Placement(Struct, frozen=True):
    """One of `relations.RELATIONS` to the objects of `reference`: "left of a sphere by 1"."""

    kind: str
    reference: "Selector"
    distance: float


class Selector(Struct, frozen=True):
    """Objects of any of `kinds` that have the `id` and the `placement`; of those, the one furthest in `extreme`."""

    kinds: tuple[Kind, ...] = (Kind(),)
    id: int | None = None
    placement: Placement | None = None
    extreme: str | None = None


class Condition(Struct, frozen=True):
    """From `least` to `most` objects match `subject` and `test` or, if `negated`, match `subject` but fail `test`."""

    subject: Selector
    least: int = 1
    most: int = MAX_OBJECTS
    test: Selector | None = None
    negated: bool = False
    text: str = ""

    @property
    def names_a_group(self) -> bool:
        """Whether judging it takes a derivation."""
        pending = [selector for selector in (self.subject, self.test) if selector]
        for selector in pending:
            pending += [selector.placement.reference] if selector.placement else []
        return any(kind.group for selector in pending for kind in selector.kinds)


@lru_cache(maxsize=32)
def _lexicon(vocabulary: Vocabulary, groups: tuple[str, ...]) -> dict[str, tuple[str, str]]:
    """Each way to write a word, to its attribute (or "group") and the word. Later entries win."""
    own = {word.lower(): (attribute, word) for attribute in ATTRIBUTES for word in vocabulary.words(attribute)}
    known = {name.lower(): ("group", name) for name in groups} | {noun: ("noun", noun) for noun in _NOUNS}
    for one, other in SYNONYMS.items():
        known |= {alias: own[word] for alias, word in ((one, other), (other, one)) if word in own}
    known |= own
    nouns = {word: meaning for word, meaning in known.items() if meaning[0] in ("shape", "group")}
    return {_plural(word): meaning for word, meaning in nouns.items()} | known


def _plural(noun: str) -> str:
    if noun.endswith(("s", "x", "ch", "sh")):
        return f"{noun}es"
    return re.sub(r"(?<=[^aeiou])y$", "ie", noun) + "s"


class PhraseReader:
    """A cursor over a phrase's words. Each method reads one construct, so that commands can be built from them.

    `groups` are rule names that may be used as nouns.
    """

    def __init__(self, text: str, vocabulary: Vocabulary, groups: Collection[str] = ()) -> None:
        self.text, self.vocabulary = " ".join(text.split()), vocabulary
        self.words: list[str] = _TOKEN.findall(self.text.lower().removesuffix("."))
        self.at = 0
        self._lexicon = _lexicon(vocabulary, tuple(groups))
        if len(self.words) > MAX_WORDS:
            raise SceneforgeError(f"{self.text[:40]!r}...: a phrase has at most {MAX_WORDS} words")

    def peek(self, ahead: int = 0) -> str:
        """The next word, or "" at the end."""
        return self.words[self.at + ahead] if self.at + ahead < len(self.words) else ""

    def accept(self, *choices: str) -> bool:
        """Step over the first of `choices` that comes next. A choice may have several words."""
        for choice in choices:
            if self.words[self.at : self.at + choice.count(" ") + 1] == choice.split():
                self.at += choice.count(" ") + 1
                return True
        return False

    def error(self, expected: str) -> SceneforgeError:
        """The error for finding something other than `expected` here."""
        relation_words = (word for forms in _RELATIONS.values() for form in forms for word in form.split())
        known = dict.fromkeys((*self._lexicon, *_EXTREMES, *_KEYWORDS, *relation_words))
        if (word := self.peek()) and word not in known and word[0].isalpha():
            hint = unknown("word", word, (w for w in known if len(w) > 2))
            if "did you mean" not in str(hint):
                hint = unknown("word", word, (w for a in ATTRIBUTES for w in self.vocabulary.words(a)))
            return SceneforgeError(f"{self.text!r}: {hint}")
        return SceneforgeError(f"{self.text!r}: expected {expected} " + (f"at {word!r}" if word else "at the end"))

    def finish(self) -> None:
        """Refuse words that are left over."""
        if self.peek():
            raise self.error("nothing more")

    def number(self) -> float:
        try:
            value = float(self.peek())
        except ValueError:
            value = float("nan")
        if not abs(value) <= MAX_COORDINATE:
            raise SceneforgeError(f"{self.text!r}: expected a number up to {MAX_COORDINATE:g} at {self.peek()!r}")
        self.at += 1
        return value

    def attributes(self) -> dict[str, str]:
        """One word for each of some attributes: "blue metal sphere"."""
        self.accept("a", "an")
        kind = self._kind()
        if kind is None or kind.group or any(words and len(words) > 1 for words in kind.words):
            raise self.error("one word for each attribute that is named")
        return {name: next(iter(words)) for name, words in zip(ATTRIBUTES, kind.words, strict=True) if words}

    def relation(self) -> str | None:
        """The relation that comes next, if any."""
        return next((kind for kind, forms in _RELATIONS.items() if self.accept(*forms)), None)

    def distance(self, kind: str) -> float:
        """The relation's "by D" or "within D", or else its usual distance."""
        right, wrong = ("within", "by") if kind in ("near", "on", "aligned") else ("by", "within")
        if self.peek() == wrong:
            raise SceneforgeError(f"{self.text!r}: the distance of {kind!r} follows {right!r}, not {wrong!r}")
        if not self.accept(right):
            return DISTANCES[kind]
        if (value := self.number()) < 0 or (value == 0 and right == "within"):
            raise SceneforgeError(f"{self.text!r}: the distance must be above 0")
        return value

    def placement(self) -> Placement | None:
        """A relation with its reference, if one comes next: "left of the blue sphere"."""
        kind = self.relation()
        return None if kind is None else Placement(kind, self.selector(), self.distance(kind))

    def selector(self, *, placed: bool = True) -> Selector:
        """An object phrase. With `placed` off it ends before a relation, as "move X left of Y" needs."""
        self.accept("the", "a", "an", "another", "any", "some")
        extreme = _EXTREMES.get(self.peek())
        self.at += extreme is not None
        kinds = self._kinds()
        number = re.fullmatch(r"#([0-9]{1,9})", self.peek())
        self.at += number is not None
        if not (kinds or number or extreme):
            raise self.error("an object, such as 'red cube',")
        placement = self.placement() if placed else None
        return Selector(kinds or (Kind(),), int(number[1]) if number else None, placement, extreme)

    def condition(self) -> Condition:
        """A statement about a scene: "at most 2 cylinders", "every cube is metal"."""
        start = self.at
        self.accept("there is", "there are")
        every = self.accept("every", "all", "each")
        least, most = (0, 0) if every else self._quantity()
        subject, test, negated = self.selector(), None, False
        if self.accept("is", "are"):
            negated = self.accept("not")
            placement = self.placement()
            test = Selector(placement=placement) if placement else self.selector()
        elif every and subject.placement:  # "every cube left of a sphere"
            test, subject = Selector(placement=subject.placement), Selector(subject.kinds, subject.id)
        elif every:
            raise self.error("'is', as in 'every cube is metal',")
        text = " ".join(self.words[start : self.at]).replace(" ,", ",")
        return Condition(subject, least, most, test, negated != every, text)

    def names_objects(self, at: int) -> bool:
        """Whether the word at this place is an attribute or a noun, as opposed to a quantity or an article."""
        return self._meaning(at - self.at) is not None

    def _quantity(self) -> tuple[int, int]:
        if self.accept("at most", "no more than", "up to"):
            return 0, self._count()
        if self.accept("at least", "no fewer than", "no less than"):
            return self._count(), MAX_OBJECTS
        if self.accept("more than"):
            return self._count() + 1, MAX_OBJECTS
        if self.accept("fewer than", "less than"):
            return 0, self._count() - 1
        if self.accept("no", "without any", "without"):
            return 0, 0
        if span := re.fullmatch(r"([0-9]+)[-\u2013]([0-9]+)", self.peek()):
            self.words[self.at : self.at + 1] = span[1], "to", span[2]
        between = self.accept("between")
        if not (between or self.accept("exactly") or self.peek().isdecimal() or self.peek() in _NUMBERS):
            return 1, MAX_OBJECTS
        least = self._count()
        if self.accept("or more"):
            return least, MAX_OBJECTS
        if self.accept("or fewer", "or less"):
            return 0, least
        most = self._count() if self.accept("and" if between else "to") else least
        if most < least:
            raise SceneforgeError(f"{self.text!r}: give the smaller number first")
        return least, most

    def _count(self) -> int:
        word = self.peek()
        if word not in _NUMBERS and not (word.isdecimal() and len(word) < 9 and int(word) <= MAX_OBJECTS):
            raise self.error(f"a whole number up to {MAX_OBJECTS}")
        self.at += 1
        return _NUMBERS.index(word) if word in _NUMBERS else int(word)

    def _kinds(self) -> tuple[Kind, ...]:
        """Whole alternatives: "red cube or blue sphere"."""
        kinds = []
        while (kind := self._kind()) is not None:
            kinds.append(kind)
            has_noun = self._lexicon.get(self.words[self.at - 1], ("",))[0] in ("shape", "noun", "group")
            if not self.accept("or", ", or"):
                return tuple(kinds)
            if not has_noun:
                raise SceneforgeError(f"{self.text!r}: 'or' joins two words of one attribute, or two whole objects")
            self.accept("a", "an")
        if kinds:
            raise self.error("an object after 'or'")
        return ()

    def _kind(self) -> Kind | None:
        """Attribute words up to a noun: "large red, green or blue cube", "non-metal object"."""
        found: dict[str, frozenset[str]] = {}
        while not found.keys() & {"shape", "noun", "group"} and (meaning := self._meaning()):
            attribute, words = meaning
            if attribute in found:
                raise SceneforgeError(f"{self.text!r}: an object has one {attribute}; join choices with 'or'")
            self.at += 1
            while attribute in ATTRIBUTES and self.peek() in (",", "or"):
                ahead = 2 if (self.peek(), self.peek(1)) == (",", "or") else 1
                if not (following := self._meaning(ahead)) or following[0] != attribute:
                    break
                words, self.at = words | following[1], self.at + ahead + 1
            found[attribute] = words
        if not found:
            return None
        return Kind(tuple(found.get(name) for name in ATTRIBUTES), next(iter(found.get("group", ())), None))

    def _meaning(self, ahead: int = 0) -> tuple[str, frozenset[str]] | None:
        if (word := self.peek(ahead)) in self._lexicon:
            attribute, word = self._lexicon[word]
            return attribute, frozenset([word])
        attribute, word = self._lexicon.get(word.removeprefix("non-"), ("", ""))
        return (attribute, frozenset(self.vocabulary.words(attribute)) - {word}) if attribute in ATTRIBUTES else None


def parse_selector(text: str, vocabulary: Vocabulary, groups: Collection[str] = ()) -> Selector:
    """Read an object phrase: "large red cube", "leftmost sphere", "#3", "cube behind a sphere"."""
    reader = PhraseReader(text, vocabulary, groups)
    selector = reader.selector()
    reader.finish()
    return selector


def parse_conditions(text: str, vocabulary: Vocabulary, groups: Collection[str] = ()) -> tuple[Condition, ...]:
    """Read the statements of one `--where`, which "and" joins."""
    reader = PhraseReader(text, vocabulary, groups)
    conditions = [reader.condition()]
    while reader.accept("and", ", and"):
        first, start = conditions[-1], reader.at
        conditions.append(second := reader.condition())
        if first.most == 0 and not (first.test or second.test) and reader.names_objects(start):
            choices = f"'and no {second.text}' or 'and at least 1 {second.text}'"
            raise SceneforgeError(f"{reader.text!r}: can be read in two ways; write {choices}")
    reader.finish()
    return tuple(conditions)


def parse_role_relation(text: str, vocabulary: Vocabulary, roles: Mapping[str, int]) -> tuple[int, str, int, float]:
    """Read a grammar's "top on base" as the subject's number, the relation, the reference's number and the distance."""
    reader = PhraseReader(text, vocabulary)

    def role() -> int:
        if reader.peek() not in roles:
            raise SceneforgeError(f"{reader.text!r}: {unknown('part', reader.peek(), roles)}")
        reader.at += 1
        return roles[reader.words[reader.at - 1]]

    subject = role()
    reader.accept("is")
    if (kind := reader.relation()) is None:
        forms = (form for forms in _RELATIONS.values() for form in forms[:1])
        raise SceneforgeError(f"{reader.text!r}: {unknown('relation', ' '.join(reader.words[1:-1]), forms)}")
    found = subject, kind, role(), reader.distance(kind)
    reader.finish()
    return found
