"""The parser's accuracy on real CLEVR, on degraded copies, on Cycles' and the refiner's images, and on photographs.

    python scripts/parser_accuracy.py CLEVR_FOLDER --work FOLDER --blender-python PYTHON --assets FOLDER --photos FOLDER

Test sets are made once in the work folder. A row whose options are missing is left out.
"""

import argparse
import io
import subprocess
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PIL import Image

from sceneforge.datasets import sample
from sceneforge.datasets.parsing import parse
from sceneforge.evaluation.parser import evaluate_parser
from sceneforge.formats import find_images, read_image, read_labelled_images, write_image, write_scenes
from sceneforge.grammar import parse_grammar
from sceneforge.refiner import refine
from sceneforge.scene.graph import ParseGraph

SEED = 2024
COUNTED = "extends: clevr\nrules: {scene: {repeat: item, count: %d}}\n"
CYCLES_SETS = {
    "cycles-320x240": (50, "extends: clevr\ncamera: {size: [320, 240]}"),
    "cycles-one": (20, COUNTED % 1),
    "cycles-twenty": (15, COUNTED % 20 + "require: {margin: 0, gap: 0.1}"),
    "cycles-stacked": (
        25,
        "extends: towers\nvocabulary: {sizes: {small: 0.35, large: 0.7}}\ncamera: {target: [0, 0, 0]}",
    ),
    "cycles-empty": (5, COUNTED % 1),
}


def jpeg(image: Image.Image) -> Image.Image:
    image.save(stream := io.BytesIO(), "JPEG", quality=75)
    return Image.open(stream)


def doubled(image: Image.Image) -> Image.Image:
    return image.resize((2 * image.width, 2 * image.height), Image.Resampling.BICUBIC)


def degrade(source: Path, change: Callable[[Image.Image], Image.Image], folder: Path) -> Iterable[ParseGraph]:
    (folder / "images").mkdir(parents=True, exist_ok=True)
    for each in read_labelled_images(source):
        change(Image.fromarray(read_image(each.path))).save(folder / "images" / each.path.name, compress_level=1)
        yield each.graph


def refined(source: Path, folder: Path) -> Iterable[ParseGraph]:
    for each in read_labelled_images(source):
        write_image(folder / "images" / each.path.name, refine(each.graph))
        yield each.graph


def cycles(options: argparse.Namespace, folder: Path) -> Iterable[ParseGraph]:
    count, text = CYCLES_SETS[folder.name]
    scenes = list(sample(parse_grammar(text), count, seed=SEED, split="test", progress=False))
    if folder.name == "cycles-empty":
        scenes = [replace(scene, objects=(), derivation=None) for scene in scenes]
    write_scenes(wanted := folder / "wanted.json", scenes)
    peer = [options.blender_python, Path(__file__).with_name("cycles_peer.py"), wanted]
    peer += ["--samples", str(options.samples)]
    subprocess.run([*peer, "-o", folder / "images", "--assets", options.assets], check=True, capture_output=True)
    return scenes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clevr", type=Path, help="real CLEVR images with their scenes")
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--blender-python", type=Path, help="a Python that has bpy")
    parser.add_argument("--assets", type=Path, help="the official generator's data folder")
    parser.add_argument("--samples", type=int, default=4, help="Cycles' samples for sets that are not made yet")
    parser.add_argument("--photos", type=Path, help="a folder of photographs")
    parser.add_argument("--only", nargs="*", help="the sets to measure; with none named, the sets are only made")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    makers: dict[str, Callable[[Path], Iterable[ParseGraph]] | None] = {
        "real": None,
        "jpeg-75": partial(degrade, options.clevr, jpeg),
        "twice-the-size": partial(degrade, options.clevr, doubled),
        **{name: partial(cycles, options) for name in CYCLES_SETS if options.blender_python},
        "refiner": partial(refined, options.clevr),
    }
    print("| Set | Mode | Images | Objects | Found | AP ∞ | AP 0.25 | AP 0.125 | AP 0.0625 ", end="")
    print("| Read back | Exact count | MSE | Relations | Yaw | Explained | Fit dB |")
    print("|---" * 16 + "|")
    for name, make in makers.items():
        if options.only and name not in options.only:
            continue
        folder = options.work / name if make else options.clevr
        if make and not (folder / "scenes.json").exists():
            write_scenes(folder / "scenes.json", list(make(folder)))
        for fast in (False, True) if options.only != [] else ():
            r = evaluate_parser(folder, fast=fast, workers=options.workers, progress=False)
            precisions = " | ".join(f"{r.average_precision[key]:.2f}" for key in ("inf", "0.25", "0.125", "0.0625"))
            row = (
                f"| {name} | {'fast' if fast else 'default'} | {r.images} | {r.objects} | {r.found} | {precisions} "
                f"| {r.read_back:.1f}% | {r.exact_count:.0f}% | {r.position_mse:.6f} | {r.relations:.2f}% "
                f"| {r.median_yaw_deg:.2f}° | {r.explained:.0f}% | {r.mean_fit_db:.1f} |"
            )
            print(row, flush=True)
    for fast in (False, True) if options.photos else ():
        settings = {"fast": fast, "workers": options.workers, "overwrite": True, "progress": False}
        done = parse(find_images(options.photos)[:100], options.work / "photos.json", **settings)
        print(f"Photographs not explained, {'fast' if fast else 'default'}: {len(done.unexplained)} of {done.count}")


if __name__ == "__main__":
    main()
