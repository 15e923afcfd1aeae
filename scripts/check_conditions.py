"""Conditional samples against plain rejection, the mixing of the default chains, and a held-out combination."""

import time
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sceneforge.grammar import Grammar, Sampler, diagnose, load_grammar
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.phrases import parse_conditions
from sceneforge.scene.selection import satisfies

KINDS = ("red cube", "blue sphere", "green cylinder", "yellow cube", "purple sphere", "cyan cylinder")
CASES = {
    "clevr": (
        ["red cube left of sphere"],
        ["3 red objects", "no metal sphere"],
        ["cube left of sphere", "sphere left of cylinder", "red object behind blue object"],
        ["large cube near small sphere", "leftmost object is a cylinder"],
        ["at least 6 objects", "no object near object"],
        ["large object far from large object by 5.5"],
    ),
    "towers": (["red object on cube", "2 towers"],),
}
POOL, SECONDS, MOST_SAMPLES = 60_000, 4, 3000


def statistics(scenes: Sequence[ParseGraph]) -> NDArray[np.float64]:
    """For each scene: the number of objects and of each kind, and where each shape lies along both directions."""
    rows = []
    for graph in scenes:
        labels, (x, y) = " ".join(item.label for item in graph.objects).split(), graph.right_xy
        row = [len(graph.objects), *map(labels.count, ("large", "red", "blue", "metal", "cube", "sphere", "cylinder"))]
        for shape in ("cube", "sphere", "cylinder"):
            places = [item.position for item in graph.objects if item.shape == shape]
            row += [sum(p[0] * x + p[1] * y for p in places), sum(p[0] * y - p[1] * x for p in places)]
        rows.append([*row, sum(item.position[0] ** 2 + item.position[1] ** 2 for item in graph.objects)])
    return np.array(rows)


def rejected(grammar: Grammar, pool: Sequence[ParseGraph], where: Sequence[str]) -> list[ParseGraph]:
    conditions = [c for text in where for c in parse_conditions(text, grammar.vocabulary, grammar.rules)]
    return [graph for graph in pool if all(satisfies(graph, condition) for condition in conditions)]


def drawn(sampler: Sampler) -> list[ParseGraph]:
    scenes, stop = [], time.perf_counter() + SECONDS
    while len(scenes) < MOST_SAMPLES and time.perf_counter() < stop:
        scenes += sampler.scenes(len(scenes), len(scenes) + 200)
    return scenes


def main() -> None:
    print("| Conditions | Kept by rejection | Method | Samples | Largest difference, in SDs | Largest z |")
    print("|---|--:|---|--:|--:|--:|")
    for name, cases in CASES.items():
        grammar = load_grammar(name)
        pool = Sampler(grammar, seed=1).scenes(0, POOL)
        for where in cases:
            truth = statistics(rejected(grammar, pool, where))
            for method in ("auto", "chain"):
                ours = statistics(drawn(Sampler(grammar, seed=2, where=where, method=method)))
                shift = abs(ours.mean(axis=0) - truth.mean(axis=0)) / np.maximum(truth.std(axis=0), 1e-9)
                z = shift.max() / np.sqrt(1 / len(ours) + 1 / len(truth))
                case = f"`{name}`: {'; '.join(where)} | {len(truth):,}"
                print(f"| {case} | {method} | {len(ours):,} | {shift.max():.3f} | {z:.1f} |", flush=True)

    clevr = load_grammar("clevr")
    samplers = {f"`{name}`": Sampler(load_grammar(name), seed=0) for name in ("clevr", "towers", "table-setting")}
    samplers["`clevr` where 10 objects"] = Sampler(clevr, seed=0, where=["10 objects"])
    chain = ["10 objects", *(f"{a} left of {b}" for a, b in pairwise(KINDS))]
    samplers["`clevr` where 10 objects, five chained relations"] = Sampler(clevr, seed=0, where=chain)
    samplers["`clevr` like 32 scenes"] = Sampler(clevr, seed=0, like=samplers["`clevr`"].scenes(0, 32))
    print("\n| Chain | Sweeps | Worst R-hat | Fewest effective draws in one chain |\n|---|--:|--:|--:|")
    for name, sampler in samplers.items():
        found = diagnose(sampler, scenes=32)
        print(
            f"| {name} | {found.sweeps} | {np.nanmax(found.r_hat):.3f} | {np.nanmin(found.effective_draws):.1f} |",
            flush=True,
        )

    sampler, seen = Sampler(clevr, seed=0, where=["no red cube left of sphere", "no large metal cylinder"]), 0
    for start in range(0, 100_000, 10_000):
        for graph in sampler.scenes(start, start + 10_000):
            x, y = graph.right_xy
            along = [(item, item.position[0] * x + item.position[1] * y) for item in graph.objects]
            cubes = [place for item, place in along if (item.color, item.shape) == ("red", "cube")]
            seen += any(item.shape == "sphere" and place - cube > 0.2 for cube in cubes for item, place in along)
            seen += any(
                (item.size, item.material, item.shape) == ("large", "metal", "cylinder") for item in graph.objects
            )
    print(f"\nExcluded combinations in 100,000 scenes: {seen}")


if __name__ == "__main__":
    main()
