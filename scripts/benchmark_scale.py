"""Measure data sets at scale. The figures are in docs/benchmarks.md#scale.

Usage: python scripts/benchmark_scale.py overhead|long-run|sample|dask [-n N] [--scratch FOLDER]
       python scripts/benchmark_scale.py load CLEVR_SCENES.json [-n N]
"""

import argparse
import io
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from sceneforge.datasets import generate, sample
from sceneforge.formats import encode_png, read_scenes, write_scenes
from sceneforge.jobs import Compute, ordered_map
from sceneforge.tracer import ground_truth, trace

PROGRAM = [sys.executable, "-c", "from sceneforge.cli.main import main; main()"]
Row = tuple[object, ...]


def seconds(call: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    call()
    return clock() - start


def watch(*arguments: object) -> Iterator[tuple[float, float, float]]:
    """Run a command; yield the seconds, and the CPU seconds and resident MB of all its processes, as it goes."""
    start, cpu = time.perf_counter(), {}
    with subprocess.Popen([*PROGRAM, *map(str, arguments), "--seed", "0", "--quiet"]) as run:
        parent, family, listed = psutil.Process(run.pid), [], 0.0
        while run.poll() is None:
            memory = 0
            with suppress(psutil.NoSuchProcess):
                if time.perf_counter() - listed > 1:
                    family, listed = [parent, *parent.children(recursive=True)], time.perf_counter()
                for process in family:
                    cpu[process.pid] = sum(process.cpu_times()[:2])
                    memory += process.memory_info().rss
            yield time.perf_counter() - start, sum(cpu.values()), memory / 1e6
            time.sleep(0.05)
    if run.returncode:
        raise SystemExit(run.returncode)


def overhead(scratch: Path, n: int = 200) -> Iterator[Row]:
    import cv2
    from PIL import Image

    graphs = sample("clevr", n, seed=0, progress=False)
    pictures = [(trace(graph, threads=1), ground_truth(graph).mask) for graph in graphs[:20]]

    def cost(call: Callable[[], object], count: int = n) -> float:
        return 1000 * seconds(call, time.process_time) / count

    def pillow(pixels: object) -> bytes:
        Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG", compress_level=1)
        return stream.getvalue()

    yield "CPU time an image, 480x320", "ms", "KB"
    for name, encode in (("ours", encode_png), ("OpenCV", lambda a: cv2.imencode(".png", a)[1]), ("Pillow", pillow)):
        size = sum(len(encode(pixels)) for pair in pictures for pixels in pair) / 20_000
        spent = cost(lambda: [encode(pixels) for pair in pictures for pixels in pair], 20)  # noqa: B023
        yield f"PNG of image and mask, {name}", f"{spent:.2f}", f"{size:.0f}"

    # The tracer's time would drown the rest in its noise, so an engine that returns finished images stands in.
    from sceneforge.datasets import engines

    engines.trace = lambda graph, quality, threads: pictures[graph.image_index % 20][0]
    making = cost(lambda: sample("clevr", n, seed=0, workers=1, progress=False))
    making += cost(lambda: [ground_truth(graph) and None for graph in graphs])
    yield "sampling and ground truth", f"{making:.2f}", ""
    for format in ("clevr", "coco", "webdataset", "imagefolder"):
        options = {"seed": 0, "format": format, "workers": 1, "progress": False}
        generate("clevr", 1, scratch / f"warm-{format}", **options)
        total = cost(lambda: generate("clevr", n, scratch / format, **options))  # noqa: B023
        yield f"encoding, files, journal and scheduling, {format}", f"{total - making:.2f}", ""
    yield "tracing", f"{cost(lambda: [trace(graph, threads=1) is None for graph in graphs[:50]], min(n, 50)):.2f}", ""


def long_run(scratch: Path, n: int = 100_000) -> Iterator[Row]:
    yield "images", "images/s", "images a CPU second", "memory, MB"
    marks, last, peak = [n * tenth // 10 - 1 for tenth in range(1, 11)], None, 0.0
    reached = start = n // 50  # Timing begins once start-up is over.
    for wall, cpu, memory in watch(
        "generate", "clevr", "-n", n, "-o", scratch, "--size", "24x16", "--quality", "draft"
    ):
        peak = max(peak, memory)
        if marks and (scratch / f"images/CLEVR_train_{(marks[0] if last else start):06d}.png").exists():
            if last:
                count, reached = marks[0] - reached, marks.pop(0)
                yield reached + 1, f"{count / (wall - last[0]):.0f}", f"{count / (cpu - last[1]):.0f}", f"{peak:.0f}"
                peak = 0
            last = wall, cpu
    yield "writing scenes.json", f"{wall - last[0]:.1f} s", "", f"{peak:.0f}"


def sample_many(scratch: Path, n: int = 1_000_000) -> Iterator[Row]:
    readings = list(watch("sample", "clevr", "-n", n, "-o", scratch / "scenes.json"))
    yield "scenes", "seconds", "CPU seconds", "peak memory, MB", "file, MB"
    wall, cpu, memory = (max(column) for column in zip(*readings, strict=True))
    yield n, f"{wall:.1f}", f"{cpu:.1f}", f"{memory:.0f}", f"{(scratch / 'scenes.json').stat().st_size / 1e6:.0f}"


def load(scratch: Path, source: Path, n: int = 70_000) -> Iterator[Row]:
    real = json.loads(source.read_bytes())
    real["scenes"] = [real["scenes"][i % len(real["scenes"])] for i in range(n)]
    (scratch / "clevr.json").write_text(json.dumps(real))
    del real
    write_scenes(scratch / "ours.json", (read_scenes(source)[:] * n)[:n])
    yield f"{n} scenes", "MB", "read_scenes, s", "json.loads alone, s"
    for name, label in (("clevr.json", "CLEVR's file, cameras solved"), ("ours.json", "our file")):
        path = scratch / name
        ours, plain = seconds(lambda: read_scenes(path)), seconds(lambda: json.loads(path.read_bytes()))  # noqa: B023
        yield label, f"{path.stat().st_size / 1e6:.0f}", f"{ours:.1f}", f"{plain:.1f}"


@contextmanager
def cluster(scratch: Path, workers: int) -> Iterator[tuple[str, psutil.Process]]:
    """A scheduler and one-thread workers, each a process of its own on 127.0.0.1."""
    from distributed import Client

    file = str(scratch / "scheduler.json")
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", file]
    roles = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * workers]
    with ExitStack() as stack:
        processes = []
        for role in roles:
            command = [sys.executable, "-m", "dask", *role, *local]
            processes.append(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].kill)
        with Client(scheduler_file=file) as client:
            client.wait_for_workers(workers, timeout=60)
        yield file, psutil.Process(processes[0].pid)


def dask(scratch: Path, n: int = 1500) -> Iterator[Row]:
    def all_cpu() -> float:
        return sum(sum(p.cpu_times()[:4]) for p in (psutil.Process(), *psutil.Process().children(recursive=True)))

    def rate(name: str, count: int, **where: object) -> tuple[float, float]:
        before = all_cpu()
        wall = seconds(lambda: generate("clevr", count, scratch / name, seed=0, progress=False, **where))
        return count / wall, count / (all_cpu() - before)

    rate("warm", 4, workers=2)
    local, local_cpu = rate("local", n, workers=2)
    with cluster(scratch, 2) as (address, scheduler):
        rate("warm-dask", 100, scheduler=address)
        remote, remote_cpu = rate("dask", n, scheduler=address)
        tasks, before = 1000, sum(scheduler.cpu_times()[:2])
        empty = ordered_map(len, range(tasks), Compute(scheduler=address), batch=1)
        client = seconds(lambda: list(empty), time.process_time) / tasks
        central = (sum(scheduler.cpu_times()[:2]) - before) / tasks
    yield "measure", "value"
    yield "two local cores, images/s", f"{local:.1f}"
    yield "two Dask workers, images/s", f"{remote:.1f} ({remote / local:.0%})"
    yield "images a CPU second, local and Dask", f"{local_cpu:.1f}, {remote_cpu:.1f} ({remote_cpu / local_cpu:.0%})"
    yield "scheduler's CPU time a task, ms", f"{1000 * central:.2f}"
    yield "client's CPU time a task, ms", f"{1000 * client:.2f}"
    yield "1,000 workers (100 tasks/s): scheduler's load", f"{100 * central:.0%} of a core"
    yield "1,000 workers: images/s if storage keeps up", f"{1000 * remote_cpu:.0f}"


def main() -> None:
    parts = {"overhead": overhead, "long-run": long_run, "sample": sample_many, "load": load, "dask": dask}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("scenes", type=Path, nargs="?", help="for load: real CLEVR scenes, repeated up to n")
    parser.add_argument("-n", type=int)
    parser.add_argument("--scratch", type=Path, help="where the temporary files go")
    given = parser.parse_args()
    if (given.part == "load") != (given.scenes is not None):
        parser.error("load, and only load, takes a scene file")
    with tempfile.TemporaryDirectory(dir=given.scratch) as folder:
        rows = parts[given.part](Path(folder), *filter(None, (given.scenes, given.n)))
        for number, row in enumerate(rows):
            print("|", " | ".join(map(str, row)), "|" + ("\n" + "|---" * len(row) + "|") * (number == 0), flush=True)


if __name__ == "__main__":
    main()
