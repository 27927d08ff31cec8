"""A Gaussian mixture, and the distribution of a row's gaps given its present cells.

The centres come in groups that share a covariance, and each group costs one small solve per pattern of gaps. One
group is scikit-learn's `covariance_type="tied"`, and a group for each centre is "full". One centre in all is the
linear network.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.conditional import Conditioner
from solid_pg.methods.network.patterns import Batch, PatternCache, batches
from solid_pg.methods.space import Tick


class Terms(NamedTuple):
    """What depends on the pattern alone."""

    covariance: Array  # (groups, patterns, gaps, gaps): of the gaps, given the rest and the centre
    shifts: Array  # (groups, patterns, gaps, centres): what each centre adds to the fills
    bias: Array  # (groups, patterns, 1, centres): each centre's log density at a row of zeros, up to a constant


class Posterior(NamedTuple):
    """A batch's gaps, given its present cells. Under one centre their mean is `slope` plus its shift."""

    terms: Terms
    responsibilities: Array  # (groups, patterns, rows, centres): the probability of each centre
    slope: Array  # (groups, patterns, rows, gaps): the part of the fill that is linear in the row

    def expected(self, values: Array) -> Array:
        """(groups, patterns, rows, gaps): `values`, shaped as the shifts, weighted and summed over the centres."""
        return np.asarray(self.responsibilities @ values.swapaxes(-1, -2))


@dataclass(frozen=True)
class GaussianMixture:
    covariances: Array  # (groups, coordinates, coordinates)
    centres: Array  # (groups, centres in each, coordinates)
    log_weights: Array  # (groups, centres in each)
    sharpness: float = 1.0  # an inverse temperature: below 1, it softens the choice among centres

    @property
    def components(self) -> int:
        return self.log_weights.size

    @cached_property
    def _conditioner(self) -> Conditioner:
        return Conditioner(self.covariances)

    @cached_property
    def _natural_means(self) -> Array:
        """(groups, coordinates, centres): precision times centre.

        Between groups, large terms cancel in the densities, which takes double precision.
        """
        natural = self._conditioner.precisions @ self.centres.transpose(0, 2, 1)
        return np.asarray(natural, np.float32 if len(natural) == 1 else np.float64)

    @cached_property
    def _bias(self) -> Array:
        squares = (self.centres.transpose(0, 2, 1) * self._natural_means).sum(axis=1)
        return np.asarray(self.log_weights - 0.5 * squares, self._natural_means.dtype)[:, None]

    @cached_property
    def _cache(self) -> PatternCache[Terms]:
        return PatternCache(lambda terms: sum(part.nbytes for part in terms))

    @cached_property
    def whitener(self) -> Array:
        """(coordinates, coordinates): makes centred rows uncorrelated, with variances of 1 at most."""
        weights = np.exp(self.log_weights)[..., None]
        between = (weights * self.centres).swapaxes(1, 2) @ self.centres
        total = (weights.sum(axis=1, keepdims=True) * self.covariances + between).sum(axis=0)
        return np.asarray(np.linalg.inv(np.linalg.cholesky(total)).T)

    def batches(self, missing: Mask) -> list[Batch]:
        return batches(missing, *self.log_weights.shape)

    def _terms(self, batch: Batch) -> Terms:
        if batch.real is None or batch.novel is None:
            key = batch.gaps.tobytes()
            return self._cache.get(key) or self._cache.put(key, self._solve(batch.gaps))
        terms = self._solve(batch.gaps[batch.novel], batch.real[batch.novel])
        if batch.novel.all():
            return terms
        solved = np.cumsum(batch.novel) - 1
        return Terms(*(part.take(solved, axis=1) for part in terms))

    def _solve(self, gaps: Array, real: Mask | None = None) -> Terms:
        covariance, log_determinants = self._conditioner.condition(gaps, real)
        natural = self._natural_means.take(gaps, axis=1)
        shifts = covariance.astype(natural.dtype, copy=False) @ natural
        bias = self._bias + 0.5 * np.einsum("gpmk,gpmk->gpk", natural, shifts)
        if len(bias) > 1:
            bias -= 0.5 * log_determinants[..., None]
        return Terms(covariance, shifts, bias[:, :, None])

    def posterior(self, zeroed: Array, batch: Batch) -> Posterior:
        """`zeroed` holds all rows, with 0 in their gaps."""
        terms, precisions = self._terms(batch), self._conditioner.precisions
        shape = len(precisions), *batch.rows.shape
        rows = zeroed[batch.rows.ravel()]
        if batch.real is None and len(precisions) == 1:
            gradient = (rows @ precisions[0, batch.gaps[0]].T)[None, None]
        else:
            whole = rows @ precisions
            places = np.arange(0, rows.size, rows.shape[1]).reshape(*batch.rows.shape, 1) + batch.gaps[:, None]
            gradient = whole.reshape(len(whole), -1).take(places, axis=1)
        slope = -gradient @ terms.covariance
        if self.components == 1:
            return Posterior(terms, np.ones((*shape, 1), np.float32), slope)
        dtype = terms.shifts.dtype
        scores = (rows.astype(dtype, copy=False) @ self._natural_means).reshape(*shape, -1)
        scores -= gradient.astype(dtype, copy=False) @ terms.shifts
        scores += terms.bias
        if len(precisions) > 1:
            squares = np.einsum("gnd,nd->gn", whole, rows).reshape(shape) + np.einsum("...m,...m", gradient, slope)
            scores -= 0.5 * squares[..., None]
        scores *= self.sharpness
        return Posterior(terms, _softmax(scores), slope)

    def _posteriors(self, zeroed: Array, missing: Mask) -> Iterator[tuple[Batch, Posterior]]:
        return ((batch, self.posterior(zeroed, batch)) for batch in self.batches(missing) if batch.gaps.size)

    def complete(self, inner: Array, tick: Tick | None = None) -> tuple[Array, Array]:
        """The rows with each gap's conditional mean, and each cell's conditional variance."""
        missing = np.isnan(inner)
        filled = np.where(missing, np.float64(0), inner)
        variance = np.zeros(inner.shape, np.float32)
        for batch, posterior in self._posteriors(filled, missing):
            if tick:
                tick("testing the estimates")
            terms, responsibilities, slope = posterior
            shift = posterior.expected(terms.shifts)
            spread = terms.covariance.diagonal(axis1=2, axis2=3)[:, :, None]
            if self.components > 1:
                shares = responsibilities.sum(axis=3, keepdims=True)
                shift /= shares
                spread = spread + np.maximum(posterior.expected(np.square(terms.shifts)) / shares - shift**2, 0)
            means = slope + shift
            if len(means) > 1:
                mean = (shares * means).sum(axis=0)
                means, spread = mean[None], (shares * (spread + (means - mean) ** 2)).sum(axis=0, keepdims=True)
            filled[batch.cells] += means[0]
            variance[batch.cells] = spread[0]
        return filled, variance

    def sample(self, inner: Array, rng: np.random.Generator) -> Array:
        """The rows with their gaps drawn jointly."""
        missing = np.isnan(inner)
        filled = np.where(missing, np.float64(0), inner)
        roots = np.linalg.cholesky(self._conditioner.precisions)
        for batch, (terms, responsibilities, slope) in self._posteriors(filled, missing):
            # Noise whose covariance is the precision, times the conditional covariance, has the latter's covariance.
            noise = rng.standard_normal((*batch.rows.shape, inner.shape[1])) @ roots.transpose(0, 2, 1)[:, None]
            draws = slope + np.take_along_axis(noise, batch.gaps[None, :, None], axis=3) @ terms.covariance
            chances = np.moveaxis(responsibilities, 0, 2).reshape(*batch.rows.shape, -1)
            group, centre = np.divmod(choose(chances, rng.random(batch.rows.shape)), responsibilities.shape[3])
            pattern, row = np.indices(batch.rows.shape)
            filled[batch.cells] += draws[group, pattern, row] + terms.shifts[group, pattern, :, centre]
        return filled


def choose(chances: Array, levels: Array) -> Array:
    """Indexes along the last axis, which are in proportion to `chances` if the `levels` are uniform."""
    totals = chances.cumsum(axis=-1)
    return np.asarray((totals < levels[..., None] * totals[..., -1:]).sum(axis=-1))


def _softmax(scores: Array) -> Array:
    """Over the first and last axes together, in place."""
    scores -= scores.max(axis=(0, 3), keepdims=True)
    np.maximum(scores, -40, out=scores)  # smaller shares would be subnormal in products, which is very slow
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=(0, 3), keepdims=True)
    return scores
