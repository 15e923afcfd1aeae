"""How much work the tracer spends on each effect."""

import math

from msgspec import Struct
from msgspec.structs import replace

from sceneforge.errors import SceneforgeError, unknown

MAX_SAMPLES = 256
_REFERENCE_FOCAL_PX = 525


class Quality(Struct, frozen=True):
    """Sample counts, and the resolution of the light cache for a 480x320 CLEVR view. Other views scale it."""

    pixel_samples: int  # Camera rays for a pixel near an object; a multiple of 4.
    shadow_samples: int  # Points on each lamp, for a pixel in its penumbra.
    ground_texels: int  # The side of the map of the ground's indirect light. Its direct light is twice as fine.
    ground_rays: int  # Rays that gather the indirect light of one ground texel.
    object_texels: int  # The side of each of the six maps round a large object.
    object_rays: int  # Rays that gather one object texel's diffuse light, and as many for each broad gloss.
    bounces: int  # Rounds of gathering, and one less than the length of a chain of mirrors.

    def __post_init__(self) -> None:
        if self.pixel_samples % 4 or not all(0 < n <= MAX_SAMPLES for n in (self.pixel_samples, self.shadow_samples)):
            raise SceneforgeError(f"pixel samples are a multiple of 4; they and shadow samples are 1 to {MAX_SAMPLES}")
        if min(self.ground_texels, self.ground_rays, self.object_texels, self.object_rays, self.bounces) < 1:
            raise SceneforgeError("every count of a quality must be at least 1")


QUALITIES = {
    "draft": Quality(4, 8, 32, 48, 8, 16, 1),
    "default": Quality(16, 16, 64, 128, 12, 48, 2),
    "best": Quality(64, 96, 144, 384, 24, 192, 3),
}


def resolve_quality(quality: str | Quality, focal_px: float) -> Quality:
    """The counts for one camera. Work follows how large things look, so a crop gets the same as the whole image."""
    if not isinstance(quality, Quality):
        if quality not in QUALITIES:
            raise unknown("quality", quality, QUALITIES)
        quality = QUALITIES[quality]
    detail = math.sqrt(min(4.0, max(0.16, focal_px / _REFERENCE_FOCAL_PX)))
    more = max(detail, 1) ** 2
    return replace(
        quality,
        shadow_samples=min(round(quality.shadow_samples * more), MAX_SAMPLES),
        ground_texels=math.ceil(quality.ground_texels * detail - 1e-6),
        ground_rays=round(quality.ground_rays * max(detail, 1)),
        object_texels=math.ceil(quality.object_texels * detail - 1e-6),
        object_rays=round(quality.object_rays * more),
    )
