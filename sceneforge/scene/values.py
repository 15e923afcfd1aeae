"""Field types shared by the scene's values. msgspec enforces the bounds wherever a file is read."""

from collections.abc import Mapping
from typing import Annotated

from frozendict import frozendict
from msgspec import Meta, Struct
from msgspec.structs import force_setattr

MAX_OBJECTS = 1000
MAX_IMAGE_SIDE = 8192
MAX_COORDINATE = 1e4

Coordinate = Annotated[float, Meta(ge=-MAX_COORDINATE, le=MAX_COORDINATE)]
Length = Annotated[float, Meta(gt=0, le=MAX_COORDINATE)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Side = Annotated[int, Meta(ge=1, le=MAX_IMAGE_SIDE)]

Point = tuple[Coordinate, Coordinate, Coordinate]
Tint = tuple[Fraction, Fraction, Fraction]


class Value(Struct, frozen=True, forbid_unknown_fields=True):
    """A hashable value whose mappings are frozen too."""

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            if isinstance(field := getattr(self, name), Mapping):
                force_setattr(self, name, frozendict(field))
