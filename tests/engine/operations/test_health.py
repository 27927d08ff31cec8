"""Health is judged from the table itself, and maintenance mends just what is wrong."""

import psycopg
import pytest

from tests.engine.stocked import COLUMNS, insert, mismatches, stock
from tests.queries import column, notices, one

HEALTH = "SELECT health FROM solid.status WHERE relation = 'items'::regclass ORDER BY kind"
PREFIXES = "SELECT prefix FROM solid._usable WHERE relation = 'items'::regclass ORDER BY kind"
INDEXED = "CALL solid_fit('items'); CALL solid_create_index('items')"


def test_lost_counters_change_nothing(db):
    stock(db)
    db.execute("CALL solid_fit('items')")
    db.execute("UPDATE items SET price = price")
    assert column(db, HEALTH) == ["ok"]
    for change in (insert(61, 80), "UPDATE items SET price = 9 * price", "UPDATE items SET kind = NULL WHERE id < 40"):
        db.execute(f"{change}; SELECT pg_stat_force_next_flush()")
        db.execute("SELECT pg_stat_reset()")
        assert column(db, HEALTH) == ["stale"], change
        db.execute("CALL solid_maintain()")
        assert column(db, HEALTH) == ["ok"]


@pytest.mark.core
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("numeric", "n * 1e400 ^ (n = 1)::integer"),
        ("date", "date '2020-01-01' + n"),
        ("interval", "n * interval '1 hour'"),
        ("vector(2)", "ARRAY[n, 1]"),
        ("float8[]", "ARRAY[n, 1]"),
        ("text", "n / 25"),
        ("boolean", "n > 40"),
    ],
)
def test_drift_is_seen_in_each_type(db, kind, value):
    rows = f"INSERT INTO items SELECT ({value})::{kind} FROM generate_series({{}}) n"
    db.execute(f"CREATE TABLE items (x {kind}); {rows.format('1, 50')}; CALL solid_fit('items', '{{x}}')")
    db.execute(f"TRUNCATE items; {rows.format('50, 1, -1')}")
    assert one(db, "SELECT drift FROM solid.status") == 0
    db.execute(f"TRUNCATE items; {rows.format('51, 100')}")
    assert column(db, HEALTH) == ["stale"]


def test_a_large_table_is_sampled_and_its_index_is_still_checked_row_by_row(db):
    db.execute(f"CREATE TABLE items ({COLUMNS}, pad text STORAGE PLAIN DEFAULT repeat('.', 5000), PRIMARY KEY (id))")
    db.execute(f"{insert(1, 1500)}; CALL solid_fit('items', '{{price}}'); CALL solid_create_index('items', 50)")
    assert one(db, "SELECT bool_and(large) FROM solid._states")
    assert column(db, "SELECT table_rows FROM solid._parts") == pytest.approx([1500] * 2, rel=0.1)
    side = one(db, "SELECT side_table::text FROM solid.indexes")
    db.execute(f"UPDATE {side} SET digest = 0 WHERE key0 = 1")
    db.execute("CALL solid_maintain()")
    assert mismatches(db) == []
    db.execute(f"DELETE FROM {side} WHERE key0 = 1")
    assert column(db, HEALTH) == ["differs from the table", "ok"]


def test_maintenance_repairs_an_index_without_learning_anew(db):
    stock(db)
    db.execute(INDEXED)
    side, before = one(db, "SELECT side_table::text FROM solid.indexes"), column(db, PREFIXES)
    for damage in (
        f"DELETE FROM {side} WHERE key0 = 3",
        f"UPDATE {side} SET digest = 1 WHERE key0 = 4",
        f"UPDATE {side} SET key0 = 900 WHERE key0 = 5",
        f"INSERT INTO {side} SELECT * FROM {side} WHERE key0 = 6",
    ):
        db.execute(damage)
        assert column(db, HEALTH) == ["differs from the table", "ok"]
        db.execute("CALL solid_maintain()")
        assert (column(db, HEALTH), mismatches(db), column(db, PREFIXES)) == (["ok", "ok"], [], before)


@pytest.mark.core
def test_a_truncated_partition_leaves_no_sketches(db):
    db.execute(
        f"""CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
            CREATE TABLE old PARTITION OF items FOR VALUES FROM (0) TO (6);
            CREATE TABLE recent PARTITION OF items FOR VALUES FROM (6) TO (100);
            {insert(1, 60)}; {INDEXED};
            CREATE TABLE new PARTITION OF items DEFAULT; {insert(100, 102)}"""
    )
    db.execute("TRUNCATE old, new")
    assert (mismatches(db), column(db, HEALTH)) == ([], ["ok", "ok"])
    db.execute("TRUNCATE items; ALTER TABLE items DETACH PARTITION old")
    triggered = "SELECT tgrelid::regclass::text FROM pg_trigger WHERE tgname = '_solid_pg_truncated' ORDER BY 1"
    assert column(db, triggered) == ["new", "recent"]
    db.execute("CALL solid_drop_index('items')")
    assert column(db, triggered) == []


def test_truncating_a_partition_does_not_wait_for_another(db):
    db.execute(
        f"""CREATE DOMAIN number AS integer;
            CREATE TABLE items ({COLUMNS.replace("integer", "number")}, PRIMARY KEY (id)) PARTITION BY HASH (id);
            CREATE TABLE even PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE odd PARTITION OF items FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            {insert(1, 30)}; {INDEXED}; SET lock_timeout = '5s'"""
    )
    with psycopg.connect(db.info.dsn) as other:
        other.execute("LOCK TABLE odd")
        db.execute("TRUNCATE even")
    assert mismatches(db) == []


def test_an_empty_table_is_learnt_once_it_has_rows_and_not_forgotten_when_emptied(db):
    db.execute(f"CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id)); CALL solid_fit('items', '{{photo,price,kind}}')")
    db.execute(f"CALL solid_create_index('items'); CALL solid_train_aann('items', method => 'paper'); {insert(1, 1)}")
    assert column(db, HEALTH) == ["ok"] * 3
    db.execute(insert(2, 40))
    assert column(db, HEALTH) == ["stale"] * 3
    db.execute("CALL solid_maintain()")
    assert column(db, "SELECT settings -> 'rows_used' FROM solid._parts") == [40] * 3
    assert one(db, "SELECT count(DISTINCT attributes) FROM solid._parts WHERE kind <> 'network'") == 1
    before = column(db, PREFIXES)
    db.execute("TRUNCATE items")
    db.execute("CALL solid_maintain(force => true)")
    assert (column(db, HEALTH), column(db, PREFIXES)) == (["ok"] * 3, before)


def test_imported_parts_are_never_refitted_unless_they_came_from_the_same_table(db):
    stock(db)
    db.execute(f"CREATE TABLE sample (LIKE items INCLUDING ALL); {insert(1, 30, 'sample')}")
    db.execute(INDEXED.replace("items", "sample") + "; CALL solid_import('items', solid_export('sample'))")
    for table in ("items", "sample"):
        db.execute(f"CALL solid_import('{table}', solid_export('{table}')); {insert(61, 99, table)}")
    health = "SELECT DISTINCT relation::text, imported, health FROM solid.status ORDER BY 1"
    assert db.execute(health).fetchall() == [("items", True, "ok"), ("sample", False, "stale")]
    before, heard = column(db, PREFIXES), notices(db)
    db.execute("CALL solid_drop('sample'); ALTER TABLE items DISABLE TRIGGER USER; DELETE FROM items WHERE id = 1")
    db.execute("CALL solid_maintain(force => true)")
    assert (column(db, PREFIXES), mismatches(db)) == (before, [])
    assert "items: keeping the model, which was imported" in heard
    db.execute("CALL solid_fit('items')")
    assert db.execute(health).fetchall() == [("items", False, "ok")]
