"""One line of a script as a value. Objects, relations and attributes are read by the shared phrase reader."""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from sceneforge.editing.stacks import named
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.phrases import PhraseReader, Selector
from sceneforge.scene.selection import select_groups
from sceneforge.scene.vocabulary import Vocabulary

_HEADINGS = {
    **{word: word for word in ("left", "right", "front", "behind")},
    **dict.fromkeys(("forward", "forwards"), "front"),
    **dict.fromkeys(("back", "backward", "backwards"), "behind"),
}
_EYE_HEADINGS = ("left", "right", "up", "down", "forward", "back")
_BRACKETS = str.maketrans("()[]\u2212\u2013\u00b0", "    -- ")
_MOST_CANDIDATES = 10


class Subject(Struct, frozen=True):
    """A phrase that must match one object or group, or any number above none if `every`."""

    text: str
    selector: Selector
    every: bool = False

    def groups(self, graph: ParseGraph) -> tuple[tuple[int, ...], ...]:
        """The ids in each match."""
        found = select_groups(graph, self.selector)
        if len(found) == 1 or (found and self.every):
            return found
        heads = {ids[0] for ids in found}
        names = [named(item) for item in graph.objects if not found or item.id in heads]
        listed = ", ".join(names[:_MOST_CANDIDATES]) + ", ..." * (len(names) > _MOST_CANDIDATES)
        if found:
            raise SceneforgeError(f"{self.text!r} matches {len(found)}: {listed}; name one, as in #{found[0][0]}")
        raise SceneforgeError(f"{self.text!r} matches no object; the scene has {listed or 'none'}")


class Place(Struct, frozen=True):
    """Where objects go: to `point`, by `offset` or `heading`, or else to a free place that meets `relations`."""

    point: tuple[float, ...] | None = None
    offset: tuple[float, ...] | None = None
    heading: tuple[str, float] | None = None
    relations: tuple[tuple[str, Subject, float], ...] = ()
    grounded: bool = False


class Step(Struct, frozen=True):
    """`verb` is add, remove, change, move, rotate or swap, or else camera, jitter, orbit, aim or lamp."""

    verb: str
    subjects: tuple[Subject, ...] = ()
    words: tuple[tuple[str, str], ...] = ()  # Attributes and their words.
    place: Place = Place()
    degrees: float | None = None
    number: int | None = None  # The id of an added object.
    lamp: str = ""
    group: tuple[str, str] | None = None  # The rule of an added group, and the words before its name.


@lru_cache(maxsize=1024)
def parse_step(text: str, vocabulary: Vocabulary, groups: tuple[str, ...] = ()) -> Step:
    """Read a step. `groups` are the rule names that may be used as nouns."""
    reader = _StepReader(text.translate(_BRACKETS), vocabulary, groups)
    reader.text = " ".join(text.split())
    if (verb := reader.peek()) not in _VERBS:
        raise SceneforgeError(f"{reader.text!r}: {unknown('step', verb, _VERBS)}")
    reader.at += 1
    step = _VERBS[verb](reader)
    reader.finish()
    return step


class _StepReader(PhraseReader):
    def add(self) -> Step:
        self.accept("another", "a", "an")
        start, kind, group = self.at, self._kind(), None
        if kind and kind.group:
            group = kind.group, " ".join(self.words[start : self.at - 1])
        else:
            self.at = start
        words, number = () if group else self._attributes(), re.fullmatch(r"#([0-9]{1,4})", self.peek())
        self.at += number is not None
        place = Place() if self.peek() in ("", "rotated", "turned") else self._place(moving=False)
        degrees = self._angle() if self.accept("rotated", "turned") else None
        return Step("add", (), words, place, degrees, int(number[1]) if number else None, group=group)

    def remove(self) -> Step:
        return Step("remove", self._subjects())

    def change(self) -> Step:
        subjects = self._subjects()
        self._expect("to", "into")
        if not (words := self._attributes()):
            raise self.error("a size, colour, material or shape")
        return Step("change", subjects, words)

    def move(self) -> Step:
        if self._camera():
            return Step("camera", place=self._eye_place())
        if lamp := self._lamp():
            return Step("lamp", place=self._eye_place(), lamp=lamp)
        start = self.at
        try:  # "move cube left of sphere to 1,2" picks a cube, where "move cube left of sphere" sends it there.
            step = Step("move", self._subjects(), place=self._place(moving=True))
            self.finish()
        except SceneforgeError as longer:
            reached, self.at = self.at, start
            try:
                step = Step("move", self._subjects(placed=False), place=self._place(moving=True))
                self.finish()
            except SceneforgeError:
                if reached > self.at:
                    raise longer from None
                raise
        return step

    def rotate(self) -> Step:
        if self._camera():
            return Step("orbit", degrees=self._angle())
        start = self.at
        subjects = self._subjects()
        if self.peek() != "by" and "by" in self.words[start:]:  # The phrase took the angle for a relation's distance.
            self.at = len(self.words) - 1 - self.words[::-1].index("by")
            head = _StepReader(" ".join(self.words[start : self.at]), self.vocabulary)
            head._lexicon, head.text = self._lexicon, self.text
            subjects = head._subjects()
            head.finish()
        return Step("rotate", subjects, degrees=self._angle())

    def swap(self) -> Step:
        first = self._subject()
        self._expect("and", "with")
        return Step("swap", (first, self._subject()))

    def aim(self) -> Step:
        self._expect("camera", "the camera")
        self._expect("at")
        return Step("aim", place=Place(self._numbers(3)))

    def jitter(self) -> Step:
        self._expect("camera", "the camera")
        return Step("jitter", place=self._eye_place())

    def _expect(self, *choices: str) -> None:
        if not self.accept(*choices):
            raise self.error(repr(choices[0]))

    def _attributes(self) -> tuple[tuple[str, str], ...]:
        if not self.peek():
            raise self.error("attributes, such as 'small red metal cube',")
        return tuple(self.attributes().items())

    def _camera(self) -> bool:
        return self.accept("camera", "the camera")

    def _lamp(self) -> str:
        """The name in "the key lamp" or "lamp key", if that comes next."""
        skip = self.peek() == "the"
        pair = self.peek(skip), self.peek(skip + 1)
        for noun, name in (pair[::-1], pair):
            if noun in ("lamp", "light") and name and not self._meaning(skip + pair.index(noun)):
                self.at += skip + 2
                return name
        return ""

    def _subject(self, placed: bool = True, several: bool = False) -> Subject:
        start = self.at
        if several and self.accept("everything"):
            return Subject("everything", Selector(), True)
        every = several and self.accept("all of", "all", "every", "each", "both")
        bare = every and self.peek() in ("", "to", "into", "by", *_HEADINGS)
        selector = Selector() if bare else self.selector(placed=placed)
        return Subject(" ".join(self.words[start : self.at]).replace(" ,", ","), selector, every)

    def _subjects(self, placed: bool = True) -> tuple[Subject, ...]:
        subjects = [self._subject(placed, several=True)]
        while self.accept(", and", "and", ","):
            subjects.append(self._subject(placed, several=True))
        return tuple(subjects)

    def _numbers(self, count: int) -> tuple[float, ...]:
        values = [self.number()]
        while len(values) < count:
            if not (self.accept(",") or self.peek()):
                raise self.error(f"{count} numbers, as in {','.join('123'[:count])},")
            values.append(self.number())
        if self.peek() == ",":
            raise SceneforgeError(f"{self.text!r}: expected {count} numbers; write decimals with a point")
        return tuple(values)

    def _angle(self) -> float:
        if not self.peek(self.peek() == "by"):
            raise SceneforgeError(f"{self.text!r}: give the angle, as in 'by 45'")
        self.accept("by")
        if unit := re.fullmatch(r"(.*\d)deg(rees?)?", self.peek()):
            self.words[self.at] = unit[1]
        (degrees,) = self._numbers(1)
        self.accept("degrees", "degree", "deg")
        self.accept("counterclockwise", "counter-clockwise", "anticlockwise", "anti-clockwise")
        return -degrees if self.accept("clockwise") else degrees

    def _heading(self, known: tuple[str, ...]) -> tuple[str, float] | None:
        """A direction and a distance, if they come next: "right by 1", "to the right by 1"."""
        skip = 2 * ((self.peek(), self.peek(1)) == ("to", "the"))
        if (word := self.peek(skip)) not in known or self.peek(skip + 1) not in ("by", ""):
            return None
        self.at += skip + 1
        self._expect("by")
        return word, self._numbers(1)[0]

    def _eye_place(self) -> Place:
        if heading := self._heading(_EYE_HEADINGS):
            return Place(heading=heading)
        if self.accept("by"):
            return Place(offset=self._numbers(3))
        if self.accept("to"):
            return Place(self._numbers(3))
        raise self.error(f"'to X,Y,Z', 'by X,Y,Z', or one of {', '.join(_EYE_HEADINGS)} with 'by D'")

    def _place(self, moving: bool) -> Place:
        if moving and (heading := self._heading(tuple(_HEADINGS))):
            return Place(heading=(_HEADINGS[heading[0]], heading[1]))
        if moving and self.accept("by"):
            return Place(offset=self._numbers(2))
        if self.accept("anywhere"):
            return Place()
        point = self._numbers(2) if self.peek(1) != "the" and self.accept("to", "at") else None
        grounded = self.accept("on the ground", "to the ground", "onto the ground")
        relations: list[tuple[str, Subject, float]] = []
        while not relations or self.accept("and"):
            if placement := self._relation():
                relations.append(placement)
            elif relations or not (point or grounded):
                raise self.error("a place, such as 'to 1,2', 'right by 1' or 'left of red cube',")
            else:
                break
        kinds = [kind for kind, _, _ in relations]
        if (point and set(kinds) - {"on"}) or kinds.count("on") + grounded > 1:
            raise SceneforgeError(f"{self.text!r}: give coordinates or relations, and at most one support")
        return Place(point, relations=tuple(relations), grounded=grounded)

    def _relation(self) -> tuple[str, Subject, float] | None:
        if (kind := "on" if self.accept("onto") else self.relation()) is None:
            return None
        return kind, self._subject(several=kind != "on"), self.distance(kind)


_VERBS: dict[str, Callable[[_StepReader], Step]] = {
    "add": _StepReader.add,
    "remove": _StepReader.remove,
    "delete": _StepReader.remove,
    "change": _StepReader.change,
    "move": _StepReader.move,
    "rotate": _StepReader.rotate,
    "turn": _StepReader.rotate,
    "swap": _StepReader.swap,
    "aim": _StepReader.aim,
    "jitter": _StepReader.jitter,
}
