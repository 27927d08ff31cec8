"""The part of benchmarks.imputation that judges multiple imputation."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
from scipy import stats

from benchmarks import datasets, forests
from solid_pg.methods.network.draws import draw
from solid_pg.methods.network.training import train
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Matrix, Space

DRAWS = 5
ROWS = 500
COEFFICIENTS = np.array([0, 0.5, -0.3, 0.4, 0.6])

Method = Callable[[Matrix, Space], list[Matrix]]


def ours(X: Matrix, space: Space) -> list[Matrix]:
    network, seed = train(X, space), int(np.isnan(X).sum())  # The seed differs between tables.
    return [draw(network, X, [seed, copy]) for copy in range(DRAWS)]


def methods() -> dict[str, Method]:
    found: dict[str, Method] = {"solid_pg": ours}
    if find_spec("miceforest"):
        found["miceforest"] = lambda X, space: forests.mice_forest(X, space, DRAWS)
    return found


def fidelity(X: Matrix, copies: list[Matrix], space: Space) -> list[float]:
    """The least and most standard deviation of a number over its true one, and the errors of the correlations."""
    columns = space.starts[space.numbers]
    truth, stacked = X[:, columns], np.concatenate(copies)[:, columns]
    spread = stacked.std(axis=0) / truth.std(axis=0)
    errors = np.abs(np.corrcoef(stacked.T) - np.corrcoef(truth.T))[np.triu_indices(len(columns), 1)]
    return [float(figure) for figure in (spread.min(), spread.max(), errors.mean(), errors.max())]


def simulated(rng: np.random.Generator) -> tuple[Matrix, Space]:
    """An outcome that is linear in two normal numbers, a skewed one and a flag, which are all correlated."""
    factors = 0.8 * rng.standard_normal((ROWS, 4)) + 0.6 * rng.standard_normal((ROWS, 1))
    flag = factors[:, 3] > 0
    predictors = np.column_stack([factors[:, :2], np.exp(factors[:, 2] / 2), flag])
    outcome = COEFFICIENTS[0] + predictors @ COEFFICIENTS[1:] + rng.standard_normal(ROWS)
    X = np.column_stack([outcome, predictors, ~flag, 0 * outcome]).astype(np.float32)
    return X, Space((1, 1, 1, 1, 3), ("l2",) * 4 + ("category",), (1.0,) * 5)


def coverage(method: Method, repeats: int, share: float) -> list[float]:
    """How often the pooled 95% interval holds a true coefficient, its mean width, and the largest mean error."""
    misses, margins = [], []
    for seed in range(repeats):
        rng = np.random.default_rng(seed)
        X, space = simulated(rng)
        estimates, variances = [], []
        for copy in method(datasets.with_gaps(X, space, blank(ROWS, len(space.widths), share, rng)), space):
            design = np.column_stack([np.ones(ROWS), copy[:, 1:5]])
            fitted, squares = np.linalg.lstsq(design, copy[:, 0], rcond=None)[:2]
            estimates.append(fitted)
            variances.append(squares / (ROWS - len(fitted)) * np.linalg.inv(design.T @ design).diagonal())
        within, between = np.mean(variances, axis=0), (1 + 1 / DRAWS) * np.var(estimates, axis=0, ddof=1)
        freedom = (DRAWS - 1) * (1 + within / between) ** 2
        margins.append(stats.t.ppf(0.975, freedom) * np.sqrt(within + between))
        misses.append(np.mean(estimates, axis=0) - COEFFICIENTS)
    figures = np.mean(np.abs(misses) <= margins), 2 * np.mean(margins), np.abs(np.mean(misses, axis=0)).max()
    return [float(figure) for figure in figures]
