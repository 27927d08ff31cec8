"""The server that the command uses when it is given no other."""

from solid_pg.embedded import runtime, system
from solid_pg.embedded.server import Server
from solid_pg.engine import memory

DATABASE = "solid"
_MEGABYTES = memory.total_bytes() // 2**20
_SETTINGS = {
    # Half of the quarter that PostgreSQL's manual suggests for a machine that does nothing else.
    "shared_buffers": f"{_MEGABYTES // 8}MB",
    # An index's build takes only what its graph needs, and slows many times over where that does not fit.
    "maintenance_work_mem": f"{_MEGABYTES // 4}MB",
    # A load or an index build of a million rows can write more than the default of 1 GB, and force a checkpoint.
    "max_wal_size": "4GB",
}


def server() -> Server:
    version = runtime.chosen_version()
    return Server(system.home() / f"server{version}", version, _SETTINGS)


def start() -> str:
    """Have the server running, with the installed version of the extension in its database. Returns the URL."""
    embedded = server()
    embedded.start()
    with system.locked(embedded.directory):
        with embedded.connect() as connection:
            if not connection.execute("SELECT FROM pg_database WHERE datname = %s", [DATABASE]).rowcount:
                connection.execute(f"CREATE DATABASE {DATABASE}")
        embedded.update_extensions(DATABASE)
        with embedded.connect(DATABASE) as connection:
            connection.execute("CREATE EXTENSION IF NOT EXISTS solid_pg CASCADE")
    return embedded.url(DATABASE)
