"""The masked autoassociative network: trains on rows with gaps, fills them, and gives each row a short code."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.applicability import Rule, find_rules
from solid_pg.methods.network.imputer import Imputer
from solid_pg.methods.network.imputer_training import fit_imputer
from solid_pg.methods.network.outliers import GlitchLimits, screen
from solid_pg.methods.network.paper import Popov, fit_paper
from solid_pg.methods.network.prediction import Prediction
from solid_pg.methods.space import Matrix, Space, Tick

_CHUNK_CELLS = 1_000_000  # with the next, bounds the memory of a prediction on wide rows and on narrow ones
_CHUNK_ROWS = 4_096


@dataclass(frozen=True)
class Network:
    """A trained network. A row's results do not depend on the rows that are passed with it."""

    space: Space
    model: Imputer | Popov
    loss: float  # held-out squared error, averaged over the attributes
    errors: Matrix  # (attributes,): held-out root mean squared error; NaN if no cell could be held out
    mean_errors: Matrix  # the same for filling with the mean
    glitches: GlitchLimits | None  # values beyond them say nothing of the rest of their row
    rules: tuple[Rule, ...]  # where attributes do not apply
    support: Matrix  # (attributes,): how many complete rows its training was worth; infinite if unknown

    @property
    def shape(self) -> str:
        """The widths of the layers, such as '30-12-30'."""
        return self.model.shape

    def predictions(self, X: Matrix) -> Iterator[tuple[Array, Mask, Prediction]]:
        """A few incomplete rows at a time: their numbers, their missing cells, and what is predicted for those."""
        for chunk in _chunks(X):
            missing = np.isnan(X[chunk])
            rows = np.flatnonzero(missing.any(axis=1))
            if len(rows):
                given = self._screened(X[chunk][rows])
                yield chunk.start + rows, missing[rows], self.model.predict(given, missing[rows])

    def reconstruct(self, X: Matrix) -> tuple[Matrix, Matrix]:
        """`X` with each gap's conditional mean, and the expected squared error (rows, attributes), 0 where present."""
        filled = np.array(X, np.float32)
        variance = np.zeros((len(X), len(self.space.widths)), np.float32)
        for rows, missing, prediction in self.predictions(X):
            filled[rows] = np.where(missing, prediction.mean, filled[rows])
            variance[rows] = prediction.variance * np.logical_or.reduceat(missing, self.space.starts, axis=1)
        return filled, variance

    def embed(self, X: Matrix) -> Matrix:
        """(rows, dims), with the axes in order of variance. Axes beyond the data's rank are 0."""
        return np.concatenate([self.model.embed(self._screened(X[chunk])) for chunk in _chunks(X)])

    def _screened(self, X: Matrix) -> Matrix:
        X = np.asarray(X, np.float32)
        return self.glitches.blanked(X) if self.glitches else X


def train(
    X: Matrix,
    space: Space,
    *,
    hidden: int | None = None,
    method: str = "default",
    dims: int = 2,
    seed: int = 0,
    tick: Tick = lambda progress: None,
) -> Network:
    """`hidden` is the width of the five-layer network, or 0 for the linear one alone.

    Without it the paper's network is linear, and the default method keeps five layers if held-out cells favour them.
    """
    if not len(X):  # An empty table gets a neutral network.
        X = np.full((1, X.shape[1]), np.nan, np.float32)
    X, rng = np.asarray(X, np.float32), np.random.default_rng(seed)
    model: Imputer | Popov
    glitches, rules = None, find_rules(X, space, tick)
    if method == "paper":
        model, errors, mean_errors = fit_paper(X, space, hidden, dims, rng, tick)
    else:
        X, glitches = screen(X, space)
        model, errors, mean_errors = fit_imputer(X, space, hidden, dims, rng, tick)
    present = 1 - np.isnan(X[:, space.starts]).mean(axis=0, dtype=np.float32)
    support = np.maximum(len(X) * present * present.mean(), 1)
    measured = errors[~np.isnan(errors)]
    loss = float(measured.mean()) if len(measured) else 0.0
    return Network(space, model, loss, _root(errors), _root(mean_errors), glitches, rules, support)


def _root(squares: Array) -> Matrix:
    return np.asarray(np.sqrt(squares), np.float32)


def _chunks(X: Matrix) -> Iterator[slice]:
    size = min(_CHUNK_CELLS // X.shape[1] + 1, _CHUNK_ROWS)
    return (slice(start, start + size) for start in range(0, max(len(X), 1), size))
