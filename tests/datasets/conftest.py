import hashlib

import pytest


@pytest.fixture
def contents():
    """Every file below a folder, hidden ones too, with a hash of its bytes."""

    def of(folder):
        files = (path for path in folder.rglob("*") if path.is_file())
        return {str(path.relative_to(folder)): hashlib.sha1(path.read_bytes()).hexdigest() for path in files}

    return of
