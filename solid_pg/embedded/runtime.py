"""PostgreSQL, PL/Python and pgvector from conda-forge, downloaded once and shared by every server."""

import asyncio
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from solid_pg.embedded import system
from solid_pg.errors import SolidError

if TYPE_CHECKING:
    from rattler import PrefixRecord, RepoDataRecord

VERSIONS = (16, 17, 18)
_PACKAGES = ("postgresql-plpython", "pgvector", "numpy", "scipy", "threadpoolctl")
_COMPLETE = ".complete"  # Written last, so that an interrupted installation is done again.


def chosen_version() -> int:
    """The major version that SOLID_PG_VERSION names, or the newest."""
    text = os.environ.get("SOLID_PG_VERSION") or str(VERSIONS[-1])
    if text not in map(str, VERSIONS):
        raise SolidError(f'SOLID_PG_VERSION is "{text}"', f"Set it to one of {', '.join(map(str, VERSIONS))}.")
    return int(text)


def location(version: int) -> Path:
    return (system.home() / "runtime" / str(version)).resolve()


def ensure(version: int) -> Path:
    """Download the programs unless that has been done, and return their prefix."""
    prefix = location(version)
    with system.locked(prefix.parent):
        system.server_account()  # Created under this lock, so that servers starting together do not race.
        if not is_complete(prefix):
            print(f"Finding PostgreSQL {version}, PL/Python and pgvector on conda-forge (first use)", file=sys.stderr)
            records = newest(version)
            megabytes = sum(record.size or 0 for record in records) // 2**20
            print(f"Installing {len(records)} packages ({megabytes} MB) into {prefix}", file=sys.stderr)
            _install(records, prefix)
    return prefix


def newest(version: int) -> list["RepoDataRecord"]:
    """The newest packages that conda-forge has for a major version of PostgreSQL."""
    import rattler

    specs = [f"postgresql {version}.*", *_PACKAGES]
    # A database cannot go back to an older pgvector.
    specs += [f"pgvector >={old.version}" for old in installed(location(version), "pgvector")]
    with _explained():
        return asyncio.run(rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect()))


def installed(prefix: Path, name: str = "*") -> list["PrefixRecord"]:
    """The packages in a prefix, or the one with this name."""
    import rattler

    records = map(rattler.PrefixRecord.from_path, (prefix / "conda-meta").glob(f"{name}-*.json"))
    return [record for record in records if name in ("*", record.name.normalized)]


def fetch_update(version: int) -> list["RepoDataRecord"]:
    """Download the newest packages without touching the installed ones. Returns none if they are the same."""
    prefix = ensure(version)
    records = newest(version)
    if {record.file_name for record in records} == {record.file_name for record in installed(prefix)}:
        return []
    # A trial installation fills the package cache, so that the real one cannot fail for want of the network.
    with tempfile.TemporaryDirectory(dir=prefix.parent) as trial:
        _install(records, Path(trial))
    return records


def apply_update(version: int, records: list["RepoDataRecord"]) -> None:
    """Replace the programs, which no server may be running."""
    prefix = location(version)
    with system.locked(prefix.parent):
        _install(records, prefix)


def _install(records: list["RepoDataRecord"], prefix: Path) -> None:
    import rattler

    (prefix / _COMPLETE).unlink(missing_ok=True)
    with _explained():
        asyncio.run(rattler.install(records, prefix, show_progress=sys.stderr.isatty()))
    (prefix / _COMPLETE).touch()


def overlay(prefix: Path, target: Path) -> None:
    """Make `target` an installation of PostgreSQL alone, with links into `prefix` for its libraries and extensions.

    Servers must not share their solid_pg, and before 18 the extension directory is fixed when PostgreSQL is installed.
    """
    import rattler

    shutil.rmtree(target, ignore_errors=True)
    with _explained():
        asyncio.run(rattler.install([*installed(prefix, "postgresql")], target, show_progress=False))
    for folder in ("bin", "lib", "share", "share/extension"):
        for entry in (prefix / folder).iterdir():
            if not os.path.lexists(link := target / folder / entry.name):
                link.symlink_to(entry)
    (target / _COMPLETE).touch()


def is_complete(prefix: Path) -> bool:
    return (prefix / _COMPLETE).exists()


@contextmanager
def _explained() -> Iterator[None]:
    from rattler import exceptions

    try:
        yield
    except (exceptions.GatewayError, exceptions.SolverError, exceptions.InstallerError) as error:
        raise SolidError(
            f"could not install PostgreSQL from conda-forge: {error}",
            "Check the network and the free disk space and try again, or use your own server with --dsn.",
        ) from error
