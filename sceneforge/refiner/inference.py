"""From parse graphs to images and instance maps."""

import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from sceneforge import nets
from sceneforge.files import StrPath
from sceneforge.nets.devices import Precision, bf16_is_faster, torch_threads
from sceneforge.nets.weight_files import weights_file
from sceneforge.refiner.boxes import Boxes, canvas_rows, pack_boxes, require_vocabulary
from sceneforge.refiner.config import KIND, RefinerConfig
from sceneforge.refiner.projector import EMBEDDING, Projector, owners
from sceneforge.refiner.slim import SlimGenerator
from sceneforge.refiner.unet import Generator, PaperGenerator
from sceneforge.scene.graph import ParseGraph

Image = NDArray[np.uint8]

# A CPU is fastest on one image, which stays in its caches. A GPU needs many.
_IMAGES_A_BATCH = {"cpu": 1, "mps": 16, "cuda": 64}
_USUAL_PIXELS, _USUAL_BOXES = 480 * 320, 16  # Larger scenes go in smaller batches.
_LOADING = threading.Lock()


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

    @property
    def batch(self) -> int | None:
        """How many scenes a GPU should get at a time. On a CPU, an image does not depend on what comes with it."""
        return None if self.device.type == "cpu" else _IMAGES_A_BATCH[self.device.type]

    def __call__(self, graphs: Iterable[ParseGraph], threads: int | None = None) -> list[Image]:
        """One (H, W, 3) sRGB image for each scene, at its camera's size. `threads` defaults to torch's setting."""
        self.check(graphs := list(graphs))
        images: dict[int, Image] = {}
        with torch_threads(threads):
            for canvas, batch in self._batches(graphs):
                images.update(zip(batch, self._draw([graphs[index] for index in batch], canvas), strict=True))
        return [resized(images[index], graph.camera.size) for index, graph in enumerate(graphs)]

    def check(self, graphs: Iterable[ParseGraph]) -> None:
        """Refuse, by name, a scene with a word that this model did not learn."""
        for graph in graphs:
            require_vocabulary(graph, self.config.vocabulary, "use the tracer, or train a refiner on such scenes")

    @torch.inference_mode()
    def instance_map(self, graph: ParseGraph, dtype: DTypeLike = np.float32) -> NDArray[np.floating]:
        """(H, W, 9): this model's embedding of the nearest box's label, then its one-hot yaw; 0 outside all boxes."""
        self.check([graph])
        boxes = self._boxes([graph], graph.camera.size)
        return _painted(self._generator.projector.codes(boxes)[0].cpu().numpy().astype(dtype), boxes, graph.camera.size)

    def _batches(self, graphs: Sequence[ParseGraph]) -> Iterator[tuple[tuple[int, int], list[int]]]:
        by_canvas = defaultdict(list)
        for index, graph in enumerate(graphs):
            by_canvas[self._generator.canvas(graph.camera)].append(index)
        for canvas, indices in by_canvas.items():
            most = max(_USUAL_BOXES, *(len(graphs[index].objects) for index in indices))
            load = max(canvas[0] * canvas[1] / _USUAL_PIXELS, 1) * most / _USUAL_BOXES
            step = max(1, int(_IMAGES_A_BATCH[self.device.type] / load))
            yield from ((canvas, indices[start : start + step]) for start in range(0, len(indices), step))

    def _boxes(self, graphs: Sequence[ParseGraph], canvas: tuple[int, int]) -> Boxes:
        rows = [canvas_rows(graph.camera, canvas) for graph in graphs]
        return pack_boxes(graphs, rows, self.config.vocabulary, self.config.look).to(self.device)

    @torch.inference_mode()
    def _draw(self, graphs: Sequence[ParseGraph], canvas: tuple[int, int]) -> Image:
        with self._turn, nets.autocast(self.device, self.precision):
            return _levels(self._generator(self._boxes(graphs, canvas), canvas).permute(0, 2, 3, 1))


def _painted(values: NDArray[Any], boxes: Boxes, size: tuple[int, int]) -> NDArray[Any]:
    """Each box's row of `values` in its rectangle, for one scene."""
    return np.pad(values, ((1, 0), (0, 0))).take(owners(boxes, size)[0].cpu().numpy(), 0)


def _levels(values: Tensor) -> Image:
    return values.mul(255).round_().clamp_(0, 255).byte().contiguous().cpu().numpy()


def load_refiner(weights: StrPath | None = None, device: str | None = None) -> Refiner:
    """The shipped refiner or your own, on the best device present. It is read again only if its file has changed."""
    path = weights_file(KIND, weights)
    with _LOADING:
        return _loaded(path.absolute(), path.stat().st_mtime_ns, device)


@lru_cache(maxsize=2)
def _loaded(path: Path, _modified: int, device: str | None) -> Refiner:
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
    return _painted(colours, boxes, size)


def resized(image: Image, size: tuple[int, int]) -> Image:
    """Averaged where it shrinks, and bicubic where it grows."""
    height, width = image.shape[:2]
    for goal, method in (((min(width, size[0]), min(height, size[1])), cv2.INTER_AREA), (size, cv2.INTER_CUBIC)):
        if goal != image.shape[1::-1]:
            image = np.asarray(cv2.resize(image, goal, interpolation=method))
    return image
