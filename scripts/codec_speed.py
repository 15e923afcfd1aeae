"""What the codec costs beyond a parse and a render, on one thread and as commands.

    python scripts/codec_speed.py CLEVR_FOLDER

CLEVR_FOLDER holds `images/`.
"""

import argparse
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from sceneforge.codec import compress, compress_image, decompress_graph, decompress_image
from sceneforge.datasets import sample
from sceneforge.formats import find_images, read_image
from sceneforge.parsing import parse_image
from sceneforge.tracer import trace

SCENES = 7000


def command_seconds(*arguments: object) -> float:
    start, program = time.perf_counter(), "from sceneforge.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", program, *map(str, arguments), "-q"], check=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clevr", type=Path)
    parser.add_argument("-n", type=int, default=10, help="how many images")
    options = parser.parse_args()
    torch.set_num_threads(1)
    paths, spent = find_images(options.clevr / "images")[: options.n], Counter[str]()

    def timed(name: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        start = time.process_time()
        result = function(*arguments, **keywords)
        spent[name] += time.process_time() - start
        return result

    compress_image(read_image(paths[0]), threads=1)
    for image in map(read_image, paths):
        graph = timed("parse_image", parse_image, image, threads=1).graph
        stored = timed("compress_image", compress_image, image, threads=1)
        timed("trace", trace, graph, threads=1)
        timed("decompress_image", decompress_image, stored.data, threads=1)
        if stored.graph:
            timed("decompress_graph", decompress_graph, stored.data)
    print("| One thread, CPU time | ms an image | Ratio |\n|---|---|---|")
    bases = {"compress_image": "parse_image", "decompress_image": "trace"}
    for name, seconds in spent.items():
        ratio = f"{seconds / spent[bases[name]]:.2f} of `{bases[name]}`" if name in bases else ""
        print(f"| `{name}` | {1000 * seconds / len(paths):.2f} | {ratio} |")

    print("\n| Command, with start-up | Seconds |\n|---|---|")
    with TemporaryDirectory() as name:
        folder = Path(name)
        compress(paths[0], folder / "one.sfg")
        sample("clevr", SCENES, folder / "many.json", seed=0, progress=False)
        rows = {
            f"`parse`, {len(paths)} images": ("parse", *paths, "-o", folder / "parsed.json"),
            f"`compress`, {len(paths)} images": ("compress", *paths, "-o", folder / "all.sfg"),
            "`decompress`, one image": ("decompress", folder / "one.sfg", "-o", folder / "one.png"),
            f"`decompress`, {len(paths)} images": ("decompress", folder / "all.sfg", "-o", folder / "all"),
            f"`compress`, {SCENES:,} scenes": ("compress", folder / "many.json", "-o", folder / "exact.sfg"),
            "The same with `--lossy`": ("compress", folder / "many.json", "-o", folder / "lossy.sfg", "--lossy"),
            f"`decompress`, {SCENES:,} scenes": ("decompress", folder / "exact.sfg", "-o", folder / "back.json"),
        }
        for label, arguments in rows.items():
            print(f"| {label} | {command_seconds(*arguments):.1f} |", flush=True)


if __name__ == "__main__":
    main()
