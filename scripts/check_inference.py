"""Inferred relations against exact enumeration, and derivations recovered from noisy positions."""

import time
from itertools import combinations, product

import numpy as np
from msgspec.structs import replace

from sceneforge.grammar import Sampler, infer, load_grammar, parse_grammar, rederive
from sceneforge.scene.defaults import compose
from sceneforge.scene.graph import Derivation, Relation

WEIGHT, SIGMA, SCENES = 20, 0.05, 60


def exact(places: list[float]) -> dict[tuple[int, ...], float]:
    """The probability of each labelling of three pairs as right (0), neither (1) or left (2), by quadrature."""
    grid = np.linspace(-5, 5, 61)
    x = np.meshgrid(*(place + SIGMA * grid for place in places), indexing="ij", sparse=True)
    prior = np.exp(-0.5 * sum(((axis - place) / SIGMA) ** 2 for axis, place in zip(x, places, strict=True)))
    offsets = [x[i] - x[j] for i, j in combinations(range(3), 2)]
    factors = [[np.exp(-WEIGHT * np.maximum(miss, 0)) for miss in (0.2 - d, abs(d) - 0.2, 0.2 + d)] for d in offsets]
    masses = {
        k: (prior * factors[0][k[0]] * factors[1][k[1]] * factors[2][k[2]]).sum() for k in product(range(3), repeat=3)
    }
    return {labels: mass / sum(masses.values()) for labels, mass in masses.items()}


def unordered(tree: Derivation) -> object:
    return tree.rule, tree.role, tree.object_id, frozenset(map(unordered, tree.children))


def main() -> None:
    rng, grammar = np.random.default_rng(0), parse_grammar(f"extends: clevr\nenergy: {{relation: {WEIGHT}}}")
    (x, y), errors, ratios = grammar.camera.right_xy, [], []
    for _ in range(SCENES):
        places = np.cumsum(rng.normal(0.2, 0.06, 3)).tolist()  # Neighbours lie about one margin apart.
        graph = compose(("small red metal cube", (p * x + 2 * k * y, p * y - 2 * k * x)) for k, p in enumerate(places))
        found, truth = infer(grammar, graph, SIGMA), exact(places)
        edges = [(Relation("right", i, j), None, Relation("left", i, j)) for i, j in combinations(range(3), 2)]
        for (pair, options), label in product(enumerate(edges), (0, 2)):
            chance = sum(mass for labels, mass in truth.items() if labels[pair] == label)
            errors.append(abs(found.probabilities.get(options[label], 0.0) - chance))
        best = tuple(next((k for k, edge in enumerate(options) if edge in found.directions), 1) for options in edges)
        ratios.append(truth[best] / max(truth.values()))
    print(f"Probabilities differ from enumeration by {np.mean(errors):.4f} on average and {max(errors):.4f} at most.")
    print(
        f"The MAP is exact in {ratios.count(1)} of {SCENES} scenes, and has at least {min(ratios):.1%} of its mass.\n"
    )

    print("| Grammar | Noise | Scenes | Derivations recovered | ms a scene |\n|---|--:|--:|--:|--:|")
    for name, noise, count in (("towers", 0.03, 1000), ("towers", 0.1, 1000), ("table-setting", 0.03, 100)):
        grammar, hits, start = load_grammar(name), 0, time.process_time()
        for graph in Sampler(grammar, seed=0).scenes(0, count):
            objects = [replace(o, position=tuple(rng.normal(o.position, noise).tolist())) for o in graph.objects]
            noisy = replace(graph, objects=tuple(objects[k] for k in rng.permutation(len(objects))), derivation=None)
            tree = rederive(grammar, noisy, noise).derivation
            hits += tree is not None and graph.derivation is not None and unordered(tree) == unordered(graph.derivation)
        each = (time.process_time() - start) / count * 1e3
        print(f"| `{name}` | {noise} | {count:,} | {hits / count:.1%} | {each:.1f} |")


if __name__ == "__main__":
    main()
