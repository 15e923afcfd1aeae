"""What describes a refiner and its training, and the presets."""

from typing import Annotated, Literal

from msgspec import Meta

from sceneforge.nets import Config, Schedule
from sceneforge.nets.training import Count, Positive
from sceneforge.scene.look import Look
from sceneforge.scene.values import Length
from sceneforge.scene.vocabulary import Vocabulary

KIND = "refiner"
LEVELS = 8

Weight = Annotated[float, Meta(ge=0)]
Width = Annotated[int, Meta(ge=2, le=512)]


class Network(Config, frozen=True):
    """`width` is that of the outermost level; the `pruned_skips` outermost levels have no skip connection."""

    design: Literal["slim", "paper"] = "slim"
    width: Width = 64
    pruned_skips: Annotated[int, Meta(ge=0, lt=LEVELS)] = 2


class RefinerConfig(Config, frozen=True):
    """Stored with the weights: the network, and the words, lamps and pixel scale of the images that it learned."""

    network: Network
    vocabulary: Vocabulary
    look: Look
    focal_px: Length


class Recipe(Config, frozen=True):
    """How to train. docs/refiner.md describes each field."""

    network: Network = Network()
    optimizer: Literal["muon", "adam"] = "muon"
    rate: Annotated[float, Meta(gt=0)] = 0.008
    l1_weight: Weight = 100.0
    l1_knee: Weight = 0.04
    detail_weight: Weight = 200.0
    gan_weight: Weight = 0.0
    gan_start: Count = 0
    critic_width: Width = 16
    guided_steps: Count = 1500
    scenes: Positive = 4000
    schedule: Schedule = Schedule(
        steps=10000, batch_size=1, warmup_steps=50, decay_fraction=0.8, ema_decay=0.995, log_every=100
    )


PRESETS = {
    "slim": Recipe(),
    "paper": Recipe(
        network=Network("paper"),
        optimizer="adam",
        rate=2e-4,
        l1_knee=0.0,
        detail_weight=0.0,
        gan_weight=1.0,
        critic_width=64,
        guided_steps=0,
        scenes=70000,
        schedule=Schedule(steps=200000, batch_size=8, workers=4),
    ),
}
