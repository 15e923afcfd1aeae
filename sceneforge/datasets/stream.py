"""Fresh labelled images for torch, straight from a grammar."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from sceneforge.datasets.engines import load_engine
from sceneforge.datasets.framing import Framing, Size, Words
from sceneforge.datasets.pairs import Edits, Pairing, pair_maps, pair_settings
from sceneforge.datasets.sources import Recipe, fresh_seed
from sceneforge.errors import SceneforgeError, public
from sceneforge.files import StrPath
from sceneforge.formats import Scenes, encode_scene
from sceneforge.jobs.stream import NumberedStream
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES

if TYPE_CHECKING:
    from sceneforge.grammar import Grammar


class SceneStream(NumberedStream):
    """An `IterableDataset` that writes no files. Sample i is image i of `generate` with the same options.

    Each sample is a dict that the default collate function takes: rows for objects are padded to `max_objects`,
    by default the most that the grammar can make. docs/datasets.md lists the fields. With `pairs`, a `RandomEdits`,
    it holds two such dicts, `before` and `after`, with `kind`, `step` and `changed`.
    """

    @public
    def __init__(
        self,
        grammar: "StrPath | Grammar",
        n: int | None = None,
        *,
        seed: int | None = None,
        split: str = "train",
        where: str | Iterable[str] = (),
        like: Scenes | None = None,
        pairs: Edits | None = None,
        quality: str = "default",
        size: Size | None = None,
        crop: Size | None = None,
        maps: Words = (),
        max_objects: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        super().__init__(n, rank, world_size)
        recipe = Recipe.parse(grammar, split, where, like)
        self.seed = fresh_seed() if seed is None else seed
        self.vocabulary = recipe.grammar.vocabulary
        self.max_objects = recipe.most_objects if max_objects is None else max_objects
        self._scenes, self._framing = recipe.scenes(self.seed), Framing.parse(size, crop, maps)
        self._engine = load_engine(quality=quality)
        self._pairing = (
            Pairing(pairs, recipe.grammar, self.seed, self._framing) if pair_settings(pairs) and pairs else None
        )
        self.draw(0)  # Fails here if it must, and compiles once for all workers.

    def graph(self, index: int) -> ParseGraph:
        """The parse graph of sample `index`, or of its first half."""
        if self._pairing:
            return self._pairing.sampled(self._scenes, range(index, index + 1))[0][0]
        return self._framing.apply(self._scenes(range(index, index + 1))[0])

    def draw(self, index: int) -> dict[str, Any]:
        if self._pairing is None:
            return self.tensors(self.graph(index)) | {"index": index}
        (pair,) = self._pairing.sampled(self._scenes, range(index, index + 1))
        halves, about = [self.tensors(graph) for graph in pair], pair[0].extras
        images = [half["image"].permute(1, 2, 0).numpy() for half in halves]
        for graph, half in zip(pair, halves, strict=True):
            maps = {
                name: torch.from_numpy(m == 255) for name, m in pair_maps(graph, half["mask"].numpy(), *images).items()
            }
            half["edited"] = maps["edited"]
        told = {"kind": about["edit_kind"], "step": about["edit_step"], "index": index}
        return {"before": halves[0], "after": halves[1], "changed": maps["changed"], **told}

    def tensors(self, graph: ParseGraph) -> dict[str, Any]:
        """The image and labels of any graph."""
        objects = graph.objects
        if len(objects) > self.max_objects:
            raise SceneforgeError(f"a scene has {len(objects)} objects, more than max_objects={self.max_objects}")
        (image,) = self._engine([graph])
        truth, maps = self._framing.labels(graph)
        words = {attribute: graph.vocabulary.words(attribute) for attribute in ATTRIBUTES}
        rows: dict[str, NDArray[Any]] = {
            "present": np.ones(len(objects), np.bool_),
            "id": np.array([item.id for item in objects], np.int64),
            **{a: np.array([words[a].index(getattr(item, a)) for item in objects], np.int64) for a in ATTRIBUTES},
            "position": np.array([item.position for item in objects], np.float32).reshape(-1, 3),
            "yaw_rad": np.array([item.yaw_rad for item in objects], np.float32),
            "bbox": truth.boxes.astype(np.float32),
            "amodal_bbox": truth.amodal_boxes.astype(np.float32),
            "visible_fraction": truth.visible_fractions.astype(np.float32),
            **({"amodal": maps.pop("amodal")} if "amodal" in maps else {}),
        }
        planes: dict[str, NDArray[Any]] = {"image": image, "mask": truth.mask.astype(np.int64), **maps}
        arrays = {key: plane.transpose(2, 0, 1) if plane.ndim == 3 else plane for key, plane in planes.items()}
        for key, values in rows.items():
            arrays[key] = np.full((self.max_objects, *values.shape[1:]), -(values.dtype == np.int64), values.dtype)
            arrays[key][: len(objects)] = values
        tensors = {key: torch.from_numpy(np.ascontiguousarray(array)) for key, array in arrays.items()}
        return {**tensors, "scene": encode_scene(graph, truth).decode()}
