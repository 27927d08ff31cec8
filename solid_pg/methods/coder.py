"""What an index keeps: a network, the short code that finds candidates, and the distance that ranks them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from solid_pg.methods import sizing, tuning
from solid_pg.methods.code import Code
from solid_pg.methods.network import Network
from solid_pg.methods.ranking import Completed, Ranking
from solid_pg.methods.space import Matrix, Space, Tick
from solid_pg.methods.unrolled import unroll


@dataclass(frozen=True)
class Coder:
    network: Network
    ranking: Ranking
    code: Code

    @cached_property
    def _unrolled(self) -> Network:
        return unroll(self.network)

    def complete(self, X: Matrix) -> Completed:
        return Completed(*self._unrolled.reconstruct(X))

    def encode(self, X: Matrix) -> Matrix:
        """(rows, width): the codes to store."""
        return self.code.of_rows(self.complete(X), self.ranking.c)

    def probe(self, x: Matrix, weights: ArrayLike | None = None) -> "Probe":
        """Prepares the query `x`, (1, coordinates). `weights`, one per attribute, steer its code only."""
        query = self.complete(x)
        values = query.values if weights is None else self._steered(x, query.values, np.asarray(weights))
        return Probe(self, query, self.code.of_query(values[0]))

    def _steered(self, x: Matrix, values: Matrix, weights: Matrix) -> Matrix:
        """Moves the attributes that a query cares less about towards what the others predict for them.

        The stored codes fix each attribute's weight, but this aims the search at where the wanted rows lie.
        """
        fitted = np.array(self.network.space.weights)
        care = weights / np.where(fitted > 0, fitted, fitted.max() or 1)
        care = np.repeat(care / (care.max() or 1), self.network.space.widths).astype(np.float32)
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

    def stored_code(self) -> Matrix:
        """The code that a row identical to the query has."""
        return np.asarray(self.coder.code.of_rows(self.query, self.coder.ranking.c)[0])

    def distances(self, X: Matrix) -> Matrix:
        """(rows, attributes): each attribute's distance from the query, measured or estimated."""
        return self.coder.ranking.between(self.query, self.coder.complete(X))


def tune(X: Matrix, space: Space, *, table_rows: int, seed: int = 0, tick: Tick) -> Coder:
    """The coder for a table of `table_rows` rows, of which `X` is a sample."""
    rng = np.random.default_rng(seed)
    network = tuning.choose_network(X, space, seed, tick)
    ranking = tuning.choose_ranking(X, space, network, rng, tick)
    return Coder(network, ranking, sizing.choose_code(X, network, ranking, table_rows, rng, tick))
