"""`parse`, and `train` and `evaluate` for the parser and the refiner."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sceneforge
from sceneforge.cli.app import (
    Device,
    Images,
    Output,
    Overrides,
    Split,
    Start,
    Workers,
    app,
    evaluate,
    including,
    job,
    measuring,
    network,
    parser,
    train,
)
from sceneforge.cli.reports import counted, print_report, refuse_unreadable, warn

Fast = Annotated[
    bool, typer.Option("--fast", help="Skip render and compare: rougher positions, nominal lamps, nothing verified.")
]


def _training(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A grammar, or a data set such as CLEVR's download.")],
    output: Output,
    overrides: Overrides = None,
    split: Split = None,
    start: Start = None,
    device: Device = None,
) -> None: ...


def _labelled(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Images with their true scenes.")], split: Split = None
) -> None: ...


@app.command()
@including(parser, job)
def parse(images: Images, output: Output, fast: Fast = False, **options: Any) -> None:
    """Recover each image's objects, camera, lamps and relations into a scene file. The same command resumes."""
    done = sceneforge.parse(images, output, fast=fast, **options)
    cause = (
        f"no scene of `{done.grammar}` explains the image, so do not trust its parse; for another look, pass --weights"
    )
    warn([f"{name}: {cause}" for name in done.unexplained])
    if options["progress"]:
        note = f", {len(done.unexplained)} of them not explained" if done.unexplained else ""
        print(f"{counted(done.count, 'scene')} in {done.path}{note}" + ", not verified" * fast)
    refuse_unreadable(done.unreadable, done.path)


@train.command("parser")
@including(_training)
def train_parser(
    preset: Annotated[str, typer.Option(help="slim, paper or detectron2.")] = "slim", **options: Any
) -> None:
    """Train the detector and its locator. The same command resumes."""
    print(sceneforge.train_parser(preset=preset, **options))


@train.command("refiner")
@including(_training)
def train_refiner(preset: Annotated[str, typer.Option(help="slim or paper.")] = "slim", **options: Any) -> None:
    """Train the network that turns boxes into images. The same command resumes."""
    print(sceneforge.train_refiner(preset=preset, **options))


@evaluate.command("parser")
@including(_labelled, parser, measuring)
def evaluate_parser(fast: Fast = False, workers: Workers = None, **options: Any) -> None:
    """Parse a data set, and report average precision, position error, counts, relations and yaw."""
    as_json = options.pop("as_json")
    print_report(sceneforge.evaluate_parser(fast=fast, workers=workers, **options), as_json)


@evaluate.command("refiner")
@including(_labelled, network, measuring)
def evaluate_refiner(**options: Any) -> None:
    """Refine a data set's scenes, and report PSNR, SSIM and agreement with the masks."""
    as_json = options.pop("as_json")
    print_report(sceneforge.evaluate_refiner(**options), as_json)
