"""solid-pg server: start, stop, check or update the embedded server."""

import argparse
import sys

from solid_pg.cli import Subparsers

_NOT_RUNNING = 3  # As pg_ctl and init scripts have it.


def register(subparsers: Subparsers) -> None:
    parser = subparsers.add_parser("server", help="start, stop, check or update the embedded PostgreSQL server")
    parser.add_argument(
        "action",
        choices=["start", "stop", "status", "update"],
        help="update takes the newest pgvector and PostgreSQL minor release, and restarts if there is one",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from solid_pg.embedded import default

    server = default.server()
    if args.action == "start":
        default.start()
    elif args.action == "stop":
        server.stop()
    elif args.action == "update":
        _update()
    pid = server.pid()
    if pid is None:
        print(f"PostgreSQL {server.version} is not running (data in {server.data})")
        return 0 if args.action == "stop" else _NOT_RUNNING
    print(f"PostgreSQL {server.version} is running (process {pid}, data in {server.data})")
    print(server.url(default.DATABASE))
    return 0


def _update() -> None:
    from solid_pg.embedded import default, runtime

    server = default.server()
    prefix = runtime.ensure(server.version)
    before = {record.name.normalized: record.version for record in runtime.installed(prefix)}
    print("Looking for newer programs on conda-forge", file=sys.stderr)
    server.update()
    default.start()
    for name in ("postgresql", "pgvector"):
        [record] = runtime.installed(prefix, name)
        change = "unchanged" if record.version == before[name] else f"updated from {before[name]}"
        print(f"{name} {record.version}: {change}, the newest that conda-forge has for PostgreSQL {server.version}")
