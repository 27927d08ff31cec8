import pytest
import rattler

from solid_pg.cli import main
from solid_pg.embedded import default, runtime
from solid_pg.errors import SolidError

PREVIOUS_PGVECTOR = """
    SELECT source FROM pg_extension_update_paths('vector'), pg_extension
    WHERE extname = 'vector' AND path = source || '--' || extversion"""


def test_update_replaces_the_programs_and_updates_every_database(home, monkeypatch, capsys):
    # A runtime of its own, which lacks one of the packages that conda-forge is made to offer.
    version = runtime.chosen_version()
    offered = runtime.installed(runtime.location(version))
    (home / "runtime").unlink()
    with monkeypatch.context() as patch:
        patch.setattr(runtime, "newest", lambda _: [one for one in offered if one.name.normalized != "scipy"])
        server = default.server()
        server.start()
    with server.connect() as connection:
        connection.execute("CREATE DATABASE shop")
    with server.connect("shop") as connection:
        connection.execute("CREATE EXTENSION vector; CREATE TABLE kept AS SELECT '[1,2]'::vector AS v")
        connection.execute(f"UPDATE pg_extension SET extversion = ({PREVIOUS_PGVECTOR}) WHERE extname = 'vector'")
    old = server.pid()
    monkeypatch.setattr(runtime, "newest", lambda _: offered)

    with monkeypatch.context() as patch:
        patch.setattr(rattler, "install", failing_download)
        with pytest.raises(SolidError, match="could not install"):
            server.update()
    assert server.pid() == old

    assert main(["server", "update"]) == 0
    new = server.pid()
    assert new not in (None, old)
    with server.connect("shop") as connection:
        current = "SELECT installed_version = default_version FROM pg_available_extensions WHERE name = 'vector'"
        assert connection.execute(current).fetchone() == (True,)
        assert connection.execute("TABLE kept").fetchall() == [("[1,2]",)]
        connection.execute("CREATE EXTENSION plpython3u; DO 'import scipy' LANGUAGE plpython3u")

    assert main(["server", "update"]) == 0
    assert server.pid() == new
    assert "unchanged" in capsys.readouterr().out


async def failing_download(*_, **__):
    raise rattler.exceptions.InstallerError("no network")
