"""How well parses agree with the true scenes."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct
from scipy.optimize import linear_sum_assignment

from sceneforge.errors import SceneforgeError
from sceneforge.evaluation.reports import aligned, first
from sceneforge.files import StrPath
from sceneforge.formats import read_labelled_images, read_scenes
from sceneforge.metrics import average_precision
from sceneforge.parsing.world import yaw_folds
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import relationships

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar

DISTANCES = (math.inf, 1.0, 0.5, 0.25, 0.125, 0.0625)
_PAIRED_WITHIN = 1.0


class ParserReport(Struct, frozen=True):
    """Shares are percentages. A figure that nothing bears on is NaN. docs/parse.md defines each one."""

    images: int
    objects: int
    found: int
    average_precision: dict[str, float]  # By the distance within which a hit must lie.
    read_back: float
    exact_count: float
    position_mse: float
    relations: float
    median_yaw_deg: float
    explained: float  # Or, with `fast`, which verifies nothing, at least not rejected.
    mean_fit_db: float

    def __str__(self) -> str:
        rows = {
            "Images, true objects, objects found": f"{self.images}, {self.objects}, {self.found}",
            **{f"Average precision within {name}": f"{value:.2f}" for name, value in self.average_precision.items()},
            "Objects read back with all attributes": f"{self.read_back:.2f}%",
            "Images with the exact count": f"{self.exact_count:.1f}%",
            "Position MSE per coordinate": f"{self.position_mse:.2g}",
            "Relations right": f"{self.relations:.2f}%",
            "Median yaw error": f"{self.median_yaw_deg:.2f} degrees",
            "Images not rejected": f"{self.explained:.1f}%",
            "Mean fit": f"{self.mean_fit_db:.1f} dB",
        }
        return aligned(rows)


def evaluate_parser(
    data: StrPath,
    *,
    fast: bool = False,
    n: int | None = None,
    split: str | None = None,
    grammar: "Grammar | Path | str | None" = None,
    weights: Path | str | None = None,
    device: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> ParserReport:
    """Parse the first `n` images of a data set, or all, and compare with its scenes. See `parse` for the options."""
    from sceneforge.datasets.parsing import parse

    truths = {each.path: each.graph for each in first(read_labelled_images(data, split, held_out=True), n)}
    with TemporaryDirectory() as folder:
        done = parse(
            truths,
            Path(folder, "scenes.json"),
            fast=fast,
            grammar=grammar,
            weights=weights,
            device=device,
            workers=workers,
            progress=progress,
        )
        if done.unreadable:
            raise SceneforgeError(done.unreadable[0])
        return compare_scenes(read_scenes(done.path).scenes, list(truths.values()))


def compare_scenes(parsed: Sequence[ParseGraph], truths: Sequence[ParseGraph]) -> ParserReport:
    """Score the scenes that `parse` wrote against the true ones, in the same order."""
    hits: dict[float, list[bool]] = {distance: [] for distance in DISTANCES}
    confidences, squares, yaws = [], [], []
    read_back = right_relations = 0
    for graph, truth in zip(parsed, truths, strict=True):
        own = [item.extras.get("confidence", 1.0) for item in graph.objects]
        confidences += own
        found, real = (np.reshape([item.position for item in scene.objects], (-1, 3)) for scene in (graph, truth))
        apart = np.linalg.norm(found[:, None] - real, axis=2)
        alike = np.array([a.label == b.label for a in graph.objects for b in truth.objects], bool).reshape(apart.shape)
        for distance, flags in hits.items():
            flags += _hits(np.where(alike, apart, np.inf), own, distance)
        chosen = zip(*linear_sum_assignment(np.minimum(apart, _PAIRED_WITHIN) + 0.1 * ~alike), strict=True)
        pairs = [(i, j) for i, j in chosen if apart[i, j] < _PAIRED_WITHIN]
        said, true = relationships(graph), relationships(truth)
        for i, j in pairs:
            squares.append(apart[i, j] ** 2 / 3)
            read_back += bool(alike[i, j])
            right_relations += sum(
                (k in said[kind][i]) == (m in true[kind][j]) for k, m in pairs if k != i for kind in true
            )
            if alike[i, j] and (folds := yaw_folds(truth.objects[j], truth.vocabulary)):
                error = math.remainder(graph.objects[i].yaw_rad - truth.objects[j].yaw_rad, math.tau / folds)
                yaws.append(abs(math.degrees(error)))
    counts = [len(truth.objects) for truth in truths]
    return ParserReport(
        images=len(truths),
        objects=sum(counts),
        found=len(confidences),
        average_precision={f"{d:g}": 100 * average_precision(confidences, hits[d], sum(counts)) for d in DISTANCES},
        read_back=_mean(100 * read_back, sum(counts)),
        exact_count=_mean(100 * sum(len(g.objects) == n for g, n in zip(parsed, counts, strict=True)), len(counts)),
        position_mse=_mean(sum(squares), len(squares)),
        relations=_mean(100 * right_relations, sum(4 * count * (count - 1) for count in counts)),
        median_yaw_deg=float(np.median(yaws)) if yaws else math.nan,
        explained=_mean(100 * sum(graph.extras.get("explained") is not False for graph in parsed), len(parsed)),
        mean_fit_db=_mean(sum(graph.extras.get("fit_db", math.nan) for graph in parsed), len(parsed)),
    )


def _hits(apart: np.ndarray, confidences: Sequence[float], distance: float) -> list[bool]:
    """Whether each object found, the surest first, has a true one within `distance` that no other has claimed."""
    apart, flags = apart.copy(), [False] * len(apart)
    for index in np.argsort(np.negative(confidences), kind="stable"):
        if apart[index].min(initial=np.inf) < distance:
            flags[index], apart[:, apart[index].argmin()] = True, np.inf
    return flags


def _mean(total: float, count: int) -> float:
    return float(total / count) if count else math.nan
