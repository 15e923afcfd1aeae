"""A batch of scenes as tensors: labelled 3D boxes, a camera and lamps. The refiner learns nothing else of a scene."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sceneforge.errors import SceneforgeError
from sceneforge.scene.camera import Camera
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.look import Look
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary

LABEL_ATTRIBUTES = ("color", "material", "shape")
_ABSENT = (0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 0)


class Boxes(NamedTuple):
    """B scenes, each padded to N boxes."""

    present: Tensor  # (B, N), false for padding.
    words: Tensor  # (B, N, 3): the index of each of `LABEL_ATTRIBUTES` in the model's vocabulary.
    centres: Tensor  # (B, N, 3)
    half_extents: Tensor  # (B, N, 3)
    yaws_rad: Tensor  # (B, N)
    rows: Tensor  # (B, 3, 4): from the world to the pixels of the network's canvas.
    rays: Tensor  # (B, 3, 3): from (column, row, 1) on the canvas to a direction in the world.
    eyes: Tensor  # (B, 3)
    lamps: Tensor  # (B, L, 3), in the order of the model's look.

    def to(self, device: torch.device) -> "Boxes":
        return Boxes(*(tensor.to(device) for tensor in self))


def canvas_rows(camera: Camera, size: tuple[int, int], corner: tuple[int, int] = (0, 0)) -> NDArray[np.float64]:
    """The projection on to the camera's image once it is stretched to `size` and its origin is moved to `corner`."""
    across, down = size[0] / camera.size[0], size[1] / camera.size[1]
    return np.array([[across, 0, -corner[0]], [0, down, -corner[1]], [0, 0, 1]]) @ np.array(camera.rows)


def pack_boxes(
    graphs: Sequence[ParseGraph], rows: Sequence[NDArray[np.float64]], vocabulary: Vocabulary, look: Look
) -> Boxes:
    """The boxes of `graphs`, seen through `rows`. A lamp that a scene lacks stands where `look` has it."""
    colors, materials, shapes = (
        {word: index for index, word in enumerate(vocabulary.words(name))} for name in LABEL_ATTRIBUTES
    )
    most = max(1, *(len(graph.objects) for graph in graphs))
    values = [
        [
            (1, colors[o.color], materials[o.material], shapes[o.shape], *o.position, *o.half_extents, o.yaw_rad)
            for o in graph.objects
        ]
        + [_ABSENT] * (most - len(graph.objects))
        for graph in graphs
    ]
    nominal = {name: lamp.position for name, lamp in look.lamps.items()}
    lamps = [list((nominal | graph.lamp_positions()).values())[: len(nominal)] for graph in graphs]
    table, matrices = _tensor(values), np.stack(rows)
    return Boxes(
        present=table[..., 0] > 0,
        words=table[..., 1:4].long(),
        centres=table[..., 4:7],
        half_extents=table[..., 7:10],
        yaws_rad=table[..., 10],
        rows=_tensor(matrices),
        rays=_tensor(np.linalg.inv(matrices[..., :3])),
        eyes=_tensor([graph.camera.position for graph in graphs]),
        lamps=_tensor(lamps).reshape(len(graphs), len(nominal), 3),
    )


def _tensor(values: object) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32))


def require_vocabulary(graph: ParseGraph, known: Vocabulary, advice: str) -> None:
    """Refuse a scene with a word that the model never saw, or that meant something else to it."""
    for item in graph.objects:
        for attribute in ATTRIBUTES:
            word = getattr(item, attribute)
            if word not in (words := known.words(attribute)):
                cause = f"the refiner does not know the {attribute} {word!r}, only {', '.join(words)}"
            elif graph.vocabulary is not known and (
                _meaning(graph.vocabulary, attribute, word) != _meaning(known, attribute, word)
            ):
                cause = f"the {attribute} {word!r} is defined otherwise than the refiner learned it"
            else:
                continue
            place = f"{graph.image_filename}: " if graph.image_filename else ""
            raise SceneforgeError(f"{place}object #{item.id}: {cause}; {advice}")


def _meaning(vocabulary: Vocabulary, attribute: str, word: str) -> object:
    """What a picture must get right for its label to be true. The finish is the model's own; a size is in the box."""
    if attribute == "color":
        return vocabulary.colors.get(word)
    if attribute == "material":
        return word in vocabulary.materials and round(vocabulary.materials[word].metallic)
    return attribute == "shape" and word in vocabulary.shapes and vocabulary.shapes[word].solid
