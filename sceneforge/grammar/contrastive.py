"""The energy's weights and the location density, by contrastive divergence.

The gradient of the log-likelihood for a weight is its term's mean over samples less its mean over the data. Chains
start at the data, keep each scene's derivation and camera, and persist between steps. Each step is divided by the
terms' covariance, which makes it Newton's and leaves no learning rate to choose.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from sceneforge.grammar.audit import terms_of
from sceneforge.grammar.batch import Batch, stream_states
from sceneforge.grammar.binding import batch_of, bind
from sceneforge.grammar.model import ENERGY_TERMS, Energy, Grammar
from sceneforge.grammar.records import Table
from sceneforge.grammar.scoring import soft_stands
from sceneforge.grammar.tables import tables_of
from sceneforge.scene.cores import CORES
from sceneforge.scene.graph import ParseGraph

MOST_WEIGHT = 100.0  # A term that the data never pay for would otherwise get an infinite weight.
_LEAST_WEIGHT = 0.01
_FEWEST_CHAINS, _MOST_CHAINS, _COPIES, _SWEEPS = 200, 2000, 4, 30
_MOST_STEPS, _AVERAGED, _DENSITY_STEPS = 30, 4, 6
_GRID = (7, 9)
# The prior deviations of the log density: of its curvature, among which the data choose; of its slope; and from 0.
_CURVATURES, _SLOPE, _SPREAD = np.geomspace(0.02, 2, 11), 2.0, 5.0
_MOST_LOG = 9.0  # A file holds no larger density.

Tick = Callable[[int], object]  # Is told of each step of the chains.


class _Chains:
    """Copies of the scenes, enough for the samples' mean to be less noisy than the data's."""

    def __init__(self, grammar: Grammar, graphs: Sequence[ParseGraph], tick: Tick | None) -> None:
        tables, self.count, self._tick = tables_of(grammar), len(graphs), tick
        bounds = [bind(tables, graph, as_derived=True) for graph in graphs]
        copies = -(-min(max(_COPIES * self.count, _FEWEST_CHAINS), _MOST_CHAINS) // self.count)
        self.data, self.origins = batch_of(tables, graphs, bounds), np.tile(np.arange(self.count), copies)
        self.law = self.data.own_law()
        self.samples = self.data.picked(self.origins)
        self.samples.scenes["random"] = stream_states("CD", 0, len(self.origins))
        self.stands = np.mean([soft_stands(tables, bound) for bound in bounds])
        self.fallen = np.mean([len(bound.fallen) for bound in bounds])
        self.alive = self.samples.everyone
        self.advance()

    def advance(self) -> None:
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(partial(self.samples.settle, sweeps=_SWEEPS), np.array_split(self.alive, 2 * CORES)))
        self.alive = self.samples.placed(self.alive)
        if self._tick:
            self._tick(1)

    def compare(self, measure: Callable[[Batch], Table], before: Table) -> tuple[Table, Table, Table]:
        """Advance. Gives the summed gradient, its covariance given the derivations, and the new measurements."""
        self.advance()
        after = measure(self.samples)
        change, scale = (after - before)[self.alive], self.count / max(len(self.alive), 1)
        gradient = (after[self.alive] - measure(self.data)[self.origins[self.alive]]).sum(axis=0) * scale
        return gradient, change.T @ change / 2 * scale, after


def fit_energy(grammar: Grammar, graphs: Sequence[ParseGraph], tick: Tick | None = None) -> Grammar:
    """Fit the weights. A density that the grammar has is kept, unless the scenes contradict it at any weight."""
    chains = _Chains(grammar, graphs, tick)
    weights = list(grammar.weights.values())
    fitted = [float(f"{weight:.3g}") for weight in _fit_weights(chains, np.array(weights), grammar.require.rest)]
    density = grammar.density
    if not density or _contradicted(chains):
        chains.law["camera"] = fitted[1] = fitted[1] if not density and fitted[1] >= 0.5 else 1.0
        density = tuple(tuple(float(f"{value:.3g}") for value in row) for row in np.exp(_fit_density(chains)))
    terms = tuple(term._replace(weight=weight) for term, weight in zip(grammar.terms, fitted[3:], strict=True))
    return replace(grammar, energy=Energy(*fitted[:3]), density=density, terms=terms)


def _fit_weights(chains: _Chains, start: Table, rest: bool) -> Table:
    law, weights = chains.law, start.copy()
    history: list[Table] = []
    own = np.arange(len(start)) < len(ENERGY_TERMS)
    most = np.where(own, np.maximum(start, MOST_WEIGHT), np.inf)
    least, measured = np.where(own, _LEAST_WEIGHT, -np.inf), terms_of(chains.samples)
    unpaid = terms_of(chains.data).max(axis=0) < 1e-9
    unpaid[0] &= chains.fallen == 0
    for _ in range(_MOST_STEPS):
        gradient, covariance, measured = chains.compare(terms_of, measured)
        falls = 1 / (1 + np.exp(min(weights[0], 500)))
        gradient[0] += chains.count * (chains.stands * falls - chains.fallen)
        covariance[0, 0] += chains.count * chains.stands * falls * (1 - falls)
        free = np.diag(covariance) > 1e-12
        free[2] &= not rest
        free[0] &= not unpaid[0]
        if unpaid[0] and (chains.stands or chains.data.links["soft"].any()):
            weights[0] = most[0]
        prior = 0.25 / np.abs([weights, start]).max(axis=0, initial=1) ** 2  # Holds a weight that hardly matters.
        step = np.zeros(len(weights))
        step[free] = np.linalg.solve(
            (covariance + np.diag(prior))[free][:, free], (gradient - prior * (weights - start))[free]
        )
        limit = np.maximum(np.abs(weights), np.where(own, 0.2, 1))
        old = weights.copy()
        weights = np.where(free, np.clip(weights + np.clip(step, -0.6 * limit, 1.5 * limit), least, most), weights)
        error = 1 / np.sqrt(np.diag(covariance) + prior)
        history = [*history, weights.copy()] if (np.abs(weights - old) <= 0.05 * limit + 3 * error).all() else []
        _set_weights(law, weights)
        if len(history) == _AVERAGED or not free.any():
            break
    weights = np.mean(history or [weights], axis=0)
    _set_weights(law, weights)
    return weights


def _set_weights(law: Table, weights: Table) -> None:
    law["relation"], law["camera"], law["ground"] = weights[:3]
    law["weights"][0, : len(weights) - 3] = weights[3:]


def _grid_terms(batch: Batch) -> Table:
    """The camera energy is linear in the log density. These are its slopes, one for each point of the grid."""
    law, columns = batch.law, []
    probe = batch.own_law()
    probe["log_density"], probe["terms"] = 0, 0
    flat = terms_of(batch)[:, 1]
    for point in np.ndindex(probe["rows"][0], probe["columns"][0]):
        probe["log_density"][0][point] = 1
        columns.append(terms_of(batch)[:, 1] - flat)
        probe["log_density"][0][point] = 0
    batch.law = law
    return np.stack(columns, axis=1)


def _contradicted(chains: _Chains) -> bool:
    """Rao's score test of the density, at about five standard deviations."""
    chains.advance()
    gradient, covariance, _ = chains.compare(_grid_terms, _grid_terms(chains.samples))
    variances, axes = np.linalg.eigh(covariance * (1 + chains.count / max(len(chains.alive), 1)))
    informed = variances > 2
    statistic = ((axes.T @ gradient)[informed] ** 2 / variances[informed]).sum()
    return bool(statistic > informed.sum() + 5 * np.sqrt(2 * informed.sum()))


def _roughness(down: int, across: int) -> Table:
    """The quadratic form of the grid's squared differences of these orders."""
    differences = np.kron(np.diff(np.eye(_GRID[0]), down, axis=0), np.diff(np.eye(_GRID[1]), across, axis=0))
    return differences.T @ differences


def _likeliest_prior(information: Table, pull: Table) -> Table:
    """The prior precision with the greatest evidence, for a log-likelihood with this curvature and this slope at 0.

    It holds back bends and hardly any trend, and those only as far as the data look smooth.
    """
    loose = (_roughness(1, 0) + _roughness(0, 1)) / _SLOPE**2 + _roughness(0, 0) / _SPREAD**2
    bends = _roughness(2, 0) + 2 * _roughness(1, 1) + _roughness(0, 2)

    def evidence(prior: Table) -> float:
        both = information + prior
        return pull @ np.linalg.solve(both, pull) + np.linalg.slogdet(prior)[1] - np.linalg.slogdet(both)[1]

    return max((loose + bends / deviation**2 for deviation in _CURVATURES), key=evidence)


def _fit_density(chains: _Chains) -> Table:
    """The log density on a grid, under a Gaussian prior."""
    law, weight = chains.law, float(chains.law["camera"][0])
    rows, columns = law["rows"], law["columns"] = _GRID
    law["log_density"] = 0
    values, history = np.zeros(rows * columns), []
    chains.advance()
    measured = _grid_terms(chains.samples)
    for _ in range(_DENSITY_STEPS + _AVERAGED):
        gradient, covariance, measured = chains.compare(_grid_terms, measured)
        # The samples' own noise is in the gradient too, and must not pass for a rough density.
        trust = 1 / (1 + chains.count / max(len(chains.alive), 1))
        prior = _likeliest_prior(trust * covariance, trust * (gradient + covariance @ values))
        step = np.linalg.solve(covariance + prior, gradient - prior @ values)
        values = values + step / max(1, np.abs(step).max() / 1.5)
        history.append((values.reshape(_GRID) / weight).clip(-_MOST_LOG, _MOST_LOG))
        law["log_density"][0, :rows, :columns] = history[-1]
    return np.mean(history[-_AVERAGED:], axis=0)
