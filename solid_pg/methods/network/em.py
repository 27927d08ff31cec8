"""Expectation maximisation for the linear network. Only present cells enter the likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.linear import Linear
from solid_pg.methods.network.patterns import batches
from solid_pg.methods.space import Tick

MIN_RIDGE = 1e-5
_CENTRE_PRIOR = 0.1  # rows' worth of pull towards the mean, which also keeps an empty centre defined


@dataclass(frozen=True)
class Fit:
    """A model, the settings that shape its covariance, and the state that the next round starts from."""

    model: Linear
    width: int  # factors; as many as coordinates means a free covariance
    ridge: float
    noise: Array  # each coordinate's own variance, beside the factors
    mean: Array
    total: Array  # the expected covariance of the complete rows, unregularised

    @staticmethod
    def initial(coordinates: int) -> "Fit":
        identity = np.eye(coordinates)
        model = Linear(identity, np.zeros((1, coordinates)), np.zeros(1))
        return Fit(model, coordinates, 1.0, np.full(coordinates, 0.5), np.zeros(coordinates), identity)


def improve(fit: Fit, inner: Array, rounds: int, tick: Tick) -> Fit:
    """`fit` after some rounds on `inner` (rows, coordinates; NaN where missing)."""
    missing = np.isnan(inner)
    zeroed = np.where(missing, np.float64(0), inner)
    plan = batches(missing, len(fit.model.centres))
    rows, size = inner.shape
    for _ in range(rounds):
        model = replace(fit.model, sharpness=1.0)
        counts, sums = np.zeros(len(model.centres)), np.zeros(model.centres.shape)
        products = np.zeros((size, size))
        for batch in plan:
            tick(f"fitting {fit.width} factors around {len(counts)} centres")
            terms, shares, slope, shift = model.posterior(zeroed, batch)
            patterns, each = batch.rows.shape
            gaps = batch.gaps
            cells = np.arange(patterns * each).reshape(patterns, each, 1), gaps[:, None, :]
            filled = zeroed[batch.rows.ravel()]
            filled[cells] += slope
            weights = shares.sum(axis=1)
            weighted = terms.shifts * weights[:, None]
            owners = (np.arange(size)[:, None] == gaps.ravel()).astype(np.float32)
            counts += weights.sum(axis=0)
            sums += shares.reshape(len(filled), -1).T @ filled.astype(np.float32)
            sums += (owners @ weighted.reshape(-1, len(counts))).T
            filled[cells] += shift
            products += filled.T @ filled
            doubt = each * terms.scatter
            if len(counts) > 1:
                doubt += weighted @ terms.shifts.transpose(0, 2, 1) - shift.transpose(0, 2, 1) @ shift
            places = gaps[:, :, None] * size + gaps[:, None, :]
            products += np.bincount(places.ravel(), doubt.ravel(), size * size).reshape(size, size)
        fit = _maximise(fit, counts, sums, products / rows)
    return fit


def with_centres(fit: Fit, filled: Array, count: int, rng: np.random.Generator, tick: Tick) -> Fit:
    """`fit` restarted from a k-means clustering of the completed rows."""
    rows = filled.astype(np.float32)
    centres = rows[rng.choice(len(rows), count, replace=False)]
    for _ in range(6):
        tick(f"placing {count} centres")
        half_norms = 0.5 * np.square(centres).sum(axis=1)
        parts = np.array_split(rows, len(rows) // 2048 + 1)
        nearest = np.concatenate([(part @ centres.T - half_norms).argmax(axis=1) for part in parts])
        counts = np.bincount(nearest, minlength=count).astype(np.float64)
        sums = np.stack([np.bincount(nearest, column, count) for column in rows.T], axis=1)
        centres = (sums / np.maximum(counts, 1)[:, None]).astype(np.float32)
    mean = filled.mean(axis=0)
    # The fills lack the variance of what they replace; the model's total has it.
    doubt = _positive(fit.total + np.outer(mean, mean) - filled.T @ filled / len(rows))
    return _maximise(fit, counts, sums, filled.T @ filled / len(rows) + doubt)


def pool(fits: list[Fit], sharpness: float) -> Linear:
    """One model from several fits to the same rows, which evens out the luck of each one's clustering."""
    models = [fit.model for fit in fits]
    return Linear(
        np.mean([model.covariance for model in models], axis=0),
        np.concatenate([model.centres for model in models]),
        np.concatenate([model.log_shares for model in models]) - np.log(len(models)),
        sharpness,
    )


def _maximise(fit: Fit, counts: Array, sums: Array, products: Array) -> Fit:
    rows = counts.sum()
    mean = sums.sum(axis=0) / rows
    centres = (sums + _CENTRE_PRIOR * mean) / (counts + _CENTRE_PRIOR)[:, None]
    cross = centres.T @ sums / rows
    within = products - cross - cross.T + (centres.T * counts) @ centres / rows
    noise = fit.noise
    if fit.width < len(within):
        within, noise = _factorise(within, noise, fit.width)
    elif len(counts) > 1:
        within = _positive(within)
    covariance = (within + within.T) / 2 + max(fit.ridge, MIN_RIDGE) * np.eye(len(within))
    model = Linear(covariance, centres, np.log((counts + 1) / (rows + len(counts))))
    return replace(fit, model=model, noise=noise, mean=mean, total=products - np.outer(mean, mean))


def _factorise(covariance: Array, noise: Array, width: int) -> tuple[Array, Array]:
    """The likeliest `width` factors for the given noise, and the noise that they leave."""
    root = np.sqrt(noise)
    values, vectors = np.linalg.eigh(covariance / np.outer(root, root))
    loadings = root[:, None] * vectors[:, -width:] * np.sqrt(np.maximum(values[-width:] - 1, 0))
    noise = np.maximum(covariance.diagonal() - np.square(loadings).sum(axis=1), MIN_RIDGE)
    return loadings @ loadings.T + np.diag(noise), noise


def _positive(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 0)) @ vectors.T)
