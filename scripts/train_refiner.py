"""The recipe of the shipped refiner: trace 4,000 scenes once, then train the `slim` preset on them.

    python scripts/train_refiner.py WORK_FOLDER

Three scenes in four are CLEVR's. The others are towers, or are seen from elsewhere, as edited scenes may be.
"""

import argparse
import math
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sceneforge.datasets import render
from sceneforge.grammar import Sampler, load_grammar
from sceneforge.scene.graph import ParseGraph

SEED = 4


def orbited(graph: ParseGraph, rng: np.random.Generator) -> ParseGraph:
    bearing, elevation, distance = rng.normal(-0.72, 0.8), rng.uniform(0.3, 1.1), rng.uniform(8.5, 14)
    level = distance * math.cos(elevation)
    position = level * math.cos(bearing), level * math.sin(bearing), distance * math.sin(elevation)
    return replace(graph, camera=replace(graph.camera, position=position))


def training_scenes() -> list[ParseGraph]:
    clevr = Sampler(load_grammar("clevr"), seed=SEED, split="refiner").scenes(0, 3600)
    towers = Sampler(load_grammar("towers"), seed=SEED, split="refiner").scenes(0, 400)
    rng = np.random.default_rng(SEED)
    graphs = [*clevr[:3000], *(orbited(graph, rng) for graph in clevr[3000:]), *towers]
    return [replace(graph, image_index=i, image_filename=None) for i, graph in enumerate(graphs)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    render(training_scenes(), folder / "data")

    from sceneforge.refiner import train_refiner

    print(train_refiner(folder / "data", folder / "run").weights)


if __name__ == "__main__":
    main()
