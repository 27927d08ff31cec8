"""Each metric's distances, its coordinates, and what it does with bad values."""

import json
import math

import numpy as np
import psycopg
import pytest

from solid_pg.engine.attributes.coordinates import Coordinates
from solid_pg.engine.attributes.packing import Packing, operands
from solid_pg.engine.attributes.sampling import Sampler
from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.db.relation import describe
from solid_pg.engine.distance import model
from tests.engine.assorted import COLUMNS, TYPES
from tests.queries import column, notices, one

METRICS = {name: metric for name, (_, metric) in COLUMNS.items()}
BAD_ROWS = """INSERT INTO items (id, price, debt, grade, band, weekday, place, tags, title, zip) VALUES
           (61, 'inf', 'NaN', 'awful', 'other', '-inf', '(10,95)', '{{a},{b}}', '--', 'NaN'),
           (62, 'NaN', 1e400, NULL, NULL, 'NaN', '(NaN,0)', '{}', '', 'inf');
           INSERT INTO items (id, price, weekday, place) VALUES (63, 5e-324, 5e-324, '(5e-324,5e-324)'),
                                                                (64, 1e308, 1e308, '(0,0)')"""


@pytest.fixture
def items(db):
    values = ", ".join(f"CASE WHEN random() > 0.15 THEN {x} END AS {name}" for name, (x, _) in COLUMNS.items())
    db.execute(
        f"{TYPES}; SELECT setseed(0); CREATE TABLE items AS SELECT i AS id, {values} FROM generate_series(1, 60) i"
    )
    db.execute("ALTER TABLE items ADD PRIMARY KEY (id)")
    db.execute("CALL solid_fit('items', metrics => %s)", [json.dumps(METRICS)])
    return db


def measured(db, table="items"):
    """{attribute: (rows, rows)}, NaN where it is estimated."""
    found = db.execute(
        f"""SELECT attribute, array_agg(CASE source WHEN 'measured' THEN distance ELSE 'NaN' END ORDER BY t.id, q.id)
            FROM {table} t, {table} q, solid_explain(t, q) GROUP BY 1"""
    )
    return {name: np.reshape(cells, (math.isqrt(len(cells)), -1)) for name, cells in found}


@pytest.mark.parametrize("column_type", ["vector(2)", "float8[]"])
@pytest.mark.parametrize("step", [0, 1e-5])
def test_rounding_does_not_pass_for_an_angle_between_parallel_vectors(db, column_type, step):
    db.execute(
        f"""CREATE TABLE items AS SELECT i AS id, ARRAY[i / 7.0 * cos(a), i / 7.0 * sin(a)]::{column_type} AS v
            FROM generate_series(0, 30) i, LATERAL (SELECT 1 + i * {step} AS a) angle WHERE i > 0"""
    )
    db.execute("""CALL solid_fit('items', metrics => '{"v": "cosine"}')""")
    squares = np.subtract.outer(np.arange(30), np.arange(30)) ** 2
    expected = squares / squares[squares > 0].mean() * (step > 0)
    assert measured(db)["v"] == pytest.approx(expected, abs=0.01)


def test_distances_worked_out_by_hand(db):
    db.execute(TYPES)
    for column_type, metric, first, second, distance in [
        ('"Grade"', "ordinal", "poor", "top", 3),
        ('"Grade"', ["top", "poor"], "poor", "top", 1),
        ("text COLLATE ci", ["a", "b", "c"], "A", "c", 2),
        ("int", {"ordinal": [5, 1, 3]}, "5", "3", 2),
        ("int", {"cyclic": 360}, "350", "50", 180 / math.pi),
        ("time", None, "23:00", "03:00", 43_200 / math.pi),
        ("timestamptz", {"cyclic": 86_400}, "2020-01-01 23:00+00", "2024-05-05 03:00+00", 43_200 / math.pi),
        ("point", None, "(170,0)", "(-130,0)", 6371.0088),
        ("spot", "geo", "(0,90)", "(77,-90)", 2 * 6371.0088),
        ("words", None, "{a,b,b,NULL}", "{c,b}", 2 / 3),
        ("varchar[] COLLATE ci", None, "{a,b}", "{A,B,c,d}", 1 / 2),
        ('"Grade"[]', None, "{poor}", "{top}", 1),
        ("int[]", "jaccard", "[0:2]={1,2,3}", "{3,2}", 1 / 3),
        ("text", "trigram", "word", "WORDS", 3 / 7),
        ("interval", None, "1 day", "90 minutes", 81_000),
        ("money", None, "1.25", "-2", 3.25),
    ]:
        db.execute(
            f"CREATE TABLE pair (id int, x {column_type}); INSERT INTO pair VALUES (1, '{first}'), (2, '{second}')"
        )
        db.execute("CALL solid_fit('pair', '{x}', %s)", [json.dumps({"x": metric})])
        assert one(db, "SELECT scale FROM solid.attributes") == pytest.approx(distance), column_type
        forms = "solid_dist(t, q), solid_dist(t, to_jsonb(q)), solid_dist(t, t), solid_dist(q, to_jsonb(q))"
        found = db.execute(f"SELECT {forms} FROM pair t, pair q WHERE t.id = 1 AND q.id = 2").fetchone()
        assert found == (pytest.approx(1), pytest.approx(1), 0, 0), column_type
        db.execute("DROP TABLE pair CASCADE")


def test_sql_and_coordinates_agree_under_any_settings(items):
    distances = measured(items)
    oid = one(items, "SELECT 'items'::regclass::oid")
    engine = PsycopgDatabase(items, notice=lambda _: None)
    with engine.transaction():
        relation = describe(engine, oid)
        attributes = model.fit(engine, relation, metrics=METRICS).attributes
        profiles = Sampler(engine, relation, 0).sample(attributes, 100).profiles(range(len(attributes)))
        coordinates = Coordinates(engine, Packing(attributes), profiles)
    items.execute(
        """CREATE SCHEMA traps; CREATE FUNCTION traps.no(float8, float8) RETURNS float8 RETURN 0;
           CREATE OPERATOR traps.* (FUNCTION = traps.no, LEFTARG = float8, RIGHTARG = float8);
           CREATE OPERATOR traps.- (FUNCTION = traps.no, LEFTARG = float8, RIGHTARG = float8);
           SET search_path = traps, pg_catalog; SET extra_float_digits = -5; SET DateStyle = German;
           SET IntervalStyle = sql_standard; SET TimeZone = 'Asia/Tokyo'"""
    )

    def fetched(expression):
        return [x for (x,) in items.execute(f"SELECT {expression} FROM public.items t ORDER BY id", binary=True)]

    matrix = coordinates.read(fetched(coordinates.packing.row_sql("t")))
    for a, x, profile, block in zip(
        attributes, operands(attributes, "t"), profiles, coordinates.space.blocks, strict=True
    ):
        points = matrix[:, block].astype(float)
        apart = np.linalg.norm(points[:, None] - points, axis=2)
        assert np.nanmean(distances[a.name][np.triu_indices(60, 1)]) == pytest.approx(a.mean), a.name
        assert np.array_equal(np.isnan(apart), np.isnan(distances[a.name])), a.name
        if a.geometry == "set":
            known = ~np.isnan(apart)
            assert np.corrcoef(apart[known] ** 2, distances[a.name][known])[0, 1] > 0.8, a.name
        else:
            np.testing.assert_allclose(apart, distances[a.name], atol=1e-5, err_msg=a.name)
        if a.geometry != "label":
            offset, factor, unit = a.placement(profile)
            placed = np.array([np.full(a.width, np.nan if v is None else v) for v in fetched(a.mapped(x))]) - offset
            placed *= factor / (np.linalg.norm(placed, axis=1, keepdims=True) if unit else 1)
            np.testing.assert_allclose(placed, points, atol=1e-5, err_msg=a.name)


def test_every_metric_is_inlined(items):
    plan = "\n".join(column(items, "EXPLAIN VERBOSE SELECT solid_dist(t, q) FROM items t, items q"))
    assert "asinh" in plan
    assert "solid_dist" not in plan


def test_export_and_maintenance_keep_the_distances(items):
    distances = "SELECT array_agg(solid_dist(t, q) ORDER BY t.id, q.id) FROM {0} t, {0} q WHERE q.id < 9".format
    items.execute("CALL solid_fit('items', metrics => %s, missing => '{\"bearing\": [0]}')", [json.dumps(METRICS)])
    before = one(items, distances("items"))
    items.execute("CALL solid_maintain(force => true)")
    assert one(items, distances("items")) == before
    items.execute("CREATE TABLE twin AS TABLE items")
    items.execute("CALL solid_import('twin', %s)", [one(items, "SELECT solid_export('items')::text")])
    assert one(items, distances("twin")) == before


def test_fills_suit_their_columns(items):
    items.execute("CALL solid_train_aann('items'); CALL solid_impute_table('items', 'filled')")
    fillable = ", ".join(name for name, metric in METRICS.items() if metric not in ("jaccard", "trigram"))
    assert one(items, f"SELECT sum(num_nulls({fillable})) FROM filled") == 0
    for sensible in [
        "price BETWEEN 1 AND exp(8) AND debt BETWEEN -300 AND 700 AND stay BETWEEN '7 hours' AND '420 hours'",
        "fee IN (SELECT fee FROM items) AND zip IN (0, 1000, 2000) AND bearing IN (SELECT bearing FROM items)",
        "band IN ('low', 'mid', 'top') AND colour IN ('red', 'blue')",
        "weekday >= 0 AND weekday < 7 AND opens NOT BETWEEN '02:00' AND '22:00'",
        "abs(place[0]) > 179.5 AND place[1] BETWEEN 49.9 AND 50.3",
    ]:
        assert one(items, f"SELECT bool_and(({sensible}) IS TRUE) FROM filled"), sensible
    same = "SELECT (i.fee, i.grade, i.band, i.colour, i.zip, i.tags, i.title)::text FROM {} ORDER BY i.id".format
    assert column(items, same("items t, solid_impute(t) i")) == column(items, same("filled i"))


def test_bad_values_are_missing_and_stay_as_they_are(items):
    items.execute("CALL solid_train_aann('items')")
    items.execute("""ALTER TYPE "Grade" ADD VALUE 'awful' BEFORE 'poor'""")
    items.execute(BAD_ROWS)
    distances = measured(items)
    assert all(np.isnan(matrix[60:62]).all() for matrix in distances.values())
    assert distances["place"][62, 63] == 0
    kept = "SELECT i.grade::text, i.band::text, i.place::text FROM items t, solid_impute(t) i WHERE t.id = 61"
    assert items.execute(kept).fetchone() == ("awful", "other", "(10,95)")
    heard = notices(items)
    items.execute("CALL solid_fit('items', '{band,place}', %s)", [json.dumps({"band": METRICS["band"]})])
    assert "band (blank text, values that are not valid for ordinal: 1 of" in heard[0]
    assert "place (values that are not valid for geo: 2 of" in heard[0]


def test_the_index_measures_as_solid_dist_does_and_blocks_no_write(items):
    items.execute("CALL solid_create_index('items'); SET search_path = ''")
    items.execute(BAD_ROWS.replace("items", "public.items").replace("'awful'", "NULL"))
    items.execute("RESET search_path")
    for name in METRICS:
        pairs = items.execute(
            f"""SELECT n.distance, solid_dist(t, q.j)
                FROM (SELECT jsonb_build_object('{name}', {name}) AS j FROM items
                      WHERE {name} IS NOT NULL AND id % 4 = 0 ORDER BY id LIMIT 2) q,
                     solid_knn(NULL::items, q.j, 64) n JOIN items t USING (id), solid_explain(t, q.j) e
                WHERE e.attribute = '{name}' AND e.source = 'measured'"""
        ).fetchall()
        assert len(pairs) > 50, name
        np.testing.assert_allclose(*np.transpose(pairs), atol=1e-4, err_msg=name)
    assert one(items, "SELECT count(*) FROM items q, solid_knn(q, 100) WHERE q.id > 60") == 4 * 64
    assert min(column(items, "SELECT recall FROM solid_evaluate('items', k => 5)")) > 0.2


def test_a_query_with_a_bad_value_is_refused(items):
    for query in ({"band": "other"}, {"place": "(10,95)"}, {"title": "--"}):
        with pytest.raises(psycopg.DataError, match="invalid value"):
            items.execute("SELECT solid_dist(t, %s::jsonb) FROM items t", [json.dumps(query)])


def test_bad_options_are_refused(items):
    items.execute(
        """CREATE FUNCTION ahead(a int, b int) RETURNS int IMMUTABLE RETURN greatest(a - b, 0);
           UPDATE items SET place = point(place[1], place[0])"""
    )
    for option, given, message in [
        ("metrics", {"bearing": {"cyclic": 0}}, 'the period of "bearing" must be a number'),
        ("metrics", {"bearing": {"cyclic": "360"}}, 'the period of "bearing" must be a number'),
        ("metrics", {"bearing": "cyclic"}, 'the period of "bearing" must be a number'),
        ("metrics", {"bearing": {"l2": 3}}, "takes no parameter"),
        ("metrics", {"band": "ordinal"}, "needs a list of labels"),
        ("metrics", {"band": ["low", "LOW"]}, "repeats a label"),
        ("metrics", {"band": ["lo", "mi", "to"]}, 'most values of column "band" of items are not valid for ordinal'),
        ("metrics", {"grade": ["poor", "rich"]}, '"rich" is not a label of'),
        ("metrics", {"place": "geo"}, 'most values of column "place" of items are not valid for geo'),
        ("metrics", {"title": "similarity"}, 'similarity is not a distance for "title": it puts a value at 1 from'),
        ("metrics", {"bearing": "ahead"}, "it changes when its arguments are swapped"),
        ("missing", {"price": 0}, "must be a list of values"),
        ("missing", {"price": ["none"]}, "invalid input syntax"),
        ("missing", {"tags": ["a"]}, "cannot have placeholders"),
        ("missing", {"prize": [0]}, 'column "prize" of items does not exist'),
    ]:
        with pytest.raises(psycopg.Error, match=message):
            items.execute(f"CALL solid_fit('items', {option} => %s)", [json.dumps(given)])


def test_trigram_installs_pg_trgm_if_the_caller_may(db):
    role = f"plain_{db.info.backend_pid}"
    fit = """CALL solid_fit('names', metrics => '{"x": "trigram"}')"""
    db.execute(f"CREATE TABLE names AS SELECT unnest('{{anna,anne}}'::text[]) x; CREATE ROLE {role}")
    db.execute(f"ALTER TABLE names OWNER TO {role}; SET ROLE {role}")
    with pytest.raises(psycopg.Error, match="needs the extension pg_trgm"):
        db.execute(fit)
    db.execute(f"RESET ROLE; {fit}")
    assert one(db, "SELECT scale FROM solid.attributes") == pytest.approx(4 / 7)
