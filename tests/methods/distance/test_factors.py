"""The estimator and its priors."""

import numpy as np
import pytest

from solid_pg.methods.distance.factors import Estimator, Hyperbola


@pytest.mark.parametrize("shape", ["normal", "uniform", "laplace"])
def test_the_hyperbola_follows_the_mean_distance_from_a_sample(shape):
    sample = getattr(np.random.default_rng(0), shape)(size=2_000)
    scale = np.abs(sample[:, None] - sample).mean()
    curve = Hyperbola.fitted(np.quantile(sample, (np.arange(9) + 0.5) / 9), scale)
    values = np.r_[sample[:100], -50, 50]
    assert curve.at(values) == pytest.approx(np.abs(values[:, None] - sample).mean(axis=1), rel=0.25)


def test_a_common_value_is_not_taken_to_match_a_gap():
    assert Hyperbola.fitted(np.zeros(9), 0.2).at(np.zeros(1)) == pytest.approx(0.1)


def test_a_prior_counts_as_one_factor():
    estimator = Estimator(np.array([[np.nan, 3.0], [3.0, np.nan]]), np.ones(2))
    distances = np.array([[2.0, np.nan], [np.nan, np.nan]])
    assert estimator.fill(distances).tolist() == [[2, 1.75], [1, 1]]
    assert estimator.fill(distances, np.array([[9.0, 6.0], [np.nan, 6.0]])).tolist() == [[2, 3], [1, 6]]
