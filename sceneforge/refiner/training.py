"""`train refiner`: the refiner as a task for the shared training loop."""

from collections.abc import Iterable
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim import Adam, Optimizer

from sceneforge import nets
from sceneforge.files import StrPath
from sceneforge.grammar import Grammar
from sceneforge.refiner.config import KIND, PRESETS, Recipe, RefinerConfig
from sceneforge.refiner.data import Batch, Batches, Examples
from sceneforge.refiner.inference import build_generator
from sceneforge.refiner.muon import Muon
from sceneforge.refiner.projector import MAP_CHANNELS
from sceneforge.refiner.slim import SlimGenerator
from sceneforge.refiner.unet import Generator

_CRITIC_LAYERS = 6
_CRITIC_RATE = 2e-4
_BETAS = (0.5, 0.999)  # pix2pix's.
_GUIDE_WEIGHT = 10.0


class RefinerTask(nets.Task):
    """L1 to the true image, and a conditional GAN loss where the recipe has one."""

    model: Generator

    def __init__(self, recipe: Recipe, config: RefinerConfig) -> None:
        super().__init__(KIND, build_generator(config), config)
        self.recipe = recipe
        self.critic = None
        if recipe.gan_weight:
            self.critic = nets.PatchDiscriminator(MAP_CHANNELS + 3, recipe.critic_width, _CRITIC_LAYERS)

    def optimizers(self) -> dict[str, Optimizer]:
        parameters, rate = list(self.model.parameters()), self.recipe.rate
        generator = (
            Muon(parameters, rate) if self.recipe.optimizer == "muon" else Adam(parameters, rate, _BETAS, fused=True)
        )
        critic = {"critic": Adam(self.critic.parameters(), _CRITIC_RATE, _BETAS, fused=True)} if self.critic else {}
        return {"generator": generator, **critic}

    def losses(self, batch: Batch, step: int) -> nets.Losses:
        recipe, terms = self.recipe, {}
        images, masks, size = _unpacked(batch)
        if isinstance(self.model, SlimGenerator) and step < recipe.guided_steps:
            made, guide = self.model.guided(batch.boxes, images, masks)
            terms["guide"] = _GUIDE_WEIGHT * (1 - step / recipe.guided_steps) * guide
        else:
            made = self.model(batch.boxes, size)
        # pix2pix weighs L1 on images in -1..1, hence the 2.
        terms["l1"] = 2 * recipe.l1_weight * functional.smooth_l1_loss(made, images, beta=recipe.l1_knee)
        if self.critic is None or step < recipe.gan_start:
            return {"generator": terms}
        instance_map = self.model.projector(batch.boxes, size).detach()
        real, fake = (self.critic(instance_map, 2 * image - 1) for image in (images, made))
        terms["gan"] = recipe.gan_weight * nets.generator_loss(fake, "bce")
        return {"generator": terms, "critic": {"gan": nets.discriminator_loss(real, fake, "bce")}}

    def pictures(self, model: Generator, batch: Batch) -> Tensor:
        """Pairs of a refined image and the true one."""
        images, _, size = _unpacked(batch)
        return torch.stack([model(batch.boxes, size), images], 1)[:8].flatten(0, 1)


def _unpacked(batch: Batch) -> tuple[Tensor, Tensor, tuple[int, int]]:
    planes = batch.pixels.permute(0, 3, 1, 2).contiguous() * (1 / 255)
    return planes[:, :3], planes[:, 3:], (planes.shape[-1], planes.shape[-2])


def train_refiner(
    data: StrPath | Grammar,
    output: StrPath,
    *,
    preset: str = "slim",
    overrides: Iterable[str] = (),
    device: str | None = None,
) -> nets.TrainingResult:
    """Train a refiner in the folder `output`, or resume the run there.

    `data` is a grammar, whose scenes are traced, or a folder of images with their scenes, such as CLEVR's download.
    """
    recipe = nets.resolve_preset(PRESETS, preset, overrides)
    examples = Examples(data, recipe.scenes, recipe.schedule.seed)
    config = examples.describe(recipe.network)
    torch.manual_seed(recipe.schedule.seed)
    task = RefinerTask(recipe, config)
    batches = Batches(examples, config, [task.model.canvas(graph.camera) for graph in examples.graphs])
    settings = {"recipe": recipe, "data": examples.identity}
    return nets.train(task, batches, recipe.schedule, Path(output), settings=settings, device=device)
