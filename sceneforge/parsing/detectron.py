"""detectron2's Faster R-CNN behind the detector's interface. Only weights that ask for it import this module."""

from torch import Tensor, int64

from sceneforge.errors import SceneforgeError
from sceneforge.parsing import design, rcnn
from sceneforge.parsing.rcnn import Detector, Sizes, full_precision

try:
    from detectron2.config import get_cfg
    from detectron2.layers import ShapeSpec
    from detectron2.modeling import Backbone, GeneralizedRCNN, build_proposal_generator, build_roi_heads
    from detectron2.structures import Boxes, ImageList, Instances
    from detectron2.utils.events import EventStorage
except ImportError:
    raise SceneforgeError(
        "this parser needs detectron2, which is not installed; try `conda install -c conda-forge detectron2`"
    ) from None

_MAP = "merged"


class _Backbone(rcnn.Backbone, Backbone):
    """The backbone that both detectors share, so that either can start from the other's weights."""

    def output_shape(self) -> dict[str, ShapeSpec]:
        return {_MAP: ShapeSpec(channels=self.out_channels, stride=design.STRIDE)}


class Detectron2Detector(Detector):
    """detectron2's region proposal network and RoI heads."""

    def __init__(self, encoder: str, width: int, pretrained: bool) -> None:
        super().__init__()
        config = get_cfg()
        settings = {
            "ANCHOR_GENERATOR": {"SIZES": [design.ANCHOR_SIDES_PX], "ASPECT_RATIOS": [[1.0]], "OFFSET": 0.5},
            "RPN": {
                "IN_FEATURES": [_MAP],
                "IOU_THRESHOLDS": [0.4, 0.55],
                "PRE_NMS_TOPK_TRAIN": 400,
                "POST_NMS_TOPK_TRAIN": 64,
                "PRE_NMS_TOPK_TEST": design.MOST_ANCHORS,
                "POST_NMS_TOPK_TEST": design.MOST_PROPOSALS,
            },
            "ROI_HEADS": {
                "NAME": "StandardROIHeads",
                "IN_FEATURES": [_MAP],
                "NUM_CLASSES": 1,
                "IOU_THRESHOLDS": [0.6],
                "BATCH_SIZE_PER_IMAGE": 64,
                "POSITIVE_FRACTION": 0.6,
                "SCORE_THRESH_TEST": design.LEAST_SCORE,
                "NMS_THRESH_TEST": design.SAME_BOX_IOU,
            },
            "ROI_BOX_HEAD": {
                "NAME": "FastRCNNConvFCHead",
                "NUM_FC": 2,
                "FC_DIM": 4 * width,
                "POOLER_RESOLUTION": design.POOLED_SIDE,
                "POOLER_SAMPLING_RATIO": 1,
            },
        }
        config.merge_from_other_cfg(
            type(config)({"MODEL": settings, "TEST": {"DETECTIONS_PER_IMAGE": design.MOST_BOXES}})
        )
        self.channels, backbone = width, _Backbone(encoder, width, pretrained)
        self.rcnn = GeneralizedRCNN(
            backbone=backbone,
            proposal_generator=build_proposal_generator(config, backbone.output_shape()),
            roi_heads=build_roi_heads(config, backbone.output_shape()),
            pixel_mean=(0.0, 0.0, 0.0),
            pixel_std=(1.0, 1.0, 1.0),
        )

    def _run(
        self, images: Tensor, sizes: Sizes, targets: list[Instances] | None
    ) -> tuple[Tensor, list[Instances], dict[str, Tensor]]:
        """`GeneralizedRCNN.forward` on images that are batched already, with only the backbone in reduced precision."""
        features, batch = self.rcnn.backbone(images).float().contiguous(), ImageList(images, sizes)
        with full_precision(images):
            proposals, first = self.rcnn.proposal_generator(batch, {_MAP: features}, targets)
            found, second = self.rcnn.roi_heads(batch, {_MAP: features}, proposals, targets)
        return features, found, first | second

    def losses(self, images: Tensor, sizes: Sizes, boxes: list[Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        targets = [
            Instances(size, gt_boxes=Boxes(each), gt_classes=each.new_zeros(len(each), dtype=int64))
            for size, each in zip(sizes, boxes, strict=True)
        ]
        with EventStorage():
            features, _, losses = self._run(images, sizes, targets)
        return features, losses

    def detect(self, images: Tensor, sizes: Sizes) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        features, found, _ = self._run(images, sizes, None)
        return features, [each.pred_boxes.tensor for each in found], [each.scores for each in found]
