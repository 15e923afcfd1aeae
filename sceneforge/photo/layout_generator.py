"""The layout generator: an object's outline, and what lies behind it, from a box (section 3.1)."""

import numpy as np
import torch
from torch import Tensor, nn

from sceneforge.nets import Config
from sceneforge.photo.labels import OUTSIDE, Box, Classes, Mask, Pixels
from sceneforge.photo.parts import Body, Decoder, Encoder, Example, best_labels, infer, mirrored, one_hot, place_maps
from sceneforge.photo.windows import Window

MASK_THRESHOLD = 0.42
"""The chance from which a pixel joins a mask. The expected IoU peaks a little under one half."""


class LayoutConfig(Config, frozen=True):
    classes: Classes
    body: Body


def layout_inputs(window: Window, labels: Pixels, label: int | None) -> Example:
    """One example, from the window's labels. The box is filled with its class, or with no class for a deletion."""
    box = window.mask(window.box)
    return {
        "labels": window.shrink_labels(np.where(box, np.uint8(OUTSIDE if label is None else label), labels)),
        "box": window.shrink_labels(box.view(np.uint8)),
        "shape_code": window.shape_code,
        "place": np.array(window.place, np.float32),
    }


class LayoutGenerator(nn.Module):
    def __init__(self, config: LayoutConfig) -> None:
        super().__init__()
        self.config = config
        count = len(config.classes.names)
        self.encoder = Encoder(count + 7, config.body)
        self.trunk = config.body.trunk()
        self.object_stream, self.context_stream = Decoder(1, config.body), Decoder(count, config.body)
        background = config.classes.is_background[:count]
        self.veto: Tensor
        self.register_buffer("veto", torch.from_numpy(-1e4 * ~background).float()[:, None, None], persistent=False)

    def conditions(self, batch: dict[str, Tensor]) -> list[Tensor]:
        """The masked layout and the box."""
        return [one_hot(batch["labels"], len(self.config.classes.names)), batch["box"][:, None].float()]

    def forward(self, batch: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Logits of the object's mask, (N, 1, S, S), and of the background's classes, (N, C, S, S)."""
        place = place_maps(torch.cat([batch["shape_code"], 2 * batch["place"]], 1), self.config.body.framing.size)
        *skips, coarsest = self.encoder([*self.conditions(batch), place])
        features = self.trunk(coarsest)
        return self.object_stream(features, skips), self.context_stream(features, skips) + self.veto

    def outline(self, labels: Pixels, box: Box, label: int) -> Mask:
        """Equation 3 for an addition: the pixels of `box` that a new object of this class covers."""
        window = Window.around(box, labels.shape, self.config.body.framing)
        inputs = layout_inputs(window, window.cut(labels), label)
        straight, flipped = infer(self, inputs, mirrored(inputs))[0][:, 0].sigmoid().cpu().numpy()
        inside = window.grow((straight + flipped[:, ::-1]) / 2)[window.local(box)]
        # Where the network sees no room for the object, it still gets its likeliest third of the box.
        return inside >= min(
            MASK_THRESHOLD, np.quantile(inside[:: 1 + box.height // 64, :: 1 + box.width // 64], 2 / 3)
        )

    def background(self, labels: Pixels, box: Box) -> Pixels:
        """Equation 3 for a deletion: the labels of `box` with nothing movable in it."""
        window = Window.around(box, labels.shape, self.config.body.framing)
        logits = infer(self, layout_inputs(window, window.cut(labels), None))[1]
        return best_labels(logits, window.extent.width, window.extent.height)[window.local(box)]
