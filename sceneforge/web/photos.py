"""The photo view. Every box is a step of `sceneforge paint`."""

from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from cachetools import LRUCache

from sceneforge.formats import encode_png
from sceneforge.photo.labels import find_things, label_colors
from sceneforge.photo.steps import parse_step
from sceneforge.web.memory import Replay, Uploads
from sceneforge.web.networks import PHOTO_KINDS, Networks
from sceneforge.web.pictures import css_color, data_url, uploaded_image
from sceneforge.web.work import Work, script_file

if TYPE_CHECKING:
    from sceneforge.photo.painter import Painted

_REMEMBERED_PIXELS = 50 * 10**6
_SMALLEST_THING = 1 / 50  # Of the photo's longer side; anything smaller is likely a speck of the segmenter.
_ENDINGS = {"image": "edited.png", "labels": "labels.png", "script": "edits.txt"}


class Photo(Work, frozen=True, kw_only=True):
    view: Literal["result", "layout", "original"] = "result"


class Download(Photo, frozen=True, kw_only=True):
    kind: Literal["image", "labels", "script"]


class PhotoView:
    """Answers one request at a time."""

    def __init__(self, uploads: Uploads, networks: Networks) -> None:
        self._uploads, self._networks = uploads, networks
        self._opened: LRUCache[str, tuple[Replay[Painted], list[dict[str, Any]]]] = LRUCache(3)

    def show(self, work: Photo) -> dict[str, Any]:
        """The result, its layout, and the objects that the photo had to begin with."""
        paintings, things = self._open(work)
        painted, classes = paintings.after(work.steps), self._networks.painter.classes
        layout, colors = data_url(label_colors(painted.labels)), label_colors(np.arange(256, dtype=np.uint8)).tolist()
        photo = (paintings.start if work.view == "original" else painted).photo
        present = np.bincount(painted.labels.ravel(), minlength=256) > 0
        return {
            "size": photo.shape[1::-1],
            "image": layout if work.view == "layout" else data_url(photo, "jpeg"),
            "view": work.view,
            "layout": layout,
            "legend": [(name, css_color(colors[k])) for k, name in enumerate(classes.names) if present[k]],
            "classes": classes.movable,
            "things": things,
            "command": self._command(work),
            "downloads": {kind: work.renamed(ending) for kind, ending in _ENDINGS.items()},
        }

    def download(self, work: Download) -> bytes:
        if work.kind == "script":
            return script_file(self._command(work), map(parse_step, work.steps))
        painted = self._open(work)[0].after(work.steps)
        return encode_png(painted.photo if work.kind == "image" else painted.labels)

    def _open(self, work: Photo) -> "tuple[Replay[Painted], list[dict[str, Any]]]":
        if work.file not in self._opened:
            photo, painter = uploaded_image(self._uploads[work.file], work.label), self._networks.painter
            start = painter.paint(photo, ())
            found = find_things(start.labels, painter.classes, min_side=round(max(photo.shape) * _SMALLEST_THING))
            paintings = Replay(
                start,
                lambda before, step: painter.paint(before.photo, parse_step(step), before.labels),
                capacity=min(max(_REMEMBERED_PIXELS // start.labels.size, 2), 64),
            )
            things = [{"name": painter.classes.names[thing.label], "box": thing.box} for thing in found]
            self._opened[work.file] = paintings, things
        return self._opened[work.file]

    def _command(self, work: Photo) -> str:
        return work.command("paint", work.label, self._networks.options(*PHOTO_KINDS))
