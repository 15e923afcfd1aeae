"""`learn` and `score`: a grammar from a scene file, and a scene file judged by a grammar."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sceneforge.datasets.splits import unmixed
from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath, refuse_existing, write_parts
from sceneforge.formats import Scenes, as_scenes
from sceneforge.grammar import Grammar, Score, learn_grammar, load_grammar, rederive, score_scenes
from sceneforge.jobs import progress_bar
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.phrases import parse_conditions
from sceneforge.scene.selection import satisfies


@dataclass(frozen=True)
class Scores:
    """The `scores` of the scenes at `indices`, which are those of the file's `total` that meet the conditions."""

    total: int
    indices: tuple[int, ...]
    names: tuple[str | None, ...]
    scores: tuple[Score, ...]

    def lines(self) -> Iterator[str]:
        """A table with a row for each scene, and then a summary."""
        terms = list(self.scores[0].terms) if self.scores else []
        names = [name or str(index) for index, name in zip(self.indices, self.names, strict=True)]
        width = max(map(len, ["scene", *names]))
        if self.scores:
            yield f"{'scene':{width}} {'log p':>9} " + " ".join(f"{term:>10}" for term in terms) + "  violates"
        for name, found in zip(names, self.scores, strict=True):
            cells = " ".join(f"{round(value, 2) + 0.0:10.2f}" for value in found.terms.values())
            faults = "; ".join(map(str, found.violations))
            yield f"{name:{width}} {found.log_probability:9.2f} {cells}  {faults}".rstrip()
        finite = [found.log_probability for found in self.scores if math.isfinite(found.log_probability)]
        broken = Counter(kind for found in self.scores for kind in {fault.kind for fault in found.violations})
        if finite:
            yield f"mean log p of the {len(finite)} valid scenes: {sum(finite) / len(finite):.2f}"
        if broken:
            yield "scenes that violate " + ", ".join(f"{kind}: {count}" for kind, count in broken.most_common())

    def to_json(self) -> str:
        """A record for each scene. JSON has no infinity, so null stands for a term that is not finite."""

        def number(value: float) -> float | None:
            return value if math.isfinite(value) else None

        records = [
            {
                "index": index,
                "image_filename": name,
                "log_probability": number(found.log_probability),
                "terms": {term: number(value) for term, value in found.terms.items()},
                "violations": [fault._asdict() for fault in found.violations],
            }
            for index, name, found in zip(self.indices, self.names, self.scores, strict=True)
        ]
        return json.dumps({"total": self.total, "matching": len(self.indices), "scenes": records})


def learn(
    scenes: Scenes,
    output: StrPath | None = None,
    *,
    grammar: StrPath | Grammar | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Grammar:
    """Learn a grammar from `scenes`, or fit the parameters of the structure `grammar`, and write it to `output`."""
    if output is not None:
        refuse_existing(Path(output), overwrite)
    structure = None if grammar is None else load_grammar(grammar)
    graphs = unmixed(scenes).scenes
    try:
        with progress_bar(None, "step", show=progress) as advance:
            learned = learn_grammar(graphs, structure, "learned" if output is None else Path(output).stem, advance)
    except SceneforgeError as error:
        raise SceneforgeError(f"{scenes}: {error}" if isinstance(scenes, str | Path) else error) from None
    if output is not None:
        write_parts(output, [f"# Learned from {len(graphs):,} scenes.\n{learned.to_yaml()}".encode()])
    return learned


def matching(grammar: StrPath | Grammar, scenes: Scenes, where: str | Iterable[str]) -> list[int]:
    """The indices of the scenes in which all phrases hold. Phrases use the grammar's words and rules."""
    grammar = load_grammar(grammar)
    phrases = [where] if isinstance(where, str) else where
    conditions = [found for text in phrases for found in parse_conditions(text, grammar.vocabulary, grammar.rules)]
    graphs: Iterable[ParseGraph] = as_scenes(scenes).scenes
    if any(condition.names_a_group for condition in conditions):
        graphs = (rederive(grammar, graph) for graph in graphs)
    return [index for index, graph in enumerate(graphs) if all(satisfies(graph, c) for c in conditions)]


def score(
    grammar: StrPath | Grammar, scenes: Scenes, *, where: str | Iterable[str] = (), progress: bool = True
) -> Scores:
    """Each scene's log-probability, term by term, and what it violates. With `where`, only the matching scenes'."""
    grammar, file = load_grammar(grammar), as_scenes(scenes)
    indices, scores = matching(grammar, file, where), []
    graphs = [file[index] for index in indices]
    with progress_bar(len(indices), "scene", show=progress) as advance:
        for found in score_scenes(grammar, graphs):
            scores.append(found)
            advance(1)
    return Scores(len(file), tuple(indices), tuple(graph.image_filename for graph in graphs), tuple(scores))
