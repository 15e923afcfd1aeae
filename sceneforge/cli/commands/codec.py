"""`compress`, `decompress` and `evaluate codec`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import sceneforge
from sceneforge.cli.app import (
    Images,
    Output,
    Overwrite,
    Quiet,
    Size,
    Workers,
    app,
    engine,
    evaluate,
    including,
    job,
    measuring,
    network,
    parser,
)
from sceneforge.cli.reports import counted, print_report, refuse_unreadable, warn
from sceneforge.errors import SceneforgeError


def _threshold(
    min_psnr: Annotated[
        float, typer.Option(metavar="DB", help="Below this, an image is stored as AVIF or WebP.")
    ] = 33.0,
) -> None: ...


def _local_job(workers: Workers = None, overwrite: Overwrite = False, quiet: Quiet = False) -> None: ...


@app.command()
@including(_threshold, parser, job)
def compress(
    inputs: Annotated[list[Path], typer.Argument(metavar="INPUTS...", help="Images, scene files or folders.")],
    output: Output,
    lossy: Annotated[bool, typer.Option("--lossy", help="Let a scene file's numbers be rounded.")] = False,
    **options: Any,
) -> None:
    """Store images as their parse graphs, or scene files exactly, in one .sfg file. The same command resumes."""
    done = sceneforge.compress(inputs, output, lossy=lossy, **options)
    warn(done.fallbacks)
    if others := done.left_out:
        named = ", ".join(map(str, others[:3])) + ", ..." * (len(others) > 3)
        warn([f"{output}: leaves out {counted(len(others), 'other file')}: {named}"])
    if options["progress"]:
        what = counted(done.count, "scene" if done.psnr_db is None else "image")
        quality = ("rounded" if lossy else "exact") if done.psnr_db is None else f"{done.psnr_db:.1f} dB"
        print(f"{what} in {done.path}: {done.size:,} bytes, {quality}")
    refuse_unreadable(done.unreadable, done.path)


@app.command()
@including(engine, network, _local_job)
def decompress(
    source: Annotated[Path, typer.Argument(metavar="FILE.sfg")],
    output: Annotated[Path | None, typer.Option("-o", "--output", help="An image, a .json file or a folder.")] = None,
    name: Annotated[str | None, typer.Option(help="Only the image of this name.")] = None,
    index: Annotated[int | None, typer.Option(help="Only this image or scene, from 0.")] = None,
    listing: Annotated[bool, typer.Option("--list", help="Print what the file holds, and write nothing.")] = False,
    size: Size = None,
    **options: Any,
) -> None:
    """Give back the image, the scene file or the folder in an .sfg file."""
    if listing == (output is not None):
        raise SceneforgeError("give either -o OUTPUT or --list")
    if output is None:
        archive = sceneforge.open_archive(source)
        for number, stored in enumerate(archive.names):
            shown = stored if stored and stored.isprintable() else ascii(stored or "")
            print(number, "scene" if archive.has_graph(number) else "picture", shown, sep="\t")
        return
    from sceneforge.datasets.framing import parse_size

    done = sceneforge.decompress(source, output, name=name, index=index, size=parse_size("--size", size), **options)
    warn([f"{stored}: is stored as an ordinary picture, so it has no scene" for stored in done.without_scene])
    if options["progress"]:
        print(f"{counted(done.count, done.unit)} in {done.path}")


@evaluate.command("codec")
@including(_threshold, parser, measuring)
def evaluate_codec(
    images: Images,
    output: Annotated[Path | None, typer.Option("-o", "--output", help="The plot: .png, .svg or .pdf.")] = None,
    overwrite: Overwrite = False,
    workers: Workers = None,
    **options: Any,
) -> None:
    """Measure size and PSNR beside JPEG, WebP and AVIF, and plot rate against distortion."""
    from sceneforge.plots.rate_distortion import plot_rate_distortion, require_plot_name

    if output:
        require_plot_name(output, overwrite)
    as_json = options.pop("as_json")
    print_report(report := sceneforge.evaluate_codec(images, workers=workers, **options), as_json)
    if output:
        plot_rate_distortion(report.curves, output, title=counted(report.images, "image"), overwrite=overwrite)
