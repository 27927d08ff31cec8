"""What holds for any two rows."""

import itertools
import json
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.queries import column, one

TYPES = ["int8", "float8", "float4", "numeric", "vector(2)", "vector(2)", "float8[]", "text", "timestamp"]
ODD = [math.nan, math.inf, -math.inf, 1e30, -1e30, 1e-30, 0.0, 1.0, 2.0]


def maybe(strategy):
    return st.none() | strategy


def vectors():
    element = st.sampled_from([0.0, 1.0, -2.0, 1e30, -1e30, 1e-30])
    return st.tuples(element, element).map(lambda pair: str(list(pair)))


ROWS = st.tuples(
    maybe(st.sampled_from([-(2**63), 2**63 - 1, 0, 1])),
    maybe(st.sampled_from([*ODD, 5e-324, 1.7e308]) | st.floats(min_value=-1e290)),
    maybe(st.sampled_from(ODD)),
    maybe(st.sampled_from(["NaN", "Infinity", "1e400", "1e-400", "1e30", "1.5"])),
    maybe(vectors()),
    maybe(vectors()),
    maybe(st.lists(maybe(st.sampled_from([*ODD, 5e-324, 1.7e308])), min_size=2, max_size=2)),
    maybe(st.sampled_from(["a", "b", "'"])),
    maybe(st.sampled_from(["infinity", "-infinity", "2020-01-01", "4000-01-01 BC"])),
)


def fit(db, method="default", size="1", extra=0, columns=None):
    db.execute(
        f"""CREATE TABLE items AS
            SELECT i::int8 AS a0, i * {size} / 7::float8 AS a1, (i % 9 * {size})::float4 AS a2, i / 3.0 AS a3,
                   ARRAY[i * {size}, i % 5 * {size}]::vector(2) AS a4, ARRAY[i, 9]::vector(2) AS a5,
                   ARRAY[i * {size}, i % 3 * {size}]::float8[] AS a6, chr(97 + i / 20) AS a7,
                   timestamp '2020-01-01' + i * interval '1 day' AS a8
                   {"".join(f", i + i % {j + 2} AS b{j}" for j in range(extra))}
            FROM generate_series(1, 50) i"""
    )
    metrics = None if columns else '{"a5": "cosine", "a8": "l2"}'
    db.execute("CALL solid_fit('items', columns => %s, metrics => %s, method => %s)", (columns, metrics, method))
    return f"ROW({', '.join([f'%s::{name}' for name in TYPES] + ['1'] * extra)})::items"


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "paper"}, {"size": "1e30"}, {"size": "1e-30"}, {"extra": 4}, {"columns": ["a0", "a1", "a2", "a4"]}],
    ids=str,
)
def test_symmetric_finite_and_explained(db, options):
    row = fit(db, **options)
    query = f"""WITH pair AS MATERIALIZED (SELECT {row} AS t, {row} AS q)
                SELECT solid_dist(t, q), solid_dist(q, t), (SELECT sum(contribution) FROM solid_explain(t, q)),
                       solid_dist(t, t), (SELECT bool_or(source = 'measured') FROM solid_explain(t, t))
                FROM pair"""

    @settings(max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
    @given(ROWS, ROWS)
    def check(t, q):
        there, back, explained, itself, has_values = db.execute(query, t + q).fetchone()
        assert 0 <= there < math.inf
        assert there == pytest.approx(back, rel=1e-12)
        assert explained == pytest.approx(there, rel=1e-5)
        assert itself == pytest.approx(0 if has_values or options.get("method") else 1, abs=1e-12)

    check()


def test_rows_without_a_value_are_at_one(db):
    fit(db, extra=4)
    distances = db.execute("""SELECT solid_dist(NULL::items, NULL::items), solid_dist(NULL::items, '{"a0": null}')""")
    assert distances.fetchone() == pytest.approx((1, 1))


def test_a_row_with_a_gap_does_not_lead_a_far_query(db):
    fit(db)
    db.execute("UPDATE items SET a1 = NULL WHERE a0 = 25")
    for far, nearest in ((1000, 50), (-1000, 1)):
        assert one(db, f"""SELECT a0 FROM items t ORDER BY solid_dist(t, '{{"a1": {far}}}') LIMIT 1""") == nearest


def test_odd_values_count_as_missing(db):
    fit(db)
    odd = {"a1": "NaN", "a2": "-Infinity", "a3": "NaN", "a5": [0, 0], "a6": [None, None], "a8": "infinity"}
    as_json = "SELECT solid_dist(t, %s::jsonb) FROM items t"
    as_row = "SELECT solid_dist(jsonb_populate_record(NULL::items, %s::jsonb), t) FROM items t"
    for query, (name, value) in itertools.product((as_json, as_row), odd.items()):
        found, expected = (column(db, query, json.dumps({"a0": 3, name: x})) for x in (value, None))
        assert found == expected, name


@pytest.mark.parametrize("size", ["1e30", "1e-30"])
def test_the_unit_does_not_matter(db, size):
    query = "SELECT array_agg(solid_dist(t, q) ORDER BY t.a0) FROM items t, items q WHERE q.a0 = 7"
    fit(db)
    expected = db.execute(query).fetchone()[0]
    db.execute("DROP TABLE items CASCADE")
    fit(db, size=size)
    assert db.execute(query).fetchone()[0] == pytest.approx(expected, rel=1e-4)
