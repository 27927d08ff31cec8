"""Names that generated code holds as text are followed, and no answer changes."""

import psycopg
import pytest

from tests.engine.stocked import answers, check_follows_writes, equip, mismatches, stock
from tests.queries import column, one


@pytest.mark.core
def test_a_renamed_enum_label(db):
    db.execute(
        """CREATE TYPE mood AS ENUM ('low', 'mid', 'high');
           CREATE TABLE t (id int PRIMARY KEY, plain mood, ranked mood, x float8);
           INSERT INTO t SELECT n, CASE WHEN n % 4 > 0 THEN m END, CASE WHEN n % 5 > 0 THEN m END, n % 3 + sin(n) / 9
           FROM generate_series(1, 40) n, LATERAL (SELECT (enum_range(NULL::mood))[1 + n % 3]) e(m);
           CALL solid_fit('t', metrics => '{"ranked": ["low", "mid", "high"]}');
           CALL solid_train_aann('t'); CALL solid_create_index('t')"""
    )

    def found(label):
        query = f"""'{{"plain": "{label}", "ranked": "{label}", "x": 0.5}}'::jsonb"""
        rows = f"SELECT solid_dist(t, {query}), solid_embed(t)::text, (solid_impute(t)).plain = '{label}' FROM t"
        return db.execute(rows).fetchall(), db.execute(f"SELECT * FROM solid_knn(NULL::t, {query}, 9)").fetchall()

    before = found("low")
    db.execute("ALTER TYPE mood ADD VALUE 'none' BEFORE 'low'")
    db.execute("ALTER TYPE mood RENAME VALUE 'low' TO 'café'")
    assert found("café") == before
    db.execute("INSERT INTO t VALUES (41, 'café', 'café', 0); DELETE FROM t WHERE id = 3")
    assert mismatches(db, "t") == []
    assert column(db, "SELECT DISTINCT health FROM solid.status") == ["ok"]
    assert one(db, "SELECT parameter FROM solid.attributes WHERE attribute = 'ranked'") == ["café", "mid", "high"]


def test_a_renamed_label_in_a_set(db):
    db.execute(
        """CREATE TYPE tag AS ENUM ('a', 'b', 'c'); CREATE TABLE t (id int PRIMARY KEY, tags tag[], x int);
           INSERT INTO t SELECT n, (enum_range(NULL::tag))[1 + n % 2:1 + n % 3 + n % 2], n
           FROM generate_series(1, 30) n;
           CALL solid_fit('t', metrics => '{"tags": "jaccard"}'); CALL solid_create_index('t');
           ALTER TYPE tag RENAME VALUE 'a' TO 'z'"""
    )
    assert mismatches(db, "t") == []
    assert one(db, """SELECT distance FROM solid_knn(NULL::t, '{"tags": ["z"]}'::jsonb, 1)""") == 0


def test_a_renamed_or_moved_metric(db):
    stock(db)
    db.execute(
        """CREATE SCHEMA a; CREATE FUNCTION gap(a float8, b float8) RETURNS float8 IMMUTABLE RETURN abs(a - b);
           CALL solid_fit('items', metrics => '{"price": "gap"}')"""
    )
    for change, name in {
        'ALTER FUNCTION gap RENAME TO "Gap"': 'public."Gap"',
        'ALTER ROUTINE "Gap" SET SCHEMA a': 'a."Gap"',
        "ALTER SCHEMA a RENAME TO b": 'b."Gap"',
    }.items():
        db.execute(change)
        assert one(db, "SELECT metric FROM solid.attributes WHERE attribute = 'price'") == name
    prefix = one(db, "SELECT prefix FROM solid._usable")
    db.execute("CALL solid_maintain(force => true)")
    assert one(db, "SELECT prefix FROM solid._usable") != prefix


def test_a_renamed_schema_of_pgvector(bare_db):
    db = bare_db
    db.execute("CREATE SCHEMA a; ALTER EXTENSION vector SET SCHEMA a; SET search_path = public, a, b")
    stock(db)
    equip(db)
    before = answers(db)
    db.execute("ALTER SCHEMA a RENAME TO b")
    with psycopg.connect(db.info.dsn, autocommit=True, options="-c search_path=public,b") as fresh:
        assert answers(fresh) == before
        check_follows_writes(fresh)
