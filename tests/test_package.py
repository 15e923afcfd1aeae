"""What holds for the package as a whole."""

import pkgutil
import subprocess
import sys

import sceneforge


def test_every_export_loads_and_none_shares_a_packages_name():
    assert all(callable(getattr(sceneforge, name)) for name in sceneforge.__all__)
    assert not set(sceneforge.__all__) & {module.name for module in pkgutil.iter_modules(sceneforge.__path__)}


def test_sampling_and_tracing_do_not_import_torch():
    code = "import sys, sceneforge as sf; sf.trace(sf.sample('clevr', 1, seed=0)[0]); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
