"""Time edits with the shipped networks and with the `paper` presets (untrained: weights do not change the time)."""

import argparse
import time
from pathlib import Path
from statistics import median

import torch

from sceneforge.nets import choose_device, place
from sceneforge.photo.image_generator import ImageConfig, ImageGenerator
from sceneforge.photo.labels import Box
from sceneforge.photo.layout_generator import LayoutConfig, LayoutGenerator
from sceneforge.photo.painter import Painter
from sceneforge.photo.readers import read_photo_set
from sceneforge.photo.recipes import IMAGE_PRESETS, LAYOUT_PRESETS
from sceneforge.photo.steps import Add, Remove
from sceneforge.photo.windows import resized

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("camvid", type=Path)
parser.add_argument("--device")
parser.add_argument("--cpu-time", action="store_true", help="count CPU time instead of wall time, on a busy machine")
arguments = parser.parse_args()
clock = time.process_time if arguments.cpu_time else time.perf_counter


def milliseconds(repeats, function, *inputs):
    times = []
    for _ in range(repeats + 1):
        start = clock()
        function(*inputs)
        times.append(clock() - start)
    return 1000 * median(times[1:])


slim, device = Painter.load(device=arguments.device), choose_device(arguments.device)
paper = Painter(
    place(LayoutGenerator(LayoutConfig(slim.classes, LAYOUT_PRESETS["paper"].body)).eval(), device),
    place(ImageGenerator(ImageConfig(slim.classes, IMAGE_PRESETS["paper"].body, guided=False)).eval(), device),
)
small = read_photo_set(arguments.camvid).photo(190)
print(f"{device}, {torch.get_num_threads()} threads\n")
print("| Photo | Step | Shipped, ms | `paper`, ms | Ratio | Shipped from a bare photo, ms |\n|---|---|---|---|---|---|")
for scale in (1, 8):
    photo, box = resized(small, 480 * scale, 360 * scale), Box(*(scale * value for value in (150, 200, 250, 280)))
    labels = slim.segment(photo)
    for name, step in (("add", Add("car", box)), ("remove", Remove(box))):
        ours, theirs = (
            milliseconds(9, slim.paint, photo, step, labels),
            milliseconds(3, paper.paint, photo, step, labels),
        )
        bare = milliseconds(5, slim.paint, photo, step)
        print(
            f"| {480 * scale}x{360 * scale} | {name} | {ours:.1f} | {theirs:.0f} | {theirs / ours:.0f}x | {bare:.0f} |"
        )
