"""How closely the tracer matches real CLEVR images, and Cycles on scenes unlike CLEVR's.

    python scripts/tracer_fidelity.py CLEVR_FOLDER --blender-python PYTHON --assets FOLDER --work FOLDER

CLEVR_FOLDER holds `images/` and `scenes.json`. Without `--blender-python` the rows that need Cycles are left out.
Cycles' images are kept in `--work` and reused, and `comparison.png` there shows real, ours and the difference.
"""

import argparse
import math
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from sceneforge.formats import read_image, read_scenes, write_image, write_scenes
from sceneforge.metrics import psnr
from sceneforge.scene.defaults import compose, default_camera, default_vocabulary
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import ground_truth, radiance, to_srgb, trace

Image = NDArray[np.uint8]
STEP = 0.05


def with_lamps(graph: ParseGraph, coordinates: NDArray[np.float64]) -> ParseGraph:
    positions = map(tuple, coordinates.reshape(-1, 3).tolist())
    return replace(graph, lights=dict(zip(graph.look.lamps, positions, strict=True)))


def fit_lamps(graph: ParseGraph, image: Image) -> ParseGraph:
    """Gauss-Newton on the nine lamp coordinates alone. Glints are far from linear, so their rows count for less."""

    def render(coordinates: NDArray[np.float64], quality: str) -> NDArray[np.float32]:
        return to_srgb(radiance(with_lamps(graph, coordinates), quality, threads=1)).ravel()

    x = np.ravel(list(graph.lamp_positions().values()))
    for _ in range(8):
        base, residual = render(x, "draft"), image.ravel() - render(x, "default")
        jacobian = np.stack([render(x + step, "draft") - base for step in STEP * np.eye(len(x))]) / STEP
        weighted = jacobian / (np.sqrt(1 + (residual / 10) ** 2) * (1 + (abs(jacobian).max(axis=0) / 300) ** 2))
        step = np.linalg.solve(weighted @ jacobian.T + 10 * np.eye(len(x)), weighted @ residual)
        x = x + step.clip(-0.7, 0.7)
        if abs(step).max() < 0.015:
            break
    return with_lamps(graph, x)


def unlike_clevr(index: int) -> ParseGraph:
    """Two stacks and three single objects, from a camera swung round and raised or lowered, under moved lamps."""
    rng, words = np.random.default_rng([7, index]), default_vocabulary().words
    azimuth = -0.716 + rng.choice([-1, 1]) * rng.uniform(0.25, 0.7)
    elevation, distance = rng.uniform(0.4, 0.85), rng.uniform(10.5, 13)
    x, y, z = math.cos(azimuth) * math.cos(elevation), math.sin(azimuth) * math.cos(elevation), math.sin(elevation)
    objects: list[tuple[str, tuple[float, ...], float]] = []
    for place, angle in enumerate(rng.uniform(0, math.tau) + np.arange(5) * math.tau / 5):
        sizes = ["large", "small", "small"][: 2 + place] if place < 2 else [rng.choice(words("size"))]
        spot, height = (2.2 * math.cos(angle), 2.2 * math.sin(angle)), 0.0
        for level, size in enumerate(sizes):
            shape = rng.choice(words("shape") if level == len(sizes) - 1 else ["cube", "cylinder"])
            half = default_vocabulary().half_extents(size)[2]
            label = f"{size} {rng.choice(words('color'))} {rng.choice(words('material'))} {shape}"
            objects.append((label, (*spot, height + half), rng.uniform(0, math.tau)))
            height += 2 * half
    graph = compose(objects, camera=replace(default_camera(), position=(distance * x, distance * y, distance * z)))
    lamps = np.array(list(graph.lamp_positions().values())) + rng.uniform((-2, -2, -0.5), (2, 2, 2), (3, 3))
    return replace(with_lamps(graph, lamps), image_filename=f"unlike_{index}.png")


def cycles(graphs: Sequence[ParseGraph], name: str, samples: int, options: argparse.Namespace) -> list[Image]:
    folder = options.work / name
    paths = [folder / str(graph.image_filename) for graph in graphs]
    if not all(path.exists() for path in paths):
        write_scenes(folder / "scenes.json", graphs)
        command = [options.blender_python, Path(__file__).with_name("cycles_peer.py"), folder / "scenes.json"]
        command += ["-o", folder, "--assets", options.assets, "--samples", str(samples)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return [read_image(path) for path in paths]


def report(name: str, graphs: Sequence[ParseGraph], rendered: Sequence[Image], real: Sequence[Image]) -> None:
    """Print the mean over images of the PSNR of all pixels, object pixels and metal pixels."""
    columns: tuple[list[float], ...] = [], [], []
    for graph, ours, theirs in zip(graphs, rendered, real, strict=True):
        mask = ground_truth(graph).mask
        metal = np.isin(mask, [item.id + 1 for item in graph.objects if item.material == "metal"])
        for column, pixels in zip(columns, (mask >= 0, mask > 0, metal), strict=True):
            column += [psnr(ours, theirs, pixels)] if pixels.any() else []
    cells = " | ".join(f"{np.mean(column):.1f}" for column in columns)
    print(f"| {name} | {len(graphs)} | {cells} | {min(columns[0]):.1f} |", flush=True)


def side_by_side(real: Image, ours: Image) -> Image:
    return np.hstack([real, ours, np.clip(128 + 4 * (ours.astype(int) - real), 0, 255).astype(np.uint8)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clevr", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--blender-python", type=Path, help="a Python that has bpy")
    parser.add_argument("--assets", type=Path, help="the official generator's data folder")
    parser.add_argument("--limit", type=int, help="use only the first images")
    options = parser.parse_args()
    graphs = list(read_scenes(options.clevr / "scenes.json").scenes)[: options.limit]
    real = [read_image(options.clevr / "images" / str(graph.image_filename)) for graph in graphs]
    print("| Renderer and lamps | Images | All, dB | Objects | Metal | Worst image |\n|---|---|---|---|---|---|")
    report("default, nominal", graphs, [trace(graph) for graph in graphs], real)
    fitted = [fit_lamps(graph, image) for graph, image in zip(graphs, real, strict=True)]
    for quality in ("draft", "default", "best"):
        report(f"{quality}, fitted", fitted, [trace(graph, quality) for graph in fitted], real)
    rows = [side_by_side(real[i], trace(fitted[i])) for i in range(2)]
    if options.blender_python:
        unlike = [unlike_clevr(index) for index in range(10)]
        references = cycles(unlike, "unlike", 64, options)
        report("unlike CLEVR: default, true", unlike, [trace(graph) for graph in unlike], references)
        unlike = [fit_lamps(graph, image) for graph, image in zip(unlike, references, strict=True)]
        for quality in ("default", "best"):
            report(f"unlike CLEVR: {quality}, fitted", unlike, [trace(graph, quality) for graph in unlike], references)
        rows.append(side_by_side(references[0], trace(unlike[0])))
    write_image(options.work / "comparison.png", np.vstack(rows))


if __name__ == "__main__":
    main()
