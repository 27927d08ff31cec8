"""The default method: reduce wide attributes, fill the gaps, and project on the principal axes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from solid_pg.methods import heldout
from solid_pg.methods.axes import Array, leading_axes, stable_signs
from solid_pg.methods.em import improve
from solid_pg.methods.linear import Linear
from solid_pg.methods.nonlinear import Nonlinear, fit_nonlinear
from solid_pg.methods.patterns import Mask, PatternCache
from solid_pg.methods.reduction import Reduction, fit_reduction
from solid_pg.methods.selection import select, work
from solid_pg.methods.space import Matrix, Space, Tick

_INNER_CELLS = 4_000_000
_ROUND_WORK = 1.5e9
_GATE_CELLS = 150_000  # coordinates * centres, which bounds the cost of embedding one incomplete row
_ENOUGH_HELD_OUT = 20_000  # rows * attributes


class Shortcut(NamedTuple):
    """The whole network for one pattern of gaps, as a single product."""

    present: Array
    matrix: Array  # (present, dims), followed by one column of scores per centre if there are several
    offset: Array
    shifts: Array  # (centres, dims + 1); the last column is 1, to sum the shares in the same product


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
            if not self._has_shortcut(missing):
                return np.asarray(self.embed(x[None])[0])
            shortcut = self._shortcuts.put(key, self._shortcut(missing))
        present, matrix, offset, shifts = shortcut
        sums: Array = x.take(present).dot(matrix)
        sums += offset
        if len(shifts) == 1:
            return sums
        dims = len(self.origin)
        scores = sums[dims:]
        mixed = np.exp(scores - scores[scores.argmax()]).dot(shifts)
        return np.add(sums[:dims], mixed[:dims] / mixed[dims])

    @cached_property
    def _axes(self) -> Array:
        return np.ascontiguousarray(self.reduction.pull_back(self.inner_axes))

    @cached_property
    def _offset(self) -> Array:
        return np.add(self.reduction.mean @ self._axes, self.origin)

    @cached_property
    def _shortcuts(self) -> PatternCache[Shortcut]:
        return PatternCache(lambda shortcut: sum(part.nbytes for part in shortcut))

    def _has_shortcut(self, missing: Mask) -> bool:
        if self.nonlinear and self.nonlinear.trust:
            return not missing.any()
        parts = zip(self.reduction.bases, self.reduction.space.blocks, strict=True)
        return not self.reduction.reduces or all(missing[at].all() or not missing[at].any() for b, at in parts if b)

    def _shortcut(self, missing: Mask) -> Shortcut:
        reduction = self.reduction
        present = np.flatnonzero(~missing)
        if not missing.any():
            return Shortcut(present, self._axes, -self._offset, np.ones((1, 1)))
        gaps = np.flatnonzero(np.isnan(reduction.reduce(np.where(missing, np.float32(np.nan), reduction.mean)[None])))
        slope, gate, bias, shifts = self.linear.unrolled(gaps)
        matrix = self.inner_axes + slope @ self.inner_axes[gaps]
        shifts = shifts @ self.inner_axes[gaps]
        if len(shifts) == 1:
            offset = shifts[0] - self.origin
        else:
            matrix, offset = np.hstack([matrix, gate]), np.concatenate([-self.origin, bias])
        matrix = reduction.pull_back(matrix)[present]
        offset = (offset - reduction.mean[present] @ matrix).astype(np.float32)
        return Shortcut(present, matrix, offset, np.hstack([shifts, np.ones((len(shifts), 1), np.float32)]))


def fit_default(
    X: Matrix, space: Space, hidden: int | None, dims: int, rng: np.random.Generator, tick: Tick
) -> tuple[Projection, Array, Array]:
    """The model, with each attribute's held-out squared error and that of the mean."""
    reduction = fit_reduction(X, space, dims, rng, tick)
    inner = _inner_sample(X, reduction, rng, tick)
    count = int(np.clip(min(_ENOUGH_HELD_OUT / (len(X) * len(space.widths)), 1e8 / work(inner)), 1, 5))
    trials = heldout.trials(inner, reduction.inner, count, rng)
    plain, best = select(trials, reduction.inner, max(_GATE_CELLS // X.shape[1], 16), rng, tick)
    fills, variances = zip(*(fit.model.complete(t.shown) for fit, t in zip(best, trials, strict=True)), strict=True)

    nonlinear = None
    if hidden:
        nonlinear = fit_nonlinear(trials[0], reduction.inner, plain[0].model, fills[0], hidden, rng, tick)
        # The layers have seen the cells that the other trials hide.
        trials, fills, variances = trials[:1], (nonlinear.blend(trials[0].shown, fills[0]),), variances[:1]

    def per_attribute(values: list[Array]) -> Array:
        means = heldout.mean_by_attribute(trials, values, reduction.inner)
        return np.multiply(means, reduction.scale[reduction.inner.starts] ** 2)

    errors = per_attribute([trial.misses(filled) ** 2 for trial, filled in zip(trials, fills, strict=True)])
    predicted = per_attribute([variance[trial.hidden] for trial, variance in zip(trials, variances, strict=True)])
    mean_errors = per_attribute([trial.truth**2 for trial in trials])
    cells = np.add.reduceat(sum(trial.hidden.sum(axis=0) for trial in trials), reduction.inner.starts)
    evidence = cells / (cells + 10 * np.array(reduction.inner.widths))
    calibration = 1 + evidence * (np.nan_to_num(errors / (predicted + 1e-20), nan=1) - 1)

    sharpness = best[0].model.sharpness
    start = replace(best[0], model=replace(best[0].model, sharpness=1.0))
    final = improve(start, inner, 3 if len(inner) > 5_000 else 8, tick)
    scale = reduction.scale.astype(np.float64)
    axes = leading_axes(final.total * np.outer(scale, scale), dims)
    axes *= stable_signs(reduction.lift(axes.T).T) * scale[:, None]
    model = Projection(
        reduction,
        replace(final.model, sharpness=sharpness),
        nonlinear,
        final.width,
        axes.astype(np.float32),
        (final.mean @ axes).astype(np.float32),
        calibration.astype(np.float32),
    )
    left_out = reduction.noise * space.widths
    return model, errors + left_out, mean_errors + left_out


def _inner_sample(X: Matrix, reduction: Reduction, rng: np.random.Generator, tick: Tick) -> Array:
    """Inner rows in random order: all, or as many as memory and a few seconds per round allow."""
    order = rng.permutation(len(X))[: _INNER_CELLS // len(reduction.scale)]
    parts = []
    for rows in np.array_split(order, len(order) * X.shape[1] // 1_000_000 + 1):
        tick("reducing wide attributes")
        parts.append(reduction.reduce(X[rows]))
    inner = np.concatenate(parts)
    return inner[: max(int(len(inner) * _ROUND_WORK / work(inner)), 500)]
