"""`paint`: edit a photo's file by boxes."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, atomic_path, refuse_existing
from sceneforge.formats import encode_image, read_color_profile, read_image, require_image_name, write_image
from sceneforge.photo.labels import Pixels, checked_labels, read_ids
from sceneforge.photo.painter import Painter, Weights
from sceneforge.photo.readers import read_photo_set
from sceneforge.photo.steps import Step, parse_steps, read_script


@dataclass(frozen=True)
class PaintResult:
    """The new photo and label map, the steps that made them, and the photo from which `like` took its boxes."""

    photo: Pixels
    labels: Pixels
    steps: list[Step]
    source: Path | None = None


def paint(
    photo: StrPath,
    steps: str | Step | Iterable[str | Step] = (),
    output: StrPath | None = None,
    *,
    script: StrPath | None = None,
    labels: StrPath | None = None,
    labels_output: StrPath | None = None,
    like: StrPath | None = None,
    count: int = 3,
    weights: Weights = None,
    device: str | None = None,
    overwrite: bool = False,
) -> PaintResult:
    """Apply the steps of `script`, then `steps`, then add up to `count` objects as the data set `like` suggests.

    Without `labels`, the segmenter labels the photo. For many edits, load a `Painter` once.
    """
    _check_outputs(output, labels_output, overwrite)
    todo = ([] if script is None else read_script(Path(script))) + parse_steps(steps)
    if not todo and like is None and labels_output is None:
        raise SceneforgeError('nothing to do; give a step such as -e "add car 100,180,190,250", --script or --like')
    if count < 1:
        raise SceneforgeError(f"count must be at least 1, not {count}")
    pixels, painter, source = read_image(photo), Painter.load(weights, device), None
    ids = None if labels is None else checked_labels(read_ids(Path(labels)), painter.classes, labels, pixels.shape)
    painted = painter.paint(pixels, todo, ids)
    if like is not None:
        from sceneforge.photo.transfer import PhotoIndex

        found = PhotoIndex(read_photo_set(Path(like))).suggest(painted.photo, painted.labels, painter.classes, count)
        painted, source = painter.paint(painted.photo, found.steps, painted.labels), found.source
        todo += found.steps
    with ExitStack() as pending:  # The photo appears only once its label map has been written.
        if output is not None:
            partial = pending.enter_context(atomic_path(Path(output)))
            partial.write_bytes(encode_image(painted.photo, partial.suffix, read_color_profile(photo)))
        if labels_output is not None:
            write_image(labels_output, painted.labels)
    return PaintResult(painted.photo, painted.labels, todo, source)


def _check_outputs(output: StrPath | None, labels_output: StrPath | None, overwrite: bool) -> None:
    paths = [Path(path) for path in (output, labels_output) if path is not None]
    for path in paths:
        require_image_name(path)
        refuse_existing(path, overwrite)
    if labels_output is not None and paths[-1].suffix.lower() != ".png":
        raise SceneforgeError(f"{labels_output}: a label map is written as PNG; end its name in .png")
    if len({path.resolve() for path in paths}) < len(paths):
        raise SceneforgeError(f"{output}: is named for both the photo and its label map")
