import numpy as np
import pytest
from psycopg import errors

from tests.engine.shop import ATTRIBUTES, index, make_items, own_database
from tests.queries import column, one

ROWS = 1_500


@pytest.fixture(scope="module")
def shop(server):
    with own_database(server, "search") as db:
        make_items(db, ROWS)
        db.execute(f"INSERT INTO items (id) VALUES (0); DELETE FROM items WHERE id = {ROWS}")
        db.execute("""CALL solid_fit('items', metrics => '{"photo": "cosine", "sizes": "l1"}', sample_rows => 300)""")
        db.execute("CALL solid_create_index('items', sample_rows => 300)")
        yield db


def search(db, call, query=5):
    return dict(db.execute(f"SELECT n.* FROM items q, {call} n WHERE q.id = {query}").fetchall())


def recall(db, options="", k=10, table="items"):
    """The share of answers that are as near as the k-th of an exact search."""
    return one(
        db,
        f"""SELECT avg((n.distance <= e.last + 1e-5)::integer)::float8
            FROM {table} q, LATERAL (SELECT max(distance) FROM solid_knn(q, {k}, exact => true{options})) e(last),
                 solid_knn(q, {k}{options}) n
            WHERE q.id BETWEEN 1 AND 25""",
    )


def test_candidates_trade_speed_for_recall(shop):
    assert recall(shop, ", candidates => 1") < recall(shop, ", candidates => 1100") == 1


@pytest.mark.parametrize("weights", ["NULL", """'{"price": 5, "photo": 0}'"""])
def test_the_distance_is_solid_dist_between_complete_rows(shop, weights):
    count, worst = shop.execute(
        f"""SELECT count(*), max(abs(distance - solid_dist(t, q, {weights}::jsonb)))
            FROM items q, solid_knn(q, {ROWS}, weights => {weights}, exact => true) n JOIN items t USING (id)
            WHERE q.id = 5 AND t IS NOT NULL"""
    ).fetchone()
    assert count > 300
    assert worst < 1e-5


@pytest.mark.parametrize("k", [0, 1, 45, 700, 1_001, 5_000])
def test_answers_are_whole_and_nearest_first(shop, k):
    found, exact = search(shop, f"solid_knn(q, {k})"), search(shop, f"solid_knn(q, {ROWS}, exact => true)")
    assert len(found) == min(k, ROWS)
    assert list(found.values()) == sorted(found.values())
    assert found == {key: exact[key] for key in found}


@pytest.mark.parametrize(
    "condition",
    ["price < 20", "items.id % 100 = 1", "public.items.id IN (3, 0) -- two", "photo IS NULL", "false", "NULL"],
)
def test_answers_are_whole_under_any_filter(shop, condition):
    matching = column(shop, f"SELECT id FROM items WHERE {condition}")
    found = search(shop, f"solid_knn(q, 10, filter => $${condition}$$)")
    exact = search(shop, f"solid_knn(q, 10, filter => $${condition}$$, exact => true)")
    assert len(found) == len(exact) == min(10, len(matching))
    assert set(found) <= set(matching)
    assert len(set(exact) - set(found)) <= 2


def test_filter_values_are_passed_as_parameters(shop):
    kinds = """SELECT kind FROM solid_knn(NULL::items, 5, 'kind = $1 AND stock > $2::integer AND $3 IS NULL', %s)
               JOIN items USING (id)"""
    assert column(shop, kinds, ["hat", "30", None]) == ["hat"] * 5
    assert column(shop, kinds, ["hat' OR 'a' = 'a", "30", None]) == []
    with pytest.raises(errors.UndefinedParameter, match=r"\$2"):
        search(shop, "solid_knn(q, 5, 'kind = $1 OR kind = $2', '{hat}')")


def test_weights_change_the_ranking_and_keep_recall(shop):
    weights = """, weights => '{"stock": 50}'"""
    assert set(search(shop, f"solid_knn(q, 10{weights})")) != set(search(shop, "solid_knn(q, 10)"))
    assert recall(shop, weights) >= 0.95


@pytest.mark.parametrize(("radius", "least"), [(-1, 0), (0, 1), (0.3, 40), (1.3, 1_001), ("'Infinity'", ROWS)])
def test_a_range_is_not_cut_off(shop, radius, least):
    found = search(shop, f"solid_range(q, {radius})")
    exact = search(shop, f"solid_range(q, {radius}, exact => true)")
    assert len(found) >= max(least, 0.98 * len(exact))
    assert set(found) <= set(exact)
    assert list(found.values()) == sorted(found.values())
    odd = search(shop, f"solid_range(q, {radius}, filter => 'id % 2 = 1')")
    assert len({key for key in exact if key % 2} ^ set(odd)) <= 0.02 * len(exact)


def test_every_row_finds_itself_whatever_it_lacks(shop):
    lost = f"""SELECT q.id FROM items q, solid_knn(q, 1, candidates => 5) n
              WHERE q.id BETWEEN 1 AND 400 AND num_nulls({ATTRIBUTES}) < 6 AND n.distance > 0"""
    assert column(shop, lost) == []
    assert len(search(shop, "solid_knn(q, 10, 'id % 100 = 1')", query=0)) == 10
    assert search(shop, f"solid_knn(q, {ROWS})", query=0)[0] > 0.1


@pytest.mark.core
def test_identical_sparse_rows_find_each_other(shop):
    with shop.transaction(force_rollback=True):
        shop.execute("INSERT INTO items (id, sold) SELECT generate_series(2000, 2149), true")
        for options in ("10, candidates => 12", "10, 'id % 9 <> 0'", "10, 'id < 1000 OR id > 2139'"):
            assert list(search(shop, f"solid_knn(q, {options})", 2000).values()) == [0] * 10
        assert set(search(shop, "solid_range(q, 0)", 2000)) >= set(range(2000, 2150))


def test_a_json_query_equals_the_row(shop):
    for key in (5, 6, 7):
        as_json = search(shop, "solid_knn(NULL::items, to_jsonb(q), 10)", key)
        assert as_json == search(shop, "solid_knn(q, 10)", key)
    prices = """SELECT w.price FROM solid_range(NULL::items, '{"price": 12.5}'::jsonb, 0.55) JOIN whole w USING (id)"""
    assert np.median(column(shop, prices)) == pytest.approx(12.5, abs=6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("solid_knn(q, -1)", "k is -1"),
        ("solid_knn(q, NULL::integer)", "is NULL"),
        ("solid_range(q, 'NaN'::float8)", "radius is NaN"),
        ("""solid_knn(q, '{"id": 1}'::jsonb, 1)""", "names no attribute"),
        ("solid_knn(q, NULL::jsonb, 1)", "must be a JSON object"),
        ("""solid_knn(q, 1, after => '{"id": 3}')""", "after must be the last row"),
        ("solid_knn(q, 1, candidates => 0)", "candidates is 0"),
        ("solid_knn(q, 1, filter => 'colour = 1')", 'column "colour" does not exist'),
        ("solid_knn(q, 1, filter => 'id IN (TABLE nowhere)')", 'relation "nowhere" does not exist'),
        ("""solid_knn(q, 1, weights => '{"id": 1}')""", '"id" in weights is not an attribute'),
        ("""solid_knn(q, '{"photo": [1]}'::jsonb, 1)""", "has 4 dimensions, but the query has 1"),
    ],
)
def test_bad_arguments_are_named(shop, call, message):
    with pytest.raises(errors.DatabaseError, match=message):
        search(shop, call)


@pytest.mark.core
def test_a_lateral_join_in_a_read_only_transaction_changes_no_setting(shop):
    settings = "SELECT jsonb_object_agg(name, setting) FROM pg_settings"
    with shop.transaction(force_rollback=True):
        shop.execute("SET TRANSACTION READ ONLY; SET hnsw.ef_search = 3; SET LOCAL search_path = ''")
        before = one(shop, settings)
        counts = column(
            shop,
            """SELECT count(*) FROM public.items q CROSS JOIN LATERAL public.solid_knn(q, 7, 'id <> $1::integer',
                                                                                      ARRAY[q.id::text]) n
               WHERE q.id < 20 AND n.id <> q.id GROUP BY q.id""",
        )
        assert counts == [7] * 20
        with pytest.raises(errors.DivisionByZero), shop.transaction():
            shop.execute("SELECT * FROM public.solid_knn(NULL::public.items, 1, 'id / 0 = 1')")
        assert one(shop, settings) == before


def test_a_custom_metric_takes_part_in_the_ranking(db):
    make_items(db, 100)
    db.execute("CREATE EXTENSION fuzzystrmatch; UPDATE items SET kind = kind || id")
    db.execute("""CALL solid_fit('items', metrics => '{"kind": "levenshtein"}', weights => '{"kind": 2}')""")
    db.execute("CALL solid_create_index('items', sample_rows => 50)")
    worst = """SELECT max(abs(distance - solid_dist(t, q))) FROM items q, solid_knn(q, 100) n JOIN items t USING (id)
               WHERE q.id = 5 AND t IS NOT NULL"""
    assert one(db, worst) < 1e-5
    db.execute(
        "INSERT INTO items (id, price, kind) VALUES (201, 50, 'boots'), (202, 50, 'umbrella'), (203, 50, 'boot')"
    )
    twins = """SELECT id FROM solid_knn(NULL::items, '{"price": 50, "kind": "boot"}'::jsonb, 3, 'id > 200')"""
    assert column(db, twins) == [203, 201, 202]
    assert recall(db) >= 0.95
    by_name = """SELECT n.distance FROM items q, solid_knn(NULL::items, jsonb_build_object('kind', q.kind), 1,
                     weights => '{"photo": 0, "sizes": 0, "price": 0, "stock": 0, "sold": 0}') n WHERE q.id % 5 = 0"""
    assert max(column(db, by_name)) < 1e-9


def test_more_dimensions_than_hnsw_takes(db):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 4_200))
    db.execute("CREATE TABLE wide (id integer PRIMARY KEY, a vector(2100), b halfvec(2100))")
    with db.cursor().copy("COPY wide FROM STDIN") as copy:
        for key, row in enumerate(values.round(2).tolist()):
            copy.write_row((key, str(row[:2_100]) if key % 4 else None, str(row[2_100:])))
    index(db, "wide", "")
    assert one(db, "SELECT code_width FROM solid.indexes") <= 2_000
    truth = np.argsort(np.linalg.norm(values - values[4], axis=1))[:10]
    found = column(db, "SELECT n.id FROM wide q, solid_knn(q, 10) n WHERE q.id = 4")
    assert len(set(found) & set(truth)) >= 9


def test_absent_keys_do_not_count_and_null_is_unknown(shop):
    price = one(shop, "SELECT price FROM items WHERE id = 5")
    search = "SELECT id, distance FROM solid_knn(NULL::items, %s::jsonb, 5)"
    by_price = shop.execute(search, [f'{{"price": {price!r}}}']).fetchall()
    assert by_price[0] == (5, 0)
    assert shop.execute(search, [f'{{"price": {price!r}, "stock": null}}']).fetchone()[1] > 0.01


def test_a_parameter_is_told_from_what_looks_like_one(shop):
    condition = (
        """id = $1::integer AND '$2' || $x$ $3 $x$ || E'\\'$4' <> '' AND (SELECT 1 AS "$5") = 1 /* $6 */ -- $7"""
    )
    assert column(shop, "SELECT id FROM solid_knn(NULL::items, 5, %s, '{9}')", condition) == [9]
    many = f"id IN ({', '.join(f'${i}::integer' for i in range(1, 501))})"
    assert (
        one(shop, "SELECT count(*) FROM solid_knn(NULL::items, 999, %s, %s)", many, [str(i) for i in range(500)]) == 500
    )


def test_labels_match_exactly_however_many_and_a_rare_one_is_not_learnt(db):
    db.execute(
        """CREATE TABLE places AS SELECT i AS id, 'D' || i % 100 AS district, i % 100 + sin(i) AS east
           FROM generate_series(1, 1500) i;
           INSERT INTO places VALUES (0, 'hidden', 3), (-1, NULL, 3); ALTER TABLE places ADD PRIMARY KEY (id)"""
    )
    index(db, "places", "")
    found = """SELECT count(*) FROM generate_series(0, 99) d,
               solid_knn(NULL::places, jsonb_build_object('district', 'D' || d), 15) n
               WHERE id % 100 = d AND distance = 0"""
    assert one(db, found) == 1_500
    asked = (
        "SELECT * FROM solid_knn(NULL::places, jsonb_build_object('district', %s::text, 'east', NULL), 999, 'id <> 0')"
    )
    assert db.execute(asked, ["hidden"]).fetchall() == db.execute(asked, ["never seen"]).fetchall()
