"""YAML as a tree that remembers where each value was written, so that a mistake can name its line."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import msgspec
import yaml

from sceneforge.errors import SceneforgeError, unknown

MAX_CHARACTERS = 1_000_000
MAX_NESTING = 64
MAX_VALUES = 200_000  # With aliases written out.

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_HINTS = {"\t": "indent with spaces, not tabs", "\xa0": "it has a no-break space here", "```": "remove the ``` lines"}
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "yes": True, "false": False, "no": False}


class Node(NamedTuple):
    """A scalar, a list of nodes or a dict of nodes with lower-case keys, and the file and line that it came from."""

    value: Any
    place: str
    key: str = ""
    blank: bool = False  # Nothing was written, not even null.

    @property
    def source(self) -> str:
        return self.place.rpartition(", line ")[0]

    def error(self, cause: object) -> SceneforgeError:
        return SceneforgeError(f"{self.place}: {cause}")

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        if isinstance(self.value, list):
            return [node.plain() for node in self.value]
        return self.value.lower() if isinstance(self.value, str) else self.value

    def fields(self, allowed: Collection[str] | None = None, kind: str = "key") -> dict[str, "Node"]:
        """The entries of a mapping, whose keys must be among `allowed`."""
        if not isinstance(self.value, dict):
            raise self.error(f"{self.key or 'this'} must be a mapping, as in 'key: value'")
        for key, node in self.value.items():
            if allowed is not None and key not in allowed:
                raise node.error(unknown(kind, key, allowed))
        return self.value

    def entries(self) -> list["Node"]:
        """The items of a list. Anything else counts as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def word(self) -> str:
        if isinstance(self.value, dict | list | bool) or self.value is None:
            raise self.error(f"{self.key or 'this'} needs a name here")
        return str(self.value).lower()

    def convert(self, target: Any) -> Any:
        """Validate with msgspec. A failure is traced down to the innermost value that causes it."""
        try:
            return msgspec.convert(self.plain(), target, strict=False)
        except msgspec.ValidationError as error:
            for node, part in self._parts(target):
                node.convert(part)
            raise self.error(f"{self.key}: {str(error).replace('`', '').replace('$', self.key)}") from None

    def _parts(self, target: Any) -> Iterator[tuple["Node", Any]]:
        if not isinstance(self.value, dict):
            return
        if get_origin(target) is Annotated or type(None) in get_args(target):
            yield from self._parts(get_args(target)[0])
        elif get_origin(target) is Mapping:
            yield from ((node, get_args(target)[1]) for node in self.value.values())
        elif isinstance(target, type) and issubclass(target, msgspec.Struct):
            types = {field.name: field.type for field in msgspec.structs.fields(target)}
            yield from ((node, types[key]) for key, node in self.fields(types).items())


def read_document(text: str, source: str) -> Node:
    """Parse one YAML document. Numbers follow YAML 1.2, so `1e-3` is one; keys are never anything but text."""
    if len(text) > MAX_CHARACTERS:
        raise SceneforgeError(f"{source}: a grammar has at most {MAX_CHARACTERS:,} characters")
    try:
        events = yaml.parse(text.removeprefix("\ufeff"), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        builder = _Builder(events, source)
        roots = [builder.node(next(events), "", 0) for event in events if isinstance(event, yaml.DocumentStartEvent)]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        start = f" {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        written = "".join(text.splitlines()[max(line - 1, 0) : line + 1])
        cause = next((hint for sign, hint in _HINTS.items() if sign in written), f"{error.problem}{start}")
        raise SceneforgeError(f"{source}, line {line + 1}: not valid YAML: {cause}") from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise SceneforgeError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    roots = [root for root in roots if root.value is not None]
    if len(roots) > 1:
        raise roots[1].error("a file holds one grammar, and a second starts here")
    if not roots or not isinstance(roots[0].value, dict):
        raise SceneforgeError(f"{source}: not a grammar; it needs 'rules:' or 'extends:'")
    return roots[0]


class _Builder:
    def __init__(self, events: Iterator[Any], source: str) -> None:
        self.events, self.source, self.size = events, source, 0
        self.anchors: dict[str, tuple[Node, int, int]] = {}  # With the number of values in it, and its height.
        self.deepest = 0

    def node(self, event: Any, key: str, depth: int) -> Node:
        here = Node(None, f"{self.source}, line {event.start_mark.line + 1}", key)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise here.error(f"the alias *{event.anchor} comes before the end of its anchor")
            node, size, height = self.anchors[event.anchor]
            self._grow(here, size, depth + height)
            return node._replace(key=key)
        size, outer, self.deepest = self.size, self.deepest, 0
        self._grow(here, 1, depth)
        if getattr(event, "tag", None):
            raise here.error(f"a grammar is plain data and takes no tag such as {event.tag}")
        if isinstance(event, yaml.ScalarEvent):
            node = here._replace(
                value=event.value if event.style else _scalar(event.value, here), blank=not event.value
            )
        elif isinstance(event, yaml.SequenceStartEvent):
            node = here._replace(value=[self.node(item, key, depth + 1) for item in self._contents()])
        else:
            node = here._replace(value=self._mapping(depth + 1))
        if event.anchor:
            self.anchors[event.anchor] = node, self.size - size, self.deepest - depth
        self.deepest = max(self.deepest, outer)
        return node

    def _grow(self, here: Node, size: int, depth: int) -> None:
        self.size, self.deepest = self.size + size, max(self.deepest, depth)
        if self.size > MAX_VALUES:
            raise here.error(f"the file expands to more than {MAX_VALUES:,} values")
        if depth > MAX_NESTING:
            raise here.error(f"nested more than {MAX_NESTING} levels deep")

    def _contents(self) -> Iterator[Any]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def _mapping(self, depth: int) -> dict[str, Node]:
        own: dict[str, Node] = {}
        for event in self._contents():
            place = f"{self.source}, line {event.start_mark.line + 1}"
            if not isinstance(event, yaml.ScalarEvent):
                raise SceneforgeError(f"{place}: a key must be a word or a number")
            if (key := event.value.strip().lower()) in own:
                raise SceneforgeError(f"{place}: duplicate key {key!r}, first at {own[key].place.split(', ')[-1]}")
            own[key] = self.node(next(self.events), key, depth)._replace(place=place)
        merged = reversed(own.pop("<<").entries()) if "<<" in own else ()
        return {key: node for base in merged for key, node in base.fields().items()} | own


def _scalar(text: str, here: Node) -> Any:
    word = text.lower()
    is_number = _NUMBER.fullmatch(word)
    if word.lstrip("+-") in (".nan", ".inf", "nan", "inf") or (is_number and not math.isfinite(float(word))):
        raise here.error(f"{here.key}: {text[:20]} is not a finite number")
    if is_number:
        return int(float(word)) if word.lstrip("+-").isdigit() else float(word)
    return _CONSTANTS.get(word, text)
