"""How surfaces reflect: GGX lobes, Fresnel's law and Ashikhmin's velvet."""

import math

from sceneforge.scene.compiled import device
from sceneforge.scene.lanes import WIDTH, Lanes, Vec, dot, lanes, load, maximum, minimum, sqrt, vec, where
from sceneforge.scene.solids import CENTRE, Floats, triple, unit
from sceneforge.tracer.lighting import SOLID_ANGLE, STRENGTH, TOWARDS, load_vec, soft_cosine
from sceneforge.tracer.stage import (
    ALBEDO,
    COAT,
    COAT_IOR,
    INTENSITY,
    LOBE_ALPHA,
    LOBE_WEIGHT,
    LOBES,
    METALLIC,
    SHEEN_IOR,
    STRETCH,
    Scratch,
    Stage,
)

SHARP = 0.06  # A lobe up to this rough is followed by rays from each pixel; a broader one is cached.
_CORE = 2.5  # The squared width of a highlight's core over its variance.
_VELVET = 1 / 0.6**2


@device
def cross(a: Vec, b: Vec) -> Vec:
    return vec(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)


@device
def reflect(direction: Vec, normal: Vec) -> Vec:
    return direction - normal * (2 * dot(direction, normal))


@device
def tangents(solid: Floats, p: Vec, normal: Vec) -> tuple[Vec, Vec]:
    """The direction of the brushing, which runs round the solid's vertical axis, and the one across it."""
    offset = p - triple(solid, CENTRE)
    across = unit(cross(normal, vec(-offset.y, offset.x + 1e-6, 1e-7)))
    return cross(across, normal), across


@device
def fresnel(cosine: Lanes, ior: float) -> Lanes:
    """The share of unpolarised light that a dielectric reflects."""
    g = sqrt(cosine * cosine + (ior * ior - 1))
    a, b = (g - cosine) / (g + cosine), (cosine * (g + cosine) - 1) / (cosine * (g - cosine) + 1)
    return 0.5 * a * a * (1 + b * b)


@device
def unmasked(cosine: Lanes, alpha: float) -> Lanes:
    """Smith's G1 for GGX."""
    c = maximum(cosine, 0)
    return 2 * c / (c + sqrt(c * c + (1 - c * c) * (alpha * alpha)))


@device
def lobe_alphas(surface: Floats, lobe: int) -> tuple[float, float]:
    """A lobe's roughness along the brushing and across it."""
    alpha = surface[LOBE_ALPHA + lobe]
    return (alpha, alpha) if lobe == COAT else (alpha * surface[STRETCH], alpha / surface[STRETCH])


@device
def lobe_tint(surface: Floats, lobe: int, coat: Lanes) -> Vec:
    """What a lobe passes on, where the coat reflects the share `coat`."""
    if lobe == COAT:
        return vec(coat, coat, coat) * surface[LOBE_WEIGHT + COAT]
    return triple(surface, ALBEDO) * ((1 - coat) * surface[LOBE_WEIGHT + lobe])


@device
def layers(surface: Floats, facing: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The shares of the coat, the sheen and the diffuse base, seen at the cosine `facing`."""
    coat = fresnel(facing, surface[COAT_IOR]) if surface[COAT_IOR] > 1 else lanes(0)
    sheen = fresnel(facing, surface[SHEEN_IOR]) if surface[SHEEN_IOR] > 1 else lanes(0)
    base = (1 - coat) * (1 - lanes(surface[METALLIC]))
    return coat, base * sheen, base * (1 - sheen)


@device
def _velvet(facing: Lanes, lit: Lanes, peak: Lanes, half_angle: Lanes) -> Lanes:
    """Reflectance times cosine. The arguments are the cosines n.v, n.l, n.h and v.h."""
    inverse = 1 / maximum(1 - peak * peak, 1e-4)
    falloff = maximum(1 - peak * peak * inverse * (_VELVET / 8), 0)
    falloff *= falloff
    falloff *= falloff
    masking = minimum(2 * peak * minimum(facing, maximum(lit, 0)) / half_angle, 1)
    return falloff * falloff * inverse * inverse * masking / facing * (_VELVET / (4 * math.pi))


@device
def reflect_lights(
    stage: Stage, scratch: Scratch, surface: Floats, view: Vec, frame: tuple[Vec, Vec, Vec], spread: Vec
) -> Vec:
    """The direct light that leaves a camera hit towards `view`, from the lights in `scratch.incident[0]`.

    `spread` is the covariance (xx, xy, yy) of the normal's slope over the area that one sample stands for. With a
    lamp's own size it widens each lobe, so a highlight thinner than a pixel is neither lost nor speckled. The widened
    lobe is a compact core, plus the share of GGX that keeps the true lobe's tail.
    """
    tangent, bitangent, normal = frame
    facing = maximum(dot(normal, view), 1e-3)
    coat, sheen, diffuse = layers(surface, facing)
    total = vec(0, 0, 0)
    for index in range(stage.light_count):
        incident = scratch.incident[0, index]
        towards, solid_angle = load_vec(incident, TOWARDS), load(incident, SOLID_ANGLE * WIDTH)
        half, lit = unit(towards + view), dot(normal, towards)
        peak, half_angle = maximum(dot(half, normal), 1e-3), maximum(dot(half, view), 1e-3)
        passed = vec(0, 0, 0)
        if surface[METALLIC] < 1:
            base = diffuse * soft_cosine(lit, solid_angle) * (1 / math.pi) + sheen * _velvet(
                facing, lit, peak, half_angle
            )
            passed = triple(surface, ALBEDO) * base
        secant = 1 / peak
        x, y = dot(half, tangent) * secant, dot(half, bitangent) * secant
        # A square lamp's direction has the variance solid_angle / 12, which reflection stretches across its plane.
        u, v = dot(towards - view, tangent) * 0.5, dot(towards - view, bitangent) * 0.5
        blur = (spread + vec(1 - u * u, -u * v, 1 - v * v) * (solid_angle / (48 * half_angle * half_angle))) * _CORE
        scale = secant * secant * secant * secant / facing * (1 / (4 * math.pi))
        for lobe in range(LOBES):
            if surface[LOBE_WEIGHT + lobe] > 0:
                along, across = lobe_alphas(surface, lobe)
                xx, xy, yy = blur.x + along * along, blur.y, blur.z + across * across
                density = 1 / sqrt(maximum(xx * yy - xy * xy, 1e-14))
                q = (x * x * yy - 2 * x * y * xy + y * y * xx) * density * density
                tail, core = density * (along * across), maximum(1 - q * 0.25, 0)
                shape = tail / ((1 + q) * (1 + q)) + (1 - tail) * core * core * core
                alpha = surface[LOBE_ALPHA + lobe]
                masking = unmasked(lit, alpha) * unmasked(facing, alpha) if alpha > SHARP else where(lit > 0, 1, 0)
                passed += lobe_tint(surface, lobe, coat) * (shape * density * scale * masking)
        total += passed * triple(stage.lights[index], INTENSITY) * load(incident, STRENGTH * WIDTH)
    return total


@device
def blurred_highlights(stage: Stage, scratch: Scratch, view: Vec, normal: Vec, alpha: float) -> Vec:
    """One white isotropic lobe's reflection of the lights in `scratch.incident[1]`: enough for a later hit."""
    facing, squared = maximum(dot(normal, view), 1e-3), lanes(alpha * alpha)
    total = vec(0, 0, 0)
    for index in range(stage.light_count):
        incident = scratch.incident[1, index]
        towards = load_vec(incident, TOWARDS)
        lit = dot(normal, towards)
        peak_squared = minimum((lit + facing) * (lit + facing) / (2.0001 + 2 * dot(towards, view)), 1)
        width = 1 + peak_squared * (squared - 1)
        shape = unmasked(lit, alpha) / (width * width)
        total += triple(stage.lights[index], INTENSITY) * (shape * load(incident, STRENGTH * WIDTH))
    return total * (squared * unmasked(facing, alpha) / facing * (1 / (4 * math.pi)))


@device
def visible_facet(view: Vec, along: float, across: float, u: float, cos: float, sin: float) -> Vec:
    """Draw a GGX facet normal as seen from `view`, in the surface's frame (Dupuy and Benyoub, 2023)."""
    v = unit(vec(view.x * along, view.y * across, view.z))
    z = (1 - u) * (1 + v.z) - v.z
    radius = sqrt(maximum(1 - z * z, 0))
    return unit(vec((radius * cos + v.x) * along, (radius * sin + v.y) * across, z + v.z))
