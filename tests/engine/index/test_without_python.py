"""Searches and writes need only SQL."""

import psycopg
import pytest
from psycopg import errors

from solid_pg.client import Table
from tests.engine.stocked import COLUMNS, QUERY, check_follows_writes, insert, neighbours, stock
from tests.queries import column, one


@pytest.mark.core
def test_a_search_and_a_write_load_no_python(db, dsn):
    stock(db)
    db.execute("CALL solid_fit('items'); CALL solid_create_index('items')")
    with psycopg.connect(dsn, autocommit=True) as fresh:
        assert neighbours(fresh, ", filter => 'id > 0'") == neighbours(db)
        check_follows_writes(fresh)
        assert one(fresh, "SELECT pg_read_file('/proc/self/maps') !~ 'plpython'")


def test_a_clients_index_follows_renames_partitions_and_forced_policies(bare_db):
    db = bare_db
    db.execute("CREATE ROLE lodger; GRANT CREATE ON SCHEMA public TO lodger; SET ROLE lodger")
    try:
        db.execute(
            f"""CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
                CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (100); {insert(1, 60)}"""
        )
        items = Table(db, "items")
        items.fit()
        items.create_index()
        everything = f"SELECT n.id FROM solid_knn(NULL::items, {QUERY}, 999, filter => %s) n(id) ORDER BY 1"
        db.execute(
            f"""ALTER TABLE items RENAME price TO cost; ALTER TABLE items RENAME id TO key;
                CREATE TABLE high PARTITION OF items FOR VALUES FROM (100) TO (200); {insert(100, 101)}; TRUNCATE low"""
        )
        assert column(db, everything, None) == column(db, everything, "key > 0") == [100, 101]

        db.execute(f"CREATE TABLE late (LIKE items); {insert(200, 201, 'late')}")
        db.execute("ALTER TABLE items ATTACH PARTITION late DEFAULT")
        with pytest.raises(errors.ObjectNotInPrerequisiteState, match="late had when it was attached"):
            column(db, everything, None)
        Table(db, "items").create_index()
        assert column(db, everything, None) == [100, 101, 200, 201]

        db.execute("ALTER TABLE items ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
        db.execute("CREATE POLICY odd ON items USING (key % 2 = 1)")
        assert column(db, everything, None) == [101, 201]
    finally:
        db.execute("RESET ROLE; DROP OWNED BY lodger CASCADE; DROP ROLE lodger")
