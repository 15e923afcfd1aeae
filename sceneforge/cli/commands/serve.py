"""`serve`."""

from pathlib import Path
from typing import Annotated

import typer

import sceneforge
from sceneforge.cli.app import Device, app


@app.command()
def serve(
    port: Annotated[int, typer.Option(help="The browser keeps your work by port. 0 takes any free one.")] = 8642,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    weights: Annotated[
        list[Path] | None, typer.Option(help="Files or run folders that replace shipped networks.")
    ] = None,
    device: Device = None,
) -> None:
    """Open the editor in the browser: sample a grammar, drag a scene's objects, paint boxes in a photograph."""
    sceneforge.serve(port, browser=browser, weights=weights, device=device)
