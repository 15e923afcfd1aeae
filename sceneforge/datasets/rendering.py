"""`generate` and `render`: labelled data sets, from a grammar or from a scene file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sceneforge.datasets.engines import Engine, RefinerEngine, load_engine
from sceneforge.datasets.folder import Numbered, SaveChunk
from sceneforge.datasets.framing import Framing, Size, Words, parse_words
from sceneforge.datasets.pairs import Edits, Pairing, pair_settings
from sceneforge.datasets.sampling import Written
from sceneforge.datasets.sources import (
    Recipe,
    SampledScenes,
    fresh_seed,
    require_count,
    require_name_part,
    whole_number,
)
from sceneforge.datasets.splits import refuse_repeat
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.files import StrPath
from sceneforge.formats import Scenes, as_scenes
from sceneforge.formats.coco import Categories
from sceneforge.formats.layouts import LAYOUTS, SCENE_FILE, ClevrLayout, PairLayout, for_pairs
from sceneforge.formats.names import named_scenes, numbered_name
from sceneforge.formats.scene_writer import encode_json, file_info
from sceneforge.jobs import Compute, fingerprint, folder_job, notify
from sceneforge.jobs.folder import discard, fill
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar

MAX_SHARD_SIZE = 100_000
_PILOT_SCENES = 64  # Of a grammar, checked against a refiner's vocabulary before anything is written.
_ORIGIN_KEYS = ("grammar", "grammar_digest", "where", "like", "seed")


@dataclass(frozen=True)
class _Plan:
    """The checked options that `generate` and `render` share."""

    engine: Engine
    framing: Framing
    format: str
    categories: tuple[str, ...]
    shard_size: int
    compute: Compute

    def __post_init__(self) -> None:
        if self.format not in LAYOUTS:
            raise unknown("format", self.format, LAYOUTS)
        if not self.categories:
            raise SceneforgeError(f"--categories needs one or more of {', '.join(ATTRIBUTES)}")
        if not 1 <= self.shard_size <= MAX_SHARD_SIZE:
            raise SceneforgeError(f"--shard-size must be from 1 to {MAX_SHARD_SIZE:,}, not {self.shard_size}")

    @property
    def settings(self) -> dict[str, Any]:
        framing = {"size": self.framing.size, "crop": self.framing.crop, "with": self.framing.maps}
        layout = {"format": self.format, "categories": self.categories, "shard_size": self.shard_size}
        embedding = {"instance_map_weights": self.framing.projector.digest} if self.framing.projector else {}
        return self.engine.settings | framing | layout | embedding

    @property
    def network(self) -> RefinerEngine | None:
        """The refiner whose vocabulary every scene must keep to, if one is used."""
        return self.engine if isinstance(self.engine, RefinerEngine) else self.framing.projector

    def root(self, output: StrPath, split: str) -> Path:
        """Hugging Face tells splits by their folders."""
        return Path(output, require_name_part("split", split)) if self.format == "imagefolder" else Path(output)

    def layout(
        self, root: Path, info: Mapping[str, Any], vocabularies: Iterable[Vocabulary]
    ) -> ClevrLayout | PairLayout:
        categories = Categories(vocabularies, self.categories)
        layout = LAYOUTS[self.format](root.absolute(), info, self.framing.maps, categories, self.shard_size)
        return for_pairs(layout) if "pairs" in info["sceneforge"] else layout


def _plan(
    count: int,
    engine: str,
    quality: str,
    weights: StrPath | None,
    device: str | None,
    framing: Framing,
    format: str,
    categories: Words,
    shard_size: int,
    workers: int | None,
    scheduler: str | None,
) -> _Plan:
    threads = Compute(workers, scheduler).threads_each(count)
    loaded = load_engine(engine.lower(), quality=quality.lower(), threads=threads, weights=weights, device=device)
    if weights is not None and not (isinstance(loaded, RefinerEngine) or framing.projector):
        raise SceneforgeError("--weights is for --engine refiner or --with instance-map; the tracer has none")
    if device not in (None, "cpu") and not isinstance(loaded, RefinerEngine):
        raise SceneforgeError(f"--device {device} is for --engine refiner; the tracer runs on the CPU")
    compute = Compute(workers, scheduler, processes=loaded.batch is None)
    return _Plan(loaded, framing, format.lower(), parse_words("attribute", categories, ATTRIBUTES), shard_size, compute)


@dataclass(frozen=True)
class _Draws:
    """Maps a range of indices to their framed scenes, or pairs of scenes."""

    source: SampledScenes
    framing: Framing
    pairing: Pairing | None

    @classmethod
    def of(cls, recipe: Recipe, seed: int, framing: Framing, pairs: Edits | None) -> "_Draws":
        return cls(recipe.scenes(seed), framing, Pairing(pairs, recipe.grammar, seed, framing) if pairs else None)

    def __call__(self, indices: range) -> list[Numbered]:
        if self.pairing:
            return list(zip(indices, indices, self.pairing.sampled(self.source, indices), strict=True))
        return [(i, i, (self.framing.apply(graph),)) for i, graph in zip(indices, self.source(indices), strict=True)]

    def first(self) -> ParseGraph:
        ((_, _, halves),) = self(range(1))
        return halves[0]


def generate(
    grammar: "StrPath | Grammar",
    n: int,
    output: StrPath,
    *,
    seed: int | None = None,
    split: str = "train",
    where: str | Iterable[str] = (),
    like: Scenes | None = None,
    prefix: str | None = None,
    pairs: Edits | None = None,
    engine: str = "trace",
    quality: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
    size: Size | None = None,
    crop: Size | None = None,
    maps: Words = (),
    format: str = "clevr",
    categories: Words = "shape",
    shard_size: int = 1000,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Written:
    """Sample `n` scenes and write them, with images and ground truth, to the folder `output`.

    The same call resumes a run that was cut short, and a larger `n` extends the set. `maps` is the command's `--with`.
    With `pairs`, a `RandomEdits`, each scene comes with a second half that differs by one edit.
    """
    require_count(n)
    seed = None if seed is None else whole_number("seed", seed)
    framing = Framing.parse(size, crop, maps, weights)
    plan = _plan(n, engine, quality, weights, device, framing, format, categories, shard_size, workers, scheduler)
    recipe = Recipe.parse(grammar, split, where, like, prefix)
    tentative = fresh_seed() if seed is None else seed
    settings = recipe.settings | {"split": split, "prefix": recipe.prefix} | plan.settings | pair_settings(pairs)
    draws = _Draws.of(recipe, tentative, framing, pairs)
    first = draws.first()  # What cannot work fails before anything is written.
    if plan.network:
        plan.network.refiner.check(draws.source(range(min(n, _PILOT_SCENES))))
    given, drawn = ({}, {"seed": tentative}) if seed is None else ({"seed": seed}, {})
    root = plan.root(output, split)
    refuse_repeat(output, split, recipe.settings | {"seed": tentative})
    with folder_job(root, settings | given, drawn=drawn, overwrite=overwrite, discard=discard) as job:
        if (used := job.settings["seed"]) != tentative:
            draws = _Draws.of(recipe, used, framing, pairs)
            first = draws.first()
        if seed is None and progress:
            notify(f"seed {used}")
        origin = recipe.settings | {"seed": used} | ({"pairs": draws.pairing.origin} if draws.pairing else {})
        info = file_info(first, made_with=origin | plan.engine.settings)
        layout = plan.layout(root, info, [first.vocabulary])
        names = (numbered_name(recipe.prefix, split, index) for index in range(n))
        work = SaveChunk(draws, plan.engine, framing, layout)
        fill(job, work, layout, range(n), names, plan.compute, batch=plan.engine.batch, progress=progress)
    return Written(root, n, used)


def render(
    scenes: Scenes,
    output: StrPath,
    *,
    split: str | None = None,
    pairs: Edits | None = None,
    grammar: "Grammar | Path | str | None" = None,
    seed: int | None = None,
    engine: str = "trace",
    quality: str = "default",
    weights: StrPath | None = None,
    device: str | None = None,
    size: Size | None = None,
    crop: Size | None = None,
    maps: Words = (),
    format: str = "clevr",
    categories: Words = "shape",
    shard_size: int = 1000,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Written:
    """Write the scenes, or those of one `split`, with images and ground truth, to the folder `output`.

    Each scene keeps its `image_filename`. The same call resumes a run that was cut short. With `pairs`, a
    `RandomEdits`, each scene gets an edit drawn from `seed` that `grammar`, by default the file's, could produce.
    """
    if pairs is None and (grammar is not None or seed is not None):
        raise SceneforgeError("--grammar and --seed are for --pairs; plain rendering draws nothing at random")
    framing, file = Framing.parse(size, crop, maps, weights), as_scenes(scenes)
    path = Path(scenes) if isinstance(scenes, str | os.PathLike) else None
    try:
        unframed = _of_split(file.scenes, split, file.info.get("split"))
        graphs, paired = [framing.apply(graph) for graph in unframed], pair_settings(pairs)
        rules = pairs and pairs.grammar_for(file.info, grammar)
        if format.lower() == "imagefolder" and len(splits := {str(graph.split) for graph in graphs}) > 1:
            raise SceneforgeError(f"mixes the splits {', '.join(sorted(splits))}; render each with --split")
    except SceneforgeError as error:
        raise SceneforgeError(f"{path}: {error}" if path else str(error)) from None
    plan = _plan(
        len(graphs), engine, quality, weights, device, framing, format, categories, shard_size, workers, scheduler
    )
    if plan.network:
        plan.network.refiner.check(graphs)
    origin = {key: value for key, value in (file.info.get("sceneforge") or {}).items() if key in _ORIGIN_KEYS}
    info = file_info(graphs[0], file.info, origin | plan.engine.settings)
    settings = plan.settings | {"scenes": fingerprint(map(encode_json, graphs))}
    root, drawn = plan.root(output, info["split"]), {"seed": fresh_seed()} if pairs and seed is None else {}
    if pairs and rules:
        Pairing(pairs, rules, drawn.get("seed", seed or 0), framing).require_one(unframed)
        settings |= paired | {"grammar_digest": rules.digest, "seed": seed}
    spare = path / SCENE_FILE if path and (path / SCENE_FILE).is_file() else path
    with folder_job(root, settings, drawn=drawn, overwrite=overwrite, discard=partial(discard, spare=spare)) as job:
        halves: Sequence[tuple[ParseGraph, ...]] = [(graph,) for graph in graphs]
        unfit: list[str] = []
        if pairs and rules:
            pairing = Pairing(pairs, rules, seed := job.settings["seed"], framing)
            if drawn and progress:
                notify(f"seed {seed}")
            halves, unfit = pairing.fitting(unframed, plan.compute, progress)
            info["sceneforge"]["pairs"] = pairing.origin | {"unfit": unfit}
        distinct = len({graph.image_index for graph in graphs}) == len(graphs)
        items = [(i, (own[0].image_index or 0) if distinct else i, own) for i, own in enumerate(halves)]
        layout = plan.layout(root, info, {id(graph.vocabulary): graph.vocabulary for graph in graphs}.values())
        work, names = SaveChunk(list, plan.engine, framing, layout), [str(own[0].image_filename) for own in halves]
        fill(job, work, layout, items, names, plan.compute, batch=plan.engine.batch, progress=progress)
    return Written(root, len(items), seed, tuple(unfit))


def _of_split(graphs: Iterable[ParseGraph], wanted: str | None, of_file: object) -> list[ParseGraph]:
    """The named scenes of the split `wanted`. A scene without a split is in the file's, or else in that one."""
    fallback = of_file if isinstance(of_file, str) and of_file else wanted or "new"
    splits = dict.fromkeys(graph.split or fallback for graph in graphs)
    if not splits:
        raise SceneforgeError("holds no scene to render")
    if wanted is not None and wanted not in splits:
        raise unknown("split", wanted, splits)
    return named_scenes([graph for graph in graphs if wanted in (None, graph.split or fallback)], fallback)
