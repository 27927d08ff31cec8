"""What the embedded server needs from the operating system: a home, an account, locks and programs."""

import fcntl
import os
import pwd
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from solid_pg.errors import SolidError

SYSTEM_USER = "solid-pg"


def is_root() -> bool:
    return os.geteuid() == 0


def home() -> Path:
    """Where the programs and the data live. Root's is outside /root, which the server's account cannot enter."""
    if chosen := os.environ.get("SOLID_PG_HOME"):
        return Path(chosen).expanduser().resolve()
    if is_root():
        return Path("/var/lib/solid-pg")
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share").resolve() / "solid-pg"


def server_account() -> pwd.struct_passwd:
    """The caller's account or, since PostgreSQL refuses root, one that nothing else runs as."""
    if not is_root():
        return pwd.getpwuid(os.geteuid())
    try:
        return pwd.getpwnam(SYSTEM_USER)
    except KeyError:
        print(f"Creating the system user {SYSTEM_USER}, since PostgreSQL does not run as root", file=sys.stderr)
        options = ["--system", "--user-group", "--no-create-home", "--home-dir=/nonexistent", "--shell=/bin/false"]
        run(["/usr/sbin/useradd", *options, SYSTEM_USER])
        return pwd.getpwnam(SYSTEM_USER)


@contextmanager
def readable_files() -> Iterator[None]:
    """Create files that the server's account can read and only we can change, whatever the caller's umask."""
    before = os.umask(0o022)
    try:
        yield
    finally:
        os.umask(before)


@contextmanager
def locked(directory: Path) -> Iterator[None]:
    """Create `directory` if need be, and keep other processes from changing it meanwhile."""
    with readable_files():
        directory.mkdir(parents=True, exist_ok=True)
        status = directory.stat()
        if status.st_uid != os.geteuid() or status.st_mode & 0o002:
            raise SolidError(
                f"other users can change {directory}", "Set SOLID_PG_HOME to a directory that only you can write to."
            )
        with open(os.open(directory / ".lock", os.O_CREAT | os.O_WRONLY, 0o600), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def run(command: Sequence[str | Path], *, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a program and capture its output. With `check`, a failure is a SolidError in the program's own words."""
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **options)
    if check and done.returncode:
        raise SolidError(f"{Path(command[0]).name} failed: {(done.stderr or done.stdout).strip()}")
    return done
