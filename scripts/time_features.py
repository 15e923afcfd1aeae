"""Time every feature on the command line, in Python and through the editor's HTTP API, on small and large input.

    python scripts/time_features.py [PATTERN] [--photo STREET.jpg]

PATTERN is a regular expression that picks rows by "feature input", such as "parse.*100 objects". Inputs are made on the
spot. The whole table takes about six minutes on two cores.
"""

import argparse
import json
import math
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, chdir, suppress
from functools import partial
from itertools import count, groupby
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple
from urllib.request import ProxyHandler, build_opener

import numpy as np
import psutil
from msgspec.structs import replace
from PIL import Image

import sceneforge as sf

COMMAND = str(Path(sys.executable).with_name("sceneforge"))
HUNDRED = """extends: clevr
rules: {scene: {repeat: item, count: 100}, item: {object: {size: small}}}
require: {region: [[-9, 9], [-9, 9]], margin: 0, pixels: 0}
"""
# A session that runs each line that it is sent. Inputs are read once.
SESSION = """
import functools, sys
import sceneforge as sf
scene = functools.cache(lambda name: sf.read_scenes(name)[0])
image = functools.cache(lambda name: sf.read_image(name))
painter = functools.cache(lambda: sf.Painter.load())
quiet = {"progress": False}
for line in sys.stdin:
    exec(line)
    print(flush=True)
"""
STEP = "remove leftmost object"


class Row(NamedTuple):
    feature: str
    input: str
    command: str | None = None
    python: str | None = None
    editor: tuple[str, dict[str, Any]] | None = None  # A route and its JSON. In that, @ is a new number each time.
    base: tuple[str, float] | None = None  # An earlier input of the feature, and how many times its work this is.


def views() -> Iterator[tuple[str, str, tuple[str, float] | None]]:
    """The label, the files' stem and the base of one scene with few or many objects, and few or many pixels."""
    usual = "10 objects, 480x320"
    yield "1 object, 480x320", "grid-1-480x320", None
    yield usual, "grid-10-480x320", ("1 object, 480x320", 10)
    yield "100 objects, 480x320", "grid-100-480x320", (usual, 10)
    yield "10 objects, 64x64", "grid-10-64x64", None
    yield "10 objects, 1920x1080", "grid-10-1920x1080", (usual, 13.5)


def counts(unit: str, *numbers: int) -> Iterator[tuple[str, int, tuple[str, float] | None]]:
    base = None
    for n in numbers:
        label = f"{n:,} " + unit.replace("(s)", "s" * (n > 1))
        yield label, n, base and (base[0], n / base[1])
        base = (label, n) if n > 1 else None


def shown(file: str, **more: Any) -> tuple[str, dict[str, Any]]:
    """The editor opens a file that it has not seen under this name."""
    return "scene/show", {"file": file, "name": f"@{file}", **more}


def making_rows() -> Iterator[Row]:
    yield Row("--help", "", "--help")
    yield Row("import", "", python="pass")
    for label, n, base in counts("scene(s)", 1, 1000, 10_000):
        yield Row("sample", label, f"sample clevr -n {n} -o out.json", f"sf.sample('clevr', {n}, **quiet)", base=base)
    python = "sf.sample('hundred.yaml', 100, **quiet)"
    yield Row("sample", "100 scenes of 100 objects", "sample hundred.yaml -n 100 -o out.json", python)
    for engine, function in (("trace", "trace"), ("refiner", "refine")):
        for label, stem, base in views():
            command, python = f"render {stem}.json -o out --engine {engine}", f"sf.{function}(scene('{stem}.json'))"
            yield Row(f"render, {engine}", label, command, python, shown(f"{stem}.json", view=engine), base)
    for size, numbers in (("480x320", (1, 100, 1000)), ("64x64", (1000, 10_000)), ("1920x1080", (10,))):
        for label, n, base in counts(f"scene(s), {size}", *numbers):
            python = f"sf.generate('clevr', {n}, 'out', size='{size}', **quiet)"
            yield Row("generate", label, f"generate clevr -n {n} -o out --size {size}", python, base=base)
    for label, n, base in counts("scene(s)", 1, 1000, 10_000):
        file = f"clevr-{n}.json"
        yield Row("learn", label, f"learn {file} -o out.yaml", f"sf.learn('{file}', **quiet)", base=base)
    for label, n, base in counts("scene(s)", 1, 1000, 10_000):
        file = f"clevr-{n}.json"
        yield Row("score", label, f"score clevr {file}", f"sf.score('clevr', '{file}', **quiet)", base=base)


def reading_rows() -> Iterator[Row]:
    pictures = [*views(), ("photo, 2048x1024", "photo-2048x1024", None)]
    for flag, numbers in (("", (4, 40)), (" --fast", (40, 400))):
        for label, stem, base in pictures:
            python = f"sf.parse_image(image('{stem}.png'), fast={bool(flag)})"
            editor = shown(f"{stem}.png") if not flag and stem.startswith("grid-10-") else None
            yield Row(f"parse{flag}", label, f"parse {stem}.png -o out.json{flag}", python, editor, base)
        for label, n, base in counts("image(s)", *numbers):
            python = f"sf.parse('images-{n}', 'out.json', fast={bool(flag)}, **quiet)"
            yield Row(f"parse{flag}", label, f"parse images-{n} -o out.json{flag}", python, base=base)
    for label, stem, base in pictures:
        python = f"sf.compress_image(image('{stem}.png'))"
        yield Row("compress", label, f"compress {stem}.png -o out.sfg", python, base=base)
    for label, n, base in counts("scene(s)", 1, 1000, 10_000):
        python = f"sf.compress('clevr-{n}.json', 'out.sfg', **quiet)"
        yield Row("compress", label, f"compress clevr-{n}.json -o out.sfg", python, base=base)
    for label, stem, base in pictures:
        command, editor = f"decompress {stem}.sfg -o out.png", shown(f"{stem}.sfg") if "grid" in stem else None
        yield Row("decompress", label, command, f"sf.decompress_image('{stem}.sfg')", editor, base)
    for label, n, base in counts("scene(s)", 1, 1000, 10_000):
        python = f"sf.decompress('clevr-{n}.sfg', 'out.json', **quiet)"
        yield Row("decompress", label, f"decompress clevr-{n}.sfg -o out.json", python, base=base)


def changing_rows() -> Iterator[Row]:
    for label, stem, base in views():
        change = {"file": f"{stem}.json", "name": "scene.json", "typed": "rotate camera by @"}
        python = f"sf.trace(sf.edit_graph(scene('{stem}.json'), '{STEP}'))"
        yield Row(
            "edit a scene", label, f"edit {stem}.json -e '{STEP}' -o out.png", python, ("scene/show", change), base
        )
    for label, n, base in counts("scene(s)", 1000, 10_000):
        python = f"sf.edit('clevr-{n}.json', 'out.json', '{STEP}', **quiet)"
        yield Row("edit a scene", label, f"edit clevr-{n}.json -e '{STEP}' -o out.json", python, base=base)
    for label, stem, base in (view for view in views() if view[1] in ("grid-10-480x320", "grid-10-1920x1080")):
        change = {"file": f"{stem}.png", "name": "image.png", "typed": "move leftmost object left by 0.@"}
        command, python = f"edit {stem}.png -e '{STEP}' -o out.png", f"sf.edit_image(image('{stem}.png'), '{STEP}')"
        yield Row("edit an image", label, command, python, ("scene/show", change), base if "1080" in stem else None)
    for size, box, base in (("480x360", "200,250,280", None), ("2048x1024", "570,1070,800", ("photo, 480x360", 12.1))):
        photo, step = f"photo-{size}.png", f"add car {150 if base is None else 640},{box}"
        request = {"file": photo, "name": photo, "steps": [f"{step} color @,0,0"]}
        python = f"painter().paint(image('{photo}'), '{step}')"
        yield Row(
            "paint", f"photo, {size}", f"paint {photo} -e '{step}' -o out.png", python, ("photo/show", request), base
        )
    samples = ("grammar/samples", {"text": "extends: clevr # @"})
    yield Row("show", "a grammar's 12 samples", "show clevr -n 12 -o out.png", "sf.show('clevr', n=12)", samples)
    for label, file, view in (
        ("16 of 10,000 scenes", "clevr-10000.json", "sheet"),
        ("parse graph of 100 objects", "grid-100-480x320.json", "graph"),
    ):
        yield Row("show", label, f"show {file} --view {view} -o out.png", f"sf.show('{file}', view='{view}')")
    yield Row("serve", "start, until it answers", editor=("about", {}))
    for label, stem, base in views():
        drag = {"file": f"{stem}.json", "name": "scene.json", "id": 0, "start": [30, 40], "to": [32, 41]}
        yield Row("serve", f"drag: {label}", editor=("scene/drag", drag), base=base and (f"drag: {base[0]}", base[1]))
    yield Row("first run, compiling", "`generate`, 1 scene", "generate clevr -n 1 -o out")
    yield Row("first run, compiling", "`parse`, 1 image", "parse grid-10-480x320.png -o out.json")


def grid(n: int, size: tuple[int, int]) -> sf.ParseGraph:
    """`n` small objects in staggered rows that face CLEVR's camera."""
    rng, empty, side = np.random.default_rng(n), sf.compose([]), math.ceil(math.sqrt(n))
    (x, y), objects = empty.right_xy, []
    for row, column in (divmod(k, side) for k in range(n)):
        right, behind = column - side / 2 + 0.25 + row % 2 / 2, row - side / 5
        words = [rng.choice(empty.vocabulary.words(name)) for name in ("color", "material", "shape")]
        objects.append(
            (" ".join(["small", *words]), (right * x - behind * y, right * y + behind * x), 6 * rng.random())
        )
    scene = sf.compose(objects)
    return replace(scene, camera=scene.camera.resized(size))


def provide(name: str, photo: Path | None) -> None:
    """Make the input of this name, unless it is there. Other words are ignored."""
    match = re.fullmatch(r"(grid|clevr|photo|images|hundred)([-x\d]*)\.?(\w*)", name)
    if not match or name == "clevr" or Path(name).exists():
        return
    kind, numbers, suffix, stem = match[1], [*map(int, re.findall(r"\d+", match[2]))], match[3], Path(name).stem
    if kind == "hundred":
        Path(name).write_text(HUNDRED)
    elif kind == "images":
        sf.generate("clevr", numbers[0], name, seed=0, progress=False)
    elif kind == "grid":
        scene = grid(numbers[0], (numbers[1], numbers[2]))
        sf.write_scenes(f"{stem}.json", [scene])
        sf.write_image(f"{stem}.png", sf.trace(scene))
        Path(f"{stem}.sfg").write_bytes(sf.compress_graph(scene, lossy=True))
    elif suffix == "sfg":
        provide(source := f"{stem}.json" if kind == "clevr" else f"{stem}.png", photo)
        sf.compress(source, name, progress=False)
    elif kind == "clevr":
        sf.sample("clevr", numbers[0], name, seed=0, progress=False)
    else:
        from skimage.data import astronaut

        pixels = sf.read_image(photo) if photo else astronaut()
        sf.write_image(name, np.array(Image.fromarray(pixels).resize(numbers, Image.Resampling.LANCZOS)))


class Memory:
    """The peak resident size of a process and its descendants, added up."""

    def __init__(self) -> None:
        self.peak_mb, self._family = 0.0, []
        threading.Thread(target=self._watch, daemon=True).start()

    def follow(self, pid: int) -> None:
        """Count this process and its descendants from now on, and no others."""
        self._family = [psutil.Process(pid)]

    def _watch(self) -> None:
        for tick in count():
            with suppress(psutil.Error):
                if family := self._family:
                    family[1:] = family[0].children(recursive=True) if tick % 25 == 0 else family[1:]
                    self.peak_mb = max(self.peak_mb, sum(each.memory_info().rss for each in family) / 1e6)
            time.sleep(0.02)


def seconds(call: Callable[[], object]) -> float:
    for output in Path().glob("out*"):
        shutil.rmtree(output) if output.is_dir() else output.unlink()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def warm_seconds(call: Callable[[], object]) -> float:
    """The median of up to five calls, as many as start within half a second."""
    times = [seconds(call)]
    while sum(times) < 0.5 and len(times) < 5:
        times.append(seconds(call))
    return median(times)


def run_command(row: Row, memory: Memory) -> None:
    with tempfile.TemporaryDirectory() as empty, tempfile.TemporaryFile() as errors:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if row.feature.startswith("first run") else {})
        arguments = [COMMAND, *shlex.split(row.command or "")]
        process = subprocess.Popen(arguments, env=environment, stdout=subprocess.DEVNULL, stderr=errors)
        memory.follow(process.pid)
        if process.wait():
            errors.seek(0)
            raise SystemExit(f"`sceneforge {row.command}` failed:\n{errors.read().decode()}")


class Session:
    """A Python process that runs the rows' calls."""

    arguments = (sys.executable, "-c", SESSION)

    def __init__(self, stack: ExitStack, memory: Memory) -> None:
        self._stack, self._memory, self.process = stack, memory, None

    def start(self) -> None:
        if self.process is None:
            self.process = subprocess.Popen(self.arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
            self._stack.enter_context(self.process)
            self._stack.callback(self.process.terminate)
        self._memory.follow(self.process.pid)

    def __call__(self, row: Row) -> None:
        print(row.python, file=self.process.stdin, flush=True)
        if not self.process.stdout.readline():
            raise SystemExit(f"`{row.python}` failed")


class Editor(Session):
    """`sceneforge serve`."""

    arguments = (COMMAND, "serve", "--port=0", "--no-browser")
    _address, _turn = "", 0

    def __call__(self, row: Row) -> None:
        self._address = self._address or re.findall(r"http://\S+", self.process.stdout.readline())[0]
        (route, request), self._turn = row.editor, self._turn + 1
        request = json.loads(json.dumps(request).replace("@", str(self._turn)))
        if "file" in request:
            request["file"] = self._post("upload", Path(request["file"]).read_bytes())
        self._post(route, json.dumps(request).encode() if request else None)

    def _post(self, route: str, body: bytes | None) -> Any:
        with build_opener(ProxyHandler({})).open(f"{self._address}api/{route}", body) as response:
            return json.load(response)


def cold_and_warm(session: Session, row: Row) -> tuple[float | None, float]:
    """Only a feature's first row has a cold time: that from starting the process to the first result."""
    cold = seconds(lambda: (session.start(), session(row))) if session.process is None else None
    session.start()
    if isinstance(session, Editor) and "@" not in row.editor[1].get("name", "@"):
        session(row)  # The file is opened once, and each further change is timed.
    return cold, warm_seconds(partial(session, row))


def measure(rows: list[Row], memory: Memory) -> Iterator[list[str]]:
    """The table's lines for the rows of one feature, which share one Python process and one editor."""
    warm: dict[str, float] = {}
    with ExitStack() as stack:
        python, editor = Session(stack, memory), Editor(stack, memory)
        for row in rows:
            memory.peak_mb, before = 0.0, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            command = row.command and seconds(partial(run_command, row, memory))
            cpu = row.command and sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
            peak_mb, called = memory.peak_mb, cold_and_warm(python, row) if row.python else (None, None)
            served = cold_and_warm(editor, row) if row.editor else (None, None)
            warm[row.input], growth = called[1] or served[1], ""
            if row.base and row.base[0] in warm:
                growth = f"{row.base[1]:g}x: {warm[row.input] / warm[row.base[0]]:.1f}x"
            times = (
                f"{each:.{(each < 10) + (each < 1) + (each < 0.1)}f}" if each else ""
                for each in (command, cpu, *called, *served)
            )
            yield [row.feature, row.input, *times, f"{peak_mb if row.command else memory.peak_mb:.0f}", growth]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", type=re.compile)
    parser.add_argument("--photo", type=lambda name: Path(name).absolute(), help="default: scikit-image's astronaut")
    options = parser.parse_args()
    rows = [*making_rows(), *reading_rows(), *changing_rows()]
    rows = [row for row in rows if options.pattern.search(f"{row.feature} {row.input}")]
    print("| Feature | Input | Command, s | Its CPU, s | Python cold, s | Warm | Editor cold, s | Warm ", end="")
    print("| Peak MB | Work: time |\n|---|---|" + "--:|" * 8)
    memory = Memory()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for feature, group in groupby(rows, lambda row: row.feature):
            for row in (own := list(group)):
                for word in [*shlex.split(row.command or ""), row.editor[1].get("file", "") if row.editor else ""]:
                    provide(word, options.photo)
            if own[0].command and not feature.startswith("first run"):
                seconds(partial(run_command, own[0], memory))  # Compiles, if the installation is new.
            for cells in measure(own, memory):
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
