"""The default linear network: the regularised projection of a row's present inputs.

A row is one of K centres plus Gaussian scatter with a covariance that all centres share. With one centre this
is factor analysis. Sharing the covariance keeps the cost at one small solve per pattern of gaps, whatever K is.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.patterns import Batch, PatternCache, batches
from solid_pg.methods.network.scatter import Scatters
from solid_pg.methods.space import Tick


class Terms(NamedTuple):
    """What depends on the pattern alone."""

    scatter: Array  # (patterns, gaps, gaps): covariance of the gaps, given the rest and the centre
    shifts: Array  # (patterns, gaps, K): what each centre adds to the fills
    bias: Array  # (patterns, 1, K): each centre's score for a row of zeros


class Posterior(NamedTuple):
    """A batch's gaps, given its present cells."""

    terms: Terms
    shares: Array  # (patterns, rows, K): the probability of each centre
    slope: Array  # (patterns, rows, gaps): the part of the fill that is linear in the row
    shift: Array  # (patterns, rows, gaps): the part that comes from the centres


class Operator(NamedTuple):
    """One pattern's fills of a row z with 0 in its gaps: z @ slope + softmax(z @ gate + bias) @ shifts."""

    slope: Array  # (coordinates, gaps)
    gate: Array  # (coordinates, centres)
    bias: Array  # (centres,)
    shifts: Array  # (centres, gaps)
    scatter: Array  # (1, gaps): each gap's variance, given the centre


@dataclass(frozen=True)
class Linear:
    covariance: Array  # (coordinates, coordinates)
    centres: Array  # (K, coordinates)
    log_shares: Array  # (K,)
    sharpness: float = 1.0  # below 1, softens the choice among centres

    @cached_property
    def _scatters(self) -> Scatters:
        return Scatters(self.covariance)

    @property
    def precision(self) -> Array:
        return self._scatters.precision

    @cached_property
    def _pulls(self) -> Array:
        return np.asarray(self.precision @ self.centres.T, np.float32)

    @cached_property
    def _bias(self) -> Array:
        return np.asarray(self.log_shares - 0.5 * (self.centres.T * self._pulls).sum(axis=0), np.float32)

    @cached_property
    def _cache(self) -> PatternCache[Terms]:
        return PatternCache(lambda terms: sum(part.nbytes for part in terms))

    def terms(self, batch: Batch) -> Terms:
        if batch.real is None or batch.novel is None:
            key = batch.gaps.tobytes()
            return self._cache.get(key) or self._cache.put(key, self._solve(batch.gaps))
        terms = self._solve(batch.gaps[batch.novel], batch.real[batch.novel])
        if batch.novel.all():
            return terms
        solved = np.cumsum(batch.novel) - 1
        return Terms(*(part[solved] for part in terms))

    def _solve(self, gaps: Array, real: Mask | None = None) -> Terms:
        scatter, pulls = self._scatters.of(gaps, real), self._pulls[gaps]
        shifts = scatter.astype(np.float32) @ pulls
        return Terms(scatter, shifts, (self._bias + 0.5 * np.einsum("pgk,pgk->pk", pulls, shifts))[:, None])

    def posterior(self, zeroed: Array, batch: Batch) -> Posterior:
        """`zeroed` holds all rows, with 0 in their gaps."""
        terms = self.terms(batch)
        patterns, each = batch.rows.shape
        rows = zeroed[batch.rows.ravel()]
        if batch.real is None:
            pull = (rows @ self.precision[batch.gaps[0]].T)[None]
        else:
            pull = (rows @ self.precision)[np.arange(patterns)[:, None], batch.gaps][:, None]
        if len(self.centres) == 1:
            shares = np.ones((patterns, each, 1), np.float32)
        else:
            scores = (rows.astype(np.float32) @ self._pulls).reshape(patterns, each, -1)
            scores -= pull.astype(np.float32) @ terms.shifts
            scores += terms.bias
            scores *= self.sharpness
            shares = softmax(scores)
        return Posterior(terms, shares, -pull @ terms.scatter, shares @ terms.shifts.transpose(0, 2, 1))

    def complete(self, inner: Array, tick: Tick | None = None) -> tuple[Array, Array]:
        """The rows with their gaps filled, and each cell's variance."""
        missing = np.isnan(inner)
        filled = np.where(missing, np.float64(0), inner)
        variance = np.zeros(inner.shape, np.float32)
        for batch in batches(missing, len(self.centres)):
            if tick:
                tick("filling gaps")
            if not batch.gaps.size:
                continue
            terms, shares, slope, shift = self.posterior(filled, batch)
            cells = batch.rows[:, :, None], batch.gaps[:, None, :]
            filled[cells] += slope + shift
            spread = terms.scatter.diagonal(axis1=1, axis2=2)[:, None]
            if len(self.centres) > 1:
                spread = spread + np.maximum(shares @ np.square(terms.shifts).transpose(0, 2, 1) - shift**2, 0)
            variance[cells] = spread
        return filled, variance

    def unrolled(self, gaps: Array) -> Operator:
        scatter, shifts, bias = (part[0] for part in self._solve(gaps[None]))
        coupling = self.precision[gaps].T
        gate = self.sharpness * (self._pulls - coupling @ shifts)
        return Operator(-coupling @ scatter, gate, self.sharpness * bias[0], shifts.T, scatter.diagonal()[None])


def softmax(scores: Array) -> Array:
    """Along the last axis, in place."""
    scores -= scores.max(axis=-1, keepdims=True)
    np.maximum(scores, -40, out=scores)  # smaller shares would be subnormal in products, which is very slow
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=-1, keepdims=True)
    return scores
