"""The entry point: finds the commands, and turns a user's mistake into one line and exit status 2."""

import importlib
import pkgutil
import sys

from sceneforge.cli import commands
from sceneforge.cli.app import app
from sceneforge.errors import SceneforgeError


def main(arguments: list[str] | None = None) -> None:
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    try:
        app(arguments, prog_name="sceneforge")
    except SceneforgeError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    print(f"sceneforge: {message}", file=sys.stderr)
    sys.exit(2)
