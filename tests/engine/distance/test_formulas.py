"""Both methods against plain NumPy statements of their formulas, and an example worked out by hand."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy.stats import spearmanr

from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.db.relation import describe
from solid_pg.engine.distance import model
from solid_pg.engine.distance.priors import priors as row_priors
from tests.queries import column, one

ALL_PAIRS = "SELECT solid_dist(t, q{}) FROM items t, items q ORDER BY t.id, q.id"


def make_items(db, widths, rows=40, outliers=False):
    """Returns all pairs' distances, (rows, rows, attributes)."""
    rng = np.random.default_rng(len(widths))
    common = rng.normal(size=(rows, 1))
    blocks = [(common * rng.uniform(0.5, 3) + rng.normal(size=(rows, w))).astype(np.float32) for w in widths]
    for place, block in enumerate(blocks):
        if outliers and place % 2:
            block[place % 5] *= 1_000
        block[5:][rng.random(rows - 5) < 0.3] = np.nan
    types = ", ".join(f"a{i} {'float8' if w == 1 else f'vector({w})'}" for i, w in enumerate(widths))
    db.execute(f"CREATE TABLE items (id int PRIMARY KEY, {types})")
    with db.cursor().copy("COPY items FROM STDIN") as copy:
        for row in range(rows):
            cells = [block[row].tolist() for block in blocks]
            copy.write_row([row, *(None if np.isnan(c[0]) else c[0] if len(c) == 1 else str(c) for c in cells)])
    return np.stack([np.linalg.norm(b[:, None].astype(float) - b[None], axis=2) for b in blocks], axis=2)


def correlations(metrics, form, correlate=lambda x, y: np.corrcoef(x, y)[0, 1]):
    has = ~np.isnan(metrics[np.diag_indices(len(metrics))])
    if form == "pairs":
        seen = metrics[np.triu_indices(len(metrics), 1)]
    else:
        seen = np.where(has, np.nansum(metrics, axis=1) / has.sum(axis=0), np.nan)
    r = np.eye(metrics.shape[2])
    for a, b in itertools.combinations(range(len(r)), 2):
        both = ~np.isnan(seen[:, a] + seen[:, b])
        r[a, b] = r[b, a] = correlate(seen[both, a], seen[both, b])
    return r


def fit(db, options=""):
    """Under l2, whatever the values look like, and with no placeholders."""
    names = column(db, "SELECT attname::text FROM pg_attribute WHERE attrelid = 'items'::regclass AND attnum > 1")
    metrics, missing = (json.dumps(dict.fromkeys(names, option)) for option in ("l2", []))
    db.execute(f"CALL solid_fit('items', metrics => '{metrics}', missing => '{missing}'{options})")


def own_priors(db):
    """Each pair's priors, from the stored quantiles: (rows, rows, attributes), NaN where there is none."""
    priors = []
    for i, a in enumerate(one(db, "SELECT attributes FROM solid._parts")):
        prior = np.full(one(db, "SELECT count(*) FROM items"), np.nan)
        if quantiles := a.get("quantiles"):
            values = (np.array(column(db, f"SELECT a{i} FROM items ORDER BY id"), float) - a["centre"]) / a["scale"]
            middle = np.median(quantiles)
            least = max(0.85 * np.abs(quantiles - middle).mean(), a["typical"] / 2)
            prior = np.sqrt((values - middle) ** 2 + least**2)
        priors.append(np.fmin(prior[:, None], prior))
    return np.stack(priors, axis=2)


def default_distances(metrics, weights, priors, named=None):
    d = metrics / np.nanmean(metrics[np.triu_indices(len(metrics), 1)], axis=0)
    pairs = d[np.triu_indices(len(d), 1)]
    enough = (~np.isnan(pairs)).sum(axis=0) >= 400
    usual = np.where(enough & (d > 8 * np.nanquantile(pairs, 0.95**2, axis=0)), np.nan, d)
    typical = np.nanmean(usual[np.triu_indices(len(d), 1)], axis=0)
    r = np.clip(correlations(usual, "pairs"), 0, 0.99)
    if named is not None:
        d, weights = np.where(named, d, np.nan), weights * named
    priors = np.where(np.isnan(priors), np.where(np.isnan(d).all(axis=2, keepdims=True), 1, typical), priors)
    terms = d.copy()
    for p in range(len(r)):
        strongest = sorted((a for a in range(len(r)) if a != p), key=lambda a: -r[a, p])[:8]
        f, evidence = r[strongest, p] / (1 - r[strongest, p]), (d / typical)[:, :, strongest]
        estimate = (priors[:, :, p] + typical[p] * np.nansum(evidence * f, axis=2)) / (1 + ~np.isnan(evidence) @ f)
        terms[:, :, p] = np.where(np.isnan(d[:, :, p]), estimate, d[:, :, p])
    result = terms @ weights / weights.sum()
    np.fill_diagonal(result, np.where(np.isnan(d[np.diag_indices(len(d))]).all(axis=1), result.diagonal(), 0))
    return result


def paper_distances(metrics):
    d = metrics / np.nanmax(metrics, axis=(0, 1))
    r = correlations(metrics, "means")
    r[r < 0.5] = 0
    w = 1 - r / r.sum(axis=0)
    missing = np.isnan(d[np.diag_indices(len(d))])
    consolidated = np.ones(missing.shape)
    for row, a in np.ndindex(missing.shape):
        if compatible := [p for p in np.flatnonzero(missing[row]) if p != a and r[a, p]]:
            consolidated[row, a] = w[a, compatible].sum()
    return np.nansum(consolidated[:, None] * consolidated[None] * d, axis=2)


def fetch(db, sql):
    distances = np.array(db.execute(sql).fetchall())
    return distances.reshape(math.isqrt(len(distances)), -1)


def by_json(db, names):
    """As ALL_PAIRS, with each query given as JSON with these keys."""
    documents = column(db, "SELECT to_jsonb(q) FROM items q ORDER BY id")
    scan = "SELECT solid_dist(t, %s::jsonb) FROM items t ORDER BY id"
    return np.array([column(db, scan, json.dumps({name: q[name] for name in names})) for q in documents]).T


SHAPES = {"few": [1, 4, 1, 8], "many": [1] * 14, "wide": [300, 200, 1], "past the argument limit": [1] * 50}


@pytest.mark.parametrize("shape", [pytest.param("few", marks=pytest.mark.core), *list(SHAPES)[1:]])
def test_default_method(db, shape):
    metrics = make_items(db, SHAPES[shape], rows=25)
    weights = np.ones(metrics.shape[2])
    weights[1] = 2
    fit(db, """, weights => '{"a1": 2}'""")
    priors = own_priors(db)
    expected = pytest.approx(default_distances(metrics, weights, priors), rel=1e-5)
    assert fetch(db, ALL_PAIRS.format("")) == expected
    assert by_json(db, ["id", *(f"a{i}" for i in range(len(weights)))]) == expected
    for keys in ([0], [1, 2]):
        partial = default_distances(metrics, weights, priors, np.isin(range(len(weights)), keys))
        assert by_json(db, [f"a{i}" for i in keys]) == pytest.approx(partial, rel=1e-5)
    weights[[0, 2]] = 5, 0
    reweighted = fetch(db, ALL_PAIRS.format(""", weights => '{"a0": 5, "a2": 0}'"""))
    assert reweighted == pytest.approx(default_distances(metrics, weights, priors), rel=1e-5)


@pytest.mark.parametrize("quantiles", [True, False])
@pytest.mark.parametrize("shape", ["few", "many"])
def test_estimates_stay_typical_beside_outliers(db, shape, quantiles):
    metrics = make_items(db, SHAPES[shape], rows=60, outliers=True)
    fit(db)
    if not quantiles:  # As in a model that 0.1.0 stored.
        export = one(db, "SELECT solid_export('items')")
        for attribute in export["parts"][0]["attributes"]:
            attribute["quantiles"] = []
        db.execute("CALL solid_import('items', %s)", [json.dumps(export)])
    typical = column(db, "SELECT typical FROM solid.attributes ORDER BY position")
    assert set(typical[::2]) == {1} and min(typical[1::2]) < 0.1
    priors = own_priors(db)
    assert np.isnan(priors).all() != quantiles
    expected = pytest.approx(default_distances(metrics, np.ones(metrics.shape[2]), priors), rel=1e-5)
    assert fetch(db, ALL_PAIRS.format("")) == expected
    assert fetch(db, ALL_PAIRS.format(""", weights => '{"a0": 1}'""")) == expected
    to_nothing = "SELECT solid_dist(t, t), e.distance FROM (SELECT NULL::items) s(t), solid_explain(t, t) e"
    assert np.array(db.execute(to_nothing).fetchall()) == pytest.approx(1)


def test_numpy_estimates_as_sql_does(db):
    metrics = make_items(db, [1] * 3)
    values = np.array(db.execute("SELECT a0, a1, a2 FROM items ORDER BY id").fetchall(), float)
    client = PsycopgDatabase(db, lambda _: None)
    with client.transaction():
        relation = describe(client, one(db, "SELECT 'public.items'::regclass::oid"))
        fitted = model.fit(client, relation, metrics={f"a{i}": "l2" for i in range(3)})
    fit(db)
    own = row_priors(fitted.attributes, values)
    filled = fitted.estimator.fill(metrics / [a.scale for a in fitted.attributes], np.fmin(own[:, None], own))
    others = ~np.eye(len(values), dtype=bool)
    assert fetch(db, ALL_PAIRS.format(""))[others] == pytest.approx(filled.mean(axis=2)[others])


def test_paper_method(db):
    metrics = make_items(db, [1, 4, 1, 8, 3])
    fit(db, ", method => 'paper'")
    assert db.execute("SELECT count(*) FROM solid.factors").fetchone()[0] > 2
    assert fetch(db, ALL_PAIRS.format("")) == pytest.approx(paper_distances(metrics), rel=1e-5)
    assert by_json(db, ["a0"]) == pytest.approx(np.nan_to_num(metrics[:, :, 0] / np.nanmax(metrics[:, :, 0])))


@pytest.mark.parametrize("form", ["pairs", "means"])
def test_cordis_stores_nothing_and_matches_scipy(db, form):
    metrics = make_items(db, [1, 4, 3])
    query = "SELECT correlation FROM solid_cordis('items', cordis => %s, correlation => %s) ORDER BY attribute, other"
    others = ~np.eye(3, dtype=bool)
    pearson = [r for (r,) in db.execute(query, (form, "pearson"))]
    assert pearson == pytest.approx(correlations(metrics, form)[others], abs=1e-6)
    db.execute("DELETE FROM items WHERE num_nulls(a0, a1, a2) > 0")
    complete = [row for (row,) in db.execute("SELECT id FROM items")]
    expected = correlations(
        metrics[np.ix_(complete, complete)], form, lambda x, y: spearmanr(x.round(9), y.round(9))[0]
    )
    assert [r for (r,) in db.execute(query, (form, "spearman"))] == pytest.approx(expected[others], abs=0.01)
    assert db.execute("SELECT count(*) FROM solid.models").fetchone() == (0,)


def test_an_example_by_hand(db):
    # The pair distances are 1, 3, 2 for x and 10, 20, 10 for y. So the scales are 2 and 40 / 3, and r = sqrt(3) / 2.
    db.execute("CREATE TABLE items AS SELECT * FROM (VALUES (0, 0), (1, 10), (3, 20)) v(x, y)")
    db.execute("CALL solid_fit('items')")
    f = 0.8660254 / (1 - 0.8660254)
    assert db.execute("SELECT factor FROM solid.factors").fetchall() == [(pytest.approx(f),)] * 2
    # The nine quantiles of y have the median 10, and are 40 / 81 of 10 from it on average: less than half a scale.
    # So the prior of 20 is hypot(0.75, 0.5). From (3, 20) to (0, NULL), x is 3 / 2 away.
    y = (math.hypot(0.75, 0.5) + 1.5 * f) / (1 + f)
    explain = "SELECT e.* FROM items t, solid_explain(t, %s::jsonb) e WHERE t.x = 3"
    assert db.execute(explain, ['{"x": 0, "y": null}']).fetchall() == [
        ("x", 1.5, 0.5, "measured", 0.75),
        ("y", pytest.approx(y), 0.5, "estimated", pytest.approx(y / 2)),
    ]
    assert db.execute(explain, ['{"x": 0}']).fetchall() == [("x", 1.5, 1, "measured", 1.5)]
    distance = one(db, """SELECT solid_dist(t, '{"x": 0, "y": null}') FROM items t WHERE x = 3""")
    assert distance == pytest.approx(0.75 + y / 2)
