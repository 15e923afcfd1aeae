"""Scenes a second, as parse graphs in memory: each bundled grammar, conditions, and Scenic on the same constraints."""

import argparse
import subprocess
import time
from itertools import pairwise
from pathlib import Path

from sceneforge.grammar import Grammar, Sampler, bundled_grammars, load_grammar, parse_grammar

KINDS = ("red cube", "blue sphere", "green cylinder", "yellow cube", "purple sphere", "cyan cylinder")
CONDITIONS = {
    "10 objects": ["10 objects"],
    "no red cube left of sphere": ["no red cube left of sphere"],
    "red cube left of blue sphere": ["red cube left of blue sphere"],
    "red cube near blue sphere": ["red cube near blue sphere"],
    "10 objects, no object near object": ["10 objects", "no object near object"],
    "10 objects, five chained relations": ["10 objects", *(f"{a} left of {b}" for a, b in pairwise(KINDS))],
}
CASES = ((3, 0, 0), (6, 0, 0), (6, 0.4, 0), (6, 0.4, 2), (10, 0, 0), (10, 0.4, 0), (10, 0.4, 5))


def chained(objects: int, margin: float, relations: int, pixels: int) -> Grammar:
    """CLEVR's rules for so many objects, of which the first few stand in order from left to right."""
    parts = ", ".join(f"o{i}: item" for i in range(objects))
    chain = ", ".join(f"o{i} left of o{i + 1}" for i in range(relations))
    rules = f"rules: {{scene: {{and: {{{parts}}}, relations: [{chain}]}}}}"
    return parse_grammar(f"extends: clevr\n{rules}\nrequire: {{margin: {margin}, pixels: {pixels}}}")


def rate(sampler: Sampler, threads: int | None) -> float:
    """Over about half a second; in CPU time for one thread, which is how Scenic is timed."""
    clock, count = time.process_time if threads == 1 else time.perf_counter, 32
    while True:
        start = clock()
        sampler.scenes(0, count, threads)
        if (seconds := clock() - start) > 0.4:
            return count / seconds
        count = int(count * min(0.6 / seconds, 20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scenic", metavar="PYTHON", help="an interpreter that has Scenic")
    parser.add_argument("--seconds", type=float, default=3, help="for each of Scenic's cases")
    options = parser.parse_args()

    samplers = {f"`{name}`": Sampler(load_grammar(name), seed=0) for name in bundled_grammars() if "test" not in name}
    samplers |= {
        f"`clevr` where {name}": Sampler(load_grammar("clevr"), seed=0, where=w) for name, w in CONDITIONS.items()
    }
    samplers["10 objects, five chained relations in the grammar"] = Sampler(chained(10, 0.4, 5, 200), seed=0)
    samplers["`clevr` like 100 scenes"] = Sampler(
        load_grammar("clevr"), seed=0, like=samplers["`clevr`"].scenes(0, 100)
    )
    print("| Scenes | Sweeps | One thread, scenes/s | All threads, scenes/s |\n|---|--:|--:|--:|")
    for name, sampler in samplers.items():
        print(f"| {name} | {sampler.sweeps} | {rate(sampler, 1):,.0f} | {rate(sampler, None):,.0f} |", flush=True)
    if not options.scenic:
        return
    print(
        "\n| Objects | Margin | Chained relations | Scenic, scenes/s | sceneforge, scenes/s | Ratio |\n"
        + "|--:" * 6
        + "|"
    )
    command = [options.scenic, str(Path(__file__).with_name("scenic_peer.py")), str(options.seconds)]
    printed = subprocess.check_output([*command, *(",".join(map(str, case)) for case in CASES)], text=True)
    for case, line in zip(CASES, printed.splitlines(), strict=True):
        found, seconds = map(float, line.split())
        ours, theirs = rate(Sampler(chained(*case, 0), seed=0), 1), max(found, 1) / seconds
        peer = f"{theirs:,.1f}" if found else f"none in {seconds:.0f} s"
        ratio = f"{'' if found else 'over '}{ours / theirs:,.0f}x"
        print(f"| {' | '.join(map(str, case))} | {peer} | {ours:,.0f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
