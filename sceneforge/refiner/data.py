"""Training examples: a grammar's scenes through the tracer, or a folder of images with their scenes."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.formats import read_image, read_labelled_images
from sceneforge.formats.labelled import is_data_set
from sceneforge.formats.scene_writer import encode_json
from sceneforge.grammar import Grammar, Sampler, bundled_grammars, load_grammar
from sceneforge.jobs import fingerprint
from sceneforge.refiner.boxes import Boxes, canvas_rows, pack_boxes
from sceneforge.refiner.config import Network, RefinerConfig
from sceneforge.refiner.inference import resized
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary
from sceneforge.tracer import ground_truth, trace

_CACHE_BYTES = 3 << 30
# What a step of the slim network sees in place of each whole image: the chance, the windows' size and their number.
# Objects cover a tenth of an image and a third of a small window; whole images keep the inner levels in practice.
_WINDOWS = ((0.15, (480, 320), 1), (0.25, (224, 160), 4), (0.6, (96, 96), 16))


class Batch(NamedTuple):
    boxes: Boxes
    pixels: Tensor  # (B, H, W, 4) uint8: the image, and 255 where it shows an object.


class Examples:
    """Scenes with their images. Each image is traced or read when first needed, and kept while memory allows."""

    def __init__(self, source: StrPath | Grammar, count: int, seed: int, split: str | None = None) -> None:
        """A grammar gives `count` scenes; a folder gives all that its `split` has."""
        self._paths: list[Path] = []
        if isinstance(source, Grammar) or not is_data_set(source, bundled_grammars()):
            grammar = load_grammar(source)
            self.graphs = Sampler(grammar, seed=seed, split=split or "refiner").scenes(0, count)
        else:
            labelled = read_labelled_images(source, split)
            self.graphs, self._paths = [item.graph for item in labelled], [item.path for item in labelled]
        if not any(graph.objects for graph in self.graphs):
            raise SceneforgeError(f"{getattr(source, 'name', source)}: no scene has an object to learn from")
        self._cache: dict[tuple[int, tuple[int, int]], NDArray[np.uint8]] = {}
        self._room = _CACHE_BYTES

    @property
    def identity(self) -> dict[str, object]:
        """What tells these examples from others when a run resumes."""
        spread = self.graphs[:: -(-len(self.graphs) // 64)]
        return {"count": len(self.graphs), "traced": not self._paths, "scenes": fingerprint(map(encode_json, spread))}

    def describe(self, network: Network) -> RefinerConfig:
        """The configuration of a model that learns these scenes. It knows only the words that occur in them."""
        tables: dict[str, Any] = {}
        for name in ATTRIBUTES:
            used = {getattr(item, name): graph.vocabulary for graph in self.graphs[::-1] for item in graph.objects}
            words = dict.fromkeys([*self.graphs[0].vocabulary.words(name), *used])
            tables[f"{name}s"] = {word: getattr(used[word], f"{name}s")[word] for word in words if word in used}
        focal_px = float(np.median([graph.camera.focal_px for graph in self.graphs]))
        return RefinerConfig(network, Vocabulary(**tables), self.graphs[0].look, round(focal_px, 2))

    def pixels(self, index: int, size: tuple[int, int]) -> NDArray[np.uint8]:
        """One example as `Batch.pixels`, stretched to `size`."""
        if (pixels := self._cache.get((index, size))) is not None:
            return pixels
        graph = self.graphs[index]
        image = read_view(self._paths[index], graph, size) if self._paths else resized(trace(graph, threads=1), size)
        covered = (ground_truth(graph).mask > 0).astype(np.uint8) * 255
        pixels = np.dstack([image, resized(covered, size)])
        if pixels.nbytes <= self._room:
            self._cache[index, size], self._room = pixels, self._room - pixels.nbytes
        return pixels


def read_view(path: Path, graph: ParseGraph, size: tuple[int, int]) -> NDArray[np.uint8]:
    """A scene's image, stretched to `size`. One that cannot be the camera's, or a scaled copy of it, is refused."""
    image = read_image(path)
    (height, width), (across, down) = image.shape[:2], graph.camera.size
    if abs(width * down - height * across) > max(across, down):
        raise SceneforgeError(f"{path}: is {width}x{height}, but its scene's camera sees {across}x{down}")
    return resized(image, size)


class Batches:
    """Draws batches: whole canvases for the paper's network, and mostly windows round objects for the slim one."""

    def __init__(self, examples: Examples, config: RefinerConfig, canvases: list[tuple[int, int]]) -> None:
        self._examples, self._config, self._canvases = examples, config, canvases

    def __call__(self, rng: np.random.Generator, size: int) -> Batch:
        wanted = self._canvases[0]
        if self._config.network.design == "slim":
            _, wanted, many = _WINDOWS[rng.choice(len(_WINDOWS), p=[chance for chance, _, _ in _WINDOWS])]
            size *= many
        indices = rng.integers(len(self._canvases), size=size).tolist()
        window = np.min([wanted, *(self._canvases[index] for index in indices)], 0)
        graphs, rows, crops = [self._examples.graphs[index] for index in indices], [], []
        for index, graph in zip(indices, graphs, strict=True):
            canvas = self._canvases[index]
            centre = rng.uniform(size=2) * canvas
            if graph.objects and rng.uniform() < 0.9:
                item = graph.objects[rng.integers(len(graph.objects))]
                centre = graph.camera.project(item.position)[:2] * canvas / graph.camera.size + rng.normal(0, 18, 2)
            left, top = np.clip(np.nan_to_num(centre) - window / 2, 0, canvas - window).astype(int)
            rows.append(canvas_rows(graph.camera, canvas, (left, top)))
            crops.append(self._examples.pixels(index, canvas)[top : top + window[1], left : left + window[0]])
        boxes = pack_boxes(graphs, rows, self._config.vocabulary, self._config.look)
        return Batch(boxes, torch.from_numpy(np.stack(crops)))
