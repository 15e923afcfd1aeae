"""The command groups that the modules in `commands` add to, and the options that they share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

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
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print nothing but errors.")]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Start = Annotated[str | None, typer.Option(help="Weights to go on from, or `shipped`.")]
Grammar = Annotated[str, typer.Argument(metavar="GRAMMAR", help="A bundled grammar's name, or a YAML file.")]
Scenes = Annotated[Path, typer.Argument(metavar="SCENES", help="A scene file, or a folder of them.")]
Images = Annotated[list[Path], typer.Argument(metavar="IMAGES...", help="Image files or folders.")]
Where = Annotated[
    list[str] | None, typer.Option(metavar="PHRASE", help='A condition, such as "red cube left of sphere". Repeatable.')
]
Pairs = Annotated[
    str | None,
    typer.Option(
        metavar="KINDS",
        help="Make counterfactual pairs with random edits: all, or any of add, remove, size, color, material, shape, "
        "move, rotate, swap, camera, lamp, none.",
    ),
]
Size = Annotated[str | None, typer.Option(metavar="WxH", help="Image size. The horizontal field of view stays.")]
Split = Annotated[str | None, typer.Option(help="Which split of a data set that has several.")]
Workers = Annotated[int | None, typer.Option(help="How many cores to use. Default: all.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")]


def including(*groups: Callable[..., None]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the parameters of `groups`. It gets them as `**options`, with `progress` in place of `quiet`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**options: Any) -> None:
            if "quiet" in options:
                options["progress"] = not options.pop("quiet")
            command(**options)

        found = (p for function in (command, *groups) for p in inspect.signature(function).parameters.values())
        named = [p.replace(kind=p.KEYWORD_ONLY) for p in found if p.kind != p.VAR_KEYWORD]
        run.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
        run.__annotations__ = {p.name: p.annotation for p in named}
        return run

    return decorate


# Groups of options, for `including`.


def network(weights: Weights = None, device: Device = None) -> None: ...


def parser(
    grammar: Annotated[
        str | None, typer.Option(help="The scenes' look, camera and rules. Default: the weights'.")
    ] = None,
    weights: Weights = None,
    device: Device = None,
) -> None: ...


def engine(
    engine: Annotated[str, typer.Option(help="What draws the images: trace or refiner.")] = "trace",
    quality: Annotated[str, typer.Option(help="The tracer's: draft, default or best.")] = "default",
) -> None: ...


def job(
    workers: Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler, or its .json file.")
    ] = None,
    overwrite: Overwrite = False,
    quiet: Quiet = False,
) -> None: ...


def measuring(
    n: Annotated[int | None, typer.Option("-n", help="Only the first so many images.")] = None,
    as_json: AsJson = False,
    quiet: Quiet = False,
) -> None: ...
