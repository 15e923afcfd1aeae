"""Folders of images with their scenes: our data sets, and the official CLEVR download."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath
from sceneforge.formats.images import find_images
from sceneforge.formats.scene_reader import SCENE_SUFFIXES, read_scenes
from sceneforge.scene.graph import ParseGraph


class LabelledImage(Struct, frozen=True):
    """An image file and the scene that it shows."""

    path: Path
    graph: ParseGraph


def read_labelled_images(source: StrPath, split: str | None = None, *, held_out: bool = False) -> list[LabelledImage]:
    """Pair each scene with its image, in the scenes' order. Scenes whose image is absent are left out.

    `source` is a folder with `scenes.json` and `images/`, the official download (`scenes/CLEVR_SPLIT_scenes.json`
    and `images/SPLIT/`), the official generator's output folder, or the scene file in one of these. Where there
    are several splits, `split` picks one, by default `train` or, if `held_out`, `val` or else `test`.
    """
    source = Path(source)
    if not source.exists():
        raise SceneforgeError(f"{source}: no such file or folder")
    if (source / "CLEVR_v1.0").is_dir():
        source /= "CLEVR_v1.0"
    scenes = _choose_split(source, split, ("val", "test") if held_out else ("train",)) if source.is_dir() else source
    graphs, folder = read_scenes(scenes).scenes, images_folder(scenes)
    if split is not None and (splits := {graph.split for graph in graphs if graph.split}):
        if split not in splits:
            raise SceneforgeError(f"{scenes}: {unknown('split', split, sorted(splits))}")
        graphs = [graph for graph in graphs if graph.split == split]
    if graphs and graphs[0].split and (folder / graphs[0].split).is_dir():
        folder /= graphs[0].split
    images = find_images(folder)
    by_name = {image.with_suffix("").name: image for image in images} | {image.name: image for image in images}
    by_name |= {image.relative_to(folder).as_posix(): image for image in images}
    pairs = [
        LabelledImage(image, graph)
        for graph in graphs
        if (name := graph.image_filename) and (image := by_name.get(name) or by_name.get(Path(name).stem))
    ]
    if not pairs:
        raise SceneforgeError(f"{scenes}: no scene's image_filename names an image in {folder}")
    return pairs


def is_data_set(source: StrPath, grammars: Collection[str]) -> bool:
    """Whether a training source is labelled images, and not a grammar's file or one of the names `grammars`."""
    path = Path(source)
    if isinstance(source, str) and source.lower() in grammars:
        if any(path.glob("images")) or any(path.glob("*/images")):
            raise SceneforgeError(
                f"{source}: names a grammar and a folder; write ./{source} for the folder, or rename it for the grammar"
            )
        return False
    return path.is_dir() or path.suffix.lower() in SCENE_SUFFIXES


def images_folder(scenes: Path) -> Path:
    """Where the images of a scene file, or of a folder of them, would lie."""
    root = scenes if scenes.is_dir() else scenes.parent
    places = [root / "images", *([root.absolute().parent / "images"] if root.absolute().name == "scenes" else [])]
    return next((place for place in places if place.is_dir()), root)


def holds_scenes(path: Path) -> bool:
    """Whether this is a scene file, or a folder that `read_scenes` takes."""
    if not path.is_dir():
        return path.suffix.lower() in SCENE_SUFFIXES
    return (path / "scenes").is_dir() or any(map(holds_scenes, filter(Path.is_file, path.glob("[!.]*"))))


def image_of(graph: ParseGraph, folder: Path) -> Path | None:
    """The scene's image in a folder of images, or in its subfolder for the split."""
    name = graph.image_filename or ""
    places = folder / name, folder / str(graph.split) / name, folder / "images" / name
    return next((place for place in places if place.is_file()), None)


def _choose_split(root: Path, split: str | None, usual: tuple[str, ...]) -> Path:
    if (root / "scenes.json").is_file():
        return root / "scenes.json"
    splits = {file.name.split("_")[-2]: file for file in sorted(root.glob("scenes/*_*_scenes.json"))}
    splits = splits or {file.parent.name: file for file in sorted(root.glob("*/scenes.json"))}
    if not splits:
        return root
    if split is None and len(splits) == 1:
        return next(iter(splits.values()))
    split = split or next((name for start in usual for name in splits if name.startswith(start)), None)
    if split is None:
        raise SceneforgeError(f"{root}: holds several data sets ({', '.join(splits)}); name one of them")
    if split not in splits:
        raise SceneforgeError(f"{root}: {unknown('split', split, splits)}")
    return splits[split]
