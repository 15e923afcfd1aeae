"""How right edited images are. The editor gets an image alone, parses it, and applies a random step.

cycles   Cycles renders scenes with jittered lamps, and each after several edits. Our edits of the first render are
         compared with the others. The renders are kept in the work folder, and made only once.
reparse  Each real CLEVR image gets one edit, and the result's parse is compared with the true scene after that edit.
"""

import argparse
import math
import re
import subprocess
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from sceneforge.editing.counterfactuals import KINDS, RandomEdits
from sceneforge.editing.history import edit_graph
from sceneforge.editing.images import ImageEditor
from sceneforge.errors import SceneforgeError
from sceneforge.formats import read_image, read_labelled_images, read_scenes, write_image, write_scenes
from sceneforge.grammar import Sampler, load_grammar
from sceneforge.metrics import psnr
from sceneforge.parsing import parse_image
from sceneforge.plots.edits import Compared, edit_sheet
from sceneforge.scene.graph import ParseGraph
from sceneforge.tracer import trace

EDITS, EDITS_A_SCENE = [kind for kind in KINDS if kind != "none"], 5
NEAR, TURN_DEGREES = 0.25, 10  # How far a parsed object may be from the intended one, and how far a rotated one.
CHANGED_LEVELS = 8  # The changed region is where Cycles' two images differ by this much in some channel.


def make_cases(count: int, seed: int) -> list[ParseGraph]:
    """Each scene followed by its edits, whose kinds take turns. A round object's yaw cannot be seen, so it is 0."""
    grammar, graphs, made = load_grammar("clevr"), [], 0
    for scene in Sampler(grammar, seed=seed, split="edit").scenes(0, count):
        objects = tuple(item if item.shape == "cube" else replace(item, yaw_rad=0.0) for item in scene.objects)
        graphs.append(before := replace(scene, objects=objects, image_filename=f"{scene.image_index}.png"))
        for _ in range(min(EDITS_A_SCENE, count - made)):
            if (edit := RandomEdits(EDITS[made % len(EDITS)]).draw(before, grammar, (seed, made))) is None:
                break
            about = {"kind": edit.kind, "step": edit.step}
            graphs.append(replace(edit.graph, image_filename=f"{scene.image_index}-{made}.png", extras=about))
            made += 1
        if made == count:
            break
    return graphs


def renumbered(step: str, true: ParseGraph, parsed: ParseGraph) -> str:
    """The step with each id replaced by that of the nearest parsed object."""
    places = {item.id: item.position for item in true.objects}

    def nearest(match: re.Match[str]) -> str:
        if (place := places.get(int(match[1]))) is None:
            return ""
        return f"#{min(parsed.objects, key=lambda item: math.dist(item.position, place)).id}"

    return re.sub(r"#(\d+)", nearest, step)


def against_cycles(options: argparse.Namespace) -> list[Compared]:
    if not (file := options.work / "scenes.json").exists():
        write_scenes(todo := options.work / "todo.json", make_cases(options.n, options.seed))
        peer = [options.blender_python, Path(__file__).with_name("cycles_peer.py"), todo, "-o", options.work]
        subprocess.run([*peer, "--assets", options.assets, f"--samples={options.samples}"], check=True)
        todo.rename(file)

    scores: dict[str, list[tuple[float, ...]]] = {}
    shown, refused = {}, []
    for graph in read_scenes(file):
        image = read_image(options.work / str(graph.image_filename))
        if "step" not in graph.extras:
            before, original, editor = graph, image, None
            continue
        try:
            editor = editor or ImageEditor(original, before if options.true_scenes else None)
            edited = edit_graph(editor.graph, step := renumbered(graph.extras["step"], before, editor.graph))
        except SceneforgeError as error:
            refused.append(f"{graph.image_filename}: {error}")
            continue
        ours, plain = editor.render(edited), trace(edited)
        changed = np.abs(image.astype(np.int16) - original).max(axis=2) >= CHANGED_LEVELS
        row = [psnr(result, image, where) for result in (ours, plain, original) for where in (None, changed)]
        scores.setdefault(graph.extras["kind"], []).append((*row, 100 * (ours == original).all(axis=2).mean()))
        shown.setdefault(graph.extras["kind"], (original, ours, step))

    print(
        "| Kind | Edits | Ours | Ours, changed | Re-render | Re-render, changed | Unedited | Unedited, changed | Kept |"
    )
    print("|---" * 9 + "|")
    everything = [row for rows in scores.values() for row in rows]
    for kind, rows in {**scores, "all": everything}.items():
        *decibels, kept = np.mean(rows, axis=0)
        print(f"| {kind} | {len(rows)} | {' | '.join(f'{value:.1f}' for value in decibels)} | {kept:.0f}% |")
    print(
        "worst: {:.1f} dB, and {:.1f} dB in the changed region".format(*np.min(everything, axis=0)), *refused, sep="\n"
    )
    return list(shown.values())


def mismatch(found: ParseGraph, intended: ParseGraph, turned: tuple[int, ...]) -> str:
    """Why a parse is not the intended graph, or "" if it is."""
    if len(found.objects) != len(intended.objects):
        return f"{len(found.objects)} objects instead of {len(intended.objects)}"
    for item in intended.objects:
        near = min(found.objects, key=lambda other: math.dist(other.position, item.position))
        if near.label != item.label or math.dist(near.position, item.position) > NEAR:
            return f"{item.label} came out as {near.label}, {math.dist(near.position, item.position):.2f} away"
        if item.id in turned and abs((math.degrees(near.yaw_rad - item.yaw_rad) + 45) % 90 - 45) > TURN_DEGREES:
            return f"{item.label} has another yaw"
    return ""


def parsed_again(options: argparse.Namespace) -> list[Compared]:
    grammar, shown, failures = load_grammar("clevr"), [], []
    cases = read_labelled_images(options.clevr)[: options.n]
    for number, case in enumerate(cases):
        draws = (RandomEdits(kinds).draw(case.graph, grammar, number) for kinds in (EDITS[number % len(EDITS)], EDITS))
        edit, image = next(filter(None, draws)), read_image(case.path)
        try:
            editor = ImageEditor(image)
            result = editor.render(edit_graph(editor.graph, step := renumbered(edit.step, case.graph, editor.graph)))
            failure = mismatch(parse_image(result).graph, edit.graph, edit.ids if edit.kind == "rotate" else ())
            shown.append((image, result, step))
        except SceneforgeError as error:
            failure = str(error)
        if failure:
            failures.append(f"{case.path.name}, {edit.step}: {failure}")
            print(failures[-1], flush=True)
    print(f"{len(cases) - len(failures)} of {len(cases)} edited images parse as intended")
    return shown[:24]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--sheet", type=Path, help="draw some of the edits")
    parts = parser.add_subparsers(required=True)
    cycles, again = parts.add_parser("cycles"), parts.add_parser("reparse")
    cycles.set_defaults(run=against_cycles)
    cycles.add_argument("work", type=Path, help="the folder for Cycles' renders")
    cycles.add_argument("--blender-python", help="a Python that has bpy; needed until the renders exist")
    cycles.add_argument("--assets", type=Path, help="the official CLEVR generator's data folder")
    cycles.add_argument("-n", type=int, default=50, help="the number of edits")
    cycles.add_argument("--seed", type=int, default=0)
    cycles.add_argument("--samples", type=int, default=16)
    cycles.add_argument("--true-scenes", action="store_true", help="skip the parser, to see what it costs")
    again.set_defaults(run=parsed_again)
    again.add_argument("clevr", type=Path, help="real CLEVR images with their scenes")
    again.add_argument("-n", type=int, help="use only the first images")
    options = parser.parse_args()
    shown = options.run(options)
    if options.sheet:
        write_image(options.sheet, edit_sheet(shown))


if __name__ == "__main__":
    main()
