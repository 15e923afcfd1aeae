"""Where a data set's scenes come from."""

import operator
import os
import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from sceneforge.datasets.splits import unmixed
from sceneforge.errors import SceneforgeError
from sceneforge.files import StrPath
from sceneforge.formats import Scenes
from sceneforge.formats.names import numbered_name
from sceneforge.formats.scene_writer import encode_json
from sceneforge.jobs import fingerprint
from sceneforge.scene.graph import ParseGraph

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar, Sampler

MAX_SCENES = 10**9
_NAME_PART = re.compile(r"[^\W_][\w-]{0,63}")


def whole_number(name: str, value: int) -> int:
    """`value` as a plain int, which NumPy's integers are not."""
    try:
        return operator.index(value)
    except TypeError:
        raise SceneforgeError(f"{name} must be an int, not {value!r}") from None


def require_count(n: int) -> None:
    if not 1 <= whole_number("n", n) <= MAX_SCENES:
        raise SceneforgeError(f"-n must be from 1 to {MAX_SCENES:,}, not {n}")


def require_name_part(option: str, text: str) -> str:
    if not _NAME_PART.fullmatch(text):
        raise SceneforgeError(f"{option} {text!r}: goes into file names, so use at most 64 letters, digits, - and _")
    return text


def fresh_seed() -> int:
    return secrets.randbits(48)


@dataclass(frozen=True)
class Recipe:
    """All that decides a grammar's scenes, but for the seed."""

    grammar: "Grammar"
    split: str
    where: tuple[str, ...]
    like: Sequence[ParseGraph]
    prefix: str

    @classmethod
    def parse(
        cls,
        grammar: "StrPath | Grammar",
        split: str,
        where: str | Iterable[str],
        like: Scenes | None,
        prefix: str | None = None,
    ) -> "Recipe":
        from sceneforge.grammar import load_grammar

        loaded = load_grammar(Path(grammar) if isinstance(grammar, os.PathLike) else grammar)
        models = () if like is None else unmixed(like).scenes
        if like is not None and not models:
            raise SceneforgeError("--like: the file holds no scene")
        prefix = prefix or re.sub(r"[\W_]+", "-", loaded.name.upper()).strip("-")[:64] or "SCENE"
        phrases = (where,) if isinstance(where, str) else tuple(where)
        return cls(loaded, require_name_part("--split", split), phrases, models, require_name_part("--prefix", prefix))

    @property
    def settings(self) -> dict[str, Any]:
        return {
            **self.grammar.origin,
            "where": list(self.where),
            "like": fingerprint(map(encode_json, self.like)) if self.like else None,
        }

    @property
    def most_objects(self) -> int:
        from sceneforge.grammar.tables import tables_of

        return max(len(graph.objects) for graph in self.like) if self.like else tables_of(self.grammar).root.objects

    def scenes(self, seed: int) -> "SampledScenes":
        from sceneforge.grammar import Sampler

        sampler = Sampler(self.grammar, seed=seed, split=self.split, where=self.where, like=self.like)
        return SampledScenes(sampler, self.prefix, self.split)


@dataclass(frozen=True)
class SampledScenes:
    """Maps a range of indices to their named scenes, on one thread."""

    sampler: "Sampler"
    prefix: str
    split: str

    def __call__(self, indices: range) -> list[ParseGraph]:
        graphs = self.sampler.scenes(indices.start, indices.stop, threads=1)
        return [
            replace(graph, image_filename=numbered_name(self.prefix, self.split, i), image_index=i, split=self.split)
            for i, graph in zip(indices, graphs, strict=True)
        ]
