from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from solid_pg.methods.network.em import Fit, improve, with_centres
from solid_pg.methods.network.linear import Linear
from solid_pg.methods.network.patterns import PatternCache, batches


def quiet(progress):
    pass


def example(centres, rows=40):
    rng = np.random.default_rng(0)
    root = rng.normal(size=(5, 5))
    model = Linear(root @ root.T + np.eye(5), 2 * rng.normal(size=(centres, 5)), np.log(rng.dirichlet([5] * centres)))
    X = rng.multivariate_normal(np.zeros(5), model.covariance, rows) + model.centres[rng.integers(centres, size=rows)]
    X[:, 1:][rng.random((rows, 4)) < 0.35] = np.nan
    return model, X


def densities(model, x):
    """Each centre's joint density with the row's present cells."""
    at = ~np.isnan(x)
    normal = multivariate_normal(x[at], model.covariance[np.ix_(at, at)])
    return np.exp(model.log_shares) * normal.pdf(model.centres[:, at])


@pytest.mark.parametrize("centres", [1, 3])
@pytest.mark.parametrize("copies", [1, 200], ids=["own patterns", "shared patterns"])
def test_fills_are_the_conditional_mean_and_variance(centres, copies):
    model, X = example(centres)
    filled, variance = model.complete(np.tile(X, (copies, 1)))
    for row, x in enumerate(X):
        gaps = np.isnan(x)
        slopes = np.linalg.solve(model.covariance[~gaps][:, ~gaps], model.covariance[~gaps])
        means = model.centres + (x - model.centres)[:, ~gaps] @ slopes
        shares = densities(model, x) / densities(model, x).sum()
        within = np.diag(model.covariance - model.covariance[:, ~gaps] @ slopes)
        np.testing.assert_allclose(filled[row], shares @ means, atol=1e-4)
        np.testing.assert_allclose(variance[row], within + shares @ (means - shares @ means) ** 2, atol=1e-4)


@pytest.mark.parametrize(("centres", "width"), [(1, 5), (1, 2), (3, 5)])
def test_each_round_raises_the_likelihood_of_the_present_cells(centres, width):
    _, X = example(3, rows=100)
    fit = improve(replace(Fit.initial(5), ridge=0, width=width), X, 1, quiet)
    if centres > 1:
        fit = with_centres(fit, fit.model.complete(X)[0], centres, np.random.default_rng(0), quiet)
    likelihoods = []
    for _ in range(5):
        likelihoods.append(sum(np.log(densities(fit.model, x).sum()) for x in X))
        fit = improve(fit, X, 1, quiet)
    assert np.all(np.diff(likelihoods) > 0)


def test_missing_cells_do_not_move_the_solution():
    _, X = example(1)
    start = replace(Fit.initial(5), ridge=0)
    plain = improve(start, X, 300, quiet).model
    padded = improve(start, np.vstack([X, np.full((20, 5), np.nan)]), 300, quiet).model
    np.testing.assert_allclose(padded.covariance, plain.covariance, atol=1e-2)
    np.testing.assert_allclose(padded.centres, plain.centres, atol=1e-3)


@pytest.mark.parametrize("share", [0.4, 0.9, 1], ids=["many gaps", "few present", "none present"])
@pytest.mark.parametrize("rows", [1, 30])
def test_nearly_dependent_coordinates_are_filled_precisely(share, rows):
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(80, 6))
    covariance = loadings @ loadings.T + 1e-5 * np.eye(80)
    X = np.where(rng.random((rows, 80)) < share, np.nan, rng.normal(size=(rows, 6)) @ loadings.T).repeat(2, axis=0)
    filled, variance = Linear(covariance, np.zeros((1, 80)), np.zeros(1)).complete(X)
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
