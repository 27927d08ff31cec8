from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from solid_pg.methods.network.em import Fit, improve, untied, with_centres
from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.network.patterns import PatternCache, batches


def quiet(progress):
    pass


SHAPES = {"one centre": (1, 1), "tied": (1, 3), "full": (3, 1)}


def example(shape, rows=40):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(shape[0], 5, 5))
    weights = rng.dirichlet([5] * (shape[0] * shape[1])).reshape(shape)
    model = GaussianMixture(roots @ roots.swapaxes(1, 2) + np.eye(5), 2 * rng.normal(size=(*shape, 5)), np.log(weights))
    X = model.sample(np.full((rows, 5), np.nan), rng)
    X[:, 1:][rng.random((rows, 4)) < 0.35] = np.nan
    return model, X


def by_centre(model, x):
    """Each centre's joint density with the row's present cells, and its conditional mean and covariance."""
    at, found = ~np.isnan(x), []
    for covariance, centres, log_weights in zip(model.covariances, model.centres, model.log_weights, strict=True):
        slopes = np.linalg.solve(covariance[at][:, at], covariance[at])
        for centre, log_weight in zip(centres, log_weights, strict=True):
            density = np.exp(log_weight) * multivariate_normal(centre[at], covariance[at][:, at]).pdf(x[at])
            found.append((density, centre + (x - centre)[at] @ slopes, covariance - covariance[:, at] @ slopes))
    return [np.array(part) for part in zip(*found, strict=True)]


def moments(model, x):
    densities, means, covariances = by_centre(model, x)
    shares = densities / densities.sum()
    mean = shares @ means
    return mean, np.tensordot(shares, covariances, 1) + (means - mean).T * shares @ (means - mean)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("copies", [1, 200], ids=["own patterns", "shared patterns"])
def test_fills_are_the_conditional_mean_and_variance(shape, copies):
    model, X = example(SHAPES[shape], rows=100)
    filled, variance = model.complete(np.tile(X, (copies, 1)))
    for row, x in enumerate(X):
        mean, covariance = moments(model, x)
        np.testing.assert_allclose(filled[row], mean, atol=1e-4)
        np.testing.assert_allclose(variance[row], covariance.diagonal(), atol=2e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_draws_have_the_conditional_mean_and_covariance(shape):
    model, x = example(SHAPES[shape])[0], np.array([1, np.nan, np.nan, 0, np.nan])
    draws = model.sample(np.tile(x, (40_000, 1)), np.random.default_rng(0))
    mean, covariance = moments(model, x)
    np.testing.assert_allclose(draws.mean(axis=0), mean, atol=0.06)
    np.testing.assert_allclose(np.cov(draws.T), covariance, atol=0.03 * covariance.max())


@pytest.mark.parametrize(("shape", "width"), [("one centre", 5), ("one centre", 2), ("tied", 5), ("full", 5)])
def test_each_round_raises_the_likelihood_of_the_present_cells(shape, width):
    _, X = example((3, 1), rows=100)
    fit = improve(replace(Fit.initial(5), ridge=0, width=width), X, 1, quiet)
    if shape != "one centre":
        fit = with_centres(fit, fit.model.complete(X)[0], 3, np.random.default_rng(0), quiet)
    if shape == "full":
        fit = untied(fit)
    likelihoods = []
    for _ in range(4):
        likelihoods.append(sum(np.log(by_centre(fit.model, x)[0].sum()) for x in X))
        fit = improve(fit, X, 1, quiet)
    assert np.all(np.diff(likelihoods) > 0)


def test_missing_cells_do_not_move_the_solution():
    _, X = example((1, 1))
    start = replace(Fit.initial(5), ridge=0)
    plain = improve(start, X, 300, quiet).model
    padded = improve(start, np.vstack([X, np.full((20, 5), np.nan)]), 300, quiet).model
    np.testing.assert_allclose(padded.covariances, plain.covariances, atol=1e-2)
    np.testing.assert_allclose(padded.centres, plain.centres, atol=1e-3)


@pytest.mark.parametrize("share", [0.4, 0.9, 1], ids=["many gaps", "few present", "none present"])
@pytest.mark.parametrize("rows", [1, 30])
def test_nearly_dependent_coordinates_are_filled_precisely(share, rows):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(80, 6))
    covariance = loadings @ loadings.T + 1e-5 * np.eye(80)
    X = np.where(rng.random((rows, 80)) < share, np.nan, rng.normal(size=(rows, 6)) @ loadings.T).repeat(2, axis=0)
    filled, variance = GaussianMixture(covariance[None], np.zeros((1, 1, 80)), np.zeros((1, 1))).complete(X)
    for row, x in enumerate(X):
        at = ~np.isnan(x)
        slopes = np.linalg.solve(covariance[at][:, at], covariance[at])
        np.testing.assert_allclose(filled[row], x[at] @ slopes, atol=1e-5)
        np.testing.assert_allclose(variance[row], np.diag(covariance - covariance[:, at] @ slopes), 1e-4, 1e-9)


def test_batches_cover_every_row_once():
    missing = np.random.default_rng(0).random((9000, 9)) < 0.15
    plan = batches(missing)
    assert {batch.real is None for batch in plan} == {True, False}
    assert sorted(np.concatenate([batch.rows.ravel() for batch in plan])) == list(range(9000))


def test_the_pattern_cache_is_bounded():
    cache = PatternCache(len, limit=25_000)
    keys = [bytes([number]) for number in range(50)]
    for key in keys:
        cache.put(key, "x" * 9_000)
    assert [key for key in keys if cache.get(key)] == keys[-2:]
