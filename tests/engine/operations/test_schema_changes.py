import re

import psycopg
import pytest
from psycopg.errors import DependentObjectsStillExist, FeatureNotSupported, ObjectNotInPrerequisiteState

from tests.engine.small import (
    COLUMNS,
    DISTANCES,
    EMBEDDINGS,
    FIT,
    INDEX,
    NEIGHBOURS,
    TABLE,
    TRAIN,
    acting,
    answers,
    coded,
    create,
    generated,
    refusal,
    rows,
)
from tests.queries import column, notices

KINDS = "SELECT kind FROM solid.status ORDER BY 1"
WRITE = (
    f"INSERT INTO {TABLE} (id) VALUES (61); UPDATE {TABLE} SET id = 62 WHERE id = 61; DELETE FROM {TABLE} WHERE id = 62"
)


@pytest.mark.core
def test_renames_moves_and_new_columns_are_followed(db):
    create(db, FIT, TRAIN, INDEX)
    before = answers(db)
    db.execute('CREATE SCHEMA elsewhere AUTHORIZATION "Owner"')
    with psycopg.connect(db.info.dsn, autocommit=True) as other, acting(other, "Owner"):
        other.execute(
            f"""ALTER TABLE {TABLE} ADD extra int DEFAULT 1, DROP note, ALTER tenant TYPE varchar(20);
                ALTER TABLE {TABLE} RENAME "Price" TO spare; ALTER TABLE {TABLE} RENAME size TO "Price";
                ALTER TABLE {TABLE} RENAME spare TO size; ALTER TABLE {TABLE} RENAME id TO "Key";
                ALTER TABLE {TABLE} RENAME TO goods; ALTER TABLE "Shop".goods SET SCHEMA elsewhere;
                ALTER SCHEMA elsewhere OWNER TO "Owner" """
        )
    db.execute("ALTER SCHEMA elsewhere RENAME TO moved")

    def moved(sql):
        return re.sub(r"\bid\b", '"Key"', sql.replace(TABLE, "moved.goods"))

    assert answers(db, map(moved, (DISTANCES, EMBEDDINGS, NEIGHBOURS))) == before
    assert column(db, "SELECT attribute FROM solid.attributes ORDER BY position") == [
        "photo",
        "size",
        "Price",
        "colour",
    ]
    query = """'{"size": 7.123456, "Price": 2, "photo": [7, 0], "colour": "shade1"}'::jsonb"""
    assert column(db, f'SELECT solid_dist(t, {query}) FROM moved.goods t WHERE "Key" = 7') == [0]
    assert column(db, f'SELECT "Key" FROM solid_knn(NULL::moved.goods, {query}, 1)') == [7]
    assert column(db, "SELECT count(i.size) FROM moved.goods t, solid_impute(t) i") == [60]
    db.execute('INSERT INTO moved.goods ("Key", size) VALUES (61, 1)')
    assert coded(db) == list(range(1, 62))


def test_a_renamed_type_and_a_wide_row_are_followed(db):
    db.execute(
        """CREATE TYPE mood AS ENUM ('low', 'high');
           CREATE TABLE t (id int PRIMARY KEY, m mood, wide vector(400));
           INSERT INTO t SELECT n, (ARRAY['low', 'high'])[1 + n % 2]::mood, array_fill(n, '{400}')
           FROM generate_series(1, 30) n;
           CREATE VIEW v AS SELECT wide FROM t;
           CALL solid_fit('t'); CALL solid_create_index('t'); CALL solid_fit('v')"""
    )
    queries = [
        'SELECT solid_dist(t, \'{"m": "low"}\') FROM t',
        'SELECT n.* FROM solid_knn(NULL::t, \'{"m": "low"}\'::jsonb, 3) n',
        "SELECT solid_dist(a, b) FROM v a, v b",
    ]
    before = answers(db, queries)
    db.execute("ALTER TYPE mood RENAME TO temper; ALTER VIEW v RENAME wide TO broad")
    assert answers(db, queries) == before
    db.execute("INSERT INTO t VALUES (31, 'low')")
    assert coded(db)[-1] == 31


def test_a_breaking_change_is_refused_with_the_way_out(db):
    create(db, FIT, TRAIN, INDEX)
    with acting(db, "Owner"):
        for change in ("size TYPE bigint", "id TYPE bigint", "photo TYPE vector"):
            assert "CALL solid_drop" in refusal(db, f"ALTER TABLE {TABLE} ALTER {change}", FeatureNotSupported)
        for sql in (f"ALTER TABLE {TABLE} DROP size", f"DROP TABLE {TABLE}"):
            assert "CALL solid_drop" in refusal(db, sql, DependentObjectsStillExist)
        unkey = f'ALTER TABLE {TABLE} DROP CONSTRAINT "Items_pkey"'
        for sql in (unkey, f"{unkey}, ADD PRIMARY KEY (id, tenant)"):
            assert f"CALL solid_drop_index('{TABLE}')" in refusal(db, sql, DependentObjectsStillExist)
        db.execute(f"{unkey}, ADD PRIMARY KEY (id)")
        before = answers(db)
        db.execute(
            f"""DO $$ DECLARE kept jsonb := solid_export('{TABLE}'); BEGIN
                    CALL solid_drop('{TABLE}');
                    ALTER TABLE {TABLE} ALTER size TYPE bigint, ALTER id TYPE bigint;
                    CALL solid_import('{TABLE}', kept);
                END $$"""
        )
        assert answers(db) == before


def test_a_refit_frees_the_columns_that_it_leaves_out(db):
    create(db, FIT, INDEX, FIT.replace("size,", ""), f"ALTER TABLE {TABLE} DROP size", WRITE)
    assert column(db, NEIGHBOURS)[0] == 2


def test_a_cascade_drops_only_the_parts_that_it_breaks(db):
    other = f"CALL solid_train_aann('{TABLE}', 'other', columns => '{{photo,Price}}', method => 'paper')"
    create(db, FIT, TRAIN, other, INDEX)
    embed = EMBEDDINGS.replace("(t)", "(t, 'other')")
    before, heard = column(db, embed), notices(db)
    with acting(db, "Owner"):
        db.execute(f"ALTER TABLE {TABLE} DROP size CASCADE")
        assert f"dropped the index of {TABLE} too, because it used what was dropped" in heard
        assert column(db, KINDS) == ["network"]
        assert column(db, embed) == before
        assert "CALL solid_fit" in refusal(db, DISTANCES, ObjectNotInPrerequisiteState)
        db.execute(WRITE)
        db.execute(f"ALTER TABLE {TABLE} DROP photo CASCADE")
    assert generated(db) == []


def test_dropping_a_metric_drops_its_model(db):
    create(
        db,
        'CREATE FUNCTION "Shop".gap(a int, b int) RETURNS int IMMUTABLE RETURN abs(a - b)',
        FIT.replace("')", """', metrics => '{"size": "\\"Shop\\".gap"}')"""),
        INDEX,
        'DROP FUNCTION "Shop".gap CASCADE',
        WRITE,
    )
    assert generated(db) == column(db, KINDS) == []


def test_every_way_of_dropping_leaves_nothing(db):
    create(db, FIT, FIT, TRAIN, INDEX)
    assert generated(db)
    for sql, table_stays in {
        f"CALL solid_drop('{TABLE}')": True,
        f"DROP TABLE {TABLE} CASCADE": False,
        'DROP SCHEMA "Shop" CASCADE': False,
        'DROP OWNED BY "Owner" CASCADE': False,
        f"RESET ROLE; SET session_replication_role = replica; DROP TABLE {TABLE} CASCADE": False,
        "RESET ROLE; DROP EXTENSION solid_pg CASCADE": True,
    }.items():
        with db.transaction(force_rollback=True):
            db.execute(f'SET LOCAL ROLE "Owner"; {sql}; RESET ROLE')
            assert generated(db) == [], sql
            if "EXTENSION" in sql:
                assert column(db, "SELECT to_regnamespace('solid')") == [None]
            else:
                assert column(db, "SELECT prefix FROM solid._parts") == []
            if table_stays:
                db.execute(f"{WRITE}; TRUNCATE {TABLE}")


def test_the_index_follows_partitions(db):
    first = f'PARTITION BY RANGE (id); CREATE TABLE "Shop".a PARTITION OF {TABLE} FOR VALUES FROM (0) TO (100)'
    create(db, FIT, INDEX, layout=first)
    a, b, c = list(range(1, 61)), [100, 101], [200, 201]
    attach = f'ALTER TABLE {TABLE} ATTACH PARTITION "Shop".b FOR VALUES FROM (100) TO (200)'
    detach = f'ALTER TABLE {TABLE} DETACH PARTITION "Shop".b'
    with acting(db, "Owner"):
        db.execute(f'CREATE TABLE "Shop".b ({COLUMNS}); INSERT INTO "Shop".b {rows(100, 101)}; {attach}')
        assert coded(db) == a + b
        db.execute(f'CREATE TABLE "Shop".c PARTITION OF {TABLE} DEFAULT; INSERT INTO "Shop".c {rows(200, 201)}')
        assert coded(db) == a + b + c
        assert column(db, NEIGHBOURS.replace("= 2", "= 100"))[:2] == b
        db.execute('DROP TABLE "Shop".c')
        assert coded(db) == a + b
        db.execute(f"{detach} CONCURRENTLY")
        db.execute('UPDATE "Shop".b SET id = id + 10')
        assert coded(db) == a
        db.execute(f'ALTER TABLE {TABLE} RENAME size TO bulk; ALTER TABLE "Shop".b RENAME size TO bulk; {attach}')
        assert coded(db) == [*a, 110, 111]
        assert column(db, "SELECT health FROM solid.status WHERE kind = 'index'") == ["ok"]

        db.execute(f"ALTER TABLE {TABLE} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        db.execute(f'{detach}; CREATE TABLE "Shop".c PARTITION OF {TABLE} DEFAULT')
        assert "lift FORCE ROW LEVEL SECURITY" in refusal(db, attach)
        db.execute(f"ALTER TABLE {TABLE} NO FORCE ROW LEVEL SECURITY; {attach}")
        db.execute(f"DROP TABLE {TABLE} CASCADE")
    assert generated(db) == []
