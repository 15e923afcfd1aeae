import os
import resource
import signal
import subprocess
import sys
import threading
import time

import pytest

from sceneforge.datasets import generate
from sceneforge.errors import SceneforgeError
from sceneforge.jobs import ordered

OPTIONS = {"size": "24x16", "quality": "draft", "seed": 0}
COUNT = 300


def command(folder):
    options = [word for key, value in OPTIONS.items() for word in (f"--{key}", str(value))]
    program = [sys.executable, "-c", "from sceneforge.cli.main import main; main()"]
    return [*program, "generate", "clevr", "-n", str(COUNT), "-o", str(folder), "--workers", "1", *options]


def wait_for_image(folder, index):
    deadline = time.monotonic() + 120
    while not (folder / f"images/CLEVR_train_{index:06d}.png").exists():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return generate("clevr", COUNT, tmp_path_factory.mktemp("unbroken"), **OPTIONS).path


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes_to_the_same_bytes(tmp_path, unbroken, contents, how):
    def hear_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A shell's background jobs ignore them.

    with subprocess.Popen(command(tmp_path), stderr=subprocess.PIPE, text=True, preexec_fn=hear_interrupts) as run:
        wait_for_image(tmp_path, 30)
        run.send_signal(signal.SIGSTOP)
        try:
            with pytest.raises(SceneforgeError, match="another run"):
                generate("clevr", COUNT, tmp_path, **OPTIONS)
        finally:
            run.send_signal(how)
            run.send_signal(signal.SIGCONT)
        said = run.communicate()[1]
    assert run.returncode in (130, -9) and "Traceback" not in said and not (tmp_path / "scenes.json").exists()
    generate("clevr", COUNT, tmp_path, **OPTIONS)
    assert contents(tmp_path) == contents(unbroken)


def test_a_full_disk_loses_nothing(tmp_path, unbroken, contents):
    """A limit on the size of files makes the system refuse a write half way, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (200, 100_000, 600_000):  # It runs out in an image, in the journal, and in the scene file.
        resource.setrlimit(resource.RLIMIT_FSIZE, (room + 200, limits[1]))
        try:
            with pytest.raises(SceneforgeError, match="the same command resumes"):
                generate("clevr", COUNT, tmp_path, progress=False, **OPTIONS)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    generate("clevr", COUNT, tmp_path, **OPTIONS)
    assert contents(tmp_path) == contents(unbroken)


@pytest.mark.parametrize("format", ["clevr", "coco", "webdataset", "imagefolder"])
def test_a_larger_n_extends_and_lost_files_come_back(tmp_path, contents, format):
    options = {"size": 16, "quality": "draft", "format": format, "shard_size": 4}
    seed = generate("clevr", 6, tmp_path / "grown", **options).seed
    assert generate("clevr", 13, tmp_path / "grown", **options).seed == seed
    generate("clevr", 13, tmp_path / "whole", seed=seed, **options)
    assert contents(tmp_path / "grown") == contents(tmp_path / "whole")
    next((tmp_path / "grown").rglob("*000001.*")).unlink()
    generate("clevr", 13, tmp_path / "grown", **options)
    assert contents(tmp_path / "grown") == contents(tmp_path / "whole")


@pytest.mark.parametrize(
    "other",
    [{"seed": 1}, {"size": 16}, {"split": "val"}, {"quality": "best"}, {"where": "red cube"}, {"maps": "depth"}],
)
def test_other_settings_are_refused(unbroken, contents, other):
    before = contents(unbroken)
    with pytest.raises(SceneforgeError, match="other settings"):
        generate("clevr", COUNT, unbroken, **OPTIONS | other)
    assert contents(unbroken) == before


def test_a_smaller_n_is_refused(unbroken):
    with pytest.raises(SceneforgeError, match=f"holds {COUNT} images already"):
        generate("clevr", 5, unbroken, **OPTIONS)


def test_an_edited_scene_file_is_not_written_over(tmp_path):
    generate("clevr", 1, tmp_path, **OPTIONS)
    (tmp_path / "scenes.json").write_text("edited")
    with pytest.raises(SceneforgeError, match="was changed"):
        generate("clevr", 2, tmp_path, **OPTIONS)
    (tmp_path / "scenes.json").rename(tmp_path / "mine.json")
    assert generate("clevr", 2, tmp_path, **OPTIONS).count == 2 and (tmp_path / "mine.json").read_text() == "edited"


def test_processes_give_the_same_bytes(tmp_path, unbroken, contents, monkeypatch):
    monkeypatch.setattr(ordered._GilWatch, "wants_processes", lambda self, remaining: True)
    generate("clevr", COUNT, tmp_path, workers=2, **OPTIONS)
    assert contents(tmp_path) == contents(unbroken)


def test_dask_gives_the_same_bytes_though_a_worker_is_killed(tmp_path, unbroken, contents):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **local) as cluster:
        killed = []

        def kill_a_busy_worker():
            wait_for_image(tmp_path, 10)
            while not (busy := [state for state in list(cluster.scheduler.workers.values()) if state.processing]):
                time.sleep(0.002)
            os.kill(busy[0].pid, signal.SIGKILL)
            killed.append(not (tmp_path / "scenes.json").exists())

        threading.Thread(target=kill_a_busy_worker, daemon=True).start()
        generate("clevr", COUNT, tmp_path, scheduler=cluster.scheduler_address, **OPTIONS)
    assert killed == [True] and contents(tmp_path) == contents(unbroken)


@pytest.mark.parametrize("format", ["clevr", "webdataset"])
def test_overwrite_cuts_a_stopped_run_down_to_a_smaller_n(tmp_path, contents, monkeypatch, format):
    options = {"format": format, "shard_size": 4, **OPTIONS}
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr("sceneforge.formats.layouts.ClevrLayout.finish", lambda *_: sys.exit())
        generate("clevr", 11, tmp_path / "cut", **options)
    generate("clevr", 5, tmp_path / "cut", overwrite=True, **options)
    generate("clevr", 5, tmp_path / "whole", **options)
    assert contents(tmp_path / "cut") == contents(tmp_path / "whole")
