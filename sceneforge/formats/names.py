"""What the files of a data set are called."""

import os
import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from sceneforge.errors import SceneforgeError
from sceneforge.files import stem_of
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.scene.graph import ParseGraph


def numbered_name(prefix: str, split: str, index: int) -> str:
    return f"{prefix}_{split}_{index:06d}.png"


def named_scenes(graphs: Sequence[ParseGraph], split: str) -> list[ParseGraph]:
    """The scenes, each with an index, a split, and an image name that is its own and stays inside the folder."""
    named = []
    first_use: dict[str, int] = {}
    for position, graph in enumerate(graphs):
        index = position if graph.image_index is None else graph.image_index
        name = (graph.image_filename or numbered_name("SCENE", graph.split or split, index)).replace("\\", "/")
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or not path.name or re.search(r"^[A-Za-z]:|[\0-\x1f]", name):
            raise SceneforgeError(f"scene {position}: image_filename {name!r} must be a name inside the images folder")
        name = str(path) if path.suffix.lower() in IMAGE_SUFFIXES else f"{path}.png"
        key = stem_of(name).replace(".", "_").casefold()  # As masks, shards and some file systems see it.
        if (other := first_use.setdefault(key, position)) != position:
            raise SceneforgeError(f"scenes {other} and {position} would share the files of {name!r}; rename one")
        named.append(replace(graph, image_filename=name, image_index=index, split=graph.split or split))
    return named


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name or, if two are the same, each one's path from the folder that holds them all."""
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        whole = [os.path.normpath(path.absolute()) for path in paths]
        root = os.path.commonpath(whole)
        names = [Path(path).relative_to(root).as_posix() for path in whole]
    return [name.encode(errors="backslashreplace").decode() for name in names]
