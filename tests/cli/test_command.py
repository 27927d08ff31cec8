import subprocess
import sys

import psycopg
import pytest

import solid_pg
from solid_pg.cli import main
from solid_pg.embedded import default


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "solid_pg", *arguments], capture_output=True, text=True)


def test_the_server_starts_once_keeps_its_data_and_stops(home, capsys):
    assert main(["server", "status"]) == 3
    assert main(["server", "start"]) == 0
    url, pid = capsys.readouterr().out.splitlines()[-1], default.server().pid()
    with psycopg.connect(url) as connection:
        connection.execute("CREATE TABLE kept AS SELECT extversion FROM pg_extension WHERE extname = 'solid_pg'")

    deployed = default.server().directory / "python" / "solid_pg" / "__init__.py"
    deployed.write_text("__version__ = '0.0.1'")
    assert main(["server", "start"]) == 0
    assert (capsys.readouterr().out.splitlines()[-1], default.server().pid()) == (url, pid)
    assert solid_pg.__version__ in deployed.read_text()

    assert [main(["server", action]) for action in ("status", "stop", "stop", "status")] == [0, 0, 0, 3]
    assert command("psql", "-XAtc", "TABLE kept").stdout == f"{solid_pg.__version__}\n"


def test_psql_takes_a_dsn_and_its_own_arguments(server):
    done = command("psql", "--dsn", server.url(), "-d", "template1", "-XAtc", "SELECT current_database()")
    assert (done.returncode, done.stdout) == (0, "template1\n")
    assert command("psql", "--dsn", server.url(), "-Xc", "SELECT 1 / 0").returncode == 1


def test_libpq_variables_come_before_the_embedded_server(server, home, monkeypatch):
    for name in ("PGHOST", "PGUSER"):
        monkeypatch.setenv(name, server.environment()[name])
    assert command("psql", "-XAtc", "SHOW data_directory").stdout == f"{server.data}\n"
    assert default.server().pid() is None


def test_a_failed_connection_is_one_line_with_the_fix(server, tmp_path, capsys):
    assert main(["plot", "items", "--dsn", server.url("absent"), "-o", str(tmp_path / "map.png")]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert 'database "absent" does not exist. Check --dsn' in line


def test_an_unknown_version_is_named(monkeypatch, capsys):
    monkeypatch.setenv("SOLID_PG_VERSION", "15")
    assert main(["server", "status"]) == 1
    assert capsys.readouterr().err == 'solid-pg: SOLID_PG_VERSION is "15". Set it to one of 16, 17, 18.\n'


@pytest.mark.parametrize("arguments", [[], ["serve"], ["server", "start", "--fast"]])
def test_bad_usage_exits_with_2(arguments):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == 2
