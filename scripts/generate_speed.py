"""`sceneforge generate` against Cycles, end to end with files written, on the same cores in one run.

    python scripts/generate_speed.py --blender-python PYTHON --assets FOLDER

Our figure is the whole command, start-up included. Cycles' leaves out its start-up and its first image. The script also
counts the vector instructions in the tracer's machine code.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = Path(sys.executable).with_name("sceneforge")

DISASSEMBLE = """
from sceneforge.scene.defaults import compose
from sceneforge.tracer import render
render.trace(compose([]))
print(render._run_step.inspect_asm(render._run_step.signatures[0]))
"""


def generate(folder: Path, count: int, *options: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one run of the command."""
    command = [COMMAND, "generate", "clevr", "-n", str(count), "--seed", "1", "-o", folder, *options]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def vector_share(cache: Path) -> str:
    """The share of x86 float arithmetic that is packed, by register width."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    code = subprocess.run([sys.executable, "-c", DISASSEMBLE], env=environment, capture_output=True, text=True).stdout
    found = re.findall(r"\tv?(?:add|sub|mul|div|sqrt|min|max|fn?m(?:add|sub)\d+)([ps])[sd]\t.*%([xyz])mm", code)
    shares = {
        bits: found.count(("p", name)) / max(len(found), 1) for name, bits in zip("xyz", (128, 256, 512), strict=True)
    }
    return f"{len(found)} instructions; " + ", ".join(f"{share:.0%} {bits}-bit" for bits, share in shares.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--blender-python", type=Path, required=True, help="a Python that has bpy")
    parser.add_argument("--assets", type=Path, required=True, help="the official generator's data folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        generate(work / "peer", 13)
        peer = [options.blender_python, Path(__file__).with_name("cycles_peer.py"), work / "peer" / "scenes.json"]
        peer += ["-o", work / "cycles", "--assets", options.assets]
        output = subprocess.run(peer, check=True, capture_output=True, text=True).stdout
        seconds = json.loads(output.splitlines()[-1])[1:]
        cycles = len(seconds) / sum(seconds)
        print("| Renderer | Images | Images/s | Against Cycles | Peak MB |\n|---|---|---|---|---|")
        print(f"| Cycles, 4 samples, denoised | {len(seconds)} | {cycles:.2f} | 1 | |")
        for quality, count in (("default", 1000), ("default", 3000), ("draft", 1000), ("best", 100)):
            elapsed, peak = generate(work / f"{quality}{count}", count, "--quality", quality)
            print(f"| {quality} | {count} | {count / elapsed:.0f} | {count / elapsed / cycles:.0f}x | {peak:.0f} |")
        print(f"Tracer's float arithmetic: {vector_share(work / 'fresh')}")


if __name__ == "__main__":
    main()
