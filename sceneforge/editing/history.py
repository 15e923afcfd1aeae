"""Running steps on a parse graph."""

import math
from dataclasses import dataclass
from random import Random

from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.editing import operations, placing
from sceneforge.editing.laws import GrammarSource, Laws
from sceneforge.editing.script import Steps, as_lines
from sceneforge.editing.steps import Place, Step, parse_step
from sceneforge.errors import SceneforgeError, public, unknown
from sceneforge.scene.camera import camera_axes
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.relations import direction_vectors
from sceneforge.scene.selection import group_names
from sceneforge.scene.values import Point

_STALE_KEYS = ("fit_db", "explained", "edit_kind", "edit_step", "edit_ids")


@dataclass(frozen=True)
class History:
    """A graph, and the steps that led to it. It never changes, so keep the earlier one to undo.

    In `steps`, whatever was left to chance is written out, so `script` repeats them with any seed.
    """

    graph: ParseGraph
    steps: tuple[str, ...]
    laws: Laws
    seed: int
    next_id: int  # A removed object's id is not given to another.

    @classmethod
    @public
    def of(
        cls, graph: ParseGraph, grammar: GrammarSource | None = None, *, seed: int = 0, strict: bool | None = None
    ) -> "History":
        """Start at `graph`. See `edit_graph` for the rest."""
        laws = Laws.of(graph, grammar, strict)
        start = laws.derived(graph) if graph.derivation is None else graph
        return cls(start, (), laws, seed, operations.free_id(graph))

    @property
    def script(self) -> str:
        return "".join(f"{step}\n" for step in self.steps)

    @public
    def apply(self, step: str) -> "History":
        """The history after one more step. A step that is wrong or does not fit raises `SceneforgeError`."""
        groups = tuple(sorted({*group_names(self.graph), *self.laws.grammar.rules}))
        parsed, text = parse_step(step, self.graph.vocabulary, groups), " ".join(step.split())
        try:
            graph, told = self._performed(parsed)
            if graph.objects is not self.graph.objects or graph.right_xy != self.graph.right_xy:
                graph = self.laws.derived(graph)
            if self.laws.strict and (broken := self.laws.broken(self.graph, graph)):
                listed = ", ".join(map(str, broken[:4]))
                raise SceneforgeError(f"breaks what {self.laws.grammar.name} requires: {listed}; --loose allows that")
        except SceneforgeError as error:
            raise SceneforgeError(f"{text!r}: {error}") from None
        next_id = max(self.next_id, operations.free_id(graph))
        return History(_without_stale_keys(graph), (*self.steps, *(told or [text])), self.laws, self.seed, next_id)

    @public
    def run(self, script: Steps) -> "History":
        """The history after a script's text, or after several steps. An error names the line."""
        for line in as_lines(script):
            try:
                self = self.apply(line.text)
            except SceneforgeError as error:
                raise SceneforgeError(f"{line.place}: {error}") from None
        return self

    def _chance(self) -> Random:
        """A stream for the next step, which differs between scenes."""
        return Random(repr((self.seed, len(self.steps), [(item.id, item.position) for item in self.graph.objects])))

    def _performed(self, step: Step) -> tuple[ParseGraph, list[str]]:
        """The step's result, and the step told again if it drew anything."""
        graph, place, overlap = self.graph, step.place, self.laws.grammar.require.overlap
        if place.point and step.verb in ("add", "move"):
            _refuse_pixels(graph, place.point[0], place.point[1])
        if step.verb == "add":
            number = self.next_id if step.number is None else step.number
            return placing.add_freely(graph, step, number, self.laws, self._chance())
        if not step.subjects:
            return _viewed(graph, step), []
        groups = [ids for subject in step.subjects for ids in subject.groups(graph)]
        ids = list(dict.fromkeys(number for group in groups for number in group))
        if step.verb == "remove":
            graph = operations.remove_objects(graph, ids, overlap=overlap)
        elif step.verb == "change":
            graph = operations.change_objects(graph, ids, dict(step.words), overlap=overlap)
        elif step.verb == "swap":
            graph = operations.swap_objects(graph, *groups, overlap=overlap)
        elif step.verb == "rotate":
            graph = operations.rotate_each(graph, groups, math.radians(step.degrees or 0.0), overlap=overlap)
        elif to := _destination(graph, ids[0], place):
            graph = operations.move_objects(graph, ids, to, on=placing.support_of(graph, place), overlap=overlap)
        else:
            told, wanted, chance = [], placing.wanted_relations(graph, place), self._chance()
            for group in dict.fromkeys(groups):
                graph, text = placing.move_freely(graph, group, wanted, place.grounded, self.laws, chance)
                told.append(text)
            return graph, told
        return graph, []


def edit_graph(
    graph: ParseGraph, script: Steps, grammar: GrammarSource | None = None, *, seed: int = 0, strict: bool | None = None
) -> ParseGraph:
    """The graph after a script: its text, or a list of steps.

    Free placement follows `grammar`, by default the bundled one that fits the scene, and `seed`. No step may cause a
    collision. If `strict`, which is the default when a grammar is given, none may break its other requirements either.
    """
    return History.of(graph, grammar, seed=seed, strict=strict).run(script).graph


def _without_stale_keys(graph: ParseGraph) -> ParseGraph:
    """What a parse or an earlier edit said of the scene no longer holds. A parse that failed stays marked."""
    if not graph.extras.keys().isdisjoint(_STALE_KEYS):
        kept = {k: v for k, v in graph.extras.items() if k not in _STALE_KEYS or (k == "explained" and v is False)}
        graph = replace(graph, extras=frozendict(kept))
    if any("confidence" in item.extras for item in graph.objects):
        extras = (frozendict({k: v for k, v in item.extras.items() if k != "confidence"}) for item in graph.objects)
        graph = replace(graph, objects=tuple(replace(a, extras=b) for a, b in zip(graph.objects, extras, strict=True)))
    return graph


def _refuse_pixels(graph: ParseGraph, x: float, y: float) -> None:
    """A pixel's column and row, taken for a place, would make the object vanish without a word."""
    camera = graph.camera
    width, height = camera.size
    if (
        0 <= x <= width
        and 0 <= y <= height
        and math.dist((x, y, 0), camera.target) > 2 * math.dist(camera.position, camera.target)
    ):
        column, row, depth = camera.project((x, y, 0.0))
        if not (depth > 0 and 0 <= column <= width and 0 <= row <= height):
            raise SceneforgeError(f"{x:g},{y:g} is far out of view; X,Y are in world units, not pixels")


def _destination(graph: ParseGraph, head: int, place: Place) -> operations.Spot | None:
    if place.point:
        return place.point[0], place.point[1]
    x, y, _ = next(item.position for item in graph.objects if item.id == head)
    if place.heading:
        (dx, dy), distance = direction_vectors(graph.right_xy)[place.heading[0]], place.heading[1]
        return x + dx * distance, y + dy * distance
    return (x + place.offset[0], y + place.offset[1]) if place.offset else None


def _viewed(graph: ParseGraph, step: Step) -> ParseGraph:
    """The steps of the camera and the lamps."""
    camera = graph.camera
    if step.verb == "lamp":
        names = {name.lower(): name for name in graph.look.lamps}
        if step.lamp not in names:
            raise unknown("lamp", step.lamp, names)
        name = names[step.lamp]
        return operations.move_lamp(graph, name, _moved(graph, graph.lamp_positions()[name], step.place))
    if step.verb == "aim":
        return operations.move_camera(graph, camera.position, _moved(graph, camera.target, step.place))
    if step.verb == "orbit":
        (x, y, z), (u, v, _) = camera.position, camera.target
        dx, dy = operations.turned((x - u, y - v), math.radians(step.degrees or 0.0))
        return operations.move_camera(graph, (u + dx, v + dy, z))
    return operations.move_camera(graph, _moved(graph, camera.position, step.place), jitter=step.verb == "jitter")


def _moved(graph: ParseGraph, start: Point, place: Place) -> Point:
    """Where a point of the camera or a lamp goes. Headings are the camera's own, but up is the world's."""
    offset = place.offset or (0.0, 0.0, 0.0)
    if place.heading:
        right, _, forward = camera_axes(graph.camera.position, graph.camera.target)
        word, distance = place.heading
        axis = right if word in ("left", "right") else forward if word in ("forward", "back") else (0.0, 0.0, 1.0)
        offset = tuple(part * (-distance if word in ("left", "down", "back") else distance) for part in axis)
    x, y, z = place.point or (here + step for here, step in zip(start, offset, strict=True))
    return x, y, z
