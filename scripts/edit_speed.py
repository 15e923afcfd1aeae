"""Time graph edits, and edits of an image that is parsed already against plain renders. One core throughout."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2

from sceneforge import SceneforgeError, generate, read_image, trace, write_scenes
from sceneforge.editing.counterfactuals import KINDS, RandomEdits
from sceneforge.editing.history import edit_graph
from sceneforge.editing.images import ImageEditor
from sceneforge.editing.runs import edit
from sceneforge.formats import find_images
from sceneforge.grammar import Sampler, load_grammar

STEPS = (
    "remove leftmost object",
    "change #0 to blue metal sphere",
    "move #1 right by 0.2",
    "rotate #0 by 30",
    "swap #0 and #1",
    "add small red metal cube at 3.5,3.5",
    "rotate camera by 20",
    "move #1 left of #0",
    "add small red metal cube",
)


def seconds_each(work: Callable[[Any], object], items: Iterable[Any]) -> float:
    """CPU time for one item, after a first call that loads compiled code. A refusal counts like a result."""
    start, items = 0.0, list(items)
    for number, item in enumerate([items[0], *items]):
        start = time.process_time() if number == 1 else start
        with suppress(SceneforgeError):
            work(item)
    return (time.process_time() - start) / len(items)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, help="real CLEVR images")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    grammar = load_grammar("clevr")
    scenes = Sampler(grammar, seed=0).scenes(0, 500)
    print("| Graph edit | A second | With `--grammar clevr` |\n|---|---|---|")
    for step in STEPS:
        rates = (1 / seconds_each(lambda g, s=step, law=law: edit_graph(g, s, law), scenes) for law in (None, grammar))
        print(f"| `{step}` | {' | '.join(f'{rate:,.0f}' for rate in rates)} |")

    editors = [ImageEditor(read_image(path), threads=1) for path in find_images(options.images)[:4]]
    print("\n| Image edit | ms | One render, ms | Renders |\n|---|---|---|---|")
    for kinds in (",".join(KINDS[:-3]), "camera", "lamp"):
        drawn = [(e, RandomEdits(kinds).draw(e.graph, grammar, key)) for e in editors for key in range(6)]
        cases = [(editor, change.step, change.graph) for editor, change in drawn if change]
        ours = seconds_each(lambda case: case[0].render(edit_graph(case[0].graph, case[1])), cases)
        render = seconds_each(lambda case: trace(case[2], threads=1), cases)
        print(
            f"| {'objects' if ',' in kinds else kinds} | {1e3 * ours:.1f} | {1e3 * render:.1f} | {ours / render:.2f} |"
        )

    print("\n| Whole run | A second |\n|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder, common = Path(name), {"workers": 1, "progress": False, "overwrite": True}
        write_scenes(folder / "in.json", scenes)
        runs: dict[str, tuple[int, Callable[[Any], object]]] = {
            "Scene file to scene file": (
                500,
                lambda _: edit(folder / "in.json", folder / "o.json", STEPS[0], **common),
            ),
            "Images of `generate`": (20, lambda _: generate(grammar, 20, folder / "set", seed=0, **common)),
            "Data set to data set": (20, lambda _: edit(folder / "set", folder / "out", STEPS[0], **common)),
            "Pairs": (20, lambda _: generate(grammar, 20, folder / "pairs", seed=0, pairs=RandomEdits(), **common)),
        }
        for title, (count, run) in runs.items():
            print(f"| {title} | {count / seconds_each(run, [0]):,.0f} |")


if __name__ == "__main__":
    main()
