import json
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import psycopg
import pytest
from pgvector import Vector
from psycopg.rows import dict_row

from solid_pg.client import Table
from solid_pg.client.values import to_json
from solid_pg.errors import SolidError
from tests.store import BY_READING, HOSTILE, pages

PARTIAL = """'{"photo": [1, 0, 1], "price": 21}'::jsonb"""


@pytest.fixture
def items(indexed):
    return Table(indexed.connection, "items")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (np.array([1, 2], np.float32), [1, 2]),
        (np.array([1, np.nan]), [1, None]),
        (np.full(3, np.nan), None),
        (np.float32("nan"), None),
        (Decimal("NaN"), None),
        (Decimal("1.5"), 1.5),
        (np.bool_(True), True),
        (Vector([1, 2]), "[1.0,2.0]"),
        (date(2020, 1, 2), "2020-01-02"),
        (np.datetime64("2020-01-02T03:00", "ns"), "2020-01-02 03:00:00"),
        (np.datetime64("NaT", "ns"), None),
        (np.timedelta64(90 * 10**9, "ns"), "P0DT90.000000S"),
        (Decimal("0.12345678901234567891"), "0.12345678901234567891"),
        ([], []),
        ({"b", "a"}, ["a", "b"]),
    ],
)
def test_values_as_json(value, expected):
    assert json.loads(to_json({"a": value})) == {"a": expected}


@pytest.mark.parametrize(("value", "message"), [([1.0, np.inf], "infinite"), ({1}, "unsupported type set")])
def test_values_that_json_cannot_hold(value, message):
    with pytest.raises(SolidError, match=message):
        to_json({"a": value})


def test_scan(indexed, items):
    assert items.scan(np.int64(7), 5) == indexed.scan("q")
    assert items.scan({"photo": np.array([1, 0, 1]), "price": 21}, 5) == indexed.scan(PARTIAL)
    unknown = indexed.scan(f"""{PARTIAL} || '{{"items": null}}'""")
    assert items.scan({"photo": [1, 0, 1], "price": 21, "items": np.nan}, 5) == unknown != indexed.scan(PARTIAL)
    assert items.scan(7, 5, where="kind = %s AND price > %s", params=["hat", 20], weights={"price": 3}) == (
        indexed.scan("q", "t.kind = 'hat' AND t.price > 20", """, '{"price": 3}'""")
    )


def test_nearest(indexed, items):
    assert items.nearest(7, 5, candidates=120) == indexed.knn()
    assert items.nearest({"photo": [1, 0, 1], "price": 21}, 5, exact=True) == indexed.knn(
        query=f"NULL::items, {PARTIAL}"
    )


@pytest.mark.parametrize(
    ("where", "params", "expected"),
    [
        ("price < %s AND id %% 2 = 0", [Decimal("19.999")], "price < 19.999 AND id % 2 = 0"),
        ("id % 2 = 0", [], "id % 2 = 0"),
        ("added > %s AND id = ANY(%s)", ["2020-01-05", [1, 9, 20]], "id IN (9, 20)"),
        ("photo <-> %s < %s", ["[1,1,1]", 1.5], "photo <-> '[1,1,1]' < 1.5"),
        ("kind IN (%s, %s, %s)", ["hat", "') OR true --", None], "kind = 'hat'"),
    ],
)
def test_filters(indexed, items, where, params, expected):
    assert items.nearest(7, 5, where=where, params=params, exact=True) == indexed.knn(expected)


def test_within(items):
    five = items.nearest(7, 5, exact=True)
    assert items.within(7, five[-1].distance + 1e-6, exact=True) == five


@pytest.mark.parametrize("method", ["scan", "nearest"])
def test_pages_break_ties_by_key_under_any_settings(gauges, method):
    with psycopg.connect(gauges) as connection:
        search = getattr(Table(connection, "lab.gauges"), method)
        assert [key for key, _ in pages(lambda k, after: search(1, k, after=after))] == BY_READING
        assert [key for key, _ in search(1, where="reading = %s", params=[1e15 + 0.25])] == [20, 40, 60]


def test_after_takes_a_cursor_that_has_been_through_json(indexed):
    parts = Table(indexed.connection, '"Far Away".parts')
    first, second, *rest = parts.within(("shoe", 7), 0.5)
    assert parts.within(("shoe", 7), 0.5, after=json.loads(json.dumps(second))) == rest
    last = {"lot": first.key[0], "number": first.key[1], "distance": first.distance}
    assert parts.nearest(("shoe", 7), 1, after=last) == [second]


def test_queries_of_every_type(db, dsn):
    db.execute("""
        CREATE TYPE size AS ENUM ('S', 'M', 'L');
        CREATE TABLE trips (id integer PRIMARY KEY, place point, lasts interval, starts time, fare money, tags text[],
                            size size, bearing real, photo halfvec(2));
        INSERT INTO trips
        SELECT n, point(n, n / 2.0), (n - 20) * interval '5 hours', '00:00'::time + n * interval '30 min', n * 1.25,
               CASE WHEN n > 1 THEN ARRAY['tag ' || n, 'all'] ELSE '{}' END, (enum_range(NULL::size))[n % 3 + 1],
               CASE n WHEN 40 THEN 777 ELSE 9 * n END, ARRAY[n, n % 5]
        FROM generate_series(1, 40) n""")
    with psycopg.connect(dsn, options=HOSTILE) as connection:
        trips = Table(connection, "trips")
        trips.fit(metrics={"size": ("S", "M", "L"), "bearing": {"cyclic": 360}}, missing={"bearing": [np.int64(777)]})
        values = {
            "place": (7, 3.5),
            "lasts": timedelta(hours=-65),
            "starts": time(3, 30),
            "fare": Decimal("8.75"),
            "tags": ["all", "tag 7"],
            "bearing": 423,
        }
        for name, value in values.items():
            assert trips.scan({name: value}, 1) == [(7, pytest.approx(0, abs=1e-5))], name
        sources = {term.attribute: term.source for term in trips.explain(40, 7)}
        assert sources["place"] == "measured" != sources["bearing"]
        trips.train(hidden=0)
        filled = trips.impute(values)
        assert (filled["lasts"], filled["place"]) == (values["lasts"], "(7,3.5)")
        assert filled["size"] in ("S", "M", "L")
        assert filled["photo"].shape == (2,)


def test_composite_key_in_another_schema(indexed):
    parts = Table(indexed.connection, '"Far Away".parts')
    assert parts.scan(("shoe", 7), 1) == parts.nearest(("shoe", 7), 1) == [(("shoe", 7), 0)]


def test_explain_adds_up(items):
    key, distance = items.scan(3, 2)[1]
    assert sum(term.contribution for term in items.explain(key, 3)) == pytest.approx(distance)


def test_embed_and_impute(indexed, items):
    embedding, price = indexed.connection.execute(
        "SELECT solid_embed(t)::real[], (solid_impute(t)).price FROM items t WHERE id = 9"
    ).fetchone()
    assert items.embed(9) == pytest.approx(embedding)
    assert items.impute(9)["price"] == price
    filled = items.impute({"photo": np.full(3, np.nan), "price": 28})
    assert filled["price"] == 28
    assert filled["photo"].shape == (3,)
    assert filled["photo"].min() > 0.5


def test_estimate(indexed, items):
    expected = indexed.connection.execute("SELECT e.* FROM items t, solid_estimate(t) e WHERE id = 9").fetchall()
    assert [(name, *parts) for name, parts in items.estimate(9).items()] == expected
    price = items.estimate({"photo": [1, 1, 1]}, everywhere=True)["price"]
    assert 20 < price.low < float(price.value) < price.high
    assert items.estimate(7) == {}


def test_everywhere_and_draws(db):
    db.execute("""CREATE TABLE homes AS SELECT n AS id, n % 2 = 0 AS has_garage, sin(n) AS area,
                                               CASE WHEN n % 2 = 0 THEN 1950 + n / 10.0 END AS garage_year
                  FROM generate_series(1, 400) n;
                  ALTER TABLE homes ADD PRIMARY KEY (id)""")
    homes = Table(db, "homes")
    homes.train(hidden=0)
    assert homes.impute(1)["garage_year"] is None
    assert 1950 < homes.impute(1, everywhere=True)["garage_year"] < 1990
    homes.impute_table("filled", draws=3, seed=1, everywhere=True)
    drawn = "SELECT array_agg(draw ORDER BY draw), count(DISTINCT garage_year) FROM filled WHERE id = 1"
    assert db.execute(drawn).fetchone() == ([1, 2, 3], 3)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda items: items.scan(999), r"no row with the key \(999\)"),
        (lambda items: items.nearest(999), r"no row with the key \(999\)"),
        (lambda items: items.embed(999), r"no row with the key \(999\)"),
        (lambda items: items.nearest(np.ones(3)), "not a key of items"),
        (lambda items: items.scan({"prize": 1}), "prize"),
        (lambda items: items.impute({"prize": 1}), "prize"),
        (lambda items: items.nearest(7, where="id < %s", params=[1, 2]), "one %s for each"),
        (lambda items: items.fit(columns="photo"), "list of names"),
        (lambda items: items.create_index(alone="photo"), "list of names"),
        (lambda items: items.nearest({"kind": "hat"}), "names no attribute"),
        (lambda items: items.nearest(7, after=7), "last result of the page before"),
        (lambda items: items.scan(7, after=(7, np.nan)), "last result of the page before"),
    ],
)
def test_bad_input(items, use, message):
    with pytest.raises(SolidError, match=message):
        use(items)


def test_lifecycle_inside_the_callers_transaction(shop, dsn):
    messages = []
    with psycopg.connect(dsn, row_factory=dict_row, options="-c search_path=") as connection:
        items = Table(connection, "public.items", progress=messages.append)
        items.fit(columns=shop.columns, metrics={"photo": "l1"}, threshold=0.1)
        items.train("map", dims=1, columns=shop.columns)
        items.create_index()
        assert items.nearest(7, 1) == [(7, 0)]
        assert items.embed(7, "map").shape == (1,)
        assert messages
        assert shop.count("models") == 0
        connection.commit()
        assert (shop.count("models"), shop.count("networks"), shop.count("indexes")) == (1, 1, 1)
        items.drop_index()
        items.drop_network("map")
        items.drop()
    assert (shop.count("models"), shop.count("networks"), shop.count("indexes")) == (0, 0, 0)
