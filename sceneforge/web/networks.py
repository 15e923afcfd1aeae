"""The learned systems, each loaded when it is first needed, so that the editor starts without torch."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sceneforge.files import StrPath

if TYPE_CHECKING:
    from sceneforge.parsing import Parser
    from sceneforge.photo.painter import Painter
    from sceneforge.refiner import Refiner

PHOTO_KINDS = ("layout", "image", "segmenter")
_KINDS = ("parser", "refiner", *PHOTO_KINDS)


class Networks:
    """`weights` are files or run folders, each of which replaces the shipped network of its kind."""

    def __init__(self, weights: Iterable[StrPath] = (), device: str | None = None) -> None:
        self._files: dict[str, Path] = {}
        self._device = device
        if paths := list(weights):
            from sceneforge.nets.weight_files import files_by_kind

            self._files = files_by_kind(paths, _KINDS)
        if device is not None:
            from sceneforge.nets import choose_device

            choose_device(device)

    def options(self, *kinds: str) -> list[str]:
        """The options with which a command loads the same networks."""
        words = [word for kind in kinds if kind in self._files for word in ("--weights", str(self._files[kind]))]
        return words + (["--device", self._device] if self._device else [])

    @cached_property
    def parser(self) -> "Parser":
        from sceneforge.parsing import load_parser

        return load_parser(self._files.get("parser"), self._device)

    @cached_property
    def refiner(self) -> "Refiner":
        from sceneforge.refiner import load_refiner

        return load_refiner(self._files.get("refiner"), self._device)

    @cached_property
    def painter(self) -> "Painter":
        from sceneforge.photo.painter import Painter

        return Painter.load([self._files[kind] for kind in PHOTO_KINDS if kind in self._files], self._device)
