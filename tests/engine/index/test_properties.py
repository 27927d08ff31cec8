"""On drawn tables, every fast path agrees with a plain one."""

import json

import numpy as np
import pytest

from tests.engine.index.drawn import Table
from tests.engine.stocked import mismatches
from tests.queries import column, one


def indexed(db, seed, rows, kinds=None, later=0, options=""):
    table = Table(db, seed, rows, kinds and kinds.split(), later)
    db.execute(f"CALL solid_create_index('t', sample_rows => 300{options})")
    return table


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [
        pytest.param(0, "number number grade skewed", marks=pytest.mark.core),
        (1, "label flag grade"),
        (2, "narrow wide"),
        (5, None),
        (6, None),
    ],
)
def test_every_sort_of_query_has_the_recall_of_an_exact_search(db, seed, kinds):
    table = indexed(db, seed, 4_000, kinds)
    recalls = {sort: table.recall(searches) for sort, searches in table.searches(6).items()}
    # pgvector builds a graph at random, and on so few rows that decides whether the other sorts use it.
    with db.transaction():
        before = table.graph_scans()
        assert table.recall([(row, {}) for row in table.rows(30)]) >= 0.9
        assert kinds is None or table.graph_scans() >= before + 20
    assert np.mean(list(recalls.values())) >= 0.97
    assert min(recalls.values()) >= 0.9, recalls
    assert one(db, "SELECT recall FROM solid.indexes") >= 0.95


@pytest.mark.parametrize(
    ("seed", "kinds"),
    [
        (0, "number skewed label many flag"),
        (1, "wide cosine narrow"),
        (2, "array array tags"),
        (3, "custom cosine array"),
        (4, None),
        (7, None),
    ],
)
def test_the_scan_and_the_encoder_agree_with_plain_ones(db, seed, kinds):
    table = indexed(db, seed, 200, kinds, later=20)
    db.execute("INSERT INTO t TABLE later")
    assert mismatches(db, "t") == []
    for searches in table.searches(2).values():
        for query, options in searches:
            everything = table.search(query, 999, exact=True, **options)
            assert table.search(query, 7, exact=True, **options) == everything[:7]
            assert table.search(query, 999, **options) == everything
            # Under a filter the statement is planned for the query, and leaves out what does not count.
            assert table.search(query, 999, **{"filter": "true"} | options) == everything
    complete = " AND ".join(f"{row}.{name}::text !~ 'NaN'" for row in "tq" for name in table.names)
    differences = f"""SELECT abs(distance - solid_dist(t, q)) / (1 + distance)
                      FROM t q, solid_knn(q, 999, exact => true) n JOIN t USING (id) WHERE q.id < 40 AND {complete}"""
    assert max(column(db, differences)) < 1e-5


@pytest.mark.parametrize(("seed", "kinds"), [(1, "label flag grade"), (2, "wide grade")])
def test_pages_neither_repeat_nor_skip_a_row(db, seed, kinds):
    table = indexed(db, seed, 3_000, kinds)
    db.execute("SET extra_float_digits = 0")
    for sort in ("stored", "one given", "filtered"):
        [(query, options)] = table.searches(1)[sort]
        pages = table.search(query, **options)
        for _ in range(4):
            pages += table.search(
                query, after=json.dumps(dict(zip(("id", "distance"), pages[-1], strict=True))), **options
            )
        assert pages == sorted(set(pages), key=lambda row: row[::-1])
        exact = table.search(query, 50, exact=True, **options)
        assert len(pages) == len(exact) <= len(set(pages) & set(exact)) + 1


@pytest.mark.parametrize("kinds", ["number number number number", "wide number"])
def test_recall_holds_after_growth_and_in_a_new_cluster(db, kinds):
    table = indexed(db, 3, 300, kinds, later=7_200)
    db.execute(f"UPDATE later SET {table.names[-1]} = {table.names[-1]} + 300 + id % 7 WHERE id >= 7200")
    db.execute("INSERT INTO t TABLE later")
    for where in ("id BETWEEN 300 AND 7199", "id >= 7200"):
        assert table.recall([(row, {}) for row in table.rows(20, where)]) >= 0.95


def test_a_vector_alone_has_its_own_graph_and_finds_rows_that_lack_it(db):
    table = indexed(db, 2, 4_000, "wide wide narrow", options=", alone => '{a1}'")
    assert one(db, "SELECT alone FROM solid.indexes") == ["a1"]
    searches = [({"a1": row["a1"]}, {}) for row in table.rows(20, "a1 IS NOT NULL")]
    with db.transaction():
        before = table.graph_scans()
        assert table.recall(searches) >= 0.95
        assert table.graph_scans() >= before + 20
    assert {table.search(query)[0][1] for query, _ in searches} == {0}
    db.execute("UPDATE t SET a1 = NULL WHERE id < 2000")
    assert min(key for query, _ in searches for key, _ in table.search(query, 100)) < 2000
    db.execute("CALL solid_maintain(force => true)")
    assert one(db, "SELECT alone FROM solid.indexes") == ["a1"]


def test_a_walk_that_misses_the_stored_query_is_not_trusted(db):
    table = indexed(db, 0, 4_000, "number number number")
    [row] = table.rows(1, "num_nulls(a0, a1, a2) = 0")
    # Rows that never entered the graph stand for rows that its links do not lead to.
    graph = "UPDATE pg_index SET indisready = %s WHERE pg_get_indexdef(indexrelid) ~ 'hnsw'"
    db.execute(graph, [False])
    db.execute("INSERT INTO t SELECT -i, 0, %(a0)s + 0.05 + i / 1e4, %(a1)s, %(a2)s FROM generate_series(1, 15) i", row)
    db.execute(graph, [True])
    [query] = table.rows(1, "id = -1")
    assert [key for key, _ in table.search(query, candidates=20) if key < 0] == [-1]
    for options in ({}, {"filter": "id <> -1"}):
        assert table.search(query, **options) == table.search(query, exact=True, **options)


def test_an_unstored_query_stops_at_a_small_round_only_if_its_answers_lie_near(db):
    table = indexed(db, 2, 4_000, "narrow wide")
    [row] = table.rows(1, "a0 IS NOT NULL AND a1 IS NOT NULL")
    query = row | {"a0": json.dumps([x + 0.01 for x in json.loads(row["a0"])])}
    exact = table.search(query, exact=True)

    def search(reach):
        """With a small round that has this reach, and none beyond it. A rename writes the search again."""
        changed = json.dumps({"near_candidates": 60, "near_reach": reach, "unstored": None})
        db.execute("UPDATE solid._parts SET settings = settings || %s::jsonb WHERE kind = 'index'", [changed])
        db.execute("ALTER TABLE t RENAME a0 TO other; ALTER TABLE t RENAME other TO a0")
        sketches = "SELECT pg_stat_get_xact_tuples_returned(side_table) FROM solid.indexes"
        with db.transaction():
            before = one(db, sketches)
            return table.search(query), one(db, sketches) - before

    near, read = search(2 * exact[-1][1])
    assert read == 0 and len(set(near) & set(exact)) >= 9
    far, read = search(exact[-1][1] / 2)
    assert read >= 4_000 and far == exact
