"""`show`: one picture of a data set, a scene file, some images or a grammar."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from sceneforge import codec
from sceneforge.datasets.framing import Words, parse_words
from sceneforge.datasets.sampling import sample
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath, refuse_existing, stem_of
from sceneforge.formats import Scenes, as_scenes, find_images, read_image, read_scenes, require_image_name, write_image
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.labelled import holds_scenes, image_of, images_folder
from sceneforge.formats.layouts import AFTER, SCENE_FILE
from sceneforge.formats.scene_reader import COMPRESSED_SUFFIX
from sceneforge.plots.edits import edit_sheet
from sceneforge.plots.sheets import OVERLAYS, Pixels, contact_sheet, draw_overlays, fitted, resized
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import trace

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar

VIEWS = ("sheet", "graph", "top", "grammar", "chain")
MAX_TILES = 1024
_SHEET_WIDTH, _TILE_SIDES = 1920, (96, 960)


@dataclass
class _Tile:
    """A scene, its image's file, or both."""

    graph: ParseGraph | None
    path: Path | None = None

    @property
    def caption(self) -> str:
        return (self.graph and self.graph.image_filename) or (self.path.name if self.path else "")

    @property
    def pixels(self) -> Pixels:
        return trace(self.graph) if self.graph and not self.path else read_image(self.path or "")

    def draw(self, side: int, overlays: tuple[str, ...]) -> Pixels:
        """The picture with `side` pixels along its longer side. A scene without a file is traced."""
        graph, image = self.graph, read_image(self.path) if self.path else None
        size = fitted(graph.camera.size if graph and image is None else np.asarray(image).shape[1::-1], side)
        graph = graph and replace(graph, camera=graph.camera.resized(size))
        image = trace(graph) if graph and image is None else resized(np.asarray(image), size)
        return draw_overlays(image, graph, overlays) if graph and overlays else image


def _with_images(graphs: Iterable[ParseGraph], folder: Path | None, required: bool) -> list[_Tile]:
    tiles = []
    for graph in graphs:
        name = graph.image_filename or ""
        path = folder if folder and folder.is_file() and folder.name == Path(name).name else None
        path = path or (folder and image_of(graph, folder))
        if required and path is None:
            raise SceneforgeError(f"{folder}: has no image {name!r}")
        tiles.append(_Tile(graph, path))
    return tiles


def _scene_tiles(thing: Any, stop: int, images: Path | None) -> list[_Tile] | None:
    """The first tiles of anything but a grammar."""
    if not isinstance(thing, str | os.PathLike):
        return _with_images(as_scenes(thing).scenes[:stop], images, images is not None)
    path = Path(thing)
    if path.suffix.lower() == COMPRESSED_SUFFIX:
        archive = codec.open_archive(path)
        stored = [index for index in range(len(archive)) if archive.has_graph(index)] or [0]
        return _with_images(map(archive.graph, stored[:stop]), images, images is not None)
    if path.is_dir() and not holds_scenes(path):
        path = next((file.parent for file in sorted(path.glob("*/scenes.json"), reverse=True)), path)
    if holds_scenes(path):
        return _with_images(read_scenes(path, stop), images or images_folder(path), images is not None)
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return [_Tile(None, file) for file in find_images(path)[:stop]]
    return None


def show(
    thing: "Scenes | Grammar",
    output: StrPath | None = None,
    *,
    view: str = "sheet",
    n: int = 16,
    index: int = 0,
    columns: int | None = None,
    overlay: Words = (),
    images: StrPath | None = None,
    before: Scenes | None = None,
    seed: int = 0,
    where: str | Iterable[str] = (),
    overwrite: bool = False,
) -> Pixels:
    """Draw `thing` as an (H, W, 3) array, and write it to `output` if there is one.

    `thing` is a data set's folder, scenes, images, an .sfg file, or a grammar, sampled with `seed` and `where`. A
    `sheet` holds `n` pictures from `index` on; `graph` and `top` draw scene `index`; `grammar` and `chain` need a
    grammar. Scenes are drawn over their files in `images` or in their data set, and are traced if there are none.
    With `before`, the input of `edit`, and for a folder of pairs, a sheet has before, after and the difference.
    """
    from sceneforge.grammar import Grammar, load_grammar

    if output is not None:
        refuse_existing(Path(output), overwrite)
        require_image_name(Path(output))
    if (view := view.lower()) not in VIEWS:
        raise unknown("view", view, VIEWS)
    if not 1 <= n <= MAX_TILES or index < 0 or (columns is not None and columns < 1):
        raise SceneforgeError(f"-n must be from 1 to {MAX_TILES}, --index at least 0, and --columns at least 1")
    overlays, stop = parse_words("overlay", overlay, OVERLAYS), index + (n if view == "sheet" else 1)
    if view == "sheet" and not overlays and before is None and _holds_pairs(thing):
        thing, before = Path(thing, AFTER), thing  # type: ignore[arg-type]
    tiles = None if isinstance(thing, Grammar) else _scene_tiles(thing, stop, None if images is None else Path(images))
    grammar = None
    if tiles is None:
        grammar = load_grammar(thing)  # type: ignore[arg-type]
        if view in ("grammar", "chain"):
            return _saved(_grammar_view(view, grammar, seed, where), output)
        tiles = [_Tile(graph) for graph in sample(grammar, stop, seed=seed, where=where, progress=False)]
    elif view in ("grammar", "chain") or where:
        raise SceneforgeError(f"{'--where' if where else f'--view {view}'} needs a grammar, not scenes or images")
    if index >= len(tiles):
        raise SceneforgeError(f"--index {index}: there are {len(tiles)} to show, counted from 0")
    tiles = tiles[index:]
    if before is not None:
        if overlays or view != "sheet":
            raise SceneforgeError("--before draws a plain sheet; leave out --view and --overlay")
        return _saved(_edit_sheet(tiles, before, stop if _holds_pairs(before) else sys.maxsize, columns), output)
    if (overlays or view != "sheet") and tiles[0].graph is None:
        raise SceneforgeError(f"{thing}: images alone have no labels to draw; show their scenes, with --images")
    if (graph := tiles[0].graph) and view != "sheet":
        from sceneforge.plots.graphs import parse_graph_picture, top_view

        drawn = top_view(graph, grammar) if view == "top" else parse_graph_picture(graph, tiles[0].draw(640, overlays))
        return _saved(drawn, output)
    columns = min(columns or int(np.ceil(np.sqrt(len(tiles)))), len(tiles))
    side = int(np.clip(_SHEET_WIDTH // columns, *_TILE_SIDES))
    captions = [tile.caption for tile in tiles]
    sheet = contact_sheet([tile.draw(side, overlays) for tile in tiles], captions if any(captions) else (), columns)
    return _saved(sheet, output)


def _holds_pairs(thing: object) -> bool:
    return isinstance(thing, str | os.PathLike) and Path(thing, AFTER, SCENE_FILE).is_file()


def _edit_sheet(tiles: list[_Tile], before: Scenes, stop: int, columns: int | None) -> Pixels:
    """Each tile with the one of its name in `before`, or with the only one there."""
    if not (earlier := _scene_tiles(before, stop, None)):
        raise SceneforgeError(f"--before {before}: is neither images nor scenes")
    by_name, edits = {stem_of(tile.caption): tile for tile in earlier if tile.caption}, []
    for tile in tiles:
        if not (old := earlier[0] if len(earlier) == 1 else by_name.get(stem_of(tile.caption))):
            raise SceneforgeError(f"--before {before}: has no image or scene called {tile.caption!r}")
        edits.append((old.pixels, tile.pixels, str(tile.graph.extras.get("edit_step", "")) if tile.graph else ""))
    return edit_sheet(edits, columns)


def _grammar_view(view: str, grammar: "Grammar", seed: int, where: str | Iterable[str]) -> Pixels:
    from sceneforge.grammar import Sampler
    from sceneforge.plots.graphs import chain_picture, grammar_picture

    return grammar_picture(grammar) if view == "grammar" else chain_picture(Sampler(grammar, seed=seed, where=where))


def _saved(picture: Pixels, output: StrPath | None) -> Pixels:
    if output is not None:
        write_image(output, picture)
    return picture
