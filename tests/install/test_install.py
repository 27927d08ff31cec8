import asyncio
import venv

import pytest
import rattler

from solid_pg.cli import main
from solid_pg.embedded import runtime, system


def test_install_makes_the_extension_work_in_a_plain_server(new_server):
    host = new_server()
    host.initialize()
    prefix = host.directory / "plain"
    with system.readable_files():
        asyncio.run(rattler.install(runtime.installed(runtime.location(host.version)), prefix, show_progress=False))

    assert main(["install", "--pg-config", str(prefix / "bin" / "pg_config")]) == 0

    script = (
        "CREATE EXTENSION solid_pg CASCADE\n"
        "CREATE TABLE items AS SELECT n::real AS a, n * n::real AS b FROM generate_series(1, 20) n\n"
        "CALL solid_fit('items')\n"
        "SELECT count(*) AS fitted FROM solid.attributes\n"
    )
    done = host.run(prefix / "bin" / "postgres", "--single", "-D", host.data, "postgres", input=script, env={})
    assert 'fitted = "2"' in done.stdout, done.stderr


@pytest.fixture
def pg_config(tmp_path):
    """Makes the pg_config of an installation that is just the directory `tmp_path`."""

    def make(version):
        program = tmp_path / "pg_config"
        program.write_text(f"#!/bin/sh\nprintf '%s\\n' 'PostgreSQL {version}' '{tmp_path}' '{tmp_path}'\n")
        program.chmod(0o755)
        return str(program)

    return make


def test_everything_missing_is_named_at_once(pg_config, capsys):
    assert main(["install", "--pg-config", pg_config("17.2")]) == 1
    assert capsys.readouterr().err == (
        "solid-pg: PostgreSQL 17 lacks pgvector 0.7 or later; PL/Python (plpython3u). "
        "On Debian or Ubuntu, add the PGDG repository (https://wiki.postgresql.org/wiki/Apt) "
        "and run: apt install postgresql-17-pgvector postgresql-plpython3-17\n"
    )


def test_missing_modules_are_named_with_their_python(pg_config, tmp_path, capsys):
    (tmp_path / "plpython3.so").touch()
    venv.create(tmp_path / "empty", symlinks=True)
    python = tmp_path / "empty" / "bin" / "python"
    assert main(["install", "--pg-config", pg_config("18.1"), "--python", str(python)]) == 1
    assert f"numpy, scipy, threadpoolctl for {python}" in capsys.readouterr().err
    assert not list(tmp_path.rglob("solid_pg*"))


def test_an_old_or_absent_server_is_refused(pg_config, tmp_path, capsys):
    assert main(["install", "--pg-config", pg_config("15.8")]) == 1
    assert "PostgreSQL 15, but solid_pg needs 16 or later" in capsys.readouterr().err
    assert main(["install", "--pg-config", str(tmp_path / "absent")]) == 1
    assert "absent was not found" in capsys.readouterr().err
