"""The discrete half of render and compare: which objects there are, and what each one is."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike

from sceneforge.parsing.descent import polish
from sceneforge.parsing.detections import Detection, is_supported, placed
from sceneforge.parsing.frames import resized
from sceneforge.parsing.proposals import WRONG, Region, blobs, collides, guesses, likely_colors, turned
from sceneforge.parsing.views import SKETCH, STUDY, View, Vignette, crop, misfits
from sceneforge.parsing.world import yaw_folds
from sceneforge.scene.graph import ParseGraph, SceneObject
from sceneforge.scene.solids import Floats
from sceneforge.scene.vocabulary import ATTRIBUTES

# A scene's cost is its pixels' surprise, as if the image were 480 pixels wide, plus the cost of each object.
_NAT = 8.0  # The cost of one nat of the detector's doubt.
_OBJECT_COST = 35.0  # Of an object that no detection backs.
_FLOATING_COST = 60.0
_LEAST_GAIN, _LEAST_AREA = 4.0, 60.0
_DOUBTFUL = 0.002  # A rival word that the detector finds this likely is tried.
_MISFIT = 0.75  # The mean surprise at which an object is suspect, in an image whose other objects fit well.
_HIDDEN_MISFIT = 0.45  # The same for a half-hidden object, which a wrong shape fits more easily.
_MOST_FITS = 5
_MOST_TRIALS = 700  # In renders of one object's window; a crowd gets as many for each `_CROWD` objects.
_NEIGHBOURS, _CROWD = 10, 24  # In a larger scene than the second, a trial renders only so many objects.

Option = SceneObject | None


class Search:
    """Changes a scene one object at a time, while that lowers its cost. An object's id indexes its detection."""

    def __init__(self, fine: View, coarse: View, detections: Sequence[Detection]) -> None:
        self.fine, self.coarse, self.detections = fine, coarse, detections
        self._whole = fine, coarse
        self.scale = (480 / fine.size[0]) ** 2
        self.margins: dict[int, float] = {}  # By how much each object beat its best rival.
        self._settled: dict[int, float] = {}  # The misfit at which an object was last examined.
        self._barren = np.zeros(fine.size[::-1], bool)
        self._rough: Floats | None = None  # The surprise under the quality at which options are rendered.
        self._trials, self._next_id = 0, len(detections)

    def run(self, graph: ParseGraph, render: Floats) -> ParseGraph:
        """One pass over the doubtful objects and the unexplained patches of a scene whose `render` is at hand."""
        self._adopt(graph, render)
        self._next_id = max([self._next_id, *(item.id + 1 for item in graph.objects)])
        most = _MOST_TRIALS * max(len(graph.objects) / _CROWD, 1)
        usual = float(np.quantile(list(self.misfits.values()), 0.3)) if len(self.misfits) > 2 else 0.0
        for identity in sorted(self.misfits, key=lambda identity: -self.misfits[identity]):
            misfit = self.misfits[identity]
            if abs(misfit - self._settled.get(identity, math.inf)) > 0.15 and self._trials < most:
                limit = _HIDDEN_MISFIT if identity in self._hidden else _MISFIT
                self._examine(identity, misfit > max(limit, 1.6 * usual))
                self._settled[identity] = misfit
        while self._trials < most and (blob := next(self._open_blobs(), None)) is not None:
            self._barren |= blob & (not self._add(blob))
        return self.graph

    def _open_blobs(self) -> Iterator[Region]:
        """The wrong patches in which no search has failed yet."""
        return (
            blob
            for blob in blobs(self.surprise)
            if self._barren[blob].mean() < 0.7 and self.surprise[blob].mean() > WRONG
        )

    def _focus(self, pixel: ArrayLike) -> None:
        """In a crowd, let the trials that follow render only the objects nearest to a pixel of the fine view."""
        self.fine, self.coarse = self._whole
        if len(objects := self.graph.objects) > _CROWD:
            places = self.fine.framed(self.graph).camera.project([item.position for item in objects])[:, :2]
            far = {objects[index].id for index in np.argsort(np.hypot(*np.subtract(places, pixel).T))[_NEIGHBOURS:]}
            self.fine, self.coarse = (Vignette(view, self.graph, self._render, far) for view in self._whole)
            self._rough = self.surprise

    def _adopt(self, graph: ParseGraph, render: Floats) -> None:
        self.graph, self._render, self.surprise, self._rough = graph, render, self.fine.surprise(render), None
        labels, ids = self.fine.labels(graph), [item.id for item in graph.objects]
        self._owners, self._hidden = labels.mask, set(compress(ids, labels.visible_fractions < 0.7))
        self.misfits = dict(zip(ids, misfits(self._owners, self.surprise, len(ids)), strict=True))

    def _examine(self, identity: int, suspect: bool) -> None:
        """Try the detector's other readings of an object and, if it fits badly, every likely one."""
        index, item = next((i, item) for i, item in enumerate(self.graph.objects) if item.id == identity)
        detection = self.detections[identity] if identity < len(self.detections) else None
        self._focus(self.fine.framed(self.graph).camera.project(item.position)[:2])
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
            if (shown := self._owners == index + 1).any():
                colors = likely_colors(self.fine.target[shown], self.graph.vocabulary)[:2]
                options += [replace(item, color=color) for color in colors if color != item.color]
                without = self._with(item, None)
                surprise = self.fine.surprise(self.fine.render(without, SKETCH))
                if (wrong := shown & (surprise > 1.5)).any():
                    found = self._guesses(without, wrong, surprise, identity)[:3]
                    options += [replace(guess, material=item.material) for guess in found]
        self._choose(item, options)

    def _add(self, blob: Region) -> bool:
        """Try the unused detections that cover the blob, and guesses from the blob itself."""
        rows, columns = np.nonzero(blob)
        self._focus((columns.mean(), rows.mean()))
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
        return self._choose(None, options)

    def _guesses(self, graph: ParseGraph, blob: Region, surprise: Floats, identity: int) -> list[SceneObject]:
        small, shrunk = (resized(part, self.coarse.size) for part in (blob.astype(np.float32), surprise))
        self._trials += 5
        return guesses(self.coarse, graph, small >= 0.5 * small.max(), shrunk, identity)

    def _choose(self, old: Option, options: Iterable[Option]) -> bool:
        """Put the best option in the place of `old`, if it is better. Promising ones are fitted first."""
        ranked = sorted(((self._gain(old, new), new) for new in options), key=lambda pair: -pair[0])
        fitted_kinds: list[object] = []
        for place, (gain, new) in enumerate(ranked):
            if not new or (old and new != old and _geometry(new) == _geometry(old)):
                continue
            kind = new.shape, new.size, new.position[2]
            turns = 2 if yaw_folds(new, self.graph.vocabulary) else 1
            if len(fitted_kinds) >= _MOST_FITS or fitted_kinds.count(kind) >= turns:
                continue
            area = self._area(old, new)
            # Another shape for a half-hidden object starts far off, since its hidden part takes up the difference.
            slack = (
                0.3 if not old else 3.0 if old.id in self._hidden and kind[1:] == (old.size, old.position[2]) else 0.7
            )
            if gain > -_OBJECT_COST - slack * area:
                fitted_kinds.append(kind)
                fitted = self._polished(old, new, area)
                ranked[place] = max((gain, new), (self._gain(old, fitted), fitted), key=lambda pair: pair[0])
        gain, best = max(ranked, key=lambda pair: pair[0], default=(0.0, old))
        if not (better := gain > _LEAST_GAIN and self._confirmed(old, best)):
            gain, best = 0.0, old
        rivals = [rival for rival, new in [(0.0, old), *ranked] if best and not (new and new.label == best.label)]
        if best and rivals:
            self.margins[best.id] = abs(gain - max(rivals)) / _NAT
        return better

    def _confirmed(self, old: Option, new: Option) -> bool:
        """Make the change if a full render bears it out. An object that hardly shows could explain anything."""
        if new and not old and self._area(old, new) < _LEAST_AREA:
            return False
        graph = self._with(old, new)
        render = self.fine.render(graph, "default")
        window = self.fine.window(graph, [item for item in (old, new) if item], 2.2)
        gain = self.scale * float((self.surprise - self.fine.surprise(render))[crop(window)].sum())
        self._trials += 10
        if better := gain + self._cost(old) - self._cost(new) > _LEAST_GAIN:
            self._adopt(graph, render)
        return better

    def _area(self, old: Option, new: SceneObject) -> float:
        graph = self._with(old, new)
        return float(self.coarse.labels(graph).areas[graph.objects.index(new)]) * (480 / self.coarse.size[0]) ** 2

    def _polished(self, old: Option, new: SceneObject, area: float) -> SceneObject:
        graph = self._with(old, new)
        index = graph.objects.index(new)
        self._trials += 6
        graph = polish(self.coarse, graph, index, 6)
        return (polish(self.fine, graph, index, 3) if area < 700 else graph).objects[index]

    def _gain(self, old: Option, new: Option) -> float:
        """By how much the cost falls if `new` replaces `old`."""
        if new and collides(new, self.graph) and not (old and collides(old, self.graph)):
            return -math.inf
        if self._rough is None:
            self._rough = self.fine.surprise(self.fine.render(self.graph, STUDY))
        self._trials += 1
        gain = self._cost(old) - self._cost(new)
        if window := self.fine.window(self.graph, [item for item in (old, new) if item], 2.0):
            after = self.fine.surprise(self.fine.render(self._with(old, new), STUDY, window), window)
            gain += self.scale * float((self._rough[crop(window)] - after).sum())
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
                sized = replace(item, size=size, half_extents=vocabulary.half_extents(size))
                yield from (new for new in self._on_floor(sized, floor) if is_supported(new, others))

    def _on_floor(self, item: SceneObject, floor: float) -> Iterator[SceneObject]:
        camera = self.graph.camera
        column, row, depth = camera.project(item.position)
        position = camera.unproject(column, row, floor + item.half_extents[2])
        if depth / 3 < camera.project(position)[2] < depth * 3:
            yield replace(item, position=position)


def _geometry(item: SceneObject) -> tuple[object, ...]:
    return item.shape, item.position, item.half_extents, item.yaw_rad
