"""`edit`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sceneforge
from sceneforge.cli.app import Pairs, app, including, job, network
from sceneforge.cli.commands.datasets import make_data_set
from sceneforge.cli.reports import warn
from sceneforge.errors import SceneforgeError


@app.command()
@including(network, job)
def edit(
    source: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE|SCENES", help="Images or their folders, a scene file, a data set or an .sfg."),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="An image, a .json scene file, or a folder for both.")],
    steps: Annotated[
        list[str] | None, typer.Option("-e", "--step", metavar="STEP", help='Such as "remove red cube". Repeatable.')
    ] = None,
    script: Annotated[Path | None, typer.Option(help="A file with one step a line. It runs before any -e.")] = None,
    pairs: Pairs = None,
    grammar: Annotated[
        str | None, typer.Option(help="Places objects, and its requirements bind every step. Default: the scenes' own.")
    ] = None,
    loose: Annotated[bool, typer.Option("--loose", help="With --grammar, refuse only collisions.")] = False,
    seed: Annotated[int | None, typer.Option(help="For free placement. Default: 0; a fresh one for --pairs.")] = None,
    index: Annotated[int | None, typer.Option(help="Edit only this scene or image, counted from 0.")] = None,
    **options: Any,
) -> None:
    """Add, remove, change, move, rotate and swap objects in images or scenes. The same command resumes.

    add small red metal cube, optionally with: at X,Y | left of OBJECT
    add GROUP, such as a tower, likewise
    remove OBJECT
    change OBJECT to blue sphere
    move OBJECT to X,Y | right by D | behind OBJECT | on OBJECT
    rotate OBJECT by DEGREES
    swap OBJECT and OBJECT
    move camera to X,Y,Z | left by D
    move key lamp up by D
    """
    if pairs is not None:
        if steps or script or loose or index is not None or len(source) > 1:
            raise SceneforgeError("--pairs draws its own steps for one scene file or data set; leave out the rest")
        return make_data_set(
            sceneforge.render, pairs, scenes=source[0], output=output, grammar=grammar, seed=seed, **options
        )
    done = sceneforge.edit(
        source, output, steps or (), script=script, grammar=grammar, loose=loose, seed=seed or 0, index=index, **options
    )
    warn(done.unfit, "info.sceneforge.edit.unfit")
    if options["progress"]:
        print(f"{done.count} edited in {done.path}" + f", {len(done.unfit)} left out" * bool(done.unfit))
