import subprocess
import sys

from sceneforge.scene import compiled
from sceneforge.tracer import render


def test_cached_kernels_load_without_the_compiler():
    code = "import sys, sceneforge as sf; sf.trace(sf.compose([])); print('numba.np.linalg' in sys.modules)"
    *_, second = (subprocess.check_output([sys.executable, "-c", code], text=True) for _ in range(2))
    assert second.strip() == "False"


def test_a_kernels_cache_goes_stale_when_a_function_that_it_calls_changes(monkeypatch):
    before = compiled._source_digest(render.__name__)
    read = compiled.Path.read_bytes
    for name, stale in (("solids.py", True), ("lanes.py", True), ("maps.py", True), ("relations.py", False)):
        monkeypatch.setattr(
            compiled.Path, "read_bytes", lambda path, name=name: read(path) + b"#" * (path.name == name)
        )
        assert (compiled._source_digest.__wrapped__(render.__name__) != before) == stale
