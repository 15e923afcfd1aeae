"""The slim network on a CPU, without torch: importing that would take most of a command's time and memory.

It follows `rcnn.TorchvisionDetector` and `network.Head` step by step, and a test holds it to their results.
"""

import math
from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from sceneforge.parsing import design
from sceneforge.parsing.design import CROP_PX, STRIDE, Description, ParserConfig, Reading
from sceneforge.parsing.frames import Image
from sceneforge.parsing.layers import Convolution, roi_align
from sceneforge.scene.solids import Floats

_EPSILON = 1e-5  # torch's, in both kinds of normalisation.
_BOX_WEIGHTS = np.array([10, 10, 5, 5], np.float32)  # torchvision's, for the second stage.


class SlimReader:
    """Raises `KeyError` or `ValueError` where the tensors, named as in torch, do not fit the configuration."""

    def __init__(self, config: ParserConfig, tensors: Mapping[str, Floats]) -> None:
        def layer(name: str, stride: int = 1, dilation: int = 1) -> Convolution:
            return Convolution(*_weight_and_bias(tensors, name), stride, dilation)

        encoder, second_stage = "detector.rcnn.backbone.encoder", "detector.rcnn.roi_heads"
        self._fine = layer(f"{encoder}.fine.0", 4), layer(f"{encoder}.fine.2", 2), layer(f"{encoder}.fine.3")
        self._coarse = layer(f"{encoder}.coarse.0", 2)
        self._residual = layer(f"{encoder}.coarse.1.first", dilation=2), layer(f"{encoder}.coarse.1.second")
        self._lateral, self._merge = (layer(f"detector.rcnn.backbone.{name}") for name in ("laterals.1", "merge"))
        self._anchor_heads = [layer(f"detector.rcnn.rpn.head.{name}") for name in ("cls_logits", "bbox_pred")]
        self._box_body = [layer(f"{second_stage}.box_head.{name}") for name in ("fc6", "fc7")]
        self._box_heads = [layer(f"{second_stage}.box_predictor.{name}") for name in ("cls_score", "bbox_pred")]
        self._pixels, self._context = (layer("head.pixels.0", 2), layer("head.pixels.1", 2)), layer("head.context")
        self._body = layer("head.body.0"), layer("head.body.1", 2), layer("head.body.2")
        self._code, self._code_norm = layer("head.body.4"), (tensors["head.body.5.weight"], tensors["head.body.5.bias"])
        self._attributes, self._locator = layer("head.attributes"), (layer("head.locator.0"), layer("head.locator.2"))
        self._sizes, self._focal_px = len(config.words[0]), config.focal_px
        if self._read(np.zeros((1, 1, 3), np.uint8)).said.logits.shape[1] != sum(map(len, config.words)):
            raise ValueError("the heads do not fit the words")

    def read(self, images: Sequence[Image], threads: int | None = None) -> list[Reading]:
        return [self._read(image) for image in images]

    def _read(self, image: Image) -> Reading:
        height, width = image.shape[:2]
        padding = (0, -height % design.PADDING_PX), (0, -width % design.PADDING_PX), (0, 0)
        padded = np.pad(image, padding, constant_values=design.PADDING_LEVEL) * np.float32(1 / 127.5) - 1
        features = self._features(padded)
        boxes, scores = self._refine(features, self._propose(features, (width, height)), padded.shape[1::-1])
        return Reading(boxes, scores, self._describe(padded, features, boxes, (width, height)))

    def _features(self, image: Floats) -> Floats:
        fine = _rectified(self._fine, image)
        coarse = _rectified([self._coarse], fine)
        coarse = self._lateral(coarse + self._residual[1](_rectified(self._residual[:1], coarse)))
        return _rectified([self._merge], fine + coarse.repeat(2, 0).repeat(2, 1))

    def _propose(self, features: Floats, size: Sequence[int]) -> Floats:
        logits, deltas = (head(features) for head in self._anchor_heads)
        likely = np.flatnonzero(_sigmoid(logits) >= design.LEAST_PROPOSAL_SCORE)
        likely = likely[np.argsort(-logits.flat[likely], kind="stable")[: design.MOST_ANCHORS]]
        row, column, kind = np.unravel_index(likely, logits.shape)
        centres, halves = STRIDE * np.column_stack([column, row]), np.take(design.ANCHOR_SIDES_PX, kind)[:, None] / 2
        boxes = _shifted(np.hstack([centres - halves, centres + halves]), deltas.reshape(-1, 4)[likely], size)
        return boxes[_unsuppressed(boxes)[: design.MOST_PROPOSALS]]

    def _refine(self, features: Floats, proposals: Floats, size: Sequence[int]) -> tuple[Floats, Floats]:
        regions = proposals / np.float32(STRIDE)
        regions[:, 2:] = np.maximum(regions[:, 2:], regions[:, :2] + 1)
        code = _rectified(self._box_body, _flattened(roi_align(features, regions, design.POOLED_SIDE)))
        logits, deltas = (head(code)[0] for head in self._box_heads)
        odds = logits[:, 1] - logits[:, 0]
        order = np.argsort(-odds, kind="stable")[: np.count_nonzero(_sigmoid(odds) > design.LEAST_SCORE)]
        boxes = _shifted(proposals[order], deltas[order, 4:] / _BOX_WEIGHTS, size)
        kept = _unsuppressed(boxes)[: design.MOST_BOXES]
        return boxes[kept], _sigmoid(odds[order][kept])

    def _describe(self, image: Floats, features: Floats, boxes: Floats, size: Sequence[int]) -> Description[Floats]:
        middle, extent = (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], 2)
        side = extent.max(axis=1, keepdims=True)
        regions = np.hstack([middle - side * (design.CROP_CONTEXT / 2), middle + side * (design.CROP_CONTEXT / 2)])
        crops = _rectified(self._pixels, 3 * roi_align(image, regions - 0.5, CROP_PX, 2))
        pooled = self._context(roi_align(features, regions / STRIDE - 0.5, CROP_PX // 4))
        code = self._code(_flattened(_rectified(self._body, crops + pooled)))
        code = (code - code.mean(axis=2, keepdims=True)) / np.sqrt(code.var(axis=2, keepdims=True) + _EPSILON)
        code = np.maximum(code * self._code_norm[0] + self._code_norm[1], 0)
        place = np.hstack(
            [10 * (middle - np.divide(size, 2)) / self._focal_px, 4 * np.log(10 * extent / self._focal_px)]
        )
        hidden = self._locator[0](np.dstack([code, 2 * place[None]]))
        located = self._locator[1](hidden * _sigmoid(hidden))[0]
        sizes, shift, growth, lift, turns = np.split(located, np.cumsum([self._sizes, 2, 1, 1]), axis=1)
        logits, radii = np.hstack([sizes, self._attributes(code)[0]]), 0.4 * side * np.exp(0.2 * growth)
        return Description(logits, middle + 0.1 * side * shift, radii[:, 0], lift[:, 0], turns)


def _weight_and_bias(tensors: Mapping[str, Floats], name: str) -> tuple[Floats, Floats]:
    """Of a convolution, of a linear layer as one of side 1, or of a `ConvBlock` with its batch norm merged in."""
    if (weight := tensors.get(f"{name}.weight")) is not None:
        bias = tensors.get(f"{name}.bias", np.zeros(len(weight), np.float32))
        return weight[:, :, None, None] if weight.ndim == 2 else weight, bias
    gain, shift, mean, variance = (
        tensors[f"{name}.1.{key}"] for key in ("weight", "bias", "running_mean", "running_var")
    )
    scale = gain / np.sqrt(variance + _EPSILON)
    return tensors[f"{name}.0.weight"] * scale[:, None, None, None], shift - mean * scale


def _rectified(layers: Sequence[Convolution], maps: Floats) -> Floats:
    for layer in layers:
        maps = np.maximum(layer(maps), 0)
    return maps


def _flattened(maps: Floats) -> Floats:
    """(n, H, W, channels) as one row of n pixels, each with a whole map's values in torch's order."""
    return maps.transpose(0, 3, 1, 2).reshape(1, len(maps), math.prod(maps.shape[1:]))


def _sigmoid(logits: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2), np.float32)


def _shifted(boxes: Floats, deltas: Floats, size: Sequence[int]) -> Floats:
    """Faster R-CNN's box regression, clipped to an image of `size`."""
    extent = boxes[:, 2:] - boxes[:, :2]
    middle = boxes[:, :2] + extent * (0.5 + deltas[:, :2])
    half = extent / 2 * np.exp(np.minimum(deltas[:, 2:], math.log(1000 / 16)))
    return np.hstack([middle - half, middle + half]).clip(0, (*size, *size)).astype(np.float32)


def _unsuppressed(boxes: Floats) -> list[int]:
    """Which of the boxes, best first, are not empty and survive non-maximum suppression."""
    extent = boxes[:, 2:] - boxes[:, :2]
    rectangles, merits = np.hstack([boxes[:, :2], extent]), np.arange(len(boxes), 0.0, -1) * (extent.min(1) >= 0.01)
    return list(cv2.dnn.NMSBoxes(rectangles.tolist(), merits.tolist(), 0, design.SAME_BOX_IOU))
