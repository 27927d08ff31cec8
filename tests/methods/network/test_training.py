import numpy as np
import pytest
from scipy.spatial import procrustes

from benchmarks.datasets import tilted_clusters
from solid_pg.methods.network.training import train
from solid_pg.methods.space import Space

KINDS = [{}, {"hidden": 16}, {"method": "paper"}, {"method": "paper", "hidden": 16}]
every_kind = pytest.mark.parametrize("kind", KINDS, ids=["default", "five", "paper", "paper-five"])


def space_of(*widths):
    return Space(widths, ("l2",) * len(widths), (1.0,) * len(widths))


def flat(rows, width, noise=0.1, seed=0):
    """Three factors of falling strength, away from the origin. The loadings do not depend on the seed."""
    loadings = np.random.default_rng(99).standard_normal((3, width)) * [[3], [1.5], [0.7]]
    rng = np.random.default_rng(seed)
    return (rng.standard_normal((rows, 3)) @ loadings + noise * rng.standard_normal((rows, width)) + 2).astype("f4")


def curved(rows):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 6, (rows, 1)) * np.arange(1, 7) / 2 + np.arange(6)
    return (np.sin(angles) + 0.03 * rng.standard_normal((rows, 6))).astype("f4")


def blanked(X, share, widths=1):
    attributes = X.shape[1] if widths == 1 else len(widths)
    gaps = np.random.default_rng(1).random((len(X), attributes)) < share
    gaps[gaps.all(axis=1), 0] = False
    return np.where(np.repeat(gaps, widths, axis=1), np.float32("nan"), X)


def error(network, Y, X):
    return np.sqrt(np.mean((network.reconstruct(Y)[0] - X)[np.isnan(Y)] ** 2))


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("widths", [(1,) * 8, (300, 40, 1)])
def test_linear_network_equals_pca_on_complete_data(method, widths):
    X = flat(120, sum(widths))
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    scores = left[:, :2] * values[:2]
    codes = train(X, space_of(*widths), method=method).embed(X)
    np.testing.assert_allclose(codes * np.sign((codes * scores).sum(axis=0)), scores, atol=0.002 * scores.std())


@every_kind
def test_fills_beat_the_mean_and_leave_present_cells_alone(kind):
    X = flat(200, 12)
    Y = blanked(X, 0.2)
    network = train(Y, space_of(*[1] * 12), dims=3, **kind)
    filled, variance = network.reconstruct(Y)
    gaps = np.isnan(Y)
    assert filled.dtype == variance.dtype == np.float32
    assert np.array_equal(filled[~gaps], X[~gaps])
    assert np.array_equal(variance > 0, gaps)
    assert error(network, Y, X) < (0.6 * X.std(axis=0).mean() if "method" in kind else 0.2)
    assert network.errors.mean() < 0.8 * network.mean_errors.mean()
    assert network.loss == pytest.approx(np.mean(network.errors**2), rel=1e-4)
    assert np.all(np.diff(network.embed(Y).var(axis=0)) < 0)


def test_typing_errors_spoil_no_fill_and_stay_as_they_are():
    X = flat(300, 8)
    typed = np.where(np.random.default_rng(2).random(X.shape) < 0.01, X * 1e4, X)
    Y = blanked(typed, 0.2)
    network = train(Y, space_of(*[1] * 8))
    filled, variance = network.reconstruct(Y)
    gaps = np.isnan(Y)
    assert np.sqrt(np.mean((filled - X)[gaps] ** 2)) < 0.5
    assert np.array_equal(filled[~gaps], Y[~gaps]) and np.array_equal(variance > 0, gaps)
    assert np.abs(network.embed(Y)).max() < 100


def test_a_row_that_is_large_throughout_gets_large_fills():
    X = flat(600, 8) - 2
    X[::100] *= 100
    Y = blanked(X, 0.1)
    filled = train(Y, space_of(*[1] * 8)).reconstruct(Y)[0]
    giants = np.isnan(Y[::100])
    assert giants.any()
    assert np.linalg.norm((filled - X)[::100][giants]) < 0.2 * np.linalg.norm(X[::100][giants])


def test_a_long_tail_and_a_small_group_of_extreme_rows_are_mapped_but_a_glitch_is_not():
    X = flat(500, 8)
    X[:, 7] = np.exp(1.5 * np.random.default_rng(3).standard_normal(500))
    X[:6, :2] += 20 * 2 * X[:, :2].std(axis=0)
    left, values, _ = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    typed = X.copy()
    typed[9, 0] = 1e5
    codes = train(typed, space_of(*[1] * 8), hidden=0).embed(typed)
    assert procrustes(codes, left[:, :2] * values[:2])[2] < 0.001


def test_each_cluster_gets_a_covariance_of_its_own():
    X, space, model = tilted_clusters(1000)
    Y = blanked(X, 0.2)
    best = np.sqrt(np.mean((model.complete(Y)[0] - X)[np.isnan(Y)] ** 2))
    assert error(train(Y, space, hidden=0), Y, X) < 1.5 * best


def test_a_coincidence_of_two_rare_values_makes_no_wild_fill():
    X = np.hstack([flat(300, 4), np.zeros((300, 2), "f4")])
    X[0, 4:] = X[1, 4] = 100
    X[1, 5] = np.nan
    assert train(X, space_of(*[1] * 6), hidden=0).reconstruct(X[1:2])[0][0, 5] < 1


def test_a_table_without_rows_gets_a_neutral_network():
    space = Space((1, 1, 3), ("l2", "category", "l2"), (1.0,) * 3)
    network, rows = train(np.zeros((0, 5), "f4"), space), np.array([[np.nan, np.nan, 1, 2, 3]], "f4")
    assert network.reconstruct(rows)[0].tolist() == [[0, 0, 1, 2, 3]]
    assert not network.embed(rows).any()


def test_held_out_errors_and_variances_predict_the_error_on_new_rows():
    widths = (1, 1, 4, 300)
    network = train(blanked(flat(2000, 306, noise=0.5), 0.2, widths), space_of(*widths), hidden=0)
    X = flat(2000, 306, noise=0.5, seed=5)
    Y = blanked(X, 0.2, widths)
    filled, variance = network.reconstruct(Y)
    squares = np.add.reduceat((filled - X) ** 2, network.space.starts, axis=1)
    np.testing.assert_allclose(variance.sum(axis=0), squares.sum(axis=0), rtol=0.5)
    np.testing.assert_allclose(network.errors, np.sqrt(squares.sum(axis=0) / (variance > 0).sum(axis=0)), rtol=0.4)


@pytest.mark.parametrize("width", [20, 400])
def test_single_elements_of_an_array_are_masked_one_by_one(width):
    X = flat(200, width)
    Y = blanked(X, 0.3)
    network = train(Y, space_of(width))
    assert error(network, Y, X) < 0.15
    assert network.errors[0] / width**0.5 == pytest.approx(error(network, Y, X), rel=0.4)


def test_centres_follow_a_curve_that_no_plane_fits():
    X = curved(600)
    Y = blanked(X, 0.15)
    network = train(Y, space_of(*[1] * 6), hidden=0)
    assert network.shape.endswith("centres")
    assert error(network, Y, X) < 0.25 * X.std()


def test_five_layers_beat_the_linear_network_on_products():
    factors = np.random.default_rng(0).standard_normal((600, 5))
    X = np.hstack([factors, factors * np.roll(factors, 1, axis=1)]).astype("f4")
    Y = blanked(X, 0.1)
    space = space_of(*[1] * 10)
    assert error(train(Y, space), Y, X) < 0.97 * error(train(Y, space, hidden=0), Y, X)


@every_kind
@pytest.mark.parametrize("widths", [(1,) * 6, (1, 5, 300)])
def test_a_row_alone_gives_what_it_gives_in_a_batch(kind, widths):
    X = curved(150)
    Y = blanked(np.hstack([X, np.tile(X, 50)])[:, : sum(widths)], 0.25, widths)
    Y[0], Y[1, -1] = np.nan, np.nan
    network = train(Y, space_of(*widths), **kind)
    alone = [Y[[row]] for row in range(30)]
    np.testing.assert_allclose(np.vstack([network.embed(x) for x in alone]), network.embed(Y)[:30], atol=0.02)
    fills = np.vstack([network.reconstruct(x)[0] for x in alone])
    np.testing.assert_allclose(fills, network.reconstruct(Y)[0][:30], atol=0.02)


@pytest.mark.parametrize("kind", KINDS[:3])
def test_retraining_on_other_rows_does_not_flip_the_map(kind):
    probe = flat(50, 8, seed=9)
    maps = [
        train(blanked(flat(200, 8, seed=seed), 0.1), space_of(*[1] * 8), seed=seed, **kind).embed(probe)
        for seed in range(3)
    ]
    assert all(np.corrcoef(maps[0][:, axis], other[:, axis])[0, 1] > 0.9 for other in maps for axis in (0, 1))


def test_the_same_seed_gives_the_same_network():
    Y = blanked(curved(80), 0.2)
    first, second = (train(Y, space_of(*[1] * 6), hidden=4, seed=3).embed(Y) for _ in range(2))
    assert np.array_equal(first, second)


def test_an_empty_row_gets_the_typical_row():
    X = flat(200, 5)
    filled, variance = train(X, space_of(*[1] * 5)).reconstruct(np.full((1, 5), np.nan, "f4"))
    np.testing.assert_allclose(filled[0], X.mean(axis=0), atol=0.05)
    np.testing.assert_allclose(variance[0], X.var(axis=0), rtol=0.4)


@pytest.mark.parametrize("method", ["default", "paper"])
def test_dims_beyond_the_rank_are_zero(method):
    X = flat(30, 2)
    codes = train(X, space_of(1, 1), dims=5, method=method).embed(X)
    assert codes.shape == (30, 5)
    assert codes[:, :2].all()
    assert not codes[:, 2:].any()


AWKWARD = {
    "two rows": ([[1, np.nan], [2, 3]], (1, 1)),
    "one cell": ([[1]], (1,)),
    "constant": ([[1, 5]] * 30, (1, 1)),
    "empty column": ([[row, np.nan] for row in range(30)], (1, 1)),
    "empty wide attribute": ([[row] + [np.nan] * 300 for row in range(5)], (1, 300)),
    "outlier": ([[row % 7, row % 7 * 1e-3] for row in range(60)] + [[1e6, -1e6]], (1, 1)),
}


@pytest.mark.filterwarnings("error")
@every_kind
@pytest.mark.parametrize("table", AWKWARD)
def test_results_are_finite_on_awkward_tables(table, kind, monkeypatch):
    monkeypatch.setattr("solid_pg.methods.network.paper._STEPS", 200)
    values, widths = AWKWARD[table]
    X = np.array(values, "f4")
    network = train(X, space_of(*widths), **kind)
    extremes = np.array([[np.nan], [1e6], [-1e6]], "f4").repeat(X.shape[1], axis=1)
    extremes[1, 0] = np.nan
    for rows in (X, extremes, extremes[:1], extremes[1:2], X[:0]):
        assert all(np.isfinite(result).all() for result in (*network.reconstruct(rows), network.embed(rows)))
    assert np.isfinite(network.loss)


@pytest.mark.parametrize(
    ("kind", "shape"), [({"method": "paper"}, "4-2-4"), ({"method": "paper", "hidden": 3}, "4-3-2-3-4")]
)
def test_the_papers_bottleneck_is_dims_wide(kind, shape):
    assert train(flat(20, 4), space_of(4), **kind).shape == shape


@every_kind
def test_a_tick_that_raises_cancels_training(kind):
    def cancel(progress):
        raise KeyboardInterrupt(progress)

    with pytest.raises(KeyboardInterrupt):
        train(flat(20, 4), space_of(4), tick=cancel, **kind)
