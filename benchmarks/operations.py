"""What solid_pg costs a database: on other tables' DDL, with many indexed tables, and at each refit.

python -m benchmarks.operations [--tables 200] [--refits 10]
"""

import argparse
import re
import time
from pathlib import Path

import psycopg

from benchmarks.database import Connection, connect

_SETUP = """
CREATE TABLE items (id integer PRIMARY KEY, photo vector(3), price float8, kind text);
INSERT INTO items SELECT n, ARRAY[n, n % 7, 1]::vector, NULLIF(n % 9, 0), 'k' || n % 3 FROM generate_series(1, 30) n;
CALL solid_fit('items'); CALL solid_create_index('items');
CREATE TABLE parent (a integer) PARTITION BY LIST (a); CREATE TYPE mood AS ENUM ('a');
CREATE TABLE other (a integer); CREATE FUNCTION one() RETURNS integer RETURN 1
"""
_DDL = {
    "create and drop a table": "CREATE TABLE t (a integer PRIMARY KEY); DROP TABLE t",
    "create and drop a partition": "CREATE TABLE t PARTITION OF parent DEFAULT; DROP TABLE t",
    "rename a column": "ALTER TABLE other RENAME a TO b; ALTER TABLE other RENAME b TO a",
    "add and drop a check": "ALTER TABLE other ADD CONSTRAINT c CHECK (a > 0); ALTER TABLE other DROP CONSTRAINT c",
    "create and drop a function": "CREATE FUNCTION f() RETURNS integer RETURN 1; DROP FUNCTION f",
    "rename a function": "ALTER FUNCTION one RENAME TO two; ALTER FUNCTION two RENAME TO one",
    "rename an enum label": "ALTER TYPE mood RENAME VALUE 'a' TO 'b'; ALTER TYPE mood RENAME VALUE 'b' TO 'a'",
}
_LOCKS = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()"


def _seconds(db: Connection, statements: str, repeats: int) -> float:
    """The least of several runs. Each statement commits."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        for statement in statements.split(";"):
            db.execute(statement.encode(), prepare=False)
        times.append(time.perf_counter() - start)
    return min(times)


def _megabytes(db: Connection) -> float:
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.findall(r"RssAnon:\s+(\d+)", status)[0]) / 1024


def refits(db: Connection, count: int) -> None:
    with psycopg.connect(db.info.dsn, autocommit=True) as reader:
        sizes = []
        for i in range(2 * count):
            db.execute(f"""CALL solid_fit('items', weights => '{{"price": {2 + i}}}')""".encode())
            reader.execute("SELECT solid_dist(q, q), n.* FROM items q, solid_knn(q, 3) n WHERE q.id = 1", prepare=False)
            reader.execute("UPDATE items SET price = -price WHERE id = 1", prepare=False)
            sizes.append(_megabytes(reader))
    print(f"A connection's growth at each refit of an indexed table: {(sizes[-1] - sizes[-1 - count]) / count:.2f} MB")


def unrelated_ddl(db: Connection) -> None:
    triggers = [name for (name,) in db.execute("SELECT evtname FROM pg_event_trigger")]
    print("\n| DDL on other objects | ms | ms without the event triggers | ratio |\n|---|---|---|---|")
    for name, statements in _DDL.items():
        times = []
        for state in ("DISABLE", "ENABLE ALWAYS"):
            db.execute("; ".join(f"ALTER EVENT TRIGGER {trigger} {state}" for trigger in triggers).encode())
            times.append(1000 * _seconds(db, statements, 100))
        print(f"| {name} | {times[1]:.2f} | {times[0]:.2f} | {times[1] / times[0]:.1f} |")


def drop_everything(db: Connection, tables: int) -> None:
    with db.transaction(force_rollback=True):
        db.execute("DROP TABLE t1 CASCADE")
        print(f"\nLocks to drop one indexed table: {db.execute(_LOCKS).fetchall()[0][0]}")
    try:
        with db.transaction():
            db.execute("DROP SCHEMA public CASCADE")
            print(f"Locks to drop a schema of {tables}: {db.execute(_LOCKS).fetchall()[0][0]}")
    except psycopg.errors.OutOfMemory:
        print(f"Dropping a schema of {tables} runs out of locks")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--refits", type=int, default=10)
    options = parser.parse_args()
    with connect() as db:
        db.execute("SET synchronous_commit = off")
        db.execute(_SETUP)
        for i in range(1, options.tables):
            db.execute(
                f"""CREATE TABLE t{i} (LIKE items INCLUDING ALL); INSERT INTO t{i} TABLE items;
                    CALL solid_import('t{i}', solid_export('items'))""".encode()
            )
        db.execute("ANALYZE")
        idle = _seconds(db, "CALL solid_maintain()", 3)
        print(f"solid_maintain() with nothing to do on {options.tables} indexed tables: {idle:.2f} s")
        for i in range(1, options.tables):
            db.execute(f"ALTER TABLE t{i} OWNER TO pg_database_owner".encode())
        print(f"The same, by a superuser for another owner: {_seconds(db, 'CALL solid_maintain()', 1):.2f} s")
        if options.refits:
            refits(db, options.refits)
        unrelated_ddl(db)
        drop_everything(db, options.tables)


if __name__ == "__main__":
    main()
