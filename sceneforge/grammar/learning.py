"""Learning a grammar from scenes."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import msgspec
import numpy as np
from frozendict import frozendict

from sceneforge.errors import SceneforgeError, public
from sceneforge.grammar.audit import extremes_of
from sceneforge.grammar.binding import batch_of, bind, lens
from sceneforge.grammar.contrastive import MOST_WEIGHT, Tick, fit_energy
from sceneforge.grammar.counting import counted_rules
from sceneforge.grammar.inference import attribute_log_probability
from sceneforge.grammar.loading import load_grammar, parse_grammar
from sceneforge.grammar.model import Choice, Energy, Grammar, Requirements, Rule, Stated
from sceneforge.grammar.records import Table
from sceneforge.grammar.scoring import score_scenes, stacked_unasked, with_derivation
from sceneforge.grammar.tables import tables_of
from sceneforge.scene.camera import Camera
from sceneforge.scene.footprints import TOUCH, supports
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.values import MAX_COORDINATE

# Probabilities are counted in all scenes. The layout's few numbers need no more than this many, evenly spread.
_LAYOUT_SCENES, _REQUIREMENT_SCENES, _GROUPED_SCENES = 4000, 10_000, 10_000
_EM_SCENES, _EM_ROUNDS = 1000, 2
_MOST_PIXELS = 1000
_Each = TypeVar("_Each")


@public
def learn_grammar(
    scenes: Sequence[ParseGraph], structure: Grammar | None = None, name: str = "learned", tick: Tick | None = None
) -> Grammar:
    """Fit probabilities, camera, lamps, location density and energy weights.

    A `structure` keeps its rules, vocabulary and requirements. Without one, the scene is a number of objects, or of
    piles if some stand on others, and the requirements are the tightest that the scenes are likely to meet.
    """
    if not len(scenes):
        raise SceneforgeError("there are no scenes to learn from")
    grammar = replace(structure or _blank(scenes), name=name)
    explained = _explained(grammar, scenes, own_structure=structure is not None)
    grammar = replace(grammar, rules=counted_rules(tables_of(grammar), explained))
    common = Counter(map(lens, scenes)).most_common(1)[0][0]
    viewed = [graph for graph in explained if lens(graph) == common] or explained
    grammar = _with_lamps(_with_camera(grammar, viewed), scenes)
    if structure is None:
        grammar = replace(grammar, require=_requirements(grammar, _spread(explained, _REQUIREMENT_SCENES)))
    grammar = fit_energy(grammar, _spread(viewed, _LAYOUT_SCENES), tick)
    return replace(parse_grammar(grammar.to_yaml(), name), terms=grammar.terms)


def _spread(scenes: Sequence[_Each], most: int) -> list[_Each]:
    return [scenes[k] for k in np.linspace(0, len(scenes) - 1, min(most, len(scenes))).round().astype(int).tolist()]


def _blank(scenes: Sequence[ParseGraph]) -> Grammar:
    """A structure that can give the scenes, with nothing fitted."""
    first, clevr, height, offset, rest = scenes[0], load_grammar("clevr"), 1, 0.0, True
    piles, load = 0, 1  # The most objects on the ground, and on one support.
    for number, graph in enumerate(scenes):
        below: dict[int, int] = {}
        if graph.vocabulary is not first.vocabulary and graph.vocabulary != first.vocabulary:
            raise SceneforgeError(f"scene {number} has another vocabulary than scene 0; one grammar cannot have both")
        if raised := [item for item in graph.objects if item.position[2] - item.half_extents[2] > TOUCH]:
            below, places = supports(graph), {item.id: item.position[:2] for item in graph.objects}
            rest &= len(below) == len(raised)
            load = max([load, *Counter(below.values()).values()])
            for top in below:
                offset, level = max(offset, math.dist(places[top], places[below[top]])), 1
                while top in below:
                    top, level = below[top], level + 1
                height = max(height, level)
        piles = max(piles, len(graph.objects) - len(below))
    counts = dict.fromkeys(map(str, range(piles + 1)), 1.0)
    rules = {"scene": Rule("repeat", ("pile" if height > 1 else "item",), weights=counts), "item": Rule("object")}
    if height > 1:
        flat = {word: 1.0 for word, shape in first.vocabulary.shapes.items() if shape.solid != "ellipsoid"}
        stands = (Stated(1, "on", 0, math.ceil(offset * 100 + 0.5) / 100),)
        rules["pile"] = Rule("or", ("item", "stack"), weights={"item": 1.0, "stack": 1.0}, depth=height)
        rules["stack"] = Rule("and", ("base", "piles" if load > 1 else "pile"), ("base", "top"), relations=stands)
        if load > 1:
            rules["piles"] = Rule("repeat", ("pile",), weights=dict.fromkeys(map(str, range(1, load + 1)), 1.0))
        rules["base"] = Rule("object", attributes={"shape": Choice({"": frozendict(flat)})})
    return replace(
        clevr,
        rules=frozendict(rules),
        vocabulary=first.vocabulary,
        look=first.look,
        camera=first.camera,
        lamp_jitter=clevr.lamp_jitter if first.look == clevr.look else frozendict(),  # CLEVR records no lamps.
        density=(),
        energy=Energy(MOST_WEIGHT, 1.0, MOST_WEIGHT if rest else 5.0),
        require=Requirements(rest=rest),
    )


def _explained(grammar: Grammar, scenes: Sequence[ParseGraph], own_structure: bool) -> list[ParseGraph]:
    """The scenes with derivations. Missing ones are inferred, in turn with the probabilities (hard EM).

    Attributes that no rule gives are refused and, with the user's `own_structure`, so are such stacks.
    """
    tables = tables_of(grammar)

    def fits(graph: ParseGraph) -> bool:
        possible = attribute_log_probability(tables, graph) > -math.inf
        return possible and not (own_structure and stacked_unasked(tables, graph))

    if all(map(fits, scenes)):
        return list(scenes)
    numbers: Sequence[int] = range(len(scenes))
    if any(form.rule.kind in ("and", "or") for form in tables.forms):
        numbers = _spread(numbers, _GROUPED_SCENES)
        for _ in range(_EM_ROUNDS if own_structure else 0):  # Piles can be read in one way only.
            some = [with_derivation(tables, graph) for graph in _spread(scenes, _EM_SCENES)]
            fitted = counted_rules(tables, (g for g in some if attribute_log_probability(tables, g) > -math.inf))
            tables = tables_of(replace(grammar, rules=_softened(grammar, fitted)))
    explained = [with_derivation(tables, scenes[number]) for number in numbers]
    if odd := [k for k, graph in enumerate(explained) if not fits(graph)]:
        cause = next(score_scenes(grammar, [explained[odd[0]]])).violations[-1]
        raise SceneforgeError(
            f"the structure cannot give {len(odd)} of the scenes; in scene {numbers[odd[0]]}, {cause}"
        )
    return explained


def _softened(grammar: Grammar, fitted: Mapping[str, Rule]) -> Mapping[str, Rule]:
    """The fitted branch probabilities, with a little left for each choice that a subset did not show."""
    return frozendict(
        {
            name: msgspec.structs.replace(
                rule, weights=frozendict({key: fitted[name].weights.get(key, 0.0) + 1e-4 for key in rule.weights})
            )
            for name, rule in grammar.rules.items()
        }
    )


def _uniform(points: Sequence[Sequence[float]]) -> tuple[Table, Table]:
    """The centre and half-width of the uniform distribution with these points' mean and variance."""
    return np.mean(points, axis=0), np.std(points, axis=0) * math.sqrt(3)


def _with_camera(grammar: Grammar, scenes: Sequence[ParseGraph]) -> Grammar:
    (position, jitter), first = _uniform([graph.camera.position for graph in scenes]), scenes[0]
    # The scenes' directions are those of the unjittered camera, so they give its bearing exactly.
    right = np.array([*first.right_xy, 0.0])
    aside = (position - first.camera.target) @ right
    if abs(aside) <= jitter.max():
        position -= aside * right
    size = grammar.camera.size if first.camera.focal == grammar.camera.focal else first.camera.size
    camera = Camera(tuple(position.round(5).tolist()), first.camera.target, size, first.camera.focal)
    jitter[2] = min(jitter[2], 0.99 * position[2])  # It stays above the ground.
    return replace(grammar, camera=camera, camera_jitter=tuple(jitter.round(3).tolist()))


def _with_lamps(grammar: Grammar, scenes: Sequence[ParseGraph]) -> Grammar:
    lamps, jitter = dict(grammar.look.lamps), dict(grammar.lamp_jitter)
    for name, lamp in lamps.items():
        if places := [graph.lights[name] for graph in scenes if name in graph.lights]:
            centre, spread = _uniform(places)
            jitter[name] = round(float(spread.mean()), 3)
            if np.abs(centre - lamp.position).max() > 1e-4 + 2.5 * jitter[name] / math.sqrt(len(places)):
                lamps[name] = msgspec.structs.replace(lamp, position=tuple(centre.round(4).tolist()))
    look = msgspec.structs.replace(grammar.look, lamps=frozendict(lamps))
    return replace(grammar, look=look, lamp_jitter=frozendict(jitter))


def _bound_below(values: Table) -> float:
    """A likely lower end of the values' distribution: the roundest number a little below the least of them.

    "A little" is twice as far as the fifth least lies above it, so the bound tightens as the data grow.
    """
    if len(least := np.sort(values)[:5].tolist()) < 5:
        return -math.inf
    rounded = (math.floor((least[0] + 5e-6) * 10**digits) / 10**digits for digits in range(7))
    return next(bound for bound in rounded if bound >= least[0] - 2 * (least[-1] - least[0]) - 1e-5)


def _requirements(grammar: Grammar, scenes: Sequence[ParseGraph]) -> Requirements:
    tables = tables_of(grammar)
    batch = batch_of(tables, scenes, [bind(tables, graph) for graph in scenes])
    used = np.arange(batch.items.shape[1]) < batch.scenes["items"][:, None]
    grounded, found = used & (batch.items["support"] < 0), extremes_of(batch, _MOST_PIXELS)
    region = []
    for axis, default in zip("xy", Requirements().region, strict=True):
        values = batch.items[axis][grounded]
        low, high = _bound_below(values), -_bound_below(-values)
        region.append(
            (low, high)
            if 0 < high - low < math.inf
            else (float(values.min(initial=default[0])), float(values.max(initial=default[1])))
        )
    paired = found["gap"] < MAX_COORDINATE
    gap, margin = (max(_bound_below(found[key][paired]), 0.0) for key in ("gap", "margin"))
    deepest = float(found["overlap"].max())
    return Requirements(
        region=(region[0], region[1]),
        gap=gap,
        margin=margin,
        overlap=math.ceil(deepest * 150) / 100 if deepest > TOUCH else 0.0,
        pixels=int(min(max(_bound_below(found["pixels"]) * 0.9, 1), found["pixels"].min())),
        rest=grammar.require.rest,
    )
