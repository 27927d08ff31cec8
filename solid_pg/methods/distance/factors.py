"""Compatibility factors: how much attribute `a` says about a missing attribute `p`, as a matrix [a, p]."""

from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Floats

STRONGEST = 8
HIGHEST_CORRELATION = 0.99
# Below this a correlation is rounding noise, and its factor could underflow in SQL.
_LOWEST_CORRELATION = 1e-6


def default_factors(correlations: Floats, threshold: float) -> Floats:
    """r / (1 - r) for the strongest correlations of each `p`; NaN where `a` is not compatible with `p`."""
    r = np.minimum(correlations, HIGHEST_CORRELATION)
    np.fill_diagonal(r, 0)
    place = np.argsort(np.argsort(-r, axis=0, kind="stable"), axis=0)
    compatible = (place < STRONGEST) & (correlations >= threshold) & (r >= _LOWEST_CORRELATION)
    return np.where(compatible, r / (1 - r), np.nan)


def paper_factors(correlations: Floats, threshold: float) -> Floats:
    """The paper's Definition 2, 1 - r[a, p] / sum over b of r[b, p]; NaN where `a` is not compatible with `p`.

    The sum runs over the correlations that pass the threshold, that of `p` with itself included.
    """
    r = np.where(correlations >= max(threshold, _LOWEST_CORRELATION), correlations, np.nan)
    factors: Floats = 1 - r / np.nansum(r, axis=0)
    np.fill_diagonal(factors, np.nan)
    return factors


class Estimator(NamedTuple):
    """The default method, as the generated SQL computes it."""

    factors: Floats
    typical: Floats
    """(attributes,): the mean distance without outliers, in scales. It is 1 for an attribute that has none."""

    def fill(self, distances: Floats) -> Floats:
        """`distances` (pairs, attributes) with estimates in place of NaN."""
        shared = ~np.isnan(distances)
        factors = np.nan_to_num(self.factors)
        estimates = (1 + np.where(shared, distances / self.typical, 0) @ factors) / (1 + shared @ factors)
        return np.where(shared, distances, np.where(shared.any(axis=-1, keepdims=True), self.typical * estimates, 1))
