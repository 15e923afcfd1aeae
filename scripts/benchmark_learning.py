"""Contrastive divergence on scenes drawn with known weights, and the cost of `learn` on a large file."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from sceneforge.datasets import sample
from sceneforge.grammar import Sampler, learn_grammar, parse_grammar

GRAMMAR = """
rules:
  scene:
    and: {{a: item, b: item, c: item, others: {{repeat: item, count: [0, 3]}}}}
    prefer: [a left of b, c near b]
  item: {{object: {{}}}}
energy: {{relation: {}, camera: {}, ground: {}}}
require: {{gap: 0.1, rest: false}}
camera:
  jitter: 0.5
  density: [[0.1, 0.3, 0.1], [0.3, 3, 1], [0.1, 0.5, 0.2]]
"""
KNOWN, START = ((2, 1.5, 8), (8, 0.7, 30), (0.8, 3, 2)), (20, 1, 50)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=int, default=70_000, help="scenes in the large file")
    count = parser.parse_args().n

    print("| Known relation, camera, ground | Learned from 2,000 scenes | Largest error |\n|---|---|--:|")
    for known in KNOWN:
        scenes = Sampler(parse_grammar(GRAMMAR.format(*known)), seed=0).scenes(0, 2000)
        energy = learn_grammar(scenes, parse_grammar(GRAMMAR.format(*START))).energy
        learned = energy.relation, energy.camera, energy.ground
        error = max(abs(found / true - 1) for found, true in zip(learned, known, strict=True))
        print(f"| {', '.join(map(str, known))} | {', '.join(map(str, learned))} | {error:.1%} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenes.json")
        sample("clevr", count, path, seed=0, progress=False)
        with ProcessPoolExecutor(1) as pool:  # A child's peak memory would include this process's.
            pool.submit(strip, path).result()
        command = [sys.executable, "-c", "from sceneforge.cli.main import main; main()", "learn", str(path), "-o"]
        start, process = (
            time.perf_counter(),
            subprocess.Popen([*command, f"{folder}/g.yaml"], stdout=subprocess.DEVNULL),
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("learn failed")
        seconds = f"{time.perf_counter() - start:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
        print(f"\n`learn` on {count:,} scenes in CLEVR's own keys: {seconds}, {usage.ru_maxrss / 1e6:.2f} GB")


def strip(path: Path) -> None:
    """Keep only what real CLEVR files have, so that cameras must be solved and derivations inferred."""
    scene_keys, object_keys = (
        "split image_index image_filename directions relationships",
        "3d_coords pixel_coords rotation",
    )
    object_keys += " size color material shape"
    scenes = [
        {key: scene[key] for key in scene_keys.split()}
        | {"objects": [{key: item[key] for key in object_keys.split()} for item in scene["objects"]]}
        for scene in json.loads(path.read_bytes())["scenes"]
    ]
    path.write_text(json.dumps({"info": {}, "scenes": scenes}))


if __name__ == "__main__":
    main()
