"""What `edit` works on: images, scenes, or a data set with both."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.formats import SceneFile, Scenes, as_scenes, find_images
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.labelled import holds_scenes, image_of, images_folder
from sceneforge.formats.names import distinct_names
from sceneforge.grammar import Grammar
from sceneforge.scene.graph import ParseGraph

Source = Scenes | Iterable[StrPath]


class Item(NamedTuple):
    """A scene with its image's file, if it has one. Where the image is still to be parsed, `graph` is empty."""

    position: int
    graph: ParseGraph
    path: Path | None

    @property
    def title(self) -> str:
        """What reports call it."""
        name = self.graph.image_filename
        return name if name and self.path else f"scene {self.position}" + f" ({name})" * bool(name)


class Inputs(NamedTuple):
    """`parser` is the grammar that images are parsed with, and None where the scenes are known."""

    items: list[Item]
    info: Mapping[str, Any]
    parser: Grammar | None
    paths: list[Path]  # As the user named them.


def read_inputs(
    source: Source, grammar: Grammar | None, weights: Path | None, device: str | None, with_images: bool
) -> Inputs:
    """The scenes of a folder come `with_images` if it has any."""
    given: Any = [source] if isinstance(source, str | os.PathLike | ParseGraph) else source
    given = given if isinstance(given, SceneFile) else list(given)
    paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    for path in paths:
        if not path.exists():
            raise SceneforgeError(f"{path}: no such file or folder")
    if paths and all(map(_holds_images, paths)):
        return _images(paths, grammar, weights, device)
    if len(paths) > 1:
        other = next(path for path in paths if not _holds_images(path))
        raise SceneforgeError(f"{other}: is not an image; give images, or one scene file or data set")
    file = as_scenes(paths[0] if paths else given)
    if not file.scenes:
        raise SceneforgeError(f"{paths[0] if paths else 'the input'}: holds no scene to edit")
    folder = images_folder(paths[0]) if with_images and paths and paths[0].is_dir() else None
    found = [folder and image_of(graph, folder) for graph in file]
    if folder and any(found):  # A missing file is then reported, and not replaced by a render.
        found = [path or folder / str(graph.image_filename) for path, graph in zip(found, file, strict=True)]
    return Inputs(list(map(Item, range(len(file)), file, found)), file.info, None, paths)


def _holds_images(path: Path) -> bool:
    return not holds_scenes(path) if path.is_dir() else path.suffix.lower() in IMAGE_SUFFIXES


def _images(paths: list[Path], grammar: Grammar | None, weights: Path | None, device: str | None) -> Inputs:
    from sceneforge.parsing import load_parser

    files, parser = find_images(paths), load_parser(weights, device, grammar)
    empty = parser.world.empty_scene()
    items = [
        Item(k, replace(empty, image_filename=name, image_index=k, split="new"), file)
        for k, (name, file) in enumerate(zip(distinct_names(files), files, strict=True))
    ]
    return Inputs(items, {}, parser.grammar, paths)
