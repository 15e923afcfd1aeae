"""`learn` and `score`."""

from typing import Annotated

import typer

import sceneforge
from sceneforge.cli.app import AsJson, Grammar, Output, Overwrite, Quiet, Scenes, Where, app


@app.command()
def learn(
    scenes: Scenes,
    output: Output,
    grammar: Annotated[
        str | None, typer.Option("--grammar", metavar="GRAMMAR", help="Keep this structure and fit its parameters.")
    ] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Learn a grammar from scenes."""
    sceneforge.learn(scenes, output, grammar=grammar, overwrite=overwrite, progress=not quiet)
    if not quiet:
        print(f"wrote {output}")


@app.command()
def score(
    grammar: Grammar,
    scenes: Scenes,
    where: Where = None,
    count: Annotated[bool, typer.Option("--count", help="Print only the number of matching scenes.")] = False,
    json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Print each scene's log-probability, term by term, and what it violates; count those that match --where."""
    from sceneforge.datasets import learning

    if count:
        print(len(learning.matching(grammar, scenes, where or ())))
        return
    found = learning.score(grammar, scenes, where=where or (), progress=not quiet)
    if json:
        print(found.to_json())
        return
    for line in found.lines():
        print(line)
    if where:
        print(f"{len(found.indices)} of {found.total} scenes match")
