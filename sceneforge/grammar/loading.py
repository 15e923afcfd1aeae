"""From a grammar's name, path or text to the `Grammar`."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any

from frozendict import frozendict
from msgspec import Meta

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath, read_text
from sceneforge.grammar.document import MAX_CHARACTERS, Node, read_document
from sceneforge.grammar.forms import forms_of
from sceneforge.grammar.model import FORMAT_VERSION, MAX_GRID, Distance, Energy, Grammar, Requirements
from sceneforge.grammar.rules import RuleReader
from sceneforge.scene.camera import Camera
from sceneforge.scene.look import Look
from sceneforge.scene.values import Length
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

MAX_EXTENDS = 16
MAX_WORDS = 256

# Each section, and how many levels of it `extends` merges key by key.
_SECTIONS = {"start": 0, "rules": 1, "energy": 1, "require": 1, "camera": 1, "lights": 1, "vocabulary": 3, "look": 3}
_TABLES = ("rules", "sizes", "colors", "materials", "shapes", "lamps")  # Their keys are names that users choose.
_COLOR = "a colour is [R, G, B], its linear albedo from 0 to 255, and # starts a comment"
_Side = Meta(min_length=2, max_length=MAX_GRID)
_Grid = Annotated[tuple[Annotated[tuple[Length, ...], _Side], ...], _Side]


def bundled_grammars() -> tuple[str, ...]:
    """The names that `load_grammar` and `extends` know."""
    names = (entry.name for entry in files("sceneforge.grammar_specs").iterdir())
    return tuple(sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml")))


def bundled_text(name: str) -> str:
    """A bundled grammar's file as it was written."""
    if name not in bundled_grammars():
        raise unknown("grammar", name, bundled_grammars())
    return files("sceneforge.grammar_specs").joinpath(f"{name}.yaml").read_text("utf-8")


def load_grammar(source: StrPath | Grammar) -> Grammar:
    """The bundled grammar of this name, or the one in this file."""
    if isinstance(source, Grammar):
        return source
    path = Path(source)
    if (name := os.fspath(source).lower()) in bundled_grammars() and (isinstance(source, str) or not path.is_file()):
        return _bundled(name)
    if "\n" in name:
        raise SceneforgeError("a grammar's name or path is needed here; parse_grammar reads its text")
    return _build(_resolved(_read(path), path.parent), path.stem)


def parse_grammar(text: str, name: str = "grammar") -> Grammar:
    """The grammar in this text. It may extend bundled grammars only, so no path is read."""
    return _build(_resolved(read_document(text, name), None), name)


@cache
def _bundled(name: str) -> Grammar:
    return _build(_resolved(_bundled_document(name), None), name)


@cache
def _bundled_document(name: str) -> Node:
    return read_document(bundled_text(name), name)


def _read(path: Path) -> Node:
    if not path.exists() or path.is_dir():
        raise SceneforgeError(f"{path}: no such file, and {unknown('grammar', path.name, bundled_grammars())}")
    if '"3d_coords"' in (text := read_text(path, MAX_CHARACTERS)):
        raise SceneforgeError(f"{path}: holds scenes, not a grammar; `render` draws them, and `learn` makes a grammar")
    return read_document(text, str(path))


def _resolved(document: Node, folder: Path | None, depth: int = 0) -> Node:
    """The document with the one that it extends merged in. Without a `folder`, only bundled names are followed."""
    version = document.fields().get("version")
    if version and version.convert(int) > FORMAT_VERSION:
        raise version.error(f"format version {version.value} is newer than this sceneforge reads; upgrade it")
    own = document.fields(("version", "name", "extends", *_SECTIONS))
    if (extends := own.get("extends")) is None:
        return _with_defaults(document)
    if depth == MAX_EXTENDS:
        raise extends.error(f"grammars extend each other in a circle, or more than {MAX_EXTENDS} deep")
    if extends.word() in bundled_grammars():
        base = _resolved(_bundled_document(extends.word()), None, depth + 1)
    elif folder is not None and (path := folder / str(extends.value).replace("\\", "/")).is_file():
        base = _resolved(_read(path), path.parent, depth + 1)
    else:
        cause = unknown("grammar", extends.value, bundled_grammars())
        raise extends.error(cause if folder is None else f"no such file, and {cause}")
    merged = {key: node for key, node in base.value.items() if key in _SECTIONS}
    for key, node in own.items():
        if node.value is not None:
            merged[key] = _merged(merged.get(key), node, _SECTIONS.get(key, 0))
    if depth == 0 and "rules" in base.value and "rules" in own and own["rules"].value is not None:
        _refuse_idle_rules(own["rules"].fields(), base.value["rules"].fields(), merged)
    return document._replace(value=merged)


def _refuse_idle_rules(own: Mapping[str, Node], inherited: Collection[str], sections: Mapping[str, Node]) -> None:
    """A misspelt name replaces no rule, so the file would quietly give the scenes of the grammar that it extends."""
    rules = sections["rules"].fields()
    start = sections["start"].word() if "start" in sections else "scene"
    used = {start, *(word for name, node in rules.items() for word in _words(node) if word != name)}
    idle = [name for name in own if name in rules and name not in inherited and name not in used]
    changes_something = "start" in sections or any(name in inherited for name in own)
    for name in idle:
        if not changes_something or get_close_matches(
            name, [other for other in inherited if other not in own], 1, 0.75
        ):
            hint = str(unknown("rule", name, inherited)).partition("; ")[2]
            raise own[name].error(f"rule {name!r} replaces no inherited rule, and no rule uses it; {hint}")


def _words(node: Node) -> Iterator[str]:
    """Each key and each text below a node."""
    if isinstance(node.value, dict):
        yield from node.value
    if isinstance(node.value, dict | list):
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _words(child)
    else:
        yield str(node.value).lower()


def _with_defaults(document: Node) -> Node:
    """A table of the vocabulary, or a part of the look or camera, that is left out is CLEVR's."""
    sections = {key: node for key, node in document.value.items() if node.value is not None}
    clevr = _bundled_document("clevr").value
    camera = {key: node for key, node in clevr["camera"].value.items() if key in Camera.__struct_fields__}
    for default in (clevr["vocabulary"], clevr["look"], clevr["camera"]._replace(value=camera)):
        sections[default.key] = _merged(default, sections[default.key], 1) if default.key in sections else default
    return document._replace(value=sections)


def _merged(base: Node | None, own: Node, levels: int) -> Node:
    """`own` laid over `base`. An inherited entry that is set to null is removed."""
    if not (levels and base and isinstance(base.value, dict) and isinstance(own.value, dict)):
        return own
    removed = {key for key, node in own.value.items() if node.value is None and key in base.value}
    for key, node in own.value.items():
        if node.blank and (key in removed or own.key in _TABLES):
            raise node.error(f"{key!r} has no value; {_COLOR if own.key == 'colors' else 'null removes an entry'}")
        if node.value is None and own.key in _TABLES and key not in removed:
            raise node.error(f"null removes an inherited entry: {unknown('name', key, base.value)}")
    entries = base.value | {key: _merged(base.value.get(key), node, levels - 1) for key, node in own.value.items()}
    return own._replace(value={key: node for key, node in entries.items() if key not in removed})


def _build(document: Node, name: str) -> Grammar:
    sections: dict[str, Node] = document.value
    if "rules" not in sections:
        raise document.error("a grammar needs 'rules:' or 'extends:'")
    vocabulary, look = _vocabulary(sections["vocabulary"]), sections["look"].convert(Look)
    reader = RuleReader(sections["rules"], vocabulary)
    start = sections.get("start", sections["rules"]._replace(value="scene"))
    if start.word() not in reader.named:
        hint = "" if "start" in sections else "no 'start:' names the first rule, and "
        raise start.error(f"{hint}{unknown('rule', start.word(), reader.named)}")
    empty = Node({}, document.place)
    grammar = Grammar(
        name=str(sections["name"].value) if "name" in sections and sections["name"].word() else name,
        start=start.word(),
        rules=frozendict(reader.rules),
        vocabulary=vocabulary,
        look=look,
        lamp_jitter=_lamp_jitter(sections.get("lights", empty), look),
        energy=sections.get("energy", empty).convert(Energy),
        require=sections.get("require", empty).convert(Requirements),
        **_camera(sections["camera"]),
    )
    forms_of(grammar.rules, grammar.start, vocabulary, reader.places)
    return grammar


def _vocabulary(section: Node) -> Vocabulary:
    for word, node in section.fields()["colors"].fields().items() if "colors" in section.fields() else ():
        if not isinstance(node.value, list):
            raise node.error(f"{word}: {_COLOR}")
    vocabulary: Vocabulary = section.convert(Vocabulary)
    seen: dict[str, str] = {}
    for attribute in ATTRIBUTES:
        table = section.value[f"{attribute}s"]
        if not 0 < len(table.value) <= MAX_WORDS:
            raise table.error(f"give from 1 to {MAX_WORDS} {attribute}s")
        for word, node in table.value.items():
            if not re.fullmatch(r"[^\W\d][\w-]*", word) or word == "given":
                raise node.error(f"{word!r} cannot be used in a phrase; write one word, such as 'light-blue'")
            if seen.setdefault(word, attribute) != attribute:
                raise node.error(f"{word!r} is both a {seen[word]} and a {attribute}")
    return vocabulary


def _camera(section: Node) -> dict[str, Any]:
    fields = section.fields((*Camera.__struct_fields__, "jitter", "density"))
    camera = section._replace(value={k: v for k, v in fields.items() if k in Camera.__struct_fields__}).convert(Camera)
    spread = fields["jitter"].entries() if "jitter" in fields else [Node(0, section.place)]
    if len(spread) not in (1, 3):
        raise fields["jitter"].error("jitter is one number or [x, y, z]")
    jitter: tuple[float, ...] = tuple(node.convert(Distance) for node in spread * (3 // len(spread)))
    if all(abs(p - t) <= j for p, t, j in zip(camera.position, camera.target, jitter, strict=True)):
        raise section.error("the camera, with its jitter, must stay away from its target")
    if camera.position[2] <= jitter[2]:
        raise section.error("the camera, with its jitter, must stay above the ground")
    overhead = any(jitter[:2]) and all(abs(camera.position[k] - camera.target[k]) <= jitter[k] for k in range(2))
    if overhead and fields["jitter"].source != fields["position"].source:  # Left and right would not be the image's.
        raise fields["position"].error("seen from above, the inherited jitter spins the image; add 'jitter: 0'")
    density = fields["density"].convert(_Grid) if "density" in fields else ()
    if len({len(row) for row in density}) > 1:
        raise fields["density"].error("the rows of density must be equally long")
    return {"camera": camera, "camera_jitter": jitter, "density": density}


def _lamp_jitter(section: Node, look: Look) -> Mapping[str, float]:
    if (jitter := section.fields(["jitter"]).get("jitter")) is None:
        return frozendict()
    nodes = jitter.fields(look.lamps, "lamp") if isinstance(jitter.value, dict) else dict.fromkeys(look.lamps, jitter)
    spread: dict[str, float] = {name: nodes[name].convert(Distance) for name in look.lamps if name in nodes}
    return frozendict({name: value for name, value in spread.items() if value})
