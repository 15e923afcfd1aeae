"""`parse`, `train parser` and `evaluate parser`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from sceneforge.cli.app import (
    AsJson,
    Device,
    FirstImages,
    LabelledData,
    Output,
    Overrides,
    Overwrite,
    Quiet,
    Scheduler,
    Source,
    Split,
    Start,
    Weights,
    Workers,
    app,
    evaluate,
    train,
)
from sceneforge.errors import SceneforgeError

Fast = Annotated[bool, typer.Option("--fast", help="Skip render and compare: rougher positions, nominal lamps.")]
Grammar = Annotated[str | None, typer.Option(help="The scenes' look, camera and rules. Default: the weights' own.")]

_MOST_LINES = 20


@app.command()
def parse(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Image files or folders.")],
    output: Output,
    fast: Fast = False,
    grammar: Grammar = None,
    weights: Weights = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Recover each image's objects, camera, lamps and relations into a scene file. The same command resumes."""
    options = dict(locals())
    from sceneforge.datasets import parsing

    done = parsing.parse(progress=not options.pop("quiet"), **options)
    for name in done.unexplained[:_MOST_LINES]:
        print(f"{name}: no scene of this grammar explains the image, so do not trust its parse", file=sys.stderr)
    for line in done.unreadable:
        print(line, file=sys.stderr)
    if not quiet:
        note = f", {len(done.unexplained)} of them not explained" if done.unexplained else ""
        print(f"{done.count} scene{'s' * (done.count != 1)} in {done.path}{note}")
    if done.unreadable:
        raise SceneforgeError(f"{done.path}: lacks the {len(done.unreadable)} above that could not be read")


@train.command("parser")
def train_parser(
    source: Source,
    output: Output,
    preset: Annotated[str, typer.Option(help="slim, paper or detectron2.")] = "slim",
    overrides: Overrides = None,
    split: Split = None,
    start: Start = None,
    device: Device = None,
) -> None:
    """Train the detector and its locator. The same command resumes."""
    options = {**locals(), "overrides": overrides or ()}
    from sceneforge import parsing

    result = parsing.train_parser(**options)
    print(result)


@evaluate.command("parser")
def evaluate_parser(
    data: LabelledData,
    fast: Fast = False,
    n: FirstImages = None,
    split: Split = None,
    grammar: Grammar = None,
    weights: Weights = None,
    device: Device = None,
    workers: Workers = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Parse a data set, and report average precision, position error, counts, relations and yaw."""
    options = dict(locals())
    del options["as_json"]
    import msgspec

    from sceneforge.evaluation import parser

    report = parser.evaluate_parser(progress=not options.pop("quiet"), **options)
    print(msgspec.json.encode(report).decode() if as_json else report)
