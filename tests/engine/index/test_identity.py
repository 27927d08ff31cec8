"""The build, the triggers and a search must agree on which rows are identical, whatever the type and the metric."""

import json

import pytest

from tests.engine.assorted import COLUMNS, TYPES
from tests.engine.stocked import mismatches
from tests.queries import column

# A query holds these in another type than the column does.
WIDENED = {
    "visits": ("(i % 3 * i * i)::smallint", "log"),
    "huge": ("9007199254740993 * (i % 7)", "l2"),
    "hour": ("i % 24", {"cyclic": 24}),
    "size": ("i % 3", {"ordinal": [2, 0, 1]}),
    "code": ("i % 5", "category"),
    "share": ("(i % 4 / 10.0)::real", "log"),
    "counts": ("ARRAY[i % 3, 0, NULL]", "l1"),
    "amounts": ("ARRAY[i / 7.0, 0]", "cosine"),
    "members": ("ARRAY[i % 3, i % 5]::bigint[]", "jaccard"),
}


@pytest.mark.parametrize("columns", [COLUMNS, WIDENED], ids=["metrics", "widened"])
def test_each_row_is_found_at_zero_and_is_deleted_whole(db, columns):
    values = ", ".join(f"CASE WHEN random() > 0.15 THEN {x} END AS {name}" for name, (x, _) in columns.items())
    db.execute(f"{TYPES}; SELECT setseed(0)")
    db.execute(f"CREATE TABLE items AS SELECT i AS id, {values} FROM generate_series(1, 60) i")
    db.execute("ALTER TABLE items ADD PRIMARY KEY (id) DEFERRABLE")
    db.execute("CALL solid_fit('items', metrics => %s)", [json.dumps({name: m for name, (_, m) in columns.items()})])
    db.execute("CALL solid_create_index('items')")
    assert mismatches(db) == []
    assert column(db, "SELECT DISTINCT health FROM solid.status") == ["ok"]
    for query in ("q", "NULL::items, to_jsonb(q)"):
        assert column(db, f"SELECT DISTINCT distance FROM items q, solid_knn({query}, 1)") == [0]
    assert column(db, "SELECT DISTINCT solid_dist(q, to_jsonb(q)) < 1e-9 FROM items q") == [True]
    db.execute("DELETE FROM items WHERE id > 10")
    assert sorted(column(db, "SELECT n.id FROM items q, solid_knn(q, 99) n WHERE q.id = 1")) == list(range(1, 11))
