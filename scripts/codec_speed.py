"""What the codec costs beyond a parse and a render, on one thread.

    python scripts/codec_speed.py CLEVR_FOLDER

CLEVR_FOLDER holds `images/`.
"""

import argparse
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sceneforge.codec import compress_image, decompress_graph, decompress_image
from sceneforge.formats import find_images, read_image
from sceneforge.parsing import parse_image
from sceneforge.tracer import trace


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clevr", type=Path)
    parser.add_argument("-n", type=int, default=10, help="how many images")
    options = parser.parse_args()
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


if __name__ == "__main__":
    main()
