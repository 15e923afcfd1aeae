"""The files in `golden` were written by format version 1. They and their graphs must never be made again."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from sceneforge.codec import open_archive
from sceneforge.formats import read_image
from sceneforge.formats.scene_writer import encode_json
from sceneforge.metrics import psnr

GOLDEN = Path(__file__).with_name("golden")
DRAWN = ("clevr", "world", "unusual", "picture", "folder")


@pytest.mark.parametrize("name", [*DRAWN, "exact", "lossy"])
def test_a_stored_file_gives_the_same_graphs_to_the_last_bit(name):
    archive = open_archive(GOLDEN / f"{name}.sfg")
    graphs = [archive.graph(index) if archive.has_graph(index) else None for index in range(len(archive))]
    assert json.loads(encode_json(graphs)) == json.loads((GOLDEN / f"{name}.graphs.json").read_bytes())


@pytest.mark.parametrize("name", DRAWN)
def test_a_stored_file_gives_the_same_image_within_40_db(name):
    assert psnr(open_archive(GOLDEN / f"{name}.sfg").image(0), read_image(GOLDEN / f"{name}.webp")) >= 40


def test_stored_names_and_text_come_back():
    assert open_archive(GOLDEN / "folder.sfg").names == ["towers/é.png", "upside down.jpg"]
    assert open_archive(GOLDEN / "exact.sfg").files == {"scenes.json": (GOLDEN / "scenes.json").read_bytes()}


def test_decoding_needs_neither_torch_nor_the_bundled_grammar(tmp_path):
    program = """
import sys
from sceneforge.cli.main import main
from sceneforge.scene import defaults
defaults._clevr = sys.modules["torch"] = None
from sceneforge.codec import open_archive
open_archive(sys.argv[1]).image(1)
main(["decompress", sys.argv[2], "-o", sys.argv[3]])
"""
    paths = [GOLDEN / "exact.sfg", GOLDEN / "clevr.sfg", tmp_path / "out.png"]
    subprocess.run([sys.executable, "-c", program, *paths], check=True)
    assert read_image(tmp_path / "out.png").shape == (320, 480, 3)
