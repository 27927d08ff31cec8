"""Sketches for a table without an index.

An index distils its estimator into a network that SQL can run, which is most of its training. A join runs in numpy,
so it asks the estimator itself.
"""

from collections.abc import Sequence

import numpy as np

from solid_pg.methods.index import student, training
from solid_pg.methods.index.basis import fit_basis
from solid_pg.methods.index.encoder import Encoder
from solid_pg.methods.index.sketch import Sketches
from solid_pg.methods.space import Matrix, Space, Tick


class DirectEncoder:
    def __init__(self, X: Matrix, space: Space, geometries: Sequence[str], scales: Sequence[float], tick: Tick) -> None:
        """Learns from a sample in random order."""
        self.basis = basis = fit_basis(X, space, geometries, scales, np.random.default_rng(0), tick)
        rows = basis.reduce(X)[0]
        # The mixture fills numbers and vectors well. The layers take many times as long, and only labels need them.
        self._estimator = training.Teacher(rows, basis, 0, tick, None if basis.labels else 0)
        dependence = training.dependence(rows, self._estimator.estimate(rows).fills, basis) if len(rows) else 0
        shares = np.full(len(basis.numbers) + len(basis.vectors), training.NEUTRAL_DOUBT) + training.BIAS * dependence
        angles = np.array([training.omitted_angle(X, rows, basis, i) for i in range(len(basis.vectors))], np.float32)
        self._encoder = Encoder(basis, student.untrained(basis), np.sqrt(shares).astype(np.float32), angles)

    def encode(self, X: Matrix) -> Sketches:
        rows, residuals = self.basis.reduce(X)
        return self._encoder.sketches(rows, residuals, self._estimator.estimate(rows))
