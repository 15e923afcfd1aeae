"""Users' own energy terms."""

import hashlib
import math
from collections.abc import Callable
from functools import cache
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from sceneforge.errors import SceneforgeError

MAX_TERMS = 16


class Term(NamedTuple):
    """A weighted function from a scene's objects to a number, in the subset of Python that Numba compiles.

    Its argument is a record array with the fields x, y, z, yaw, hx, hy and hz; size, color, material and shape, as
    places in the vocabulary; and support, an index into the array or -1 for the ground.
    """

    name: str
    weight: float
    function: Any  # A Numba dispatcher: unlike a plain function, it reaches a worker process by value.
    digest: str

    @classmethod
    def of(cls, name: str, function: Callable[[Any], float], weight: float) -> "Term":
        from numba import njit

        if not math.isfinite(weight):
            raise SceneforgeError(f"the weight of the energy term {name!r} must be a finite number")
        plain = getattr(function, "py_func", function)
        term = cls(name, float(weight), njit(error_model="numpy")(plain), _digest(plain))
        term.address()
        return term

    def address(self) -> int:
        """Where the chain calls the term: a C function of the objects' address and number."""
        from numba.core.errors import NumbaError

        try:
            return int(_callback(self.function).address)
        except KeyError as error:
            raise SceneforgeError(f"Numba cannot compile the energy term {self.name!r}: no field {error}") from error
        except NumbaError as error:
            cause = next((line for line in str(error).splitlines() if line and "pipeline" not in line), "")
            raise SceneforgeError(f"Numba cannot compile the energy term {self.name!r}: {cause}") from error


@cache
def _callback(function: Any) -> Any:
    from numba import carray, cfunc

    from sceneforge.grammar.records import USER_ITEM

    @cfunc("float64(voidptr, intp)")
    def call(address: Any, count: int) -> float:
        return float(function(carray(address, count, USER_ITEM)))

    return call


def _digest(value: Any, seen: tuple[Any, ...] = ()) -> str:
    """A hash of a function's code, and of the constants and functions that it uses."""
    value = getattr(value, "py_func", value)
    parts: Any = getattr(value, "__name__", "")
    if isinstance(value, CodeType):
        parts = value.co_code, value.co_names, [_digest(constant) for constant in value.co_consts]
    elif hasattr(value, "__code__") and value not in seen:
        used = [value.__globals__.get(name) for name in value.__code__.co_names]
        used += [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [_digest(part, (*seen, value)) for part in (value.__code__, value.__defaults__, *used)]
    elif isinstance(value, np.ndarray):
        parts = value.shape, value.tobytes()
    elif isinstance(value, int | float | str | tuple | np.generic):
        parts = value
    return hashlib.sha256(repr(parts).encode()).hexdigest()
