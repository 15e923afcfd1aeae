"""The one exception for a user's mistake, and the mistakes that every part can meet."""

import inspect
import re
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

_Function = TypeVar("_Function", bound=Callable[..., Any])
_HINTS = {"ParseGraph": "take one scene, as in read_scenes(path)[0]", "ndarray": "read_image reads a file"}


class SceneforgeError(ValueError):
    """Bad input, told in one line that names the file, the place and the cause."""


def unknown(kind: str, word: object, known: Iterable[str]) -> SceneforgeError:
    """The error for a `word` that is not among the `known` ones, with the likely intention."""
    choices = list(known)
    close = get_close_matches(str(word), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return SceneforgeError(f"unknown {kind} {word!r}; {hint}")


def public(function: _Function) -> _Function:
    """A function as users call it: None for an option means its default, and an argument of a wrong kind is named.

    The annotations are consulted only after a call has failed, so whatever behaves like the right kind is welcome.
    """
    signature = inspect.signature(function)
    options = {name for name, p in signature.parameters.items() if p.default is not p.empty and p.default is not True}

    @wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        keywords = {name: value for name, value in keywords.items() if value is not None or name not in options}
        try:
            return function(*args, **keywords)
        except (TypeError, AttributeError, LookupError, ValueError) as error:
            if not isinstance(error, SceneforgeError) and (cause := _wrong_kind(function, args, keywords)):
                raise SceneforgeError(f"{function.__qualname__.removesuffix('.__init__')}: {cause}") from error
            raise

    return cast(_Function, call)


def _wrong_kind(function: Callable[..., Any], args: tuple[Any, ...], keywords: Mapping[str, Any]) -> str | None:
    package = sys.modules["sceneforge"]  # Its classes may be imported for type checkers only.
    named = set(re.findall(r"\w+", str(function.__annotations__))) & set(package.__all__)
    hints = get_type_hints(function, localns={name: getattr(package, name) for name in named if name[0].isupper()})
    for name, value in {**dict(zip(inspect.signature(function).parameters, args, strict=False)), **keywords}.items():
        if not _fits(value, hints.get(name, Any)):
            wanted = list(dict.fromkeys(map(_kind_name, _choices(hints[name]))))
            inner = f" of {type(value[0]).__name__}" if isinstance(value, list | tuple) and value else ""
            hint = f"; {_HINTS[wanted[0]]}" if wanted[0] in _HINTS else ""
            return f"`{name}` takes {' or '.join(wanted)}, not {_kind_name(type(value))}{inner}{hint}"
    return None


def _choices(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _kind_name(hint: Any) -> str:
    if get_origin(hint) is Iterable:
        return f"list of {_kind_name(_choices(get_args(hint)[0])[0])}"
    return "None" if hint is NoneType else getattr(hint, "__name__", str(hint)).replace("NDArray", "ndarray")


def _fits(value: object, hint: Any) -> bool:
    if len(choices := _choices(hint)) > 1:
        return any(_fits(value, choice) for choice in choices)
    kind = {int: Integral, float: Real}.get(hint) or get_origin(hint) or hint
    if kind is Any or not isinstance(kind, type):
        return True
    if kind.__module__.startswith("sceneforge") and getattr(kind, "_is_protocol", False):
        return all(hasattr(value, name) for name in vars(kind) if name[0] != "_")
    if isinstance(value, Collection) and issubclass(kind, Iterable) and len(get_args(hint)) == 1:
        return isinstance(value, kind) and all(_fits(item, get_args(hint)[0]) for item in value)
    return isinstance(value, kind)
