import numpy as np
import pandas as pd
import pytest

from benchmarks.datasets import encoded, with_gaps
from solid_pg.methods import storage
from solid_pg.methods.network.applicability import find_rules, inapplicable
from solid_pg.methods.network.draws import draw
from solid_pg.methods.network.filling import estimate, gaps_of
from solid_pg.methods.network.masked import Rows
from solid_pg.methods.network.masked_training import objective
from solid_pg.methods.network.mixture import GaussianMixture
from solid_pg.methods.network.training import Network, train
from solid_pg.methods.recall import blank
from solid_pg.methods.space import Space

TRAINED = 900
X, Y, SKEWED, CLAIM, SIDE, GRADE = range(6)


def quiet(progress):
    pass


@pytest.fixture(scope="module")
def mixed():
    """A network, and rows that it has not seen: complete, and with gaps."""
    rng = np.random.default_rng(0)
    x, noise, other = rng.standard_normal((3, 4000))
    frame = pd.DataFrame(
        {
            "x": x,
            "y": 0.8 * x + 0.6 * noise,
            "skewed": np.exp(0.5 * x + 0.5 * other),
            "claim": np.where(rng.random(4000) < 0.15, rng.uniform(5, 9, 4000), 0),
            "side": np.where(rng.random(4000) < 1 / (1 + np.exp(-2 * x)), "right", "left"),
            "grade": (np.floor(4 * x).clip(-8, 8) * 7 % 17).astype(str),
        }
    )
    whole, space = encoded(frame)
    incomplete = with_gaps(whole, space, blank(4000, 6, 0.2, rng))
    network = storage.loads(storage.dumps(train(incomplete[:TRAINED], space)), Network)
    return network, whole[TRAINED:], incomplete[TRAINED:]


def right(network, filled, whole, attribute):
    block = network.space.blocks[attribute]
    return filled[:, block].argmax(axis=1) == whole[:, block].argmax(axis=1)


def test_intervals_hold_nine_values_in_ten(mixed):
    network, whole, incomplete = mixed
    found = estimate(network, incomplete)
    covered = (found.low[:, :3] <= whole[:, :3]) & (whole[:, :3] <= found.high[:, :3])
    # About 260 held-out cells set the width, so its standard error is 0.02.
    assert covered[np.isnan(incomplete[:, :3])].mean() == pytest.approx(0.9, abs=0.05)


def test_a_label_is_right_as_often_as_its_probability_says(mixed):
    network, whole, incomplete = mixed
    found = estimate(network, incomplete)
    hits, stated = right(network, found.filled, whole, SIDE), found.probability[:, SIDE]
    for rows in (stated < 0.8, stated >= 0.8):
        assert hits[rows].mean() == pytest.approx(stated[rows].mean(), abs=0.06)


def test_a_label_that_one_number_decides_is_read_from_it(mixed):
    network, whole, incomplete = mixed
    gaps = gaps_of(incomplete, network.space)
    hits = right(network, estimate(network, incomplete).filled, whole, GRADE)
    assert hits[gaps[:, GRADE] & ~gaps[:, X]].mean() > 0.85


def test_the_fill_is_the_median_and_the_reconstruction_the_mean(mixed):
    network, whole, incomplete = mixed
    gaps, claims = np.isnan(incomplete[:, CLAIM]), whole[:, CLAIM]
    assert np.abs(estimate(network, incomplete).filled[gaps, CLAIM] - claims.min()).mean() < 0.05 * claims.std()
    filled, variance = network.reconstruct(incomplete)
    assert filled[gaps, CLAIM].mean() == pytest.approx(claims.mean(), abs=0.15 * float(claims.std()))
    squares = np.add.reduceat((filled - whole) ** 2, network.space.starts, axis=1)
    assert np.abs(np.log2(variance.sum(axis=0) / squares.sum(axis=0))).max() < 1


def test_cells_drawn_together_keep_their_spread_and_correlation(mixed):
    network, whole, _ = mixed
    rows = whole.copy()
    rows[:, :3] = rows[:, network.space.blocks[GRADE]] = np.nan
    drawn = np.concatenate([draw(network, rows, [copy]) for copy in range(3)])
    np.testing.assert_allclose(drawn[:, :3].std(axis=0), whole[:, :3].std(axis=0), rtol=0.1)
    np.testing.assert_allclose(np.corrcoef(drawn[:, :3].T), np.corrcoef(whole[:, :3].T), atol=0.1)


def test_copies_differ_by_the_error_of_the_network_in_all_their_batches(mixed):
    network, whole, _ = mixed
    rows = whole[:3000].copy()
    rows[:, Y] = np.nan
    means = np.array([[draw(network, rows, [copy], batch)[:, Y].mean() for batch in (0, 1)] for copy in range(12)])
    assert np.corrcoef(means.T)[0, 1] > 0.5


def test_drawn_vectors_keep_their_covariance():
    rng = np.random.default_rng(0)
    whole = (rng.standard_normal((1000, 5)) @ rng.standard_normal((5, 5))).astype("f4")
    network, rows = train(whole, Space((1, 4), ("l2", "l2"), (1.0, 1.0)), hidden=0), whole.repeat(4, axis=0)
    rows[:, 1:] = np.nan
    covariance = np.cov(whole.T)
    np.testing.assert_allclose(np.cov(draw(network, rows, [0]).T), covariance, atol=0.15 * covariance.max())


def test_the_gradient_of_the_loss_matches_finite_differences():
    rng = np.random.default_rng(0)
    space = Space((1, 2, 1), ("l2", "l2", "category"), (1.0,) * 3)
    rows = Rows(rng.standard_normal((8, 4)).astype("f4"), rng.integers(3, size=(8, 1)))
    linear = GaussianMixture(np.eye(4)[None], np.zeros((1, 1, 4)), np.zeros((1, 1)))
    goal = objective(space, np.sort(rows.inner[:, :1].T), np.array([3]), linear)
    examples = goal.examples(rows, (rng.random((8, 3)) < 0.5).repeat(space.widths, axis=1))
    raw, step = rng.standard_normal((2, 8, len(goal.gains) + len(goal.shapes)))
    higher, lower = (goal.loss_and_delta(raw + sign * 1e-5 * step, examples)[0] for sign in (1, -1))
    assert (higher - lower) / 2e-5 == pytest.approx(np.vdot(goal.loss_and_delta(raw, examples)[1], step), rel=1e-4)


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sex": rng.choice(["f", "m"], 3000), "age": rng.integers(80, size=3000)})
    return frame, *encoded(frame.assign(births=rng.random(3000), rare=rng.random(3000))), rng


def test_an_attribute_does_not_apply_exactly_where_no_such_row_has_it(survey):
    frame, whole, space, rng = survey
    unasked = ((frame.sex == "m") | (frame.age < 20)).to_numpy()
    gaps = rng.random((3000, 4)) < [0, 0, 0.2, 0.98]
    gaps[unasked, 2] = True
    gaps[np.flatnonzero(frame.sex == "m")[0], 2] = False  # a slip
    found = inapplicable(find_rules(with_gaps(whole, space, gaps), space, quiet), whole, gaps, space)
    assert np.array_equal(found[:, 2], unasked & gaps[:, 2])
    assert not found[:, 3].any()


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_gaps_at_random_or_in_columns_that_go_missing_together_always_apply(survey, share):
    frame, whole, space, rng = survey
    gaps = rng.random((3000, 4)) < share
    assert not find_rules(with_gaps(whole, space, gaps), space, quiet)
    assert not find_rules(with_gaps(whole, space, gaps[:, [0, 1, 2, 2]]), space, quiet)
    gaps[:, 2] = rng.random(3000) < np.where(frame.sex == "m", 0.9, 0.1)
    assert not find_rules(with_gaps(whole, space, gaps), space, quiet)
