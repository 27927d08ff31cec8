"""Put solid_pg into a PostgreSQL installation that someone else set up."""

import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from solid_pg.embedded import runtime, system
from solid_pg.errors import SolidError
from solid_pg.install import payload

_OLDEST_PYTHON = (3, 11)
_OLDEST_PGVECTOR = (0, 7)  # The first with halfvec.
_PGDG = "https://wiki.postgresql.org/wiki/Apt"
_MODULES = ("numpy", "scipy", "threadpoolctl")


@dataclass(frozen=True)
class Installation:
    version: int
    extensions: Path
    python: Path
    site: Path


def inspect(pg_config: str, python: Path | None = None) -> Installation:
    """Find where things go, or raise an error that lists everything the installation lacks."""
    if not (program := shutil.which(pg_config)):
        raise SolidError(f"{pg_config} was not found", "Pass the server's own with --pg-config PATH.")
    answer = system.run([program, "--version", "--sharedir", "--pkglibdir"]).stdout
    if not (parsed := re.fullmatch(r"PostgreSQL (\d+).*\n(.+)\n(.+)\n", answer)):
        raise SolidError(f"{program} does not answer as pg_config does", "Pass the server's own with --pg-config PATH.")
    version, extensions, libraries = int(parsed[1]), Path(parsed[2]) / "extension", Path(parsed[3])
    if version < runtime.VERSIONS[0]:
        raise SolidError(
            f"{program} belongs to PostgreSQL {version}, but solid_pg needs {runtime.VERSIONS[0]} or later",
            "Pass a newer server's with --pg-config PATH.",
        )

    lacking = {}
    if _extension_version(extensions / "vector.control") < _OLDEST_PGVECTOR:
        lacking[f"pgvector {_dotted(_OLDEST_PGVECTOR)} or later"] = f"postgresql-{version}-pgvector"
    if plpython := next(libraries.glob("plpython3.*"), None):
        python = python or _interpreter(plpython)
        if modules := _lacking_modules(python):
            lacking[f"{', '.join(modules)} for {python}"] = " ".join(f"python3-{name}" for name in modules)
    else:
        lacking["PL/Python (plpython3u)"] = f"postgresql-plpython3-{version}"
    if lacking or python is None:
        raise SolidError(
            f"PostgreSQL {version} lacks {'; '.join(lacking)}",
            f"On Debian or Ubuntu, add the PGDG repository ({_PGDG}) and run: apt install {' '.join(lacking.values())}",
        )
    return Installation(version, extensions, python, Path(_ask(python, "sysconfig", "sysconfig.get_path('purelib')")))


def install(target: Installation) -> None:
    try:
        payload.install_package(target.site, target.python)
        payload.install_extension(target.extensions)
    except PermissionError as error:
        raise SolidError(
            f"cannot write {error.filename}", "Run this as the directory's owner, or with sudo."
        ) from error


def _interpreter(plpython: Path) -> Path:
    """The interpreter that belongs to the libpython which PL/Python is linked with."""
    lister = ["otool", "-L"] if sys.platform == "darwin" else ["ldd"]
    linked = system.run([*lister, plpython], check=False).stdout
    if found := re.search(r"/\S*(?:libpython|Python\.framework/Versions/)(3\.\d+)\S*", linked):
        for prefix in Path(found[0]).resolve().parents:
            if (candidate := prefix / "bin" / f"python{found[1]}").exists():
                return candidate
    raise SolidError(
        f"found no interpreter for {found[0] if found else plpython}",
        "Install the Python that PL/Python uses (apt install python3), or name it with --python PATH.",
    )


def _lacking_modules(python: Path) -> list[str]:
    version = _ask(python, "sysconfig", "sysconfig.get_python_version()")
    if tuple(map(int, version.split("."))) < _OLDEST_PYTHON:
        raise SolidError(
            f"PL/Python uses Python {version}, but solid_pg needs {_dotted(_OLDEST_PYTHON)} or later",
            "Use a PostgreSQL built for a newer Python, or the embedded server.",
        )
    return [name for name in _MODULES if system.run([python, "-I", "-c", f"import {name}"], check=False).returncode]


def _ask(python: Path, module: str, expression: str) -> str:
    """Isolated, because the server sees neither the caller's PYTHONPATH nor their own site directory."""
    return system.run([python, "-I", "-c", f"import {module}; print({expression})"]).stdout.strip()


def _extension_version(control: Path) -> tuple[int, ...]:
    found = control.exists() and re.search(r"default_version\s*=\s*'(\d+)\.(\d+)", control.read_text())
    return tuple(map(int, found.groups())) if found else ()


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))
