"""What a fit makes of real columns when it is told nothing."""

import json

import numpy as np
import psycopg
import pytest

from solid_pg.engine.attributes import placeholders
from solid_pg.engine.attributes.logarithm import long_tailed
from tests.queries import column, notices, one


def fitted(db, columns, rows=1_000, options=""):
    """The fit's notice."""
    db.execute(f"SELECT setseed(0); CREATE TABLE items AS SELECT {columns} FROM generate_series(1, {rows}) i")
    heard = notices(db)
    db.execute(f"CALL solid_fit('items'{options})")
    return heard[-1]


def apart(db, name, first, second):
    """The distance of two values in scales, or None if it is not measured."""
    row = "jsonb_populate_record(NULL::items, %s)"
    return one(
        db,
        f"""SELECT CASE source WHEN 'measured' THEN distance END FROM solid_explain({row}, {row})
            WHERE attribute = %s""",
        json.dumps({name: first}),
        json.dumps({name: second}),
        name,
    )


def test_a_rare_flag_counts_for_two_and_is_not_constant(db):
    columns = "random() AS x, i % 200 = 0 AS rare, i = 7 AS rarer, (i = 9)::int * 50 AS refund, 1 AS same"
    assert fitted(db, columns, 20_000).endswith("skipped same (constant)")
    assert apart(db, "rare", True, False) == apart(db, "rarer", True, False) == apart(db, "refund", 0, 50) == 2
    unknown = """SELECT max(distance) FROM items t, solid_explain(t, '{"x": 0.5, "rare": null}'::jsonb)
                 WHERE attribute = 'rare' AND NOT rare AND NOT rarer"""
    assert one(db, unknown) < 0.05


def test_a_rare_flag_does_not_inflate_estimates(db):
    fitted(db, "random() + (i % 100 = 0)::int AS x, i % 100 = 0 AS rare")
    estimate = (
        "SELECT distance FROM solid_explain(ROW(NULL, true)::items, ROW(NULL, false)::items) WHERE attribute = 'x'"
    )
    assert 1 < one(db, estimate) < 3


def test_long_tails_get_a_logarithm(db):
    columns = """exp(random_normal(6, 1.5)) AS price, -exp(random_normal()) AS loss,
                 CASE WHEN i % 250 = 0 THEN 1e7 * i ELSE random_normal(170, 10) END AS height,
                 random_normal() AS even, least(5, 1 + floor(-ln(random()))) AS stars"""
    assert fitted(db, columns) == "items: using price, loss, height (log); even, stars (l2)"
    assert apart(db, "price", 10, 40) > 2 * apart(db, "price", 4_000, 4_400) > 0
    assert apart(db, "price", -5, 0) > 0
    assert apart(db, "height", 160, 180) > 1
    db.execute("""CALL solid_fit('items', metrics => '{"price": "l2"}')""")
    assert apart(db, "price", 4_000, 4_400) == pytest.approx(apart(db, "price", 0, 400))


def test_small_normal_samples_are_seldom_long_tailed():
    rng = np.random.default_rng(0)
    assert sum(long_tailed(rng.normal(size=size)) for size in [15, 30, 60, 200] * 100) <= 2


def test_row_numbers_and_codes(db):
    columns = """i AS passengerid, i AS "Order", 3 * i AS seq, i + 1900 AS year, i * i AS amount_paid,
                 (ARRAY[10001, 10002, 10280, 99999])[1 + i % 4] AS zipcode,
                 (i % 3)::float8 AS "AreaCode", i % 50 AS lines_of_code"""
    assert fitted(db, columns, 100) == (
        "items: using year, amount_paid, lines_of_code (l2); zipcode, AreaCode (category); "
        'counted as missing in zipcode ("99999"); '
        "skipped passengerid, Order, seq (row number)"
    )


@pytest.mark.parametrize(
    ("others", "odd", "found"),
    [
        (range(18, 90), [-999, 999, 9998], [-999, 999, 9998]),
        (range(18, 90), [99, 500], []),
        (range(1, 6), [98, 99], [98, 99]),
        (range(0, 200_000, 1_000), [-99, -99, 999], [-99]),
        (range(-30, 30), [-9, 99], []),
        (range(1990, 2020), [-1], [-1]),
        ([9, 29], [99], []),
        ([0], [-1, -1, 99], []),
        (np.linspace(-5, 30), [-999.9], [-999.9]),
    ],
)
def test_which_numbers_are_placeholders(others, odd, found):
    assert placeholders.found(np.array([*others, *odd], float), "float8") == found


def test_placeholders_are_missing_and_are_filled(db):
    columns = """CASE WHEN i % 10 = 0 THEN -999 ELSE 20 + i % 60 END::numeric AS age,
                 CASE WHEN i % 7 = 0 THEN 0 ELSE 100 + i % 60 END AS pressure,
                 CASE WHEN i % 9 = 0 THEN -999.9 ELSE random() END::real AS level,
                 CASE WHEN i % 9 = 0 THEN '9999-12-31' ELSE date '2020-01-01' + i END AS ends,
                 (ARRAY['cook', 'pilot', '?', '', ' '])[1 + i % 5] AS job"""
    named = """, missing => '{"pressure": [0], "job": ["?"], "ends": ["2020-01-02"]}'"""
    assert fitted(db, columns, 300, named).endswith(
        "counted as missing in age (-999), pressure (0), level (-999.9), ends (2020-01-02, 9999-12-31), "
        'job (blank text, "?")'
    )
    for name, placeholder in [("age", -999), ("pressure", 0), ("level", -999.9), ("job", "?"), ("job", "\t")]:
        assert apart(db, name, placeholder, placeholder) is None
    db.execute("CALL solid_train_aann('items'); CALL solid_impute_table('items', 'filled')")
    sensible = """age BETWEEN 20 AND 80 AND pressure >= 100 AND level >= 0 AND ends < '2021-01-01'
                  AND job IN ('cook', 'pilot')"""
    assert one(db, f"SELECT bool_and({sensible}) FROM filled")
    assert one(db, f"SELECT bool_and({sensible}) FROM (SELECT i.* FROM items t, solid_impute(t) i) i")
    db.execute("""CALL solid_fit('items', missing => '{"age": [], "job": []}'); CALL solid_maintain(force => true)""")
    assert apart(db, "age", -999, -999) == apart(db, "job", "", "") == 0


def test_fills_are_values_that_could_occur(db):
    columns = """random() AS x, CASE WHEN i % 10 > 0 THEN floor(random() * 9) / 2 END AS stars,
                 CASE WHEN i % 10 = 1 THEN NULL WHEN random() < 0.2 THEN 500 + 5000 * random() ELSE 0 END AS claim"""
    fitted(db, columns, 500)
    db.execute("CALL solid_train_aann('items'); CALL solid_impute_table('items', 'filled')")
    assert one(db, "SELECT bool_and(stars * 2 = floor(stars * 2) AND (claim = 0 OR claim >= 500)) FROM filled")


def test_partitions_are_sampled_fairly(db):
    """Each is sorted alike, so taking the same pages or places from all would see few sensors."""
    db.execute("CREATE TABLE items (day int, sensor float8) PARTITION BY LIST (day)")
    for day in range(100):
        db.execute(f"CREATE TABLE day{day} PARTITION OF items FOR VALUES IN ({day}) WITH (fillfactor = 10)")
    for sensors in (100, 1_000):
        db.execute(
            f"""TRUNCATE items;
                INSERT INTO items SELECT d, s FROM generate_series(0, 99) d, generate_series(1, {sensors}) s"""
        )
        for seed in range(2):
            db.execute(f"CALL solid_fit('items', '{{sensor}}', seed => {seed})")
            assert one(db, "SELECT scale FROM solid.attributes") == pytest.approx(sensors / 3, rel=0.05)


@pytest.mark.parametrize("rows", [0, 1])
def test_a_table_without_two_rows_gets_a_neutral_model(db, rows):
    db.execute("CREATE TABLE items (price float8, photo vector(2), job text, tags text[], place point, opens time)")
    db.execute(f"INSERT INTO items SELECT 5 FROM generate_series(1, {rows})")
    with pytest.raises(psycopg.Error, match="has only one row" if rows else "is empty"):
        db.execute("CALL solid_fit('items')")
    db.execute("CALL solid_fit('items', '{price,photo,job,tags,place,opens}')")
    assert one(db, "SELECT rows_used FROM solid.models") == 0
    query = """'{"price": 4, "photo": [3, 4], "job": "b"}'::jsonb"""
    assert one(db, f"SELECT solid_dist(ROW(1, '[0,0]', 'a', NULL, NULL, NULL)::items, {query})") == pytest.approx(3)
    db.execute("INSERT INTO items SELECT exp(i / 9.0), ARRAY[i, 1] FROM generate_series(1, 99) i")
    db.execute("CALL solid_maintain(force => true)")
    assert column(db, "SELECT metric FROM solid.attributes WHERE attribute = 'price'") == ["log"]


def test_maintenance_keeps_a_custom_metrics_search_path(db):
    db.execute(
        """CREATE SCHEMA mine; SET search_path = mine, public;
           CREATE FUNCTION half(x float8) RETURNS float8 IMMUTABLE RETURN x / 2;
           CREATE FUNCTION gap(a float8, b float8) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
           AS 'BEGIN RETURN half(a - b); END'"""
    )
    fitted(db, "i::float8 AS x", 2, """, metrics => '{"x": "gap"}'""")
    db.execute("UPDATE items SET x = x * 8; RESET search_path; CALL solid_maintain(force => true)")
    assert one(db, "SELECT scale FROM solid.attributes") == 4
