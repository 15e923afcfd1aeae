"""The parser's time against a stock Faster R-CNN and against one Cycles render, on the same cores in one run.

    python scripts/parser_speed.py CLEVR_FOLDER --blender-python PYTHON --assets FOLDER

Calls are timed warm, one image at a time, from pixels in memory.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torchvision.models.detection import fasterrcnn_resnet50_fpn

from sceneforge.formats import read_image, read_labelled_images, write_scenes
from sceneforge.parsing import parse_image


def seconds_each(function: Callable[[Any], object], items: Sequence[Any]) -> float:
    function(items[0])
    start = time.perf_counter()
    for item in items:
        function(item)
    return (time.perf_counter() - start) / len(items)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clevr", type=Path, help="real CLEVR images with their scenes")
    parser.add_argument("--blender-python", type=Path, required=True, help="a Python that has bpy")
    parser.add_argument("--assets", type=Path, required=True, help="the official generator's data folder")
    options = parser.parse_args()
    examples = read_labelled_images(options.clevr)
    images = [read_image(each.path) for each in examples[:20]]
    # At the image's own size, where its default would enlarge it to 800 pixels and take longer still.
    stock = fasterrcnn_resnet50_fpn(weights=None, weights_backbone=None, min_size=320, max_size=480).eval()
    with torch.inference_mode():
        rcnn = seconds_each(lambda image: stock([torch.from_numpy(image).permute(2, 0, 1) / 255]), images[:4])
    fast, full = seconds_each(lambda image: parse_image(image, fast=True), images), seconds_each(parse_image, images)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        write_scenes(work / "peer.json", [each.graph for each in examples[:6]])
        peer = [options.blender_python, Path(__file__).with_name("cycles_peer.py"), work / "peer.json"]
        output = subprocess.run(
            [*peer, "-o", work / "cycles", "--assets", options.assets], check=True, capture_output=True
        )
        cycles = sum(seconds := json.loads(output.stdout.splitlines()[-1])[1:]) / len(seconds)
        print("| One image | ms | Against its peer |\n|---|---|---|")
        print(f"| Stock ResNet-50 Faster R-CNN | {1000 * rcnn:.0f} | |")
        print(f"| `parse_image(fast=True)` | {1000 * fast:.1f} | {rcnn / fast:.1f}x faster |")
        print(f"| Cycles, 4 samples, denoised | {1000 * cycles:.0f} | |")
        print(f"| `parse_image` | {1000 * full:.0f} | {full / cycles:.2f} of the time |")


if __name__ == "__main__":
    main()
