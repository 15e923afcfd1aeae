"""Can boosted trees tell samples from real CLEVR layouts, and does a learned grammar prefer real scenes?

The even scenes of the file are for tuning and learning, and the odd ones for judging.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_score

from sceneforge.formats import read_scenes
from sceneforge.grammar import Grammar, Sampler, learn_grammar, load_grammar, parse_grammar, score_scenes
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES

SAMPLES = 3000


def features(graph: ParseGraph) -> NDArray[np.float64]:
    """The count, each word's share, and summaries of positions and of nearest neighbours' distances and offsets."""
    objects, (x, y) = graph.objects, graph.right_xy
    shares = [
        np.mean([getattr(o, a) == word for o in objects]) for a in ATTRIBUTES for word in graph.vocabulary.words(a)
    ]
    places, halves = np.array([o.position[:2] for o in objects]), np.array([o.half_extents[0] for o in objects])
    offsets, apart = places[:, None] - places, np.diag(np.full(len(objects), np.inf))
    distances = np.linalg.norm(offsets, axis=2) + apart
    nearest = (
        distances,
        distances - halves - halves[:, None],
        abs(offsets @ (x, y)) + apart,
        abs(offsets @ (y, -x)) + apart,
    )
    series = [*places.T, np.linalg.norm(places, axis=1), *(table.min(axis=1) for table in nearest)]
    return np.array([len(objects), *shares, *(f(v) for v in series for f in (np.min, np.mean, np.max, np.std))])


def judge(real: Sequence[ParseGraph], grammar: Grammar) -> float:
    """The mean AUC over five folds."""
    table = np.array([features(graph) for graph in (*real, *Sampler(grammar, seed=0).scenes(0, SAMPLES))])
    trees = HistGradientBoostingClassifier(max_depth=4, learning_rate=0.05, class_weight="balanced", random_state=0)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    return float(cross_val_score(trees, table, np.arange(len(table)) < len(real), cv=folds, scoring="roc_auc").mean())


def random_boxes(graph: ParseGraph, rng: np.random.Generator, in_image: bool) -> ParseGraph:
    """The same objects, on the ground: at random pixels, as in the paper's ablation, or anywhere in CLEVR's region."""
    objects = []
    for item in graph.objects:
        z = item.position[2]
        pixel = rng.random(2) * graph.camera.size
        objects.append(
            replace(item, position=graph.camera.unproject(*pixel, z) if in_image else (*rng.uniform(-3, 3, 2), z))
        )
    return replace(graph, objects=tuple(objects))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("layouts", type=Path, help="a file of real CLEVR scenes")
    scenes = read_scenes(parser.parse_args().layouts).scenes
    held_out, learned, rng = scenes[1::2], learn_grammar(scenes[::2]), np.random.default_rng(0)
    no_margin = parse_grammar("extends: clevr\nrequire: {margin: 0}")
    print("| Told from real scenes | By | AUC |\n|---|---|--:|")
    for name, grammar in (
        ("`clevr`", load_grammar("clevr")),
        ("the learned grammar", learned),
        ("`clevr` with no margin", no_margin),
    ):
        print(f"| Samples of {name} | boosted trees | {judge(held_out, grammar):.3f} |", flush=True)
    for name, in_image in (("Random boxes in the image", True), ("Random places in the region", False)):
        both = [*held_out, *(random_boxes(graph, rng, in_image) for graph in held_out)]
        scores = np.maximum([score.log_probability for score in score_scenes(learned, both)], -1e9)
        auc = roc_auc_score(np.arange(len(both)) < len(held_out), scores)
        print(f"| {name} | the learned grammar's score | {auc:.3f} |")


if __name__ == "__main__":
    main()
