"""One PostgreSQL server in one directory, reachable only through a socket that its owner alone can open."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psycopg
from psycopg.rows import TupleRow

from solid_pg.embedded import runtime, system
from solid_pg.errors import SolidError
from solid_pg.install import payload

SUPERUSER = "postgres"
PORT = 5432  # Only names the socket file: nothing listens on TCP.
_LONGEST_SOCKET_PATH = 103  # sockaddr_un holds 104 bytes on macOS and 108 on Linux, the closing NUL included.


class Server:
    """A server under `directory`. `settings` are configuration parameters, applied at each start.

    install/  its programs and extension files    python/  its copy of solid_pg
    data/     the cluster                         run/     the socket, the log, and room for dumps

    The last two belong to the server's account and are closed to everyone else.
    """

    def __init__(self, directory: Path, version: int | None = None, settings: Mapping[str, str] | None = None) -> None:
        self.directory = directory
        self.version = version or runtime.chosen_version()
        self.settings = dict(settings or {})
        self.bin = directory / "install" / "bin"
        self.data = directory / "data"
        self.socket_directory = directory / "run"
        self.log = self.socket_directory / "server.log"

    def url(self, database: str = "postgres", user: str = SUPERUSER) -> str:
        host = quote(str(self.socket_directory))
        return f"postgresql://{quote(user, safe='')}@/{quote(database, safe='')}?host={host}&port={PORT}"

    def connect(self, database: str = "postgres", user: str = SUPERUSER) -> psycopg.Connection[TupleRow]:
        return psycopg.connect(self.url(database, user), autocommit=True)

    def environment(self) -> dict[str, str]:
        """The environment of the server and its programs: none of the caller's secrets, libpq or Python settings."""
        prefix = runtime.location(self.version)
        return {
            "PATH": os.pathsep.join([str(self.bin), os.defpath]),
            "PYTHONHOME": str(prefix),
            "PYTHONPATH": str(self.directory / "python"),
            "PYTHONNOUSERSITE": "1",
            "PYTHONUTF8": "1",
            "PGHOST": str(self.socket_directory),
            "PGPORT": str(PORT),
            "PGUSER": SUPERUSER,
        }

    def run(self, program: str, *arguments: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        """Run a PostgreSQL program as the server's account, in run/, with libpq pointed at this server."""
        if system.is_root():
            account = system.server_account()
            options |= {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        options = {"cwd": self.socket_directory, "env": self.environment(), **options}
        try:
            return system.run([self.bin / program, *arguments], **options)
        except PermissionError as error:
            raise SolidError(
                f"the server's account cannot run {self.bin / program}",
                "Set SOLID_PG_HOME to a directory that every user can enter, such as one under /var/lib.",
            ) from error

    def pid(self) -> int | None:
        """The postmaster's process id, or None if the server is not running."""
        lock_file = self.data / "postmaster.pid"
        if not lock_file.exists() or self.run("pg_ctl", "status", "-D", self.data, check=False).returncode:
            return None
        return int(lock_file.read_text().splitlines()[0])

    def prepare(self) -> None:
        """Put the programs and the current solid_pg in place, and leave data/ empty if it is new."""
        if len(os.fsencode(self.socket_directory / f".s.PGSQL.{PORT}")) > _LONGEST_SOCKET_PATH:
            raise SolidError(f"{self.socket_directory} is too long a path for a socket", "Set a shorter SOLID_PG_HOME.")
        prefix = runtime.ensure(self.version)
        with system.locked(self.directory):
            if not runtime.is_complete(self.bin.parent):
                runtime.overlay(prefix, self.bin.parent)
            payload.install_extension(self.bin.parent / "share" / "extension")
            payload.install_package(self.directory / "python", prefix / "bin" / "python3")
            for private in (self.data, self.socket_directory):
                _make_private(private)

    def initialize(self) -> None:
        """Prepare, and create the cluster unless data/ holds one."""
        self.prepare()
        with system.locked(self.directory):
            if (self.data / "PG_VERSION").exists():
                return
            # An interrupted initdb must not leave something that looks like a cluster.
            draft = self.directory / "data.new"
            shutil.rmtree(draft, ignore_errors=True)
            _make_private(draft)
            options = ["--auth-local=trust", "--auth-host=reject", "--encoding=UTF8", "--locale=C"]
            options.append(f"--lc-ctype={_unicode_locale()}")
            if self.version >= 17:
                options += ["--locale-provider=builtin", "--builtin-locale=C.UTF-8"]
            if self.settings.get("fsync") == "off":
                options.append("--no-sync")
            self.run("initdb", "-D", draft, "-U", SUPERUSER, *options)
            draft.replace(self.data)

    def start(self) -> None:
        """Start the server unless it is running. Either way, new sessions get the current solid_pg."""
        self.initialize()
        with system.locked(self.directory):
            if self.pid() is not None:
                return
            settings = self.settings | {
                "listen_addresses": "",
                "port": str(PORT),
                "unix_socket_directories": f'"{self.socket_directory}"',
                "unix_socket_permissions": "0700",
            }
            options = shlex.join(f"--{name}={value}" for name, value in settings.items())
            if self.run("pg_ctl", "start", "-D", self.data, "-l", self.log, "-o", options, check=False).returncode:
                raise SolidError("the embedded server did not start", f"The reason is at the end of {self.log}.")

    def update(self) -> None:
        """Move to the newest programs, with a restart if there are any, and update the extensions in every database."""
        if records := runtime.fetch_update(self.version):
            with system.locked(self.directory):
                self.stop()
                # Both were made from the old programs, and the start makes them again.
                for derived in (self.bin.parent, self.directory / "python"):
                    shutil.rmtree(derived, ignore_errors=True)
                runtime.apply_update(self.version, records)
        self.start()
        with self.connect() as connection:
            databases = connection.execute("SELECT datname FROM pg_database WHERE datallowconn").fetchall()
        for (database,) in databases:
            self.update_extensions(database)

    def update_extensions(self, database: str) -> None:
        """Bring pgvector and solid_pg, where a database has them, to the versions that are installed."""
        with self.connect(database) as connection:
            for name in ("vector", "solid_pg"):
                if connection.execute("SELECT FROM pg_extension WHERE extname = %s", [name]).rowcount:
                    connection.execute(f"ALTER EXTENSION {name} UPDATE")

    def stop(self, mode: str = "fast") -> None:
        """Stop the server if it is running. `mode` is one of pg_ctl's shutdown modes."""
        if self.pid() is not None:
            self.run("pg_ctl", "stop", "-D", self.data, "-m", mode)


def _unicode_locale() -> str:
    """A locale of this system that knows every alphabet. Under C, pg_trgm sees no letters outside ASCII."""
    known = system.run(["locale", "-a"]).stdout.replace("utf8", "UTF-8").split()
    return next((name for name in ("C.UTF-8", "en_US.UTF-8") if name in known), "C")


def _make_private(directory: Path) -> None:
    directory.mkdir(mode=0o700, exist_ok=True)
    directory.chmod(0o700)
    if system.is_root():
        account = system.server_account()
        os.chown(directory, account.pw_uid, account.pw_gid)
