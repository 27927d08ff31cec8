"""Completed copies for multiple imputation."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.filling import estimate, gaps_of, named, one_hot, to_fill
from solid_pg.methods.network.mixture import choose
from solid_pg.methods.network.training import Network
from solid_pg.methods.space import Matrix


def draw(network: Network, X: Matrix, copy: Sequence[int], batch: int = 0, *, everywhere: bool = True) -> Matrix:
    """`X` with each row's gaps drawn jointly: numbers and labels one by one, each given those before, then vectors.

    `copy` seeds one completed copy of a table, and `batch` tells apart the calls that make it up. Unless
    `everywhere`, a gap that does not apply, going by the draws so far, is not drawn and gets its estimate.
    """
    space, filled, rng = network.space, np.array(X, np.float32), np.random.default_rng([*copy, 1, batch])
    waiting = gaps_of(X, space) & np.isin(np.arange(len(space.widths)), np.r_[space.numbers, space.labels])
    turns, guess = rng.random(waiting.shape), estimate(network, X).filled if network.rules else X
    # What does not apply comes last, since the network has never seen it beside the rest of such a row.
    turns += ~to_fill(network, X, guess, everywhere=False)
    while (due := waiting & to_fill(network, X, np.where(np.isnan(filled), guess, filled), everywhere)).any():
        active = np.flatnonzero(due.any(axis=1))
        chosen = np.where(due[active], turns[active], np.inf).argmin(axis=1)
        waiting[active, chosen] = False
        for rows, _, prediction in network.predictions(filled[active]):
            levels = _levels(prediction.whitened(), chosen[rows], network.support, copy, rng)
            for attribute in np.unique(chosen[rows]):
                lacking, block = np.flatnonzero(chosen[rows] == attribute), space.blocks[attribute]
                if attribute in space.labels:
                    chances = prediction.mean[lacking, block]
                    values = one_hot(chances, choose(named(chances), levels[lacking]))
                else:
                    values = prediction.quantiles(attribute, lacking, levels[lacking, None])
                filled[active[rows[lacking]], block] = values
    for rows, missing, prediction in network.predictions(filled):
        filled[rows] = np.where(missing, prediction.mean + prediction.deviations(rng), filled[rows])
    return np.where(waiting.repeat(space.widths, axis=1), guess, filled)


def _levels(
    predictors: Array, attributes: Array, support: Array, copy: Sequence[int], rng: np.random.Generator
) -> Array:
    """For each row, the quantile at which to draw its attribute. Each is uniform, but similar rows' are alike.

    The network's own error is common to such rows, and Rubin's rules need the copies to differ by it. So each copy
    draws that error once, as for the coefficients of a Bayesian linear regression on the `predictors`.
    """
    predictors = np.column_stack([np.ones(len(predictors)), predictors])
    errors = np.random.default_rng([*copy, 0]).standard_normal((len(support), predictors.shape[1]))
    common = (predictors * errors[attributes]).sum(axis=1) / np.sqrt(support[attributes])
    leverage = np.square(predictors).sum(axis=1) / support[attributes]
    return np.asarray(ndtr((common + rng.standard_normal(len(common))) / np.sqrt(1 + leverage)))
