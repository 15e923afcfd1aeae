"""A physically based renderer for analytic shapes. It draws no random numbers, so a scene always gives one image."""

from sceneforge.tracer.quality import QUALITIES, Quality
from sceneforge.tracer.render import radiance, to_srgb, trace
from sceneforge.tracer.truth import ground_truth

__all__ = ["QUALITIES", "Quality", "ground_truth", "radiance", "to_srgb", "trace"]
