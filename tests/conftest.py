import os
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from sceneforge.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def test_data():
    """The folder that holds `clevr/` and `camvid/`."""
    if not (folder := os.environ.get("SCENEFORGE_TEST_DATA")):
        pytest.skip("SCENEFORGE_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture
def cli(capsys):
    """Run a command in this process; gives its exit status, standard output and standard error."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return stop.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def load_dataset(tmp_path, monkeypatch):
    """Hugging Face's loader, offline. It reads its environment once, on import, so its settings are patched instead."""
    import datasets
    import huggingface_hub.constants

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return partial(datasets.load_dataset, cache_dir=str(tmp_path / "hugging-face"))
