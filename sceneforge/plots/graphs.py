"""Diagrams: a grammar's And-Or graph, a parse graph beside its image, a top view, and chain diagnostics."""

import math
import textwrap
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.patches import Polygon, Rectangle
from matplotlib.transforms import Affine2D

from sceneforge.grammar import Grammar, Sampler, diagnose, to_networkx
from sceneforge.grammar.diagnostics import STATISTICS
from sceneforge.plots.sheets import Pixels, swatch
from sceneforge.scene.footprints import body_of
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.relations import direction_vectors
from sceneforge.scene.vocabulary import ATTRIBUTES

_INK, _LINE, _ACCENT = "#1f2430", "#8b93a1", "#c2410c"
_FILLS = {"and": "#dbeafe", "or": "#fef3c7", "repeat": "#dcfce7", "object": "#f3f4f6", "group": "#dbeafe"}
_TAG = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.8}  # Behind an id.
_DPI, _MOST_PIXELS = 110, 6000
_CHARACTER, _TEXT_LINE = 0.072, 0.16  # Inches, at the font size below.


def grammar_picture(grammar: Grammar) -> Pixels:
    """The And-Or graph, from left to right. A rule that occurs again is drawn dashed, without its children."""
    network = to_networkx(grammar)
    boxes: list[tuple[int, float, str, str, bool]] = []  # Column, y, text, kind, and whether it is drawn elsewhere.
    edges: list[tuple[int, int, str]] = []
    depths, cursor = {grammar.start: 0}, 0.0
    for name in network:  # Breadth first, so that a rule is opened where it is nearest to the start.
        for child in network.successors(name):
            depths.setdefault(child, depths[name] + 1)
    opened: set[str] = set()

    def add(name: str, depth: int) -> int:
        nonlocal cursor
        again, start = name in opened or depths[name] < depth, cursor
        opened.update(() if again else [name])
        text = name if again else "\n".join(_rule_lines(name, network.nodes[name]))
        below = [
            (add(child, depth + 1), about) for _, child, about in (() if again else network.out_edges(name, data=True))
        ]
        cursor = max(cursor, start + (text.count("\n") + 1) * _TEXT_LINE + 0.26)
        boxes.append((depth, (start + cursor) / 2, text, network.nodes[name]["kind"], again))
        for child, about in below:
            edges.append((len(boxes) - 1, child, about.get("role") or _share(about.get("probability"))))
        return len(boxes) - 1

    add(grammar.start, 0)
    widths = [0.0] * (max(box[0] for box in boxes) + 1)
    for depth, _, text, *_ in boxes:
        widths[depth] = max(widths[depth], max(map(len, text.splitlines())) * _CHARACTER + 0.2)
    lefts = np.cumsum([0.2, *(width + 0.85 for width in widths)])
    figure, axes = _canvas(lefts[-1] - 0.65, cursor + 0.2)
    for parent, child, label in edges:
        (depth, y, *_), (_, child_y, *_) = boxes[parent], boxes[child]
        bend = lefts[depth] + widths[depth] + 0.12
        xs = lefts[depth] + 0.1, bend, bend, lefts[depth + 1]
        axes.plot(xs, np.repeat([y, child_y], 2) + 0.1, color=_LINE, lw=1)
        axes.text((bend + lefts[depth + 1]) / 2, child_y + 0.01, label, **_text(fontsize=8, color=_ACCENT))
    for depth, y, text, kind, again in boxes:
        fill, dashes = ("white", "--") if again else (_FILLS[kind], "-")
        box = {"boxstyle": "round,pad=0.4", "fc": fill, "ec": _LINE, "ls": dashes}
        axes.text(lefts[depth] + 0.05, y + 0.1, text, bbox=box, **_text(ha="left"))
    return _picture(figure)


def parse_graph_picture(graph: ParseGraph, pixels: Pixels) -> Pixels:
    """The derivation with arcs for its relations, to the right of the scene's image."""
    network = to_networkx(graph, directions=False)
    places: dict[Any, tuple[int, float]] = {}
    rows = count()

    def add(node: Any, depth: int) -> None:
        children = [child for _, child, kind in network.out_edges(node, data="kind") if kind == "child"]
        for child in children:
            add(child, depth + 1)
        places[node] = depth, (places[children[0]][1] + places[children[-1]][1]) / 2 if children else next(rows)

    add(network.graph["root"], 0)
    for item in graph.objects:
        if item.id not in places:
            places[item.id] = 0, next(rows)
    lines, columns = next(rows), 1 + max((at[0] for node, at in places.items() if isinstance(node, str)), default=0)
    left, image_height = 6.3, 5.8 * pixels.shape[0] / pixels.shape[1]
    height, leaf_x = max(lines * 0.34 + 0.3, image_height + 0.3), left + 1.15 * columns
    notes = {item.id: _relations_text(graph, item.id) for item in graph.objects}
    note_x = leaf_x + max((len(item.label) for item in graph.objects), default=0) * _CHARACTER + 0.5
    right = note_x + max(map(len, notes.values()), default=0) * _CHARACTER
    figure, axes = _canvas(right + (1.0 if graph.relations else 0.1), height)
    first_y = (height - lines * 0.34) / 2 + 0.17
    where = {
        node: (left + 1.15 * depth if isinstance(node, str) else leaf_x, first_y + row * 0.34)
        for node, (depth, row) in places.items()
    }
    for a, b, kind in network.edges(data="kind"):
        (x, y), (to_x, to_y) = where[a], where[b]
        if kind == "child":
            axes.plot([x, x + 1.0, x + 1.0, to_x], [y, y, to_y, to_y], color=_LINE, lw=1)
        else:
            bulge = min(0.2 * math.sqrt(abs(to_y - y) / 0.34), 0.9)
            arc = f"arc3,rad={2 * bulge / (y - to_y or 1):.3f}"
            arrow = {"arrowstyle": "-|>", "color": _ACCENT, "lw": 0.9, "connectionstyle": arc}
            axes.annotate("", (right, to_y), (right, y), arrowprops=arrow)
    box = {"boxstyle": "round,pad=0.3", "fc": _FILLS["group"], "ec": _LINE}
    for node, rule in network.nodes(data="rule"):
        if isinstance(node, str):
            axes.text(
                *where[node], rule if rule[-1:].isdigit() else rule.rpartition(".")[2], bbox=box, **_text(ha="left")
            )
    for item in graph.objects:
        x, y = where[item.id]
        axes.plot(x + 0.08, y, "o", ms=10, mfc=_color(graph, item), mec=_INK, mew=0.6)
        axes.text(x + 0.22, y, f"#{item.id} {item.label}", **_text(ha="left"))
        axes.text(note_x, y, notes[item.id], **_text(ha="left", color=_ACCENT))
    top = (height - image_height) / 2
    axes.imshow(pixels, extent=(0.2, 6.0, top + image_height, top), aspect="auto", interpolation="lanczos")
    for item in graph.objects:
        column, row, depth = graph.camera.project(item.position) / (*graph.camera.size, 1)
        if depth > 0 and 0 <= column <= 1 and 0 <= row <= 1:
            axes.text(0.2 + 5.8 * column, top + image_height * row, str(item.id), bbox=_TAG, **_text(fontsize=7.5))
    return _picture(figure)


def top_view(graph: ParseGraph, grammar: Grammar | None = None) -> Pixels:
    """The outlines from above in world axes, with the four directions and, given a grammar, its region."""
    figure = Figure((6.4, 6.4), layout="constrained")
    axes, reach = figure.add_subplot(aspect="equal", xlabel="x", ylabel="y"), 3.0
    if grammar is not None:
        (low_x, high_x), (low_y, high_y) = grammar.require.region
        axes.add_patch(Rectangle((low_x, low_y), high_x - low_x, high_y - low_y, fc="#f3f4f6", ec=_LINE, ls="--"))
        reach = float(np.abs(grammar.require.region).max())
    piles: dict[tuple[float, float], list[str]] = {}
    for item in sorted(graph.objects, key=lambda item: item.position[2]):
        body = body_of(item, graph.vocabulary)
        angles = (np.arange(64) + 0.5) * math.tau / 64
        rays = np.stack([np.cos(angles), np.sin(angles)], axis=1)
        outline = np.sign(rays) * (body.hx - body.corner, body.hy - body.corner) + rays * body.corner
        turned = Affine2D().rotate(item.yaw_rad).translate(body.x, body.y) + axes.transData
        axes.add_patch(Polygon(outline, fc=_color(graph, item), ec=_INK, lw=0.8, transform=turned))
        pile = next((at for at in piles if math.dist(at, body[:2]) < 0.35 and body.z - body.hz > 0.01), body[:2])
        piles.setdefault(pile, []).append(str(item.id))
        reach = max(reach, max(abs(body.x), abs(body.y)) + math.hypot(body.hx, body.hy) / 2)
    for at, ids in piles.items():
        axes.text(*at, ",".join(ids), bbox=_TAG, **_text())
    for name, (x, y) in direction_vectors(graph.right_xy).items():
        end = np.multiply((x, y), 1.13 * reach / max(abs(x), abs(y)))
        arrow = {"arrowstyle": "<|-", "color": _ACCENT, "lw": 1}
        axes.annotate(name, tuple(end * 0.86), tuple(end), arrowprops=arrow, **_text(color=_ACCENT))
    axes.set(xlim=(-1.25 * reach, 1.25 * reach), ylim=(-1.25 * reach, 1.25 * reach))
    return _picture(figure)


def chain_picture(sampler: Sampler) -> Pixels:
    """For each statistic that varies: four chains of one derivation, and the autocorrelation over many derivations."""
    found = diagnose(sampler)
    shown = [k for k in range(len(STATISTICS)) if np.isfinite(found.r_hat[k])]
    figure = Figure((10, 2.1 * len(shown) + 0.6), layout="constrained")
    figure.suptitle(f"{sampler.grammar.name}: a scene is taken after {found.sweeps} sweeps (dashed)", parse_math=False)
    grid = figure.subplots(len(shown), 2, squeeze=False, width_ratios=(2.2, 1), sharex="col")
    for k, (traces, decay) in zip(shown, grid, strict=True):
        traces.plot(found.steps, found.traces[0, :, :, k].T, lw=0.8)
        traces.set_ylabel(STATISTICS[k])
        decay.plot(found.steps[: len(found.autocorrelation)], found.autocorrelation[:, k], color=_INK)
        decay.axhline(0, color=_LINE, lw=0.6)
        decay.set(ylim=(-0.2, 1.05), ylabel="autocorrelation")
        note = f"R-hat {found.r_hat[k]:.3f}\n{found.effective_draws[k]:.1f} effective draws"
        decay.text(0.98, 0.92, note, transform=decay.transAxes, **_text(ha="right", va="top"))
        for axes in (traces, decay):
            axes.axvline(found.sweeps, color=_ACCENT, ls="--", lw=1)
            axes.spines[["top", "right"]].set_visible(False)
    for axes in grid[-1]:
        axes.set_xlabel("sweeps")
    return _picture(figure)


def _text(**changes: Any) -> dict[str, Any]:
    """The options of a label. Users' words stay text: they are never read as mathematics."""
    return {"fontsize": 9, "color": _INK, "parse_math": False, "ha": "center", "va": "center", **changes}


def _relations_text(graph: ParseGraph, subject: int) -> str:
    edges = [f"{edge.kind} #{edge.reference}" for edge in graph.relations if edge.subject == subject]
    return textwrap.shorten(", ".join(edges), 48, placeholder=" ...")


def _share(chance: float | None) -> str:
    return "" if chance is None else f"{chance:.2g}"


def _distribution(chances: Mapping[Any, float]) -> str:
    if len(set(chances.values())) > 1:
        return ", ".join(f"{key} ({_share(chance)})" for key, chance in chances.items())
    keys = list(chances)
    spans = len(keys) > 2 and isinstance(keys[0], int) and keys[-1] - keys[0] + 1 == len(keys)
    return f"{keys[0]} to {keys[-1]}" if spans else ", ".join(map(str, keys))


def _rule_lines(name: str, about: Mapping[str, Any]) -> list[str]:
    lines = [f"count: {_distribution(about['counts'])}"] if "counts" in about else []
    for attribute in ATTRIBUTES:
        table, prefix = about.get(attribute, {}), "" if about["kind"] == "object" else "shared "
        if "given" in table:
            lines += [f"{attribute} of {word}: {_distribution(row)}" for word, row in table.items() if word != "given"]
        elif table:
            lines.append(f"{prefix}{attribute}: {_distribution(table)}")
    wrapped = [
        part
        for line in (*lines, *about.get("relations", ()))
        for part in textwrap.wrap(line, 38, subsequent_indent="   ", max_lines=6)
    ]
    return [name if about["kind"] == "object" else f"{name}  [{about['kind'].upper()}]", *wrapped]


def _color(graph: ParseGraph, item: SceneObject) -> Any:
    return np.divide(swatch(graph.vocabulary.colors[item.color]), 255)


def _canvas(width: float, height: float) -> tuple[Figure, Axes]:
    """A figure whose coordinates are inches from its top left corner."""
    figure = Figure((width, height))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure, axes


def _picture(figure: Figure) -> Pixels:
    figure.set_dpi(max(min(_DPI, _MOST_PIXELS / figure.get_size_inches().max()), 8))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())[..., :3].copy()
