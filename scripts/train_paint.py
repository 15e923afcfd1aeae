"""Train the shipped weights of `paint`, or the four image generators of the paper's table."""

import argparse
from pathlib import Path

from sceneforge.photo.training import train_photo_network

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("camvid", type=Path)
parser.add_argument("output", type=Path, help="receives one folder for each run")
parser.add_argument("--ablation", action="store_true")
arguments = parser.parse_args()

if arguments.ablation:
    runs = [("image", streams, "ablation", [f"streams={streams}"]) for streams in ("image", "layout", "concat", "two")]
else:
    runs = [(kind, kind, "slim", []) for kind in ("layout", "segmenter", "image")]
for kind, name, preset, overrides in runs:
    folder = arguments.output / name
    print(train_photo_network(kind, arguments.camvid, folder, preset=preset, overrides=overrides, split="fit").weights)
