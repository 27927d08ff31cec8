"""What people do about missing values without solid_pg, on scaled arrays of l2 attributes."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer

from solid_pg.methods.recall import Distances
from solid_pg.methods.space import Matrix, Space

ITERATIVE_WIDTH = 64
"""IterativeImputer fits a regression per coordinate per round, which is too slow on wider rows."""


def attribute_distances(X: Matrix, space: Space, queries: int) -> Distances:
    """(attributes, queries, rows), from the first rows. NaN where either row lacks the attribute."""
    return np.stack([cdist(X[:queries, block], X[:, block]) for block in space.blocks])


def complete(X: Matrix, space: Space, queries: int) -> Distances:
    return np.asarray(attribute_distances(X, space, queries).mean(axis=0))


def coalesce(X: Matrix, space: Space, queries: int) -> Distances:
    return np.asarray(np.nan_to_num(attribute_distances(X, space, queries), nan=1).mean(axis=0))


def gower(X: Matrix, space: Space, queries: int) -> Distances:
    """The mean over the shared attributes, or 1 if there are none."""
    distances = attribute_distances(X, space, queries)
    shared = (~np.isnan(distances)).sum(axis=0)
    return np.where(shared > 0, np.nansum(distances, axis=0) / np.maximum(shared, 1), 1)


def mean_fill(X: Matrix) -> Matrix:
    return np.asarray(SimpleImputer().fit_transform(X))


def knn_fill(X: Matrix) -> Matrix:
    return np.asarray(KNNImputer().fit_transform(X))


def iterative_fill(X: Matrix) -> Matrix:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return np.asarray(IterativeImputer(random_state=0).fit(X[:5000]).transform(X))


def regression_fill(X: Matrix) -> Matrix:
    """One ridge regression per pattern of gaps, fitted on the complete rows. For tables with few attributes."""
    missing = np.isnan(X)
    whole = X[np.flatnonzero(~missing.any(axis=1))[:20_000]]
    mean, covariance = whole.mean(axis=0), np.cov(whole, rowvar=False)
    ridge = np.trace(covariance) / len(whole)
    packed = np.packbits(missing, axis=1)
    _, first, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    filled = X.copy()
    for index, gaps in enumerate(missing[first]):
        rows, given = pattern == index, ~gaps
        slopes = np.linalg.solve(covariance[given][:, given] + ridge * np.eye(given.sum()), covariance[given][:, gaps])
        filled[np.ix_(rows, gaps)] = mean[gaps] + (X[np.ix_(rows, given)] - mean[given]) @ slopes.astype(np.float32)
    return filled


def imputers(space: Space) -> dict[str, Callable[[Matrix], Matrix]]:
    """The imputers of the recall protocol that are feasible on this table."""
    found: dict[str, Callable[[Matrix], Matrix]] = {"mean fill": mean_fill, "KNNImputer": knn_fill}
    return found | {"IterativeImputer": iterative_fill} if sum(space.widths) <= ITERATIVE_WIDTH else found
