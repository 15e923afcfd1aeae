"""What `edit` works on: images, scenes, a data set with both, or a compressed file."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from sceneforge import codec
from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.formats import SceneFile, Scenes, as_scenes, find_images
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.labelled import holds_scenes, image_of, images_folder
from sceneforge.formats.names import distinct_names
from sceneforge.formats.scene_reader import COMPRESSED_SUFFIX
from sceneforge.grammar import Grammar
from sceneforge.jobs import Compute
from sceneforge.scene.graph import ParseGraph

if TYPE_CHECKING:
    from sceneforge.parsing.planning import ParsingPlan

Source = Scenes | Iterable[StrPath]


class Item(NamedTuple):
    """A scene with its image's file, if it has one. Where the image is still to be parsed, `graph` is empty."""

    position: int
    graph: ParseGraph
    path: Path | None = None
    refusal: str = ""  # Why it cannot be edited at all.

    @property
    def title(self) -> str:
        """What reports call it."""
        name = self.graph.image_filename
        return name if name and self.path else f"scene {self.position}" + f" ({name})" * bool(name)


class Inputs(NamedTuple):
    """`plan` says how images are parsed, and is None where the scenes are known."""

    items: list[Item]
    info: Mapping[str, Any]
    paths: list[Path]  # As the user named them.
    plan: "ParsingPlan | None" = None


def read_inputs(
    source: Source,
    grammar: Grammar | None,
    weights: StrPath | None,
    device: str | None,
    compute: Compute,
    with_images: bool,
) -> Inputs:
    """The scenes of a folder come `with_images` if it has any."""
    given: Any = [source] if isinstance(source, str | os.PathLike | ParseGraph) else source
    given = given if isinstance(given, SceneFile) else list(given)
    paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    for path in paths:
        if not path.exists():
            raise SceneforgeError(f"{path}: no such file or folder")
    if paths and all(map(_holds_images, paths)):
        return _images(paths, grammar, weights, device, compute)
    if len(paths) > 1:
        other = next(path for path in paths if not _holds_images(path))
        raise SceneforgeError(f"{other}: is not an image; give images, or one scene file or data set")
    if paths and paths[0].suffix.lower() == COMPRESSED_SUFFIX:
        return _compressed(paths[0])
    file = as_scenes(paths[0] if paths else given)
    if not file.scenes:
        raise SceneforgeError(f"{paths[0] if paths else 'the input'}: holds no scene to edit")
    folder = images_folder(paths[0]) if with_images and paths and paths[0].is_dir() else None
    found = [folder and image_of(graph, folder) for graph in file]
    if folder and any(found):  # A missing file is then reported, and not replaced by a render.
        found = [path or folder / str(graph.image_filename) for path, graph in zip(found, file, strict=True)]
    return Inputs(list(map(Item, range(len(file)), file, found)), file.info, paths)


def _holds_images(path: Path) -> bool:
    return not holds_scenes(path) if path.is_dir() else path.suffix.lower() in IMAGE_SUFFIXES


def _images(
    paths: list[Path], grammar: Grammar | None, weights: StrPath | None, device: str | None, compute: Compute
) -> Inputs:
    from sceneforge.parsing.planning import ParsingPlan

    files = find_images(paths)
    plan = ParsingPlan.of(len(files), grammar, weights, device, compute)
    empty = plan.local_parser.world.empty_scene()
    items = [
        Item(k, replace(empty, image_filename=name, image_index=k, split="new"), file)
        for k, (name, file) in enumerate(zip(distinct_names(files), files, strict=True))
    ]
    return Inputs(items, {}, paths, plan)


def _compressed(path: Path) -> Inputs:
    archive = codec.open_archive(path)
    graphs = {k: archive.graph(k) for k in range(len(archive)) if archive.has_graph(k)}
    empty = replace(next(iter(graphs.values())) if graphs else archive.graph(0), objects=(), derivation=None)
    items = [
        Item(k, graphs[k])
        if k in graphs
        else Item(
            k, replace(empty, image_filename=name), refusal="is stored as an ordinary picture, so it has no scene"
        )
        for k, name in enumerate(archive.names)
    ]
    return Inputs(items, archive.info or {}, [path])
