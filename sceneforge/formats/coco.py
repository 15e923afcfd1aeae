"""COCO's instance annotations. Every id follows from the sample's number, so parts of one set merge as they are."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sceneforge.formats.scene_writer import encode_json, json_array_parts
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.truth import GroundTruth
from sceneforge.scene.values import MAX_OBJECTS
from sceneforge.scene.vocabulary import ATTRIBUTES, Vocabulary


class Categories:
    """Classes named by some of the attributes, such as "cube" or "red metal cube", with ids from 1."""

    def __init__(self, vocabularies: Iterable[Vocabulary], attributes: Sequence[str] = ("shape",)) -> None:
        self.attributes = tuple(attributes)
        combinations = (words for v in vocabularies for words in product(*map(v.words, self.attributes)))
        self.ids = {name: number for number, name in enumerate(dict.fromkeys(map(" ".join, combinations)), 1)}

    def name_of(self, item: SceneObject) -> str:
        return " ".join(getattr(item, attribute) for attribute in self.attributes)


def run_length_masks(mask: NDArray[Any], values: Sequence[int]) -> list[dict[str, Any]]:
    """COCO's compressed run lengths of `mask == value` for each value, from one pass over the mask."""
    from pycocotools.mask import frPyObjects

    flat = mask.ravel(order="F")
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    owners, plain = flat[edges[:-1]], []
    for value in values:
        runs = np.flatnonzero(owners == value)
        counts = np.diff(np.stack([edges[runs], edges[runs + 1]], axis=1).ravel(), prepend=0, append=flat.size)
        plain.append({"size": mask.shape, "counts": (counts if counts[-1] else counts[:-1]).tolist()})
    packed = frPyObjects(plain, *mask.shape) if plain else []
    return [{"size": mask.shape, "counts": entry["counts"].decode()} for entry in packed]


def coco_image(graph: ParseGraph, number: int) -> dict[str, Any]:
    width, height = graph.camera.size
    return {"id": number + 1, "file_name": graph.image_filename, "width": width, "height": height}


def coco_annotations(
    graph: ParseGraph, truth: GroundTruth, number: int, categories: Categories
) -> list[dict[str, Any]]:
    """One annotation for each object that shows a pixel."""
    seen = np.flatnonzero(truth.areas).tolist()
    masks = run_length_masks(truth.mask, [graph.objects[row].id + 1 for row in seen])
    return [
        {
            "id": number * MAX_OBJECTS + row + 1,
            "image_id": number + 1,
            "category_id": categories.ids[categories.name_of(item := graph.objects[row])],
            "segmentation": mask,
            "area": int(truth.areas[row]),
            "bbox": truth.boxes[row].tolist(),
            "iscrowd": 0,
            "object_id": item.id,
            "attributes": {attribute: getattr(item, attribute) for attribute in ATTRIBUTES},
            "amodal_bbox": truth.amodal_boxes[row].tolist(),
            "visible_fraction": float(truth.visible_fractions[row]),
        }
        for row, mask in zip(seen, masks, strict=True)
    ]


def coco_file_parts(
    info: Mapping[str, Any], categories: Categories, images: Iterable[bytes], annotations: Iterable[bytes]
) -> Iterator[bytes]:
    """The bytes of an annotation file whose images and annotations are encoded already."""
    classes = [{"id": number, "name": name, "supercategory": "object"} for name, number in categories.ids.items()]
    yield encode_json({"info": info, "licenses": [], "categories": classes})[:-1] + b',"images":'
    yield from json_array_parts(images)
    yield b',"annotations":'
    yield from json_array_parts(annotations)
    yield b"}\n"
