"""Draw the refiner's two figures: scenes from a grammar, and the paper's random boxes that no grammar placed.

python scripts/refiner_figures.py FOLDER [--grammar GRAMMAR] [--weights RUN]
"""

import argparse
import math
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from PIL import Image

from sceneforge.grammar import Sampler, load_grammar
from sceneforge.plots.sheets import contact_sheet
from sceneforge.refiner import instance_map_picture, refine
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import trace


def scattered(graph: ParseGraph, rng: np.random.Generator) -> ParseGraph:
    """The same objects at random pixels and heights, with no regard for the ground or for each other."""
    objects = []
    for item in graph.objects:
        column, row = rng.uniform(0.25, 0.75, 2) * graph.camera.size
        position = graph.camera.unproject(column, row, rng.uniform(0.3, 2))
        objects.append(replace(item, position=position, yaw_rad=rng.uniform(0, math.tau)))
    return replace(graph, objects=tuple(objects))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--grammar", default="clevr")
    parser.add_argument("--weights", type=Path)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    graphs = Sampler(load_grammar(options.grammar), seed=0, split="figure").scenes(0, 40)
    graphs = sorted(graphs, key=lambda graph: abs(len(graph.objects) - 8))[:3]
    views = {"instance map": instance_map_picture, "refiner": partial(refine, weights=options.weights), "tracer": trace}
    options.folder.mkdir(parents=True, exist_ok=True)
    figures = {
        "refiner.jpg": (graphs, list(views)),
        "refiner-random-boxes.jpg": ([scattered(graph, rng) for graph in graphs], ["instance map", "refiner"]),
    }
    for name, (scenes, rows) in figures.items():
        images = [views[row](graph) for row in rows for graph in scenes]
        sheet = contact_sheet(images, [row for row in rows for _ in scenes], len(scenes))
        Image.fromarray(sheet).save(options.folder / name, quality=90, subsampling="4:4:4")


if __name__ == "__main__":
    main()
