"""`show`."""

from pathlib import Path
from typing import Annotated

import typer

import sceneforge
from sceneforge.cli.app import Output, Overwrite, Where, app


@app.command()
def show(
    thing: Annotated[str, typer.Argument(metavar="THING", help="A data set, scenes, an .sfg, images or a grammar.")],
    output: Output,
    view: Annotated[str, typer.Option(help="sheet, graph or top; for a grammar also grammar or chain.")] = "sheet",
    n: Annotated[int, typer.Option("-n", help="How many pictures a sheet holds.")] = 16,
    index: Annotated[int, typer.Option(help="The scene to draw, or to start the sheet at, from 0.")] = 0,
    columns: Annotated[int | None, typer.Option(help="Default: a square grid.")] = None,
    overlay: Annotated[list[str] | None, typer.Option(help="Any of masks,outlines,boxes,amodal,ids,labels.")] = None,
    images: Annotated[Path | None, typer.Option(help="Draw the scenes over the images in this folder.")] = None,
    before: Annotated[Path | None, typer.Option(help="The input of `edit`: draw before, after, difference.")] = None,
    seed: Annotated[int, typer.Option(help="For a grammar's samples.")] = 0,
    where: Where = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw a contact sheet, a parse graph, a top view, an And-Or graph or chain diagnostics."""
    sceneforge.show(**locals())
