"""Writes inside a statement, and inside its triggers, fire the index's triggers out of order."""

import numpy as np
import pytest
from psycopg import errors

from tests.engine.stocked import mismatches, stock
from tests.queries import one

NESTING = """
CREATE TABLE queue (place serial, statement text);
CREATE FUNCTION run_next() RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    next text;
BEGIN
    DELETE FROM queue WHERE place = (SELECT min(place) FROM queue) RETURNING statement INTO next;
    IF FOUND THEN
        EXECUTE next;
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION nest() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM run_next(); RETURN NULL; END';
CREATE TRIGGER "Before ours" AFTER INSERT OR UPDATE OR DELETE ON items FOR EACH ROW EXECUTE FUNCTION nest();
CREATE TRIGGER last AFTER INSERT OR UPDATE OR DELETE ON items FOR EACH ROW EXECUTE FUNCTION nest()
"""


def write(rng):
    """Few keys and values, so that writes meet on the same row and restore its former value."""
    key, other, price = rng.integers(1, 5, 3)
    statement = rng.choice(
        [
            f"INSERT INTO items (id, price) SELECT {key}, {price} WHERE {key} NOT IN (SELECT id FROM items)",
            f"UPDATE items SET price = {price} WHERE id IN ({key}, {other})",
            f"UPDATE items SET id = {other} WHERE id = {key} AND {other} NOT IN (SELECT id FROM items)",
            f"DELETE FROM items WHERE id = {key}",
        ]
    )
    return f"WITH w AS ({statement} RETURNING 1) SELECT run_next() FROM w" if rng.random() < 0.5 else str(statement)


@pytest.mark.parametrize("key", [pytest.param("", marks=pytest.mark.core), "DEFERRABLE"])
def test_the_index_matches_the_table_after_every_statement(db, key):
    stock(db, 30)
    db.execute(f"ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id) {key}")
    db.execute(f"CALL solid_fit('items'); CALL solid_create_index('items'); DELETE FROM items WHERE id > 4; {NESTING}")
    side, rng, done = one(db, "SELECT side_table::text FROM solid.indexes"), np.random.default_rng(0), 0
    for _ in range(30):
        with db.transaction():
            for _ in range(3):
                db.execute("INSERT INTO queue (statement) SELECT unnest(%s::text[])", [[write(rng) for _ in range(6)]])
                try:
                    with db.transaction():
                        db.execute("SELECT run_next()")
                    done += 1
                except (errors.UniqueViolation, errors.TriggeredDataChangeViolation):
                    pass
                db.execute("DELETE FROM queue")
                assert mismatches(db) == []
                assert one(db, f"SELECT count(*) FROM {side}") == one(db, "SELECT count(*) FROM items")
    assert done > 60


def test_a_write_mends_a_row_that_the_triggers_missed(db):
    stock(db, 30)
    db.execute("CALL solid_fit('items'); CALL solid_create_index('items')")
    db.execute("ALTER TABLE items DISABLE TRIGGER USER; UPDATE items SET price = 5 WHERE id <= 3")
    db.execute("DELETE FROM items WHERE id = 3; ALTER TABLE items ENABLE TRIGGER USER")
    assert mismatches(db) == [1, 2, 3]
    db.execute("UPDATE items SET price = 6 WHERE id = 1; DELETE FROM items WHERE id = 2; INSERT INTO items VALUES (3)")
    assert mismatches(db) == []
