"""Standbys, subscribers and postgres_fdw shards, each on a server of its own."""

import psycopg
import pytest

from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.operations import standalone
from solid_pg.errors import SolidError
from tests.engine.stocked import COLUMNS, QUERY, answers, equip, insert, mismatches, neighbours, stock, wait_until
from tests.queries import column, one


def test_a_standby_searches_and_follows_writes_and_refits(new_server):
    primary, standby = new_server(synchronous_commit="on"), new_server()
    primary.start()
    with primary.connect() as db:
        stock(db)
        equip(db)
        primary.run("pg_basebackup", "-D", standby.data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
        standby.start()
        with standby.connect() as replica:
            seen = []
            for change in (
                "SELECT",
                "INSERT INTO items VALUES (1000, '[0.5,0.25,0.5]', NULL, 'k1')",
                """CALL solid_fit('items', weights => '{"price": 9}')""",
            ):
                db.execute(change)
                position = one(db, "SELECT pg_current_wal_lsn()")
                wait_until(replica, "SELECT pg_last_wal_replay_lsn() >= %s", position)
                assert answers(replica) == answers(db) not in seen
                seen.append(answers(db))
            filtered = ", filter => 'price < $1::integer', params => '{50}'"
            assert neighbours(replica, filtered) == neighbours(db, filtered)
            replica.execute("CALL solid_maintain(force => true)")
            assert one(replica, "SELECT count(*) FROM solid.status") == 3
            with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
                replica.execute("CALL solid_fit('items')")


def test_a_subscribers_own_index_follows_replicated_writes(db, new_server):
    publisher = new_server(wal_level="logical", synchronous_commit="on")
    publisher.start()
    with publisher.connect() as source:
        stock(source)
        source.execute("CALL solid_fit('items'); CALL solid_create_index('items')")
        source.execute("CREATE PUBLICATION stock FOR TABLE items")
        db.execute(f"CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id))")
        db.execute("CALL solid_import('items', %s)", [one(source, "SELECT solid_export('items')::text")])
        db.execute(f"CREATE SUBSCRIPTION stock CONNECTION '{publisher.url()}' PUBLICATION stock")
        try:
            wait_until(db, "SELECT count(*) = 60 FROM items")
            source.execute(f"UPDATE items SET price = 1 WHERE id = 3; DELETE FROM items WHERE id = 4; {insert(61, 70)}")
            wait_until(db, "SELECT count(*) = 69 FROM items")
        finally:
            db.execute("DROP SUBSCRIPTION stock")
        assert mismatches(db) == []
        assert dict(neighbours(db)) == pytest.approx(dict(neighbours(source)))


def test_a_subscribers_index_follows_a_replicated_truncation_of_a_partition(db, new_server):
    publisher = new_server(wal_level="logical", synchronous_commit="on")
    publisher.start()
    tables = f"""CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY RANGE (id);
                 CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
                 CREATE TABLE rest PARTITION OF items DEFAULT; {insert(1, 30)}"""
    with publisher.connect() as source:
        source.execute(f"CREATE EXTENSION vector; {tables}; CREATE PUBLICATION stock FOR TABLE items")
        db.execute(f"{tables}; CALL solid_fit('items'); CALL solid_create_index('items')")
        db.execute(f"CREATE SUBSCRIPTION stock CONNECTION '{publisher.url()}' PUBLICATION stock WITH (copy_data = off)")
        try:
            source.execute("TRUNCATE rest")
            wait_until(db, "SELECT count(*) = 9 FROM items")
        finally:
            db.execute("DROP SUBSCRIPTION stock")
    assert mismatches(db) == []


def test_a_publication_for_all_tables_goes_on_beside_models_and_excludes_indexes(db, new_server):
    publisher = new_server(wal_level="logical", synchronous_commit="on")
    publisher.start()
    with publisher.connect() as source:
        stock(source)
        source.execute("CALL solid_fit('items'); CREATE PUBLICATION everything FOR ALL TABLES")
        db.execute(f"CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id))")
        db.execute("CALL solid_fit('items', '{price}'); CALL solid_create_index('items')")
        own = column(db, "SELECT prefix FROM solid._parts ORDER BY 1")
        db.execute(f"CREATE SUBSCRIPTION everything CONNECTION '{publisher.url()}' PUBLICATION everything")
        try:
            wait_until(db, "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
            source.execute("CALL solid_fit('items'); CALL solid_train_aann('items', method => 'paper')")
            with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="FOR TABLES IN SCHEMA"):
                source.execute("CALL solid_create_index('items')")
            source.execute(f"CALL solid_drop('items'); {insert(61, 70)}")
            wait_until(db, "SELECT count(*) = 70 FROM items")
            assert column(db, "SELECT prefix FROM solid._parts ORDER BY 1") == own

            source.execute("CREATE PUBLICATION ours FOR TABLES IN SCHEMA public")
            db.execute("ALTER SUBSCRIPTION everything SET PUBLICATION ours")
            source.execute("DROP PUBLICATION everything; CALL solid_fit('items'); CALL solid_create_index('items')")
            source.execute(insert(71, 75))
            wait_until(db, "SELECT count(*) = 75 FROM items")
        finally:
            db.execute("DROP SUBSCRIPTION everything")
        assert mismatches(db) == []
        with pytest.raises(psycopg.errors.ObjectNotInPrerequisiteState, match="FOR TABLES IN SCHEMA"):
            source.execute("CREATE PUBLICATION everything FOR ALL TABLES")


def test_a_client_makes_no_table_that_a_publication_would_take_in(bare_db):
    bare_db.execute(f"CREATE TABLE items ({COLUMNS}); {insert(1, 20)}; CREATE PUBLICATION p FOR ALL TABLES")
    client = PsycopgDatabase(bare_db)
    with pytest.raises(SolidError, match='publication "p"'):
        standalone.fit(client, "items")
    standalone.drop(client, "items")
    bare_db.execute("DROP PUBLICATION p; CREATE PUBLICATION p FOR TABLE items")
    standalone.fit(client, "items")
    assert one(bare_db, "SELECT max(solid_dist(t, t)) FROM items t WHERE id = 1") == 0


@pytest.fixture
def shards(db, new_server):
    """`items` in `db` is partitioned over two servers with pgvector alone; `whole` holds the same rows."""
    db.execute(f"CREATE EXTENSION postgres_fdw; CREATE TABLE items ({COLUMNS}) PARTITION BY RANGE (id)")
    connections = []
    for number in range(2):
        server = new_server()
        server.start()
        connections.append(server.connect())
        connections[-1].execute(f"CREATE EXTENSION vector; CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id))")
        connections[-1].execute(f"{insert(150 * number, 150 * number + 149)}; ANALYZE items")
        db.execute(
            f"""CREATE SERVER shard{number} FOREIGN DATA WRAPPER postgres_fdw OPTIONS (
                    host '{server.socket_directory}', dbname 'postgres',
                    extensions 'vector', use_remote_estimate 'true', fetch_size '10');
                CREATE USER MAPPING FOR CURRENT_USER SERVER shard{number};
                CREATE FOREIGN TABLE items{number} PARTITION OF items
                FOR VALUES FROM ({150 * number}) TO ({150 * number + 150})
                SERVER shard{number} OPTIONS (table_name 'items')"""
        )
    db.execute("CREATE TABLE whole AS TABLE items; CALL solid_fit('items'); CALL solid_fit('whole')")
    yield connections
    for connection in connections:
        connection.close()


def foreign_scans(plan):
    if plan["Node Type"] == "Foreign Scan":
        return [plan]
    return [scan for child in plan.get("Plans", ()) for scan in foreign_scans(child)]


def check_one_fit_ranks_on_the_shards(db):
    if db.info.server_version < 170_000:
        db.execute("SET enable_sort = off")  # As the manual says: this planner finds the local sort cheaper.
    stored = one(db, "SELECT quote_literal(to_jsonb(t)) FROM items t WHERE id = 7") + "::jsonb"
    for arguments in (QUERY, stored, QUERY + """, weights => '{"photo": 3}'"""):
        query = f"SELECT id, solid_dist(t, {arguments}) FROM $table t ORDER BY 2 LIMIT 5"
        sharded, local = (query.replace("$table", table) for table in ("items", "whole"))
        scans = foreign_scans(one(db, f"EXPLAIN (ANALYZE, VERBOSE, FORMAT JSON) {sharded}")[0]["Plan"])
        assert ["ORDER BY" in scan["Remote SQL"] and scan["Actual Rows"] <= 5 for scan in scans] == [True, True]
        assert dict(db.execute(sharded).fetchall()) == pytest.approx(dict(db.execute(local).fetchall()))


def check_shards_indexed_alike_answer_as_one_table(db, shards):
    db.execute("ALTER TABLE whole ADD PRIMARY KEY (id); CALL solid_train_aann('whole')")
    db.execute("CALL solid_create_index('whole'); CREATE EXTENSION dblink")
    document = one(db, "SELECT solid_export('whole')::text")
    for number, shard in enumerate(shards):
        shard.execute("CREATE EXTENSION solid_pg CASCADE")
        shard.execute("CALL solid_import('items', %s)", [document])
        row = f"SELECT solid_embed(t)::text, solid_dist(t, {QUERY}) FROM $table t WHERE id = {150 * number + 1}"
        assert shard.execute(row.replace("$table", "items")).fetchall() == (
            db.execute(row.replace("$table", "whole")).fetchall()
        )
    merged = db.execute(
        f"""SELECT n.* FROM unnest('{{shard0,shard1}}'::text[]) shard,
                   dblink(shard, format('SELECT * FROM solid_knn(NULL::items, %L::jsonb, 5)', {QUERY}))
                       n(id integer, distance float8)
            ORDER BY distance LIMIT 5"""
    )
    exact = db.execute(f"SELECT * FROM solid_knn(NULL::whole, {QUERY}, 5, exact => true)")
    assert dict(merged.fetchall()) == pytest.approx(dict(exact.fetchall()), rel=1e-4)


def test_shards_by_scan_and_then_by_index(db, shards):
    check_one_fit_ranks_on_the_shards(db)
    check_shards_indexed_alike_answer_as_one_table(db, shards)


def test_shards_estimate_alike_beside_an_outlier(db, shards):
    for table in ("items", "whole"):
        db.execute(f"UPDATE {table} SET price = 1e6 WHERE id = 7; CALL solid_fit('{table}')")
    assert one(db, "SELECT count(*) FROM solid.attributes WHERE typical < 0.1") == 2
    check_one_fit_ranks_on_the_shards(db)
    blank = "SELECT solid_dist(t, NULL::{0}) FROM {0} t ORDER BY id"
    assert column(db, blank.format("items")) == pytest.approx(column(db, blank.format("whole")))


def test_import_refuses_a_damaged_export_or_other_columns(db):
    stock(db)
    equip(db)
    before = answers(db)
    for damaged in (
        "'[]'",
        "solid_export('items') #- '{parts,0,settings}'",
        "jsonb_set(solid_export('items'), '{parts,1,payload}', '\"AAAA\"')",
        "jsonb_set(solid_export('items'), '{parts,0,attributes,0,scale}', '-1')",
    ):
        with pytest.raises(psycopg.errors.DataError, match="not a whole export"):
            db.execute(f"CALL solid_import('items', {damaged})")
    assert answers(db) == before
    db.execute(f"CREATE TABLE wider ({COLUMNS.replace('(3)', '(4)')})")
    with pytest.raises(psycopg.errors.DataError, match="has 4 dimensions, but the export has 3"):
        db.execute("CALL solid_import('wider', solid_export('items'))")
