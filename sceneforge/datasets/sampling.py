"""`sample`: scenes from a grammar, without images."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from sceneforge.datasets.framing import Framing, Size
from sceneforge.datasets.sources import Recipe, SampledScenes, fresh_seed, require_count, whole_number
from sceneforge.datasets.splits import refuse_repeat
from sceneforge.files import StrPath, refuse_existing, write_parts
from sceneforge.formats import SceneFile, Scenes, encode_scene
from sceneforge.formats.scene_reader import require_scene_name
from sceneforge.formats.scene_writer import file_info, scene_file_parts
from sceneforge.jobs import Compute, notify, ordered_map, progress_bar
from sceneforge.scene.graph import ParseGraph

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar


@dataclass(frozen=True)
class Written:
    """What a command left on the disk. `seed` is None where no scene was sampled."""

    path: Path
    count: int
    seed: int | None
    unfit: tuple[str, ...] = ()  # For pairs: a line for each scene that was left out.

    def __fspath__(self) -> str:
        return str(self.path)


def _graphs(source: SampledScenes, framing: Framing, indices: range) -> list[ParseGraph]:
    return [framing.apply(graph) for graph in source(indices)]


def _encoded(source: SampledScenes, framing: Framing, shared: Mapping[str, Any], indices: range) -> bytes:
    return b",\n".join([encode_scene(graph, shared=shared) for graph in _graphs(source, framing, indices)])


@overload
def sample(grammar: "StrPath | Grammar", n: int, output: None = None, **options: Any) -> SceneFile: ...
@overload
def sample(grammar: "StrPath | Grammar", n: int, output: StrPath, **options: Any) -> Written: ...
def sample(  # type: ignore[misc]
    grammar: "StrPath | Grammar",
    n: int,
    output: StrPath | None = None,
    *,
    seed: int | None = None,
    split: str = "train",
    where: str | Iterable[str] = (),
    like: Scenes | None = None,
    prefix: str | None = None,
    size: Size | None = None,
    crop: Size | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> SceneFile | Written:
    """Draw `n` scenes: streamed to the scene file `output` or, without one, returned as a sequence of graphs.

    They are the scenes that `generate` draws with the same options. Without a `seed`, a fresh one is drawn and
    recorded in `info.sceneforge`.
    """
    require_count(n)
    if output is not None:
        require_scene_name(Path(output), "sample")
        refuse_existing(Path(output), overwrite)
    framing, recipe = Framing.parse(size, crop), Recipe.parse(grammar, split, where, like, prefix)
    compute = Compute(workers, scheduler, processes=output is not None)
    used = fresh_seed() if seed is None else whole_number("seed", seed)
    if output is not None:
        refuse_repeat(output, split, recipe.settings | {"seed": used})
    source = recipe.scenes(used)
    (first,) = _graphs(source, framing, range(1))
    info = file_info(first, made_with={**recipe.settings, "seed": used})
    if seed is None and progress and output is not None:
        notify(f"seed {used}")

    def results(work: Any) -> Iterator[Any]:
        with progress_bar(n, "scene", show=progress) as advance, closing(ordered_map(work, range(n), compute)) as parts:
            for count, part in parts:
                yield part
                advance(count)

    if output is None:
        return SceneFile(info, [graph for part in results(partial(_graphs, source, framing)) for graph in part])
    with closing(results(partial(_encoded, source, framing, info["sceneforge"]))) as encoded:  # type: ignore[type-var]
        write_parts(output, scene_file_parts(info, encoded))
    return Written(Path(output), n, used)
