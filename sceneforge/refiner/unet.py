"""The skip-pruned U-Net, and the paper's refiner: pix2pix's generator on the instance map at 256x256."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from sceneforge.nets import ConvBlock
from sceneforge.refiner.boxes import Boxes
from sceneforge.refiner.config import LEVELS, RefinerConfig
from sceneforge.refiner.projector import MAP_CHANNELS, Projector
from sceneforge.scene.camera import Camera


class UNet(nn.Module):
    """Both lists run from the outermost level inwards. Up block i also reads down block i, unless i < `pruned`."""

    def __init__(
        self,
        downs: Sequence[nn.Module],
        ups: Sequence[nn.Module],
        pruned: int,
        join: Callable[[Tensor, Tensor], Tensor],
    ) -> None:
        super().__init__()
        self.downs, self.ups, self.join = nn.ModuleList(downs), nn.ModuleList(ups), join
        self.skips = range(pruned, len(downs) - 1)

    def forward(self, features: Tensor) -> Tensor:
        kept = {}
        for level, down in enumerate(self.downs):
            features = down(features)
            if level in self.skips:
                kept[level] = features
        for level in reversed(range(len(self.ups))):
            features = self.ups[level](self.join(features, kept.pop(level)) if level in self.skips else features)
        return features


class Generator(nn.Module, ABC):
    """Boxes in, images (B, 3, H, W) of about 0..1 out, on a canvas of the given width and height."""

    def __init__(self, config: RefinerConfig) -> None:
        super().__init__()
        self.config, self.projector = config, Projector(config.vocabulary)

    @abstractmethod
    def canvas(self, camera: Camera) -> tuple[int, int]:
        """The size at which the network draws this camera's view."""

    @abstractmethod
    def forward(self, boxes: Boxes, size: tuple[int, int]) -> Tensor: ...


def _concatenated(features: Tensor, skipped: Tensor) -> Tensor:
    return torch.cat([features, skipped], 1)


class PaperGenerator(Generator):
    """Eight 4x4 convolutions of stride 2 down to one pixel, and eight transposed ones back."""

    def __init__(self, config: RefinerConfig) -> None:
        super().__init__(config)
        pruned = config.network.pruned_skips
        widths = [config.network.width * min(2**level, 8) for level in range(LEVELS)]
        downs: list[nn.Module] = []
        ups: list[nn.Module] = []
        for level, (outer, inner) in enumerate(zip([MAP_CHANNELS, *widths], widths, strict=False)):
            plain = level in (0, LEVELS - 1)
            downs.append(ConvBlock(outer, inner, 4, 2, norm="none" if plain else "batch", activation="leaky"))
            inputs = 2 * inner if pruned <= level < LEVELS - 1 else inner
            if level == 0:
                ups.append(ConvBlock(inputs, 3, 4, 2, norm="none", activation="none", transposed=True))
            else:
                dropout = [nn.Dropout(0.5)] if 4 <= level < LEVELS - 1 else []
                ups.append(nn.Sequential(ConvBlock(inputs, outer, 4, 2, transposed=True), *dropout))
        self.unet = UNet(downs, ups, pruned, _concatenated)

    def canvas(self, camera: Camera) -> tuple[int, int]:
        return 2**LEVELS, 2**LEVELS

    def forward(self, boxes: Boxes, size: tuple[int, int]) -> Tensor:
        return self.unet(self.projector(boxes, size)).float().tanh() / 2 + 0.5
