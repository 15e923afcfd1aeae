"""From parse graphs to images and instance maps."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sceneforge import nets
from sceneforge.files import StrPath
from sceneforge.nets.devices import Precision, bf16_is_faster
from sceneforge.refiner.boxes import Boxes, canvas_rows, pack_boxes, require_vocabulary
from sceneforge.refiner.config import KIND, RefinerConfig
from sceneforge.refiner.projector import EMBEDDING, Projector, owners
from sceneforge.refiner.slim import SlimGenerator
from sceneforge.refiner.unet import Generator, PaperGenerator
from sceneforge.scene.graph import ParseGraph

Image = NDArray[np.uint8]

# A CPU is fastest on one image, which stays in its caches. A GPU needs many.
_PIXELS_A_BATCH = {"cpu": 480 * 320, "mps": 16 * 480 * 320, "cuda": 64 * 480 * 320}
_BOXES_A_BATCH = 2048


def build_generator(config: RefinerConfig) -> Generator:
    return SlimGenerator(config) if config.network.design == "slim" else PaperGenerator(config)


class Refiner:
    """A trained network that draws scenes. Several threads may use it at once. It takes over its `generator`."""

    def __init__(self, generator: Generator, precision: Precision = "auto") -> None:
        self.config, self.device = generator.config, generator.projector.embedding.device
        halved = bf16_is_faster(self.device) if precision == "auto" else precision == "bf16"
        self.precision: Precision = "bf16" if halved else "fp32"
        self._turn = nullcontext() if self.device.type == "cpu" else threading.Lock()  # One batch in a GPU's memory.
        self._generator = nets.fold_batch_norms(generator)
        for layer in generator.modules():
            if halved and isinstance(layer, torch.nn.Linear | torch.nn.Conv2d | torch.nn.ConvTranspose2d):
                layer.bfloat16()

    def __call__(self, graphs: Iterable[ParseGraph]) -> list[Image]:
        """One (H, W, 3) sRGB image for each scene, at its camera's size."""
        graphs, by_canvas, images = list(graphs), defaultdict(list), {}
        for index, graph in enumerate(graphs):
            self.check(graph)
            by_canvas[self._generator.canvas(graph.camera)].append(index)
        for canvas, indices in by_canvas.items():
            most = max(1, *(len(graphs[index].objects) for index in indices))
            step = max(1, min(_PIXELS_A_BATCH[self.device.type] // (canvas[0] * canvas[1]), _BOXES_A_BATCH // most))
            for start in range(0, len(indices), step):
                batch = indices[start : start + step]
                images.update(zip(batch, self._draw([graphs[index] for index in batch], canvas), strict=True))
        return [resized(images[index], graph.camera.size) for index, graph in enumerate(graphs)]

    def check(self, graph: ParseGraph) -> None:
        """Refuse, by name, a scene with a word that this model did not learn."""
        require_vocabulary(graph, self.config.vocabulary)

    @torch.inference_mode()
    def instance_map(self, graph: ParseGraph) -> NDArray[np.float32]:
        """(H, W, 9): this model's embedding of the nearest box's label, then its one-hot yaw; 0 outside all boxes."""
        self.check(graph)
        channels = self._generator.projector(self._boxes([graph], graph.camera.size), graph.camera.size)
        return channels[0].permute(1, 2, 0).cpu().numpy()

    def _boxes(self, graphs: Sequence[ParseGraph], canvas: tuple[int, int]) -> Boxes:
        rows = [canvas_rows(graph.camera, canvas) for graph in graphs]
        return pack_boxes(graphs, rows, self.config.vocabulary, self.config.look).to(self.device)

    @torch.inference_mode()
    def _draw(self, graphs: Sequence[ParseGraph], canvas: tuple[int, int]) -> Image:
        with self._turn, nets.autocast(self.device, self.precision):
            return _levels(self._generator(self._boxes(graphs, canvas), canvas).permute(0, 2, 3, 1))


def _levels(values: Tensor) -> Image:
    return values.mul(255).round_().clamp_(0, 255).byte().contiguous().cpu().numpy()


def weights_file(weights: StrPath | None) -> Path:
    """The file that `--weights` means: itself, a run's export, or the shipped one."""
    path = nets.shipped_weights(KIND) if weights is None else Path(weights)
    return path / f"{KIND}.safetensors" if path.is_dir() else path


def load_refiner(weights: StrPath | None = None, device: str | None = None) -> Refiner:
    """The shipped refiner or your own, on the best device present. It is read again only if its file has changed."""
    path = weights_file(weights)
    return _loaded(path.absolute(), path.stat().st_mtime_ns if path.is_file() else None, device)


@lru_cache(maxsize=2)
def _loaded(path: Path, _modified: int | None, device: str | None) -> Refiner:
    return Refiner(nets.load_weights(KIND, RefinerConfig, build_generator, path, device))


def refine(graph: ParseGraph, *, weights: StrPath | None = None, device: str | None = None) -> Image:
    """Draw one scene with the refiner, as `trace` does with the tracer."""
    return load_refiner(weights, device)([graph])[0]


@torch.inference_mode()
def instance_map_picture(graph: ParseGraph) -> Image:
    """The map's rectangles for the eye, (H, W, 3), in the colours at which the label embedding starts; of any scene."""
    size = graph.camera.size
    boxes = pack_boxes([graph], [canvas_rows(graph.camera, size)], graph.vocabulary, graph.look)
    colours = _levels((1.5 * Projector(graph.vocabulary).codes(boxes)[0, :, :EMBEDDING]).sigmoid())
    return np.pad(colours, ((1, 0), (0, 0))).take(owners(boxes, size)[0].numpy(), 0)


def resized(image: Image, size: tuple[int, int]) -> Image:
    """Averaged where it shrinks, and bicubic where it grows."""
    height, width = image.shape[:2]
    for goal, method in (((min(width, size[0]), min(height, size[1])), cv2.INTER_AREA), (size, cv2.INTER_CUBIC)):
        if goal != image.shape[1::-1]:
            image = np.asarray(cv2.resize(image, goal, interpolation=method))
    return image
