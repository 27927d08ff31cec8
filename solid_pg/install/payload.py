"""The two things that a server needs from us: the extension's files and the Python package."""

import shutil
from pathlib import Path

import solid_pg
from solid_pg.embedded import system

PACKAGE = Path(solid_pg.__file__).resolve().parent
# A wheel carries sql/ inside the package; a checkout has it beside the package.
SQL = PACKAGE / "sql" if (PACKAGE / "sql").is_dir() else PACKAGE.parent / "sql"

Files = dict[str, bytes]


def extension_files() -> Files:
    """The control file, the script joined from its parts, and the update scripts, by file name."""
    files = {path.name: path.read_bytes() for path in [*SQL.glob("*.control"), *SQL.glob("updates/*.sql")]}
    parts = [path.read_bytes() for path in sorted(SQL.glob("parts/*.sql"))]
    files[f"solid_pg--{solid_pg.__version__}.sql"] = b"\n".join(parts)
    return files


def package_files() -> Files:
    """The package's modules, by path within it."""
    return {str(path.relative_to(PACKAGE)): path.read_bytes() for path in PACKAGE.rglob("*.py")}


def install_extension(directory: Path) -> None:
    """Write the extension's files into a server's extension directory."""
    _write(directory, extension_files())


def install_package(site: Path, python: Path) -> None:
    """Make `site`/solid_pg equal to the running package, compiled for `python`."""
    target, files = site / "solid_pg", package_files()
    if target.resolve() == PACKAGE:
        return
    stale = [path for path in target.rglob("*.py") if str(path.relative_to(target)) not in files]
    for path in stale:
        path.unlink()
    if _write(target, files):
        for cache in list(target.rglob("__pycache__")):
            shutil.rmtree(cache)
        # The server cannot write here, so each backend would otherwise compile the package anew.
        with system.readable_files():
            system.run([python, "-I", "-m", "compileall", "-q", target], check=False)


def _write(directory: Path, files: Files) -> bool:
    """Replace each file that differs, atomically, since a server may be reading. True if any did."""
    changed = False
    with system.readable_files():
        for name, content in files.items():
            path = directory / name
            if not path.exists() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_name(path.name + ".new")
                draft.write_bytes(content)
                draft.replace(path)
                changed = True
    return changed
