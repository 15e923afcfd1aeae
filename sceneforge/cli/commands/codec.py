"""`compress`, `decompress` and `evaluate codec`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from sceneforge.cli.app import (
    AsJson,
    Device,
    FirstImages,
    Output,
    Overwrite,
    Quiet,
    Scheduler,
    Weights,
    Workers,
    app,
    evaluate,
)
from sceneforge.errors import SceneforgeError

MinPsnr = Annotated[float, typer.Option(metavar="DB", help="Below this, an image is stored as AVIF or WebP.")]
Grammar = Annotated[str | None, typer.Option(help="The scenes' look and camera. Default: the weights' own.")]

_MOST_LINES = 20


@app.command()
def compress(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUTS...", help="Images, scene files or folders.")],
    output: Output,
    min_psnr: MinPsnr = 33.0,
    lossy: Annotated[bool, typer.Option("--lossy", help="Let a scene file's numbers be rounded.")] = False,
    grammar: Grammar = None,
    weights: Weights = None,
    device: Device = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Store images as their parse graphs, or scene files exactly, in one .sfg file. The same command resumes."""
    options = dict(locals())
    from sceneforge import codec

    done = codec.compress(progress=not options.pop("quiet"), **options)
    _warn(done.fallbacks)
    if done.left_out:
        print(
            f"{output}: leaves out {_count(len(done.left_out), 'other file')}: {_some(done.left_out)}", file=sys.stderr
        )
    for line in done.unreadable:
        print(line, file=sys.stderr)
    if not quiet:
        what = _count(done.count, "scene" if done.psnr_db is None else "image")
        quality = ("rounded" if lossy else "exact") if done.psnr_db is None else f"{done.psnr_db:.1f} dB"
        print(f"{what} in {done.path}: {done.size:,} bytes, {quality}")
    if done.unreadable:
        raise SceneforgeError(f"{done.path}: lacks the {len(done.unreadable)} above that could not be read")


@app.command()
def decompress(
    source: Annotated[Path, typer.Argument(metavar="FILE.sfg")],
    output: Annotated[Path | None, typer.Option("-o", "--output", help="An image, a .json file or a folder.")] = None,
    name: Annotated[str | None, typer.Option(help="Only the image of this name.")] = None,
    index: Annotated[int | None, typer.Option(help="Only this image or scene, from 0.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Print what the file holds, and write nothing.")] = False,
    size: Annotated[str | None, typer.Option(metavar="WxH", help="The horizontal field of view stays.")] = None,
    engine: Annotated[str, typer.Option(help="What draws the images: trace or refiner.")] = "trace",
    quality: Annotated[str, typer.Option(help="The tracer's: draft, default or best.")] = "default",
    weights: Weights = None,
    device: Device = None,
    workers: Workers = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Give back the image, the scene file or the folder in an .sfg file."""
    options = dict(locals())
    from sceneforge import codec
    from sceneforge.datasets.framing import parse_size

    if options.pop("listing") == (output is not None):
        raise SceneforgeError("give either -o OUTPUT or --list")
    if listing:
        archive = codec.open_archive(source)
        for number, stored in enumerate(archive.names):
            shown = stored if stored and stored.isprintable() else ascii(stored or "")
            print(number, "scene" if archive.has_graph(number) else "picture", shown, sep="\t")
        return
    options["size"] = parse_size("--size", size)
    done = codec.decompress(progress=not options.pop("quiet"), **options)
    _warn([f"{stored}: is stored as an ordinary picture, so it has no scene" for stored in done.without_scene])
    if not quiet:
        print(f"{_count(done.count, done.unit)} in {done.path}")


@evaluate.command("codec")
def evaluate_codec(
    images: Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Image files or folders.")],
    output: Annotated[Path | None, typer.Option("-o", "--output", help="The plot: .png, .svg or .pdf.")] = None,
    n: FirstImages = None,
    min_psnr: MinPsnr = 33.0,
    grammar: Grammar = None,
    weights: Weights = None,
    device: Device = None,
    workers: Workers = None,
    as_json: AsJson = False,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Measure size and PSNR beside JPEG, WebP and AVIF, and plot rate against distortion."""
    options = {key: value for key, value in locals().items() if key not in ("output", "as_json", "overwrite", "quiet")}
    import msgspec

    from sceneforge.evaluation import codec
    from sceneforge.plots.rate_distortion import plot_rate_distortion, require_plot_name

    if output:
        require_plot_name(output, overwrite)
    report = codec.evaluate_codec(progress=not quiet, **options)
    print(msgspec.json.encode(report).decode() if as_json else report)
    if output:
        plot_rate_distortion(report.curves, output, title=_count(report.images, "image"), overwrite=overwrite)


def _count(number: int, unit: str) -> str:
    return f"{number:,} {unit}{'s' * (number != 1)}"


def _some(paths: Sequence[Path]) -> str:
    return ", ".join(map(str, paths[:3])) + ", ..." * (len(paths) > 3)


def _warn(lines: Sequence[str]) -> None:
    more = [f"and so are {len(lines) - _MOST_LINES:,} more"] if len(lines) > _MOST_LINES else []
    for line in [*lines[:_MOST_LINES], *more]:
        print(line, file=sys.stderr)
