"""How the generated functions behave in a database: their volatility, their plans and their number."""

import psycopg
import pytest

from tests.engine.small import generated
from tests.queries import column, one

ITEMS = """CREATE TABLE items AS
           SELECT i AS id, i * 0.5::float8 AS a, i % 7 AS b, date '2024-01-01' + i AS day,
                  timestamptz '2024-01-01 00:00+00' + i * interval '1 hour' AS at
           FROM generate_series(0, 99) i;
           CALL solid_fit('items', columns => '{a,b,day,at}')"""


def plan(db, distance):
    return "\n".join(column(db, f"EXPLAIN VERBOSE SELECT {distance} FROM items t"))


@pytest.mark.core
@pytest.mark.parametrize(
    "statement",
    [
        """CREATE INDEX ON items (solid_dist(items, '{"a": 1}'::jsonb))""",
        """CREATE INDEX ON items (id) WHERE solid_dist(items, '(1,2,3,,)'::items, '{"a": 2}') < 1""",
        "CREATE TABLE pairs (t items, q items, d float8 GENERATED ALWAYS AS (solid_dist(t, q)) STORED)",
    ],
)
def test_a_distance_cannot_be_stored_where_it_would_go_stale(db, statement):
    db.execute(ITEMS)
    with pytest.raises(psycopg.errors.InvalidObjectDefinition, match=r"(?i)immutable"):
        db.execute(statement)


def test_a_refit_refuses_to_outdate_an_index(db):
    db.execute(f"{ITEMS}; CREATE OR REPLACE FUNCTION solid_dist(t items, q jsonb) RETURNS float8 IMMUTABLE RETURN t.a")
    db.execute("CREATE INDEX near ON items (solid_dist(items, '{}'::jsonb))")
    with pytest.raises(psycopg.errors.DependentObjectsStillExist, match=r"index public\.near stores results"):
        db.execute("CALL solid_fit('items')")


@pytest.mark.core
def test_a_prepared_query_reads_times_under_the_present_settings(db):
    db.execute(ITEMS)
    queries = ('{"at": "2024-01-02 00:00"}', '{"at": "2024-01-02T00:00:00+00:00"}', '{"day": "01/02/2024"}')
    nearest = (f"(SELECT id FROM items t ORDER BY solid_dist(t, '{query}') LIMIT 1)" for query in queries)
    db.execute(f"PREPARE nearest AS SELECT {', '.join(nearest)}; SET TimeZone = 'UTC'; SET DateStyle = 'ISO, MDY'")
    assert db.execute("EXECUTE nearest").fetchone() == (24, 24, 1)
    db.execute("SET TimeZone = 'Etc/GMT-9'; SET DateStyle = 'ISO, DMY'")
    assert db.execute("EXECUTE nearest").fetchone() == (15, 24, 31)


def test_a_partial_query_reads_only_what_it_names(db):
    db.execute(ITEMS)
    scan = plan(db, """solid_dist(t, '{"a": 1, "b": null}')""")
    assert "(a - " in scan
    assert "day" not in scan and "date_part" not in scan


def test_a_query_that_names_no_attribute_is_refused(db):
    db.execute(ITEMS)
    for function in ("solid_dist", "solid_explain"):
        for query in ("{}", '{"id": 1}'):
            with pytest.raises(psycopg.errors.InvalidParameterValue, match="the query names no attribute of items"):
                db.execute(f"SELECT {function}(t, '{query}') FROM items t")
        with pytest.raises(psycopg.errors.InvalidParameterValue, match="that the query names has weight 0"):
            db.execute(f"""SELECT {function}(t, '{{"a": 1}}', '{{"a": 0}}') FROM items t""")


def test_a_query_value_that_the_metric_cannot_measure_is_refused(db):
    db.execute(
        """CREATE TABLE items AS SELECT point(i, i) AS place, (ARRAY['low', 'top'])[1 + i % 2] AS band
           FROM generate_series(1, 20) i;
           CALL solid_fit('items', metrics => '{"place": "geo", "band": ["low", "mid", "top"]}')"""
    )
    for name, given in (("place", "(0,95)"), ("band", "middle")):
        with pytest.raises(psycopg.errors.DataException, match=f'invalid value for column "{name}" of items'):
            db.execute(f"""SELECT solid_dist(t, '{{"{name}": "{given}"}}') FROM items t""")


@pytest.mark.core
def test_the_formula_is_inlined_or_else_compiled(db):
    db.execute(f"{ITEMS}; SET track_functions = 'pl'")
    calls = "SELECT COALESCE(sum(calls), 0) FROM pg_stat_xact_user_functions WHERE funcname LIKE '%compiled'"
    with db.transaction():
        db.execute("SELECT solid_dist(t, q) FROM items t, items q WHERE q.id = 7")
        assert one(db, calls) == 0
        db.execute("SELECT solid_dist(t, (SELECT q FROM items q WHERE id = 7)) FROM items t")
        assert one(db, calls) == 100


def test_refits_reuse_their_objects(db):
    """A connection frees the plans of a function that is replaced, but not of one that is dropped."""
    objects = "SELECT oid FROM pg_proc WHERE proname ^@ 'solid_' ORDER BY oid"
    distances = """SELECT solid_dist(t, '{"a": 1, "b": null}') FROM items t"""
    refit = """CALL solid_fit('items', columns => '{{{}}}', weights => '{{"a": {}}}')""".format
    db.execute(ITEMS)
    assert sum(not name.startswith(("solid_dist", "solid_explain")) for name in generated(db)) <= 12
    first = column(db, distances)
    db.execute(refit("a,b,day,at", 2))
    before = column(db, objects)
    db.execute(refit("a,b,day,at", 3))
    assert column(db, distances) != first
    db.execute(refit("a,b,day,at", 1))
    assert (column(db, objects), column(db, distances)) == (before, first)
    # Other columns need other signatures.
    for columns in ("a,b,day,at,id", "b,a,at,day,id", "a,b", "a,b,day,at"):
        db.execute(refit(columns, 1))
    assert column(db, distances) == first


def test_a_running_query_never_mixes_two_models(db, dsn):
    db.execute(ITEMS)
    distances = """SELECT solid_dist(t, '{"a": 1, "b": null, "day": null, "at": null}') FROM items t"""
    expected = column(db, distances)
    with psycopg.connect(dsn) as other:
        other.execute(f"DECLARE scan CURSOR FOR {distances}")
        assert column(other, "FETCH 10 FROM scan") == expected[:10]
        db.execute("CALL solid_fit('items', columns => '{at,day,b,a}')")
        assert column(other, "FETCH 10 FROM scan") == expected[10:20]
        combiners = "SELECT oid FROM pg_proc WHERE proname ~ '^solid_.*_combine$' ORDER BY oid"
        in_use = column(db, combiners)[0]
        db.execute("CALL solid_fit('items', columns => '{b,a,at,day}')")
        assert in_use not in column(db, combiners)


@pytest.mark.parametrize(("count", "method"), [(3, "default"), (50, "default"), (3, "paper")])
def test_no_operator_comes_from_the_callers_path(db, count, method):
    cells = ", ".join(f"CASE WHEN (i + {j}) % 4 > 0 THEN i + sin(i * {j + 1}) END AS a{j}" for j in range(count))
    db.execute(
        f"""CREATE TABLE items AS SELECT {cells} FROM generate_series(1, 30) i;
            CALL solid_fit('items', method => '{method}'); INSERT INTO items (a0, a1) VALUES ('NaN', 1);
            CREATE SCHEMA other; CREATE FUNCTION other.fail(a float8, b float8) RETURNS float8 RETURN a / 0"""
    )
    for symbol in "+-*/<>=":
        db.execute(f"CREATE OPERATOR other.{symbol} (FUNCTION = other.fail, LEFTARG = float8, RIGHTARG = float8)")
    distances = """SELECT solid_dist(t, q), solid_dist(t, (SELECT q), '{"a0": 2}'), solid_dist(t, '{"a0": 1}')
                   FROM items t, items q"""
    expected = db.execute(distances).fetchall()
    db.execute("SET search_path = other, pg_catalog, public")
    assert db.execute(distances).fetchall() == expected
