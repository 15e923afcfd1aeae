"""The discrete half of render and compare: which objects there are, and what each one is."""

import math
from collections.abc import Iterable, Iterator, Sequence

import cv2
import numpy as np
from msgspec.structs import replace

from sceneforge.parsing.descent import polish
from sceneforge.parsing.detections import Detection, is_supported, placed
from sceneforge.parsing.proposals import Region, blobs, collides, guesses, likely_colors, turned
from sceneforge.parsing.views import STUDY, View, crop
from sceneforge.parsing.world import yaw_folds
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.vocabulary import ATTRIBUTES

# A scene's cost is its pixels' surprise, as if the image were 480 pixels wide, plus the cost of each object.
_NAT = 8.0  # The cost of one nat of the detector's doubt.
_OBJECT_COST = 35.0  # Of an object that no detection backs.
_FLOATING_COST = 60.0
_LEAST_GAIN = 4.0
_DOUBTFUL = 0.002  # A rival word that the detector finds this likely is tried.
_MISFIT = 0.75  # The mean surprise at which an object is suspect, in an image whose other objects fit well.
_MOST_TRIALS = 400

Option = SceneObject | None


class Search:
    """Changes a scene one object at a time, while that lowers its cost. An object's id indexes its detection."""

    def __init__(self, fine: View, coarse: View, detections: Sequence[Detection]) -> None:
        self.fine, self.coarse, self.detections = fine, coarse, detections
        self.scale = (480 / fine.size[0]) ** 2
        self.margins: dict[int, float] = {}  # By how much each object beat its best rival.
        self._settled: dict[int, float] = {}  # The misfit at which an object was last examined.
        self._barren = np.zeros(fine.size[::-1], bool)
        self._trials, self._next_id = 0, len(detections)

    def run(self, graph: ParseGraph) -> tuple[ParseGraph, bool]:
        """One pass over the doubtful objects and the unexplained patches, and whether it changed the scene."""
        self._adopt(graph)
        self._next_id = max([self._next_id, *(item.id + 1 for item in graph.objects)])
        misfits = self.misfits()
        limit = max(_MISFIT, 1.5 * float(np.quantile(list(misfits.values()) or [0], 0.3)) * (len(misfits) > 2))
        changed = False
        for identity in sorted(misfits, key=lambda identity: -misfits[identity]):
            misfit = self.misfits()[identity] if changed else misfits[identity]
            if abs(misfit - self._settled.get(identity, math.inf)) > 0.15 and self._trials < _MOST_TRIALS:
                changed |= self._examine(identity, misfit > limit)
                self._settled[identity] = misfit
        for blob in blobs(self.surprise):
            if self._trials < _MOST_TRIALS and self._barren[blob].mean() < 0.7 and self.surprise[blob].mean() > 1.7:
                found = self._add(blob)
                self._barren |= blob & (not found)
                changed |= found
        self._barren &= not changed
        return self.graph, changed

    def misfits(self) -> dict[int, float]:
        """The mean surprise on and just round each object; large for one that is out of sight."""
        owners = self.fine.labels(self.graph).mask
        owners = np.where(owners, owners, cv2.dilate(owners, np.ones((5, 5), np.uint8))).ravel()
        count = len(self.graph.objects) + 1
        means = (np.bincount(owners, self.surprise.ravel(), count) + 10) / (np.bincount(owners, None, count) + 1)
        return {item.id: float(mean) for item, mean in zip(self.graph.objects, means[1:], strict=True)}

    def _adopt(self, graph: ParseGraph) -> None:
        self.graph, self.surprise = graph, self.fine.surprise(self.fine.render(graph, STUDY))

    def _examine(self, identity: int, suspect: bool) -> bool:
        """Try the detector's other readings of an object and, if it fits badly, every likely one."""
        index, item = next((i, item) for i, item in enumerate(self.graph.objects) if item.id == identity)
        detection = self.detections[identity] if identity < len(self.detections) else None
        options: list[Option] = []
        if suspect or not detection or detection.score < 0.98:
            options.append(None)
        for name in ATTRIBUTES:
            for word in self.graph.vocabulary.words(name):
                doubtful = detection and detection.chances[name].get(word, 0) > _DOUBTFUL
                if word != getattr(item, name) and (doubtful or (name != "color" and (suspect or not detection))):
                    options += self._renamed(item, name, word)
        if suspect or not is_supported(item, self.graph):
            options += self._relevelled(item)
        if suspect:
            options += [item, *turned(item, self.graph)] if yaw_folds(item, self.graph.vocabulary) else [item]
            if (shown := self.fine.labels(self.graph).mask == index + 1).any():
                colors = likely_colors(self.fine.target[shown], self.graph.vocabulary)[:2]
                options += [replace(item, color=color) for color in colors if color != item.color]
                without = self._with(item, None)
                surprise = self.fine.surprise(self.fine.render(without, STUDY))
                if (wrong := shown & (surprise > 1.5)).any():
                    found = self._guesses(without, wrong, surprise, identity)[:3]
                    options += [replace(guess, material=item.material) for guess in found]
        return bool(options) and self._choose(item, options)

    def _add(self, blob: Region) -> bool:
        """Try the unused detections that cover the blob, and guesses from the blob itself."""
        rows, columns = np.nonzero(blob)
        x, y = columns.mean() / blob.shape[1], rows.mean() / blob.shape[1]
        used = {item.id for item in self.graph.objects}
        options = [
            placed(each, self.graph, index)
            for index, each in enumerate(self.detections)
            if index not in used and each.box[0] < x < each.box[2] and each.box[1] < y < each.box[3]
        ][:3]
        for guess in self._guesses(self.graph, blob, self.surprise, self._next_id)[:4]:
            options += [replace(guess, material=material) for material in self.graph.vocabulary.materials]
        self._next_id += 1
        return self._choose(None, [option for option in options if not collides(option, self.graph)])

    def _guesses(self, graph: ParseGraph, blob: Region, surprise: np.ndarray, identity: int) -> list[SceneObject]:
        small, shrunk = (
            cv2.resize(part, self.coarse.size, interpolation=cv2.INTER_AREA) for part in (blob.astype("f4"), surprise)
        )
        self._trials += 5
        return guesses(self.coarse, graph, small >= 0.5 * small.max(), shrunk, identity)

    def _choose(self, old: Option, options: Iterable[Option]) -> bool:
        """Put the best option in the place of `old`, if it is better. The most promising ones are fitted first."""
        ranked = sorted(((self._gain(old, new), new) for new in options), key=lambda pair: -pair[0])
        chances = 4
        for place, (gain, new) in enumerate(ranked):
            if new and chances and (old is None or new == old or _geometry(new) != _geometry(old)):
                chances -= 1
                fitted = self._polished(old, new)
                ranked[place] = max((gain, new), (self._gain(old, fitted), fitted), key=lambda pair: pair[0])
        gain, best = max(ranked, key=lambda pair: pair[0], default=(0.0, old))
        if not (better := gain > _LEAST_GAIN):
            gain, best = 0.0, old
        if best:
            rivals = [rival for rival, new in [(0.0, old), *ranked] if not new or new.label != best.label]
            self.margins[best.id] = (gain - max(rivals, default=-math.inf)) / _NAT
        if better:
            self._adopt(self._with(old, best))
        return better

    def _polished(self, old: Option, new: SceneObject) -> SceneObject:
        graph = self._with(old, new)
        index = graph.objects.index(new)
        self._trials += 4
        graph = polish(self.coarse, graph, index, 5)
        if self.fine.labels(graph).areas[index] * self.scale < 1000:
            graph = polish(self.fine, graph, index, 2)
        return graph.objects[index]

    def _gain(self, old: Option, new: Option) -> float:
        """By how much the cost falls if `new` replaces `old`."""
        self._trials += 1
        if new and collides(new, self._with(old, None)) and not (old and collides(old, self.graph)):
            return -math.inf
        gain = self._cost(old) - self._cost(new)
        if window := self.fine.window(self.graph, [item for item in (old, new) if item], 2.2):
            after = self.fine.surprise(self.fine.render(self._with(old, new), STUDY, window), window)
            gain += self.scale * float((self.surprise[crop(window)] - after).sum())
        return gain

    def _cost(self, item: Option) -> float:
        if item is None:
            return 0.0
        cost = _OBJECT_COST
        if item.id < len(self.detections):
            detection = self.detections[item.id]
            cost = min(cost, _NAT * (1 - math.log(detection.score * detection.chance_of(item) + 1e-9)))
        return cost + _FLOATING_COST * (not is_supported(item, self.graph))

    def _with(self, old: Option, new: Option) -> ParseGraph:
        objects = [new if item is old else item for item in self.graph.objects] + [new] * (old is None)
        return replace(self.graph, objects=tuple(item for item in objects if item))

    def _renamed(self, item: SceneObject, attribute: str, word: str) -> Iterator[SceneObject]:
        new = replace(item, **{attribute: word})
        if attribute == "size":
            floor = item.position[2] - item.half_extents[2]
            yield from self._on_floor(replace(new, half_extents=self.graph.vocabulary.half_extents(word)), floor)
        elif attribute == "shape":
            yield from turned(new, self.graph)
        else:
            yield new

    def _relevelled(self, item: SceneObject) -> Iterator[SceneObject]:
        """The object, of any size, on the same pixel but on another support."""
        others, vocabulary = self._with(item, None), self.graph.vocabulary
        tops = {0.0, *(round(other.position[2] + other.half_extents[2], 6) for other in others.objects)}
        for floor in sorted(tops - {round(item.position[2] - item.half_extents[2], 6)}):
            for size in vocabulary.sizes:
                resized = replace(item, size=size, half_extents=vocabulary.half_extents(size))
                yield from (new for new in self._on_floor(resized, floor) if is_supported(new, others))

    def _on_floor(self, item: SceneObject, floor: float) -> Iterator[SceneObject]:
        camera = self.graph.camera
        column, row, depth = camera.project(item.position)
        position = camera.unproject(column, row, floor + item.half_extents[2])
        if depth / 3 < camera.project(position)[2] < depth * 3:
            yield replace(item, position=position)


def _geometry(item: SceneObject) -> tuple[object, ...]:
    return item.shape, item.position, item.half_extents, item.yaw_rad
