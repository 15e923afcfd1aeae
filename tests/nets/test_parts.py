import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from sceneforge import nets
from sceneforge.errors import SceneforgeError


class Recipe(nets.Config, frozen=True):
    rate: float = 0.1
    widths: tuple[int, ...] = (8,)
    schedule: nets.Schedule = nets.Schedule()


def network(recipe):
    return nn.Sequential(nets.ConvBlock(3, 8, 4, 2), nets.ResidualBlock(8), nets.ConvBlock(8, 3, 3, 2, transposed=True))


def test_an_optional_group_of_settings_can_be_switched_off():
    class Outer(nets.Config, frozen=True):
        inner: Recipe | None

    assert nets.resolve_preset({"a": Outer(Recipe())}, "a", ["inner=null"]) == Outer(None)


def test_overrides_are_typed():
    recipe = nets.resolve_preset({"a": Recipe()}, "a", ["rate=2e-4", "widths=[1, 2]", "schedule.minutes = 3"])
    assert recipe == Recipe(2e-4, (1, 2), nets.Schedule(minutes=3))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("rate", "KEY=VALUE"),
        ("schedule.step=1", "'schedule.steps'"),
        ("schedule.steps=0", ">= 1"),
        ("widths=[", "widths"),
        ("schedule=null", "got `null`"),
        ("schedule={steps: 5}", "unknown setting"),
    ],
)
def test_bad_overrides_are_explained(override, message):
    with pytest.raises(SceneforgeError, match=message):
        nets.resolve_preset({"a": Recipe()}, "a", [override])


def test_weights_round_trip_in_half_precision_and_folding_keeps_the_function(tmp_path):
    torch.manual_seed(0)
    original, images, path = network(None), torch.randn(2, 3, 16, 16), tmp_path / "w.safetensors"
    original(3 * images + 1)
    nets.save_weights(path, original.eval(), "toy", Recipe())
    assert load_file(path)["0.0.weight"].dtype == torch.float16
    loaded = nets.fold_batch_norms(nets.load_weights("toy", Recipe, network, path, "cpu"))
    assert not any(isinstance(module, nn.BatchNorm2d) for module in loaded.modules())
    assert loaded(images).shape == images.shape and torch.allclose(loaded(images), original(images), atol=2e-3)


def test_wrong_weights_are_refused(tmp_path, monkeypatch):
    nets.save_weights(tmp_path / "other", network(None), "other", Recipe())
    nets.save_weights(tmp_path / "misfit", nn.Linear(2, 2), "toy", Recipe())
    (tmp_path / "text").write_text("no weights")
    with monkeypatch.context() as patch:
        patch.setattr(nets.weights, "FORMAT_VERSION", 99)
        nets.save_weights(tmp_path / "newer", network(None), "toy", Recipe())
    causes = {
        "other": "holds 'other'",
        "misfit": "do not fit",
        "text": "not a",
        "newer": "version 99",
        "gone": "no such",
    }
    for name, cause in causes.items():
        with pytest.raises(SceneforgeError, match=f"{name}: .*{cause}"):
            nets.load_weights("toy", Recipe, network, tmp_path / name)


@pytest.mark.parametrize("kind", ["lsgan", "bce", "hinge"])
def test_gan_losses_prefer_the_right_verdicts(kind):
    high, low = [[torch.ones(1, 1, 2, 2)]], [[torch.zeros(1, 1, 2, 2)]]
    assert nets.discriminator_loss(high, low, kind) < nets.discriminator_loss(low, high, kind)
    assert nets.generator_loss(high, kind) < nets.generator_loss(low, kind)


def test_the_discriminator_has_its_depth_and_scales():
    critic, image = nets.PatchDiscriminator(4, width=2, layers=6, scales=2), torch.randn(1, 3, 64, 64)
    verdict = critic(image, image[:, :1])
    assert [(len(layers), layers[-1].shape[-1]) for layers in verdict] == [(6, 4), (6, 2)]
    assert (
        nets.feature_matching_loss(verdict, verdict)
        == 0
        < nets.feature_matching_loss(verdict, critic(-image, image[:, :1]))
    )


@pytest.mark.parametrize(("name", "cause"), [("gpu", "unknown device"), ("cuda:99", "not present")])
def test_bad_devices_are_refused(name, cause):
    with pytest.raises(SceneforgeError, match=cause):
        nets.choose_device(name)
