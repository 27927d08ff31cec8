"""A restored or upgraded database answers as before and follows new writes, with no repair step."""

import re

import pytest

from solid_pg.embedded import runtime
from tests.engine import small
from tests.engine.stocked import COLUMNS, answers, check_follows_writes, equip, insert, mismatches, stock
from tests.queries import column, notices, one

ODD = '"Odd.Schema"."Old Stock"'


def fill(db):
    """Also a partitioned table with another owner that was renamed, and the functions that a rebuild leaves."""
    stock(db)
    equip(db)
    db.execute(
        f"""CREATE SCHEMA "Odd.Schema" AUTHORIZATION pg_database_owner;
            CREATE TABLE "Odd.Schema".stock ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY HASH (id);
            CREATE TABLE even PARTITION OF "Odd.Schema".stock FOR VALUES WITH (MODULUS 2, REMAINDER 0);
            CREATE TABLE odd PARTITION OF "Odd.Schema".stock FOR VALUES WITH (MODULUS 2, REMAINDER 1);
            INSERT INTO "Odd.Schema".stock TABLE items;
            ALTER TABLE "Odd.Schema".stock OWNER TO pg_database_owner"""
    )
    document = one(db, "SELECT solid_export('items')::text")
    for _ in range(2):
        db.execute("""CALL solid_import('"Odd.Schema".stock', %s)""", [document])
    db.execute("""ALTER TABLE "Odd.Schema".stock RENAME TO "Old Stock" """)
    db.execute(f"ALTER TABLE {ODD} RENAME price TO cost")
    db.execute(insert(61, 80))
    db.execute("CREATE VIEW nearest AS SELECT n.* FROM items q, solid_knn(q, 3) n WHERE q.id = 7")


def state(db):
    partitioned = f"SELECT n.* FROM {ODD} q, solid_knn(q, 5) n WHERE q.id = 7 ORDER BY distance, id"
    health = "SELECT relation::text, kind, health FROM solid.status ORDER BY 1, 2"
    return answers(db), *(db.execute(query).fetchall() for query in (partitioned, health, "TABLE nearest"))


def check_whole(db, expected):
    assert state(db) == expected
    assert [health for *_, health in expected[2]] == ["ok"] * 3 + ["stale"] * 3
    check_follows_writes(db)
    db.execute(f"{insert(100, 105, ODD)}; TRUNCATE even; ALTER TABLE {ODD} RENAME cost TO price")
    assert mismatches(db, ODD) == []
    db.execute(f"DROP VIEW nearest; CALL solid_drop('items'); DROP TABLE {ODD} CASCADE")
    assert (
        one(db, "SELECT count(*) FROM pg_proc WHERE pronamespace = 'solid'::regnamespace AND proname ^@ 'solid_'") == 0
    )


@pytest.fixture(scope="module")
def original(server):
    """What the database named original answers."""
    with server.connect() as admin:
        admin.execute("CREATE DATABASE original")
        with server.connect("original") as db:
            fill(db)
            expected = state(db)
        yield expected
        admin.execute("DROP DATABASE original")


@pytest.fixture
def restored(server):
    """A connection to an empty database of that name."""
    with server.connect() as admin:
        admin.execute("CREATE DATABASE restored")
        with server.connect("restored") as db:
            yield db
        admin.execute("DROP DATABASE restored (FORCE)")


@pytest.fixture
def restore(server, original, restored):
    """Dumps the original and restores it into a new database, to which it returns a connection."""

    def run(form, *options):
        dump = f"dump-{form}"
        server.run("pg_dump", f"--format={form}", f"--file={dump}", "original")
        if form == "plain":
            done = server.run("psql", "-X", "--set=ON_ERROR_STOP=1", f"--file={dump}", "restored")
        else:
            done = server.run("pg_restore", "--exit-on-error", "--dbname=restored", *options, dump)
        assert done.stderr == ""
        return restored

    return run


@pytest.mark.parametrize(
    "how", [pytest.param("plain", marks=pytest.mark.core), "custom --single-transaction", "directory --jobs=4"]
)
def test_restore_into_an_empty_database(original, restore, how):
    with restore(*how.split()) as db:
        check_whole(db, original)


@pytest.mark.parametrize("options", [[], ["--disable-triggers"]])
def test_the_schema_alone_is_writable_and_takes_the_data_later(server, original, restore, options):
    with restore("tar", "--schema-only") as db:
        db.execute(f"{insert(1, 5)}; DELETE FROM items")
        server.run("pg_restore", "--data-only", *options, "--exit-on-error", "--dbname=restored", "dump-tar")
        if options:
            heard = notices(db)
            db.execute("CALL solid_maintain()")
            assert column(db, "SELECT health FROM solid.status") == ["ok"] * 6, heard
        else:
            check_whole(db, original)


def test_the_schema_alone_can_be_fitted_again(restore):
    with restore("custom", "--schema-only", "--no-owner") as db:
        db.execute(insert(1, 60))
        equip(db)
        check_follows_writes(db)
        db.execute("DROP VIEW nearest; CALL solid_drop('items'); DROP TABLE items")


def test_restore_over_a_database_that_has_changed_since(server, db):
    """Without partitions, whose primary keys pg_restore --clean cannot drop."""
    stock(db)
    equip(db)
    expected = answers(db)
    server.run("pg_dump", "--format=custom", "--file=dump-clean", db.info.dbname)
    refit = """CALL solid_fit('items', weights => '{"price": 3}'); CALL solid_train_aann('items', method => 'paper')"""
    for change, *options in (["DELETE FROM items WHERE id > 9"], [refit, "--if-exists"]):
        db.execute(change)
        server.run("pg_restore", "--clean", *options, "--exit-on-error", "-d", db.info.dbname, "dump-clean")
        assert answers(db) == expected
    check_follows_writes(db)


def test_a_role_dumps_the_models_of_the_tables_that_it_can_read(server, db, restored):
    small.create(db, small.FIT, small.TRAIN)
    db.execute("CREATE TABLE secret AS SELECT n, 'hush' || n % 2 AS word FROM generate_series(1, 20) n")
    db.execute("CALL solid_fit('secret'); CALL solid_train_aann('secret', method => 'paper')")
    dump = ["pg_dump", "--username=Owner", db.info.dbname]
    rows = server.run(*dump, "--data-only", "--exclude-table=secret").stdout
    assert "shade1" in rows.partition("COPY solid._dumped")[2]
    assert "hush" not in rows
    db.execute("DROP TABLE secret CASCADE")
    server.run(*dump, "--file=dump-owner")
    db.execute(small.INDEX)
    server.run(*dump, "--enable-row-security", "--format=custom", "--file=dump-owner")
    server.run("pg_restore", "--exit-on-error", "--dbname=restored", "dump-owner")
    assert small.answers(restored) == small.answers(db)


def test_one_schema_with_its_models(server, original, restored):
    schemas = [
        "-n",
        "public",
        "-n",
        '"Odd.Schema"',
        "-n",
        "solid",
        "-e",
        "solid_pg",
        "-e",
        "vector",
        "-e",
        "plpython3u",
    ]
    server.run("pg_dump", *schemas, "--format=custom", "--file=dump-some", "original")
    restored.execute("DROP SCHEMA public")
    server.run("pg_restore", "--exit-on-error", "--dbname=restored", "dump-some")
    check_whole(restored, original)


@pytest.mark.parametrize("selection", ["--table=items", "--schema=public"])
def test_a_table_or_a_schema_without_its_models(server, db, restored, selection):
    stock(db)
    equip(db)
    server.run("pg_dump", selection, "--format=custom", "--file=dump-part", db.info.dbname)
    listed = server.run("pg_restore", "--list", "dump-part").stdout.splitlines()
    kept = server.directory / "kept"
    kept.write_text("\n".join(line for line in listed if not re.search(" _?solid_| SCHEMA - public", line)))
    restored.execute("CREATE EXTENSION solid_pg CASCADE")
    server.run("pg_restore", "--exit-on-error", f"--use-list={kept}", "--dbname=restored", "dump-part")
    restored.execute("CALL solid_import('items', %s)", [one(db, "SELECT solid_export('items')::text")])
    assert answers(restored) == answers(db)


@pytest.mark.skipif(runtime.chosen_version() != 18, reason="starts both versions itself")
def test_pg_upgrade_from_17_to_18(new_server):
    old, new = new_server(17), new_server(18)
    old.start()
    with old.connect() as db:
        fill(db)
        expected = state(db)
    old.stop()
    old.run("pg_checksums", "--enable", "--no-sync", old.data)
    new.initialize()
    clusters = ["-b", old.bin, "-d", old.data, "-B", new.bin, "-D", new.data]
    new.run("pg_upgrade", *clusters, "--link", "--no-sync", "--username=postgres")
    new.start()
    with new.connect() as db:
        check_whole(db, expected)
