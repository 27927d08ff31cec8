"""What only a large table gets. A client builds the index here, so that a test can lower the threshold."""

import re

import pytest

from solid_pg.client import Table
from solid_pg.engine.index import search_sql
from tests.engine.stocked import COLUMNS, insert
from tests.queries import notices


@pytest.mark.core
def test_a_planned_and_parallel_scan_gives_the_answers_of_the_kept_plan(bare_db, monkeypatch):
    db = bare_db
    db.execute(f"CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id)); {insert(1, 200)}")
    db.execute("UPDATE items SET kind = 'rare' || id % 4 WHERE id < 20")
    items = Table(db, "items")
    queries = [1, 20, {"price": 40}, {"kind": "rare1"}, {"photo": [1, 1, 0], "kind": None}]

    def answers():
        items.fit_and_index()
        pages = [(query, items.nearest(query, 30, exact=True)) for query in queries]
        return pages, [items.within(query, 0.6, exact=True, after=page[4]) for query, page in pages]

    kept = answers()
    monkeypatch.setattr(search_sql, "_PLANNED_ROWS", 0)
    db.execute("SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0")
    assert answers() == kept
    plans = notices(db)
    db.execute("LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_level = notice")
    db.execute("SET auto_explain.log_nested_statements = on")
    items.nearest({"kind": "rare1"})
    [scan] = (plan.partition("Limit")[2] for plan in plans if re.search("Parallel Seq Scan on .*_sketches", plan))
    assert "inner_product" in scan and "<+>" not in scan and "<->" not in scan
