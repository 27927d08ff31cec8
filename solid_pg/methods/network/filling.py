"""Fills for people: medians and likeliest labels with their uncertainty."""

from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.applicability import inapplicable
from solid_pg.methods.network.blending import INTERVAL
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


def one_hot(chances: Array, chosen: Array) -> Array:
    """`chances` sum to the height."""
    return np.asarray((np.arange(chances.shape[1]) == chosen[:, None]) * chances.sum(axis=1, keepdims=True))


def named(chances: Array) -> Array:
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
            filled[rows[lacking], block] = one_hot(chances, named(chances).argmax(axis=1))
            probability[rows[lacking], attribute] = named(chances).max(axis=1) / chances.sum(axis=1)
    return Estimates(filled, low, high, probability)
