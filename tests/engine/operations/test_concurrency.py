"""Builds and refits beside other sessions' writes and searches."""

import re
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.engine.stocked import COLUMNS, insert, mismatches, neighbours, paused, stock, wait_until
from tests.queries import one

BUILD = "CALL solid_create_index('items')"
SIDE_TABLES = "SELECT count(*) FROM pg_tables WHERE schemaname = 'solid' AND tablename LIKE '%sketches'"


@pytest.fixture
def other(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def builder(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


@pytest.fixture
def fitted(db):
    """A statement that has to wait for a lock fails on this connection."""
    stock(db)
    db.execute("CALL solid_fit('items'); SET lock_timeout = '20s'")
    return db


@pytest.mark.core
@pytest.mark.parametrize("rebuild", [False, True])
def test_a_build_loses_no_write(fitted, other, builder, rebuild):
    db = fitted
    if rebuild:
        db.execute(BUILD)
    other.execute("BEGIN; SAVEPOINT early; UPDATE items SET price = -50 WHERE id = 30; RELEASE early")
    with paused(db, builder, BUILD, "CREATE INDEX") as build:
        other.execute("COMMIT")
        db.execute(insert(61, 300))
        db.execute("UPDATE items SET photo = '[9,9,9]' WHERE id = 4; UPDATE items SET id = -5 WHERE id = 5")
        db.execute("DELETE FROM items WHERE id IN (6, 61)")
    build.result()
    assert mismatches(db) == []


def test_an_open_write_delays_the_swap_but_not_other_writers(fitted, other, builder):
    db = fitted
    other.execute("BEGIN; UPDATE items SET price = -50 WHERE id = 30")
    with ThreadPoolExecutor(1) as pool:
        build = pool.submit(builder.execute, BUILD)
        try:
            wait_until(db, "SELECT count(*) FROM pg_locks WHERE relation = 'items'::regclass AND NOT granted")
            db.execute(insert(61, 62))
            assert not build.done()
            other.execute("DELETE FROM items WHERE id = 3")
        finally:
            other.execute("COMMIT")
    build.result()
    assert mismatches(db) == []


def test_the_swap_honours_lock_timeout(fitted, other):
    other.execute("BEGIN; DELETE FROM items WHERE id = 3")
    fitted.execute("SET lock_timeout = '10ms'")
    with pytest.raises(psycopg.errors.LockNotAvailable):
        fitted.execute(BUILD)
    assert one(fitted, SIDE_TABLES) == 0


def test_a_build_catches_up_with_each_write_once(fitted, builder):
    notices = []
    builder.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    with paused(fitted, builder, BUILD, "CREATE INDEX") as build:
        fitted.execute(insert(61, 300))
    build.result()
    assert "items: caught up with 240 rows, and with 0 while writers waited" in notices


def test_a_build_takes_in_a_partition_attached_meanwhile(db, builder):
    db.execute(
        f"""CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
            CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (100);
            CREATE TABLE high (LIKE items INCLUDING ALL);
            {insert(1, 60)}; {insert(100, 110, "high")}"""
    )
    db.execute("CALL solid_fit('items')")
    with paused(db, builder, BUILD, "CREATE INDEX") as build:
        db.execute("ALTER TABLE items ATTACH PARTITION high FOR VALUES FROM (100) TO (200)")
    build.result()
    assert mismatches(db) == []


@pytest.mark.core
def test_searches_see_the_old_index_until_the_new_one_commits(fitted, builder):
    db = fitted
    db.execute(BUILD)
    old = neighbours(db)
    with builder.transaction():
        builder.execute("""CALL solid_fit('items', weights => '{"price": 9}')""")
        assert neighbours(db) == old
    assert neighbours(db) == neighbours(builder) != old
    assert one(db, SIDE_TABLES) == 1


def test_a_rebuild_neither_waits_for_a_reader_nor_disturbs_it(fitted, other):
    db = fitted
    db.execute(BUILD)
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    old = neighbours(other)
    db.execute("DELETE FROM items WHERE id = %s", [old[0][0]])
    db.execute(BUILD)
    assert neighbours(other) == old
    other.execute("COMMIT")
    assert old[0][0] not in dict(neighbours(other))
    db.execute("CALL solid_maintain()")
    assert one(db, SIDE_TABLES) == 1


def test_a_snapshot_from_before_a_rebuild_can_search_but_must_retry_writes(fitted, other):
    db = fitted
    db.execute(BUILD)
    old = neighbours(db, ", exact => true")
    other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1")
    db.execute(BUILD)
    assert neighbours(other) == old
    for write in (insert(61, 61), "DELETE FROM items WHERE id = 3"):
        with pytest.raises(psycopg.errors.SerializationFailure), other.transaction():
            other.execute(write)


WRITE = r"""\set id random(1, 150)
\set x random(0, 100)
BEGIN;
INSERT INTO items VALUES (:id, NULL, :x, 'k1') ON CONFLICT (id) DO UPDATE SET price = excluded.price;
UPDATE items SET photo = ARRAY[:x / 100.0, 0.5, 0.5]::vector WHERE id = :id;
SELECT 1 / (min(n.distance) = 0)::integer FROM items q, solid_knn(q, 3) n WHERE q.id = :id;
DELETE FROM items WHERE id = :id AND id > 60 AND :x < 50;
COMMIT;
"""
SEARCH = r"""\set id random(1, 60)
SELECT 1 / (count(*) = 5)::integer FROM items q, solid_knn(q, 5) n WHERE q.id = :id;
SELECT t.id FROM items t, items q WHERE q.id = :id ORDER BY solid_dist(t, q) LIMIT 5;
"""
# pgbench has no way to end a run on a condition, so each client fails with this script's error once the flag is up.
FINISH = r"""SELECT CASE WHEN finished THEN current_setting('run.finished') END FROM flag;
\sleep 40 ms
"""


def test_eight_clients_beside_vacuum_a_refit_and_a_rebuild(server, fitted, other):
    db = fitted
    db.execute(f"{BUILD}; CREATE TABLE flag AS SELECT false AS finished")
    scripts = []
    for name, script in (("write", WRITE), ("search", SEARCH)):
        path = server.directory / f"{name}.sql"
        path.write_text(script + FINISH)
        path.chmod(0o644)
        scripts.append(f"--file={path}")
    options = ["--no-vacuum", "--client=8", "--time=300", "--protocol=prepared", "--random-seed=1", *scripts]

    def vacuum():
        while not run.done():
            other.execute("VACUUM")
            other.execute("SELECT pg_sleep(0.5)")

    with ThreadPoolExecutor(2) as pool:
        run = pool.submit(server.run, "pgbench", *options, db.info.dbname, check=False)
        vacuuming = pool.submit(vacuum)
        try:
            wait_until(db, "SELECT count(*) > 70 FROM items")
            db.execute("""CALL solid_fit('items', weights => '{"price": 2}')""")
            db.execute(BUILD)
            db.execute("SELECT pg_sleep(0.5)")
        finally:
            db.execute("UPDATE flag SET finished = true")
    vacuuming.result()
    errors = re.findall(r"ERROR: +(.*)", run.result().stderr)
    assert errors == ['unrecognized configuration parameter "run.finished"'] * 8
    assert "number of failed transactions: 0 " in run.result().stdout
    assert mismatches(db) == []
