"""Cancels, crashes, rollbacks, threads, memory and limits."""

import os
from pathlib import Path

import psycopg
import pytest

from solid_pg.engine import limits
from tests.engine.stocked import QUERY, answers, check_follows_writes, equip, mismatches, paused, stock
from tests.queries import one

REFIT = """CALL solid_fit('items', weights => '{"price": 9}')"""
RETRAIN = "CALL solid_train_aann('items', dims => 1)"
OBJECTS = """SELECT ARRAY(SELECT proname FROM pg_proc WHERE pronamespace = 'solid'::regnamespace UNION ALL
                          SELECT relname FROM pg_class WHERE relnamespace = 'solid'::regnamespace ORDER BY 1)"""


@pytest.fixture
def items(db):
    stock(db)
    equip(db)
    return db


def test_a_cancel_is_seen_inside_each_procedures_python_work(items):
    """The backend cancels itself from the first progress report, so no clock is involved."""
    db = items
    before = answers(db), one(db, OBJECTS)
    db.execute(
        """DO LANGUAGE plpython3u $$
import os, signal
from solid_pg.engine.db.plpy_database import PlpyDatabase
tick = PlpyDatabase.tick
def cancelled(self, progress):
    os.kill(os.getpid(), signal.SIGINT)
    tick(self, progress)
    raise AssertionError("the work went on")
PlpyDatabase.tick = cancelled
$$"""
    )
    for statement in (
        REFIT,
        RETRAIN,
        "CALL solid_create_index('items')",
        "CALL solid_maintain(force => true)",
        "CALL solid_import('items', solid_export('items'))",
        "SELECT * FROM solid_cordis('items')",
        "SELECT * FROM solid_evaluate('items')",
    ):
        with pytest.raises(psycopg.errors.QueryCanceled):
            db.execute(statement)
    assert (answers(db), one(db, OBJECTS)) == before


@pytest.mark.core
def test_statement_timeout_stops_training_and_changes_nothing(db):
    stock(db, 300)
    db.execute("CALL solid_fit('items'); SET statement_timeout = '100ms'")
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        db.execute("CALL solid_train_aann('items', hidden => 1024)")
    db.execute("RESET statement_timeout")
    assert one(db, "SELECT count(*) FROM solid.networks") == 0
    assert one(db, "SELECT solid_dist(t, t) FROM items t WHERE id = 1") == 0


def test_numpy_has_one_thread_unless_told_otherwise(db):
    stock(db, 5)
    db.execute(
        """CREATE FUNCTION threads(a text, b text) RETURNS float8 IMMUTABLE LANGUAGE plpython3u AS $$
import threadpoolctl
GD["threads"] = max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())
return float(a != b)
$$;
CREATE FUNCTION threads_seen() RETURNS integer LANGUAGE plpython3u AS 'return GD["threads"]'"""
    )
    for setting, expected in (("", 1), ("2", min(2, os.cpu_count())), ("", 1)):
        db.execute(f"SET solid.threads = '{setting}'")
        db.execute("""CALL solid_fit('items', metrics => '{"kind": "threads"}')""")
        assert one(db, "SELECT threads_seen()") == expected


def test_a_crash_leaves_the_old_model_or_the_new_one(new_server):
    server = new_server(synchronous_commit="on")
    server.start()
    with server.connect() as db:
        stock(db)
        equip(db)
        before = answers(db), one(db, OBJECTS)
    # With the model's functions half written, and with the model stored and the index half swapped.
    for tag in ("COMMENT", "CREATE TRIGGER"):
        db, runner = server.connect(), server.connect()
        with paused(db, runner, REFIT, tag) as refit:
            server.stop("immediate")
            db.close()
        assert isinstance(refit.exception(), psycopg.OperationalError)
        runner.close()
        server.start()
        with server.connect() as db:
            db.execute("DROP FUNCTION pause CASCADE")
            assert (answers(db), one(db, OBJECTS)) == before
    with server.connect() as db:
        db.execute(REFIT)
        db.execute("UPDATE items SET price = 9 * price")
        after = answers(db)
    server.stop("immediate")
    server.start()
    with server.connect() as db:
        assert answers(db) == after != before[0]
        assert one(db, "SELECT weight FROM solid.attributes WHERE attribute = 'price'") == 9
        assert one(db, "SELECT array_agg(health) FROM solid.status") == ["stale"] * 3
        check_follows_writes(db)


@pytest.mark.core
def test_no_backend_answers_from_a_rolled_back_or_replaced_model(items, dsn):
    db = items
    with psycopg.connect(dsn, autocommit=True, prepare_threshold=0) as other:
        old = answers(db)
        with db.transaction(force_rollback=True):
            db.execute(f"{REFIT}; {RETRAIN}")
            new = answers(db)
        assert all(now != then for now, then in zip(new, old, strict=True))
        assert answers(db) == answers(other) == old
        db.execute(f"{REFIT}; {RETRAIN}")
        assert answers(db) == answers(other) == new
        check_follows_writes(other)
        db.execute("CALL solid_drop('items')")
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState):
            answers(other)


def private_kilobytes(db):
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(status.partition("RssAnon:")[2].split()[0])


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads the backend's memory from /proc")
def test_memory_stays_flat_over_100000_calls(items):
    db = items

    def work(rounds):
        for _ in range(rounds):
            rows = "FROM items t, generate_series(1, {}) i WHERE t.id + i > 0"
            db.execute(f"SELECT sum(solid_dist(t, {QUERY})) {rows.format(150)}")
            db.execute(f"SELECT count(solid_embed(t)) {rows.format(12)}")
            db.execute(f"SELECT count(solid_impute(t)) {rows.format(2)}")
            db.execute("SELECT count(*) FROM items q, solid_knn(q, 3), solid_range(q, 0.1, exact => true)")
            db.execute("UPDATE items SET price = price + 1")

    work(2)
    before = private_kilobytes(db)
    work(10)
    assert private_kilobytes(db) - before < 1_000
    assert mismatches(db) == []


def test_past_a_limit_is_refused(items):
    db = items
    columns = ", ".join(f"i + {n} AS c{n}" for n in range(limits.ATTRIBUTES + 1))
    db.execute(f"CREATE TABLE many AS SELECT {columns} FROM generate_series(1, 3) i")
    db.execute(f"CREATE TABLE wide AS SELECT array_fill(i, '{{{limits.DIMENSIONS + 1}}}') FROM generate_series(1, 3) i")
    for statement, limit in {
        "CALL solid_fit('many')": limits.ATTRIBUTES,
        "CALL solid_fit('wide')": limits.DIMENSIONS,
        "CALL solid_fit('items', sample_rows => {})": limits.FIT_ROWS,
        "CALL solid_train_aann('items', sample_rows => {})": limits.MOST_TRAINING_ROWS,
        "CALL solid_train_aann('items', dims => {})": limits.EMBEDDING_DIMS,
        "CALL solid_train_aann('items', hidden => {})": limits.HIDDEN,
        "CALL solid_create_index('items', sample_rows => {})": limits.MOST_TRAINING_ROWS,
        "SELECT FROM items q, solid_knn(q, {})": limits.NEIGHBOURS,
        "SELECT FROM items q, solid_knn(q, 1, candidates => {})": limits.NEIGHBOURS,
    }.items():
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match=f"is {limit + 1}, but the limit is {limit}"):
            db.execute(statement.format(limit + 1))
