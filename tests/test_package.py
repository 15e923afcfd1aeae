"""What holds for the package as a whole."""

import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest

import sceneforge

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_every_export_loads_and_none_shares_a_packages_name():
    assert all(callable(getattr(sceneforge, name)) for name in sceneforge.__all__)
    assert not set(sceneforge.__all__) & {module.name for module in pkgutil.iter_modules(sceneforge.__path__)}


def test_sampling_and_tracing_do_not_import_torch():
    code = "import sys, sceneforge as sf; sf.trace(sf.sample('clevr', 1, seed=0)[0]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_page_names_only_files_and_functions_that_exist(page):
    text = page.read_text(encoding="utf-8")
    targets = [page.parent / link for link in re.findall(r"\]\((?!https?:)([^)#]+)", text)]
    targets += [ROOT / script for script in re.findall(r"scripts/\w+\.py", text)]
    assert [str(target) for target in targets if not target.exists()] == []
    assert set(re.findall(r"\b(?:sf|sceneforge)\.(\w+)\(", text)) <= set(sceneforge.__all__)


def test_the_readmes_python_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    exec(example, names := {})
    assert sorted(item.label for item in names["parsed"].objects) == sorted(
        item.label for item in names["scene"].objects
    )
    assert len(names["stored"]) < 80 and names["edited"].shape == names["image"].shape
