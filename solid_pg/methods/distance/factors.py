"""Compatibility factors: how much attribute `a` says about a missing attribute `p`, as a matrix [a, p]."""

from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Floats

STRONGEST = 8  # each stand-in is a term in the generated SQL
HIGHEST_CORRELATION = 0.99  # keeps the factor of a perfect correlation finite
# Below this a correlation is rounding noise, and its factor could underflow in SQL.
_LOWEST_CORRELATION = 1e-6
# With its vertex at this share of the mean deviation, a hyperbola's mean over a normal sample is the mean distance.
_VERTEX = 0.85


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


class Hyperbola(NamedTuple):
    """A value's mean distance from a sample of numbers: least in the middle, and the distance to there far out."""

    centre: float
    least: float

    @classmethod
    def fitted(cls, quantiles: Floats, typical: float) -> "Hyperbola":
        """From evenly spaced quantiles and the mean distance between two values."""
        centre = float(np.median(quantiles))
        # By the triangle inequality no value is nearer on average than half that. Quantiles can miss a rare tail.
        return cls(centre, max(_VERTEX * float(np.abs(quantiles - centre).mean()), typical / 2))

    def at(self, values: Floats) -> Floats:
        return np.hypot(values - self.centre, self.least)


class Estimator(NamedTuple):
    """The default method, as the generated SQL computes it."""

    factors: Floats
    typical: Floats
    """(attributes,): the mean distance without outliers, in scales. It is 1 for an attribute that has none."""

    def fill(self, distances: Floats, priors: Floats | None = None) -> Floats:
        """`distances` (pairs, attributes) with estimates in place of NaN.

        `priors` (pairs, attributes) is what each would be without evidence; NaN for the typical distance.
        """
        shared = ~np.isnan(distances)
        factors = np.nan_to_num(self.factors)
        usual = np.where(shared.any(axis=-1, keepdims=True), self.typical, 1)
        prior = usual if priors is None else np.where(np.isnan(priors), usual, priors)
        evidence = self.typical * (np.where(shared, distances / self.typical, 0) @ factors)
        return np.where(shared, distances, (prior + evidence) / (1 + shared @ factors))
