import os
import pwd
import signal
import stat
import sys
import time

import psutil
import pytest

import solid_pg
from solid_pg.embedded import runtime, system
from solid_pg.embedded.server import Server
from solid_pg.errors import SolidError
from solid_pg.install import payload


@pytest.mark.core
def test_the_server_is_the_chosen_version_and_runs_its_own_copy_of_the_package(server, bare_db):
    bare_db.execute("CREATE EXTENSION plpython3u")
    bare_db.execute("""
        CREATE FUNCTION package() RETURNS text[] LANGUAGE plpython3u
        AS 'import numpy, scipy, threadpoolctl, solid_pg; return [solid_pg.__version__, solid_pg.__path__[0]]'""")
    assert bare_db.execute("SELECT package()").fetchone()[0] == [
        solid_pg.__version__,
        str(server.directory / "python" / "solid_pg"),
    ]
    assert bare_db.info.server_version // 10000 == runtime.chosen_version()
    shared = bare_db.execute("SELECT setting FROM pg_config WHERE name = 'SHAREDIR'").fetchone()[0]
    assert shared.startswith(str(server.directory))


@pytest.mark.core
def test_trigrams_are_found_in_any_alphabet(bare_db):
    bare_db.execute("CREATE EXTENSION pg_trgm")
    assert bare_db.execute("SELECT similarity('Пётр', 'пётр'), cardinality(show_trgm('Пётр'))").fetchone() == (1, 5)


def test_only_the_owner_can_reach_the_server(server, bare_db):
    assert bare_db.execute("SHOW listen_addresses").fetchone() == ("",)
    for directory in (server.socket_directory, server.data):
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        assert directory.stat().st_uid == system.server_account().pw_uid != 0


@pytest.mark.skipif(not system.is_root(), reason="only root can act as another user")
def test_another_user_is_refused(server):
    nobody = pwd.getpwnam("nobody")
    command = [server.bin / "psql", server.url(), "-c", "SELECT 1"]
    done = system.run(command, check=False, user=nobody.pw_uid, group=nobody.pw_gid, extra_groups=[], cwd="/", env={})
    assert done.returncode == 2
    assert "Permission denied" in done.stderr


def test_a_killed_server_starts_again_with_its_data(new_server):
    server = new_server(synchronous_commit="on")
    server.start()
    with server.connect() as connection:
        connection.execute("CREATE TABLE kept AS SELECT 7 AS n")
    postmaster = psutil.Process(server.pid())
    for process in [postmaster, *postmaster.children()]:
        os.kill(process.pid, signal.SIGKILL)
    while server.pid():
        time.sleep(0.05)
    server.start()
    with server.connect() as connection:
        assert connection.execute("SELECT n FROM kept").fetchone() == (7,)


def test_a_second_server_can_be_a_standby(server, new_server):
    standby = new_server()
    server.run("pg_basebackup", "-D", standby.data, "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
    standby.start()
    with standby.connect() as connection:
        assert connection.execute("SELECT pg_is_in_recovery()").fetchone() == (True,)


def test_a_server_that_cannot_start_points_to_its_log(new_server):
    server = new_server(shared_buffers="plenty")
    with pytest.raises(SolidError, match="did not start") as caught:
        server.start()
    assert str(server.log) in caught.value.hint
    assert "plenty" in server.log.read_text()


def test_installing_the_package_removes_what_an_older_one_left(tmp_path):
    (tmp_path / "solid_pg").mkdir()
    (tmp_path / "solid_pg" / "gone.py").touch()
    (tmp_path / "solid_pg" / "__init__.py").write_text("__version__ = '0.0.1'")
    payload.install_package(tmp_path, sys.executable)
    assert not (tmp_path / "solid_pg" / "gone.py").exists()
    assert solid_pg.__version__ in (tmp_path / "solid_pg" / "__init__.py").read_text()


def test_a_directory_that_others_can_change_is_refused(tmp_path):
    tmp_path.chmod(0o777)
    with pytest.raises(SolidError, match="other users can change"), system.locked(tmp_path):
        pass


def test_a_path_too_long_for_a_socket_is_refused(tmp_path):
    with pytest.raises(SolidError, match="too long"):
        Server(tmp_path / ("x" * 100)).start()
