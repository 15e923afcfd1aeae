"""`paint`, `train layout`, `train image`, `train segmenter` and `evaluate paint`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import sceneforge
from sceneforge.cli.app import AsJson, Device, Output, Overrides, Overwrite, Quiet, Start, app, evaluate, train
from sceneforge.cli.reports import print_report
from sceneforge.errors import SceneforgeError

Data = Annotated[Path, typer.Argument(metavar="DATA", help="CamVid, Cityscapes, ADE20K or a generated data set.")]
Split = Annotated[str, typer.Option(help="The data set's split; `fit` and `held-out` divide `train`.")]
Subset = Annotated[str | None, typer.Option(help="Only one ADE20K scene, such as bedroom.")]
Weights = Annotated[list[Path] | None, typer.Option(help="Files or run folders that replace shipped networks.")]


@app.command()
def paint(
    photo: Annotated[Path, typer.Argument(metavar="PHOTO")],
    output: Annotated[Path | None, typer.Option("-o", "--output", help="Where to write the new photo.")] = None,
    steps: Annotated[
        list[str] | None,
        typer.Option("-e", "--step", help="'add CLASS X0,Y0,X1,Y1 color R,G,B', 'remove BOX' or 'move BOX to BOX'."),
    ] = None,
    script: Annotated[Path | None, typer.Option(help="A file with one step on each line.")] = None,
    labels: Annotated[Path | None, typer.Option(help="The photo's label map. Default: the segmenter's.")] = None,
    labels_output: Annotated[Path | None, typer.Option(help="Also write the new label map, as PNG.")] = None,
    like: Annotated[Path | None, typer.Option(help="Add the objects of this data set's most similar photo.")] = None,
    count: Annotated[int, typer.Option(help="The most objects that --like adds.")] = 3,
    weights: Weights = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Add, remove and move objects in a photograph by their boxes."""
    options = dict(locals())
    if output is None and (steps or script or like or labels_output is None):
        raise SceneforgeError("give -o OUTPUT; only --labels-output without a step goes without it")
    result = sceneforge.paint(**options)
    if result.source is not None:
        print(f"# boxes from {result.source}", *result.steps, sep="\n")


def _add_training(kind: Literal["layout", "image", "segmenter"], title: str, presets: str) -> None:
    @train.command(kind, help=f"Train the {title} of `paint`. The same command resumes.")
    def command(
        data: Data,
        output: Output,
        preset: Annotated[str, typer.Option(help=presets)] = "slim",
        overrides: Overrides = None,
        split: Split = "train",
        subset: Subset = None,
        start: Start = None,
        device: Device = None,
    ) -> None:
        options = dict(locals())
        print(sceneforge.train_photo_network(**options | {"kind": kind}))


_add_training("layout", "layout generator", "slim or paper.")
_add_training("image", "image generator", "slim, ablation or paper.")
_add_training("segmenter", "segmenter", "slim or paper.")


@evaluate.command("paint")
def evaluate_paint(
    data: Data,
    split: Split = "val",
    subset: Subset = None,
    n: Annotated[int | None, typer.Option("-n", help="Only so many photos, evenly spread.")] = None,
    variants: Annotated[list[Path] | None, typer.Option("--variant", help="Another image generator to score.")] = None,
    outputs: Annotated[list[Path] | None, typer.Option(help="A folder of another method's pictures to score.")] = None,
    holes: Annotated[Path | None, typer.Option(help="Write each box's mask here, for other methods to fill.")] = None,
    judge: Annotated[Path | None, typer.Option(help="Another segmenter: its weights, or an ONNX file.")] = None,
    weights: Weights = None,
    device: Device = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None:
    """Repaint every object's box, and report SSIM, perceptual distance, segmentation accuracy and mask IoU."""
    options = dict(locals())
    del options["as_json"]
    print_report(sceneforge.evaluate_paint(progress=not options.pop("quiet"), **options), as_json)
