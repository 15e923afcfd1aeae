"""Ways to repaint an object's box, and the networks that judge them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from sceneforge import nets
from sceneforge.errors import SceneforgeError
from sceneforge.formats import find_images, read_image
from sceneforge.photo.image_generator import ImageGenerator
from sceneforge.photo.labels import Box, Classes, Mask, Pixels, Thing
from sceneforge.photo.parts import as_images, best_labels
from sceneforge.photo.segmenter import Segmenter, load_segmenter
from sceneforge.photo.windows import Window, resized

JUDGE_CONTEXT = 48
_RING = 8


@dataclass(frozen=True)
class Case:
    """One object's box, blacked out in `photo`, with the true layout and the predicted one."""

    name: str
    photo: Pixels
    labels: Pixels
    thing: Thing
    predicted_background: Pixels
    predicted_mask: Mask

    def surroundings(self) -> tuple[Pixels, Mask, tuple[slice, slice]]:
        """The box with a ring of known pixels, the hole in that, and where the hole lies."""
        window = Window(self.thing.box, self.thing.box.grown(_RING, _RING).clipped(self.photo.shape), 0)
        return window.cut(self.photo), window.mask(window.box), window.local(window.box)


Method = Callable[[Case], Pixels]
"""Gives the box's pixels."""
Judge = Callable[[Pixels, Box], Pixels]
"""Gives the labels of a box of a photo."""


def flat_fill(case: Case) -> Pixels:
    """The mean colour of the ring round the box."""
    pixels, hole, inside = case.surroundings()
    return np.full_like(pixels[inside], np.round(cv2.mean(pixels, (~hole).view(np.uint8))[:3]))


def opencv_inpainting(case: Case) -> Pixels:
    pixels, hole, inside = case.surroundings()
    return np.asarray(cv2.inpaint(pixels, hole.view(np.uint8), 3, cv2.INPAINT_TELEA), np.uint8)[inside]


def generated(generator: ImageGenerator, predicted: bool, styled: bool = False) -> Method:
    """`styled` picks a style from the generator's bank, as an edit does."""

    def method(case: Case) -> Pixels:
        box, label, labels, style = case.thing.box, case.thing.label, case.labels, None
        mask = case.predicted_mask if predicted else case.thing.mask
        if styled:
            outline, style = generator.appearance(case.photo, Thing(label, box, mask))
            mask = outline if predicted else mask
        if predicted:
            labels = labels.copy()
            labels[box.slices] = np.where(mask, label, case.predicted_background)
        window = Window.around(box, labels.shape, generator.config.body.framing)
        return generator.fill(window, case.photo, labels, window.mask(box), window.mask(box, mask), style)

    return method


def stored(folder: Path) -> Method:
    """Another method's pictures, each named after its case and the size of the photo or of the box."""
    files = {path.stem: path for path in find_images(folder)}

    def method(case: Case) -> Pixels:
        if case.name not in files:
            raise SceneforgeError(f"{folder}: has no picture named {case.name}; --holes writes every name")
        picture, box = read_image(files[case.name]), case.thing.box
        if picture.shape not in (case.photo.shape, (box.height, box.width, 3)):
            raise SceneforgeError(f"{files[case.name]}: is neither the photo's size nor {box.width}x{box.height}")
        return picture[box.slices] if picture.shape == case.photo.shape else picture

    return method


def segmenter_judge(segmenter: Segmenter, classes: Classes) -> Judge:
    """It sees the box with `JUDGE_CONTEXT` pixels round it, at the scale at which it would see the whole photo."""
    if segmenter.config.classes.names != classes.names:
        raise SceneforgeError("the judge knows other classes than the data set")

    def judge(photo: Pixels, box: Box) -> Pixels:
        area = photo.shape[0] * photo.shape[1]
        context = round(JUDGE_CONTEXT * (area / segmenter.config.area) ** 0.5)
        window = Window(box, box.grown(context, context).clipped(photo.shape), 0)
        return segmenter.segment(window.cut(photo), area)[window.local(box)]

    return judge


def load_judge(path: Path, classes: Classes, device: str | None) -> Judge:
    """Our weights, or any ONNX segmenter from a (1, 3, H, W) RGB photo in 0..1 to (1, classes, h, w) scores."""
    if path.suffix.lower() != ".onnx":
        return segmenter_judge(load_segmenter(path, device), classes)
    try:
        network = cv2.dnn.readNetFromONNX(str(path))
    except cv2.error:
        raise SceneforgeError(f"{path}: is not an ONNX model that OpenCV can read") from None

    def judge(photo: Pixels, box: Box) -> Pixels:
        try:
            network.setInput(cv2.dnn.blobFromImage(photo, 1 / 255))
            scores = network.forward()
        except cv2.error:
            raise SceneforgeError(f"{path}: cannot run on a {photo.shape[1]}x{photo.shape[0]} photo") from None
        if scores.ndim != 4 or scores.shape[1] > len(classes.names):
            raise SceneforgeError(f"{path}: gives {scores.shape}, not (1, at most {len(classes.names)}, h, w) scores")
        return best_labels(torch.from_numpy(scores), photo.shape[1], photo.shape[0])[box.slices]

    return judge


class PerceptualDistance:
    """LPIPS without its learned weights, on an ImageNet ResNet-18, which no generator's loss uses."""

    SIZE = 96

    def __init__(self, device: str | None = None) -> None:
        self.device = nets.choose_device(device)
        self.network = nets.place(nets.backbone("resnet18.a1_in1k", True, out_indices=(0, 1, 2, 3)).eval(), self.device)

    @torch.inference_mode()
    def __call__(self, real: Pixels, others: Sequence[Pixels]) -> NDArray[Any]:
        """The squared distance between unit feature vectors, averaged over places and four depths."""
        pixels = torch.from_numpy(np.stack([resized(patch, self.SIZE, self.SIZE) for patch in (real, *others)]))
        with nets.autocast(self.device):
            levels = self.network(nets.imagenet_normalized(as_images(pixels.to(self.device))))
        units = [functional.normalize(level.float(), dim=1) for level in levels]
        return torch.stack([(unit[1:] - unit[:1]).square().sum(1).mean((1, 2)) for unit in units]).mean(0).cpu().numpy()
