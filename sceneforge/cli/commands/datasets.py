"""`generate`, `sample`, `render` and `export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sceneforge
from sceneforge.cli.app import (
    Grammar,
    Output,
    Overwrite,
    Pairs,
    Scenes,
    Size,
    Where,
    app,
    engine,
    including,
    job,
    network,
)
from sceneforge.cli.reports import counted, warn


def _sampling(
    grammar: Grammar,
    n: Annotated[int, typer.Option("-n", help="How many scenes.")],
    output: Output,
    seed: Annotated[int | None, typer.Option(help="Default: a fresh one, printed and recorded.")] = None,
    split: Annotated[str, typer.Option(help="Goes into file names. Each has its own scenes, with any seed.")] = "train",
    where: Where = None,
    like: Annotated[Path | None, typer.Option(metavar="SCENES", help="Keep their objects and relations.")] = None,
    prefix: Annotated[str | None, typer.Option(help="Start of each file name. Default: the grammar's name.")] = None,
) -> None: ...


def _framing(
    size: Size = None,
    crop: Annotated[str | None, typer.Option(metavar="WxH", help="Keep these central pixels, after --size.")] = None,
) -> None: ...


def _layout(
    pairs: Pairs = None,
    maps: Annotated[
        list[str] | None, typer.Option("--with", metavar="MAPS", help="Also write depth,normals,amodal,instance-map.")
    ] = None,
    format: Annotated[str, typer.Option(help="clevr, coco, webdataset or imagefolder.")] = "clevr",
    categories: Annotated[str, typer.Option(help="The attributes that name a class, such as color,shape.")] = "shape",
    shard_size: Annotated[int, typer.Option(help="Samples in a WebDataset shard.")] = 1000,
) -> None: ...


@app.command()
@including(_sampling, _framing, _layout, engine, network, job)
def generate(**options: Any) -> None:
    """Make a labelled data set from a grammar. The same command resumes it, and a larger -n extends it."""
    make_data_set(sceneforge.generate, **options)


@app.command()
@including(_sampling, _framing, job)
def sample(**options: Any) -> None:
    """Draw scenes from a grammar into a scene file, without images."""
    sceneforge.sample(**options)
    if options["progress"]:
        print(f"{counted(options['n'], 'scene')} in {options['output']}")


@app.command()
@including(_framing, _layout, engine, network, job)
def render(
    scenes: Scenes,
    output: Output,
    split: Annotated[str | None, typer.Option(help="Render only the scenes of this split.")] = None,
    grammar: Annotated[str | None, typer.Option(help="For --pairs: what results fit. Default: the file's.")] = None,
    seed: Annotated[int | None, typer.Option(help="For --pairs. Default: a fresh one, printed and recorded.")] = None,
    **options: Any,
) -> None:
    """Make a labelled data set from a scene file, CLEVR's own included. The same command resumes it."""
    make_data_set(sceneforge.render, scenes=scenes, output=output, split=split, grammar=grammar, seed=seed, **options)


@app.command()
def export(
    scenes: Scenes,
    output: Output,
    index: Annotated[int, typer.Option(help="Which scene of the file, from 0.")] = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write one scene as glTF (.glb or .gltf), for Blender or any 3D viewer."""
    sceneforge.export_gltf(scenes, output, index=index, overwrite=overwrite)


def make_data_set(function: Any, pairs: str | None, **options: Any) -> None:
    """Call `generate` or `render`, and report."""
    written = function(pairs=None if pairs is None else sceneforge.RandomEdits(pairs), **options)
    warn(written.unfit, "info.sceneforge.pairs.unfit")
    if options["progress"]:
        print(f"{counted(written.count, 'pair' if pairs else 'image')} in {written.path}")
