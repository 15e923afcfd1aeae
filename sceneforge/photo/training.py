"""Training the three networks on a data set's folder."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import torch

from sceneforge import nets
from sceneforge.errors import SceneforgeError, unknown
from sceneforge.nets.training import Batches
from sceneforge.nets.weight_files import read_tensors, weights_file
from sceneforge.photo.examples import LayoutBatches, SegmenterBatches
from sceneforge.photo.image_examples import ImageBatches
from sceneforge.photo.image_generator import ImageGenerator
from sceneforge.photo.image_task import ImageTask
from sceneforge.photo.readers import read_photo_set
from sceneforge.photo.recipes import (
    IMAGE_PRESETS,
    LAYOUT_PRESETS,
    SEGMENTER_PRESETS,
    ImageRecipe,
    LayoutRecipe,
    SegmenterRecipe,
)
from sceneforge.photo.tasks import LayoutTask, SegmenterTask

PRESETS: dict[str, dict] = {"layout": LAYOUT_PRESETS, "image": IMAGE_PRESETS, "segmenter": SEGMENTER_PRESETS}


def train_photo_network(
    kind: Literal["layout", "image", "segmenter"],
    data: Path | str,
    output: Path | str,
    *,
    preset: str = "slim",
    overrides: Iterable[str] = (),
    split: str = "train",
    subset: str | None = None,
    start: Path | str | None = None,
    device: str | None = None,
) -> nets.TrainingResult:
    """Train one network on the data set in `data`, or resume its run in `output`.

    `start` names weights to go on from, or is `shipped`.
    """
    if kind not in PRESETS:
        raise unknown("network", kind, PRESETS)
    if kind == "image" and start is not None:  # The pixel loss alone would blur what the weights have learnt.
        overrides = ["perceptual_start=0", *overrides]
    recipe: LayoutRecipe | ImageRecipe | SegmenterRecipe = nets.resolve_preset(PRESETS[kind], preset, overrides)
    photos = read_photo_set(data, split, subset)
    torch.manual_seed(recipe.schedule.seed)
    task: nets.Task
    batches: Batches
    if isinstance(recipe, LayoutRecipe):
        task, batches = LayoutTask(recipe, photos.classes), LayoutBatches(photos, recipe.body.framing)
    elif isinstance(recipe, ImageRecipe):
        task, batches = (
            ImageTask(recipe, photos.classes),
            ImageBatches(photos, recipe.body.framing, recipe.styles, recipe.stored),
        )
    else:
        task = SegmenterTask(recipe, photos.classes, recipe.pretrained and start is None)
        batches = SegmenterBatches(photos, recipe.crop, recipe.area)
    if start is not None:
        _start_from(weights_file(kind, None if start == "shipped" else start), task)
    if isinstance(batches, ImageBatches) and isinstance(task.model, ImageGenerator):
        task.model.stock(batches.stored())
    source = {"folder": photos.root.resolve().name, "split": split, "subset": subset, "photos": len(photos)}
    settings = {"recipe": recipe, "data": source}
    return nets.train(task, batches, recipe.schedule, output, settings=settings, device=device)


def _start_from(file: Path, task: nets.Task) -> None:
    tensors, config = read_tensors(file, task.kind, type(task.config))
    if config != task.config:
        raise SceneforgeError(f"{file}: has other classes or sizes than this data set and preset")
    task.model.load_state_dict(tensors)
