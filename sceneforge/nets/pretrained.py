"""ImageNet networks from timm, as encoders and as a perceptual loss."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sceneforge.errors import SceneforgeError


def backbone(name: str, pretrained: bool, **options: Any) -> nn.Module:
    """timm's model `name`, by default as a list of feature maps. Only `pretrained` downloads anything."""
    import timm

    if not timm.is_model(name):
        raise SceneforgeError(f"unknown timm model {name!r}")
    try:
        return timm.create_model(name, pretrained=pretrained, **{"features_only": True, **options})
    except (OSError, RuntimeError) as error:
        raise SceneforgeError(f"{name}: cannot get this timm model ({str(error).splitlines()[0]})") from None


def imagenet_normalized(images: Tensor) -> Tensor:
    """(N, 3, H, W) images in -1..1, as ImageNet networks expect them."""
    mean, deviation = images.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[:, :, None, None]
    return (images - (2 * mean - 1)) / (2 * deviation)


class PerceptualLoss(nn.Module):
    """The L1 distance between VGG features (relu1_1, relu2_1, ...), one weight for each stage that is run."""

    def __init__(
        self, weights: Sequence[float] = (1 / 32, 1 / 16, 1 / 8, 1 / 4, 1), name: str = "vgg16.tv_in1k"
    ) -> None:
        super().__init__()
        layers = list(backbone(name, True, features_only=False).get_submodule("features").children())
        ends = [2, *(index + 3 for index, layer in enumerate(layers) if isinstance(layer, nn.MaxPool2d))]
        self.stages = nn.ModuleList(
            nn.Sequential(*layers[start:end]) for start, end, _ in zip([0, *ends], ends, weights, strict=False)
        )
        self.weights = weights
        self.requires_grad_(False)

    def features(self, images: Tensor, depth: int | None = None) -> list[Tensor]:
        """The output of each stage, or of the first `depth`, for (N, 3, H, W) images in -1..1."""
        levels = [imagenet_normalized(images)]
        for stage in self.stages[:depth]:
            levels.append(stage(levels[-1]))
        return levels[1:]

    def forward(self, generated: Sequence[Tensor], target: Sequence[Tensor]) -> Tensor:
        """The distance between two results of `features`."""
        stages = zip(self.weights, generated, target, strict=False)
        return torch.stack([weight * (a - b).abs().mean().float() for weight, a, b in stages if weight]).sum()
