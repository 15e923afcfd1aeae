"""The entry point: finds the commands, and turns a user's mistake into one line and exit status 2."""

import atexit
import gc
import importlib
import pkgutil
import sys
from typing import Any

import typer

from sceneforge.cli import commands
from sceneforge.cli.app import app
from sceneforge.errors import SceneforgeError

_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it.
_ORDER = "generate sample render show export learn score parse edit paint compress decompress serve"  # In the help.


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # Or Python's last search for cycles takes a fifth of a short command.
    for module in pkgutil.iter_modules(commands.__path__):
        importlib.import_module(f"{commands.__name__}.{module.name}")
    app.registered_commands.sort(key=lambda command: _ORDER.find(getattr(command.callback, "__name__", "")))
    try:
        sys.exit(app(arguments, prog_name="sceneforge", standalone_mode=False) or 0)
    except _UsageError as error:
        if type(error).__name__ == "NoArgsIsHelpError":  # Typer has printed the help.
            sys.exit(2)
        command = error.ctx.command_path if error.ctx else "sceneforge"
        _fail(f"{error.format_message().rstrip('.')} (see `{command} --help`)")
    except MemoryError:
        _fail("out of memory; try a smaller size or fewer --workers")
    except SceneforgeError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str) -> None:
    print(f"sceneforge: {message}", file=sys.stderr)
    sys.exit(2)
