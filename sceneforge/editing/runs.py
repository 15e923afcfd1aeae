"""`edit`: one script for an image, for many, or for every scene of a file or data set."""

import dataclasses
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import Any

from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.editing.compositing import Pixels
from sceneforge.editing.history import History
from sceneforge.editing.images import ImageEditor
from sceneforge.editing.inputs import Inputs, Item, Source, read_inputs
from sceneforge.editing.laws import GrammarSource, Laws, recorded_grammar
from sceneforge.editing.operations import changed_ids
from sceneforge.editing.script import Line, Steps, as_lines, read_script
from sceneforge.editing.steps import parse_step
from sceneforge.editing.unfit import UNFIT, GappedLayout, require_one_fit, scene_file, unfit_of
from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, refuse_existing, write_parts
from sceneforge.formats import encode_scene, pick_scene, read_color_profile, read_image, write_image
from sceneforge.formats.coco import Categories
from sceneforge.formats.images import IMAGE_SUFFIXES
from sceneforge.formats.layouts import ClevrLayout, Sample
from sceneforge.formats.names import named_scenes
from sceneforge.formats.scene_reader import SCENE_SUFFIXES, require_scene_name
from sceneforge.formats.scene_writer import encode_json, file_info
from sceneforge.grammar import Grammar, load_grammar
from sceneforge.jobs import Compute, file_job, fingerprint, folder_job
from sceneforge.jobs.folder import discard, fill, require_state
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.selection import group_names
from sceneforge.tracer import ground_truth, trace

_OUTPUT_SUFFIXES = (*IMAGE_SUFFIXES, ".json")


@dataclass(frozen=True)
class Edited:
    """What `edit` wrote. `unfit` has a line for each input that was left out, with the reason."""

    path: Path
    count: int
    unfit: tuple[str, ...] = ()

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class _Work:
    lines: Sequence[Line]
    grammar: Grammar | None
    strict: bool
    seed: int
    parsing: Mapping[str, Any] | None  # The parser's options, where scenes are not known.
    threads: int
    info: Mapping[str, Any]
    layout: ClevrLayout | None = None

    def __call__(self, chunk: Sequence[Item]) -> list[bytes]:
        if self.layout:
            require_state(self.layout.root)
        return [self._record(item) for item in chunk]

    def _record(self, item: Item) -> bytes:
        try:
            graph, image = self.edited(item, draw=self.layout is not None)
            truth = ground_truth(graph)
        except SceneforgeError as error:
            return UNFIT + _reason(item, error).encode(errors="backslashreplace")
        if self.layout is None or image is None:
            return encode_scene(graph, truth, shared=self.info["sceneforge"])
        return self.layout.save(Sample(item.position, item.position, graph, image, truth, {}))

    def edited(self, item: Item, draw: bool) -> tuple[ParseGraph, Pixels | None]:
        if item.refusal:
            raise SceneforgeError(item.refusal)
        before, editor = item.graph, None
        if item.path and self.parsing is not None:
            editor = ImageEditor(read_image(item.path), **{**self.parsing, "threads": self.threads})
            names = {key: getattr(before, key) for key in ("image_filename", "image_index", "split")}
            before = replace(editor.graph, **names)
        elif item.path:
            self._run(before)  # A script that does not fit fails before the lamps are sought.
            editor = ImageEditor(read_image(item.path), before, threads=self.threads)
            before = editor.graph
        history = self._run(before)
        about = {"edit_step": "; ".join(history.steps), "edit_ids": changed_ids(before, history.graph)}
        after = replace(history.graph, extras=frozendict({**history.graph.extras, **about}))
        return after, None if not draw else editor.render(after) if editor else trace(after, threads=self.threads)

    def _run(self, graph: ParseGraph) -> History:
        return History.of(graph, self.grammar, seed=self.seed, strict=self.strict).run(self.lines)


def edit(
    source: Source,
    output: StrPath,
    steps: Steps = (),
    *,
    script: StrPath | None = None,
    grammar: GrammarSource | None = None,
    loose: bool = False,
    seed: int = 0,
    index: int | None = None,
    weights: StrPath | None = None,
    device: str | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Edited:
    """Apply the steps in the file `script`, and then `steps`, to images, scenes, a data set or an .sfg file.

    `index` picks one of them. `output` is an image, a scene file, or else a folder that gets both. Inputs that the
    script does not fit are left out and reported; if it fits none, nothing is written. The same call resumes a run
    that was cut short. Every step must keep the requirements of a given `grammar`, unless `loose`.
    """
    output, lines = Path(output), (read_script(script) if script is not None else []) + as_lines(steps)
    if not lines:
        raise SceneforgeError(f"{script}: holds no step" if script else 'give a step, such as -e "remove red cube"')
    require_scene_name(output, "edit")
    to_image, to_scenes = output.suffix.lower() in IMAGE_SUFFIXES, output.suffix.lower() in SCENE_SUFFIXES
    if to_image or to_scenes:
        refuse_existing(output, overwrite)
    elif not output.is_dir() and (meant := get_close_matches(output.suffix.lower(), _OUTPUT_SUFFIXES, 1, 0.75)):
        raise SceneforgeError(f"{output}: did you mean {meant[0]}? For a folder of that name, make it first")
    compute, given = Compute(workers, scheduler), None if grammar is None else load_grammar(grammar)
    inputs = read_inputs(source, given, weights, device, compute, with_images=not to_scenes)
    items, plan = inputs.items if index is None else [pick_scene(inputs.items, index)], inputs.plan
    used = given or (plan.local_parser.grammar if plan else recorded_grammar(inputs.info))
    _check_words(lines, items, used, shipped=bool(plan) and weights is None)
    strict, origin = given is not None and not loose, used.origin if used else {}
    threads = plan.threads if plan and index is None else compute.threads_each(len(items))
    told = {"script": [line.text for line in lines], "seed": seed, "strict": strict}
    info = file_info(items[0].graph, inputs.info, origin | {"edit": told})
    work = _Work(lines, used, strict, seed, plan.options if plan else None, threads, info)
    if to_image:
        return _write_image(work, items, output)

    settings = origin | told | {"inputs": fingerprint(_contents(items))}
    if plan:
        settings, compute = settings | plan.settings, plan.compute
    items = [item._replace(path=item.path and item.path.absolute()) for item in items] if scheduler else items
    if not to_scenes:
        return _write_folder(work, inputs._replace(items=items), output, settings, compute, overwrite, progress)
    with file_job(output, settings, overwrite=overwrite) as job:
        job.run(work, items, compute, unit="scene", progress=progress)
        unfit = unfit_of(job)
        write_parts(output, scene_file(info, job.records))
    return Edited(output, len(items) - len(unfit), unfit)


def _check_words(lines: Sequence[Line], items: Sequence[Item], grammar: Grammar | None, shipped: bool) -> None:
    """A mistake in the script stops the run before any work. `shipped` says that our own parser gives the words."""
    first = items[0].graph
    groups = {*Laws.of(first, grammar).grammar.rules}
    groups.update(
        name for graph in {i.graph.derivation: i.graph for i in items}.values() for name in group_names(graph)
    )
    for line in lines:
        try:
            parse_step(line.text, first.vocabulary, tuple(sorted(groups)))
        except SceneforgeError as error:
            whose = shipped and "unknown word" in str(error)
            hint = " (the shipped parser has CLEVR's words; for others, pass --weights)" if whose else ""
            raise SceneforgeError(f"{line.place}: {error}{hint}") from None


def _contents(items: Iterable[Item]) -> Iterator[bytes | Path]:
    for item in items:
        yield encode_json(item.graph)
        yield item.path or b""


def _reason(item: Item, error: SceneforgeError) -> str:
    return f"{item.title}: {str(error).removeprefix(f'{item.path}: ')}"


def _write_image(work: _Work, items: Sequence[Item], output: Path) -> Edited:
    if len(items) > 1:
        raise SceneforgeError(f"{output}: cannot hold {len(items)} images; give a folder, or pick one with --index")
    try:
        _, image = work.edited(items[0], draw=True)
    except SceneforgeError as error:
        raise SceneforgeError(_reason(items[0], error)) from None
    assert image is not None
    write_image(output, image, profile=read_color_profile(items[0].path) if items[0].path else None)
    return Edited(output, 1)


def _write_folder(
    work: _Work,
    inputs: Inputs,
    output: Path,
    settings: Mapping[str, Any],
    compute: Compute,
    overwrite: bool,
    progress: bool,
) -> Edited:
    root, is_new = output.resolve(), not output.exists()
    for path in map(Path.resolve, inputs.paths):
        if path.is_relative_to(root) or (inputs.plan and root.is_relative_to(path)):
            raise SceneforgeError(f"{output}: would mix with the input, {path}; choose a folder apart from it")
    graphs = named_scenes([_as_png(item.graph) for item in inputs.items], work.info["split"])
    items = [item._replace(graph=graph) for item, graph in zip(inputs.items, graphs, strict=True)]
    names = [str(graph.image_filename) for graph in graphs]
    if overwrite and not is_new:  # An earlier result is not given up for a script that fits nothing.
        require_one_fit(work([item])[0] for item in items)
    with folder_job(output, settings, overwrite=overwrite, discard=discard) as job:
        left_out = frozenset(name for name, record in zip(names, job.records(), strict=False) if record[:1] == UNFIT)
        layout = GappedLayout(root, work.info, (), Categories([], ()), 1, left_out)
        fill(job, dataclasses.replace(work, layout=layout), layout, items, names, compute, progress=progress)
        try:
            unfit = unfit_of(job)
        except SceneforgeError as error:
            discard(job)
            failure = error
        else:
            return Edited(output, len(items) - len(unfit), unfit)
    shutil.rmtree(job.state)
    if is_new:
        output.rmdir()
    raise failure


def _as_png(graph: ParseGraph) -> ParseGraph:
    """Lossy formats would change the pixels that the edit leaves alone."""
    name = PurePosixPath(graph.image_filename or "")
    is_other = name.suffix.lower() in IMAGE_SUFFIXES[1:]
    return replace(graph, image_filename=str(name.with_suffix(".png"))) if is_other else graph
