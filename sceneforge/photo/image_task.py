"""The losses of the image generator."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from sceneforge import nets
from sceneforge.photo.image_generator import ImageConfig, ImageGenerator
from sceneforge.photo.labels import OUTSIDE, Classes
from sceneforge.photo.parts import as_images, one_hot
from sceneforge.photo.recipes import ImageRecipe
from sceneforge.photo.tasks import Batch, GanTask


class ClassCritic(nn.Module):
    """Gives each place of a picture a class, or the extra class "generated", from VGG's third and fourth stages.

    To fool it, a generator must paint what is typical of each class, and its ImageNet features make it a good judge
    after few examples.
    """

    def __init__(self, count: int, width: int = 96) -> None:
        super().__init__()
        self.fine, self.coarse = (
            nn.Conv2d(channels, width, kernel, padding="same") for channels, kernel in ((256, 1), (512, 3))
        )
        block = nets.ConvBlock(width, width, norm="none", activation="leaky")
        self.head = nn.Sequential(nn.LeakyReLU(0.2), nn.Dropout2d(0.1), block, nn.Conv2d(width, count + 1, 1))

    def forward(self, levels: list[Tensor]) -> Tensor:
        """Log-probabilities, (N, count + 1, H / 4, W / 4)."""
        fine, coarse = (level / (level.square().mean(1, keepdim=True) + 1e-2).sqrt() for level in levels[2:4])
        features = self.fine(fine) + functional.interpolate(self.coarse(coarse), fine.shape[-2:], mode="bilinear")
        return self.head(features).float().log_softmax(1)

    def costs(self, levels: list[Tensor], layout: Tensor) -> tuple[Tensor, Tensor]:
        """The cross-entropy, where the one-hot `layout` is not zero, against its classes and against "generated"."""
        verdict = self(levels)
        shares = functional.adaptive_avg_pool2d(layout, verdict.shape[-2:])
        shares = shares / shares.sum().clamp(min=1)
        return -(verdict[:, :-1] * shares).sum(), -(verdict[:, -1:] * shares).sum()


class ImageTask(GanTask):
    """A batch has the parts that `ImageBatches` names."""

    def __init__(self, recipe: ImageRecipe, classes: Classes) -> None:
        model = ImageGenerator(ImageConfig(classes, recipe.body, recipe.streams, recipe.guided, recipe.styles))
        self.class_count, self.conditioned = len(classes.names), recipe.streams != "image"
        super().__init__("image", model, 4 + self.conditioned * self.class_count, recipe)
        self.recipe = recipe
        self.perceptual = nets.PerceptualLoss(recipe.perceptual_weights) if recipe.perceptual_weights else None
        self.class_critic = ClassCritic(self.class_count) if recipe.class_weight else None

    def optimizers(self) -> dict[str, Optimizer]:
        optimizers = super().optimizers()
        assert isinstance(self.model, ImageGenerator)
        if self.model.details is not None:
            # Each code is seen rarely, so it needs far longer steps than the network.
            codes = {"params": [self.model.details.codes], "lr": 10 * self.rate, "use_fallback": True}
            optimizers["generator"].add_param_group(codes)
        if self.class_critic is not None:
            optimizers["class_critic"] = self.critic_optimizer(self.class_critic)
        return optimizers

    def losses(self, batch: dict[str, Batch], step: int) -> nets.Losses:
        """Equation 5, on the generated hole set into its real surroundings, so that every term sees the seam."""
        terms: dict[str, Tensor] = {}
        losses: nets.Losses = {}
        for name, part in batch.items():
            made, truth, layout, known = self._judged(part)
            terms[f"{name}_pixels"] = self.recipe.pixel_weight * functional.l1_loss(made, truth)
            if self.perceptual is None or step < self.recipe.perceptual_start:
                continue
            depth = None if name == "plain" else 3  # A stored object lacks only its finest detail.
            fake, real = self.perceptual.features(made, depth), self.perceptual.features(truth, depth)
            terms[f"{name}_perceptual"] = self.perceptual(fake, real)
            if self.class_critic is not None and name == "plain":
                hidden = layout * (1 - known)
                as_classes, as_generated = self.class_critic.costs(fake, hidden)
                terms["classes"] = self.recipe.class_weight * as_classes
                losses["class_critic"] = {"real": self.class_critic.costs(real, hidden)[0], "generated": as_generated}
        if step < self.adversary.start:
            return {"generator": terms} | losses
        # The patch discriminator sees the last part, which is the finest.
        return self.contest(terms, made, truth, [known, layout] if self.conditioned else [known]) | losses

    def _judged(self, part: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The generated window and the true one, the layout and the known pixels, without the rim."""
        size = part["known"].shape[-1]
        rim = round(size * self.recipe.unjudged_rim)
        judged = (..., slice(rim, size - rim), slice(rim, size - rim))
        labels = part["labels"][judged]
        made, truth = (
            (image[judged] * (labels != OUTSIDE)[:, None]).contiguous(memory_format=torch.channels_last)
            for image in (self.model(part), as_images(part["target"]))
        )
        return made, truth, one_hot(labels, self.class_count), part["known"][judged][:, None].float()

    def pictures(self, model: ImageGenerator, batch: dict[str, Batch]) -> Tensor:
        rows = []
        for part in batch.values():
            given = torch.where(part["known"][:, None], as_images(part["pixels"]), as_images(part["style"]))
            rows.append((torch.cat([given, model(part), as_images(part["target"])], 3) + 1) / 2)
        return torch.cat([functional.interpolate(row, rows[-1].shape[-2:]) for row in rows[::-1]])
