"""solid_join gives the distances of solid_knn and solid_dist, under each of its options."""

import numpy as np
import psycopg
import pytest
from scipy.optimize import linear_sum_assignment

from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.join import jobs
from solid_pg.engine.operations import standalone
from tests.queries import column, notices, one

METRICS = '{"title": "trigram", "tags": "jaccard", "steps": "l1", "tone": "cosine", "code": "apart", "spot": "geo"}'


def mixed(db, rows, gaps):
    """Every kind of attribute. The last rows repeat the first."""
    values = {
        "price": "100 * x + 9 * cos(i)",
        "kind": "'k' || CASE WHEN i % 3 = 0 THEN i % 31 ELSE (2 * x)::integer END",
        "narrow": "ARRAY[x, x * x, sin(i * 7)]::vector(3)",
        "wide": "ARRAY(SELECT sin(j * x) + sin(i * j * 1.3) / 4 FROM generate_series(1, 70) j)::vector(70)",
        "steps": f"ARRAY[x, cos(i * 3), CASE WHEN i % 9 > 0 OR NOT {gaps} THEN sin(i * 5) END]",
        "tone": "ARRAY[x + 0.1, cos(i * 11), 1]::vector(3)",
        "spot": "point(10 + x, 50 + cos(i * 13))",
        "title": "'item ' || left(md5((i % 17)::text), 5) || ' ' || i % 7",
        "tags": "ARRAY[i % 3, 3 + i % 5, 10 + i % 2]",
        "code": "(i % 11)::text",
    }
    always = ("title", "tags", "code")
    fields = ", ".join(
        f"CASE WHEN (hashtext(i || '{name}') & 7) > 0 OR NOT {gaps or name in always} THEN {sql} END AS {name}"
        for name, sql in values.items()
    )
    db.execute(
        f"""CREATE FUNCTION apart(a text, b text) RETURNS float8 IMMUTABLE RETURN abs(a::integer - b::integer);
            CREATE TABLE items AS SELECT id, {fields}
            FROM generate_series(1, {rows}) id, mod(id, {rows - 8}) i, abs(sin(i)) x;
            ALTER TABLE items ADD PRIMARY KEY (id);
            CALL solid_fit('items', metrics => '{METRICS}',
                           columns => '{{{",".join(values)}}}')"""
    )


def people(db):
    db.execute(
        """CREATE TABLE people AS
           SELECT i AS id, 50 + 20 * sin(i * 1.7) AS age, 25 + 4 * cos(i * 2.9) AS bmi, i % 4 = 0 AS treated,
                  CASE WHEN i % 19 > 0 THEN 's' || i % 3 END AS site
           FROM generate_series(1, 80) i;
           ALTER TABLE people ADD PRIMARY KEY (id);
           CALL solid_fit('people', columns => '{age,bmi}')"""
    )


def joined(db, options="", table="people"):
    db.execute("DROP TABLE IF EXISTS pairs")
    db.execute(f"CALL solid_join('{table}', 'pairs'{options})")
    return db.execute("SELECT * FROM pairs ORDER BY 1, rank").fetchall()


def by_solid_dist(db, k=1000, where="true", distance="solid_dist(t, q)", table="people", queries=None):
    return db.execute(
        f"""SELECT * FROM (SELECT q.id, t.id, d, row_number() OVER (PARTITION BY q.id ORDER BY d::real, t.id) AS rank
                           FROM {queries or table} q, {table} t, {distance} d
                           WHERE {"true" if queries else "t.id <> q.id"} AND {where}) p
            WHERE rank <= {k} ORDER BY 1, rank"""
    ).fetchall()


def assert_same(found, expected):
    assert [(q, t, rank) for q, t, _, rank in found] == [(q, t, rank) for q, t, _, rank in expected]
    assert [row[2] for row in found] == pytest.approx([row[2] for row in expected], abs=2e-5)
    assert found


def test_distances_are_those_of_solid_knn_with_an_index(db):
    mixed(db, 70, gaps=True)
    db.execute("CALL solid_create_index('items')")
    for weights in ("NULL", """'{"kind": 5, "wide": 0, "code": 3}'"""):
        expected = db.execute(
            f"""SELECT q.id, n.* FROM items q, LATERAL (
                    SELECT *, row_number() OVER (ORDER BY distance, id)
                    FROM solid_knn(q, 5, exact => true, weights => {weights}) WHERE id <> q.id ORDER BY 3 LIMIT 4) n
                ORDER BY 1, 4"""
        ).fetchall()
        assert_same(joined(db, f", k => 4, weights => {weights}", "items"), expected)
    assert (1, 63, 0, 1) in expected


def test_gaps_are_filled_without_an_index(db):
    db.execute(
        """CREATE TABLE lines AS SELECT i AS id, i AS x, NULLIF(2 * i, 40) AS y, 'k' || i / 30 AS kind
           FROM generate_series(1, 60) i;
           ALTER TABLE lines ADD PRIMARY KEY (id); CALL solid_fit('lines', columns => '{x,y,kind}')"""
    )
    found = joined(db, """, k => 2, query_filter => 'id = 20', weights => '{"x": 0}'""", "lines")
    assert {row[1] for row in found} == {19, 21}


def test_a_temporary_table_does_not_take_the_rows(db):
    people(db)
    db.execute("CREATE TEMPORARY TABLE pairs (a int, b int, c float8, d int); CALL solid_join('people', 'pairs')")
    assert one(db, "SELECT count(*) FROM public.pairs") == 800


def test_the_queries_may_be_a_temporary_table(db):
    people(db)
    db.execute("CREATE TEMPORARY TABLE asked AS SELECT * FROM people WHERE id <= 3")
    db.execute("CALL solid_join('people', 'pairs', queries => 'asked', k => 2)")
    assert one(db, "SELECT count(*) FROM pairs") == 6


def test_distances_are_those_of_solid_dist_where_nothing_can_be_filled(db):
    mixed(db, 70, gaps=False)
    assert_same(joined(db, ", k => 4", "items"), by_solid_dist(db, 4, table="items"))


def test_duplicates_are_measured_by_solid_dist(db):
    mixed(db, 50, gaps=True)
    db.execute("CALL solid_duplicates('items', 'groups', radius => 0.75)")
    nearest = db.execute(
        """SELECT g.distance, min(solid_dist(t, q)) FROM groups g
           JOIN groups h ON g.group_id = h.group_id AND g.id <> h.id
           JOIN items q ON q.id = g.id JOIN items t ON t.id = h.id GROUP BY g.id, 1"""
    ).fetchall()
    assert len(nearest) > 30
    assert [found for found, _ in nearest] == pytest.approx([expected for _, expected in nearest], abs=1e-5)


def test_options(db):
    people(db)
    heard = notices(db)
    assert_same(joined(db), by_solid_dist(db, 10))
    assert_same(joined(db, ", radius => 0.9"), by_solid_dist(db, where="d <= 0.9"))
    assert_same(joined(db, ", radius => 0.1, k => 2"), by_solid_dist(db, 2, "d <= 0.1"))
    assert_same(joined(db, ", k => 500"), by_solid_dist(db))
    assert_same(
        joined(db, ", same => '{site,treated}'"), by_solid_dist(db, 10, "(t.site, t.treated) = (q.site, q.treated)")
    )
    assert heard[-1].endswith("4 of 80 queries found no match")
    filters = ", k => 3, filter => 'people.id < 50 -- early', query_filter => 'id > 40'"
    assert_same(joined(db, filters), by_solid_dist(db, 3, "t.id < 50 AND q.id > 40"))
    assert joined(db, ", filter => 'false'") == []


def test_queries_from_a_view_count_only_their_columns(db):
    people(db)
    db.execute("CREATE VIEW asked AS SELECT 'x' AS extra, id::text, age::numeric(4, 1) FROM people WHERE id < 9")
    distance = "solid_dist(t, jsonb_build_object('age', q.age))"
    assert_same(joined(db, ", k => 3, queries => 'asked'"), by_solid_dist(db, 3, distance=distance, queries="asked"))


def test_one_to_one_has_the_least_total(db):
    people(db)
    heard = notices(db)
    sides = ", one_to_one => true, query_filter => 'treated', filter => 'NOT treated'"
    every = sorted(by_solid_dist(db, where="q.treated AND NOT t.treated"))
    for k in (1, 2):
        found, costs = joined(db, f"{sides}, k => {k}"), np.tile(np.reshape([p[2] for p in every], (20, 60)), (k, 1))
        assert len({row[1] for row in found}) == len(found) == 20 * k
        assert sum(row[2] for row in found) == pytest.approx(costs[linear_sum_assignment(costs)].sum())
    near = joined(db, f"{sides}, radius => 0.1")
    assert 0 < len(near) < 20
    assert heard[-1].endswith(f"{20 - len(near)} of 20 queries found no match")


def test_keys_survive_any_settings(db):
    db.execute(
        r"""CREATE SCHEMA "Odd";
            CREATE TABLE "Odd"."T" AS
            SELECT (ARRAY['a"b', 'c\', 'NULL', ' {,} ', ''])[i] AS "Rank", 0.1::float8 + 0.2 * i AS distance,
                   timestamptz '2020-01-02 03:04:05.678+00' + i * interval '1 day' AS at, i * i AS x
            FROM generate_series(1, 5) i;
            ALTER TABLE "Odd"."T" ADD PRIMARY KEY ("Rank", distance, at);
            CALL solid_fit('"Odd"."T"', columns => '{x}');
            SET extra_float_digits = -5; SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata';
            SET search_path = '';
            CALL public.solid_join('"Odd"."T"', '"Odd"."P"', k => 1)"""
    )
    assert db.execute(
        """SELECT q.x, t.x FROM "Odd"."P" p JOIN "Odd"."T" t USING ("Rank", distance, at)
           JOIN "Odd"."T" q ON (q."Rank", q.distance, q.at) = ("query_Rank", query_distance, query_at)
           WHERE distance_ > 0 ORDER BY 1"""
    ).fetchall() == [(1, 4), (4, 1), (9, 4), (16, 9), (25, 16)]


def test_the_callers_rights_and_row_security_apply(db):
    people(db)
    db.execute(
        """UPDATE people SET age = NULL WHERE id % 10 = 0;
           DROP ROLE IF EXISTS joiner; CREATE ROLE joiner; GRANT CREATE ON SCHEMA public TO joiner; SET ROLE joiner"""
    )
    for procedure in ("solid_join", "solid_duplicates"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            db.execute(f"CALL {procedure}('people', 'pairs')")
    db.execute(
        """RESET ROLE; GRANT SELECT (id, age, bmi) ON people TO joiner; ALTER TABLE people ENABLE ROW LEVEL SECURITY;
           CREATE POLICY early ON people USING (id <= 12); SET ROLE joiner"""
    )
    found = joined(db, ", k => 50, filter => $$current_user = 'joiner'$$")
    assert {row[:2] for row in found} == {(q, t) for q in range(1, 13) for t in range(1, 13) if q != t}
    db.execute("RESET ROLE; DROP OWNED BY joiner; DROP ROLE joiner")


def test_bad_input_leaves_nothing_behind(db):
    people(db)
    db.execute(
        """CREATE VIEW keyless AS SELECT age FROM people; CREATE VIEW unlike AS SELECT id, site FROM people;
           CREATE TABLE many AS SELECT i AS id, i AS age FROM generate_series(1, 12000) i;
           ALTER TABLE many ADD PRIMARY KEY (id); CALL solid_fit('many', columns => '{age}');
           CREATE TABLE shots (id integer PRIMARY KEY, v vector(2));
           INSERT INTO shots VALUES (1, '[1,2]'), (2, '[3,1]');
           CALL solid_fit('shots'); CREATE VIEW longer AS SELECT 1 AS id, '[1,2,3]'::vector AS v"""
    )
    for arguments, message in {
        "'people', 'many'": "already exists",
        "'people', NULL": "target is missing",
        "'keyless', 'pairs'": "has no similarity model",
        "'people', 'pairs', k => 0": "k is 0",
        "'people', 'pairs', radius => 'NaN'": "radius is NaN",
        "'people', 'pairs', same => '{sex}'": 'column "sex" of people does not exist',
        "'people', 'pairs', filter => 'sex = 1'": 'column "sex" does not exist',
        "'people', 'pairs', filter => '1 / (id - 70) = 0'": "division by zero",
        """'people', 'pairs', weights => '{"site": 1}'""": '"site" in weights is not an attribute',
        """'people', 'pairs', weights => '{"age": 0, "bmi": 0}'""": "weight 0",
        "'people', 'pairs', queries => 'keyless'": "keyless has no primary key",
        "'people', 'pairs', queries => 'unlike'": "no column that is named as an attribute",
        "'shots', 'pairs', queries => 'longer'": "has 2 dimensions, but that of longer has 3",
        "'many', 'pairs', k => 10000": "the limit is 100000000",
        "'many', 'pairs', radius => 9": "the limit is 100000000",
        "'many', 'pairs', one_to_one => true, exact => true": "the limit is 25000000",
    }.items():
        with pytest.raises(psycopg.Error, match=message):
            db.execute(f"CALL solid_join({arguments})")
    db.execute("SET statement_timeout = '300ms'")
    with pytest.raises(psycopg.errors.QueryCanceled):
        db.execute("CALL solid_join('many', 'pairs', k => 5000, exact => true)")
    db.execute("RESET statement_timeout")
    assert one(db, "SELECT to_regclass('pairs')") is None


def test_duplicates_choose_a_radius_or_say_that_there_is_none(db):
    db.execute(
        """CREATE TABLE firms AS SELECT i AS id, left(md5(i::text), 12) AS name, right(md5(i::text), 12) AS street,
                                        hashtext(i::text) % 1000 AS size FROM generate_series(1, 200) i;
           ALTER TABLE firms ADD PRIMARY KEY (id);
           INSERT INTO firms SELECT 1000 + id, name, street, size FROM firms WHERE id = 50;
           INSERT INTO firms (id) VALUES (2001), (2002);
           CALL solid_fit('firms', metrics => '{"name": "trigram", "street": "trigram"}')"""
    )
    heard = notices(db)
    db.execute("CALL solid_duplicates('firms', 'identical')")
    assert "only identical rows" in heard[-2]
    assert db.execute("SELECT * FROM identical").fetchall() == [(50, 1, 0), (1050, 1, 0)]
    db.execute("INSERT INTO firms SELECT 1000 + id, name || 's', street, size + 1 FROM firms WHERE id <= 12")
    db.execute("CALL solid_duplicates('firms', 'groups')")
    assert "chose radius" in heard[-2]
    groups = column(db, "SELECT array_agg(id ORDER BY id) FROM groups GROUP BY group_id ORDER BY group_id")
    assert groups == [[i, 1000 + i] for i in (*range(1, 13), 50)]
    db.execute("CALL solid_duplicates('firms', 'few', radius => 0.3, same => '{size}', filter => 'id > 1')")
    assert column(db, "SELECT id FROM few") == [50, 1050]


def test_a_client_runs_the_same_jobs(bare_db):
    bare_db.execute(
        """CREATE TABLE t (id integer PRIMARY KEY, x float8); INSERT INTO t VALUES (1, 0), (2, 1), (3, 5), (4, 5);
           CREATE VIEW q AS SELECT 9 AS id, 0.9 AS x"""
    )
    client = PsycopgDatabase(bare_db, lambda _: None)
    standalone.fit(client, "t")
    with standalone.opened(client, "t") as relation:
        jobs.join(client, relation, "pairs", k=2, queries="q")
        jobs.find_duplicates(client, relation, "groups")
    assert bare_db.execute("SELECT query_id, id, rank FROM pairs").fetchall() == [(9, 2, 1), (9, 1, 2)]
    assert column(bare_db, "SELECT id FROM groups") == [3, 4]


def test_tables_with_next_to_nothing(db):
    db.execute(
        """CREATE FUNCTION apart(a integer, b integer) RETURNS float8 IMMUTABLE RETURN abs(a - b);
           CREATE TABLE few (id integer PRIMARY KEY, x float8, title text, n integer);
           CALL solid_fit('few', columns => '{x,title}', metrics => '{"title": "trigram"}')"""
    )
    for row, count in (("", 0), ("(1, NULL, NULL, 1)", 0), ("(2, 1, NULL, 4)", 2), ("(3, 2, 'a', 5)", 6)):
        if row:
            db.execute(f"INSERT INTO few VALUES {row}")
        assert len(joined(db, table="few")) == count
        assert len(joined(db, ", one_to_one => true", "few")) == {0: 0, 2: 2, 6: 3}[count]
        db.execute("CALL solid_duplicates('few', 'groups')")
        assert one(db, "SELECT count(*) FROM groups") == 0
        db.execute("DROP TABLE groups")
    db.execute("""CALL solid_fit('few', columns => '{n}', metrics => '{"n": "apart"}')""")
    assert_same(joined(db, table="few"), by_solid_dist(db, table="few"))
