"""How well a sampler's chains mix."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sceneforge.errors import SceneforgeError, public
from sceneforge.grammar.audit import terms_of
from sceneforge.grammar.batch import Batch, stream_states
from sceneforge.grammar.chain import run_chains
from sceneforge.grammar.derive import drop
from sceneforge.grammar.records import DRAWS, KEEP, STUCK, Arrays, Table, uniform
from sceneforge.grammar.sampler import Sampler
from sceneforge.scene.compiled import kernel

STATISTICS = ("first object's x", "mean y", "spread", "camera energy")
_POINTS = 8  # Recorded in each chain length.


class Diagnostics(NamedTuple):
    """Chains that run for many times a sampler's `sweeps`, from independent starts with the same derivation.

    `traces` is (scene, chain, point, statistic) and `autocorrelation` is (point, statistic), both at the sweeps in
    `steps`. For each of `STATISTICS`, `r_hat` compares the states that the sampler would return with those of other
    chains and of later lengths, and `effective_draws` is the effective sample size of one chain length.
    """

    sweeps: int
    steps: NDArray[np.int64]
    traces: NDArray[np.float64]
    autocorrelation: NDArray[np.float64]
    r_hat: NDArray[np.float64]
    effective_draws: NDArray[np.float64]


@kernel
def _scatter(laws: Table, batch: Arrays, draws: Table) -> None:
    for s in range(len(batch[0])):
        items = batch[2][s][: batch[0][s].items]
        for k in range(len(items)):
            for d in range(DRAWS):
                draws[d] = uniform(batch[0][s])
            drop(laws[0], items, items[items[k].order], draws)


@public
def diagnose(sampler: Sampler, scenes: int = 16, chains: int = 4, lengths: int = 12) -> Diagnostics:
    """Run `chains` chains for each of the sampler's first `scenes`, each `lengths` times as long as usual."""
    batch, stride = sampler.draw(0, scenes).picked(np.arange(scenes).repeat(chains)), max(sampler.sweeps // _POINTS, 1)
    batch.scenes["random"], everyone = stream_states(("chains", sampler.seed), 0, scenes * chains), batch.everyone
    _scatter(batch.law, batch.arrays, np.empty(DRAWS))
    scratch, points = batch.scratch(sampler.chain_clauses), []
    for point in range(lengths * _POINTS + 1):
        run_chains(batch.law, batch.arrays, scratch, everyone, stride if point else 0, False, KEEP)
        if not point:
            valid = (batch.scenes["status"] != STUCK) & (batch.scenes["items"] > 0)
            everyone = everyone[valid.reshape(scenes, chains).all(axis=1).repeat(chains)]
        points.append(_statistics(batch)[everyone])
    if not len(everyone):
        raise SceneforgeError(f"{sampler.grammar.name}: none of the first {scenes} scenes has a layout to diagnose")
    traces = np.stack(points, axis=1).reshape(-1, chains, len(points), len(STATISTICS))

    with np.errstate(invalid="ignore", divide="ignore"):
        settled = traces[:, :, _POINTS:]
        centred = settled - settled.mean(axis=(1, 2), keepdims=True)
        lags = range(2 * _POINTS + 1)
        covariance = np.array(
            [(centred[:, :, lag:] * centred[:, :, : centred.shape[2] - lag]).mean((0, 1, 2)) for lag in lags]
        )
        autocorrelation = covariance / covariance[0]
        time = 2 * (autocorrelation * np.cumprod(autocorrelation > 0, axis=0)).sum(axis=0) - 1
        draws = traces[:, :, _POINTS::_POINTS]
        within, between = (
            draws.var(axis=2, ddof=1).mean(axis=(0, 1)),
            draws.mean(axis=2).var(axis=1, ddof=1).mean(axis=0),
        )
        r_hat = np.sqrt((lengths - 1) / lengths + between / within)
    return Diagnostics(
        stride * _POINTS, stride * np.arange(len(points)), traces, autocorrelation, r_hat, _POINTS / time
    )


def _statistics(batch: Batch) -> NDArray[np.float64]:
    used = np.arange(batch.items.shape[1]) < np.maximum(batch.scenes["items"], 1)[:, None]
    x, y = batch.items["x"], batch.items["y"]
    spread = np.sqrt(x.var(axis=1, where=used) + y.var(axis=1, where=used))
    return np.stack([x[:, 0], y.mean(axis=1, where=used), spread, terms_of(batch)[:, 1]], axis=1)
