"""PostgreSQL, PL/Python and pgvector from conda-forge, downloaded once and shared by every server."""

import asyncio
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from solid_pg.embedded import system
from solid_pg.errors import SolidError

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
            asyncio.run(_download(version, prefix))
            (prefix / _COMPLETE).touch()
    return prefix


async def _download(version: int, prefix: Path) -> None:
    import rattler

    print(f"Finding PostgreSQL {version}, PL/Python and pgvector on conda-forge (first use only)", file=sys.stderr)
    with _explained():
        records = await rattler.solve(
            ["conda-forge"], [f"postgresql {version}.*", *_PACKAGES], virtual_packages=rattler.VirtualPackage.detect()
        )
        megabytes = sum(record.size or 0 for record in records) // 2**20
        print(f"Installing {len(records)} packages ({megabytes} MB) into {prefix}", file=sys.stderr)
        await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def overlay(prefix: Path, target: Path) -> None:
    """Make `target` an installation of PostgreSQL alone, with links into `prefix` for its libraries and extensions.

    Servers must not share their solid_pg, and before 18 the extension directory is fixed when PostgreSQL is installed.
    """
    import rattler

    shutil.rmtree(target, ignore_errors=True)
    record = rattler.PrefixRecord.from_path(next((prefix / "conda-meta").glob("postgresql-[0-9]*.json")))
    with _explained():
        asyncio.run(rattler.install([record], target, show_progress=False))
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
