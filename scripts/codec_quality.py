"""The codec on real CLEVR images: size and PSNR beside its peers, objects kept, and planted errors caught.

    python scripts/codec_quality.py CLEVR_FOLDER --work FOLDER

CLEVR_FOLDER holds `images/` and `scenes.json`. `--work` gets the plot, and the parses, which a later run reuses.
"""

import argparse
import lzma
import random
from collections import Counter
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sceneforge.codec import compress, compress_image, open_archive
from sceneforge.codec.index import collection_parts
from sceneforge.datasets.parsing import parse
from sceneforge.evaluation.codec import measure_image, summarise
from sceneforge.evaluation.parser import compare_scenes
from sceneforge.formats import read_image, read_labelled_images, read_scenes
from sceneforge.metrics import psnr
from sceneforge.plots.rate_distortion import plot_rate_distortion
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import ground_truth, trace

PLANTED = 100
CHANGES = ("dropped", "color", "material", "shape")


def planted(graph: ParseGraph, change: str, rng: random.Random) -> ParseGraph:
    """The scene with its least visible small object dropped, or given another word."""
    areas, objects = ground_truth(graph).areas, list(graph.objects)
    index = min((i for i, item in enumerate(objects) if item.size == "small"), key=lambda i: areas[i])
    if change == "dropped":
        del objects[index]
    else:
        words = [word for word in graph.vocabulary.words(change) if word != getattr(objects[index], change)]
        objects[index] = replace(objects[index], **{change: rng.choice(words)})
    return replace(graph, objects=tuple(objects))


def is_right(graph: ParseGraph, truth: ParseGraph) -> bool:
    return len(graph.objects) == len(truth.objects) and compare_scenes([graph], [truth]).read_back == 100


def report_scene_file(path: Path, work: Path) -> None:
    exact, lossy = (compress(path, work / f"{each}.sfg", lossy=each, overwrite=True) for each in (False, True))
    archive, text = open_archive(lossy), path.read_bytes()
    pairs = (zip(graph.objects, archive.graph(i).objects, strict=True) for i, graph in enumerate(read_scenes(path)))
    moves = np.linalg.norm([np.subtract(a.position, b.position) for pair in pairs for a, b in pair], axis=1)
    sizes = {
        "as it is": len(text),
        "xz -9": len(lzma.compress(text, preset=9)),
        "exact": exact.size,
        "lossy": lossy.size,
    }
    print("Scene file, bytes a scene:", ", ".join(f"{name} {size / exact.count:.0f}" for name, size in sizes.items()))
    print(f"Lossy moves an object by {moves.mean():.4f} units, at most {moves.max():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clevr", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    labelled, cache = read_labelled_images(options.clevr), options.work / "parses.json"
    if not cache.exists():
        parse([each.path for each in labelled], cache)
    cases = list(zip((read_image(each.path) for each in labelled), read_scenes(cache), labelled, strict=True))

    report = summarise([measure_image(image, parsed) for image, parsed, _ in cases])
    print(report)
    for name, curve in report.curves.items():
        print(f"{name:12}" + ", ".join(f"{size:,.1f} B {db:.1f} dB" for size, db in curve))
    title = f"{report.images} real CLEVR images"
    plot_rate_distortion(report.curves, options.work / "rate-distortion.png", title=title, overwrite=True)

    stored = [compress_image(image, graph=parsed) for image, parsed, _ in cases]
    verdicts, right, best = Counter(), [], []
    for each, (image, parsed, truth) in zip(stored, cases, strict=True):
        correct = is_right(each.graph or parsed, truth.graph)
        verdicts[f"{'right' if correct else 'wrong'} parse, stored as a {'scene' if each.graph else 'picture'}"] += 1
        best.append(psnr(trace(each.graph, "best"), image) if each.graph else each.psnr_db)
        if each.fallback:
            print(f"{truth.path.name}: {each.fallback} ({len(each.data):,} bytes)")
        if correct and each.graph and any(item.size == "small" for item in parsed.objects):
            right.append((image, parsed))
    print(dict(verdicts))
    print(f"Mean size without the pictures: {np.mean([len(each.data) for each in stored if each.graph]):.1f} bytes")
    print(f"Mean PSNR with --quality best: {np.mean(best):.2f} dB")
    print(f"Mean PSNR before rounding: {np.mean([psnr(trace(parsed), image) for image, parsed, _ in cases]):.2f} dB")
    members = [replace(each.member, name=truth.path.name) for each, truth in zip(stored, labelled, strict=True)]
    size = sum(map(len, collection_parts(members, (member.body for member in members))))
    print(f"One archive, with names: {size / len(members):.1f} bytes an image")

    rng = random.Random(0)
    for change in CHANGES:
        trials = (right[number % len(right)] for number in range(PLANTED))
        results = [compress_image(image, graph=planted(parsed, change, rng)) for image, parsed in trials]
        caught, by_psnr = sum(not r.graph for r in results), sum(" dB, below" in (r.fallback or "") for r in results)
        print(f"Planted, {change}: {caught} of {PLANTED} caught, {by_psnr} of them by PSNR", flush=True)
    report_scene_file(options.clevr / "scenes.json", options.work)


if __name__ == "__main__":
    main()
