"""The losses of the layout generator and the segmenter, and what the two generators' have in common."""

import torch
from timm.optim import Muon
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from sceneforge import nets
from sceneforge.photo.labels import Classes
from sceneforge.photo.layout_generator import LayoutConfig, LayoutGenerator
from sceneforge.photo.parts import as_images, one_hot
from sceneforge.photo.recipes import Adversary, ImageRecipe, LayoutRecipe, SegmenterRecipe
from sceneforge.photo.segmenter import Segmenter, SegmenterConfig

Batch = dict[str, Tensor]


class GanTask(nets.Task):
    def __init__(self, kind: str, model: nn.Module, channels: int, recipe: ImageRecipe | LayoutRecipe) -> None:
        super().__init__(kind, model, model.config)
        self.adversary: Adversary = recipe.adversary
        self.rate, self.betas, self.muon = recipe.rate, recipe.betas, recipe.muon
        sizes = self.adversary
        self.critic = nets.PatchDiscriminator(channels, sizes.width, sizes.layers, sizes.scales, sizes.norm)

    def optimizers(self) -> dict[str, Optimizer]:
        weights = [parameter for name, parameter in self.model.named_parameters() if not name.endswith("codes")]
        generator = (
            Muon(weights, self.rate, 0.02, self.betas[0], nesterov=True, betas=self.betas)
            if self.muon
            else torch.optim.Adam(weights, self.rate, self.betas, fused=True)
        )
        return {"generator": generator, "critic": self.critic_optimizer(self.critic)}

    def critic_optimizer(self, critic: nn.Module) -> Optimizer:
        return torch.optim.Adam(critic.parameters(), self.adversary.rate, (0.5, 0.999), fused=True)

    def contest(self, terms: dict[str, Tensor], made: Tensor, truth: Tensor, conditions: list[Tensor]) -> nets.Losses:
        """`terms` with the conditional adversarial loss (equations 2 and 6) and feature matching (equation 7)."""
        real, fake = self.critic(truth, *conditions), self.critic(made, *conditions)
        terms = terms | {"adversarial": self.adversary.weight * nets.generator_loss(fake)}
        if self.adversary.feature_weight:
            terms["features"] = self.adversary.feature_weight * nets.feature_matching_loss(real, fake)
        return {"generator": terms, "critic": {"adversarial": nets.discriminator_loss(real, fake)}}


class LayoutTask(GanTask):
    def __init__(self, recipe: LayoutRecipe, classes: Classes) -> None:
        super().__init__("layout", LayoutGenerator(LayoutConfig(classes, recipe.body)), len(classes.names) + 2, recipe)
        self.recipe = recipe

    def losses(self, batch: Batch, step: int) -> nets.Losses:
        """Equation 1. The context's target is the true background, wherever it can be seen."""
        assert isinstance(self.model, LayoutGenerator)
        outline, context = self.model(batch)
        inside, truth = (
            batch["box"][:, None] * batch["adds"][:, None, None, None].float(),
            batch["outline"][:, None] / 255,
        )
        mask_error = functional.binary_cross_entropy_with_logits(outline, truth, inside, reduction="sum")
        seen = one_hot(batch["behind"], context.shape[1]) * (self.model.veto == 0)
        terms = {
            "object": self.recipe.object_weight * mask_error / inside.sum().clamp(min=1),
            "context": -self.recipe.context_weight * (context.log_softmax(1) * seen).sum() / seen.sum().clamp(min=1),
        }
        if step < self.adversary.start:
            return {"generator": terms}
        return self.contest(terms, outline.sigmoid() * inside, truth * inside, self.model.conditions(batch))

    def pictures(self, model: LayoutGenerator, batch: Batch) -> Tensor:
        outline, context = model(batch)
        count, box = context.shape[1], batch["box"][:, None]
        shades = [batch["labels"][:, None] / count, context.argmax(1, keepdim=True) / count * box]
        return torch.cat([*shades, batch["outline"][:, None] / 255, outline.sigmoid() * box], 3).expand(-1, 3, -1, -1)


class SegmenterTask(nets.Task):
    def __init__(self, recipe: SegmenterRecipe, classes: Classes, pretrained: bool) -> None:
        config = SegmenterConfig(classes, recipe.encoder, recipe.levels, recipe.width, recipe.area)
        super().__init__("segmenter", Segmenter(config, pretrained), config)
        self.recipe = recipe
        for name, parameter in self.model.get_submodule("encoder").named_parameters():
            parameter.requires_grad_(not name.startswith(recipe.frozen))
        weights = torch.from_numpy(classes.is_labelled * (1.0 + classes.is_movable))[: len(classes.names)]
        self.class_weights: Tensor
        self.register_buffer("class_weights", weights.float())

    def optimizers(self) -> dict[str, Optimizer]:
        named = [(name.startswith("encoder."), p) for name, p in self.model.named_parameters() if p.requires_grad]
        groups = [
            {"params": [p for encodes, p in named if encodes], "lr": self.recipe.encoder_rate},
            {"params": [p for encodes, p in named if not encodes], "lr": self.recipe.rate},
        ]
        return {"segmenter": torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)}

    def losses(self, batch: Batch, step: int) -> nets.Losses:
        """Cross-entropy against each output cell's shares of the classes."""
        logits = self.model(batch["pixels"])
        shares = functional.adaptive_avg_pool2d(one_hot(batch["labels"], logits.shape[1]), logits.shape[-2:])
        return {"segmenter": {"cross_entropy": functional.cross_entropy(logits, shares, self.class_weights)}}

    def pictures(self, model: Segmenter, batch: Batch) -> Tensor:
        logits = functional.interpolate(model(batch["pixels"]), batch["labels"].shape[-2:], mode="bilinear")
        maps = torch.cat([logits.argmax(1), batch["labels"]], 2)[:, None] / logits.shape[1]
        return torch.cat([(as_images(batch["pixels"]) + 1) / 2, maps.expand(-1, 3, -1, -1)], 3)
