"""The scene view. Every change is a step of `sceneforge edit`, so the list of steps is the script."""

import math
from typing import Annotated, Any, Literal

import numpy as np
from cachetools import LRUCache
from msgspec import Meta

from sceneforge.codec import compress_graph
from sceneforge.editing.history import History
from sceneforge.editing.operations import move_objects
from sceneforge.editing.script import parse_script
from sceneforge.editing.stacks import Stacks
from sceneforge.errors import SceneforgeError
from sceneforge.formats import encode_png
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.scene_reader import COMPRESSED_SUFFIX
from sceneforge.plots.sheets import Pixels, swatch
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import relationships
from sceneforge.scene.vocabulary import ATTRIBUTES
from sceneforge.tracer import trace
from sceneforge.web import openings
from sceneforge.web.memory import Uploads
from sceneforge.web.networks import Networks
from sceneforge.web.pictures import css_color, data_url, framed, outlines
from sceneforge.web.work import Work, script_file

View = Literal["trace", "refiner", "instance-map"]
Pixel = tuple[Annotated[float, Meta(ge=-1e6, le=1e6)], Annotated[float, Meta(ge=-1e6, le=1e6)]]

_SHOWN_SIDE, _PREVIEW_SIDE = 960, 480
_LIKELY = 0.5  # The score above which a detection is shown.


class Scene(Work, frozen=True, kw_only=True):
    index: Annotated[int, Meta(ge=0)] = 0
    view: View = "trace"


class Change(Scene, frozen=True, kw_only=True):
    """`typed` are steps to make after the others."""

    typed: str = ""


class Spot(Scene, frozen=True, kw_only=True):
    to: Pixel


class Drag(Spot, frozen=True, kw_only=True):
    """The object `id` was grabbed at the pixel `start`."""

    id: int
    start: Pixel


class Download(Scene, frozen=True, kw_only=True):
    kind: Literal["image", "view", "scene", "sfg", "script", "start"]


class SceneView:
    """Answers one request at a time."""

    def __init__(self, uploads: Uploads, networks: Networks) -> None:
        self._uploads, self._networks = uploads, networks
        self._opened: LRUCache[tuple[str, str, int], openings.Opened] = LRUCache(8)

    def detect(self, work: Scene) -> dict[str, Any]:
        """The boxes of an image's objects, in image widths."""
        _, found = openings.detected(self._uploads[work.file], work.label, self._networks.parser)
        return {"boxes": [each.box for each in found if each.score > _LIKELY]}

    def show(self, work: Change) -> dict[str, Any]:
        """All that the page shows. In `steps`, what the typed ones left to chance is written out."""
        opened, history = self._state(work)
        for line in parse_script(work.typed):
            history = history.apply(line.text)
        graph, warning = opened.histories.after(history.steps).graph, None
        try:
            # A scene has no pixels of its own to keep, so it is traced as sharp as a screen shows it.
            sharp = work.view == "instance-map" or (work.view == "trace" and not opened.editor)
            view, picture = work.view, self._picture(opened, framed(graph, _SHOWN_SIDE) if sharp else graph, work.view)
        except SceneforgeError as error:
            view, picture, warning = "trace", opened.image(graph), str(error)
        return {
            "steps": history.steps,
            "count": opened.count,
            "image": data_url(picture),
            "view": view,
            "warning": warning,
            "command": self._command(work, opened),
            "downloads": _download_names(work, view),
            **_described(graph),
        }

    def drag(self, work: Drag) -> dict[str, Any]:
        """A quick picture of the object under the pointer, the step that puts it there, and what forbids that."""
        _, history = self._state(work)
        graph, refusal = history.graph, None
        x, y, z = Stacks(graph, [work.id]).items[work.id].position
        height = z if z < 0.8 * graph.camera.position[2] else 0.0
        (u, v), (to_u, to_v) = (_under(graph.camera, pixel, height) for pixel in (work.start, work.to))
        to = round(x + to_u - u, 2), round(y + to_v - v, 2)
        try:
            moved = move_objects(graph, [work.id], to, overlap=history.laws.grammar.require.overlap)
        except SceneforgeError as error:
            moved, refusal = move_objects(graph, [work.id], to, overlap=math.inf), str(error)
        small = framed(moved, _PREVIEW_SIDE)
        picture = trace(small, "draft", threads=1) if work.view == "trace" else self._learned(small, work.view)
        return {
            "image": data_url(picture, "jpeg"),
            "outline": outlines(moved, [work.id], _PREVIEW_SIDE).get(work.id, ""),
            "step": f"move #{work.id} to {to[0]},{to[1]}",
            "refusal": refusal,
        }

    def spot(self, work: Spot) -> list[float]:
        """The place on the ground that a pixel shows."""
        return [round(part, 2) for part in _under(self._state(work)[1].graph.camera, work.to, 0.0)]

    def download(self, work: Download) -> bytes:
        opened, history = self._state(work)
        if work.kind == "start":
            return self._uploads[work.file]
        if work.kind == "script":
            return script_file(self._command(work, opened), history.steps)
        if work.kind == "sfg":
            return compress_graph(history.graph)
        if work.kind == "scene":
            return openings.scene_file(history.graph, opened.info)
        return encode_png(self._picture(opened, history.graph, work.view if work.kind == "view" else "trace"))

    def _state(self, work: Scene) -> tuple[openings.Opened, History]:
        if (key := (work.file, work.label, work.index)) not in self._opened:
            data = self._uploads[work.file]
            if work.suffix in IMAGE_SUFFIXES:
                self._opened[key] = openings.open_image(data, work.label, self._networks.parser)
            else:
                read = openings.open_compressed if work.suffix == COMPRESSED_SUFFIX else openings.open_scene_file
                self._opened[key] = read(data, work.label, work.index)
        return self._opened[key], self._opened[key].histories.after(work.steps)

    def _picture(self, opened: openings.Opened, graph: ParseGraph, view: View) -> Pixels:
        return opened.image(graph) if view == "trace" else self._learned(graph, view)

    def _learned(self, graph: ParseGraph, view: View) -> Pixels:
        from sceneforge.nets.devices import torch_threads
        from sceneforge.refiner.inference import instance_map_picture

        with torch_threads(1):  # More threads would wait for the core on which the browser draws.
            return self._networks.refiner([graph])[0] if view == "refiner" else instance_map_picture(graph)

    def _command(self, work: Scene, opened: openings.Opened) -> str:
        options = self._networks.options("parser") if opened.editor else []
        if opened.count > 1:
            options += ["--index", str(work.index)]
        return work.command("edit", work.label, options)


def _download_names(work: Work, view: View) -> dict[str, str]:
    endings = {"image": "edited.png", "scene": "edited.json", "sfg": "edited.sfg", "script": "edits.txt"}
    endings |= {} if view == "trace" else {"view": f"{view}.png"}
    return {kind: work.renamed(ending) for kind, ending in endings.items()} | {"start": work.label}


def _under(camera: Camera, pixel: Pixel, height: float) -> tuple[float, float]:
    with np.errstate(all="ignore"):
        point = camera.unproject(*pixel, height)
        if not 0 < camera.project(point)[2] < math.inf:
            raise SceneforgeError("that is above the horizon; point at the ground")
    return point[0], point[1]


def _described(graph: ParseGraph) -> dict[str, Any]:
    ids, words = [item.id for item in graph.objects], graph.vocabulary
    paths, directions = outlines(graph, ids, _SHOWN_SIDE), relationships(graph)
    return {
        "size": graph.camera.size,
        "words": {attribute: words.words(attribute) for attribute in ATTRIBUTES},
        "swatches": [css_color(swatch(color)) for color in words.colors.values()],
        "derivation": graph.derivation,
        "relations": graph.relations,
        "objects": [
            {attribute: getattr(item, attribute) for attribute in ("id", "label", "position", *ATTRIBUTES)}
            | {"degrees": math.degrees(item.yaw_rad) % 360, "outline": paths.get(item.id, "")}
            | {"around": {kind: [ids[j] for j in table[k]] for kind, table in directions.items()}}
            for k, item in enumerate(graph.objects)
        ],
    }
