"""Keeping a test set and its training set apart."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.formats import SceneFile, Scenes, as_scenes
from sceneforge.formats.layouts import SCENE_FILE
from sceneforge.formats.scene_writer import written_info

_SPLITS = ("train", "val", "valid", "validation", "test")
_SPLIT_IN_NAME = re.compile(rf"(?<![a-z])({'|'.join(_SPLITS)})(?![a-z])")
_DECIDING = ("grammar_digest", "where", "like", "seed")


def refuse_repeat(output: StrPath, split: str, made_with: Mapping[str, Any]) -> None:
    """Stop `-o data/test` from getting the scenes of `data/train`, as one seed and a forgotten `--split` would."""
    path = Path(output)
    if not (named := _SPLIT_IN_NAME.search(path.name)):
        return
    for other in (word for word in _SPLITS if word != named[0]):
        sibling = path.with_name(_SPLIT_IN_NAME.sub(other, path.name, count=1))
        info = written_info(sibling / SCENE_FILE if sibling.is_dir() else sibling)
        if info.get("split") == split and all(info["sceneforge"].get(key) == made_with[key] for key in _DECIDING):
            raise SceneforgeError(
                f"{output}: would repeat the scenes of {sibling}, which has the same grammar, seed and split "
                f"({split!r}); give each its own --split"
            )


def unmixed(scenes: Scenes) -> SceneFile:
    """Scenes that new ones will take after. A folder, such as CLEVR's download, must not join several splits' files."""
    file = as_scenes(scenes)
    gathered = isinstance(scenes, str | os.PathLike) and Path(scenes).is_dir() and not Path(scenes, SCENE_FILE).exists()
    if gathered and len(splits := sorted({graph.split for graph in file if graph.split})) > 1:
        raise SceneforgeError(f"{scenes}: holds the splits {', '.join(splits)}; name the scene file of one")
    return file
