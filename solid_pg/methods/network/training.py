"""The masked autoassociative network: trains on rows with gaps, fills them, and gives each row a short code."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from solid_pg.errors import BAD_DATA, SolidError
from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.default import Projection, fit_default
from solid_pg.methods.network.outliers import Fence, screen
from solid_pg.methods.network.paper import Popov, fit_paper
from solid_pg.methods.space import Matrix, Space, Tick

_CHUNK_CELLS = 1_000_000
_CHUNK_ROWS = 8_192


@dataclass(frozen=True)
class Network:
    """A trained network. A row's results do not depend on the rows that are passed with it."""

    space: Space
    model: Projection | Popov
    loss: float  # held-out squared error, averaged over the attributes
    errors: Matrix  # (attributes,): held-out root mean squared error; NaN if no cell could be held out
    mean_errors: Matrix  # the same for filling with the mean
    fence: Fence | None  # values beyond it say nothing of the rest of their row

    @property
    def shape(self) -> str:
        """The widths of the layers, such as '30-12-30'."""
        return self.model.shape

    def reconstruct(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """`X` with its gaps filled, and the expected squared error (rows, attributes), 0 where present."""
        filled = np.array(X, np.float32)
        variance = np.zeros((len(X), len(self.space.widths)), np.float32)
        for chunk in _chunks(X):
            missing = np.isnan(filled[chunk])
            rows = np.flatnonzero(missing.any(axis=1))
            if len(rows):
                given, missing = filled[chunk][rows], missing[rows]
                values, variance[chunk][rows] = self._estimate(given, missing)
                filled[chunk][rows] = np.where(missing, values, given)
        return filled, variance

    def _estimate(self, X: Matrix, missing: Mask) -> tuple[Array, Array]:
        if self.fence is None:
            return self.model.estimate(X, missing)
        values, variance = self.model.estimate(self.fence.blanked(X), missing)
        return values, variance * np.logical_or.reduceat(missing, self.space.starts, axis=1)

    def embed(self, X: Matrix) -> Matrix:
        """(rows, dims), with the axes in order of variance. Axes beyond the data's rank are 0."""
        X = self.fence.blanked(X) if self.fence else np.asarray(X, np.float32)
        if len(X) == 1:
            return self.model.embed_row(X[0])[None]
        return np.concatenate([self.model.embed(X[chunk]) for chunk in _chunks(X)])


def train(
    X: Matrix,
    space: Space,
    *,
    hidden: int | None = None,
    least_gain: float = 0.0,
    method: str = "default",
    dims: int = 2,
    seed: int = 0,
    tick: Tick = lambda progress: None,
) -> Network:
    """Trains the linear network, or the five-layer one if `hidden` gives the width of its non-linear layers.

    The default method keeps such layers only if they take the share `least_gain` off the held-out squared error.
    """
    if not X.size:
        raise SolidError("there are no values to train on", sqlstate=BAD_DATA)
    X, fence, rng = np.asarray(X, np.float32), None, np.random.default_rng(seed)
    model: Projection | Popov
    if method == "paper":
        model, errors, mean_errors = fit_paper(X, space, hidden, dims, rng, tick)
    else:
        X, fence = screen(X, space)
        model, errors, mean_errors = fit_default(X, space, hidden, dims, rng, tick, least_gain)
    measured = errors[~np.isnan(errors)]
    loss = float(measured.mean()) if len(measured) else 0.0
    return Network(space, model, loss, _root(errors), _root(mean_errors), fence)


def _root(squares: Array) -> Matrix:
    return np.asarray(np.sqrt(squares), np.float32)


def _chunks(X: Matrix) -> Iterator[slice]:
    size = min(_CHUNK_CELLS // X.shape[1] + 1, _CHUNK_ROWS)
    return (slice(start, start + size) for start in range(0, max(len(X), 1), size))
