"""Chooses an index's network and its ranking, on cells that are present but hidden."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from solid_pg.methods.network import Network, train
from solid_pg.methods.ranking import Completed, Ranking, category_gaps
from solid_pg.methods.recall import blank, recall
from solid_pg.methods.space import Matrix, Space, Tick

K = 10
QUERIES = 300
C_GRID = (0.1, 0.2, 0.35, 0.5, 0.7, 1.0)
C_NEUTRAL = 0.35
BIAS = 1.5
"""The squared bias of a fill, in variances, if being missing follows wholly from the value."""
BLANKED = 0.2
CHUNK_CELLS = 500_000
NONLINEAR_ROWS = 500
"""On fewer rows, held-out cells cannot tell the two networks apart."""
NONLINEAR_WIDTH, NONLINEAR_CELLS = 64, 400_000
"""Beyond either, the layers take more than a few seconds."""
HIDDEN = 64
WORTHWHILE = 0.04
"""The layers slow every search and write, so they must take this share off the squared error."""


def complete(network: Network, X: Matrix, rows: NDArray[np.intp], tick: Tick) -> Completed:
    """Reconstructs `X[rows]` a chunk at a time."""
    step = min(500, max(1, CHUNK_CELLS // X.shape[1]))
    values = np.empty((len(rows), X.shape[1]), np.float32)
    variances = []
    for start in range(0, len(rows), step):
        tick("completing the sample")
        values[start : start + step], variance = network.reconstruct(X[rows[start : start + step]])
        variances.append(variance)
    return Completed(values, np.concatenate(variances))


def choose_network(X: Matrix, space: Space, seed: int, tick: Tick) -> Network:
    """The linear network, unless the non-linear one is affordable and clearly better on held-out cells."""
    affordable = len(X) >= NONLINEAR_ROWS and X.shape[1] <= NONLINEAR_WIDTH and X.size <= NONLINEAR_CELLS
    hidden = HIDDEN if affordable else None
    return train(X, space, hidden=hidden, least_gain=WORTHWHILE, seed=seed, tick=tick)


def choose_ranking(X: Matrix, space: Space, network: Network, rng: np.random.Generator, tick: Tick) -> Ranking:
    """The ranking whose `c` best recovers the neighbours after more cells are hidden.

    A distance that was unknown from the start gets the same neutral estimate in the truth and in every trial,
    so only distances that were measured, then hidden, tell the trials apart.
    """
    attributes = len(space.widths)
    neutral = Ranking(space, category_gaps(X, space), C_NEUTRAL, np.zeros(attributes, np.float32))
    cells = 1_500_000 if "l1" in space.metrics else 4_000_000  # l1 norms cannot use a matrix product
    sample = X[rng.permutation(len(X))[: min(3000, 60_000 // attributes, cells // X.shape[1])]]
    if len(sample) <= 2 * K or attributes == 1:
        return neutral
    everyone, first = np.arange(len(sample)), slice(QUERIES)
    known = complete(network, sample, everyone, tick)
    sample[np.repeat(blank(len(sample), attributes, BLANKED, rng), space.widths, axis=1)] = np.nan
    guessed = complete(network, sample, everyone, tick)

    trials = [replace(neutral, c=c) for c in C_GRID]
    truth = np.zeros((min(QUERIES, len(sample)), len(sample)), np.float32)
    np.fill_diagonal(truth, np.inf)
    found = [truth.copy() for _ in trials]
    for a, weight in enumerate(space.weights):
        tick("choosing c")
        before = neutral.across(a, neutral.norms(a, known.take(first), known), known.take(first), known)
        truth += weight * before
        measured = (known.variance[first, a, None] + known.variance[:, a]) == 0
        norms = neutral.norms(a, guessed.take(first), guessed)
        for trial, total in zip(trials, found, strict=True):
            total += weight * np.where(measured, trial.across(a, norms, guessed.take(first), guessed), before)
    best = trials[int(np.argmax([recall(truth, total, K) for total in found]))]
    return replace(best, bias=BIAS * _dependence(known, space))


def _dependence(sample: Completed, space: Space) -> Matrix:
    """(attributes,): the correlation of being missing with the predicted value; 0 unless it stands out from chance.

    Cells hidden at random cannot show how wrong the fills are where values go missing for being high or low.
    """
    found = np.zeros(len(space.widths), np.float32)
    for a, block in enumerate(space.blocks):
        missing = sample.variance[:, a] > 0
        fills, given = sample.values[missing, block], sample.values[~missing, block]
        if min(len(fills), len(given)) >= K:
            within = fills.var(axis=0).sum()
            chance = given.var(axis=0).sum() * (1 / len(fills) + 1 / len(given))
            between = (np.square(fills.mean(axis=0) - given.mean(axis=0)).sum() - 6 * chance) * missing.var()
            found[a] = np.sqrt(between / (between + within)) if between > 0 else 0
    return found
