"""`edit`."""

from pathlib import Path
from typing import Annotated

import typer

from sceneforge.cli.app import Device, Overwrite, Quiet, Scheduler, Weights, Workers, app
from sceneforge.cli.commands.datasets import Pairs, render, report_unfit
from sceneforge.errors import SceneforgeError


@app.command()
def edit(
    source: Annotated[
        list[Path],
        typer.Argument(metavar="IMAGE|SCENES", help="Images or folders of them, a scene file or a data set."),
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
    weights: Weights = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Add, remove, change, move, rotate and swap objects in images or scenes. The same command resumes.

    add small red metal cube, optionally with: at X,Y | left of OBJECT
    remove OBJECT
    change OBJECT to blue sphere
    move OBJECT to X,Y | right by D | behind OBJECT | on OBJECT
    rotate OBJECT by DEGREES
    swap OBJECT and OBJECT
    move camera to X,Y,Z | left by D
    move key lamp up by D
    """
    options = {**locals(), "steps": steps or (), "seed": seed or 0}
    if options.pop("pairs") is not None:
        if steps or script or loose or index is not None or len(source) > 1:
            raise SceneforgeError("--pairs draws its own steps for one scene file or data set; leave out the rest")
        shared = {name: options[name] for name in ("grammar", "workers", "scheduler", "overwrite", "quiet")}
        return render(source[0], output, pairs=pairs, seed=seed, **shared)
    from sceneforge.editing import runs

    done = runs.edit(progress=not options.pop("quiet"), **options)
    report_unfit(done.unfit, "info.sceneforge.edit.unfit")
    if not quiet:
        print(f"{done.count} edited in {done.path}" + f", {len(done.unfit)} left out" * bool(done.unfit))
