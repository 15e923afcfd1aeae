"""Left, right or neither, and front, behind or neither, for each pair of objects whose positions are uncertain.

Along one direction, true positions x and labels have the density N(x; measured, sigma) exp(-weight * energy), where a
label's energy is the distance by which its pair misses it. Many short Metropolis-Hastings chains run over x, with the
labels summed out.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sceneforge.scene.graph import ParseGraph, Relation
from sceneforge.scene.relations import DIRECTION_MARGIN, FRONT, RIGHT, along

Floats = NDArray[np.float64]

_CHAINS, _SWEEPS, _CANDIDATES = 4000, 5, 24
_NAMES = {RIGHT: ("right", "left"), FRONT: ("front", "behind")}


def label_energies(offset: Floats) -> Floats:
    """The energies, along a new last axis, of "ahead", "neither" and "back" for a pair with this offset."""
    misses = DIRECTION_MARGIN - offset, np.abs(offset) - DIRECTION_MARGIN, DIRECTION_MARGIN + offset
    return np.maximum(np.stack(misses, axis=-1), 0)


def direction_posterior(
    graph: ParseGraph, sigmas: Sequence[float], weight: float, seed: int
) -> tuple[tuple[Relation, ...], dict[Relation, float]]:
    """The jointly most probable relations of the four directions, and each possible relation's probability."""
    rng = np.random.default_rng(seed)
    best: list[Relation] = []
    chances: dict[Relation, float] = {}
    x, y = np.reshape([item.position[:2] for item in graph.objects], (-1, 2)).T
    ids, (first, second) = [item.id for item in graph.objects], np.triu_indices(len(x), 1)
    for direction, (ahead, back) in _NAMES.items():
        labels, shares = _axis(along(direction, x, y, *graph.right_xy), np.asarray(sigmas, float), weight, rng)
        for i, j, label, share in zip(first.tolist(), second.tolist(), labels.tolist(), shares.tolist(), strict=True):
            for k, (a, b) in ((0, (ids[i], ids[j])), (2, (ids[j], ids[i]))):
                both = Relation(ahead, a, b), Relation(back, b, a)
                chances |= dict.fromkeys(both if share[k] > 1e-6 else (), share[k])
                best += both if label == k else ()
    return tuple(best), chances


def _axis(places: Floats, sigmas: Floats, weight: float, rng: np.random.Generator) -> tuple[NDArray[np.intp], Floats]:
    """Each pair's label in the MAP, and its three probabilities."""
    first, second = np.triu_indices(len(places), 1)
    offsets, spreads = places[first] - places[second], np.hypot(sigmas[first], sigmas[second])
    shares = np.exp(-weight * label_energies(offsets))
    shares /= shares.sum(axis=1, keepdims=True)
    labels = shares.argmax(axis=1)
    unsure = (spreads > 0) & (weight * (np.abs(np.abs(offsets) - DIRECTION_MARGIN) - 4.5 * spreads) < 10)
    groups = np.arange(len(places))  # Unsure pairs that share no object, even indirectly, are independent.
    for i, j in zip(first[unsure], second[unsure], strict=True):
        groups[groups == groups[i]] = groups[j]
    for group in np.unique(groups[first[unsure]]):
        pairs = np.flatnonzero(unsure & (groups[first] == group))
        given = _sample(places, sigmas, first[pairs], second[pairs], weight, rng)
        shares[pairs] = given.mean(axis=0)
        drawn = (rng.random((*given.shape[:2], 1)) > given.cumsum(axis=2)[..., :2]).sum(axis=2)
        seen, counts = np.unique(drawn.astype(np.int8).view(f"V{len(pairs)}"), return_counts=True)
        frequent = seen[np.argsort(-counts)[:_CANDIDATES]].view(np.int8).reshape(-1, len(pairs))
        candidates = [shares[pairs].argmax(axis=1), *frequent]
        labels[pairs] = max(candidates, key=lambda c: given[:, np.arange(len(pairs)), c].prod(axis=1).mean())
    return labels, shares


def _sample(
    places: Floats,
    sigmas: Floats,
    first: NDArray[np.intp],
    second: NDArray[np.intp],
    weight: float,
    rng: np.random.Generator,
) -> Floats:
    """For each chain's last positions, the probabilities of each pair's labels. Proposals come from the Gaussians."""
    chains = max(_CHAINS * 8 // max(len(first), 8), 100)

    def weights(x: Floats, pairs: NDArray[np.bool_] | slice) -> Floats:
        return np.exp(-weight * label_energies(x[:, first[pairs]] - x[:, second[pairs]]))

    x = places + sigmas * rng.standard_normal((chains, len(places)))
    sums = weights(x, slice(None)).sum(axis=2)
    for i in np.tile(np.union1d(first, second), _SWEEPS):
        touched, old = (first == i) | (second == i), x[:, i].copy()
        x[:, i] = places[i] + sigmas[i] * rng.standard_normal(chains)
        proposed = weights(x, touched).sum(axis=2)
        refused = rng.random(chains) > (proposed / sums[:, touched]).prod(axis=1)
        x[refused, i] = old[refused]
        sums[:, touched] = np.where(refused[:, None], sums[:, touched], proposed)
    return weights(x, slice(None)) / sums[..., None]
