"""The words that describe an object, and what each one means."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta

from sceneforge.errors import SceneforgeError, unknown
from sceneforge.scene.values import MAX_COORDINATE, Fraction, Value

ATTRIBUTES = ("size", "color", "material", "shape")

Channel = Annotated[int, Meta(ge=0, le=255)]
Ior = Annotated[float, Meta(ge=1, le=5)]


class Shape(Value, frozen=True):
    """A solid that fills the cube [-1, 1]^3 before it is scaled. `rounding` is the radius of its edges."""

    solid: Literal["box", "cylinder", "ellipsoid"]
    rounding: Annotated[float, Meta(ge=0, le=0.7)] = 0.0


class Material(Value, frozen=True):
    """A diffuse or metallic base in the object's colour under a clear coat. Roughness is GGX's alpha."""

    metallic: Fraction = 0.0
    roughness: Fraction = 0.01
    haze: Fraction = 0.0  # The share of the metal's reflection that is in a second, broader lobe.
    haze_roughness: Fraction = 0.2
    anisotropy: Annotated[float, Meta(ge=-0.9, le=0.9)] = 0.0
    coat_ior: Ior = 1.0  # 1 is no coat.
    coat_roughness: Fraction = 0.2
    sheen_ior: Ior = 1.0  # 1 is no sheen.


class Vocabulary(Value, frozen=True):
    """Each attribute's words, in a fixed order. A colour over 255 is linear albedo; a size is half an extent."""

    sizes: Mapping[str, float | tuple[float, float, float]]  # msgspec misreads bounds in such a union.
    colors: Mapping[str, tuple[Channel, Channel, Channel]]
    materials: Mapping[str, Material]
    shapes: Mapping[str, Shape]

    def __post_init__(self) -> None:
        super().__post_init__()
        for size in self.sizes:
            if not all(0 < half <= MAX_COORDINATE for half in self.half_extents(size)):
                raise SceneforgeError(f"size {size!r} must be above 0 and at most {MAX_COORDINATE:g}")

    def words(self, attribute: str) -> tuple[str, ...]:
        """The words for one of `ATTRIBUTES`."""
        return tuple(getattr(self, f"{attribute}s"))

    def require(self, attribute: str, word: str) -> None:
        """Refuse a word that this vocabulary does not have."""
        if word not in getattr(self, f"{attribute}s"):
            raise unknown(attribute, word, self.words(attribute))

    def half_extents(self, size: str) -> tuple[float, float, float]:
        """Half of an object's extent along each of its own axes."""
        half = self.sizes[size]
        return half if isinstance(half, tuple) else (half, half, half)
