"""How close refined images come to true ones, and how well they agree with the masks written beside them."""

import math
from statistics import fmean

import cv2
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from sceneforge.evaluation.reports import aligned, first
from sceneforge.files import StrPath
from sceneforge.formats import read_labelled_images
from sceneforge.jobs import progress_bar
from sceneforge.metrics import psnr, ssim
from sceneforge.refiner import load_refiner
from sceneforge.refiner.data import read_view
from sceneforge.refiner.inference import Image
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import ground_truth, to_srgb

_SATURATED = 0.3  # Between a nearly grey ground and CLEVR's palest colour.
_CHUNK = 32


class RefinerReport(Struct, frozen=True):
    """Means over the images, and for masks over their coloured regions. A figure that nothing bears on is NaN."""

    images: int
    psnr_db: float
    ssim: float
    object_psnr_db: float
    mask_iou: float
    true_mask_iou: float  # The same measure on the true images, as a yardstick.

    def __str__(self) -> str:
        rows = {
            "Images": f"{self.images}",
            "PSNR": f"{self.psnr_db:.2f} dB",
            "SSIM": f"{self.ssim:.4f}",
            "PSNR inside the masks": f"{self.object_psnr_db:.2f} dB",
            "Mask IoU, refined images": f"{self.mask_iou:.4f}",
            "Mask IoU, true images": f"{self.true_mask_iou:.4f}",
        }
        return aligned(rows)


def evaluate_refiner(
    data: StrPath,
    *,
    n: int | None = None,
    split: str | None = None,
    weights: StrPath | None = None,
    device: str | None = None,
    progress: bool = True,
) -> RefinerReport:
    """Refine the first `n` scenes of a data set, or all, and compare with its images."""
    labelled, refiner = first(read_labelled_images(data, split, held_out=True), n), load_refiner(weights, device)
    scores: list[list[float]] = [[], [], [], [], []]
    whole, structure, inside, agreement, yardstick = scores
    with progress_bar(len(labelled), "image", show=progress) as advance:
        for start in range(0, len(labelled), _CHUNK):
            chunk = labelled[start : start + _CHUNK]
            for item, made in zip(chunk, refiner(item.graph for item in chunk), strict=True):
                true, mask = read_view(item.path, item.graph, item.graph.camera.size), ground_truth(item.graph).mask
                whole.append(psnr(made, true))
                structure += [ssim(made, true)] if min(mask.shape) >= 7 else []
                inside += [psnr(made, true, mask > 0)] if mask.any() else []
                agreement += mask_overlaps(made, item.graph, mask)
                yardstick += mask_overlaps(true, item.graph, mask)
                advance(1)
    return RefinerReport(len(labelled), *(fmean(values) if values else math.nan for values in scores))


def mask_overlaps(image: Image, graph: ParseGraph, mask: NDArray[np.integer]) -> list[float]:
    """For each visible colour but grey: the IoU of its objects' masks with the pixels that show it.

    A saturated pixel shows the scene's colour that is nearest in hue, so the image is read without the mask's help.
    """
    words = list(dict.fromkeys(item.color for item in graph.objects))
    if not words:
        return []
    albedos = np.array([[graph.vocabulary.colors[word] for word in words]], np.float32) / np.float32(255)
    hues, saturations = _hue_and_saturation(to_srgb(albedos))
    colours = {word: hue for word, hue, pure in zip(words, hues[0], saturations[0] > _SATURATED, strict=True) if pure}
    if not colours:
        return []
    hue, saturation = _hue_and_saturation(image)
    vivid = saturation > _SATURATED
    shown = np.full(mask.shape, -1)
    shown[vivid] = np.abs((hue[vivid][:, None] - list(colours.values()) + 180) % 360 - 180).argmin(1)
    overlaps = []
    for index, word in enumerate(colours):
        labelled = np.isin(mask, [item.id + 1 for item in graph.objects if item.color == word])
        if labelled.any():
            overlaps.append(float((labelled & (shown == index)).sum() / (labelled | (shown == index)).sum()))
    return overlaps


def _hue_and_saturation(levels: NDArray[np.generic]) -> tuple[NDArray[np.generic], NDArray[np.float32]]:
    values = np.asarray(cv2.cvtColor(levels.astype(np.float32), cv2.COLOR_RGB2HSV), np.float32)
    return values[..., 0], values[..., 1]
