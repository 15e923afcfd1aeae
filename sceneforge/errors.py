"""The one exception for a user's mistake."""

from collections.abc import Iterable
from difflib import get_close_matches


class SceneforgeError(ValueError):
    """Bad input, told in one line that names the file, the place and the cause."""


def unknown(kind: str, word: object, known: Iterable[str]) -> SceneforgeError:
    """The error for a `word` that is not among the `known` ones, with the likely intention."""
    choices = list(known)
    close = get_close_matches(str(word), choices, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
    return SceneforgeError(f"unknown {kind} {word!r}; {hint}")
