"""Images per second, from graphs to uint8 arrays: the shipped refiner against the `paper` preset in fp32 eager mode.

    python scripts/refiner_speed.py [--device cuda] [--threads N]

The paper's network has random weights here, which does not change its speed.
"""

import argparse
import time

import torch
from msgspec.structs import replace

from sceneforge import nets
from sceneforge.grammar import Sampler, load_grammar
from sceneforge.refiner import Refiner, load_refiner
from sceneforge.refiner.config import KIND, PRESETS, RefinerConfig
from sceneforge.refiner.inference import build_generator

ROUNDS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    shipped = load_refiner(device=options.device)
    paper = build_generator(replace(shipped.config, network=PRESETS["paper"].network))
    refiners = {
        "paper, fp32": Refiner(nets.place(paper, shipped.device), "fp32"),
        "slim, fp32": Refiner(nets.load_weights(KIND, RefinerConfig, build_generator, None, options.device), "fp32"),
        "slim, as shipped": shipped,
    }
    graphs = Sampler(load_grammar("clevr"), seed=0, split="speed").scenes(
        0, 24 if shipped.device.type == "cpu" else 2048
    )
    best = dict.fromkeys(refiners, 0.0)
    for _ in range(ROUNDS):
        for name, refiner in refiners.items():
            start = time.perf_counter()
            refiner(graphs)
            best[name] = max(best[name], len(graphs) / (time.perf_counter() - start))
    print(f"{shipped.device}, {options.threads} threads, shipped in {shipped.precision}, best of {ROUNDS} rounds\n")
    print("| Network | Images/s | Against the paper's |\n|---|---|---|")
    for name, rate in best.items():
        print(f"| {name} | {rate:.1f} | {rate / best['paper, fp32']:.1f}x |")


if __name__ == "__main__":
    main()
