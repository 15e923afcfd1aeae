"""The command groups that the modules in `commands` add to, and the options that they share."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Grammar-driven scene synthesis.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)
train = typer.Typer(help="Train a network.", no_args_is_help=True)
evaluate = typer.Typer(help="Measure a model or the codec.", no_args_is_help=True)
app.add_typer(train, name="train")
app.add_typer(evaluate, name="evaluate")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("sceneforge"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


Output = Annotated[Path, typer.Option("-o", "--output", help="Where to write.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace the output if it exists.")]
Weights = Annotated[Path | None, typer.Option(help="Your own weights instead of the shipped ones.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda or mps. Default: the best present.")]
Grammar = Annotated[str, typer.Argument(metavar="GRAMMAR", help="A bundled grammar's name, or a YAML file.")]
Workers = Annotated[int | None, typer.Option(help="How many cores to use. Default: all.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, or its .json file.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing but errors.")]
Source = Annotated[str, typer.Argument(metavar="SOURCE", help="A grammar, or a data set such as CLEVR's download.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Start = Annotated[str | None, typer.Option(help="Weights to go on from, or `shipped`.")]
Split = Annotated[str | None, typer.Option(help="Which split of a data set that has several.")]
LabelledData = Annotated[Path, typer.Argument(metavar="DATA", help="Images with their true scenes.")]
FirstImages = Annotated[int | None, typer.Option("-n", help="Only the first so many images.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]
