"""Fills for people: medians and likeliest labels with their uncertainty, or random draws."""

from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.applicability import inapplicable
from solid_pg.methods.network.blending import INTERVAL
from solid_pg.methods.network.mixture import choose
from solid_pg.methods.network.training import Network
from solid_pg.methods.space import Matrix, Space


class Estimates(NamedTuple):
    """All but `filled` are (rows, attributes), with NaN for what is no gap of that kind."""

    filled: Matrix  # a number's median, the likeliest label, a vector's mean
    low: Matrix  # the 90% interval of a number
    high: Matrix
    probability: Matrix  # of a label


def gaps_of(X: Matrix, space: Space) -> Mask:
    """(rows, attributes): where any coordinate is missing."""
    return np.asarray(np.logical_or.reduceat(np.isnan(X), space.starts, axis=1))


def to_fill(network: Network, X: Matrix, filled: Matrix, everywhere: bool) -> Mask:
    """(rows, attributes): the gaps of `X` that apply, or all of them."""
    space, gaps = network.space, gaps_of(X, network.space)
    if everywhere or not network.rules:
        return gaps
    absent = np.logical_and.reduceat(np.isnan(X), space.starts, axis=1)
    return gaps & ~inapplicable(network.rules, filled, absent, space)


def _one_hot(chances: Array, chosen: Array) -> Array:
    """`chances` sum to the height."""
    return np.asarray((np.arange(chances.shape[1]) == chosen[:, None]) * chances.sum(axis=1, keepdims=True))


def _named(chances: Array) -> Array:
    """Without the last coordinate, which is no one label."""
    return chances[:, : max(chances.shape[1] - 1, 1)]


def estimate(network: Network, X: Matrix) -> Estimates:
    space, filled = network.space, np.array(X, np.float32)
    low, high, probability = np.full((3, len(X), len(space.widths)), np.nan, np.float32)
    for rows, missing, prediction in network.predictions(X):
        filled[rows] = np.where(missing, prediction.mean, filled[rows])
        gaps = missing[:, space.starts]
        for attribute in space.numbers[gaps[:, space.numbers].any(axis=0)]:
            lacking = np.flatnonzero(gaps[:, attribute])
            found = prediction.quantiles(attribute, lacking, np.tile([0.5, *INTERVAL], (len(lacking), 1))).T
            cells = rows[lacking], attribute
            filled[rows[lacking], space.starts[attribute]], low[cells], high[cells] = found
        for attribute in space.labels[gaps[:, space.labels].any(axis=0)]:
            lacking, block = np.flatnonzero(gaps[:, attribute]), space.blocks[attribute]
            chances = prediction.mean[lacking, block]
            filled[rows[lacking], block] = _one_hot(chances, _named(chances).argmax(axis=1))
            probability[rows[lacking], attribute] = _named(chances).max(axis=1) / chances.sum(axis=1)
    return Estimates(filled, low, high, probability)


def draw(network: Network, X: Matrix, rng: np.random.Generator) -> Matrix:
    """`X` with each row's gaps drawn jointly: numbers and labels one by one, each given those before, then vectors.

    What does not apply is drawn last, since the network has never seen it beside the rest of such a row.
    """
    space, filled = network.space, np.array(X, np.float32)
    single = np.isin(np.arange(len(space.widths)), np.r_[space.numbers, space.labels])
    waiting = gaps_of(X, space) & single
    turns = rng.random(waiting.shape)
    if network.rules:
        turns += ~to_fill(network, X, estimate(network, X).filled, everywhere=False)
    while len(active := np.flatnonzero(waiting.any(axis=1))):
        chosen = np.where(waiting[active], turns[active], np.inf).argmin(axis=1)
        waiting[active, chosen] = False
        for rows, _, prediction in network.predictions(filled[active]):
            for attribute in np.unique(chosen[rows]):
                lacking, block = np.flatnonzero(chosen[rows] == attribute), space.blocks[attribute]
                if attribute in space.labels:
                    chances = prediction.mean[lacking, block]
                    values = _one_hot(chances, choose(_named(chances), rng))
                else:
                    values = prediction.quantiles(attribute, lacking, rng.random((len(lacking), 1)))
                filled[active[rows[lacking]], block] = values
    for rows, missing, prediction in network.predictions(filled):
        filled[rows] = np.where(missing, prediction.mean + prediction.deviations(rng), filled[rows])
    return filled
