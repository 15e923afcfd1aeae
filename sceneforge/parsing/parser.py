"""The parser: detect, locate, render and compare, infer."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError, public
from sceneforge.grammar import Grammar, load_grammar, parse_grammar, rederive
from sceneforge.jobs import fingerprint
from sceneforge.nets.weight_files import read_tensors, weights_file
from sceneforge.parsing.design import KIND, ParserConfig, Reader, Reading
from sceneforge.parsing.detections import Detection, locate
from sceneforge.parsing.fitting import Parse, fit_scene, score_scene
from sceneforge.parsing.frames import Image, checked, resized, working_size
from sceneforge.parsing.slim import SlimReader
from sceneforge.parsing.world import World
from sceneforge.scene.footprints import supports
from sceneforge.scene.vocabulary import ATTRIBUTES

_FITTED_ERROR, _FAST_ERROR = 0.015, 0.06  # The standard deviation of a coordinate, for the grammar's inference.


class Parser:
    """A loaded network, with the grammar whose scenes it expects. It may be called from several threads.

    `grammar` gives the look, the nominal camera and the rules; by default it is the one that the weights were made for.
    """

    @public
    def __init__(
        self, weights: Path | str | None = None, device: str | None = None, grammar: Grammar | Path | str | None = None
    ) -> None:
        config, self.network, self.on_cpu = _load_network(weights, device)
        self.world = config.trained_world
        self._camera = self.world.camera  # The network sees images at its width.
        if grammar is None:
            self.grammar = parse_grammar(config.grammar) if config.grammar else load_grammar("clevr")
        else:
            self.grammar = load_grammar(grammar)
            self.world = World(self.grammar.vocabulary, self.grammar.look, self.grammar.camera)
        self._columns: dict[str, list[int]] = {}  # For each attribute, the logits of the words in use.
        first = 0
        for name, known in zip(ATTRIBUTES, config.words, strict=True):
            if new := [word for word in self.world.vocabulary.words(name) if word not in known]:
                raise SceneforgeError(
                    f"{self.grammar.name}: the parser's weights do not know the {name} {new[0]!r}; "
                    "make some that do with `sceneforge train parser GRAMMAR -o RUN --start shipped "
                    "--set schedule.steps=600`, and pass --weights RUN"
                )
            self._columns[name] = [first + known.index(word) for word in self.world.vocabulary.words(name)]
            first += len(known)

    @property
    def uses_torch(self) -> bool:
        return not isinstance(self.network, SlimReader)

    @public
    def parse(self, image: Image, *, fast: bool = False, threads: int | None = None) -> Parse:
        """The scene of an (H, W, 3) uint8 image. `fast` skips render and compare."""
        return self.explain(image, self.detect([image], threads)[0], fast=fast, threads=threads)

    def detect(self, images: Sequence[Image], threads: int | None = None) -> list[list[Detection]]:
        """Each image's detections, best first, doubtful ones included."""
        if not images:
            return []
        scaled = [resized(image, working_size(self._camera, image.shape[1::-1])) for image in map(checked, images)]
        return [self._detections(reading, scaled[0].shape[1]) for reading in self.network.read(scaled, threads)]

    def _detections(self, reading: Reading, width: int) -> list[Detection]:
        said, chances = reading.said, {}
        for name, columns in self._columns.items():
            odds = np.exp(said.logits[:, columns] - said.logits[:, columns].max(axis=1, keepdims=True))
            words = self.world.vocabulary.words(name)
            chances[name] = [dict(zip(words, row, strict=True)) for row in (odds / odds.sum(1, keepdims=True)).tolist()]
        angles = np.arctan2(said.turns[:, 1::2], said.turns[:, ::2]).tolist()
        return [
            Detection(
                box=tuple((reading.boxes[k] / width).tolist()),
                score=float(reading.scores[k]),
                chances={name: rows[k] for name, rows in chances.items()},
                centre=tuple((said.centres[k] / width).tolist()),
                radius=float(said.radii[k] / width),
                lift=float(said.lifts[k]),
                turns={2: twice / 2, 4: four_times / 4},
            )
            for k, (twice, four_times) in enumerate(angles)
        ]

    def explain(
        self, image: Image, detections: Sequence[Detection], *, fast: bool = False, threads: int | None = None
    ) -> Parse:
        """The rest of `parse`, which runs on the CPU, for an image whose detections are at hand."""
        image, nominal = checked(image), self.world.camera
        graph = locate(detections, replace(self.world.empty_scene(), camera=nominal.resized(image.shape[1::-1])))
        if fast:
            result = score_scene(image, graph, detections)
        else:
            result = fit_scene(image, graph, detections=detections, nominal=nominal, threads=threads)
        result = _numbered(result)
        return replace(result, graph=rederive(self.grammar, result.graph, _FAST_ERROR if fast else _FITTED_ERROR))


def _load_network(weights: Path | str | None, device: str | None) -> tuple[ParserConfig, Reader, bool]:
    """The configuration, the network, and whether it runs on the CPU, as a slim one does unless a GPU is named."""
    file = weights_file(KIND, weights)
    tensors, config = read_tensors(file, KIND, ParserConfig, "numpy")
    shape = config.architecture
    if (shape.detector, shape.encoder, (device or "cpu").lower()) == ("torchvision", "slim", "cpu"):
        try:
            return config, SlimReader(config, {k: v.astype(np.float32) for k, v in tensors.items()}), True
        except (KeyError, ValueError):
            raise SceneforgeError(
                f"{file}: its tensors do not fit the network that its configuration describes"
            ) from None

    from sceneforge import nets
    from sceneforge.parsing.network import ParserNet

    network = nets.fold_batch_norms(nets.load_weights(KIND, ParserConfig, ParserNet, file, device))
    return config, network, nets.choose_device(device).type == "cpu"


def _numbered(result: Parse) -> Parse:
    """Ids from left to right and up each stack. The detector's order changes with an image's size and encoding."""
    graph, below = result.graph, supports(result.graph)

    def place(number: int) -> tuple[float, float]:
        height = graph.objects[number].position[2]
        while number in below:
            number = below[number]
        return float(graph.camera.project(graph.objects[number].position)[0]), height

    order = sorted(range(len(graph.objects)), key=place)
    objects = tuple(replace(graph.objects[old], id=new) for new, old in enumerate(order))
    confidences = tuple(result.confidences[old] for old in order)
    return replace(result, graph=replace(graph, objects=objects), confidences=confidences)


def weights_fingerprint(weights: Path | str | None) -> str:
    """Changes when the weights do."""
    return fingerprint([weights_file(KIND, weights)])


def load_parser(
    weights: Path | str | None = None, device: str | None = None, grammar: Grammar | Path | str | None = None
) -> Parser:
    """A `Parser`, loaded once and then shared for as long as its files stay the same."""
    return _loaded(weights, device, None if grammar is None else load_grammar(grammar), weights_fingerprint(weights))


@lru_cache(maxsize=2)
def _loaded(weights: Path | str | None, device: str | None, grammar: Grammar | None, _version: str) -> Parser:
    return Parser(weights, device, grammar)


def parse_image(
    image: Image,
    *,
    fast: bool = False,
    grammar: Grammar | Path | str | None = None,
    weights: Path | str | None = None,
    device: str | None = None,
    threads: int | None = None,
) -> Parse:
    """The scene of an (H, W, 3) uint8 image, and how far to trust it. `fast` skips render and compare."""
    return load_parser(weights, device, grammar).parse(image, fast=fast, threads=threads)
