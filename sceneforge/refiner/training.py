"""`train refiner`: the refiner as a task for the shared training loop."""

from collections.abc import Iterable
from pathlib import Path

import torch
from msgspec.structs import replace
from torch import Tensor
from torch.nn import functional
from torch.optim import Adam, Optimizer

from sceneforge import nets
from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.grammar import Grammar
from sceneforge.refiner.boxes import require_vocabulary
from sceneforge.refiner.config import KIND, PRESETS, Recipe, RefinerConfig
from sceneforge.refiner.data import Batch, Batches, Examples
from sceneforge.refiner.inference import build_generator
from sceneforge.refiner.projector import MAP_CHANNELS
from sceneforge.refiner.slim import SlimGenerator
from sceneforge.refiner.unet import Generator

_CRITIC_LAYERS = 6
_CRITIC_RATE = 2e-4
_BETAS = (0.5, 0.999)  # pix2pix's.
_GUIDE_WEIGHT = 10.0


class RefinerTask(nets.Task):
    """L1 to the true image and to its slopes, and a conditional GAN loss where the recipe has one."""

    model: Generator

    def __init__(self, recipe: Recipe, config: RefinerConfig) -> None:
        super().__init__(KIND, build_generator(config), config)
        self.recipe = recipe
        self.critic = None
        if recipe.gan_weight:
            self.critic = nets.PatchDiscriminator(MAP_CHANNELS + 3, recipe.critic_width, _CRITIC_LAYERS)

    def optimizers(self) -> dict[str, Optimizer]:
        from timm.optim import Muon

        parameters, rate = list(self.model.parameters()), self.recipe.rate
        generator = (
            Muon(
                parameters,
                rate,
                0.04,
                nesterov=True,
                adjust_lr_fn="original",
                fallback_lr_scale=0.25,
                betas=(0.95, 0.99),
            )
            if self.recipe.optimizer == "muon"
            else Adam(parameters, rate, _BETAS, fused=True)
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
        errors = made - images
        terms["l1"] = recipe.l1_weight * self._distance(errors)
        if recipe.detail_weight and step >= recipe.guided_steps:
            slopes = self._distance(errors.diff(dim=-1)) + self._distance(errors.diff(dim=-2))
            terms["detail"] = recipe.detail_weight * slopes
        if self.critic is None or step < recipe.gan_start:
            return {"generator": terms}
        instance_map = self.model.projector(batch.boxes, size).detach()
        real, fake = (self.critic(instance_map, 2 * image - 1) for image in (images, made))
        terms["gan"] = recipe.gan_weight * nets.generator_loss(fake, "bce")
        return {"generator": terms, "critic": {"gan": nets.discriminator_loss(real, fake, "bce")}}

    def _distance(self, errors: Tensor) -> Tensor:
        """pix2pix weighs L1 on images in -1..1, hence the 2."""
        return 2 * functional.smooth_l1_loss(errors, errors.new_zeros(()).expand_as(errors), beta=self.recipe.l1_knee)

    def pictures(self, model: Generator, batch: Batch) -> Tensor:
        """Pairs of a refined image and the true one."""
        images, _, size = _unpacked(batch)
        return torch.stack([model(batch.boxes, size), images], 1)[:8].flatten(0, 1)


def _unpacked(batch: Batch) -> tuple[Tensor, Tensor, tuple[int, int]]:
    planes = batch.pixels.permute(0, 3, 1, 2).contiguous() * (1 / 255)
    return planes[:, :3], planes[:, 3:], (planes.shape[-1], planes.shape[-2])


def train_refiner(
    source: StrPath | Grammar,
    output: StrPath,
    *,
    preset: str = "slim",
    overrides: Iterable[str] = (),
    split: str | None = None,
    start: StrPath | None = None,
    device: str | None = None,
) -> nets.TrainingResult:
    """Train a refiner in the folder `output`, or resume the run there.

    `source` is a grammar, whose scenes are traced, or a folder of images with their scenes, such as CLEVR's download.
    `start` is weights to go on from, or "shipped"; the network and its vocabulary are then those of that file,
    and `guided_steps` defaults to 0, as it has learned its outlines.
    """
    recipe = nets.resolve_preset(PRESETS, preset, overrides if start is None else ["guided_steps=0", *overrides])
    begun = None
    if start is not None:
        weights = None if start == "shipped" else Path(start)
        begun = nets.load_weights(KIND, RefinerConfig, build_generator, weights, "cpu")
        if (design := begun.config.network.design) != recipe.network.design:
            raise SceneforgeError(f"{start}: holds a network of the {design} preset; pass --preset {design}")
        if recipe.network not in (PRESETS[preset].network, begun.config.network):
            raise SceneforgeError(f"{start}: its network is kept as it is; leave out --start or the network.* settings")
        recipe = replace(recipe, network=begun.config.network)
    examples = Examples(source, recipe.scenes, recipe.schedule.seed, split)
    config = begun.config if begun else examples.describe(recipe.network)
    advice = "leave out --start to learn other words" if begun else "all scenes must define a word alike"
    for graph in examples.graphs:
        require_vocabulary(graph, config.vocabulary, advice)
    torch.manual_seed(recipe.schedule.seed)
    task = RefinerTask(recipe, config)
    if begun:
        task.model.load_state_dict(begun.state_dict())
    batches = Batches(examples, config, [task.model.canvas(graph.camera) for graph in examples.graphs])
    settings = {"recipe": recipe, "data": examples.identity, "start": start and str(start)}
    return nets.train(task, batches, recipe.schedule, Path(output), settings=settings, device=device)
