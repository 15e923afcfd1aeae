"""Maximum likelihood for a grammar's branches and attributes."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from frozendict import frozendict
from msgspec.structs import replace

from sceneforge.grammar.binding import derived
from sceneforge.grammar.forms import Form
from sceneforge.grammar.model import Choice, Rule, Weights, normalised
from sceneforge.grammar.tables import Tables
from sceneforge.scene.graph import ParseGraph
from sceneforge.scene.vocabulary import ATTRIBUTES

Words = tuple[str, ...]

_PREFERRED_PARENTS = (3, 0, 2, 1)  # Colour given shape reads better than shape given colour.


def counted_rules(tables: Tables, graphs: Iterable[ParseGraph]) -> Mapping[str, Rule]:
    """The rules, fitted to graphs whose derivations are the grammar's. A rule that none uses stays as it is."""
    paths: Counter[tuple[int, ...]] = Counter()
    draws: Counter[tuple[int, int, Words]] = Counter()
    for graph in graphs:
        (path, ids), objects = derived(tables, graph), {item.id: item for item in graph.objects}
        paths[path or ()] += 1
        draws.update(tables.draws(path or (), [objects[number] for number in ids]))
    choices: dict[str, Counter[tuple[Form, Any]]] = defaultdict(Counter)
    for path, times in paths.items():
        for form, choice in tables.choices(path):
            choices[form.name][form, choice] += times
    seen: dict[str, dict[int, Counter[Words]]] = defaultdict(lambda: defaultdict(Counter))
    for (node, attribute, words), times in draws.items():
        seen[tables.forms[node].name][attribute][words] += times
    inherited = {(form.name, k) for form, k in _inheritors(tables)}

    rules = dict(tables.grammar.rules)
    for name, counts in choices.items():
        weights = _branch_weights(counts)
        children = tuple(child for child in rules[name].children if child in weights or rules[name].kind == "repeat")
        order = rules[name].weights if rules[name].label else children if rules[name].kind == "or" else sorted(weights)
        shares = _rounded({str(key): weights.get(key, 0.0) for key in order})  # An unseen class keeps its place.
        rules[name] = replace(rules[name], children=children, weights=shares)
    for name, tallies in seen.items():
        own = {k: counts for k, counts in tallies.items() if (name, k) not in inherited}
        parents = _parents(rules[name], own) if rules[name].kind == "object" else {}
        fitted = {ATTRIBUTES[k]: _choice(tables, own[k], k, parents.get(k)) for k in sorted(own)}
        rules[name] = replace(rules[name], attributes=frozendict(fitted))
    return frozendict(rules)


def _inheritors(tables: Tables) -> Iterable[tuple[Form, int]]:
    """The object rules that take an attribute from a group somewhere, and so must go on leaving it out."""
    for leaf in tables.leaves(range(len(tables.forms))):
        yield from ((tables.forms[leaf], k) for k, source in enumerate(tables.sources[leaf]) if source != leaf)


def _rounded(weights: Mapping[str, float]) -> Weights:
    return frozendict({key: float(f"{share:.4g}") for key, share in normalised(weights).items()})


def _branch_weights(counts: Counter[tuple[Form, Any]]) -> dict[Any, float]:
    """The frequencies, corrected for choices that the bound on recursion took away (Luce's model, by MM steps)."""
    wins: Counter[Any] = Counter()
    offers: Counter[frozenset[Any]] = Counter()
    for (form, choice), times in counts.items():
        wins[choice] += times
        offers[frozenset(form.chances)] += times
    weights = dict.fromkeys(wins, 1.0)
    for _ in range(200 if len(offers) > 1 else 1):
        loads = {offer: times / sum(weights.get(key, 0.0) for key in offer) for offer, times in offers.items()}
        weights = {key: wins[key] / sum(load for offer, load in loads.items() if key in offer) for key in wins}
    return weights


def _evidence(counts: Counter[Words], a: int, b: int) -> float:
    """The gain in BIC from letting two attributes depend on each other."""
    joint: Counter[tuple[str, str]] = Counter()
    left: Counter[str] = Counter()
    right: Counter[str] = Counter()
    for words, times in counts.items():
        joint[words[a], words[b]] += times
        left[words[a]] += times
        right[words[b]] += times
    total = joint.total()
    information = sum(n * math.log(n * total / (left[x] * right[y])) for (x, y), n in joint.items())
    return information - 1e-6 - max(math.log(total), 4) / 2 * (len(left) - 1) * (len(right) - 1)


def _parents(rule: Rule, tallies: Mapping[int, Counter[Words]]) -> dict[int, int]:
    """The stated dependences, extended to the forest that the data support best (Chow and Liu, by Prim's method)."""
    stated = {name: choice.given for name, choice in rule.attributes.items() if choice.given}
    parents = {ATTRIBUTES.index(name): ATTRIBUTES.index(given) for name, given in stated.items()}
    done = [k for k in _PREFERRED_PARENTS if k not in tallies]
    while left := [k for k in _PREFERRED_PARENTS if k not in done]:
        if ready := [k for k in left if parents.get(k) in done]:
            done += ready
            continue
        free = [k for k in left if k not in parents]
        gain, child, parent = max(((_evidence(tallies[k], k, j), k, j) for k in free for j in done), default=(0, 0, 0))
        if gain > 0:
            parents[child] = parent
        done.append(child if gain > 0 else free[0])
    return parents


def _choice(tables: Tables, counts: Counter[Words], k: int, given: int | None) -> Choice:
    rows: dict[str, Counter[str]] = defaultdict(Counter)
    for words, times in counts.items():
        rows["" if given is None else words[given]][words[k]] += times
    keys = [key for key in (("",) if given is None else tables.words[given]) if key in rows]
    ordered = {key: _rounded({word: rows[key][word] for word in tables.words[k] if rows[key][word]}) for key in keys}
    return Choice(ordered, None if given is None else ATTRIBUTES[given])
