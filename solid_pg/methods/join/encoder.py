"""Sketches for a table without an index.

An index distils its estimator into a network that SQL can run, which is most of its training. A join runs in numpy,
so it asks the estimator itself.
"""

from collections.abc import Sequence

import numpy as np

from solid_pg.methods.index import student, training
from solid_pg.methods.index.basis import Basis, fit_basis
from solid_pg.methods.index.encoder import Encoder
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.network import training as networks
from solid_pg.methods.space import Matrix, Space, Tick


class _Estimator(training._Teacher):
    """The mixture fills numbers and vectors well. The layers take many times as long, and only labels need them."""

    def __init__(self, rows: Matrix, basis: Basis, tick: Tick) -> None:
        self._basis, self._tick = basis, tick
        heights = np.sqrt(0.5) * np.repeat(basis.mismatches, basis.slots)
        self._heights = np.concatenate([np.ones(basis.continuous), heights]).astype(np.float32)
        hidden = None if basis.labels else 0
        self._network = networks.train(rows * self._heights, basis.reduced, hidden=hidden, tick=tick)


class DirectEncoder:
    def __init__(self, X: Matrix, space: Space, geometries: Sequence[str], scales: Sequence[float], tick: Tick) -> None:
        """Learns from a sample in random order."""
        self.basis = basis = fit_basis(X, space, geometries, scales, np.random.default_rng(0), tick)
        rows = basis.reduce(X)[0]
        self._estimator = _Estimator(rows, basis, tick)
        dependence = training._dependence(rows, self._estimator.estimate(rows).fills, basis) if len(rows) else 0
        shares = np.full(len(basis.numbers) + len(basis.vectors), training._NEUTRAL_DOUBT) + training._BIAS * dependence
        angles = np.array([training._angle(X, rows, basis, i) for i in range(len(basis.vectors))], np.float32)
        self._encoder = Encoder(basis, student.untrained(basis), np.sqrt(shares).astype(np.float32), angles)

    def encode(self, X: Matrix) -> Sketches:
        rows, residuals = self.basis.reduce(X)
        return self._encoder.sketches(rows, residuals, self._estimator.estimate(rows))
