"""Grammar-driven scene synthesis. The public names are listed in `__init__.pyi` and load on first use."""

from types import FunctionType
from typing import Any

import lazy_loader

from sceneforge.errors import public

_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if isinstance(value := _load(name), FunctionType):
        value = public(value)
        value.__module__ = __name__  # Where pickle must look for it.
    globals()[name] = value
    return value
