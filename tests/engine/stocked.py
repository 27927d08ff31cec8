"""A small table with gaps, and the checks that the tests of backups, faults and replicas share."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.queries import column, one

COLUMNS = "id integer, photo vector(3), price float8, kind text"
QUERY = """'{"photo": [0.5, 0.25, 0.5], "kind": "k1"}'::jsonb"""


def insert(first, last, table="items"):
    """The same rows for the same ids, in any database."""
    return f"""INSERT INTO {table}
        SELECT i, CASE WHEN i % 4 > 0 THEN ARRAY[x, x * x, abs(sin(i * 7))]::vector END,
               CASE WHEN i % 5 > 0 THEN 100 * x + 9 * cos(i) END, CASE WHEN i % 7 > 0 THEN 'k' || (2 * x)::integer END
        FROM generate_series({first}, {last}) i, abs(sin(i)) x"""


def stock(db, rows=60):
    db.execute("CREATE EXTENSION IF NOT EXISTS solid_pg CASCADE")
    db.execute(f"CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id))")
    db.execute(insert(1, rows))


def equip(db):
    db.execute("CALL solid_fit('items'); CALL solid_train_aann('items'); CALL solid_create_index('items')")


def neighbours(db, options=""):
    return db.execute(f"SELECT * FROM solid_knn(NULL::items, {QUERY}, 5{options}) ORDER BY distance, id").fetchall()


def answers(db):
    """Distances, embeddings, fills and neighbours."""
    rows = f"""SELECT t.id, solid_dist(t, q), solid_dist(t, {QUERY}), solid_embed(t)::text, solid_impute(t)::text
               FROM items t, items q WHERE q.id = 7 AND t.id <= 20 ORDER BY t.id"""
    return db.execute(rows).fetchall(), neighbours(db)


def mismatches(db, table="items"):
    """The keys whose sketch is absent, doubled, left over, or not that of the row as it is now."""
    side = one(db, "SELECT side_table::text FROM solid.indexes WHERE relation = %s::regclass", table)
    prefix = side.removesuffix("_sketches")
    parts = column(
        db, "SELECT attname FROM pg_attribute WHERE attrelid = %s::regclass AND attname ~ '^(numb|vec|lab)'", side
    )
    assert parts
    alike = "".join(f" AND s.{part} <-> e.{part} < 1e-3 * (1 + vector_norm(e.{part}))" for part in parts)
    return column(
        db,
        f"""SELECT COALESCE(id, key0) FROM ({table} t CROSS JOIN {prefix}_encode({prefix}_read(t)) e)
            FULL JOIN (SELECT * FROM {side} WHERE digest IS NOT NULL) s ON key0 = id GROUP BY 1
            HAVING count(*) > 1 OR bool_and(s.digest = {prefix}_digest({prefix}_read(t)){alike}) IS NOT TRUE
            ORDER BY 1""",
    )


def check_follows_writes(db):
    db.execute("INSERT INTO items VALUES (1000, '[0.5,0.25,0.5]', NULL, 'k1')")
    db.execute("UPDATE items SET price = 3, id = -id WHERE id = 1")
    db.execute("DELETE FROM items WHERE id = 2")
    assert neighbours(db)[0] == (1000, 0)
    assert mismatches(db) == []


def wait_until(db, query, *parameters):
    deadline = time.monotonic() + 120
    while not one(db, query, *parameters):
        assert time.monotonic() < deadline, query
        time.sleep(0.02)


@contextmanager
def paused(db, runner, statement, tag):
    """Run `statement` on `runner`, and hold it after its first command with this tag. Yields its future."""
    db.execute(
        f"""CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
                PERFORM pg_advisory_xact_lock(1) WHERE pg_backend_pid() = {runner.info.backend_pid};
            END $$;
            CREATE EVENT TRIGGER pause ON ddl_command_end WHEN TAG IN ('{tag}') EXECUTE FUNCTION pause();
            SELECT pg_advisory_lock(1)"""
    )
    waiting = "SELECT count(*) FROM pg_locks WHERE pid = %s AND locktype = 'advisory' AND NOT granted"
    pid = runner.info.backend_pid
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(runner.execute, statement)
        try:
            wait_until(db, waiting, pid)
            yield future
        finally:
            if not db.closed:
                db.execute("SELECT pg_advisory_unlock(1)")
