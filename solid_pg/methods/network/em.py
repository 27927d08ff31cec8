"""Expectation maximisation for the Gaussian mixture. Only present cells enter the likelihood."""

from dataclasses import dataclass, replace

import numpy as np

from solid_pg.methods.arrays import Array
from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.space import Tick

MIN_RIDGE = 1e-5  # keeps a covariance invertible
_CENTRE_PRIOR = 0.1  # rows' worth of shrinkage towards the mean, which also keeps an empty centre defined


@dataclass(frozen=True)
class Fit:
    """A model, the settings that shape its covariance, and the state that the next round starts from."""

    model: GaussianMixture
    width: int  # factors; as many as coordinates means a free covariance
    ridge: float
    noise: Array  # each coordinate's own variance, beside the factors
    mean: Array
    total: Array  # the expected covariance of the complete rows, unregularised

    @staticmethod
    def initial(coordinates: int) -> "Fit":
        identity = np.eye(coordinates)
        model = GaussianMixture(identity[None], np.zeros((1, 1, coordinates)), np.zeros((1, 1)))
        return Fit(model, coordinates, 1.0, np.full(coordinates, 0.5), np.zeros(coordinates), identity)


def improve(fit: Fit, inner: Array, rounds: int, tick: Tick) -> Fit:
    """`fit` after some rounds on `inner` (rows, coordinates; NaN where missing)."""
    missing = np.isnan(inner)
    zeroed = np.where(missing, np.float64(0), inner)
    plan = fit.model.batches(missing)
    groups, centres, size = fit.model.centres.shape
    for _ in range(rounds):
        model = replace(fit.model, sharpness=1.0)
        counts, sums = np.zeros((groups, centres)), np.zeros((groups, centres, size))
        products = np.zeros((groups, size, size))
        for batch in plan:
            tick("looking for clusters and correlations")
            terms, responsibilities, slope = posterior = model.posterior(zeroed, batch)
            gaps, rows = batch.gaps, batch.rows.ravel()
            cells = slice(None), np.arange(len(rows)).reshape(*batch.rows.shape, 1), gaps[:, None, :]
            filled = np.repeat(zeroed[rows][None], groups, axis=0)
            filled[cells] += slope
            weights = responsibilities.sum(axis=2)
            weighted = terms.shifts * weights[:, :, None]
            owners = (np.arange(size)[:, None] == gaps.ravel()).astype(weighted.dtype)
            counts += weights.sum(axis=1)
            sums += responsibilities.reshape(groups, len(rows), centres).swapaxes(1, 2) @ filled.astype(weighted.dtype)
            sums += (owners @ weighted.reshape(groups, gaps.size, centres)).swapaxes(1, 2)
            shares = responsibilities.sum(axis=3, keepdims=True)
            shift = posterior.expected(terms.shifts) / shares
            filled[cells] += shift
            if groups > 1:
                filled *= np.sqrt(shares).reshape(groups, -1, 1)
            products += filled.swapaxes(1, 2) @ filled
            unseen = weights.sum(axis=2)[..., None, None] * terms.covariance
            if centres > 1:
                unseen += weighted @ terms.shifts.swapaxes(2, 3) - (shares * shift).swapaxes(2, 3) @ shift
            places = (gaps[:, :, None] * size + gaps[:, None, :]).ravel()
            for group in range(groups):
                products[group] += np.bincount(places, unseen[group].ravel(), size * size).reshape(size, size)
        fit = _maximise(fit, counts, sums, products)
    return fit


def with_centres(fit: Fit, filled: Array, count: int, rng: np.random.Generator, tick: Tick) -> Fit:
    """`fit` restarted from a k-means clustering of the completed rows, with one covariance."""
    rows = filled.astype(np.float32)
    centres = rows[rng.choice(len(rows), count, replace=False)]
    for _ in range(6):
        tick("looking for clusters and correlations")
        half_norms = 0.5 * np.square(centres).sum(axis=1)
        parts = np.array_split(rows, len(rows) // 2048 + 1)
        nearest = np.concatenate([(part @ centres.T - half_norms).argmax(axis=1) for part in parts])
        counts = np.bincount(nearest, minlength=count).astype(np.float64)
        sums = np.stack([np.bincount(nearest, column, count) for column in rows.T], axis=1)
        centres = (sums / np.maximum(counts, 1)[:, None]).astype(np.float32)
    mean = filled.mean(axis=0)
    # The fills lack the variance of what they replace; the model's total has it.
    unseen = _positive(fit.total + np.outer(mean, mean) - filled.T @ filled / len(rows))
    return _maximise(fit, counts[None], sums[None], (filled.T @ filled + len(rows) * unseen)[None])


def untied(fit: Fit) -> Fit:
    """`fit`, with a covariance of its own for each centre from the next round on."""
    model = fit.model
    covariances = model.covariances.repeat(model.components, axis=0)
    return replace(fit, model=GaussianMixture(covariances, model.centres.swapaxes(0, 1), model.log_weights.T))


def pool(fits: list[Fit], sharpness: float) -> GaussianMixture:
    """One model from several fits to the same rows, which evens out the luck of each one's clustering."""
    models = [fit.model for fit in fits]
    covariances = np.concatenate([model.covariances for model in models])
    tied = len(covariances) == len(models)
    return GaussianMixture(
        covariances.mean(axis=0, keepdims=True) if tied else covariances,
        np.concatenate([model.centres for model in models], axis=int(tied)),
        np.concatenate([model.log_weights for model in models], axis=int(tied)) - np.log(len(models)),
        sharpness,
    )


def _maximise(fit: Fit, counts: Array, sums: Array, products: Array) -> Fit:
    """The arguments are sums over the rows, for each group."""
    rows, size = counts.sum(), sums.shape[2]
    mean = sums.sum(axis=(0, 1)) / rows
    centres = (sums + _CENTRE_PRIOR * mean) / (counts + _CENTRE_PRIOR)[..., None]
    cross = centres.swapaxes(1, 2) @ sums
    within = products - cross - cross.swapaxes(1, 2) + (centres.swapaxes(1, 2) * counts[:, None]) @ centres
    shared, noise = within.sum(axis=0) / rows, fit.noise
    if fit.width < size:
        shared, noise = _factorise(shared, noise, fit.width)
    elif counts.size > 1:
        shared = _positive(shared)
    covariances = shared[None]
    if len(counts) > 1:
        # An inverse Wishart prior, as weak as it can be and have a mean, keeps small groups from collapsing.
        covariances = (within + (size + 2) * shared) / (counts.sum(axis=1) + size + 2)[:, None, None]
    covariances = (covariances + covariances.swapaxes(1, 2)) / 2 + max(fit.ridge, MIN_RIDGE) * np.eye(size)
    model = GaussianMixture(covariances, centres, np.log((counts + 1) / (rows + counts.size)))
    return replace(fit, model=model, noise=noise, mean=mean, total=products.sum(axis=0) / rows - np.outer(mean, mean))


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
