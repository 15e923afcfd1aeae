"""The decorators through which all Numba code is compiled."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from sceneforge.scene import camera
from sceneforge.scene.collector import collector_paused

Function = TypeVar("Function", bound=Callable[..., Any])

# No fast-math: with it, the last bit of a result depends on the order in which a process happened to compile.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """Compile an entry point that Python calls. It releases the GIL, and its machine code is kept on disk."""
    dispatcher = _compile(function, nogil=True, **_OPTIONS)
    dispatcher._cache = _SourceCache(function)
    dispatcher.compile = collector_paused()(dispatcher.compile)
    return cast(Function, dispatcher)


def device(function: Function) -> Function:
    """Compile a function that only compiled code calls. It counts no references, so it cannot allocate arrays."""
    return cast(Function, _compile(function, _nrt=False, no_cpython_wrapper=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """A `device` function that is copied into its callers, because a call would spill every vector register."""
    return cast(Function, _compile(function, _nrt=False, no_cpython_wrapper=True, forceinline=True, **_OPTIONS))


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    """Like `njit`, but without a fresh compilation for each constant that a caller passes."""
    dispatcher: Any = njit(**options)(function)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kwargs: template(tuple(map(types.unliteral, args)), kwargs)
    return dispatcher


class _SourceCache(FunctionCache):
    """Numba's cache watches a kernel's own file only. This one also goes stale when a function that it calls does."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._digest = _source_digest(function.__module__)  # Now, while the files are those that were imported.

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports all of its compiler, SciPy included, which is half of a command's start-up."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            if (found := self._load_overload(signature, context)) is None:
                _announce_compiling()
            return found

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return *super()._index_key(signature, codegen), self._digest


@cache
def _announce_compiling() -> None:
    if sys.stderr and sys.stderr.isatty():
        print("Compiling for this machine, once; it takes up to half a minute.", file=sys.stderr, flush=True)


@cache
def _source_digest(module_name: str) -> str:
    """A hash of the module's source and, transitively, of each of our modules whose functions it imports."""
    names, pending = set(), [module_name]
    while pending:
        if (name := pending.pop()) not in names and name.startswith("sceneforge."):
            names.add(name)
            values = vars(sys.modules[name]).values()
            pending += [v.__name__ if inspect.ismodule(v) else v.__module__ for v in values if _is_code(v)]
    sources = (Path(inspect.getfile(sys.modules[name])).read_bytes() for name in sorted(names))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _is_code(value: object) -> bool:
    return inspect.ismodule(value) or inspect.isfunction(inspect.unwrap(value) if callable(value) else value)


for _plain in (camera.camera_axes, camera._projection_row, camera.projection_rows, camera.project):
    register_jitable(**_OPTIONS)(_plain)
