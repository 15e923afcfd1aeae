"""Training a parser for a grammar or a data set."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
import torch
from msgspec.structs import replace

from sceneforge import nets
from sceneforge.errors import SceneforgeError
from sceneforge.formats import LabelledImage, read_labelled_images
from sceneforge.formats.labelled import is_data_set
from sceneforge.grammar import Grammar, Sampler, bundled_grammars, load_grammar
from sceneforge.jobs import fingerprint
from sceneforge.parsing.design import KIND, Architecture, ParserConfig
from sceneforge.parsing.examples import Examples
from sceneforge.parsing.network import MEASURES, ParserNet
from sceneforge.parsing.world import World
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES

_MOST_SAMPLES = 20_000


class Recipe(nets.Config, frozen=True):
    """`free_share` of the examples are free scenes, so that the parser learns no prior from the source's own."""

    model: Architecture = Architecture()
    rate: Annotated[float, msgspec.Meta(gt=0)] = 2e-3
    free_share: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5
    schedule: nets.Schedule = nets.Schedule(
        steps=12000,
        batch_size=4,
        warmup_steps=100,
        decay_fraction=0.6,
        ema_decay=0.995,
        clip_norm=5.0,
        checkpoint_every=250,
    )


_LONG = nets.Schedule(steps=30000, batch_size=16, warmup_steps=500, clip_norm=5.0, workers=4, checkpoint_every=1000)
PRESETS = {
    "slim": Recipe(),
    "paper": Recipe(Architecture(encoder="resnet50", width=256), 2e-4, schedule=_LONG),
    "detectron2": Recipe(Architecture(detector="detectron2")),
}


class ParserTask(nets.Task):
    model: ParserNet

    def __init__(self, config: ParserConfig, rate: float) -> None:
        super().__init__(KIND, ParserNet(config, pretrained=True), config)
        self.rate = rate

    def optimizers(self) -> dict[str, torch.optim.Optimizer]:
        return {KIND: torch.optim.AdamW(self.model.parameters(), self.rate, (0.9, 0.98), weight_decay=0.03, fused=True)}

    def losses(self, batch: Any, step: int) -> nets.Losses:
        return {KIND: self.model.losses(batch["images"], batch["targets"])}


def train_parser(
    source: Grammar | Path | str,
    output: Path | str,
    *,
    preset: str = "slim",
    overrides: Iterable[str] = (),
    split: str | None = None,
    start: Path | str | None = None,
    device: str | None = None,
) -> nets.TrainingResult:
    """Train a parser in the folder `output`, or resume the run there.

    `source` is a grammar, whose scenes are traced as they are needed, or a data set: one of ours, or the official
    CLEVR download. `start` names weights to go on from, or is `shipped`; only new words start afresh.
    """
    recipe = nets.resolve_preset(PRESETS, preset, overrides)
    schedule, text = recipe.schedule, None
    given: Sequence[ParseGraph | LabelledImage]
    if not isinstance(source, Grammar) and is_data_set(source, bundled_grammars()):
        given = read_labelled_images(source, split)
        scenes = [each.graph for each in given]
        world, identity = _world_of(scenes, source), fingerprint(each.path for each in given)
    else:
        grammar = load_grammar(source)
        sampler = Sampler(grammar, seed=schedule.seed, split=split or "train")
        given = scenes = sampler.scenes(0, min(max(schedule.steps * schedule.batch_size, 256), _MOST_SAMPLES))
        world, identity = World(grammar.vocabulary, grammar.look, grammar.camera), grammar.digest
        text = None if grammar == load_grammar("clevr") else grammar.to_yaml()
    places = [abs(x) for scene in scenes[:256] for item in scene.objects for x in item.position[:2]]
    if not places:
        raise SceneforgeError(f"{source}: its scenes hold no object to learn from")
    words = tuple(world.vocabulary.words(name) for name in ATTRIBUTES)
    torch.manual_seed(schedule.seed)
    task = ParserTask(ParserConfig(recipe.model, words, None if world == World.clevr() else world, text), recipe.rate)
    if start is not None:
        _copy_weights(None if start == "shipped" else start, task.model)
    examples = Examples(world, round(max(places), 1), given, recipe.free_share)
    settings = {"rate": recipe.rate, "free_share": recipe.free_share, "source": identity, "start": start and str(start)}
    return nets.train(task, examples, schedule, output, settings=settings, device=device)


def _world_of(scenes: Sequence[ParseGraph], source: object) -> World:
    """The first scene's vocabulary and look, and the mean camera."""
    first = scenes[0]
    if any(scene.vocabulary is not first.vocabulary and scene.vocabulary != first.vocabulary for scene in scenes):
        raise SceneforgeError(f"{source}: its scenes have different vocabularies, and a parser has one")
    position = np.mean([scene.camera.position for scene in scenes], axis=0).round(4).tolist()
    return World(first.vocabulary, first.look, replace(first.camera, position=tuple(position)))


def _copy_weights(path: Path | str | None, network: ParserNet) -> None:
    earlier, own = nets.load_weights(KIND, ParserConfig, ParserNet, path, "cpu"), network.state_dict()
    if (
        replace(earlier.config.architecture, detector=network.config.architecture.detector)
        != network.config.architecture
    ):
        raise SceneforgeError(f"{path or 'the shipped weights'}: made for another encoder or width than this preset's")
    given = earlier.state_dict()
    fitting = {name: value for name, value in given.items() if name in own and value.shape == own[name].shape}
    old, new = _rows_of_words(earlier.config), _rows_of_words(network.config)
    for layer, words in new.items():
        for name in (f"{layer}.weight", f"{layer}.bias"):
            fitting[name] = own[name].clone()
            if given[name].shape[1:] == own[name].shape[1:]:
                kept = [word for word in words if word in old[layer]]
                fitting[name][[*map(words.index, kept)]] = given[name][[*map(old[layer].index, kept)]]
    network.load_state_dict(fitting, strict=False)


def _rows_of_words(config: ParserConfig) -> dict[str, list[object]]:
    """What each row means in the two layers that depend on the vocabulary."""
    sizes, *others = ([(name, word) for word in words] for name, words in zip(ATTRIBUTES, config.words, strict=True))
    return {"head.locator.2": [*sizes, *range(MEASURES)], "head.attributes": [*chain(*others)]}
