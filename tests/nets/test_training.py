import os
import subprocess
import sys

import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file, save_file
from torch import nn

from sceneforge.errors import SceneforgeError
from sceneforge.nets import (
    ConvBlock,
    PatchDiscriminator,
    Schedule,
    Task,
    discriminator_loss,
    generator_loss,
    load_weights,
    train,
)

SCHEDULE = Schedule(steps=8, batch_size=4, warmup_steps=2, clip_norm=5.0, precision="fp32", checkpoint_every=3)


def network(width):
    return nn.Sequential(ConvBlock(3, width), nn.Dropout(0.05), nn.Conv2d(width, 3, 1))


class Negative(Task):
    """A tiny GAN that learns to negate pictures. Its batches are lists, like a detector's."""

    def __init__(self, seed=0, poisoned_step=None):
        torch.manual_seed(seed)
        super().__init__("toy", network(8), 8)
        self.critic = PatchDiscriminator(3, width=4, layers=3)
        self.poisoned_step = poisoned_step

    def optimizers(self):
        return {
            "generator": torch.optim.Adam(self.model.parameters(), 0.03, fused=True),
            "critic": torch.optim.SGD(self.critic.parameters(), 0.01, momentum=0.9),
        }

    def losses(self, batch, step):
        images = torch.stack(batch)
        made = self.model(images)
        real, fake = self.critic(-images), self.critic(made)
        error = (made + images).abs().mean() * (torch.nan if step == self.poisoned_step else 10)
        return {
            "generator": {"l1": error, "gan": generator_loss(fake)},
            "critic": {"gan": discriminator_loss(real, fake)},
        }

    def pictures(self, model, batch):
        return model(torch.stack(batch))


def batches(rng, size):
    return [torch.from_numpy(rng.normal(size=(3, 8, 8))).float() for _ in range(size)]


def same(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[key], b[key]) for key in a)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_the_loss_falls_and_the_exported_average_has_learnt(tmp_path, precision):
    schedule = replace(SCHEDULE, steps=50, checkpoint_every=50, precision=precision)
    result = train(Negative(), batches, schedule, tmp_path, device="cpu")
    errors = result.losses["generator/l1"]
    assert result.finished and len(errors) == 50 and errors[-1] < errors[0] / 2
    images = torch.randn(4, 3, 8, 8)
    assert (load_weights("toy", int, network, tmp_path, "cpu")(images) + images).abs().mean() < 0.35
    assert (tmp_path / "samples.png").exists() and list((tmp_path / "tensorboard").iterdir())


def test_resuming_equals_an_unbroken_run(tmp_path):
    train(Negative(), batches, SCHEDULE, tmp_path / "whole", device="cpu")
    stopped = train(Negative(), batches, replace(SCHEDULE, minutes=0), tmp_path / "parts", device="cpu")
    assert (stopped.step, stopped.finished) == (1, False)
    with pytest.raises(SceneforgeError, match="generator/l1 is nan at step 5"):
        train(Negative(seed=1, poisoned_step=4), batches, SCHEDULE, tmp_path / "parts", device="cpu")
    resumed = train(Negative(seed=2), batches, SCHEDULE, tmp_path / "parts", device="cpu")
    assert len(resumed.losses["critic/gan"]) == 5
    assert same(*(load_file(tmp_path / run / "checkpoint.safetensors") for run in ("whole", "parts")))


def test_terms_reach_only_their_own_optimiser(tmp_path):
    class RestingCritic(Negative):
        def losses(self, batch, step):
            losses = super().losses(batch, step)
            return losses | {"critic": {"gan": 0 * losses["critic"]["gan"]}}

    task = RestingCritic()
    train(task, batches, SCHEDULE, tmp_path, device="cpu")
    assert same(task.critic.state_dict(), Negative().critic.state_dict())


def test_a_folder_with_other_contents_is_refused(tmp_path):
    train(Negative(), batches, replace(SCHEDULE, steps=1), tmp_path / "run", settings={"data": "a"}, device="cpu")
    with pytest.raises(SceneforgeError, match=r"settings\.data = 'a', not 'b'"):
        train(Negative(), batches, SCHEDULE, tmp_path / "run", settings={"data": "b"}, device="cpu")
    with pytest.raises(SceneforgeError, match="holds other files"):
        train(Negative(), batches, SCHEDULE, tmp_path, device="cpu")


def test_two_processes_stay_in_step(tmp_path):
    shared = os.environ | {
        "MASTER_ADDR": "127.0.0.1",
        "WORLD_SIZE": "2",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "OMP_NUM_THREADS": "1",
    }
    ranks = [
        subprocess.Popen([sys.executable, __file__, tmp_path], env=shared | {"RANK": rank, "LOCAL_RANK": rank})
        for rank in "01"
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (load_file(tmp_path / f"{rank}.safetensors") for rank in "01")
    assert same(first, second)
    alone = Negative()
    train(alone, batches, SCHEDULE, tmp_path / "alone", device="cpu")
    assert not torch.allclose(first["model.2.weight"], alone.model[2].weight, atol=1e-4), "both saw the same batches"


if __name__ == "__main__":
    rank = int(os.environ["RANK"])
    # They meet through a file, because the default rendezvous listens on every interface.
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[1]}/meeting", rank=rank, world_size=2)
    replica = Negative(seed=rank)
    train(replica, batches, SCHEDULE, f"{sys.argv[1]}/run", device="cpu")
    save_file({key: p.contiguous() for key, p in replica.named_parameters()}, f"{sys.argv[1]}/{rank}.safetensors")
    torch.distributed.destroy_process_group()
