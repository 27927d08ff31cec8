import numpy as np
import pytest

from solid_pg.methods import tuning
from solid_pg.methods.coder import tune
from solid_pg.methods.recall import blank, recall
from solid_pg.methods.space import Space
from solid_pg.methods.storage import dumps, loads

SPACE = Space((24, 16, 8, 1), ("l2",) * 4, (1, 1, 2, 1))
WEIGHTS = np.array(SPACE.weights) / sum(SPACE.weights)


def quiet(_):
    pass


def table(rows, share):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, 49)) + 0.7 * rng.normal(size=(rows, 49))
    X = (X / np.repeat(4 * np.sqrt(SPACE.widths), SPACE.widths)).astype(np.float32)
    return X, np.where(np.repeat(blank(rows, 4, share, rng), SPACE.widths, axis=1), np.nan, X)


def measured(x, X):
    return np.stack([np.linalg.norm(X[:, block] - x[block], axis=1) for block in SPACE.blocks], axis=1)


def exact(coder, queries, X):
    return np.array([coder.probe(query[None]).distances(X) @ WEIGHTS for query in queries])


@pytest.fixture(scope="module")
def coder():
    return tune(table(400, 0.3)[1], SPACE, table_rows=400, tick=quiet)


def test_shared_attributes_are_measured(coder):
    complete, X = table(400, 0.3)
    expected = measured(complete[0], X)
    shared = ~np.isnan(expected)
    assert coder.probe(complete[:1]).distances(X)[shared] == pytest.approx(expected[shared], rel=1e-5)


def test_ranking_beats_coalesce(coder):
    complete, X = table(400, 0.3)
    truth = np.array([measured(x, complete[50:]) @ WEIGHTS for x in complete[:50]])
    coalesce = np.array([np.nan_to_num(measured(x, X[50:]), nan=1) @ WEIGHTS for x in X[:50]])
    assert recall(truth, exact(coder, X[:50], X[50:]), 10) > recall(truth, coalesce, 10) + 0.25


@pytest.mark.parametrize("share", [0, 0.3])
def test_default_candidates_hold_on_a_table_larger_than_the_sample(share):
    X = table(8060, share)[1]
    queries, stored = X[:60], X[60:]
    coder = tune(stored[:480], SPACE, table_rows=len(stored), tick=quiet)
    truth, codes = exact(coder, queries, stored), coder.encode(stored)
    found = np.full_like(truth, np.inf)
    for q, query in enumerate(queries):
        nearest = np.linalg.norm(codes - coder.probe(query[None]).code, axis=1).argsort()[: coder.code.candidates]
        found[q, nearest] = truth[q, nearest]
    assert recall(truth, found, 10) >= 0.95
    assert coder.code.candidates < 200


def test_rows_that_lack_their_high_values_are_held_off(coder):
    assert not coder.ranking.bias.any()
    complete = table(700, 0)[0]
    high = (complete > np.quantile(complete, 0.7, axis=0))[:, SPACE.starts] & [False, True, True, True]
    X = np.where(np.repeat(high, SPACE.widths, axis=1), np.nan, complete)
    biased = tune(X, SPACE, table_rows=700, tick=quiet)
    assert (biased.ranking.bias > 0).tolist() == [False, True, True, True]
    truth = np.array([measured(x, complete[100:]) @ WEIGHTS for x in complete[:100]])
    coalesce = np.array([np.nan_to_num(measured(x, X[100:]), nan=1) @ WEIGHTS for x in X[:100]])
    assert recall(truth, exact(biased, X[:100], X[100:]), 10) > recall(truth, coalesce, 10)


def test_only_stored_codes_carry_doubt(coder):
    row = table(1, 0)[0]
    emptier = row.copy()
    emptier[:, :40] = np.nan
    assert coder.encode(emptier)[0, -1] > 0
    assert coder.probe(emptier).code == pytest.approx([*coder.encode(emptier)[0, :-1], 0], abs=1e-5)


def test_an_attribute_of_weight_zero_does_not_steer_the_code(coder):
    row = table(1, 0)[0]
    other = row.copy()
    other[:, :24] += 3
    weights = np.array([0, 1, 2, 1])
    assert coder.probe(other, weights).code == pytest.approx(coder.probe(row, weights).code, abs=1e-5)


def test_odd_rows_get_finite_halfvec_codes(coder):
    odd = np.array([[np.nan] * 49, [1e6] * 49, [-1e6, np.nan] * 24 + [0]], np.float32)
    assert np.isfinite(coder.encode(odd).astype(np.float16)).all()
    for row in odd:
        probe = coder.probe(row[None])
        assert np.isfinite(probe.code.astype(np.float16)).all()
        assert np.isfinite(probe.distances(odd)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rows", [1, 2, 40, 200])
@pytest.mark.parametrize("value", [1.0, np.nan])
def test_degenerate_tables_tune(rows, value):
    X = np.full((rows, 6), value, np.float32)
    coder = tune(X, Space((1, 2, 3), ("l2", "l1", "category"), (1, 0, 1)), table_rows=1000, tick=quiet)
    assert np.isfinite(coder.encode(X)).all()
    assert np.isfinite(coder.probe(X[:1]).distances(X)).all()
    assert coder.code.candidates >= 10


def test_the_same_seed_gives_the_same_coder(coder):
    X = table(400, 0.3)[1]
    assert np.array_equal(tune(X, SPACE, table_rows=400, tick=quiet).encode(X), coder.encode(X))


def test_a_stored_coder_answers_the_same(coder):
    X = table(50, 0.3)[1]
    restored = loads(dumps(coder))
    assert np.array_equal(restored.encode(X), coder.encode(X))
    assert np.array_equal(restored.probe(X[:1]).distances(X), coder.probe(X[:1]).distances(X))


@pytest.mark.parametrize("curved", [False, True])
def test_the_non_linear_network_is_kept_only_where_it_helps(curved):
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(1_000, 6))
    mixed = causes @ rng.normal(size=(6, 4)) / 2.5
    X = np.hstack([causes, np.abs(mixed) if curved else mixed]) + rng.normal(0, 0.1, (1_000, 10))
    network = tuning.choose_network(X.astype(np.float32), Space((1,) * 10, ("l2",) * 10, (1,) * 10), 0, quiet)
    assert (network.model.nonlinear is not None) == curved
