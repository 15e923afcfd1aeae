"""The parser: detect, locate, render and compare, infer."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from msgspec.structs import replace

from sceneforge import nets
from sceneforge.errors import SceneforgeError
from sceneforge.grammar import Grammar, load_grammar, parse_grammar, rederive
from sceneforge.jobs import fingerprint
from sceneforge.nets.devices import torch_threads
from sceneforge.nets.weights import weights_file
from sceneforge.parsing.detections import Detection, locate
from sceneforge.parsing.fitting import Parse, fit_scene, score_scene
from sceneforge.parsing.frames import Image, checked, resized, working_size
from sceneforge.parsing.network import KIND, Description, ParserConfig, ParserNet
from sceneforge.parsing.world import World
from sceneforge.scene.footprints import supports
from sceneforge.scene.vocabulary import ATTRIBUTES

_FITTED_ERROR, _FAST_ERROR = 0.015, 0.06  # The standard deviation of a coordinate, for the grammar's inference.


class Parser:
    """A loaded network, with the grammar whose scenes it expects. It may be called from several threads.

    `grammar` gives the look, the nominal camera and the rules; by default it is the one that the weights were made for.
    """

    def __init__(
        self, weights: Path | str | None = None, device: str | None = None, grammar: Grammar | Path | str | None = None
    ) -> None:
        self.network = nets.fold_batch_norms(nets.load_weights(KIND, ParserConfig, ParserNet, weights, device))
        self.device, self.world, config = nets.choose_device(device), self.network.world, self.network.config
        if grammar is None:
            self.grammar = parse_grammar(config.grammar) if config.grammar else load_grammar("clevr")
        else:
            self.grammar = load_grammar(grammar)
            self.world = World(self.grammar.vocabulary, self.grammar.look, self.grammar.camera)
        self._columns = []  # Of each attribute's logits, those of the words in use.
        for name, known in zip(ATTRIBUTES, config.words, strict=True):
            if new := [word for word in self.world.vocabulary.words(name) if word not in known]:
                raise SceneforgeError(
                    f"{self.grammar.name}: the parser's weights do not know the {name} {new[0]!r}; "
                    "make some that do with `sceneforge train parser`, and pass them as --weights"
                )
            self._columns.append([known.index(word) for word in self.world.vocabulary.words(name)])

    def parse(self, image: Image, *, fast: bool = False, threads: int | None = None) -> Parse:
        """The scene of an (H, W, 3) uint8 image. `fast` skips render and compare."""
        return self.explain(image, self.detect([image], threads)[0], fast=fast, threads=threads)

    @torch.inference_mode()
    def detect(self, images: Sequence[Image], threads: int | None = None) -> list[list[Detection]]:
        """Each image's detections, best first, doubtful ones included."""
        if not images:
            return []
        camera = self.network.world.camera
        scaled = [resized(image, working_size(camera, image.shape[1::-1])) for image in map(checked, images)]
        slim = self.network.config.architecture.encoder == "slim"  # Too quick for threads, which stall a busy machine.
        with torch_threads(1 if slim else threads):
            boxes, scores, said = self.network([torch.tensor(image, device=self.device) for image in scaled])
            return self._detections(boxes, scores, said, scaled[0].shape[1])

    def _detections(
        self, boxes: list[torch.Tensor], scores: list[torch.Tensor], said: Description, width: int
    ) -> list[list[Detection]]:
        words = [self.world.vocabulary.words(name) for name in ATTRIBUTES]
        chances = zip(
            *(logits[:, used].softmax(1).tolist() for logits, used in zip(said.logits, self._columns, strict=True)),
            strict=True,
        )
        angles = torch.atan2(said.turns[..., 1], said.turns[..., 0]).tolist()
        columns = (torch.cat(boxes) / width, torch.cat(scores), said.centres / width, said.radii / width, said.lifts)
        found = (
            Detection(
                tuple(box),
                score,
                {name: dict(zip(*pair, strict=True)) for name, *pair in zip(ATTRIBUTES, words, chance, strict=True)},
                tuple(centre),
                radius,
                lift,
                {2: angle[0] / 2, 4: angle[1] / 4},
            )
            for box, score, centre, radius, lift, chance, angle in zip(
                *(column.tolist() for column in columns), chances, angles, strict=True
            )
        )
        return [[next(found) for _ in each] for each in scores]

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
