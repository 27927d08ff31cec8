"""What solid_fit takes, chooses and refuses."""

import psycopg
import pytest
from psycopg import sql

from tests.queries import one

ITEMS = """CREATE TABLE items AS SELECT i AS id, ARRAY[i, i % 7, 1]::vector(3) AS photo, i * 1.5 AS price
           FROM generate_series(1, 60) i"""


def attributes(db):
    return dict(db.execute("SELECT attribute, metric FROM solid.attributes"))


@pytest.mark.core
def test_choice_of_columns(db):
    notices = []
    db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    db.execute(
        """CREATE TABLE items (id serial PRIMARY KEY, shop_id int, code int UNIQUE, made timestamptz, about text,
                               extra jsonb, version int, unused float8, paid float8, colour text);
           INSERT INTO items SELECT i, i % 5, i, now(), md5(i::text), '{}', 1, NULL, i, chr(97 + i % 3)
           FROM generate_series(1, 50) i;
           CALL solid_fit('items')"""
    )
    assert notices == [
        "items: using paid (l2); colour (category); skipped id (key); shop_id, code (identifier); made (timestamp); "
        "extra (no metric for its type); about (free text); version (constant); unused (all NULL); "
        """to use more, try metrics => '{"about": "trigram"}'"""
    ]


@pytest.mark.core
@pytest.mark.parametrize(
    ("column_type", "metric", "first", "second", "distance"),
    [
        ("vector(2)", "l2", "[0,0]", "[3,4]", 5),
        ("vector", "l1", "[0,0]", "[3,4]", 7),
        ("halfvec(2)", "cosine", "[1,0]", "[0,2]", 1),
        ("int[]", "l2", "{0,0}", "{3,4}", 5),
        ("numeric[]", "l1", "{0,0,NULL,1}", "{3,4,9,NULL}", 14),
        ("float8[]", "l2", "{1e12,1e12}", "{1000000000003,1000000000004}", 5),
        ("real[]", "cosine", "{1,0,NULL}", "{-1,0,5}", 2),
        ("int", "l2", "-2147483648", "2147483647", 2**32 - 1),
        ("int", "category", "1", "9", 1),
        ("bool", "category", "t", "f", 1),
        ("mood", "category", "glad", "sad", 1),
        ("humour", "category", "glad", "sad", 1),
        ("amount", "l2", "1.5", "4", 2.5),
        ("date", "l2", "2020-01-01", "2020-01-03", 2 * 86_400),
        ("timestamptz", "l2", "2020-01-01 00:00+00", "2020-01-01 00:00+01", 3_600),
        ("varchar(9)", "levenshtein", "kitten", "sitting", 3),
    ],
)
def test_types(db, column_type, metric, first, second, distance):
    db.execute(
        f"""CREATE EXTENSION fuzzystrmatch; CREATE TYPE mood AS ENUM ('glad', 'sad'); CREATE DOMAIN humour AS mood;
            CREATE DOMAIN amount AS numeric NOT NULL CHECK (VALUE > 0);
            CREATE TABLE items (id int, x {column_type}); INSERT INTO items VALUES (1, '{first}'), (2, '{second}');
            CALL solid_fit('items', metrics => '{{"x": "{metric}"}}')"""
    )
    assert one(db, "SELECT scale FROM solid.attributes") == pytest.approx(distance)
    forms = "solid_dist(t, q), solid_dist(t, to_jsonb(q)), solid_dist(t, t)"
    found = db.execute(f"SELECT {forms} FROM items t, items q WHERE t.id = 1 AND q.id = 2").fetchone()
    assert found == pytest.approx((1, 1, 0))


@pytest.mark.parametrize(
    "definition",
    [
        "CREATE VIEW other AS TABLE items",
        "CREATE MATERIALIZED VIEW other AS TABLE items",
        """CREATE TABLE other (LIKE items) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF other FOR VALUES FROM (0) TO (30);
           CREATE TABLE high PARTITION OF other DEFAULT; INSERT INTO other TABLE items""",
    ],
)
def test_the_same_rows_give_the_same_model_in_any_relation(db, definition):
    db.execute(f"{ITEMS}; {definition}; CALL solid_fit('items'); CALL solid_fit('other')")
    query = "SELECT array_agg(solid_dist(t, q) ORDER BY t.id) FROM {0} t, {0} q WHERE q.id = 7"
    assert one(db, query.format("other")) == one(db, query.format("items"))


@pytest.mark.core
@pytest.mark.parametrize("width", [2, 400])
@pytest.mark.parametrize("name", ['a"b.c', "it's $$ $solid$ \\ %s {0}", "é" * 31 + "x", "t", "x DEFAULT y"])
def test_any_name_for_an_ordinary_owner(db, name, width):
    role = sql.Identifier(f"owner_{db.info.backend_pid}")
    db.execute(
        sql.SQL(
            """CREATE ROLE {role}; CREATE SCHEMA {name} AUTHORIZATION {role}; SET ROLE {role};
               CREATE TABLE {name}.{name} AS
               SELECT i AS q, array_fill(i, ARRAY[{width}])::vector AS {name} FROM generate_series(1, 3) i;
               CALL solid_fit(format('%1$I.%1$I', {text})::regclass)"""
        ).format(role=role, name=sql.Identifier(name), text=name, width=width)
    )
    query = sql.SQL(
        """SELECT solid_dist(a.*, b.*), solid_dist(a.*, to_jsonb(b.*), jsonb_build_object({text}, 2))
           FROM {name}.{name} a, {name}.{name} b WHERE a.q = 1 AND b.q = 3"""
    )
    assert db.execute(query.format(name=sql.Identifier(name), text=name)).fetchone() == pytest.approx((1.5, 1.5))


def test_250_attributes_and_no_more(db):
    columns = ", ".join(f"sin(i * {j + 1}) AS a{j}" for j in range(251))
    db.execute(f"CREATE TABLE items AS SELECT {columns} FROM generate_series(1, 30) i")
    with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="251, but the limit is 250"):
        db.execute("CALL solid_fit('items')")
    db.execute("ALTER TABLE items DROP a250; CALL solid_fit('items')")
    assert one(db, "SELECT sum(solid_dist(t, q)) / 870 FROM items t, items q") == pytest.approx(1)


def test_sampling_a_large_sorted_table(db):
    db.execute(
        """CREATE TABLE items WITH (fillfactor = 10) AS
           SELECT i > 100000 AS late, i::float8 AS x, CASE WHEN i % 1000 = 0 THEN i END AS rare
           FROM generate_series(1, 200000) i"""
    )
    model = "SELECT array_agg(scale ORDER BY position) FROM solid.attributes"
    db.execute("CALL solid_fit('items')")
    first = one(db, model)
    assert first == pytest.approx([0.5, 200_000 / 3, 200_000 / 3], rel=0.08)
    assert one(db, "SELECT correlation FROM solid.factors WHERE (attribute, missing_attribute) = ('x', 'rare')") > 0.99
    db.execute("ANALYZE items; CALL solid_fit('items')")
    assert one(db, model) == first
    db.execute("CALL solid_fit('items', seed => 1)")
    assert one(db, model) != first
    with db.transaction():
        read = "SELECT pg_stat_get_xact_tuples_returned('items'::regclass)"
        before = one(db, read)
        db.execute("CALL solid_fit('items', columns => '{late,x}')")
        assert one(db, read) - before < 150_000  # 1,500 pages, twice for the model and twice for its health.


def test_a_refit_replaces_the_model_whole_or_not_at_all(db):
    db.execute(f"{ITEMS}; CALL solid_fit('items'); CREATE VIEW near AS SELECT solid_dist(t, q) FROM items t, items q")
    before = one(db, "SELECT sum(solid_dist) FROM near")
    with db.transaction(force_rollback=True):
        db.execute("CALL solid_fit('items', columns => '{price}')")
        assert attributes(db) == {"price": "l2"}
        assert one(db, "SELECT sum(solid_dist) FROM near") != before
    assert one(db, "SELECT sum(solid_dist) FROM near") == before


@pytest.mark.core
@pytest.mark.parametrize("query", ["q", """'{"price": 3}'::jsonb""", "q, weights => '{\"price\": 2}'"])
def test_the_scan_is_inlined_and_parallel(db, query):
    db.execute(f"{ITEMS}; ALTER TABLE items ADD PRIMARY KEY (id); CALL solid_fit('items'); ANALYZE items")
    db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0")
    select = f"SELECT t.id FROM items t, items q WHERE q.id = 7 ORDER BY solid_dist(t, {query}) LIMIT 3"
    plan = "\n".join(line for (line,) in db.execute(f"EXPLAIN VERBOSE {select}"))
    assert "Gather" in plan
    assert "solid_dist" not in plan
    assert "_parse" not in plan


@pytest.mark.parametrize(
    "form",
    [
        "solid_dist(t, (SELECT q FROM items q WHERE id = 7)) FROM items t",
        "solid_dist(t, q) FROM items t, (SELECT * FROM items WHERE id = 7) q",
        "solid_dist(t, q.j) FROM items t, (SELECT to_jsonb(q) AS j FROM items q WHERE id = 7 OFFSET 0) q",
        "solid_dist(t, (SELECT q FROM items q WHERE id = 7), '{}') FROM items t",
    ],
)
def test_every_way_to_pass_the_query_gives_the_same_distances(db, form):
    db.execute(f"{ITEMS}; UPDATE items SET price = NULL WHERE id % 3 = 0; CALL solid_fit('items')")
    joined = "SELECT solid_dist(t, q) FROM items t, items q WHERE q.id = 7 ORDER BY t.id"
    expected = [d for (d,) in db.execute(joined)]
    assert [d for (d,) in db.execute(f"SELECT {form} ORDER BY t.id")] == pytest.approx(expected)


def test_a_prepared_jsonb_query_is_parsed_once(db):
    db.execute(f"{ITEMS}; CALL solid_fit('items'); ANALYZE items")
    db.execute("PREPARE near(jsonb) AS SELECT id FROM items t ORDER BY solid_dist(t, $1) LIMIT 1")
    assert [one(db, """EXECUTE near('{"price": 3}')""") for _ in range(8)] == [2] * 8
    assert one(db, "SELECT generic_plans FROM pg_prepared_statements WHERE name = 'near'") == 0


def test_errors(db):
    db.execute(f"{ITEMS}; CREATE TABLE bare (x int); CALL solid_fit('items')")
    db.execute("CREATE FUNCTION fickle(numeric, numeric) RETURNS float8 RETURN random()")
    distance = "SELECT solid_dist(t, {}) FROM items t".format
    fit = "CALL solid_fit('items', {})".format
    for statement, sqlstate, message in [
        ("SELECT solid_dist(NULL::bare, NULL::bare)", "55000", "bare has no similarity model"),
        ("SELECT solid_dist(NULL::bare, '{}'::jsonb)", "55000", "bare has no similarity model"),
        ("CALL solid_fit('bare')", "22000", "bare is empty"),
        ("CALL solid_fit(NULL)", "42P01", "relation does not exist"),
        (distance("""'{"photo": [1]}'"""), "22000", 'column "photo" of items has 3 dimensions, but the query has 1'),
        (distance("""'{"prize": 1}'"""), "42703", 'column "prize" of items does not exist'),
        (distance("'[1]'"), "22023", "the query must be a JSON object"),
        (distance("""t, '{"id": 1}'"""), "42703", '"id" in weights is not an attribute'),
        (distance("""t, '{"price": -1}'"""), "22023", 'invalid weight for "price"'),
        (distance("""t, '{"price": "1"}'"""), "22023", 'invalid weight for "price"'),
        (distance("""t, '{"price": 0, "photo": 0}'"""), "22023", "every weight is 0"),
        (fit("method => 'best'"), "22023", 'unknown method "best"'),
        (fit("threshold => 'NaN'"), "22023", "threshold is NaN"),
        (fit("sample_rows => 1000000"), "54000", "sample_rows is 1000000"),
        (fit("columns => '{prize}'"), "42703", 'column "prize" of items does not exist'),
        (fit("columns => '{}'"), "22023", "columns must name at least one column"),
        (fit("weights => '[1]'"), "22023", "weights must be a JSON object"),
        (fit("""metrics => '{"price": "cosine"}'"""), "42804", 'has no metric "cosine"'),
        (fit("""metrics => '{"price": "no_such"}'"""), "42804", 'has no metric "no_such"'),
        (fit("""metrics => '{"price": "fickle"}'"""), "22023", "is not immutable"),
    ]:
        with pytest.raises(psycopg.Error) as caught:
            db.execute(statement)
        assert (caught.value.sqlstate, message in caught.value.diag.message_primary) == (sqlstate, True), caught.value
        assert caught.value.diag.message_hint
        assert "Traceback" not in str(caught.value)
    assert attributes(db) == {"photo": "l2", "price": "l2"}
