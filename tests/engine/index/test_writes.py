import pytest
from psycopg import errors

from tests.engine.shop import ATTRIBUTES, COLUMNS, index, make_items, own_database, report_every_step
from tests.queries import column, notices, one


@pytest.fixture(scope="module")
def indexed(server):
    with own_database(server, "index_writes") as db:
        make_items(db, 200)
        db.execute("ALTER TABLE items ADD note jsonb")
        index(db, options="")
        yield db


@pytest.fixture
def shop(indexed):
    with indexed.transaction(force_rollback=True):
        yield indexed


def side_table(db, table="items"):
    return one(db, "SELECT side_table::text FROM solid.indexes WHERE relation = %s::regclass", table)


def assert_current(db, table="items", key="id"):
    """There is one code for each row, and a search through the codes finds each complete row at distance 0."""
    rows = one(db, f"SELECT count(*) FROM {table}")
    assert one(db, f"SELECT count(*) FROM {side_table(db, table)}") == rows
    assert one(db, f"SELECT count(*) FROM {table} JOIN solid_knn(NULL::{table}, 5000) n USING ({key})") == rows
    lost = f"""SELECT q::text FROM {table} q WHERE q.photo IS NOT NULL AND q.price IS NOT NULL AND q.stock IS NOT NULL
               AND (SELECT distance FROM solid_knn(q, 1, candidates => 10)) > 1e-4"""
    assert column(db, lost) == []


WRITES = {
    "insert": "INSERT INTO items SELECT id + 1000, photo, sizes, 100 - price, stock FROM whole WHERE id < 20",
    "update": "UPDATE items t SET (photo, sizes, price, stock) = (SELECT photo, sizes, price, stock FROM whole "
    "WHERE id = t.id + 100) WHERE id < 20",
    "update of keys": "UPDATE items SET id = -id WHERE id < 20",
    "delete": "DELETE FROM items WHERE id % 2 = 0",
    "truncate": "TRUNCATE items; INSERT INTO items SELECT * FROM whole WHERE id < 20",
    "upsert": "INSERT INTO items SELECT id + 190, photo, sizes, price, stock FROM whole WHERE id < 20 "
    "ON CONFLICT (id) DO UPDATE SET photo = excluded.photo, sizes = excluded.sizes, price = excluded.price",
    "merge": """MERGE INTO items t USING (SELECT * FROM whole WHERE id < 30) w ON t.id = w.id + 180
                WHEN MATCHED AND w.id < 10 THEN DELETE
                WHEN MATCHED THEN UPDATE SET photo = w.photo, sizes = w.sizes, price = w.price
                WHEN NOT MATCHED THEN INSERT VALUES (w.id + 180, w.photo, w.sizes, w.price, w.stock)""",
    "key handed on": "WITH gone AS (DELETE FROM items WHERE id < 20 RETURNING id) "
    "INSERT INTO items SELECT g.id, photo, sizes, price, stock FROM gone g JOIN whole w ON w.id = g.id + 50",
}


@pytest.mark.parametrize("write", WRITES)
def test_the_index_follows(shop, write):
    shop.execute(WRITES[write])
    assert_current(shop)


@pytest.mark.core
def test_copy_and_rollback(shop):
    nearest = """SELECT id FROM solid_knn(NULL::items, '{"price": 30, "stock": 20}'::jsonb, 1)"""
    before = one(shop, nearest)
    with shop.transaction(force_rollback=True):
        with shop.cursor().copy("COPY items (id, price, stock) FROM STDIN") as copy:
            copy.write_row((999, 30, 20))
        shop.execute("DELETE FROM items WHERE id = %s", [before])
        assert one(shop, nearest) == 999
    assert one(shop, nearest) == before
    assert_current(shop)


def test_a_late_embedding_moves_its_row(shop):
    corner = one(shop, "SELECT id FROM items WHERE id % 5 = 0 ORDER BY stock + price DESC")
    near = f"SELECT n.id FROM items q, solid_knn(q, 30, candidates => 40) n WHERE q.id = {corner}"
    shop.execute("INSERT INTO items (id) VALUES (999)")
    assert 999 not in column(shop, near)
    shop.execute(f"UPDATE items SET photo = (SELECT photo FROM items WHERE id = {corner}) WHERE id = 999")
    assert 999 in column(shop, near)


def test_an_update_of_no_attribute_writes_no_code(shop):
    versions = f"SELECT array_agg(ctid ORDER BY key0)::text FROM {side_table(shop)}"
    before = one(shop, versions)
    plan = column(shop, "EXPLAIN ANALYZE UPDATE items SET note = '1', price = price")
    assert not [line for line in plan if "Trigger" in line]
    assert one(shop, versions) == before


def test_odd_values_fail_no_write_and_no_search(shop):
    odd = {
        "price": ["NaN", "Infinity", "-1.7e308", "5e-324"],
        "photo": ["[0,0,0,0]", "[3e38,-3e38,3e38,1e-40]"],
        "sizes": ["{}", "{1}", "{{1},{2},{3}}", "{NULL,NULL,NULL}", "[5:7]={2147483647,NULL,0}"],
        "kind": ["", "never seen", "'\"\\"],
        "stock": ["-2147483648"],
    }
    cells = [(name, value) for name in odd for value in odd[name]]
    for key, (name, value) in enumerate(cells, 1000):
        shop.execute(f"INSERT INTO items (id, {name}) VALUES (%s, %s)", [key, value])
    finite = "distance >= 0 AND distance < 'Infinity'"
    found = column(
        shop, f"SELECT count(*) FROM items q, solid_knn(q, 999) WHERE q.id >= 1000 AND {finite} GROUP BY q.id"
    )
    assert found == [215] * 15
    assert_current(shop)


def test_a_build_reports_its_choices_and_needs_a_key_and_a_fit(db):
    make_items(db, 60)
    db.execute("CREATE TABLE keyless AS TABLE items")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="items has no similarity model"):
        db.execute("CALL solid_create_index('items')")
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="keyless has no primary key"):
        index(db, "keyless")
    with pytest.raises(errors.DatatypeMismatch, match='"price" in alone is not a vector'):
        db.execute("CALL solid_fit('items'); CALL solid_create_index('items', alone => '{price}')")
    heard = notices(db)
    report_every_step(db)
    index(db)
    c, width, candidates, recall = db.execute("SELECT c, code_width, candidates, recall FROM solid.indexes").fetchone()
    assert 0.1 <= c <= 1 and 2 <= width <= 17 and candidates >= 10 and recall >= 0.95
    assert "items: prepared 60 rows" in heard
    assert f"recall@10 against exact search is {recall:.2f}" in heard[-1]
    assert one(db, "SELECT count(*) FROM (TABLE items EXCEPT TABLE keyless) changed") == 0

    db.execute("CALL solid_drop_index('items'); INSERT INTO items (id) VALUES (0)")
    assert one(db, "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'items'::regclass") == 0
    with pytest.raises(errors.ObjectNotInPrerequisiteState, match="items has no similarity index"):
        db.execute("SELECT * FROM solid_knn(NULL::items, 1)")


def test_a_composite_key_of_many_types(db):
    make_items(db, 40)
    key = {
        '"The Name" varchar(20)': "'\"\\é''' || id",
        "token uuid": "md5(id::text)::uuid",
        "big bigint": "9223372036854775807 - id",
        "distance numeric": "id / 7.0",
        "ratio double precision": "CASE id WHEN 1 THEN 'NaN' ELSE id / 7.0::float8 END",
        "moment timestamptz": "CASE id WHEN 2 THEN 'infinity' ELSE to_timestamp(1e9) + id * interval '1 us' END",
        "bytes bytea": "int4send(id)",
        "code char(4)": "id::text",
        "flags bit(3)": "id::bit(3)",
        "path integer[]": "ARRAY[id, 1]",
        "span int4range": "int4range(0, id)",
        "mood mood": "'low'::mood",
        "label citext": "'Mixed' || id",
        "document jsonb": "to_jsonb('text ' || id)",
    }
    names = ", ".join(name.rpartition('" ')[0] + '"' if '"' in name else name.split()[0] for name in key)
    db.execute("CREATE TYPE mood AS ENUM ('low'); CREATE EXTENSION citext")
    db.execute(f"CREATE TABLE keyed ({', '.join(key)}, {COLUMNS}, PRIMARY KEY ({names}))")
    insert = f"INSERT INTO keyed SELECT {', '.join(key.values())}, {ATTRIBUTES} FROM whole"
    db.execute(f"{insert} WHERE id <= 30")
    index(db, "keyed")
    db.execute(f"{insert} WHERE id > 30; UPDATE keyed SET label = upper(label); DELETE FROM keyed WHERE path[1] = 9")
    db.execute("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'")
    assert db.execute("SELECT * FROM solid_knn(NULL::keyed, 1)").description[-1].name == "distance_"
    for options in ("5", "5, exact => true", "5000"):
        joined = f"SELECT count(*) FROM keyed JOIN solid_knn(NULL::keyed, {options}) n USING ({names})"
        assert one(db, joined) == (39 if options == "5000" else 5)
    assert one(db, f"SELECT count(*) FROM {side_table(db, 'keyed')}") == 39


def test_keys_can_swap_under_a_deferrable_constraint(db):
    make_items(db, 60)
    db.execute("ALTER TABLE items DROP CONSTRAINT items_pkey, ADD PRIMARY KEY (id) DEFERRABLE")
    index(db)
    db.execute("UPDATE items SET id = 61 - id")
    assert_current(db)
    db.execute("UPDATE items SET id = id + 1")
    assert_current(db)
    with db.transaction():
        db.execute("SET CONSTRAINTS ALL DEFERRED")
        db.execute("INSERT INTO items (id, price) VALUES (2, -400); DELETE FROM items WHERE price = -400")
    assert_current(db)


def test_partitions(db):
    make_items(db, 90)
    db.execute(
        """CREATE TABLE parts (LIKE items INCLUDING ALL) PARTITION BY RANGE (id);
           CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (30);
           CREATE TABLE high PARTITION OF parts FOR VALUES FROM (30) TO (1000);
           INSERT INTO parts SELECT * FROM items WHERE id < 60"""
    )
    index(db, "parts")
    for write in (
        "INSERT INTO high SELECT * FROM items WHERE id >= 60",
        "UPDATE parts SET id = id + 500 WHERE id < 10",
        "CREATE TABLE late PARTITION OF parts FOR VALUES FROM (1000) TO (2000); "
        f"INSERT INTO late SELECT id + 1000, {ATTRIBUTES} FROM whole WHERE id < 9",
        f"CREATE TABLE other ({COLUMNS}, id integer NOT NULL); "
        f"INSERT INTO other SELECT {ATTRIBUTES}, id + 2000 FROM whole WHERE id < 9; "
        "ALTER TABLE parts ATTACH PARTITION other DEFAULT; UPDATE other SET price = price + 30",
        "ALTER TABLE parts DETACH PARTITION late",
    ):
        db.execute(write)
        assert_current(db, "parts")
    db.execute("TRUNCATE high")
    assert one(db, "SELECT count(*) FROM parts JOIN solid_knn(NULL::parts, 25) USING (id)") == 25
    db.execute("DROP TABLE other; INSERT INTO high SELECT * FROM whole WHERE id BETWEEN 30 AND 34")
    assert one(db, "SELECT count(*) FROM solid_knn(NULL::parts, 100)") == 25


def test_a_build_says_how_much_memory_its_graph_needs(db):
    make_items(db, rows=60)
    heard = notices(db)
    db.execute("SET maintenance_work_mem = '1MB'")
    index(db)
    assert not any("maintenance_work_mem" in notice for notice in heard)
    db.execute("INSERT INTO items (id, price) SELECT i, i % 97 FROM generate_series(100, 3000) i")
    db.execute("CALL solid_create_index('items')")
    assert any("SET maintenance_work_mem = '20MB'" in notice for notice in heard)


def test_an_empty_table_can_be_indexed_and_searches_its_later_rows(db):
    make_items(db, 50)
    db.execute("TRUNCATE items")
    index(db, options=", columns => '{photo,price,stock,kind}'")
    db.execute("INSERT INTO items TABLE whole; UPDATE items SET price = NULL, kind = NULL WHERE id = 1")
    assert_current(db)
    worst = """SELECT max(abs(distance / solid_dist(t, q) - 1)) FROM items q, solid_knn(q, 50) n JOIN items t USING (id)
               WHERE q.id = 5 AND t.id NOT IN (1, 5)"""
    assert one(db, worst) < 1e-5


def test_columns_may_have_the_names_that_the_index_uses(db):
    names = ["place", "own", "distance", "digest", "key0", "q", "t", "s", "n", "k", "hashes", "packed", "w", "stored"]
    columns = ", ".join(f"sin(i * {place + 2}) AS {name}" for place, name in enumerate(names))
    db.execute(f"CREATE TABLE named AS SELECT i AS key, {columns} FROM generate_series(1, 300) i")
    db.execute("ALTER TABLE named ADD PRIMARY KEY (key); CALL solid_fit('named')")
    db.execute("CALL solid_create_index('named', sample_rows => 50); INSERT INTO named (key, place) VALUES (0, 9)")
    found = """SELECT * FROM solid_knn(NULL::named, '{"place": 9}'::jsonb, 1, filter => 'k IS NULL OR n > s')"""
    assert db.execute(found).fetchall() == [(0, 0)]
