"""Which objects of a parse graph a phrase selects, and whether a condition holds in it."""

from collections.abc import Iterator

from sceneforge.scene.footprints import body_of, supports
from sceneforge.scene.graph import Derivation, ParseGraph, SceneObject
from sceneforge.scene.phrases import Condition, Kind, Placement, Selector, parse_selector
from sceneforge.scene.relations import RELATIONS, along, shortfall


def group_names(graph: ParseGraph) -> tuple[str, ...]:
    """The rules in the graph's derivation, which phrases may use as nouns."""
    return tuple(sorted({node.rule for node in _nodes(graph.derivation)}))


def select(graph: ParseGraph, phrase: Selector | str) -> tuple[SceneObject, ...]:
    """The objects that match, in the graph's order. A group is represented by its first object."""
    selector = _selector(graph, phrase)
    kinds = [(kind, _groups(graph, kind.group)) for kind in selector.kinds]
    found = [
        item
        for item in graph.objects
        if selector.id in (None, item.id)
        and any(_has_words(item, kind) and (kind.group is None or item.id in heads) for kind, heads in kinds)
    ]
    if found and selector.placement:
        found = _placed(graph, found, selector.placement)
    if found and selector.extreme:
        direction = RELATIONS.index(selector.extreme)
        found = [max(found, key=lambda item: along(direction, item.position[0], item.position[1], *graph.right_xy))]
    return tuple(found)


def select_groups(graph: ParseGraph, phrase: Selector | str) -> tuple[tuple[int, ...], ...]:
    """The ids in each match: all of a group's objects where the phrase names a rule, or else the one object."""
    selector = _selector(graph, phrase)
    members = {head: ids for kind in selector.kinds for head, ids in _groups(graph, kind.group).items()}
    return tuple(members.get(item.id, (item.id,)) for item in select(graph, selector))


def satisfies(graph: ParseGraph, condition: Condition) -> bool:
    found = {item.id for item in select(graph, condition.subject)}
    if found and condition.test:
        passed = {item.id for item in select(graph, condition.test)}
        found = found - passed if condition.negated else found & passed
    return condition.least <= len(found) <= condition.most


def _selector(graph: ParseGraph, phrase: Selector | str) -> Selector:
    return parse_selector(phrase, graph.vocabulary, group_names(graph)) if isinstance(phrase, str) else phrase


def _has_words(item: SceneObject, kind: Kind) -> bool:
    own = item.size, item.color, item.material, item.shape
    return all(words is None or word in words for word, words in zip(own, kind.words, strict=True))


def _nodes(node: Derivation | None) -> Iterator[Derivation]:
    if node is not None:
        yield node
        for child in node.children:
            yield from _nodes(child)


def _groups(graph: ParseGraph, rule: str | None) -> dict[int, tuple[int, ...]]:
    """The ids below each node of this rule, by the first of them."""
    groups: dict[int, tuple[int, ...]] = {}
    for node in _nodes(graph.derivation if rule else None):
        if node.rule == rule and (ids := tuple(node.object_ids())):
            groups.setdefault(ids[0], ids)
    return groups


def _placed(graph: ParseGraph, items: list[SceneObject], placement: Placement) -> list[SceneObject]:
    kind, below = RELATIONS.index(placement.kind), supports(graph) if placement.kind == "on" else None
    references = {other.id: body_of(other, graph.vocabulary) for other in select(graph, placement.reference)}

    def has_reference(item: SceneObject) -> bool:
        body = body_of(item, graph.vocabulary)
        return any(
            shortfall(kind, placement.distance, body, reference, *graph.right_xy) < 0
            for other, reference in references.items()
            if other != item.id and (below is None or below.get(item.id) == other)
        )

    return [item for item in items if has_reference(item)]
