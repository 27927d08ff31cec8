"""What an index keeps: a network, the short code that finds candidates, and the distance that ranks them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from solid_pg.methods import sizing, tuning
from solid_pg.methods.network import Network
from solid_pg.methods.ranking import Completed, Ranking
from solid_pg.methods.space import Matrix, Space, Tick
from solid_pg.methods.unrolled import unroll

HALF_LIMIT = 60_000.0
"""Just under the largest value of a halfvec."""


@dataclass(frozen=True)
class Coder:
    """A row's code is the leading principal axes of the completed row, then one coordinate for all that they omit.

    That coordinate is 0 in a query, so it adds the same amount to a row's squared distance from every query.
    """

    space: Space
    network: Network
    gaps: Matrix
    c: float
    centre: Matrix
    """(coordinates,)"""
    stretch: Matrix
    """(attributes,): multiplies each block, so that l2 on the whole row tracks the weighted mean of distances."""
    axes: Matrix
    """(coordinates, width - 1): orthonormal in the stretched space."""
    remainder: float
    """The share of a row's squared length off the axes that counts in the last coordinate."""
    candidates: int
    """How many rows to re-rank for 10 neighbours."""
    recall: float
    """The share of the exact 10 nearest among the candidates, on held-out rows and extrapolated to the table."""

    @property
    def width(self) -> int:
        return int(self.axes.shape[1]) + 1

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking(self.space, self.gaps, self.c)

    @cached_property
    def _stretches(self) -> Matrix:
        return np.repeat(self.stretch, self.space.widths)

    @cached_property
    def _unrolled(self) -> Network:
        return unroll(self.network)

    def complete(self, X: Matrix) -> Completed:
        return Completed(*self._unrolled.reconstruct(X))

    def encode(self, X: Matrix) -> Matrix:
        """(rows, width): the codes to store."""
        return self.codes(self.complete(X))

    def codes(self, rows: Completed) -> Matrix:
        values, variance = rows
        stretched = (values - self.centre) * self._stretches
        codes = np.empty((len(values), self.width), np.float32)
        codes[:, :-1] = leading = stretched @ self.axes
        off_axes = np.einsum("ij,ij->i", stretched, stretched) - np.einsum("ij,ij->i", leading, leading)
        codes[:, -1] = np.sqrt(self.c * (variance @ self.stretch**2) + self.remainder * np.maximum(off_axes, 0))
        return np.clip(codes, -HALF_LIMIT, HALF_LIMIT, out=codes)

    def probe(self, x: Matrix, weights: ArrayLike | None = None) -> "Probe":
        """Prepares the query `x`, (1, coordinates). `weights`, one per attribute, steer its code only."""
        query = self.complete(x)
        values = query.values if weights is None else self._steered(x, query.values, np.asarray(weights))
        code = np.zeros(self.width, np.float32)
        code[:-1] = ((values[0] - self.centre) * self._stretches) @ self.axes
        return Probe(self, query, np.minimum(np.maximum(code, -HALF_LIMIT), HALF_LIMIT))

    def _steered(self, x: Matrix, values: Matrix, weights: Matrix) -> Matrix:
        """Moves the attributes that a query cares less about towards what the others predict for them.

        The stored codes fix each attribute's weight, but this aims the search at where the wanted rows lie.
        """
        fitted = np.array(self.space.weights)
        care = weights / np.where(fitted > 0, fitted, fitted.max() or 1)
        care = np.repeat(care / (care.max() or 1), self.space.widths).astype(np.float32)
        if care.min() == 1:
            return values
        predicted, _ = self.complete(np.where(care < 1, np.float32(np.nan), x))
        steered: Matrix = predicted + care * (values - predicted)
        return steered


@dataclass(frozen=True)
class Probe:
    """One query, ready to search with."""

    coder: Coder
    query: Completed
    code: Matrix
    """(width,)"""

    def distances(self, X: Matrix) -> Matrix:
        """(rows, attributes): each attribute's distance from the query, measured or estimated."""
        return self.coder.ranking.between(self.query, self.coder.complete(X))


def tune(X: Matrix, space: Space, *, table_rows: int, seed: int = 0, tick: Tick) -> Coder:
    """The coder for a table of `table_rows` rows, of which `X` is a sample."""
    rng = np.random.default_rng(seed)
    network = tuning.choose_network(X, space, seed, tick)
    ranking = tuning.choose_ranking(X, space, network, rng, tick)
    plan = sizing.choose_code(X, network, ranking, table_rows, rng, tick)
    return Coder(space=space, network=network, gaps=ranking.gaps, c=ranking.c, **plan._asdict())
