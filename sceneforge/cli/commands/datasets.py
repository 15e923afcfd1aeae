"""`generate`, `sample`, `render` and `export`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from sceneforge.cli.app import Device, Grammar, Output, Overwrite, Quiet, Scheduler, Weights, Workers, app

Count = Annotated[int, typer.Option("-n", help="How many scenes.")]
Scenes = Annotated[Path, typer.Argument(metavar="SCENES", help="A scene file, or a folder of them.")]
Seed = Annotated[int | None, typer.Option(help="Default: a fresh one, printed and recorded.")]
Split = Annotated[str, typer.Option(help="Goes into file names. Each split has its own scenes, even with one seed.")]
Where = Annotated[
    list[str] | None, typer.Option(metavar="PHRASE", help='A condition, such as "red cube left of sphere". Repeatable.')
]
Like = Annotated[Path | None, typer.Option(metavar="SCENES", help="Keep these scenes' objects and relations.")]
Prefix = Annotated[str | None, typer.Option(help="Start of each file name. Default: the grammar's name.")]
Engine = Annotated[str, typer.Option(help="What draws the images: trace or refiner.")]
Quality = Annotated[str, typer.Option(help="draft, default or best.")]
Size = Annotated[str | None, typer.Option(metavar="WxH", help="Image size. The horizontal field of view stays.")]
Crop = Annotated[str | None, typer.Option(metavar="WxH", help="Keep these central pixels, after --size.")]
With = Annotated[
    list[str] | None, typer.Option("--with", metavar="MAPS", help="Also write depth,normals,amodal,instance-map.")
]
Format = Annotated[str, typer.Option(help="clevr, coco, webdataset or imagefolder.")]
Categories = Annotated[str, typer.Option(help="The attributes that name a class, such as color,shape.")]
ShardSize = Annotated[int, typer.Option(help="Samples in a WebDataset shard.")]
Pairs = Annotated[
    str | None,
    typer.Option(
        metavar="KINDS",
        help="Make counterfactual pairs with random edits: all, or any of add, remove, size, color, material, shape, "
        "move, rotate, swap, camera, lamp, none.",
    ),
]

_MOST_LINES = 20


@app.command()
def generate(
    grammar: Grammar,
    n: Count,
    output: Output,
    seed: Seed = None,
    split: Split = "train",
    where: Where = None,
    like: Like = None,
    prefix: Prefix = None,
    pairs: Pairs = None,
    engine: Engine = "trace",
    quality: Quality = "default",
    weights: Weights = None,
    device: Device = None,
    size: Size = None,
    crop: Crop = None,
    maps: With = None,
    format: Format = "clevr",
    categories: Categories = "shape",
    shard_size: ShardSize = 1000,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Make a labelled data set from a grammar. The same command resumes it, and a larger -n extends it."""
    options = {**locals(), "where": where or (), "maps": maps or (), "pairs": _edits(pairs)}
    from sceneforge.datasets import rendering

    written = rendering.generate(progress=not options.pop("quiet"), **options)
    _report(written.count, "pair" if pairs else "image", written.path, quiet)


@app.command()
def sample(
    grammar: Grammar,
    n: Count,
    output: Output,
    seed: Seed = None,
    split: Split = "train",
    where: Where = None,
    like: Like = None,
    prefix: Prefix = None,
    size: Size = None,
    crop: Crop = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Draw scenes from a grammar into a scene file, without images."""
    options = {**locals(), "where": where or ()}
    from sceneforge.datasets import sampling

    sampling.sample(progress=not options.pop("quiet"), **options)
    _report(n, "scene", output, quiet)


@app.command()
def render(
    scenes: Scenes,
    output: Output,
    split: Annotated[str | None, typer.Option(help="Render only the scenes of this split.")] = None,
    pairs: Pairs = None,
    grammar: Annotated[
        str | None, typer.Option(help="For --pairs: what results must fit. Default: the file's.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="For --pairs. Default: a fresh one, printed and recorded.")] = None,
    engine: Engine = "trace",
    quality: Quality = "default",
    weights: Weights = None,
    device: Device = None,
    size: Size = None,
    crop: Crop = None,
    maps: With = None,
    format: Format = "clevr",
    categories: Categories = "shape",
    shard_size: ShardSize = 1000,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Make a labelled data set from a scene file, CLEVR's own included. The same command resumes it."""
    options = {**locals(), "maps": maps or (), "pairs": _edits(pairs)}
    from sceneforge.datasets import rendering

    written = rendering.render(progress=not options.pop("quiet"), **options)
    report_unfit(written.unfit, "info.sceneforge.pairs.unfit")
    _report(written.count, "pair" if pairs else "image", written.path, quiet)


@app.command()
def export(
    scenes: Scenes,
    output: Output,
    index: Annotated[int, typer.Option(help="Which scene of the file, from 0.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write one scene as glTF (.glb or .gltf), for Blender or any 3D viewer."""
    from sceneforge.formats import export_gltf

    export_gltf(scenes, output, index=index, overwrite=overwrite)


def _edits(kinds: str | None) -> Any:
    if kinds is None:
        return None
    from sceneforge.editing.counterfactuals import RandomEdits

    return RandomEdits(kinds)


def report_unfit(lines: Sequence[str], key: str) -> None:
    """Tell the first inputs that were left out. The scene file lists all of them under `key`."""
    more = [f"and {len(lines) - _MOST_LINES} more; see {key} in the scene file"] * (len(lines) > _MOST_LINES)
    for line in (*lines[:_MOST_LINES], *more):
        print(line, file=sys.stderr)


def _report(count: int, unit: str, path: Path, quiet: bool) -> None:
    if not quiet:
        print(f"{count} {unit}{'s' * (count != 1)} in {path}")
