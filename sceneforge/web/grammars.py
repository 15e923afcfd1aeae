"""The grammar view: samples and the And-Or graph of a typed grammar."""

import re
import shlex
from functools import lru_cache
from typing import Annotated, Any

from msgspec import Meta, Struct

from sceneforge.errors import SceneforgeError
from sceneforge.formats import encode_scenes
from sceneforge.grammar import Grammar, Sampler, bundled_grammars, bundled_text, load_grammar, parse_grammar
from sceneforge.tracer import ground_truth, trace
from sceneforge.web.pictures import data_url, framed

SAMPLES = 12
_SAMPLE_SIDE = 420
_TYPED = "grammar"


class Mistake(SceneforgeError):
    """A mistake in the grammar's text, at `line` if it has one."""

    def __init__(self, error: SceneforgeError) -> None:
        place = re.match(rf"{_TYPED}(?:, line (\d+))?: ", str(error))
        super().__init__(str(error)[place.end() if place else 0 :])
        self.line = int(place[1]) if place and place[1] else None


class Draft(Struct, frozen=True):
    """A grammar's text, conditions one a line, and a seed. `index` picks one of the samples."""

    text: str
    where: str = ""
    seed: Annotated[int, Meta(ge=0, lt=2**53)] = 0
    index: Annotated[int, Meta(ge=0, lt=SAMPLES)] = 0

    @property
    def sampler(self) -> Sampler:
        phrases = tuple(filter(None, map(str.strip, self.where.splitlines())))
        return _sampler(_grammar(self.text)[0], phrases, self.seed)


def bundled_texts() -> dict[str, str]:
    return {name: bundled_text(name) for name in bundled_grammars()}


def samples(draft: Draft) -> dict[str, Any]:
    """The first scenes, and the command whose data set starts with them."""
    sampler = draft.sampler
    options = ["--seed", str(draft.seed), *(word for phrase in sampler.where for word in ("--where", phrase))]
    return {
        "samples": [
            {"image": data_url(trace(framed(graph, _SAMPLE_SIDE), "draft"), "jpeg"), "objects": len(graph.objects)}
            for graph in sampler.scenes(0, SAMPLES)
        ],
        "command": shlex.join(
            ["sceneforge", "generate", _grammar(draft.text)[1], "-n", "1000", *options, "-o", "data"]
        ),
    }


def and_or_graph(draft: Draft) -> dict[str, str]:
    return {"image": _drawn(_grammar(draft.text)[0])}


def sample_file(draft: Draft) -> bytes:
    """One sample as a scene file."""
    grammar, (graph,) = draft.sampler.grammar, draft.sampler.scenes(draft.index, draft.index + 1)
    return encode_scenes([(graph, ground_truth(graph))], made_with={**grammar.origin, "seed": draft.seed})


@lru_cache(maxsize=8)
def _grammar(text: str) -> tuple[Grammar, str]:
    """The grammar, and what a command line calls it."""
    for name, bundled in bundled_texts().items():
        if text == bundled:
            return load_grammar(name), name
    try:
        return parse_grammar(text, _TYPED), f"{_TYPED}.yaml"
    except SceneforgeError as error:
        raise Mistake(error) from None


@lru_cache(maxsize=4)
def _sampler(grammar: Grammar, where: tuple[str, ...], seed: int) -> Sampler:
    return Sampler(grammar, seed=seed, where=where)


@lru_cache(maxsize=8)
def _drawn(grammar: Grammar) -> str:
    from sceneforge.plots.graphs import grammar_picture

    return data_url(grammar_picture(grammar))
