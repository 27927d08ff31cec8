import re
import subprocess
import sys

import pglast
import psycopg
import pytest
from psycopg.errors import ObjectNotInPrerequisiteState

from solid_pg import __version__
from solid_pg.engine.db.psycopg_database import PsycopgDatabase
from solid_pg.engine.operations import standalone
from solid_pg.install import payload
from tests.engine.small import DISTANCES, EMBEDDINGS, FIT, TABLE, TRAIN, answers, create, generated, refusal
from tests.queries import column

SCRIPT = payload.extension_files()[f"solid_pg--{__version__}.sql"].decode()
MEMBERS = """(SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name FROM pg_depend
              JOIN pg_extension e ON e.oid = refobjid AND extname = 'solid_pg' WHERE deptype = 'e') members"""
DEFINITIONS = f"""
SELECT name, obj_description(objid, classid::regclass::name), CASE classid
    WHEN 'pg_proc'::regclass THEN (SELECT concat(pg_get_functiondef(oid), proacl) FROM pg_proc WHERE oid = objid)
    WHEN 'pg_namespace'::regclass THEN (SELECT nspacl::text FROM pg_namespace WHERE oid = objid)
    WHEN 'pg_event_trigger'::regclass THEN (
        SELECT (evtevent, evtfoid::regproc, evtenabled, evttags)::text FROM pg_event_trigger WHERE oid = objid)
    WHEN 'pg_class'::regclass THEN (
        SELECT (pg_get_viewdef(c.oid), relacl, reloptions, relrowsecurity,
                ARRAY(SELECT extcondition[array_position(extconfig, c.oid)] FROM pg_extension
                      WHERE extname = 'solid_pg'),
                ARRAY(SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = c.oid ORDER BY 1),
                ARRAY(SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid ORDER BY 1),
                ARRAY(SELECT (attname, format_type(atttypid, atttypmod), attnotnull, pg_get_expr(adbin, adrelid))
                      FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
                      WHERE attrelid = c.oid AND NOT attisdropped ORDER BY attnum))::text
        FROM pg_class c WHERE c.oid = objid)
    END
FROM {MEMBERS} ORDER BY name
"""


def installed(db, version):
    """The extension's contents, after installing `version` and updating it."""
    with db.transaction(force_rollback=True):
        db.execute(f"CREATE EXTENSION solid_pg VERSION '{version}' CASCADE; ALTER EXTENSION solid_pg UPDATE")
        return db.execute(DEFINITIONS).fetchall()


def doctor(db):
    return {component: rest for component, *rest in db.execute("SELECT * FROM solid_doctor()")}


def test_everything_in_the_extension_has_a_comment(db):
    assert [name for name, comment, _ in db.execute(DEFINITIONS) if not comment and not name.startswith("type")] == []
    assert len(column(db, f"SELECT name FROM {MEMBERS}")) > 50


def test_pgspot_finds_nothing():
    """pgspot crashes on SQL-standard bodies, so it gets the rest. Those bind their names under the script's path."""
    statements = pglast.split(re.sub(r"@extschema(:vector)?@", "extschema", SCRIPT).replace("\\echo", "--"))
    linted = ";\n".join(s for s in statements if not getattr(pglast.parse_sql(s)[0].stmt, "sql_body", None))
    command = [sys.executable, "-m", "pgspot", "--ignore-lang", "plpython3u"]
    done = subprocess.run(command, input=linted, capture_output=True, text=True, check=False)
    assert "Errors: 0 Warnings: 0 Unknown: 0" in done.stdout, done.stdout + done.stderr
    assert done.returncode == 0


def test_the_extension_works_in_a_schema_of_its_own(bare_db):
    bare_db.execute('CREATE SCHEMA "My Ext"; CREATE EXTENSION solid_pg SCHEMA "My Ext" CASCADE')
    create(bare_db)
    bare_db.execute(FIT.replace("public", '"My Ext"'))
    assert column(bare_db, DISTANCES.replace("public", '"My Ext"'))[1] == 0


def test_every_release_upgraded_equals_fresh(bare_db):
    versions = column(bare_db, "SELECT version FROM pg_available_extension_versions WHERE name = 'solid_pg'")
    assert column(bare_db, "SELECT default_version FROM pg_available_extensions WHERE name = 'solid_pg'") == [
        __version__
    ]
    fresh = installed(bare_db, __version__)
    for version in versions:
        assert installed(bare_db, version) == fresh


def test_an_update_script_is_installed_and_a_faulty_one_is_seen(bare_db, server, tmp_path, monkeypatch):
    """A rehearsal, with a made-up release that lacks one view."""
    view = re.search(r"CREATE VIEW solid\.status .*?;\nCOMMENT .*?;\n", SCRIPT, re.DOTALL)[0]
    updates = tmp_path / "updates"
    updates.mkdir()
    for version, grant in (("0.0.1", "GRANT SELECT ON solid.status TO PUBLIC;"), ("0.0.2", "")):
        (updates / f"solid_pg--{version}.sql").write_text(f"{SCRIPT}\nDROP VIEW solid.status;")
        (updates / f"solid_pg--{version}--{__version__}.sql").write_text(view + grant)
    (tmp_path / "parts").symlink_to(payload.SQL / "parts")
    monkeypatch.setattr(payload, "SQL", tmp_path)
    directory = server.bin.parent / "share" / "extension"
    try:
        payload.install_extension(directory)
        fresh = installed(bare_db, __version__)
        assert installed(bare_db, "0.0.1") == fresh
        assert installed(bare_db, "0.0.2") != fresh

        bare_db.execute("CREATE EXTENSION solid_pg VERSION '0.0.1' CASCADE")
        create(bare_db)
        message = refusal(bare_db, FIT, ObjectNotInPrerequisiteState)
        assert f"extension is version 0.0.1, but its Python package is version {__version__}" in message
        assert "ALTER EXTENSION solid_pg UPDATE" in message
        _, ok, fix = doctor(bare_db)["package"]
        assert not ok
        assert "ALTER EXTENSION solid_pg UPDATE" in fix
        bare_db.execute("ALTER EXTENSION solid_pg UPDATE")
        bare_db.execute(FIT)
    finally:
        for script in updates.iterdir():
            (directory / script.name).unlink(missing_ok=True)


@pytest.mark.core
def test_doctor_reports_versions_to_any_role(db):
    create(db)
    db.execute('SET ROLE "Reader"')
    report = doctor(db)
    assert all(re.match(r"\d+\.\d+", version) and ok for version, ok, _ in report.values())
    assert {"postgresql", "python", "numpy", "pgvector"} < report.keys()
    assert report["package"] == report["extension"] == [__version__, True, None]


def test_doctor_works_without_the_package(db):
    db.execute("DO LANGUAGE plpython3u $$import sys; sys.modules['solid_pg'] = None$$")
    version, ok, fix = doctor(db)["package"]
    assert (version, ok) == (None, False)
    assert fix.startswith("Run solid-pg install")


def test_a_model_of_another_format_is_refused_but_can_be_dropped(db):
    create(db, FIT, TRAIN)
    assert column(db, "SELECT format FROM solid.models UNION SELECT format FROM solid.networks") == [2]
    before = answers(db, [DISTANCES])
    db.execute("UPDATE solid._parts SET format = 3")
    with psycopg.connect(db.info.dsn, autocommit=True) as fresh:
        for sql in (EMBEDDINGS, TRAIN, f"SELECT solid_export('{TABLE}')"):
            assert "has format 3, but this solid_pg reads format 2" in refusal(fresh, sql, ObjectNotInPrerequisiteState)
        assert answers(fresh, [DISTANCES]) == before
        fresh.execute(f"CALL solid_drop('{TABLE}')")
    assert generated(db) == []


def test_a_client_fits_a_sql_ascii_database(server):
    with server.connect() as admin:
        admin.execute("CREATE DATABASE raw TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'")
        with psycopg.connect(server.url("raw"), autocommit=True, client_encoding="SQL_ASCII") as db:
            rows = "SELECT n, (ARRAY['café', 'thé'])[1 + n % 2] AS bébé FROM generate_series(1, 20) n"
            db.execute(f"CREATE EXTENSION vector; CREATE TABLE t AS {rows}".encode())
            standalone.fit(PsycopgDatabase(db), "t", columns=["bébé"])
            distances = """SELECT solid_dist(t, '{"bébé": "café"}'::jsonb) > 0 FROM t WHERE n <= 2 ORDER BY n"""
            assert column(db, distances.encode()) == [True, False]
        admin.execute("DROP DATABASE raw")
