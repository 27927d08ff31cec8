"""The default method: reduce wide attributes, fill the gaps, and project on the principal axes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.axes import leading_axes, stable_signs
from solid_pg.methods.network import heldout
from solid_pg.methods.network.em import improve, pool
from solid_pg.methods.network.linear import Linear
from solid_pg.methods.network.model_selection import select, work
from solid_pg.methods.network.nonlinear import Nonlinear, fit_nonlinear
from solid_pg.methods.network.patterns import PatternCache
from solid_pg.methods.network.reduction import Reduction, fit_reduction
from solid_pg.methods.network.shortcut import Shortcut, fold, foldable
from solid_pg.methods.space import Matrix, Space, Tick

_INNER_CELLS = 4_000_000
_ROUND_WORK = 1.5e9
_GATE_CELLS = 150_000  # coordinates * centres, which bounds the cost of embedding one incomplete row
_ENOUGH_HELD_OUT = 20_000  # rows * attributes


@dataclass(frozen=True)
class Projection:
    reduction: Reduction
    linear: Linear
    nonlinear: Nonlinear | None
    width: int
    inner_axes: Matrix  # (inner coordinates, dims)
    origin: Matrix  # (dims,)
    calibration: Matrix  # (attributes,): held-out squared error over predicted variance

    @property
    def shape(self) -> str:
        size, centres = len(self.reduction.mean), len(self.linear.centres)
        middle = [w.shape[1] for w in self.nonlinear.layers.weights[:-1]] if self.nonlinear else [self.width]
        return "-".join(map(str, (size, *middle, size))) + (f", {centres} centres" if centres > 1 else "")

    def complete(self, inner: Array) -> tuple[Array, Array]:
        filled, variance = self.linear.complete(inner)
        if self.nonlinear and self.nonlinear.trust:
            filled = self.nonlinear.blend(inner, filled)
        return filled, variance

    def estimate(self, X: Matrix, missing: Mask) -> tuple[Array, Array]:
        """Values for the missing cells, and each attribute's expected squared error."""
        reduction = self.reduction
        filled, variance = self.complete(reduction.reduce(X))
        variance *= np.square(reduction.scale)
        if len(self.calibration) < X.shape[1]:
            variance = np.add.reduceat(variance, reduction.inner.starts, axis=1)
        variance *= self.calibration
        if reduction.reduces:
            variance += np.add.reduceat(missing, reduction.space.starts, axis=1, dtype=np.float32) * reduction.noise
        return reduction.restore(filled), variance

    def embed(self, X: Matrix) -> Array:
        codes = X @ self._axes
        codes -= self._offset
        rows = np.flatnonzero(np.isnan(X).any(axis=1))
        if len(rows):
            codes[rows] = self.complete(self.reduction.reduce(X[rows]))[0] @ self.inner_axes - self.origin
        return codes

    def embed_row(self, x: Array) -> Array:
        """`embed` for one row (coordinates,), in as few calls as possible."""
        missing = np.isnan(x)
        key = missing.tobytes()
        shortcut = self._shortcuts.get(key)
        if shortcut is None:
            if not foldable(missing, self.reduction):
                return np.asarray(self.embed(x[None])[0])
            folded = fold(missing, self.reduction, self.linear, self.nonlinear, self.inner_axes, self.origin)
            shortcut = self._shortcuts.put(key, folded)
        return shortcut.embed(x)

    @cached_property
    def _axes(self) -> Array:
        return np.ascontiguousarray(self.reduction.pull_back(self.inner_axes))

    @cached_property
    def _offset(self) -> Array:
        return np.add(self.reduction.mean @ self._axes, self.origin)

    @cached_property
    def _shortcuts(self) -> PatternCache[Shortcut]:
        return PatternCache(lambda shortcut: shortcut.nbytes)


def fit_default(
    X: Matrix, space: Space, hidden: int | None, dims: int, rng: np.random.Generator, tick: Tick, least_gain: float
) -> tuple[Projection, Array, Array]:
    """The model, with each attribute's held-out squared error and that of the mean."""
    reduction = fit_reduction(X, space, dims, rng, tick)
    inner = _inner_sample(X, reduction, rng, tick)
    cost = work(inner)
    count = int(np.clip(min(_ENOUGH_HELD_OUT / (len(X) * len(space.widths)), 1e8 / cost), 1, 8))
    trials = heldout.trials(inner, reduction.inner, count, rng)
    most_centres = int(np.clip(_GATE_CELLS // X.shape[1], 16, 1024))
    plain, best = select(trials, reduction.inner, most_centres, rng, tick)
    fills, variances = zip(
        *(fit.model.complete(t.shown, tick) for fit, t in zip(best, trials, strict=True)), strict=True
    )

    nonlinear = None
    if hidden:
        nonlinear = fit_nonlinear(trials[0], reduction.inner, plain[0].model, fills[0], hidden, least_gain, rng, tick)
    if nonlinear:
        # The layers have seen the cells that the other trials hide.
        trials, fills, variances = trials[:1], (nonlinear.blend(trials[0].shown, fills[0]),), variances[:1]

    errors, mean_errors, calibration = _measure(trials, fills, variances, reduction)

    centres = len(best[0].model.centres)
    starts = best[: max(most_centres // centres, 1) if centres > 1 else 1]
    finals = [improve(start, inner, 3 if len(inner) > 5_000 or cost > _ROUND_WORK / 4 else 8, tick) for start in starts]
    final = finals[0]
    scale = reduction.scale.astype(np.float64)
    axes = leading_axes(final.total * np.outer(scale, scale), dims)
    axes *= stable_signs(reduction.lift(axes.T).T) * scale[:, None]
    model = Projection(
        reduction,
        pool(finals, best[0].model.sharpness),
        nonlinear,
        final.width,
        axes.astype(np.float32),
        (final.mean @ axes).astype(np.float32),
        calibration.astype(np.float32),
    )
    return model, errors, mean_errors


def _measure(
    trials: list[heldout.Trial], fills: Sequence[Array], variances: Sequence[Array], reduction: Reduction
) -> tuple[Array, Array, Array]:
    """Per attribute: the squared error of the fills, that of the mean, and the factor that calibrates variances."""
    inner = reduction.inner

    def per_attribute(values: list[Array]) -> Array:
        return np.multiply(heldout.mean_by_attribute(trials, values, inner), reduction.scale[inner.starts] ** 2)

    errors = per_attribute([trial.misses(filled) ** 2 for trial, filled in zip(trials, fills, strict=True)])
    predicted = per_attribute([variance[trial.hidden] for trial, variance in zip(trials, variances, strict=True)])
    mean_errors = per_attribute([trial.truth**2 for trial in trials])
    held_out = np.add.reduceat(sum(trial.hidden.sum(axis=0) for trial in trials), inner.starts) / inner.widths
    evidence = held_out / (held_out + 10)
    calibration = 1 + evidence * (np.nan_to_num(errors / (predicted + 1e-20), nan=1) - 1)
    left_out = reduction.noise * reduction.space.widths
    errors[[bool(basis and basis.ragged) for basis in reduction.bases]] = 0
    return errors + left_out, mean_errors + left_out, calibration


def _inner_sample(X: Matrix, reduction: Reduction, rng: np.random.Generator, tick: Tick) -> Array:
    """Inner rows in random order: all, or as many as memory and a few seconds per round allow."""
    order = rng.permutation(len(X))[: _INNER_CELLS // len(reduction.scale)]
    parts = []
    for rows in np.array_split(order, len(order) * X.shape[1] // 1_000_000 + 1):
        tick("reducing wide attributes")
        parts.append(reduction.reduce(X[rows]))
    inner = np.concatenate(parts)
    return inner[: max(int(len(inner) * _ROUND_WORK / work(inner)), 500)]
