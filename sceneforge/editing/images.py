"""Editing an image in memory: parse it once, then pay one render for each edit."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sceneforge.editing.compositing import Compositor, Pixels
from sceneforge.editing.history import edit_graph
from sceneforge.editing.laws import GrammarSource
from sceneforge.editing.script import Steps
from sceneforge.errors import SceneforgeError, public
from sceneforge.metrics import psnr
from sceneforge.scene.graph import ParseGraph

_SAME_LAMPS_DB = 40.0  # A render that is this close has the image's lamps.
_OWN_RENDER_DB = 55.0  # And an image that is this close was rendered from the scene, whatever its keys say.


class Unexplained(SceneforgeError):
    """No scene that we can render shows the image."""


class ImageEditor:
    """An (H, W, 3) uint8 `image` and its scene, `graph`.

    Without a `graph` the image is parsed, with `grammar`, `weights` and `device`. A graph without lamps, as in CLEVR's
    files, gets them fitted to the image. An image that its scene does not explain raises `Unexplained`.
    """

    @public
    def __init__(
        self,
        image: Pixels,
        graph: ParseGraph | None = None,
        *,
        grammar: GrammarSource | None = None,
        weights: Path | str | None = None,
        device: str | None = None,
        threads: int | None = None,
    ) -> None:
        from sceneforge import parsing
        from sceneforge.parsing.fitting import EXPLAINED_DB
        from sceneforge.parsing.frames import checked

        self.image = image = checked(image)
        if graph is None:
            parse = parsing.parse_image(image, grammar=grammar, weights=weights, device=device, threads=threads)
            if not parse.explained:
                part = "the image" if parse.fit_db < EXPLAINED_DB else "every part of the image"
                raise Unexplained(
                    f"no scene of this grammar explains {part} (the best fit has {parse.fit_db:.0f} dB); "
                    "to edit a photograph, use `sceneforge paint`"
                )
            self.graph, self._compositor = parse.graph, Compositor(image, parse.graph, threads)
            return
        graph = replace(graph, camera=graph.camera.resized((image.shape[1], image.shape[0])))
        compositor = Compositor(image, graph, threads)
        foreign = _fit_db(compositor) < _OWN_RENDER_DB
        if foreign and graph.extras.get("explained") is False:
            raise Unexplained("its scene is a parse that does not explain it; for a photograph, use `sceneforge paint`")
        rough = foreign and graph.extras.get("explained", True) is None  # Poses from `parse --fast` leave ghosts.
        if rough or (not graph.lights and graph.look.lamps and _fit_db(compositor) < _SAME_LAMPS_DB):
            fitted = parsing.fit_scene(image, graph, search=False, threads=threads).graph
            graph = replace(_posed(graph, fitted) if rough else graph, lights=fitted.lights)
            compositor = Compositor(image, graph, threads)
        if (fit_db := _fit_db(compositor)) < EXPLAINED_DB:
            raise Unexplained(
                f"the image does not show its scene (they agree to {fit_db:.0f} dB); give the image alone to have it "
                "parsed or, for a photograph, use `sceneforge paint`"
            )
        self.graph, self._compositor = graph, compositor

    @public
    def render(self, edited: ParseGraph) -> Pixels:
        """The image with all that differs between `graph` and `edited` put in. Other pixels keep their values."""
        if edited.camera.size != self.graph.camera.size:
            raise SceneforgeError(f"the edited scene's image size must stay {self.graph.camera.size}")
        return self._compositor.composite(edited)


def _posed(graph: ParseGraph, fitted: ParseGraph) -> ParseGraph:
    """The graph with its own ids and keys, and the camera and poses of `fitted`."""
    pairs = zip(graph.objects, fitted.objects, strict=True)
    objects = tuple(replace(item, position=found.position, yaw_rad=found.yaw_rad) for item, found in pairs)
    return replace(graph, objects=objects, camera=fitted.camera)


def _fit_db(compositor: Compositor) -> float:
    return psnr(np.rint(compositor.render), compositor.image)


def edit_image(
    image: Pixels,
    script: Steps,
    grammar: GrammarSource | None = None,
    *,
    seed: int = 0,
    strict: bool | None = None,
    weights: Path | str | None = None,
    device: str | None = None,
) -> Pixels:
    """An (H, W, 3) uint8 image after a script. To edit one image several times, keep an `ImageEditor`."""
    editor = ImageEditor(image, grammar=grammar, weights=weights, device=device)
    return editor.render(edit_graph(editor.graph, script, grammar, seed=seed, strict=strict))
