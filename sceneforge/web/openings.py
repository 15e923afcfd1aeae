"""From an uploaded image, scene file or .sfg file to the state in which `sceneforge edit` would start on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sceneforge.codec import open_archive
from sceneforge.editing.history import History
from sceneforge.editing.images import ImageEditor, Unexplained
from sceneforge.editing.laws import recorded_grammar
from sceneforge.errors import SceneforgeError
from sceneforge.formats import decode_scenes, encode_scenes
from sceneforge.grammar import Grammar
from sceneforge.plots.sheets import Pixels
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import ground_truth, trace
from sceneforge.web.memory import Replay
from sceneforge.web.pictures import uploaded_image

if TYPE_CHECKING:
    from sceneforge.parsing import Detection, Parser


@dataclass(frozen=True)
class Opened:
    """One of a file's `count` scenes. `editor` holds its image, if it has one."""

    histories: Replay[History]
    info: Mapping[str, Any]
    count: int = 1
    editor: ImageEditor | None = None

    def image(self, graph: ParseGraph) -> Pixels:
        """What `edit` writes for this state of the scene."""
        return self.editor.render(graph) if self.editor else trace(graph)


_decoded = lru_cache(maxsize=1)(decode_scenes)


def scene_file(graph: ParseGraph, info: Mapping[str, Any]) -> bytes:
    """A file of one scene, with the `info` and the bundled grammar of the file that it came from."""
    origin = grammar.origin if (grammar := recorded_grammar(info)) else {}
    return encode_scenes([(graph, ground_truth(graph))], info=info, made_with=origin)


def open_scene_file(data: bytes, name: str, index: int) -> Opened:
    file = _decoded(data, name)
    if index >= len(file):
        raise SceneforgeError(f"{name}: has no scene {index}; it holds {len(file)}, counted from 0")
    return Opened(_histories(file[index], recorded_grammar(file.info)), file.info, len(file))


def open_compressed(data: bytes, name: str, index: int) -> Opened:
    archive = open_archive(data, name)
    info = archive.info or {}
    return Opened(_histories(archive.graph(index), recorded_grammar(info)), info, len(archive))


@lru_cache(maxsize=1)
def detected(data: bytes, name: str, parser: "Parser") -> "tuple[Pixels, list[Detection]]":
    """The first half of a parse, which the page shows while the second runs."""
    image = uploaded_image(data, name)
    return image, parser.detect([image])[0]


def open_image(data: bytes, name: str, parser: "Parser") -> Opened:
    image, detections = detected(data, name, parser)
    if not (parse := parser.explain(image, detections)).explained:
        raise Unexplained(f"{name}: no scene explains this image (the best fit has {parse.fit_db:.0f} dB)")
    editor = ImageEditor(image, parse.graph)
    graph = replace(editor.graph, image_filename=name, image_index=0, split="new")
    return Opened(_histories(graph, parser.grammar), {}, editor=editor)


def _histories(graph: ParseGraph, grammar: Grammar | None) -> Replay[History]:
    return Replay(History.of(graph, grammar, strict=False), History.apply, capacity=256)
