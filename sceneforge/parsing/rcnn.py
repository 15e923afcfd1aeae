"""The detector's interface, and torchvision's Faster R-CNN behind it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import AnchorGenerator, RPNHead
from torchvision.ops import MultiScaleRoIAlign

from sceneforge import nets
from sceneforge.parsing import design

Sizes = list[tuple[int, int]]
"""The height and width of each image of a batch, before padding."""


class Detector(nn.Module, ABC):
    """Finds objects of any kind. Images are (N, 3, H, W) in -1..1, padded to multiples of 32; boxes are xyxy.

    Both methods also return a map of `channels` features at `design.STRIDE`, from which the boxes are then described.
    """

    channels: int

    @abstractmethod
    def losses(self, images: Tensor, sizes: Sizes, boxes: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        """The features and the named losses."""

    @abstractmethod
    def detect(self, images: Tensor, sizes: Sizes) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """The features, and each image's boxes and their scores, best first."""


def full_precision(tensor: Tensor) -> torch.autocast:
    """A context for arithmetic on coordinates, which bfloat16 would round to two pixels."""
    return torch.autocast(tensor.device.type, enabled=False)


class _SlimEncoder(nn.Module):
    """Plain convolutions, which a CPU trains several times faster than a mobile network's depthwise ones."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            nn.Conv2d(3, 32, 4, 4), nn.ReLU(inplace=True), nets.ConvBlock(32, width, 3, 2), nets.ConvBlock(width, width)
        )
        self.coarse = nn.Sequential(nets.ConvBlock(width, 2 * width, 3, 2), nets.ResidualBlock(2 * width, dilation=2))

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.fine(images)
        return [fine, self.coarse(fine)]


class Backbone(nn.Module):
    """An encoder's maps from stride 8 on, merged from the top down into one."""

    def __init__(self, encoder: str, width: int, pretrained: bool) -> None:
        super().__init__()
        self.imagenet, self.out_channels = encoder != "slim", width
        self.encoder = (
            nets.backbone(encoder, pretrained, out_indices=(-3, -2, -1)) if self.imagenet else _SlimEncoder(width)
        )
        channels = self.encoder.feature_info.channels() if self.imagenet else (width, 2 * width)  # type: ignore[union-attr,operator]
        self.laterals = nn.ModuleList(nn.Identity() if n == width else nn.Conv2d(n, width, 1) for n in channels)
        self.merge = nets.ConvBlock(width, width)

    def forward(self, images: Tensor) -> Tensor:
        maps = self.encoder(nets.imagenet_normalized(images) if self.imagenet else images)
        *finer, merged = (lateral(level) for lateral, level in zip(self.laterals, maps, strict=True))
        for level in reversed(finer):
            merged = level + interpolate(merged, level.shape[2:])
        return self.merge(merged)


class TorchvisionDetector(Detector):
    """`encoder` is `slim` or the name of a timm model."""

    def __init__(self, encoder: str, width: int, pretrained: bool) -> None:
        super().__init__()
        self.channels, hidden = width, 4 * width
        self.rcnn = FasterRCNN(
            Backbone(encoder, width, pretrained),
            rpn_anchor_generator=AnchorGenerator((design.ANCHOR_SIDES_PX,), ((1.0,),)),
            rpn_head=RPNHead(width, len(design.ANCHOR_SIDES_PX), conv_depth=0),
            rpn_pre_nms_top_n_train=400,
            rpn_post_nms_top_n_train=64,
            rpn_pre_nms_top_n_test=design.MOST_ANCHORS,
            rpn_post_nms_top_n_test=design.MOST_PROPOSALS,
            rpn_fg_iou_thresh=0.55,
            rpn_bg_iou_thresh=0.4,
            rpn_batch_size_per_image=512,
            rpn_positive_fraction=0.25,
            rpn_score_thresh=design.LEAST_PROPOSAL_SCORE,
            rpn_nms_thresh=design.SAME_BOX_IOU,
            box_roi_pool=MultiScaleRoIAlign(["0"], design.POOLED_SIDE, 1),
            box_head=TwoMLPHead(width * design.POOLED_SIDE**2, hidden),
            box_predictor=FastRCNNPredictor(hidden, 2),
            box_batch_size_per_image=64,
            box_positive_fraction=0.6,
            box_fg_iou_thresh=0.6,
            box_bg_iou_thresh=0.6,
            box_score_thresh=design.LEAST_SCORE,
            box_nms_thresh=design.SAME_BOX_IOU,
            box_detections_per_img=design.MOST_BOXES,
        )

    def _run(
        self, images: Tensor, sizes: Sizes, targets: list[dict[str, Tensor]] | None
    ) -> tuple[Tensor, list[dict[str, Tensor]], dict[str, Tensor]]:
        """`FasterRCNN.forward` without its resizing, and with only the backbone in reduced precision."""
        features = self.rcnn.backbone(images).float()
        with full_precision(images):
            proposals, first = self.rcnn.rpn(ImageList(images, sizes), {"0": features}, targets)
            features, padded = features.contiguous(), [images.shape[2:]] * len(sizes)
            found, second = self.rcnn.roi_heads({"0": features}, proposals, padded, targets)
        return features, found, first | second

    def losses(self, images: Tensor, sizes: Sizes, boxes: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        targets = [{"boxes": each, "labels": each.new_ones(len(each), dtype=torch.int64)} for each in boxes]
        features, _, losses = self._run(images, sizes, targets)
        return features, losses

    def detect(self, images: Tensor, sizes: Sizes) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        features, found, _ = self._run(images, sizes, None)
        return features, [each["boxes"] for each in found], [each["scores"] for each in found]
