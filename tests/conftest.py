"""Fixtures. Each pytest process gets a throwaway server, started by the first test that needs it."""

import os
import secrets
import shutil
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from pytest_postgresql import factories

from solid_pg.embedded import default, runtime
from solid_pg.embedded.server import PORT, SUPERUSER, Server

pytest_plugins = ["tests.store"]

SETTINGS = {"fsync": "off", "synchronous_commit": "off", "full_page_writes": "off"}

# What --hostile sets on every server. Each changes how a value is written or read as text.
HOSTILE = {
    "extra_float_digits": "0",
    "DateStyle": "SQL, DMY",
    "IntervalStyle": "sql_standard",
    "TimeZone": "Asia/Kathmandu",
    "bytea_output": "escape",
}


def unused_directory():
    """Not under tmp_path, which is too long for a socket and closed to the account that root's servers run as."""
    return Path("/tmp") / f"solid-pg-test-{secrets.token_hex(6)}"


@contextmanager
def throwaway(server):
    server.directory.mkdir()
    server.directory.chmod(0o755)
    try:
        yield server
    finally:
        server.stop("immediate")
        shutil.rmtree(server.directory)


MAIN = Server(unused_directory(), settings=SETTINGS)

postgresql_noproc = factories.postgresql_noproc(host=str(MAIN.socket_directory), port=PORT, user=SUPERUSER)
database_for_db = factories.postgresql("postgresql_noproc", dbname="with_extension")
database_for_bare_db = factories.postgresql("postgresql_noproc", dbname="without_extension")


@pytest.fixture(scope="session")
def server(request):
    """The running test server."""
    with throwaway(MAIN):
        MAIN.start()
        if request.config.option.hostile:
            with MAIN.connect() as admin:
                admin.execute("ALTER DATABASE template1 IS_TEMPLATE false")
                admin.execute("DROP DATABASE template1")
                admin.execute(
                    "CREATE DATABASE template1 TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C' IS_TEMPLATE true"
                )
        yield MAIN


@pytest.fixture
def new_server():
    """Makes further servers, `new_server(version=None, **settings)`: prepared, with an empty data directory.

    Call start(), after filling `data` with pg_basebackup if it is to be a standby, or initialize() for pg_upgrade.
    """
    with ExitStack() as stack:

        def make(version=None, **settings):
            made = stack.enter_context(throwaway(Server(unused_directory(), version, SETTINGS | settings)))
            made.prepare()
            return made

        yield make


def with_extension(connection, name):
    connection.autocommit = True
    connection.execute(f"CREATE EXTENSION {name} CASCADE")
    return connection


@pytest.fixture
def db(server, request):
    """An autocommit superuser connection to a fresh database with the extension."""
    return with_extension(request.getfixturevalue("database_for_db"), "solid_pg")


@pytest.fixture
def bare_db(server, request):
    """The same, with pgvector alone."""
    return with_extension(request.getfixturevalue("database_for_bare_db"), "vector")


@pytest.fixture
def dsn(server, db):
    """The connection string of `db`."""
    return server.url(db.info.dbname)


@pytest.fixture
def home(monkeypatch):
    """A SOLID_PG_HOME of its own for the command, which shares only the downloaded programs."""
    programs = runtime.ensure(runtime.chosen_version()).parent
    directory = unused_directory()
    directory.mkdir()
    directory.chmod(0o755)
    (directory / "runtime").symlink_to(programs)
    monkeypatch.setenv("SOLID_PG_HOME", str(directory))
    embedded = default.server()
    yield directory
    embedded.stop("immediate")
    shutil.rmtree(directory)


def pytest_addoption(parser):
    parser.addoption("--hostile", action="store_true", help="use SQL_ASCII databases and unusual server settings")


def pytest_configure(config):
    # Whoever runs the tests may have libpq's variables pointing at a database that matters.
    for name in [name for name in os.environ if name.startswith("PG")]:
        del os.environ[name]
    if config.option.hostile:
        SETTINGS.update(HOSTILE)
        os.environ["PGCLIENTENCODING"] = "UTF8"  # Or psycopg would return text as bytes.
