"""`train refiner` and `evaluate refiner`."""

from typing import Annotated

import typer

from sceneforge.cli.app import (
    AsJson,
    Device,
    FirstImages,
    LabelledData,
    Output,
    Overrides,
    Quiet,
    Source,
    Split,
    Start,
    Weights,
    evaluate,
    train,
)


@train.command("refiner")
def train_refiner(
    source: Source,
    output: Output,
    preset: Annotated[str, typer.Option(help="slim or paper.")] = "slim",
    overrides: Overrides = None,
    split: Split = None,
    start: Start = None,
    device: Device = None,
) -> None:
    """Train the network that turns boxes into images. The same command resumes."""
    options = {**locals(), "overrides": overrides or ()}
    from sceneforge import refiner

    result = refiner.train_refiner(**options)
    print(result)


@evaluate.command("refiner")
def evaluate_refiner(
    data: LabelledData,
    n: FirstImages = None,
    split: Split = None,
    weights: Weights = None,
    device: Device = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Refine a data set's scenes, and report PSNR, SSIM and agreement with the masks."""
    import msgspec

    from sceneforge.evaluation import refiner

    report = refiner.evaluate_refiner(data, n=n, split=split, weights=weights, device=device, progress=not quiet)
    print(msgspec.json.encode(report).decode() if as_json else report)
