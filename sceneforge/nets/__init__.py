"""What every network shares: blocks, losses, the training loop, presets and weight files."""

from sceneforge.nets.adversarial import PatchDiscriminator, discriminator_loss, feature_matching_loss, generator_loss
from sceneforge.nets.blocks import ConvBlock, ResidualBlock, fold_batch_norms
from sceneforge.nets.devices import autocast, choose_device, place
from sceneforge.nets.presets import Config, resolve_preset
from sceneforge.nets.pretrained import PerceptualLoss, backbone, imagenet_normalized
from sceneforge.nets.training import Losses, Schedule, Task, TrainingResult, train
from sceneforge.nets.weights import load_weights, save_weights, shipped_weights

__all__ = [
    "Config",
    "ConvBlock",
    "Losses",
    "PatchDiscriminator",
    "PerceptualLoss",
    "ResidualBlock",
    "Schedule",
    "Task",
    "TrainingResult",
    "autocast",
    "backbone",
    "choose_device",
    "discriminator_loss",
    "feature_matching_loss",
    "fold_batch_norms",
    "generator_loss",
    "imagenet_normalized",
    "load_weights",
    "place",
    "resolve_preset",
    "save_weights",
    "shipped_weights",
    "train",
]
