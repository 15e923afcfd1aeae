"""The README and the manual: their links lead somewhere, and their examples run.

Each page runs from top to bottom in one folder, with the stand-ins of conftest.py and at the sizes of `SHRINK`.
"""

import argparse
import glob
import re
import runpy
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt
from typer.core import TyperCommand

import sceneforge

ROOT = Path(__file__).parents[2]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

NOT_RUN = {
    r"^(make|pip|conda) ": "it installs",
    r"^accelerate ": "it needs several GPUs",
    r"\$SCRATCH": "it needs SLURM",
    r"^dask |--scheduler": "it needs a cluster; tests/jobs starts one",
    r"^(tensorboard|sceneforge serve)": "it serves until it is stopped",
    r"\$CYCLES|\$SCENIC": "it needs Blender or Scenic",
    r"^[^#]*(--outputs|--judge) ": "it needs another method's pictures or model",
    r"scripts/(?!\w+_figures)|clevr/check|ablation/": "it is a benchmark or a recipe, on real data or for minutes",
}
SHRINK = {
    r"-n \d\d+": "-n 4",
    r"((?:generate|sample)\([^,]+), \d{3,}": r"\1, 4",
    r"(workers|batch_size|steps)=\d+": r"\1=2",
    r"(for .*:\n +)\.\.\.": r"\1break",
}
SHORT = ["schedule.steps=2", "schedule.batch_size=2", "schedule.workers=0"]
_NARROW = ["body.widths=[8,8]", "body.blocks=1", "body.framing.size=32", "adversary.width=4", "adversary.layers=3"]
NARROW_PAPER = {  # test_paper_presets.py trains them at their true sizes.
    "parser": ["model.encoder=resnet10t", "model.width=32"],
    "refiner": ["network.width=4", "critic_width=4"],
    "layout": _NARROW,
    "image": [*_NARROW, "perceptual_weights=[]"],
    "segmenter": ["encoder=resnet10t", "width=8", "area=32768", "crop=64"],
}
LONGER = {"toys.yaml": ["schedule.steps=50", "schedule.warmup_steps=10"]}  # Its parser has to explain an image.


def tokens(name):
    return MarkdownIt().enable("table").parse(PAGES[name].read_text(encoding="utf-8"))


def examples(name):
    """Each Python or YAML block and each shell command of a page, as its language, its block's line and its text."""
    for block in tokens(name):
        if block.type != "fence":
            continue
        line, text = block.map[0] + 1, block.content
        if block.info == "sh" or (not block.info and re.search(r"^(sceneforge|python) ", text, re.MULTILINE)):
            script = text.startswith("#!")  # Of a batch script, only our own commands can be checked.
            for command in re.split(r"\n|&&", text.replace("\\\n", "")):
                if (words := shlex.split(command, comments=True)) and (words[0] == "sceneforge" or not script):
                    yield "sh", line, re.sub(r"^(\s*[A-Z_]+=\S+ )*\s*", "", command)
        elif block.info in ("python", "yaml"):
            yield block.info, line, text


def why_not_run(command):
    return next((reason for pattern, reason in NOT_RUN.items() if re.search(pattern, command)), None)


def shrunk(text):
    for pattern, smaller in SHRINK.items():
        text = re.sub(pattern, smaller, text)
    return text


def run_command(words, cli, monkeypatch):
    """In this process, which spares each command its imports."""
    words = [match for word in words for match in sorted(glob.glob(word)) or [word]]  # noqa: PTH207
    match words:
        case ["sceneforge", *arguments]:
            status, _, error = cli(*arguments)
            assert status == 0, error
        case ["python", "-c", code]:
            exec(code, {})
        case ["python", script, *arguments]:
            monkeypatch.setattr(sys, "argv", [script, *arguments])
            monkeypatch.syspath_prepend(ROOT / "scripts")
            runpy.run_path(str(ROOT / script), run_name="__main__")
        case ["cp", source, target]:
            shutil.copy(source, target)
        case _:
            pytest.fail(f"neither run nor listed in NOT_RUN: {shlex.join(words)}")


def briefly(words):
    """A training command with the settings that shorten it."""
    if words[:2] != ["sceneforge", "train"]:
        return words
    settings = [*SHORT, *(NARROW_PAPER[words[2]] if "paper" in words else []), *LONGER.get(words[3], [])]
    return [*words, *(f"--set={setting}" for setting in settings)]


@pytest.mark.parametrize("name", [name for name in PAGES if any(examples(name))])
def test_a_pages_examples_run(name, cli, values, stand_in, load_dataset, monkeypatch, tmp_path):
    monkeypatch.setattr("datasets.load_dataset", load_dataset)
    for language, line, text in examples(name):
        words = shlex.split(shrunk(text), comments=True) if language == "sh" else re.findall(r'"([^"]+)"', text)
        if language == "sh" and why_not_run(text):
            continue
        outputs = [word for option, word in pairwise(words) if option == "-o"]
        for word in words:
            if word not in outputs:
                stand_in(word.split("/")[0], tmp_path)
        try:
            if language == "sh":
                run_command(briefly(words), cli, monkeypatch)
                assert all(Path(output).exists() for output in outputs)
            elif language == "python":
                (file := tmp_path / f"line_{line}.py").write_text(shrunk(text))  # Numba and tracebacks read it.
                exec(compile(file.read_text(), file, "exec"), values)
            else:
                sceneforge.sample(sceneforge.parse_grammar(text), 1, seed=0)
                if saved := re.match(r"# (\S+\.yaml)\n", text):
                    Path(saved[1]).write_text(text)
        except Exception as error:
            error.add_note(f"{name}, in the block at line {line}:\n{text}")
            raise


NOT_RUN_COMMANDS = [
    pytest.param(text, id=f"{name}:{line}:{' '.join(text.split()[:3])}")
    for name in PAGES
    for language, line, text in examples(name)
    if language == "sh" and why_not_run(text)
]


class Parsed(Exception):
    """A script has accepted its arguments."""


@pytest.mark.parametrize("command", NOT_RUN_COMMANDS)
def test_a_command_that_cannot_run_here_has_valid_arguments(command, cli, monkeypatch):
    def parse_and_stop(parser, parse=argparse.ArgumentParser.parse_args):
        parse(parser)
        raise Parsed

    monkeypatch.setattr(TyperCommand, "invoke", lambda *_: None)
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    words = shlex.split(command.replace("$CYCLES", "--blender-python PYTHON --assets FOLDER"), comments=True)
    if "sceneforge" in words:
        run_command(words[words.index("sceneforge") :], cli, monkeypatch)
    elif words[0] == "python" and "parse_args" in (ROOT / words[1]).read_text():
        with pytest.raises(Parsed):
            run_command(words, cli, monkeypatch)
    elif words[0] == "python":
        assert words[2:] == []
    pytest.skip(f"not run, because {why_not_run(command)}")


def anchors(name):
    titles = [text.content for start, text in pairwise(tokens(name)) if start.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_names_only_what_exists(name):
    text, missing = PAGES[name].read_text(encoding="utf-8"), []
    for link, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        target = PAGES[name].parent / (link or name)
        if not target.exists() or (anchor and anchor not in anchors(target.name)):
            missing.append(f"{link}#{anchor}")
    modules = re.findall(r"\b\w+(?:/\w+)+\.py\b", text)
    missing += [path for path in modules if not ((ROOT / path).exists() or (ROOT / "sceneforge" / path).exists())]
    missing += set(re.findall(r"\b(?:sf|sceneforge)\.(\w+)\(", text)) - set(sceneforge.__all__)
    assert missing == []


def test_the_readme_links_every_page():
    text = PAGES["README.md"].read_text(encoding="utf-8")
    assert [name for name in PAGES if name != "README.md" and f"(docs/{name}" not in text] == []
