"""The approximate searches against plain exact ones."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from solid_pg.methods.distance.factors import Estimator
from solid_pg.methods.join import duplicates, matching, neighbours
from solid_pg.methods.join.cells import smallest
from solid_pg.methods.join.distances import MeasuredDistance
from solid_pg.methods.join.measures import Labels, Numbers, Sets, Vectors
from solid_pg.methods.join.ranking import Pairs, Ranker
from solid_pg.methods.join.search import Searcher, Sides
from solid_pg.methods.join.workers import Workers


def searcher_of(measures, identities, *, groups=None, exact=False, threads=1):
    count, rows = len(measures), len(identities)
    distance = MeasuredDistance(
        weights=np.full(count, 1 / count),
        identities=identities,
        measures=measures,
        estimator=Estimator(np.zeros((count, count)), np.ones(count)),
        priors=None,
    )
    groups = np.zeros(rows, int) if groups is None else groups
    return Searcher(Ranker(distance, np.arange(rows)), groups, exact, Workers(threads, lambda _: None))


def on_numbers(X, **options):
    identities = np.unique(np.nan_to_num(X, nan=-99), axis=0, return_inverse=True)[1]
    return searcher_of([Numbers(values.copy()) for values in X.T], identities, **options)


def gathered(parts):
    found = Pairs(*map(np.concatenate, zip(*parts, strict=True)))
    return Pairs(*(values[np.lexsort((found.ranks, found.queries))] for values in found))


def self_join(searcher, k, radius=np.inf):
    everyone = np.arange(len(searcher.groups))
    return gathered(neighbours.join(searcher, Sides(everyone, everyone), k, radius))


def plain(X):
    distances = cdist(X, X, "cityblock") / X.shape[1]
    np.fill_diagonal(distances, np.inf)
    return distances


def groups_of(X, radius=None):
    searcher = on_numbers(X)
    found = duplicates.find(searcher, searcher.ranker.distance, radius)
    return [found.rows[found.groups == group].tolist() for group in np.unique(found.groups)], found.radius


@pytest.mark.parametrize("width", [7, 500, 1003, 40_000])
def test_smallest(width):
    scores = np.random.default_rng(0).normal(size=(3, width)).astype(np.float32)
    assert (np.sort(smallest(scores, 5)) == np.sort(np.argsort(scores)[:, :5])).all()


@pytest.mark.parametrize("shape", ["normal", "tight clusters", "outliers", "small integers"])
def test_recall_on_numbers(shape):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 8))
    X = {
        "normal": X,
        "tight clusters": X * 1e-4 + rng.normal(size=(5, 8))[rng.integers(5, size=3000)],
        "outliers": X * np.where(rng.random(X.shape) < 0.002, 1e9, 1),
        "small integers": X.round(),
    }[shape]
    found, truth = self_join(on_numbers(X, threads=2), 10), plain(X)
    assert found.distances == pytest.approx(truth[found.queries, found.rows], rel=1e-5)
    assert len(set(zip(found.queries, found.rows, strict=True))) == 30_000
    assert np.mean(found.distances <= np.sort(truth)[found.queries, 9] * 1.00001) > 0.95


def test_recall_on_labels_sets_and_wide_vectors_with_gaps():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(2000, 5))
    vectors = (latent @ rng.normal(size=(5, 90)) + rng.normal(size=(2000, 90))).astype(np.float32) / 30
    vectors[rng.random(2000) < 0.1] = np.nan
    members = (np.arange(5) * 100 + (2 * latent).round()).astype(np.int64)
    labels = Labels(rng.integers(200, size=2000), 1)
    measures = [Vectors(vectors, "l2", 1), labels, Sets(members.ravel(), np.full(2000, 5), np.arange(2000), 1)]
    found, truth = (self_join(searcher_of(measures, np.arange(2000), exact=exact), 5) for exact in (False, True))
    assert np.mean(found.distances <= truth.distances[4::5].repeat(5) * 1.00001) > 0.95


def test_recall_on_numbers_with_few_values_beside_sets():
    rng = np.random.default_rng(0)
    titles, members = rng.integers(500, size=3000), rng.integers(40, size=(500, 8)) + 40 * np.arange(8)
    years = np.where(rng.random(3000) < 0.02, np.nan, rng.normal(size=500)[titles])
    measures = [
        Sets(members.ravel(), np.full(500, 8), titles, 1),
        Numbers(years),
        Numbers(rng.integers(5, size=3000) / 2),
    ]
    found, truth = (self_join(searcher_of(measures, np.arange(3000), exact=exact), 10) for exact in (False, True))
    assert np.mean(found.distances <= truth.distances[9::10].repeat(10) * 1.00001) > 0.95


@pytest.mark.parametrize("k", [1, 4, 30])
def test_repeated_queries_get_the_answers_that_each_would_get_alone(k):
    rng = np.random.default_rng(k)
    X = rng.integers(64, size=(150, 4))[rng.zipf(1.3, 900) % 150] / 8
    found, truth = self_join(on_numbers(X, exact=True), k), np.argsort(plain(X), axis=1, kind="stable")[:, :k]
    assert found.rows.tolist() == truth.ravel().tolist()


def test_radius_within_groups_of_every_size():
    rng = np.random.default_rng(0)
    X, groups = rng.normal(size=(2400, 2)), np.r_[np.zeros(1800, int), np.ones(200, int), rng.integers(-1, 40, 400)]
    wanted = set(zip(*np.nonzero((plain(X) <= 0.2) & (groups == groups[:, None]) & (groups >= 0)), strict=True))
    for exact in (True, False):
        found = self_join(on_numbers(X, groups=groups, exact=exact), None, 0.2)
        pairs = set(zip(found.queries, found.rows, strict=True))
        assert pairs <= wanted
        assert len(found.rows) == len(pairs) >= len(wanted) * (1 if exact else 0.97)


def test_thousands_of_identical_rows_with_gaps_come_in_order():
    X = np.random.default_rng(0).normal(size=(6000, 3))
    X[2000:] = [0, np.nan, 0]
    found = self_join(on_numbers(X), 2)
    assert found.rows[4000:].tolist() == [2001, 2002, 2000, 2002] + [2000, 2001] * 3998
    assert not found.distances[4000:].any()


@pytest.mark.parametrize(
    ("queries", "k", "radius"), [(300, 1, np.inf), (150, 2, np.inf), (700, 1, np.inf), (300, 1, 0.2)]
)
def test_sparse_matching_is_near_the_optimum(monkeypatch, queries, k, radius):
    X = np.random.default_rng(0).normal(size=(1000, 3))
    X[:queries] += 0.7
    X[:60] = X[0]
    sides = Sides(np.arange(queries), np.arange(queries, 1000))
    optimum = gathered(matching.match(on_numbers(X), sides, k, radius))
    if radius == np.inf:
        costs = np.tile(plain(X)[:queries, queries:], (k, 1))
        assert optimum.distances.sum() == pytest.approx(costs[linear_sum_assignment(costs)].sum())
    monkeypatch.setattr(matching, "DENSE_PAIRS", 0)
    found = gathered(matching.match(on_numbers(X), sides, k, radius))
    assert len(set(found.rows)) == len(found.rows) >= 0.99 * len(optimum.rows)
    assert found.distances.max() <= radius
    assert found.distances.sum() <= 1.03 * optimum.distances.sum()


def test_no_query_gets_a_second_row_before_all_have_one():
    X = np.array([[0.0], [9], [0.1], [0.2], [0.3]])
    found = gathered(matching.match(on_numbers(X), Sides(np.arange(2), np.arange(2, 5)), 3, np.inf))
    assert (found.queries.tolist(), found.rows.tolist()) == ([0, 0, 1], [2, 3, 4])


@pytest.mark.parametrize(("rows", "width", "copies"), [(3000, 8, 10), (3000, 8, 3000), (400, 2, 30), (20, 6, 3)])
def test_planted_duplicates_are_found_without_a_radius(rows, width, copies):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    groups, _ = groups_of(np.vstack([X, X[:copies] + rng.normal(0, 1e-4, (copies, width))]))
    assert groups == [[i, rows + i] for i in range(copies)]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rows", [1, 12, 100, 1200])
def test_no_gap_is_seen_where_there_is_none(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 12))
    clusters = X[:, :4] / 100 + rng.normal(size=(rows // 40 + 1, 4))[np.arange(rows) // 40]
    flagged = np.c_[X[:, :5] > 0, X[:, 5:8]]
    for table in (X, X[:, :1], X[:, :2], X.round(), X[:, :4].round(), 2.0 * (X > 0), np.exp(X), clusters, flagged):
        assert groups_of(table)[1] is None


@pytest.mark.parametrize(("rows", "grades"), [(30_000, 6), (1_500, 60)])
def test_steps_of_a_grade_are_not_taken_for_duplicates(rows, grades):
    rng = np.random.default_rng(0)
    X = np.column_stack(
        [rng.integers(2, size=(rows, 4)), rng.integers(8, size=rows) ** 2, rng.integers(grades, size=rows)]
    )
    groups, radius = groups_of(X / [1, 1, 1, 1, 1, 20 * grades])
    assert radius is None
    assert all(len(np.unique(X[group], axis=0)) == 1 for group in groups)


def survey(seed):
    """Respondents by year, age, schooling, score and sex. Many are a year of age apart, and equal otherwise."""
    rng = np.random.default_rng(seed)
    return rng.integers([8, 70, 10, 8, 2], size=(8000, 5)) / [2.5, 23, 3, 2.5, 0.5]


@pytest.mark.parametrize("seed", range(3))
def test_respondents_a_year_apart_are_no_duplicates(seed):
    X = survey(seed)
    groups, radius = groups_of(X)
    assert radius is None
    assert all(len(np.unique(X[group], axis=0)) == 1 for group in groups)


def test_copies_that_all_differ_in_one_number_are_duplicates_if_the_gap_is_wide():
    X = np.random.default_rng(0).normal(size=(2000, 8)).round(1)
    groups, _ = groups_of(np.vstack([X, X[:100] + 0.1 * np.eye(8)[0]]))
    assert groups == [[i, 2000 + i] for i in range(100)]


def test_a_sparse_row_joins_one_group_and_bridges_none():
    X = np.array([[0, 0, 0], [0, 0, 0.1], [0.1, 0, 5], [0.1, 0, 5.1], [0.09, 0, np.nan], [7, 7, 7]])
    assert groups_of(X, 0.4)[0] == [[0, 1], [2, 3, 4]]


def test_crowds_within_the_radius_are_one_group():
    X = np.repeat([0, 0.1, 0.2, 5], 30)[:, None] + np.random.default_rng(0).normal(0, 1e-4, (120, 1))
    assert groups_of(X, 0.15)[0] == [list(range(90)), list(range(90, 120))]


def test_sorting_alone_finds_the_duplicates_of_an_exact_search():
    rng = np.random.default_rng(0)
    measures = []
    for _ in range(6):
        members = rng.integers(30, size=(1500, 6)) + 30 * np.arange(6)
        members = np.vstack([members, np.where(rng.random((200, 6)) < 0.15, -1 - np.arange(6), members[:200])])
        measures.append(Sets(members.ravel(), np.full(1700, 6), np.arange(1700), 1))
    searchers = [searcher_of(measures, np.arange(1700), exact=exact) for exact in (False, True)]
    for found in (duplicates.find(searcher, searcher.ranker.distance, None) for searcher in searchers):
        assert found.rows.tolist() == [*range(200), *range(1500, 1700)]
        assert found.groups.tolist() == 2 * [*range(1, 201)]
