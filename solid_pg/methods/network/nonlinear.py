"""The default five-layer network. It learns what the linear one gets wrong, from cells hidden at random."""

from dataclasses import dataclass, replace

import numpy as np

from solid_pg.methods.arrays import Array, Mask
from solid_pg.methods.network.heldout import Trial, hiding_units, score
from solid_pg.methods.network.layers import Adam, Layers
from solid_pg.methods.network.linear import Linear
from solid_pg.methods.network.model_selection import work
from solid_pg.methods.space import Space, Tick

_BATCH = 128
_LESSON = 32 * _BATCH  # rows whose linear fills are computed in one call
_LESSONS = 250
_WORK = 2e10
_RATE = 6e-3
_DECAY = 0.05


@dataclass(frozen=True)
class Nonlinear:
    base: Linear  # with one centre: more would have memorised the rows that the layers learn from
    layers: Layers
    trust: float  # the share of a fill that comes from here, the rest being the linear network's

    def fill(self, inner: Array) -> Array:
        missing = np.isnan(inner)
        filled = self.base.complete(inner)[0]
        return np.asarray(filled + missing * self.layers.output(_inputs(filled, missing)))

    def blend(self, inner: Array, linear_fill: Array) -> Array:
        return np.asarray(linear_fill + self.trust * (self.fill(inner) - linear_fill))


def fit_nonlinear(
    trial: Trial,
    space: Space,
    base: Linear,
    linear_fill: Array,
    hidden: int,
    least_gain: float,
    rng: np.random.Generator,
    tick: Tick,
) -> Nonlinear | None:
    """Trains on the trial's shown cells. Its hidden cells choose when to stop and how far to trust the result.

    Gives up unless it is on course to take the share `least_gain` off the linear network's squared error.
    """
    rows, size = trial.shown.shape
    layers = Layers.random((2 * size, hidden, min(hidden, 2 * size), hidden, size), rng)
    layers.weights[-1][:] = 0
    units = hiding_units(np.isnan(trial.shown), space)
    cost = work(trial.shown[:_LESSON]) + _LESSON * sum(w.size for w in layers.weights) / 8
    lessons = int(np.clip(min(_WORK / cost, rows / 8), 10, _LESSONS))
    optimiser = Adam(layers, _RATE * min(1, (64 / hidden) ** 0.5), lessons * _LESSON // _BATCH, _DECAY)
    check = trial.head(_LESSON)
    best, least = Nonlinear(base, layers.copy(), 0.0), np.inf
    linear_error = score([check], [linear_fill[:_LESSON]], space)
    for lesson in range(1, lessons + 1):
        truth = trial.shown[rng.integers(rows, size=_LESSON)]
        hide = (rng.random((_LESSON, units[-1] + 1)) < max(0.15, 1 / (units[-1] + 2)))[:, units]
        progress = f"training the layers, {100 * lesson // lessons}%"
        filled = base.complete(np.where(hide, np.nan, truth), lambda _: tick("training the layers"))[0]
        inputs = _inputs(filled, hide | np.isnan(truth))
        targets = np.where(hide, truth - filled, np.nan).astype(np.float32)
        for start in range(0, _LESSON, _BATCH):
            tick(progress)
            optimiser.step(inputs[start : start + _BATCH], targets[start : start + _BATCH])
        if (lessons - lesson) % max(lessons // 12, 1) == 0:
            candidate = Nonlinear(base, layers.copy(), 0.0)
            trust, error = _best_trust(check, space, linear_fill[:_LESSON], candidate.fill(check.shown))
            if error < least:
                best, least = replace(candidate, trust=trust), error
            if least_gain and lesson > lessons / 8 and least >= linear_error * (1 - least_gain * lesson / lessons):
                return None
    return best


def _inputs(filled: Array, missing: Mask) -> Array:
    return np.hstack([filled, missing], dtype=np.float32)


def _best_trust(trial: Trial, space: Space, linear: Array, curved: Array) -> tuple[float, float]:
    """The blend with the least held-out error, which is a parabola in the trust, and that error."""
    none, half, full = (score([trial], [linear + trust * (curved - linear)], space) for trust in (0, 0.5, 1))
    bend = 2 * (none - 2 * half + full)
    slope = full - none - bend
    trust = float(np.clip(-slope / (2 * bend), 0, 1)) if bend > 1e-12 else 0.0
    return trust, none + slope * trust + bend * trust**2
