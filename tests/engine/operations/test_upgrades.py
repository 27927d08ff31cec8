"""What a release stored opens whole today. That release's own code makes it, taken from the repository's history."""

import io
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from solid_pg.client import Table
from solid_pg.embedded.server import Server
from tests.conftest import SETTINGS, throwaway, unused_directory
from tests.engine.stocked import COLUMNS, check_follows_writes, insert, mismatches
from tests.queries import column, one

RELEASES = {"0.1.0": "cfe23a2"}
ROOT = Path(__file__).parents[3]
NETWORKS = {
    "default": "",
    "five": ", hidden => 8",
    "paper": ", method => 'paper'",
    "deep": ", method => 'paper', hidden => 4",
}
DISTANCES = "SELECT solid_dist(t, q) FROM {0} t, {0} q WHERE q.id <= 8 AND t.id <= 30 ORDER BY t.id, q.id"

STOCK = f"""
CREATE TABLE items ({COLUMNS}, PRIMARY KEY (id));
{insert(1, 200)};
UPDATE items SET price = 1e6 WHERE id = 21;
UPDATE items SET kind = '' WHERE id IN (3, 22)
"""
OTHERS = f"""
CREATE TABLE copy (LIKE items INCLUDING ALL); INSERT INTO copy TABLE items;
CREATE VIEW nearest AS SELECT n.* FROM items q, solid_knn(q, 3) n WHERE q.id = 7;
CREATE VIEW filled AS SELECT i.price, solid_embed(t), solid_dist(t, t) FROM items t, solid_impute(t) i;
CREATE TABLE published AS TABLE items; CALL solid_fit('published', method => 'paper');
CREATE EXTENSION fuzzystrmatch;
CREATE TABLE guarded ({COLUMNS}, PRIMARY KEY (id)) PARTITION BY HASH (id);
CREATE TABLE whole PARTITION OF guarded FOR VALUES WITH (MODULUS 1, REMAINDER 0);
{insert(1, 60, "guarded")};
CALL solid_fit('guarded', metrics => '{{"kind": "levenshtein"}}'); CALL solid_create_index('guarded');
CREATE ROLE keeper; ALTER TABLE guarded OWNER TO keeper; ALTER TABLE whole OWNER TO keeper;
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY
"""


def values(db, table="items"):
    found = column(db, DISTANCES.format(table))
    for name in NETWORKS:
        found += column(db, f"SELECT unnest(solid_embed(t, '{name}')::real[]) FROM {table} t ORDER BY id")
    return found


def every_value(db):
    return values(db) + column(db, DISTANCES.format("published")) + column(db, DISTANCES.format("guarded"))


def install(server, release):
    """Puts a release in place of today's code."""
    shutil.rmtree(server.directory / "python" / "solid_pg")
    shutil.copytree(release / "solid_pg", server.directory / "python" / "solid_pg")
    shutil.copy(release / "sql" / "solid_pg.control", server.bin.parent / "share" / "extension")


@pytest.fixture(scope="module", params=RELEASES)
def upgraded(request, tmp_path_factory):
    """A server that ran the release and now has today's files, and what its databases answered then."""
    archive = subprocess.run(
        ["git", "-C", ROOT, "archive", RELEASES[request.param], "solid_pg", "sql"], capture_output=True
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    release = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(release, filter="data")
    with throwaway(Server(unused_directory(), settings=SETTINGS)) as server:
        server.start()
        install(server, release)
        script = server.bin.parent / "share" / "extension" / f"solid_pg--{request.param}.sql"
        assert script.read_bytes() == b"".join(part.read_bytes() for part in sorted(release.glob("sql/parts/*.sql")))
        with server.connect() as db:
            db.execute(f"CREATE EXTENSION solid_pg CASCADE; {STOCK}; CALL solid_fit('items')")
            for name, options in NETWORKS.items():
                db.execute(f"CALL solid_train_aann('items', '{name}'{options})")
            db.execute(f"CALL solid_create_index('items'); {OTHERS}")
            before = {
                "all": every_value(db),
                "items": values(db),
                "export": one(db, "SELECT solid_export('items')::text"),
            }
            db.execute("CREATE DATABASE managed")
        with server.connect("managed") as db:
            db.execute(f"CREATE EXTENSION vector; {STOCK}")
            subprocess.run(
                [sys.executable, "-m", "solid_pg", "fit", "items", "--dsn", server.url("managed")],
                cwd=release,
                check=True,
            )
            before["managed"] = column(db, DISTANCES.format("items"))
        server.run("pg_dump", "--format=custom", "--file=dump", "postgres")
        server.prepare()
        yield server, before


def same(found, expected):
    return found == pytest.approx(expected, rel=1e-5, abs=1e-4)


def check_whole(db, before):
    assert same(every_value(db), before["all"])
    assert column(db, "SELECT DISTINCT format FROM solid._parts") == [2]
    assert column(db, "SELECT health FROM solid.status") == ["ok"] * 9
    assert column(db, "SELECT id FROM nearest")[0] == 7
    assert one(db, "SELECT count(price) FROM filled") == 200
    check_follows_writes(db)
    db.execute(insert(61, 62, "guarded"))
    assert mismatches(db, "guarded") == []
    assert one(db, "SELECT relforcerowsecurity FROM pg_class WHERE oid = 'guarded'::regclass")
    assert one(db, "SELECT count(*) FROM pg_tables WHERE schemaname = 'solid' AND tablename ~ '_codes$'") == 0
    members = """SELECT count(*) FROM pg_depend
                 WHERE deptype = 'e' AND pg_describe_object(classid, objid, 0) ~ 'solid_[0-9a-f]{8}_|items'"""
    assert one(db, members) == 0
    db.execute("CALL solid_fit('items'); DROP VIEW nearest, filled")
    for table in ("items", "published", "guarded"):
        db.execute(f"CALL solid_drop('{table}'); DROP TABLE {table}")
    assert one(db, "SELECT count(*) FROM pg_proc WHERE proname ~ '^solid_[0-9a-f]{8}_|_format1$'") == 0


@pytest.mark.core
def test_an_update_needs_no_further_step_and_reads_an_old_export(upgraded):
    server, before = upgraded
    with server.connect() as db:
        db.execute("ALTER EXTENSION solid_pg UPDATE")
        check_whole(db, before)
        db.execute("CALL solid_import('copy', %s)", [before["export"]])
        assert same(values(db, "copy"), before["items"])
        db.execute(insert(300, 302, "copy"))
        assert mismatches(db, "copy") == []


def test_a_dump_restores_and_works_after_one_maintenance(upgraded):
    server, before = upgraded
    with server.connect() as admin:
        admin.execute("CREATE DATABASE restored")
    assert server.run("pg_restore", "--exit-on-error", "--dbname=restored", "dump").stderr == ""
    with server.connect("restored") as db:
        assert column(db, "SELECT DISTINCT health FROM solid.status") == ["needs converting"]
        for _ in range(2):
            db.execute("CALL solid_maintain()")
        check_whole(db, before)


def test_a_client_side_fit_goes_on_working_and_can_be_replaced(upgraded):
    server, before = upgraded
    with server.connect("managed") as db:
        assert column(db, DISTANCES.format("items")) == before["managed"]
        items = Table(db, "items")
        items.fit()
        assert items.scan(7, 1) == [(7, 0)]
        items.drop()
        db.execute("DROP TABLE items")
        assert one(db, "SELECT count(*) FROM pg_proc WHERE proname ^@ 'solid_'") == 0
