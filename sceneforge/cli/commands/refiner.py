"""`train refiner` and `evaluate refiner`."""

from pathlib import Path
from typing import Annotated

import typer

from sceneforge.cli.app import Device, Output, Quiet, Weights, evaluate, train

Split = Annotated[str | None, typer.Option(help="Which split of a data set that has several.")]


@train.command("refiner")
def train_refiner(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A grammar, or a data set such as CLEVR's download.")],
    output: Output,
    preset: Annotated[str, typer.Option(help="slim or paper.")] = "slim",
    overrides: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    split: Split = None,
    start: Annotated[str | None, typer.Option(help="Weights to go on from, or `shipped`.")] = None,
    device: Device = None,
) -> None:
    """Train the network that turns boxes into images. The same command resumes."""
    options = {**locals(), "overrides": overrides or ()}
    from sceneforge import refiner

    result = refiner.train_refiner(**options)
    print(f"{result.weights}: step {result.step}{'' if result.finished else '; the same command resumes'}")


@evaluate.command("refiner")
def evaluate_refiner(
    data: Annotated[Path, typer.Argument(metavar="DATA", help="Images with their true scenes.")],
    n: Annotated[int | None, typer.Option("-n", help="Only the first so many images.")] = None,
    split: Split = None,
    weights: Weights = None,
    device: Device = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    quiet: Quiet = False,
) -> None:
    """Refine a data set's scenes, and report PSNR, SSIM and agreement with the masks."""
    import msgspec

    from sceneforge.evaluation import refiner

    report = refiner.evaluate_refiner(data, n=n, split=split, weights=weights, device=device, progress=not quiet)
    print(msgspec.json.encode(report).decode() if as_json else report)
